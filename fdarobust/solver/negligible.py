"""The rows and columns that add next to nothing to the matrix of a pass.

Leaving them out of the matrix bends the step a little. The gradient always has every row and
column, so the optimum does not move.
"""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.solver.factoring import CACHE_CELLS, FEW_COLUMNS
from fdarobust.solver.problem import Batch

# A row is light if it has under this share of the mean weight.
LIGHT = 0.25
LIGHT_BESIDE_RIDGE = 1e-3
LIGHT_FROM_CELLS = 2**14
# A column is weak if the rows give it under this share of the curvature that it has anyway.
WEAK = 0.1
WEAK_ALONG_AXIS = 0.01


def heavy_rows(
    batch: Batch, root: Floats, ridge: Floats, roughly: bool
) -> tuple[Bools, Floats | float]:
    """Return the rows that count in full, and what the others add to the diagonal.

    Rows near their kink hold nearly all the weight. Approximating one is always safe if it is
    light beside the penalty, and a rough fit may go further while plenty of rows remain.
    """
    size, n_rows = batch.designs[0].columns.shape
    if size * n_rows <= LIGHT_FROM_CELLS:
        return np.ones(root.shape, dtype=bool), 0.0
    weight = root * root
    usual = LIGHT * weight.sum(axis=1, keepdims=True) / n_rows
    least_ridge = ridge.min(axis=1, keepdims=True) if size > FEW_COLUMNS and ridge.size else 0
    below = np.minimum(usual, LIGHT_BESIDE_RIDGE * least_ridge)
    if roughly and n_rows > 4 * size:
        below = np.where((weight >= usual).sum(axis=1, keepdims=True) > 1.5 * size, usual, below)
    heavy = weight > below
    if size * n_rows < CACHE_CELLS:  # picking rows costs more than a few spare ones
        heavy[heavy.sum(axis=1) > 2 * n_rows / 3] = True
    return heavy, batch.squares * np.vecdot(weight, ~heavy)[:, None] / n_rows


def strong_columns(batch: Batch, root: Floats, ridge: Floats, axis: Floats) -> Bools:
    """Mark the columns that are free, or that the rows curve in any problem of the same design.

    The penalty curves a group by ``ridge`` across its axis, and hardly at all along it. So a
    column also counts if it carries a share of the curvature along the axis.
    """
    groups, n_free = batch.groups, batch.n_free
    mean_weight = np.vecdot(root, root)[:, None] / root.shape[1]
    curvature = batch.squares[:, n_free:] * groups.spread(mean_weight / ridge)
    along = curvature * axis * axis
    whole_axis = 1 + groups.sum(along - axis * axis)
    strong = np.ones(batch.squares.shape, dtype=bool)
    strong[:, n_free:] = (curvature > WEAK) | (along > groups.spread(WEAK_ALONG_AXIS * whole_axis))
    for _, run in batch.runs:
        strong[run] = strong[run].any(axis=0)
    return strong
