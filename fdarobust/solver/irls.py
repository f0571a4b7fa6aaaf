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
from fdarobust.solver.problem import Batch, Iterate

MU_SHRINK = 0.1
# A step this short has run into kinks that are too sharp for how far there is to go.
STALLED_STEP = 0.02
SMALLEST_MU = 1e-15
SETTLED_WITHIN = 15
# A proof within this factor of its tolerance gets this many passes to improve.
NEARLY, PATIENCE = 2, 4
SUFFICIENT_DECREASE = 1e-4
# The full step, then shorter ones a few at a time.
STEP_LENGTHS = [np.ones(1), *(0.5 ** np.arange(1, 28)).reshape(-1, 3)]
_NORM = CheckLoss()


def cold_start(batch: Batch) -> Iterate:
    count, n_columns = len(batch), len(batch.designs[0])
    return Iterate(
        np.zeros((count, n_columns)),
        np.zeros_like(batch.weights),
        np.zeros((count, n_columns - batch.n_free)),
        np.ones((count, 1)),
    )


def iterate(
    batch: Batch, start: Iterate, resid: Floats, tol: Floats, max_iter: int, *, prove: bool
) -> tuple[Iterate, Floats, Floats, Ints]:
    """Run passes until each problem's gap is under its ``tol``.

    Returns the points, their residuals, the gaps and the numbers of passes.
    The gap is estimated from the smoothing and the Newton decrement. With ``prove``, a problem
    must then also pass `certify`.
    """
    running = np.arange(len(batch))
    final, gaps = start.take(running), np.full(len(batch), np.inf)
    n_iter, best_at = np.zeros((2, len(batch)), dtype=int)
    # Duals at the edge of their box give no curvature, which a changed problem needs.
    point = start if prove else Iterate(start.coef, 0.9 * start.dual, start.group_dual, start.mu)
    widest = np.abs(batch.y).max()
    final_resid = resid.copy()
    for count in range(1, max_iter + 1):
        point, resid, length, decrement, overshoot = _one_pass(batch, point, resid, exact=prove)
        smoothing, decrement = _relative_gaps(batch, point, resid, decrement)
        # A full step has already removed most of the decrement.
        gap: Floats = np.maximum(smoothing, np.where(length == 1, decrement / 3, decrement))
        # A group that is only starting to leave zero adds next to nothing to the decrement.
        gap = np.maximum(gap, overshoot**2 / 30)
        coef, worth_checking = point.coef, NEARLY * tol if prove else tol
        candidate = (gap <= worth_checking) | (count == max_iter)
        if prove and candidate.any():
            coef, proven = certify(batch, coef, point.dual)
            gap = np.maximum(gap, proven)
            resid = batch.y - batch.predict(point.coef)  # the running sum has drifted

        mu, warm_mu = _next_mu(point.mu, tol, smoothing, decrement, length, widest, prove)
        better = candidate & (gap < gaps[running])
        if better.any():
            final.put(
                running[better], Iterate(coef, point.dual, point.group_dual, warm_mu).take(better)
            )
            final_resid[running[better]] = resid[better]
            gaps[running[better]], best_at[running[better]] = gap[better], count
        n_iter[running] = count
        # At the limit of precision, the best point so far is the answer.
        stalled = (gaps[running] <= NEARLY * tol) & (count - best_at[running] >= PATIENCE)
        done = (gap <= tol) | stalled
        if done.any():
            if done.all():
                break
            rest = ~done
            batch, point, mu = batch.take(rest), point.take(rest), mu[rest]
            resid, running, tol = resid[rest], running[rest], tol[rest]
        point = Iterate(point.coef, point.dual, point.group_dual, mu)
    return final, final_resid, gaps, n_iter


def _next_mu(
    mu: Floats,
    tol: Floats,
    smoothing: Floats,
    decrement: Floats,
    length: Floats,
    widest: float,
    prove: bool,
) -> tuple[Floats, Floats]:
    """Return ``mu`` for the next pass, and the ``mu`` for a warm start of another problem.

    It aims at a smoothing gap a little under the tolerance, and shrinks only once the point has
    settled. If a proof fails at a point that has stopped moving, it shrinks further.
    """
    aim = (0.4 if prove else 0.6) * tol / (smoothing + 1e-300)
    if prove:
        aim = np.where(decrement < smoothing / 100, np.minimum(aim, 0.5), aim)
    near = decrement < SETTLED_WITHIN * smoothing
    factor = np.where(
        near & (length >= 0.5),
        np.minimum(np.maximum(aim, MU_SHRINK), 1),
        1,
    )
    factor[~near & (length < STALLED_STEP) & (mu[:, 0] < widest)] = 4
    warm_mu = np.minimum(mu * np.sqrt(aim).clip(1, 2)[:, None], np.maximum(mu, 1))
    return np.maximum(mu * factor[:, None], SMALLEST_MU), warm_mu


