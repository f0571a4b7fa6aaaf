"""Cross-validation folds, as row weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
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
        train, test = self.train[:, rows], self.test[:, rows]
        usable = train.any(axis=1) & test.any(axis=1)
        return Folds(train[usable], test[usable])

    def pool(self, values: Floats) -> Floats:
        """From a value per fold and row to one per row; NaN for a row that no fold tests."""
        total = self.test.sum(axis=0)
        return np.einsum("kn,kn->n", self.test, values) / np.where(total > 0, total, np.nan)


@dataclass(frozen=True)
class FoldPlan:
    """Folds that are made when first needed, since a fit at one ``lam`` and ``phi`` needs none."""

    make: Callable[[], Folds]
    possible: bool = True

    @cached_property
    def folds(self) -> Folds:
        return self.make()

    def take(self, rows: Ints | Bools) -> FoldPlan:
        return FoldPlan(partial(self.folds.take, rows))


def plan_folds(problem: Problem, sample: Sample, place: Ints, options: FitOptions) -> FoldPlan:
    if hasattr(options.cv, "split"):
        # Split now: a splitter with its own random state would answer differently later.
        return FoldPlan(
            partial(_splitter_folds(options.cv, sample, place).take, np.arange(len(problem)))
        )
    return FoldPlan(
        partial(random_folds, problem, options.cv, options.seed),
        problem.clusters.max() + 1 >= options.cv,
    )


def random_folds(problem: Problem, count: int, seed: int) -> Folds:
    clusters = problem.clusters
    if (available := clusters.max() + 1) < count:
        kind = "distinct rows" if problem.subjects is None else "subjects"
        raise OptionError(
            f"cv={count} needs at least {count} {kind}, and there are {available}. "
            "Lower cv, or add data."
        )
    require_memory(40 * count * len(problem), f"cv={count}", _REMEDY)
    fold_of = (np.random.default_rng(seed).permutation(available) % count)[clusters]
    test = (fold_of == np.arange(count)[:, None]) * problem.weights
    return Folds(problem.weights - test, test)


def _splitter_folds(splitter: Any, sample: Sample, place: Ints) -> Folds:
    """The splitter sees the sample's rows; ``place`` maps them to the problem's."""
    arguments = np.zeros((len(place), 1)), sample.y, sample.subjects
    try:
        require_memory(40 * splitter.get_n_splits(*arguments) * len(place), "This cv", _REMEDY)
        splits = list(splitter.split(*arguments))
    except (ValueError, TypeError) as error:
        raise OptionError(
            f"The cv splitter cannot split these rows: {error} A splitter that needs groups takes "
            "them from the model's subjects=."
        ) from error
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
    return Folds(train, test)
