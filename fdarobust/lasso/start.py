"""A rough group lasso without cross-validation, as the start of the default method."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Problem
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.search import phi_grid
from fdarobust.lasso.walk import Walk
from fdarobust.solver import Batch, CheckLoss, Solution
from fdarobust.solver.problem import IN_MODEL_ABOVE

TOL = 3e-2
MOST_STEPS = 8
# A smaller lam must cut the estimated held-out loss by this share for the walk to go on,
WORTHWHILE = 0.05
# unless it added under this many degrees of freedom, and so has tried nothing new.
NOTHING_NEW = 1.5
MOST_FREEDOM_PER_ROW = 1 / 3


@dataclass(frozen=True)
class Start:
    """A first look at a problem.

    Attributes
    ----------
    linear, resid : (n,)
        Each row's linear predictor, with its offset, and ``y`` less the mean that goes with it.
        The row's own pull on the fit is roughly taken out, so that none is fitted exactly.
    kept : (G,)
        Which blocks are in the model.
    nearness : (G,)
        A block's pull over its threshold, and 1 for one that is kept.
    """

    linear: Floats
    resid: Floats
    kept: Bools
    nearness: Floats
    lam: float
    phi: float


def quick_start(problem: Problem, options: FitOptions) -> Start:
    """The LAD group lasso, or that on the family's deviance, at one ``phi`` and a few ``lam``.

    ``lam`` falls from the pull of noise while an estimate of the held-out loss does. A ``lam`` or
    ``phi`` in the options is obeyed. A negative binomial keeps the problem's ``alpha``.
    """
    if options.penalty != "lasso":
        options = replace(options, penalty="lasso")
    lasso = GroupLasso(problem, CheckLoss(), options)
    phi = float(phi_grid(lasso, 1)[0] if options.phi is None else np.median(options.phi))
    walk = Walk(lasso, [phi], problem.weights[None])
    n_rows = int(np.count_nonzero(problem.weights))
    best, least_loss, its_freedom = None, np.inf, -np.inf
    for lam in _lams(walk.unit) if options.lam is None else options.lam[::-1]:
        batch, solution = walk.to(lam, TOL)
        resid, freedom, fullest = _held_out(batch, solution, n_rows)
        if best is not None and freedom > MOST_FREEDOM_PER_ROW * n_rows:
            break
        losses = batch.loss.value(resid)
        if best is None:  # wild responses must not hide what the other rows gain
            cap = 5 * np.median(losses) + 1e-9 if batch.loss.resistant else np.inf
        loss = float(problem.weights @ np.minimum(losses, cap))
        in_vain = loss > (1 - WORTHWHILE) * least_loss and freedom > its_freedom + NOTHING_NEW
        if best is None or loss < least_loss:
            best, least_loss, its_freedom = (lam, resid, solution), loss, freedom
        if in_vain or freedom > 0.7 * fullest:
            break
    assert best is not None
    lam, resid, solution = best
    nearness = np.ones(len(problem.blocks))
    if lam:
        # At so loose a tolerance the rows' dual can lag behind the groups' own.
        pull = np.maximum(solution.nearness, lasso.groups.norm(solution.point.group_dual))[0]
        nearness[lasso.penalised] = np.where(pull > IN_MODEL_ABOVE, 1, pull)
    return Start(*lasso.read(resid), nearness == 1, nearness, float(lam), phi)


def _lams(unit: Batch) -> Floats:
    """With more groups, the largest pull of noise is higher, and a step lets more of them in."""
    if not (count := len(unit.groups)):
        return np.ones(1)
    weights = unit.weights[0]
    scores = unit.loss.linearize(unit.y, np.zeros(1), np.full(1, 1e-3))[0]
    spread = unit.groups.sum(unit.designs[0].squares[unit.n_free :]) / len(weights)
    noise = np.median(np.sqrt(weights @ scores**2 * spread) / unit.lam[0]) or 1.0
    return 0.25 * (1 + np.log(count)) * noise / (1.5 + 6 / np.sqrt(count)) ** np.arange(MOST_STEPS)


def _held_out(batch: Batch, solution: Solution, n_rows: int) -> tuple[Floats, float, int]:
    """Leave-one-out residuals as if all rows had one leverage; the freedom, and its limit.

    Near the fit the penalty acts as a ridge, and a group's columns are its principal axes.
    """
    weights, resid, groups = batch.weights[0], solution.resid[0], batch.groups
    curvature = np.sum(weights * batch.loss.curvature(resid, weights)) / weights.sum()
    reach = (batch.norms(solution.point.coef) * solution.in_model / batch.lam)[0]
    signal = curvature * weights.mean() * batch.designs[0].squares[batch.n_free :]
    signal *= groups.spread(reach)
    freedom = batch.n_free + np.sum(signal / (1 + signal))
    leverage = min(freedom / n_rows, 0.5)
    pull = solution.point.dual[0].clip(*batch.loss.box) * (weights > 0)
    fullest = batch.n_free + len(signal)
    return resid + pull * (leverage / (1 - leverage) / curvature), freedom, fullest
