"""The group lasso's path: the size of each curve's effect, and where it enters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.tuned import Penalised
from fdarobust.lasso.walk import Walk

PER_DECADE = 8
DECADES_PAST_FIT = 1.0
TOL = 1e-5
# Enough to put the curves in order.
ENTRY_DECADES, ENTRY_PER_DECADE, ENTRY_TOL = 5, 5, 3e-3


@dataclass(frozen=True)
class Path:
    """``effects`` has a row per ``lam``. ``entry`` is NaN for a curve that never enters on it."""

    lam: Floats
    effects: Floats
    entry: Floats

    def of_leading(self, count: int) -> Path:
        """The path of the first ``count`` blocks alone."""
        return Path(self.lam, self.effects[:, :count], self.entry[:count])


def trace_path(penalised: Penalised) -> Path:
    """Trace the path at the fitted ``phi``, from the empty model to a decade under the fit."""
    lasso, fit = penalised.lasso, penalised.fit
    top = lasso.largest_lam(fit.phi)
    decades = np.clip(np.log10(top / fit.lam) + DECADES_PAST_FIT if fit.lam else np.inf, 2, 8)
    lams = 1.01 * top * 10 ** -(np.arange(round(decades * PER_DECADE) + 1) / PER_DECADE)
    share = lasso.problem.weights / lasso.problem.weights.sum()
    walk = Walk(lasso, [fit.phi], lasso.problem.weights[None])
    columns = walk.unit.designs[0].columns[walk.unit.n_free :]
    effects = np.zeros((len(lams), len(lasso.roughness)))
    entry = np.full(len(lasso.roughness), np.nan)
    entry[lasso.free], scores = np.inf, np.full(len(lasso.penalised), top)
    for lam, row in zip(lams, effects, strict=True):
        batch, solution = walk.to(lam, TOL)
        coef = solution.point.coef[0, batch.n_free :]
        for k in np.flatnonzero(solution.nearness[0] > 0.999):
            j, part = lasso.penalised[k], lasso.groups.slices[k]
            row[j] = effect_size(coef[part] @ columns[part], share)
            if np.isnan(entry[j]):  # the score at the step before says where it met the threshold
                entry[j] = max(scores[k], lam)
        scores = lam * solution.nearness[0]
    return Path(lams, effects * lasso.problem.units.y_scale, entry)


def first_to_enter(lasso: GroupLasso, phi: float, weights: Floats, size: int) -> Bools:
    """For each row of ``weights``, mark the unpenalised blocks and the first ``size`` to enter."""
    walk, steps = Walk(lasso, [phi], weights), ENTRY_DECADES * ENTRY_PER_DECADE
    merit = np.zeros(walk.unit.lam.shape)
    for lam in 1.5 * lasso.largest_lam(phi) * 10 ** -(np.arange(steps) / ENTRY_PER_DECADE):
        batch, solution = walk.to(lam, ENTRY_TOL)
        # Each step in the model counts 1; the size of the coefficients breaks ties.
        norms = batch.norms(solution.point.coef)
        merit[walk.running] += solution.in_model * (1 + norms / (1 + norms) / steps)
        if not walk.keep((merit[walk.running] > 0).sum(axis=1) < min(size, len(lasso.groups))):
            break
    rank = (-merit).argsort(axis=1, kind="stable").argsort(axis=1)
    chosen = np.ones((len(weights), len(lasso.roughness)), dtype=bool)
    chosen[:, lasso.penalised] = (merit > 0) & (rank < size)
    return chosen


def effect_size(contribution: Floats, share: Floats) -> float:
    """The standard deviation of a curve's part of the fitted values."""
    return float(np.sqrt(share @ (contribution - share @ contribution) ** 2))
