"""Primal-dual IRLS with group updates, on a batch of problems at once.

Both kinks are smoothed by ``mu``, which shrinks as the fit settles. Carrying the dual variables
in the weights makes each pass a Newton step.
"""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.solver.certificate import SMALLEST_LOSS, certify
from fdarobust.solver.least_squares import AXIS_DAMPING, newton_step
from fdarobust.solver.losses import CheckLoss
from fdarobust.solver.problem import Batch, Iterate, dot

MU_SHRINK = 5.0
SMALLEST_MU = 1e-15
SUFFICIENT_DECREASE = 1e-4
MAX_BACKTRACKS = 30


def cold_start(batch: Batch) -> Iterate:
    count, n_columns = len(batch), len(batch.designs[0])
    return Iterate(
        np.zeros((count, n_columns)),
        np.zeros_like(batch.weights),
        np.zeros((count, n_columns - batch.n_free)),
        np.ones((count, 1)),
    )


def iterate(
    batch: Batch, start: Iterate, tol: float, max_iter: int, *, prove: bool
) -> tuple[Iterate, Floats, Ints]:
    """Run passes until each problem's gap is under ``tol``; return points, gaps and pass counts.

    The gap is estimated from the smoothing and the Newton decrement. With ``prove``, a problem
    must then also pass `certify`.
    """
    running = np.arange(len(batch))
    final, point = start.take(running), start
    gaps, n_iter = np.full(len(batch), np.inf), np.zeros(len(batch), dtype=int)
    resid: Floats = batch.y - batch.predict(point.coef)
    for count in range(1, max_iter + 1):
        point, resid, length, decrement = _one_pass(batch, point, resid)
        size = _typical_objective(batch, point.coef, resid)
        smoothing = _smoothing_gap(batch, point, resid) / size
        gap = np.maximum(smoothing, decrement / size)
        done, coef = gap <= tol, point.coef
        if prove and done.any():
            coef, proven = certify(batch, point.coef, point.dual)
            gap = np.maximum(gap, proven)
            done = gap <= tol
        gaps[running], n_iter[running] = gap, count

        # Sharpening pays once the point has settled, and sooner while smoothing alone fails.
        settled = decrement / size < np.where(smoothing > tol, 15, 1) * smoothing
        sharpen = ~done & (length >= 0.5) & settled
        mu = np.where(sharpen[:, None], np.maximum(point.mu / MU_SHRINK, SMALLEST_MU), point.mu)
        point = Iterate(point.coef, point.dual, point.group_dual, mu)
        done |= count == max_iter
        if done.any():
            final.put(running[done], Iterate(coef, point.dual, point.group_dual, mu).take(done))
            if done.all():
                break
            batch, point = batch.take(~done), point.take(~done)
            resid, running = resid[~done], running[~done]
    return final, gaps, n_iter


def _one_pass(
    batch: Batch, point: Iterate, resid: Floats
) -> tuple[Iterate, Floats, Floats, Floats]:
    """The next point, its residuals, the step length and the Newton decrement."""
    groups, free = batch.groups, batch.n_free
    dual = np.clip(point.dual, *batch.loss.box)
    slope, weight = batch.loss.linearize(resid, dual, point.mu)

    coef = point.coef[:, free:]
    radius = np.sqrt(groups.sum(coef * coef) + _rounding(point.mu, batch.lam) ** 2)
    radii = groups.spread(radius)
    direction = coef / radii
    axis = (direction + point.group_dual) * ((1 - AXIS_DAMPING) / 2)

    descent = batch.correlate(slope)
    descent[:, free:] -= groups.spread(batch.lam) * direction
    ridge = batch.lam / radius
    step, move, dual_step = newton_step(batch, weight, ridge, axis, descent, slope - dual)
    group_step = step[:, free:]
    decrement = dot(descent, step)
    length = _backtrack(batch, point, resid, move, group_step, radius, decrement)

    # The duals take the full step even where the coefficients take less.
    turn = group_step - axis * groups.spread(groups.sum(axis * group_step))
    group_dual = direction + turn / radii
    group_dual /= groups.spread(np.maximum(groups.norm(group_dual), 1))
    moved = Iterate(point.coef + length[:, None] * step, dual + dual_step, group_dual, point.mu)
    return moved, resid + length[:, None] * move, length, np.abs(decrement)


def _backtrack(
    batch: Batch,
    point: Iterate,
    resid: Floats,
    move: Floats,
    group_step: Floats,
    radius: Floats,
    decrement: Floats,
) -> Floats:
    """Step lengths that lower each smoothed objective."""
    coef = point.coef[:, batch.n_free :]
    length = np.ones(len(batch))
    trying: slice | Ints = slice(None)
    for _ in range(MAX_BACKTRACKS):
        part, mu, lam = length[trying, None], point.mu[trying], batch.lam[trying]
        shift = part * group_step[trying]
        moved = coef[trying] + shift
        new_radius = np.sqrt(batch.groups.sum(moved * moved) + _rounding(mu, lam) ** 2)
        growth = batch.groups.sum(shift * (coef[trying] + moved)) / (radius[trying] + new_radius)
        rise = dot(batch.weights[trying], batch.loss.change(resid[trying], part * move[trying], mu))
        rise += dot(lam, growth)
        failed = rise > -SUFFICIENT_DECREASE * part[:, 0] * decrement[trying]
        if not failed.any():
            break
        trying = np.arange(len(batch))[trying][failed]
        length[trying] /= 2
    return length


def _rounding(mu: Floats, lam: Floats) -> Floats:
    """Radius over which a group's kink is smoothed; a tiny ``lam`` must not make it a ridge."""
    return mu / np.maximum(lam, 10)


def _smoothing_gap(batch: Batch, point: Iterate, resid: Floats) -> Floats:
    of_groups = CheckLoss().smoothing_gap(batch.norms(point.coef), _rounding(point.mu, batch.lam))
    return dot(batch.weights, batch.loss.smoothing_gap(resid, point.mu)) + dot(batch.lam, of_groups)


def _typical_objective(batch: Batch, coef: Floats, resid: Floats) -> Floats:
    """The objective with wild residuals capped, since they would loosen a relative tolerance."""
    loss = dot(batch.weights, batch.loss.value(np.clip(resid, -3, 3)))
    return np.maximum(
        loss + dot(batch.lam, batch.norms(coef)), SMALLEST_LOSS * batch.weights.sum(axis=1)
    )
