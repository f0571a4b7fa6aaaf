"""The records that the solver takes and returns.

Shapes use B problems, n rows, p columns and G groups.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.solver.losses import Loss

IN_MODEL_ABOVE = 0.98
COPIED_UP_TO = 2**22


@dataclass(frozen=True)
class Groups:
    """Runs of consecutive columns, none of them empty."""

    sizes: Ints

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def slices(self) -> list[slice]:
        return [slice(a, b) for a, b in itertools.pairwise([0, *np.cumsum(self.sizes).tolist()])]

    @cached_property
    def labels(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.sizes)

    def sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1)

    def norm(self, values: Floats) -> Floats:
        return np.sqrt(self.sum(values * values))

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each group's value, once for each of its columns."""
        return values.repeat(self.sizes, axis=-1)


@dataclass(frozen=True)
class Design:
    """A design matrix, transposed: ``columns`` has the shape (p, n)."""

    columns: Floats

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def squares(self) -> Floats:
        """Each column's sum of squares."""
        return np.vecdot(self.columns, self.columns)

    @cached_property
    def _single_rows(self) -> Floats:
        return self.columns.T.astype(np.float32, order="C")

    def pick(self, rows: Ints, part: slice, dtype: type) -> Floats:
        """A copy of some rows of the transpose, in some of the columns.

        A small design keeps itself in single precision for this.
        """
        if dtype is np.float32 and self.columns.size <= COPIED_UP_TO:
            return self._single_rows[rows, part]
        return self.columns[part].astype(dtype, copy=False).T[rows]


@dataclass(frozen=True)
class Batch:
    """Problems ``min sum(weights * loss(y - coef @ design)) + sum(lam * group norms)``.

    The response should be centred and have a spread near 1.

    Attributes
    ----------
    y : (n,)
    designs : list of Design
        Each has ``columns`` of shape (p, n). The ``n_free`` unpenalised ones come first; they
        are orthogonal, of like size and the same in every design. ``groups`` covers the rest.
    design_of : (B,)
        Each problem's design, in ascending order.
    weights : (B, n)
        Zero leaves a row out, which is how a fold is expressed.
    lam : (B, G)
        Positive.
    """

    y: Floats
    designs: list[Design]
    n_free: int
    groups: Groups
    design_of: Ints
    weights: Floats
    lam: Floats
    loss: Loss

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def runs(self) -> list[tuple[Design, slice]]:
        """Each design in use, and its problems."""
        edges = self.design_of.searchsorted(np.arange(len(self.designs) + 1)).tolist()
        runs = zip(self.designs, edges, edges[1:], strict=False)
        return [(design, slice(a, b)) for design, a, b in runs if b > a]

    @cached_property
    def squares(self) -> Floats:
        """Each problem's columns' sums of squares, (B, p)."""
        return np.array([design.squares for design in self.designs])[self.design_of]

    def take(self, which: Bools | Ints) -> Batch:
        problems = self.design_of[which], self.weights[which], self.lam[which]
        return Batch(self.y, self.designs, self.n_free, self.groups, *problems, self.loss)

    def at(self, factor: float | Floats) -> Batch:
        """Return the same problems with every ``lam`` multiplied by ``factor``."""
        return replace(self, lam=self.lam * factor)

    def predict(self, coef: Floats) -> Floats:
        fitted = np.empty((len(coef), len(self.y)))
        for design, run in self.runs:
            np.matmul(coef[run], design.columns, out=fitted[run])
        return fitted

    def correlate(self, dual: Floats) -> Floats:
        """Weighted inner product of ``dual`` (B, n) with every column."""
        weighted, products = self.weights * dual, np.empty((len(self), len(self.designs[0])))
        for design, run in self.runs:
            np.matmul(weighted[run], design.columns.T, out=products[run])
        return products

    def group_scores(self, correlation: Floats) -> Floats:
        """Return the penalised columns' part of what `correlate` gives, over their ``lam``."""
        return correlation[:, self.n_free :] / self.groups.spread(self.lam)

    def norms(self, coef: Floats) -> Floats:
        return self.groups.norm(coef[:, self.n_free :])

    def objective(self, coef: Floats, resid: Floats) -> Floats:
        loss = np.vecdot(self.weights, self.loss.value(resid))
        return loss + np.vecdot(self.lam, self.norms(coef))


@dataclass(frozen=True)
class Iterate:
    """A primal-dual point: ``coef`` (B, p), ``dual`` (B, n), ``group_dual`` and ``mu`` (B, 1)."""

    coef: Floats
    dual: Floats
    group_dual: Floats
    mu: Floats

    def take(self, which: Bools | Ints) -> Iterate:
        return Iterate(self.coef[which], self.dual[which], self.group_dual[which], self.mu[which])

    def loosened(self) -> Iterate:
        """Smooth the kinks again, to give a start for a problem that has changed."""
        return replace(self, mu=np.maximum(self.mu, self.mu**0.25 / 20))

    def put(self, which: Bools | Ints, source: Iterate) -> None:
        self.coef[which], self.dual[which] = source.coef, source.dual
        self.group_dual[which], self.mu[which] = source.group_dual, source.mu


@dataclass(frozen=True)
class Solution:
    """Where the solver stopped.

    Attributes
    ----------
    resid : (B, n)
        For every row, those of weight zero too.
    correlation : (B, p)
        Of the dual with every column. With ``resid``, it saves the next solve two products.
    nearness : (B, G)
        The norm of a group's score over its ``lam``: 1 in the model, and less at zero.
    gap : (B,)
        Relative duality gap: a proven bound from `solve_exactly`, otherwise an estimate.
    """

    point: Iterate
    resid: Floats
    correlation: Floats
    nearness: Floats
    gap: Floats
    converged: Bools
    n_iter: Ints

    def take(self, which: Bools | Ints) -> Solution:
        return Solution(self.point.take(which), *(each[which] for each in self._arrays()))

    def put(self, which: Bools | Ints, source: Solution) -> None:
        self.point.put(which, source.point)
        for mine, theirs in zip(self._arrays(), source._arrays(), strict=True):
            mine[which] = theirs

    def _arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def loosened(self) -> Solution:
        return replace(self, point=self.point.loosened())

    @property
    def in_model(self) -> Bools:
        """Which groups are away from zero, also where the solve was rough."""
        return self.nearness > IN_MODEL_ABOVE
