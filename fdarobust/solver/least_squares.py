"""The weighted least-squares solve of one IRLS pass.

The matrix is ``X W X'`` plus, for each group, ``ridge * (I - axis axis')``.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dsyrk, ssyrk
from scipy.linalg.lapack import sposv

from fdarobust._typing import Bools, Floats
from fdarobust.solver.factoring import (
    CACHE_CELLS,
    DAMPING,
    damp,
    enough_digits,
    solve,
    worth_single,
)
from fdarobust.solver.problem import Batch, Design
from fdarobust.solver.wide import by_rows

TINY_CELLS = 2**11
# Up to this many columns the n-by-n form is slower, and worth it only for its accuracy.
FEW_COLUMNS = 64
# A row is light if it has under this share of the mean weight.
LIGHT = 0.25
LIGHT_BESIDE_RIDGE = 1e-3
LIGHT_FROM_CELLS = 2**14
# A Cholesky pivot this small beside its diagonal has too few digits left for a proof.
LOST_PIVOT = 1e-11
AXIS_DAMPING = 1e-5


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
    designs = [batch.designs[which] for which in batch.design_of.tolist()]
    root = np.sqrt(batch.weights * weight)
    wide = n_columns - batch.n_free > n_rows and (exact or n_columns > FEW_COLUMNS)
    careful = np.ones(len(batch), dtype=bool)
    if not wide:
        step, careful = _by_columns(batch, designs, root, ridge, axis, descent, exact)
        if not careful.any():
            move = -batch.predict(step)
            return step, move, surplus + weight * move

    rest = descent - batch.correlate(surplus)
    response: Floats = root * surplus / weight
    if wide:
        step, response = by_rows(batch, root, ridge, axis, rest, response, exact)
    else:
        for b in np.flatnonzero(careful).tolist():
            step[b], response[b, root[b] > 0] = _by_qr(
                batch, designs[b].columns, root[b], ridge[b], axis[b], rest[b], response[b]
            )
    move = -batch.predict(step)
    dual_step = surplus + weight * move
    np.divide(response * weight, root, out=dual_step, where=careful[:, None] & (root > 0))
    return step, move, dual_step


def _by_columns(
    batch: Batch,
    designs: list[Design],
    root: Floats,
    ridge: Floats,
    axis: Floats,
    descent: Floats,
    exact: bool,
) -> tuple[Floats, Bools]:
    """Solve by Cholesky. Return the steps, and which of them are too inaccurate for a proof."""
    step, size = np.empty_like(descent), descent.shape[1]
    inaccurate = np.zeros(len(batch), dtype=bool)
    heavy, lumped = _heavy_rows(root, ridge, size, exact)
    single, stride = worth_single(batch, exact), max(1, CACHE_CELLS // size**2)
    for start in range(0, len(batch), stride):
        at = slice(start, start + stride)
        if single:
            given = designs[at], root[at], heavy[at], lumped[at], ridge[at], axis[at], descent[at]
            single = _by_single_precision(batch, *given, step[at])
            if single:
                continue
        matrices = _penalty_matrices(batch, ridge[at], axis[at])
        if len(batch) > 1 and designs[0].columns.size <= TINY_CELLS:  # calls cost more than sums
            weighted = np.array([design.columns for design in designs[at]]) * root[at, None]
            matrices += weighted @ weighted.mT
        else:
            for b, matrix in enumerate(matrices, start):
                _add_data(matrix, designs[b], root[b], heavy[b], lumped[b])
        damp(matrices.reshape(len(matrices), -1)[:, :: size + 1], batch.n_free)
        for b, matrix in enumerate(matrices, start):
            factor, step[b] = solve(matrix.T, descent[b])
            if exact:
                inaccurate[b] = (factor.diagonal() ** 2 < LOST_PIVOT * matrix.diagonal()).any()
    return step, inaccurate


@np.errstate(all="ignore")  # whatever leaves the range fails the test of the pivots
def _by_single_precision(
    batch: Batch,
    designs: list[Design],
    root: Floats,
    heavy: Bools,
    lumped: Floats,
    ridge: Floats,
    axis: Floats,
    descent: Floats,
    step: Floats,
) -> bool:
    """Fill in ``step`` in single precision, and say whether that had the digits."""
    root, ridge, axis, descent = (x.astype(np.float32) for x in (root, ridge, axis, descent))
    for b, matrix in enumerate(_penalty_matrices(batch, ridge, axis)):
        _add_data(matrix, designs[b], root[b], heavy[b], lumped[b])
        diagonal = matrix.diagonal().copy()
        factor, step[b], failed = sposv(matrix.T, descent[b], 1, 1)
        if failed or not enough_digits(factor.diagonal(), diagonal):
            return False
    return bool(np.isfinite(step).all())


def _penalty_matrices(batch: Batch, ridge: Floats, axis: Floats) -> Floats:
    free, ridge = batch.n_free, batch.groups.spread(ridge)
    size = free + axis.shape[1]
    matrices = np.zeros((len(axis), size, size), dtype=axis.dtype)
    flat = matrices.reshape(len(axis), -1)
    if len(batch.groups) == 1:
        np.einsum("bi,bj->bij", -ridge * axis, axis, out=matrices[:, free:, free:])
    else:
        first, second = batch.groups.pairs
        flat[:, (first + free) * size + second + free] = (-ridge * axis)[:, first] * axis[:, second]
    flat[:, free * (size + 1) :: size + 1] += ridge
    return matrices


def _heavy_rows(root: Floats, ridge: Floats, size: int, exact: bool) -> tuple[Bools, Floats]:
    """Return the rows that count in full, and the others' weight averaged over all rows.

    Rows near their kink hold nearly all the weight. Approximating one is always safe if it is
    light beside the penalty, and a rough fit may go further while plenty of rows remain.
    """
    count, n_rows = root.shape
    if size * n_rows <= LIGHT_FROM_CELLS:
        return np.ones(root.shape, dtype=bool), np.zeros(count)
    weight = root * root
    usual = LIGHT * weight.sum(axis=1, keepdims=True) / n_rows
    least_ridge = ridge.min(axis=1, keepdims=True) if size > FEW_COLUMNS and ridge.size else 0
    below = np.minimum(usual, LIGHT_BESIDE_RIDGE * least_ridge)
    if not exact and n_rows > 4 * size:
        below = np.where((weight >= usual).sum(axis=1, keepdims=True) > 1.5 * size, usual, below)
    light = weight < np.maximum(below, 1e-300)
    if size * n_rows < CACHE_CELLS:
        light[light.sum(axis=1) < n_rows / 3] = False
    return ~light, np.vecdot(weight, light) / n_rows


def _add_data(matrix: Floats, design: Design, root: Floats, heavy: Bools, lumped: float) -> None:
    """Add ``X W X'`` to the upper triangle, in place. Light rows count on the diagonal only."""
    single, size = matrix.dtype == np.float32, len(matrix)
    if not (single or lumped) and design.columns.size < CACHE_CELLS:
        dsyrk(1.0, (design.columns * root).T, 1.0, matrix.T, 1, 1, 1)
        return
    matrix.reshape(-1)[:: size + 1] += design.squares * lumped
    rows, stride = (heavy & (root > 0)).nonzero()[0], max(256, CACHE_CELLS // size)
    for start in range(0, len(rows), stride):
        some = rows[start : start + stride]
        if single:
            weighted = design.pick(some)
            weighted *= root[some, None]
            ssyrk(1.0, weighted.T, 1.0, matrix.T, 0, 1, 1)
        else:
            weighted = design.columns.take(some, axis=1)
            weighted *= root[some]
            dsyrk(1.0, weighted.T, 1.0, matrix.T, 1, 1, 1)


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
    penalty = _penalty_matrices(batch, ridge[None], axis[None])[0]
    penalty[range(free), range(free)] = DAMPING**1.5 * np.sum(weighted[:, :free] ** 2)
    axes, triangle = linalg.qr(np.vstack([weighted, linalg.cholesky(penalty)]), mode="economic")
    axes = axes[: len(rows)]
    reduced = response[rows] @ axes + linalg.solve_triangular(triangle, rest, trans="T")
    return linalg.solve_triangular(triangle, reduced), response[rows] - axes @ reduced
