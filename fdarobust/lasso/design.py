"""A problem as a plain group lasso: transform, solve, transform back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from fdarobust._resources import require_memory
from fdarobust._typing import Floats
from fdarobust.options import FitOptions
from fdarobust.problem import Coefficients, Problem
from fdarobust.solver import (
    Batch,
    Design,
    Deviance,
    Groups,
    Loss,
    Solution,
    solve_exactly,
    solve_roughly,
)
from fdarobust.solver.penalties import CONCAVE

NULL_BELOW = 1e-9
MOST_REWEIGHTINGS = 50
ROUGH_REWEIGHTINGS = 2


@dataclass(frozen=True)
class LassoFit:
    """One exact fit. ``objective`` is in the user's units, and the rest on the problem's scale.

    ``linear`` is the linear predictor with its offset, and ``resid`` is ``y`` less its mean.
    ``nearness`` is the norm of each term's score over its threshold, or NaN if it is unpenalised.
    ``ridge`` is the slope of its penalty over its norm.
    """

    lam: float
    phi: float
    coefficients: Coefficients
    linear: Floats
    resid: Floats
    dual: Floats
    nearness: Floats
    ridge: Floats
    objective: float
    gap: float
    converged: bool
    n_iter: int


class GroupLasso:
    """The criterion for one problem and loss, at any ``lam`` and ``phi``.

    ``loss`` is for additive errors; any other response is fitted by its family's deviance.
    ``adaptive`` multiplies each term's penalty; `batch` also takes a row of them per fold.
    """

    def __init__(
        self, problem: Problem, loss: Loss, options: FitOptions, adaptive: Floats | None = None
    ) -> None:
        self._target, self._intercept = problem.y, 0.0
        if not problem.family.has_additive_errors:
            # The solver starts from zero, which is made to mean a fit of the mean alone.
            loss = problem.family.loss(problem.y)
            offset = np.zeros(len(problem)) if problem.offset is None else problem.offset
            self._intercept = problem.family.first_intercept(problem.y, offset, problem.weights)
            self._target = -offset - self._intercept
        self.problem, self.loss, self.options = problem, loss, options
        self.concave = CONCAVE.get(options.penalty)
        self.adaptive = np.ones(len(problem.columns)) if adaptive is None else adaptive
        factors, self.roughness = problem.penalty_weights, problem.roughness
        if not options.standardize:
            units = np.array([np.sqrt(block.length) * block.scale for block in problem.blocks])
            factors = factors / (units * problem.units.y_scale ** (loss.degree - 1))
            self.roughness = [block.roughness / block.length**4 for block in problem.blocks]
        self.penalised, self.free = np.flatnonzero(factors), np.flatnonzero(factors == 0)
        self.factors = factors[self.penalised]
        self.groups = Groups(np.array([len(self.roughness[j]) for j in self.penalised], dtype=int))
        self._rotations: dict[float, list[Floats]] = {}
        width = problem.scalars.shape[1] + sum(map(len, self.roughness))
        require_memory(
            width * (4 * len(problem) + 3 * min(width, len(problem))),
            f"A fit of {len(problem):,} rows and {width:,} columns",
            "Lower n_basis, or use fewer curves.",
        )

    def read(self, resid: Floats) -> tuple[Floats, Floats]:
        """Convert the solver's residuals to linear predictors, and to ``y`` less their means."""
        if isinstance(self.loss, Deviance):
            return -resid, self.problem.y - self.problem.family.mean(-resid)
        return self.problem.y - resid, resid

    def curvature(self, linear: Floats, resid: Floats) -> float | Floats:
        """The loss's expected second derivative, from what `read` gives."""
        own = -linear if isinstance(self.loss, Deviance) else resid
        return self.loss.curvature(own, self.problem.weights)

    @cached_property
    def unpenalised(self) -> GroupLasso:
        """The same criterion with no penalty, as at ``lam = 0``."""
        blocks = [replace(block, penalty_weight=0.0) for block in self.problem.blocks]
        problem = replace(self.problem, blocks=blocks)
        return GroupLasso(problem, self.loss, self.options)

    @cached_property
    def _free_columns(self) -> tuple[Floats, Floats]:
        """Orthonormal rows that span the unpenalised columns, and the map back to those."""
        problem = self.problem
        parts = [*problem.scalars.T[:, :, None], *(problem.columns[j] for j in self.free)]
        sizes = np.concatenate([[np.abs(part).max() or 1.0] * part.shape[1] for part in parts])
        columns, share = np.hstack(parts) / sizes, problem.weights / problem.weights.sum()
        _, singular, right = linalg.svd(columns * np.sqrt(share)[:, None], full_matrices=False)
        rank = (singular > NULL_BELOW * singular[0]).sum()
        back = right[:rank].T / singular[:rank]
        return np.ascontiguousarray((columns @ back).T), back / sizes[:, None]

    @cached_property
    def _adjustments(self) -> list[tuple[Floats, Floats]]:
        """Each penalised block's regression on the free columns, and the Gram matrix of the rest.

        The solver gets only the rest. It spans the same fits, and is far better conditioned.
        """
        free, share = self._free_columns[0], self.problem.weights / self.problem.weights.sum()
        found = []
        for j in self.penalised:
            block = self.problem.columns[j]
            slopes = (free * share) @ block
            rest = (block - np.dot(free.T, slopes)) * np.sqrt(share)[:, None]
            found.append((slopes, rest.T @ rest))
        return found

    def _rotation(self, phi: float) -> list[Floats]:
        """Return each group's map from the solver's coefficients to the block's.

        The solver's have a plain norm as their penalty, and their columns are ordered strongest
        first.
        """
        if phi not in self._rotations:
            self._rotations = {phi: []}  # only the latest is needed again
            for j, (_, gram) in zip(self.penalised, self._adjustments, strict=True):
                shrink = 1 / np.sqrt(1 + phi * self.roughness[j])[:, None]
                axes = np.linalg.eigh(shrink * gram * shrink.T)[1]
                self._rotations[phi].append(shrink * axes[:, ::-1])
        return self._rotations[phi]

    def _per_group(self, phi: float) -> Iterator[tuple[int, slice, Floats, Floats]]:
        slopes = (each for each, _ in self._adjustments)
        return zip(
            self.penalised.tolist(), self.groups.slices, self._rotation(phi), slopes, strict=True
        )

    def design(self, phi: float) -> Floats:
        free = self._free_columns[0]
        design = np.empty((len(free) + self.groups.sizes.sum(), len(self.problem)))
        design[: len(free)] = free
        for j, part, rotation, slopes in self._per_group(phi):
            columns = design[len(free) :][part]
            np.matmul(rotation.T, self.problem.columns[j].T, out=columns)
            columns -= np.dot((slopes @ rotation).T, free)
        return design

    def batch(self, phis: Sequence[float], train: Floats, adaptive: Floats | None = None) -> Batch:
        """Pair each ``phi`` with each row of weights, at a ``lam`` of that row's share of the
        total.
        """
        share = train.sum(axis=1, keepdims=True) / self.problem.weights.sum()
        adaptive = self.adaptive if adaptive is None else adaptive
        lam = share * self.factors * adaptive[..., self.penalised]
        return Batch(
            self._target,
            [Design(self.design(phi)) for phi in phis],
            len(self._free_columns[0]),
            self.groups,
            np.repeat(np.arange(len(phis)), len(train)),
            np.tile(train, (len(phis), 1)),
            np.tile(lam, (len(phis), 1)),
            self.loss,
        )

    @cached_property
    def _null_scores(self) -> list[Floats]:
        """Each penalised block's score in the model that has only the unpenalised columns."""
        free, weights = self._free_columns[0], self.problem.weights
        null = Batch(
            y=self._target,
            designs=[Design(free)],
            n_free=len(free),
            groups=Groups(np.zeros(0, dtype=int)),
            design_of=np.zeros(1, dtype=int),
            weights=weights[None],
            lam=np.zeros((1, 0)),
            loss=self.loss,
        )
        dual = weights * solve_roughly(null, None, 1e-4, 100).point.dual[0]
        pairs = zip(self.penalised, self._adjustments, strict=True)
        return [dual @ self.problem.columns[j] - free @ dual @ slopes for j, (slopes, _) in pairs]

    def largest_lam(self, phi: float) -> float:
        """The ``lam`` above which no penalised curve is kept."""
        scores = zip(self.penalised, self._null_scores, strict=True)
        sizes = [
            np.linalg.norm(score / np.sqrt(1 + phi * self.roughness[j])) for j, score in scores
        ]
        largest = (sizes / (self.factors * self.adaptive[self.penalised])).max(initial=0)
        return float(largest) if largest > 1e-100 else 1.0

    def solve_roughly(
        self, batch: Batch, start: Solution | None, tol: float | Floats
    ) -> tuple[Solution, Solution]:
        """Return the solution, and the plain lasso's, from which the next ``lam`` starts."""
        max_iter = self.options.control.max_iter
        solution = plain = solve_roughly(batch, start, tol, max_iter)
        for _ in range(ROUGH_REWEIGHTINGS if self.concave else 0):
            reweighted = replace(batch, lam=self._slopes(batch, solution))
            solution = solve_roughly(reweighted, solution.loosened(), tol, max_iter)
        return solution, plain

    def _slopes(self, batch: Batch, solution: Solution) -> Floats:
        """Return the weights of the lasso that is tangent to the penalty at this solution."""
        if self.concave is None:
            return batch.lam
        return batch.lam * self.concave.slope(batch.norms(solution.point.coef) / _thresholds(batch))

    def fit(self, lam: float, phi: float) -> LassoFit:
        """Solve exactly at one ``lam`` and ``phi``."""
        if lam == 0 and len(self.penalised):
            return self.unpenalised.fit(0.0, phi)
        control = self.options.control
        batch = self.batch([phi], self.problem.weights[None]).at(lam)
        slopes, n_iter = batch.lam, 0
        for _ in range(MOST_REWEIGHTINGS):
            solution = solve_exactly(replace(batch, lam=slopes), control.tol, control.max_iter)
            n_iter += int(solution.n_iter[0])
            previous, slopes = slopes, self._slopes(batch, solution)
            settled = np.allclose(previous, slopes, rtol=1e-4, atol=0)
            if settled:
                break

        norms = batch.norms(solution.point.coef)
        cost = norms
        if self.concave is not None:
            cost = _thresholds(batch) * self.concave.value(norms / _thresholds(batch))
        total_loss = self.problem.weights @ self.loss.value(solution.resid[0])
        objective = total_loss + np.sum(batch.lam * cost)
        nearness, ridge = np.full(len(self.roughness), np.nan), np.zeros(len(self.roughness))
        nearness[self.penalised] = np.where(norms[0] > 0, 1, np.minimum(solution.nearness[0], 1))
        ridge[self.penalised] = np.divide(
            slopes, norms, out=np.full_like(norms, np.inf), where=norms > 0
        )[0]
        return LassoFit(
            float(lam),
            float(phi),
            self._coefficients(solution.point.coef[0], phi),
            *self.read(solution.resid[0]),
            solution.point.dual[0],
            nearness,
            ridge,
            float(objective) * self.problem.units.y_scale**self.loss.degree,
            float(solution.gap[0]),
            bool(solution.converged[0]) and settled,
            n_iter,
        )

    def _coefficients(self, coef: Floats, phi: float) -> Coefficients:
        back, blocks = self._free_columns[1], {}
        of_free, of_groups = coef[: back.shape[1]], coef[back.shape[1] :]
        for j, part, rotation, slopes in self._per_group(phi):
            blocks[j] = rotation @ of_groups[part]
            of_free = of_free - slopes @ blocks[j]
        widths = [self.problem.scalars.shape[1], *(len(self.roughness[j]) for j in self.free)]
        scalars, *free = np.split(back @ of_free, np.cumsum(widths)[:-1])
        scalars[0] += self._intercept
        for j, block in zip(self.free.tolist(), free, strict=True):
            blocks[j] = block * self.problem.columns[j].any()
        return Coefficients(scalars, [blocks[j] for j in sorted(blocks)])


def _thresholds(batch: Batch) -> Floats:
    """The size at which a concave penalty starts to flatten: ``lam`` for the mean loss."""
    return batch.lam / batch.weights.sum(axis=1, keepdims=True)
