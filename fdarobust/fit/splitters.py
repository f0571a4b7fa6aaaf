"""From the user's ``cv=`` to folds of a problem's rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from fdarobust._resources import require_memory
from fdarobust._typing import Ints
from fdarobust.design.predictors import Sample
from fdarobust.exceptions import OptionError
from fdarobust.lasso.folds import FEWER_FOLDS, FoldPlan, Folds
from fdarobust.options import FitOptions
from fdarobust.problem import Problem


def plan_folds(problem: Problem, sample: Sample, place: Ints, options: FitOptions) -> FoldPlan:
    if isinstance(options.cv, Integral):
        return FoldPlan.random(problem, int(options.cv), options.seed)
    # Split now: a splitter with its own random state would answer differently later.
    return FoldPlan(given_folds(options.cv, sample, place))


def given_folds(cv: Any, sample: Sample, place: Ints) -> Folds:
    """The splits are of the data's rows, dropped ones too; ``place`` maps the sample's onward."""
    positions = np.where(sample.kept, np.cumsum(sample.kept) - 1, -1)
    groups = None if sample.clusters is None else sample.clusters[positions]
    arguments = np.zeros((len(positions), 1)), sample.y[positions], groups
    is_splitter = hasattr(cv, "split")
    try:
        count = cv.get_n_splits(*arguments) if is_splitter else len(cv)
        require_memory(40 * count * len(place), "This cv", FEWER_FOLDS)
        splits = [
            (positions[a], positions[b]) for a, b in (cv.split(*arguments) if is_splitter else cv)
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise OptionError(
            f"cv cannot split these {len(positions)} rows ({error}). A splitter that needs groups "
            "takes them from the model's subjects=."
        ) from error
    splits = [(train[train >= 0], test[test >= 0]) for train, test in splits]
    # A fold that would test only dropped rows is skipped.
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits or not all(len(train) for train, _ in splits):
        raise OptionError("The cv splitter gave an empty fold. Use fewer folds.")
    # Only rows that the user has labelled are the user's to keep together.
    labelled = sample.replicates is not None and sample.replicates.origin == "given"
    subjects = sample.clusters if labelled else sample.subjects
    if subjects is not None and any(np.isin(subjects[a], subjects[b]).any() for a, b in splits):
        raise OptionError(
            "The cv splitter puts one subject on both sides of a fold, or one sample or group. "
            "Use GroupKFold, or a number."
        )
    train, test = (
        np.array(
            [np.bincount(place[rows], sample.weights[rows], place.max() + 1) for rows in side],
            dtype=float,
        )
        for side in zip(*splits, strict=True)
    )
    return Folds.usable(train, test)
