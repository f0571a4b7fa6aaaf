"""A rough group lasso without cross-validation, as the start of the default method."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.search import phi_grid
from fdarobust.lasso.walk import Walk
from fdarobust.options import FitOptions
from fdarobust.problem import Problem
from fdarobust.solver import Batch, CheckLoss, Solution
from fdarobust.tuning import TUNING

TOL = 3e-2


@dataclass(frozen=True)
class Start:
    """A rough fit, from which the default method starts its search.

    Attributes
    ----------
    linear, resid : (n,)
        Each row's linear predictor, with its offset, and ``y`` less the mean that goes with it.
        The row's own influence on the fit is roughly taken out, so that none is fitted exactly.
    kept : (G,)
        Which blocks are in the model.
    nearness : (G,)
        The norm of a block's score over its threshold, and 1 for one that is kept.
    """

    linear: Floats
    resid: Floats
    kept: Bools
    nearness: Floats
    lam: float
    phi: float


def quick_start(problem: Problem, options: FitOptions) -> Start:
    """Fit the LAD group lasso, or that on the family's deviance, at one ``lam`` and ``phi``.

    Those in the options are obeyed. A negative binomial keeps the problem's ``alpha``.
    """
    if options.penalty != "lasso":
        options = replace(options, penalty="lasso")
    lasso = GroupLasso(problem, CheckLoss(), options)
    phi = float(phi_grid(lasso, 1)[0] if options.phi is None else np.median(options.phi))
    walk = Walk(lasso, [phi], problem.weights[None])
    lam = _lam_by_rule(walk.unit) if options.lam is None else float(np.median(options.lam))
    batch, solution = walk.to(lam, TOL)
    resid = _held_out(batch, solution)
    nearness = np.ones(len(problem.blocks))
    if lam:
        nearness[lasso.penalised] = np.where(solution.in_model, 1, solution.nearness)[0]
    return Start(*lasso.read(resid), nearness == 1, nearness, float(lam), phi)


def _lam_by_rule(unit: Batch) -> float:
    """Return a share of the score that noise gives a group. It rises with the number of groups."""
    count = len(unit.groups)
    if not count:
        return 1.0
    weights = unit.weights[0]
    scores = unit.loss.linearize(unit.y, np.zeros(1), np.full(1, 1e-3))[0]
    spread = unit.groups.sum(unit.designs[0].squares[unit.n_free :]) / len(weights)
    noise = np.median(np.sqrt(weights @ scores**2 * spread) / unit.lam[0]) or 1.0
    growth = (1 + np.log(count)) ** TUNING.start_penalty_growth
    return float(TUNING.start_penalty * growth * noise)


def _held_out(batch: Batch, solution: Solution) -> Floats:
    """Approximate the leave-one-out residuals, as if all rows had the same leverage.

    Near the fit the penalty acts as a ridge, and a group's columns are its principal axes.
    """
    weights, resid, groups = batch.weights[0], solution.resid[0], batch.groups
    curvature = np.sum(weights * batch.loss.curvature(resid, weights)) / weights.sum()
    reach = (batch.norms(solution.point.coef) * solution.in_model / batch.lam)[0]
    signal = curvature * weights.mean() * batch.designs[0].squares[batch.n_free :]
    signal *= groups.spread(reach)
    freedom = batch.n_free + np.sum(signal / (1 + signal))
    leverage = min(freedom / np.count_nonzero(weights), 0.5)
    score = solution.point.dual[0].clip(*batch.loss.box) * (weights > 0)
    return resid + score * (leverage / (1 - leverage) / curvature)
