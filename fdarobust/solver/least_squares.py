"""The weighted least-squares solve of one IRLS pass.

The matrix is ``X W X'`` plus, for each group, ``ridge * (I - axis axis')``.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dposv, dpotrs

from fdarobust._typing import Floats
from fdarobust.solver.problem import Batch

CACHE_CELLS = 2**17
# Damping shortens a step in directions that the rows leave open; it does not move the optimum.
DAMPING = 1e-13
AXIS_DAMPING = 1e-5


def newton_step(
    batch: Batch, weight: Floats, ridge: Floats, axis: Floats, descent: Floats, surplus: Floats
) -> tuple[Floats, Floats, Floats]:
    """The steps of the coefficients, the residuals and the dual, by the smaller of two systems.

    ``surplus`` is the loss's slope less the dual. Near the optimum it explains nearly all of
    ``descent``, and the n-by-n form keeps its digits only by taking that part as a response.
    """
    n_columns, n_rows = batch.designs[0].shape
    designs = [batch.designs[which] for which in batch.design_of]
    root = np.sqrt(batch.weights * weight)
    step = np.empty_like(descent)
    if n_columns - batch.n_free > n_rows:
        rest, response = descent - batch.correlate(surplus), root * surplus / weight
        for b, design in enumerate(designs):
            step[b], response[b, root[b] > 0] = _by_rows(
                batch, design, root[b], ridge[b], axis[b], rest[b], response[b]
            )
        return step, -batch.predict(step), response * weight / np.where(root > 0, root, 1)
    stride = max(1, CACHE_CELLS // n_columns**2)
    for start in range(0, len(batch), stride):
        at = slice(start, start + stride)
        step[at] = _by_columns(batch, designs[at], root[at], ridge[at], axis[at], descent[at])
    move = -batch.predict(step)
    return step, move, surplus + weight * move


def _by_columns(
    batch: Batch, designs: list[Floats], root: Floats, ridge: Floats, axis: Floats, descent: Floats
) -> Floats:
    count, size = descent.shape
    free, n_rows = batch.n_free, root.shape[1]
    ridge = batch.groups.spread(ridge)
    matrices = np.zeros((count, size, size))
    block = matrices[:, free:, free:]
    np.einsum("bi,bj->bij", -ridge * axis, axis, out=block)
    if len(batch.groups) > 1:
        block *= batch.groups.together
    diagonals = matrices.reshape(count, -1)[:, :: size + 1]
    diagonals[:, free:] += ridge

    stride = max(256, CACHE_CELLS // size)
    for matrix, design, weight in zip(matrices, designs, root, strict=True):
        for start in range(0, n_rows, stride):
            weighted = design[:, start : start + stride] * weight[start : start + stride]
            dsyrk(1.0, weighted.T, 1.0, matrix.T, 1, 1, 1)  # transposed, lower, in place
    _damp(diagonals, free)
    return np.array([_solve(m.T, rhs)[1] for m, rhs in zip(matrices, descent, strict=True)])


def _by_rows(
    batch: Batch,
    design: Floats,
    root: Floats,
    ridge: Floats,
    axis: Floats,
    rest: Floats,
    response: Floats,
) -> tuple[Floats, Floats]:
    """The same step by Woodbury's identity, and what it leaves of the weighted response."""
    groups, n_free = batch.groups, batch.n_free
    rows = np.flatnonzero(root)
    weighted = design.take(rows, axis=1)
    weighted *= root[rows]
    free, penalised = weighted[:n_free], weighted[n_free:]
    shrink = groups.spread(1 / np.sqrt(ridge))
    penalised *= shrink[:, None]
    # With this, inv(I - axis axis') = I + stretch stretch'.
    stretch = axis / groups.spread(np.sqrt(1 - groups.sum(axis * axis)))
    along = np.array([stretch[part] @ penalised[part] for part in groups.slices])

    kernel = dsyrk(1.0, penalised.T, lower=1)
    dsyrk(1.0, along.T, 1.0, kernel, 0, 1, 1)
    kernel.flat[:: len(rows) + 1] += 1
    factor, solved_free = _solve(kernel, free.T)
    schur = free @ solved_free
    _damp(schur.reshape(1, -1)[:, :: n_free + 1], n_free)

    def unpenalise(values: Floats) -> Floats:
        return values + stretch * groups.spread(groups.sum(stretch * values))

    target = rest[n_free:] * shrink
    first = dpotrs(factor, response[rows] - unpenalise(target) @ penalised, lower=1)[0]
    free_step = _solve(schur, rest[:n_free] + free @ first)[1]
    left = first - solved_free @ free_step
    return np.concatenate([free_step, unpenalise(target + penalised @ left) * shrink]), left


def _damp(diagonals: Floats, n_free: int) -> None:
    diagonals[:, :n_free] += DAMPING * diagonals[:, :n_free].max(axis=1, keepdims=True)


def _solve(matrix: Floats, rhs: Floats) -> tuple[Floats, Floats]:
    """Cholesky factor and solution, damped further if rounding made the matrix indefinite."""
    factor, solution, failed = dposv(matrix, rhs, 1)
    damping = DAMPING
    while failed and damping < 1:
        factor, solution, failed = dposv(matrix + np.diag(damping * np.diag(matrix)), rhs, 1)
        damping *= 100
    return factor, np.zeros_like(rhs) if failed else solution
