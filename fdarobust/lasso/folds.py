"""Cross-validation folds, as row weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.exceptions import OptionError
from fdarobust.problem import Problem

FEWER_FOLDS = "Use fewer folds."


@dataclass(frozen=True)
class Folds:
    """The weight of each row (columns) in each fold's (rows) training and test part."""

    train: Floats
    test: Floats

    @classmethod
    def usable(cls, train: Floats, test: Floats) -> Folds:
        """Keep the folds that have both training and test rows."""
        both = train.any(axis=1) & test.any(axis=1)
        return cls(train[both], test[both])

    def take(self, rows: Ints | Bools) -> Folds:
        """Return the folds of these rows alone."""
        return Folds.usable(self.train[:, rows], self.test[:, rows])

    def only(self, rows: Bools) -> Folds:
        """Keep all rows, but give weight only to these."""
        return Folds.usable(self.train * rows, self.test * rows)

    def pool(self, values: Floats) -> Floats:
        """Average a value per fold and row over the folds that test the row; NaN if none does."""
        total = self.test.sum(axis=0)
        return np.einsum("kn,kn->n", self.test, values) / np.where(total > 0, total, np.nan)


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


def _units(problem: Problem) -> float:
    """How many rows or subjects there are to share out."""
    distinct = problem.clusters.max() + 1
    if problem.subjects is None and distinct > 1:
        return max(distinct, problem.weights.sum())
    return distinct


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
    require_memory(40 * count * len(problem), f"cv={count}", FEWER_FOLDS)
    fold_of = (np.random.default_rng(seed).permutation(available) % count)[clusters]
    test = (fold_of == np.arange(count)[:, None]) * problem.weights
    return Folds(problem.weights - test, test)
