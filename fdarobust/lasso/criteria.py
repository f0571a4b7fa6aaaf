"""What the search minimises: held-out loss, or an information criterion."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from fdarobust._numerics import robust_sd
from fdarobust._typing import Floats
from fdarobust.lasso.folds import Folds
from fdarobust.lasso.freedom import group_freedom
from fdarobust.solver import Batch, Deviance, Solution


class Criterion(Protocol):
    @property
    def train(self) -> Floats:
        """Row weights of the fits that make up one cell."""

    @property
    def adaptive(self) -> Floats | None:
        """Those fits' own adaptive weights, if they have any."""

    def score(self, batch: Batch, solution: Solution) -> tuple[Floats, Floats]:
        """For each ``phi`` in the batch, the score and the size of a difference that matters."""


@dataclass(frozen=True)
class CrossValidation:
    """Mean held-out loss, on the scale of an absolute error, a squared error or a deviance."""

    folds: Folds
    adaptive: Floats | None = None

    @property
    def train(self) -> Floats:
        return self.folds.train

    def score(self, batch: Batch, solution: Solution) -> tuple[Floats, Floats]:
        tested = self.folds.test > 0
        weights = self.folds.test[tested] / self.folds.test.sum()
        loss = batch.loss.value(solution.resid).reshape(-1, *tested.shape)[:, tested]
        loss = batch.loss.degree * loss
        capped = loss
        # Wild responses add the same loss to every cell, so they must not widen the error bar.
        # The large deviances of a rare class are not wild.
        if not isinstance(batch.loss, Deviance):
            middle = loss.shape[1] // 2
            typical = np.partition(loss, middle, axis=1)[:, [middle]]
            capped = np.minimum(loss, 5**batch.loss.degree * typical)
        variance = (capped - (capped @ weights)[:, None]) ** 2 @ weights
        return loss @ weights, np.sqrt(variance / tested.any(axis=0).sum())


@dataclass(frozen=True)
class Information:
    """BIC, or with ``extended`` Chen and Chen's extended BIC."""

    train: Floats
    extended: bool
    adaptive = None

    def score(self, batch: Batch, solution: Solution) -> tuple[Floats, Floats]:
        scores = np.array([self._criterion(batch, solution, b) for b in range(len(batch))])
        return scores, np.full(len(batch), 2 * np.log(self.train.sum()))

    def _criterion(self, batch: Batch, solution: Solution, b: int) -> float:
        weights, resid, loss = self.train[0], solution.resid[b], batch.loss
        design, free, total = batch.designs[batch.design_of[b]].columns, batch.n_free, weights.sum()
        norms = batch.norms(solution.point.coef)[b]
        active = np.flatnonzero(solution.in_model[b] & (norms > 0))
        parts = [batch.groups.slices[j] for j in active]
        freedom = (
            free
            + group_freedom(
                design[:free].T,
                [design[free:][part].T for part in parts],
                [solution.point.coef[b, free:][part] for part in parts],
                batch.lam[b, active] / norms[active],
                weights * loss.curvature(resid, weights),
            ).sum()
        )
        # Near interpolation the log of the loss falls without limit, and means nothing.
        if freedom > max(len(weights) / 2, free):
            return np.inf
        if loss.resistant:
            limit = 10 * robust_sd(resid, weights)
            resid = np.clip(resid, -limit, limit)
        misfit = weights @ loss.value(resid)
        if not loss.has_known_scale:
            misfit = total / loss.degree * np.log(max(misfit / total, 1e-30))
        n_groups, n_active = len(batch.groups), len(active)
        log_model_count = -np.log(n_groups + 1) - special.betaln(
            n_groups - n_active + 1, n_active + 1
        )
        return float(2 * misfit + freedom * np.log(total) + 2 * self.extended * log_model_count)
