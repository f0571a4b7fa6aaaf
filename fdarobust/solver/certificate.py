"""Proof of optimality: exact zeros and a duality gap."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats
from fdarobust.solver.problem import Batch

ZERO_BELOW = 1 - 1e-4
# A perfect fit has no relative gap, so the gap is taken against at least this loss per row.
SMALLEST_LOSS = 1e-4
MOST_BALANCINGS = 10


def certify(batch: Batch, coef: Floats, dual: Floats) -> tuple[Floats, Floats]:
    """Zero the groups that ``dual`` rules out; return the coefficients and their relative gap."""
    dual = _orthogonal_to_free(batch, dual)
    scores = batch.group_scores(batch.correlate(dual))
    nearness = batch.groups.norm(scores)
    coef = coef.copy()
    penalised = coef[:, batch.n_free :]
    penalised *= batch.groups.spread(nearness >= ZERO_BELOW)
    resid = batch.y - batch.predict(coef)
    objective = batch.objective(coef, resid)

    low, high = batch.loss.box
    outside = (dual < low) | (dual > high)
    excess = np.divide(dual, dual.clip(low, high), out=np.ones_like(dual), where=outside)
    overshoot = np.maximum(excess.max(axis=1), nearness.max(axis=1, initial=1))
    # Scaled into the feasible set, the dual gives a lower bound on the optimum.
    dual /= overshoot[:, None]
    bound = np.vecdot(batch.weights, dual * resid - batch.loss.conjugate(dual))
    bound += np.vecdot(batch.lam, batch.groups.sum(scores * penalised)) / overshoot
    floor = SMALLEST_LOSS * batch.weights.sum(axis=1)
    return coef, np.maximum(objective - np.maximum(bound, 0), 0) / np.maximum(objective, floor)


def _orthogonal_to_free(batch: Batch, dual: Floats) -> Floats:
    """Return a dual nearby that is orthogonal to the unpenalised columns.

    Scaling cannot bring a dual back across a bound of zero, so one that crosses is held there.
    """
    free = batch.designs[0].columns[: batch.n_free]
    low, high = batch.loss.box
    floor, ceiling = np.where(low == 0, 0, -np.inf), np.where(high == 0, 0, np.inf)
    dual = np.where(batch.weights > 0, dual, 0.0)
    for row, weights in zip(dual, batch.weights, strict=True):
        for _ in range(MOST_BALANCINGS):
            moves, weighted = free * (batch.loss.leeway(row) * (weights > 0)), free * weights
            row -= np.linalg.lstsq(weighted @ moves.T, weighted @ row, rcond=None)[0] @ moves
            if ((floor <= row) & (row <= ceiling)).all():
                break
            row.clip(floor, ceiling, out=row)
        else:
            row[:] = 0
    return dual