def _one_pass(
    batch: Batch, point: Iterate, resid: Floats, exact: bool
) -> tuple[Iterate, Floats, Floats, Floats, Floats]:
    """Take one Newton step.

    Returns the next point and residuals, the step length, the decrement and the duals' overshoot.
    """
    groups, free = batch.groups, batch.n_free
    dual = point.dual.clip(*batch.loss.box)
    slope, weight = batch.loss.linearize(resid, dual, point.mu)

    coef = point.coef[:, free:]
    radius = np.sqrt(groups.sum(coef * coef) + _rounding(batch, point) ** 2)
    radii = groups.spread(radius)
    direction = coef / radii
    axis = (direction + point.group_dual) * ((1 - AXIS_DAMPING) / 2)

    descent = batch.correlate(slope)
    descent[:, free:] -= groups.spread(batch.lam) * direction
    step, move, dual_step = newton_step(
        batch, weight, batch.lam / radius, axis, descent, slope - dual, exact
    )
    group_step = step[:, free:]
    decrement = np.abs(np.vecdot(descent, step))
    length = _backtrack(batch, point, resid, move, group_step, radius, decrement)

    # The duals take the full step even where the coefficients take less.
    turn = group_step - axis * groups.spread(groups.sum(axis * group_step))
    group_dual = direction + turn / radii
    excess = np.maximum(groups.norm(group_dual), 1)
    group_dual /= groups.spread(excess)
    moved = Iterate(point.coef + length[:, None] * step, dual + dual_step, group_dual, point.mu)
    return (
        moved,
        resid + length[:, None] * move,
        length,
        decrement,
        excess.max(axis=1, initial=1) - 1,
    )


def _backtrack(
    batch: Batch,
    point: Iterate,
    resid: Floats,
    move: Floats,
    group_step: Floats,
    radius: Floats,
    decrement: Floats,
) -> Floats:
    """Return the longest step that meets Armijo's condition for each smoothed objective."""
    along = 2 * batch.groups.sum(point.coef[:, batch.n_free :] * group_step)
    square = batch.groups.sum(group_step * group_step)
    given = [batch.weights, batch.lam, point.mu, resid, move, radius, along, square, decrement]
    length, trying = np.zeros(len(batch)), np.arange(len(batch))
    for lengths in STEP_LENGTHS:
        weights, lam, mu, resid, move, radius, along, square, decrement = given
        part = lengths[:, None, None]
        # The change in each smoothed norm, in a form that does not cancel for a short step.
        growth = part * (along + part * square)
        growth /= radius + np.sqrt(np.abs(radius * radius + growth))
        loss_rise = np.vecdot(weights, batch.loss.change(resid, part * move, mu))
        rise = loss_rise + np.vecdot(lam, growth)
        passed = rise <= -SUFFICIENT_DECREASE * part[:, 0] * decrement
        length[trying] = found = (passed * part[:, 0]).max(axis=0)
        if found.all():
            break
        failed = found == 0
        trying, given = trying[failed], [each[failed] for each in given]
    return length


def _rounding(batch: Batch, point: Iterate) -> Floats:
    """Return the radius over which a group's kink is smoothed.

    It is limited, since a tiny ``lam`` would otherwise turn the penalty into a ridge.
    """
    return point.mu / np.maximum(batch.lam, 10)


def _relative_gaps(
    batch: Batch, point: Iterate, resid: Floats, decrement: Floats
) -> tuple[Floats, Floats]:
    """The smoothing gap and the decrement, as shares of the objective."""
    norms, loss = batch.norms(point.coef), batch.loss
    size = objective_size(batch, norms, resid)
    smoothing = np.vecdot(batch.weights, loss.smoothing_gap(resid, point.mu))
    smoothing += np.vecdot(batch.lam, _NORM.smoothing_gap(norms, _rounding(batch, point)))
    return smoothing / size, decrement / size


def objective_size(batch: Batch, norms: Floats, resid: Floats) -> Floats:
    """Return the scale for relative gaps: the objective, floored, with large residuals capped."""
    if batch.loss.resistant:
        cap = np.abs(batch.y - resid)
        cap += 3
        resid = np.maximum(np.minimum(resid, cap), -cap)
    size = np.vecdot(batch.weights, batch.loss.value(resid) + SMALLEST_LOSS)
    return size + np.vecdot(batch.lam, norms)
