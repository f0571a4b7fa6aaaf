"""The weighted least-squares solve of one IRLS pass.

The matrix is ``X W X'`` plus, for each group, ``ridge * (I - axis axis')``.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from fdarobust._typing import Floats
from fdarobust.solver.factoring import DAMPING, FEW_COLUMNS
from fdarobust.solver.problem import Batch
from fdarobust.solver.tall import by_columns, by_strong_columns, penalty_matrices
from fdarobust.solver.wide import by_rows

AXIS_DAMPING = 1e-5
# Above this size of design, a rough fit gains from an approximate matrix.
APPROXIMATE_FROM_CELLS = 2**13


def newton_step(
    batch: Batch,
    weight: Floats,
    ridge: Floats,
    axis: Floats,
    descent: Floats,
    surplus: Floats,
    exact: bool,
) -> tuple[Floats, Floats, Floats]:
    """Return the steps of the coefficients, residuals and dual, by the smaller of two systems.

    ``surplus`` is the loss's slope less the dual. Near the optimum it explains nearly all of
    ``descent``, and the careful forms keep their digits only by taking that part as a response.
    """
    n_columns, n_rows = batch.designs[0].columns.shape
    root = np.sqrt(batch.weights * weight)
    wide = n_columns - batch.n_free > n_rows and (exact or n_columns > FEW_COLUMNS)
    approximate = not exact and n_columns * n_rows > APPROXIMATE_FROM_CELLS
    if wide:
        careful = np.ones(len(batch), dtype=bool)
    elif approximate:
        step = by_strong_columns(batch, root, ridge, axis, descent)
        careful = np.zeros(len(batch), dtype=bool)
    else:
        step, inaccurate = by_columns(batch, root, ridge, axis, descent)
        careful = inaccurate & exact
    if not careful.any():
        move = -batch.predict(step)
        return step, move, surplus + weight * move

    rest = descent - batch.correlate(surplus)
    response: Floats = root * surplus / weight
    if wide:
        step, response = by_rows(batch, root, ridge, axis, rest, response, approximate)
    else:
        for b in np.flatnonzero(careful).tolist():
            columns = batch.designs[batch.design_of[b]].columns
            step[b], response[b, root[b] > 0] = _by_qr(
                batch, columns, root[b], ridge[b], axis[b], rest[b], response[b]
            )
    move = -batch.predict(step)
    dual_step = surplus + weight * move
    np.divide(response * weight, root, out=dual_step, where=careful[:, None] & (root > 0))
    return step, move, dual_step


def _by_qr(
    batch: Batch,
    design: Floats,
    root: Floats,
    ridge: Floats,
    axis: Floats,
    rest: Floats,
    response: Floats,
) -> tuple[Floats, Floats]:
    """Do what `by_rows` does for one problem by QR, for columns too collinear to be squared."""
    rows, free = np.flatnonzero(root), batch.n_free
    weighted = (design[:, rows] * root[rows]).T
    penalty = penalty_matrices(batch, ridge[None], axis[None])[0]
    penalty[range(free), range(free)] = DAMPING**1.5 * np.sum(weighted[:, :free] ** 2)
    axes, triangle = linalg.qr(np.vstack([weighted, linalg.cholesky(penalty)]), mode="economic")
    axes = axes[: len(rows)]
    reduced = response[rows] @ axes + linalg.solve_triangular(triangle, rest, trans="T")
    return linalg.solve_triangular(triangle, reduced), response[rows] - axes @ reduced
