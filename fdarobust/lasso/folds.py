"""Cross-validation folds, as row weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.design.layout import Sample
from fdarobust.exceptions import OptionError
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Problem

_REMEDY = "Use fewer folds."


@dataclass(frozen=True)
class Folds:
    """The weight of each row (columns) in each fold's (rows) training and test part."""

    train: Floats
    test: Floats

    def take(self, rows: Ints | Bools) -> Folds:
        return _usable(self.train[:, rows], self.test[:, rows])

    def only(self, rows: Bools) -> Folds:
        """With no weight on the other rows."""
        return _usable(self.train * rows, self.test * rows)

    def pool(self, values: Floats) -> Floats:
        """From a value per fold and row to one per row; NaN for a row that no fold tests."""
        total = self.test.sum(axis=0)
        return np.einsum("kn,kn->n", self.test, values) / np.where(total > 0, total, np.nan)


def _usable(train: Floats, test: Floats) -> Folds:
    both = train.any(axis=1) & test.any(axis=1)
    return Folds(train[both], test[both])


@dataclass(frozen=True)
class FoldPlan:
    """Folds that are made when first needed, since a fit at one ``lam`` and ``phi`` needs none.

    Where they are not ``possible``, asking for them raises an error that says why.
    """

    source: Folds | Callable[[], Folds]
    possible: bool = True

    @classmethod
    def random(cls, problem: Problem, count: int, seed: int) -> FoldPlan:
        return cls(partial(random_folds, problem, count, seed), _units(problem) >= count)

    @cached_property
    def folds(self) -> Folds:
        return self.source if isinstance(self.source, Folds) else self.source()

    def take(self, rows: Ints | Bools) -> FoldPlan:
        return FoldPlan(self.folds.take(rows))

    def only(self, rows: Bools) -> FoldPlan:
        return FoldPlan(self.folds.only(rows))


def plan_folds(problem: Problem, sample: Sample, place: Ints, options: FitOptions) -> FoldPlan:
    if isinstance(options.cv, Integral):
        return FoldPlan.random(problem, int(options.cv), options.seed)
    # Split now: a splitter with its own random state would answer differently later.
    return FoldPlan(given_folds(options.cv, sample, place))


def _units(problem: Problem) -> float:
    """How many rows or subjects there are to share out."""
    distinct = problem.clusters.max() + 1
    return (
        max(distinct, problem.weights.sum())
        if problem.subjects is None and distinct > 1
        else distinct
    )


def random_folds(problem: Problem, count: int, seed: int) -> Folds:
    if _units(problem) < count:
        kind = "rows" if problem.subjects is None else "subjects"
        raise OptionError(
            f"cv={count} needs at least {count} {kind}, and there are {_units(problem):g}. "
            "Lower cv, or add data."
        )
    clusters = problem.clusters
    available = clusters.max() + 1
    count = min(count, available)  # copies of a row stay together
    require_memory(40 * count * len(problem), f"cv={count}", _REMEDY)
    fold_of = (np.random.default_rng(seed).permutation(available) % count)[clusters]
    test = (fold_of == np.arange(count)[:, None]) * problem.weights
    return Folds(problem.weights - test, test)


def given_folds(cv: Any, sample: Sample, place: Ints) -> Folds:
    """The splits are of the data's rows, dropped ones too; ``place`` maps the sample's onward."""
    positions = np.where(sample.kept, np.cumsum(sample.kept) - 1, -1)
    groups = None if sample.subjects is None else sample.subjects[positions]
    arguments = np.zeros((len(positions), 1)), sample.y[positions], groups
    is_splitter = hasattr(cv, "split")
    try:
        count = cv.get_n_splits(*arguments) if is_splitter else len(cv)
        require_memory(40 * count * len(place), "This cv", _REMEDY)
        splits = [
            (positions[a], positions[b]) for a, b in (cv.split(*arguments) if is_splitter else cv)
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise OptionError(
            f"cv cannot split these {len(positions)} rows ({error}). A splitter that needs groups "
            "takes them from the model's subjects=."
        ) from error
    splits = [(train[train >= 0], test[test >= 0]) for train, test in splits]
    if not splits or not all(len(part) for split in splits for part in split):
        raise OptionError("The cv splitter gave an empty fold. Use fewer folds.")
    subjects = sample.subjects
    if subjects is not None and any(np.isin(subjects[a], subjects[b]).any() for a, b in splits):
        raise OptionError(
            "The cv splitter puts one subject on both sides of a fold. Use GroupKFold, or a number."
        )
    train, test = (
        np.array(
            [np.bincount(place[rows], sample.weights[rows], place.max() + 1) for rows in side],
            dtype=float,
        )
        for side in zip(*splits, strict=True)
    )
    return _usable(train, test)
