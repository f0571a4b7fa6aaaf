"""Proof of optimality: exact zeros and a duality gap."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats
from fdarobust.solver.problem import Batch

ZERO_BELOW = 1 - 1e-4
# A perfect fit has no relative gap, so the gap is taken against at least this loss per row.
SMALLEST_LOSS = 1e-4


def certify(batch: Batch, coef: Floats, dual: Floats) -> tuple[Floats, Floats]:
    """Zero the groups that ``dual`` rules out; return the coefficients and their relative gap."""
    free = batch.designs[0].columns[: batch.n_free]
    dual = np.where(batch.weights > 0, dual, 0.0)
    for row, weights in zip(dual, batch.weights, strict=True):
        weighted = free * weights
        row -= np.linalg.lstsq(weighted @ free.T, weighted @ row, rcond=None)[0] @ free
        row[weights == 0] = 0

    pull = batch.pull(dual)
    nearness = batch.groups.norm(pull)
    coef = coef.copy()
    penalised = coef[:, batch.n_free :]
    penalised *= batch.groups.spread(nearness >= ZERO_BELOW)
    resid = batch.y - batch.predict(coef)
    objective = batch.objective(coef, resid)

    low, high = batch.loss.box
    overshoot = np.maximum.reduce(
        [dual.max(axis=1) / high, dual.min(axis=1) / low, nearness.max(axis=1, initial=1)]
    )
    dual /= overshoot[:, None]
    bound = np.vecdot(batch.weights, dual * resid - batch.loss.conjugate(dual))
    bound += np.vecdot(batch.lam, batch.groups.sum(pull * penalised)) / overshoot
    floor = SMALLEST_LOSS * batch.weights.sum(axis=1)
    return coef, np.maximum(objective - np.maximum(bound, 0), 0) / np.maximum(objective, floor)
