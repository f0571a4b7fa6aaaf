"""What the forms of the least-squares solve share: damping, Cholesky and precision."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv

from fdarobust._typing import Floats
from fdarobust.solver.problem import Batch

CACHE_CELLS = 2**17
# Damping shortens a step in directions that the rows leave open; it does not move the optimum.
DAMPING = 1e-13
SINGLE_FROM_CELLS = 2**14
SINGLE_PIVOT = 1e-4


def worth_single(batch: Batch, exact: bool) -> bool:
    """Whether to try the matrix in single precision. The gradient is always in double."""
    return not exact and len(batch) > 1 and batch.designs[0].columns.size > SINGLE_FROM_CELLS


def enough_digits(pivots: Floats, diagonal: Floats) -> bool:
    """Whether a Cholesky factor stands clear of single-precision rounding in its matrix."""
    return bool((pivots * pivots > SINGLE_PIVOT * diagonal + 1e-20).all())


def damp(diagonals: Floats, n_free: int) -> None:
    diagonals[:, :n_free] += DAMPING * diagonals[:, :n_free].max(axis=1, keepdims=True, initial=0)


def solve(matrix: Floats, rhs: Floats) -> tuple[Floats, Floats]:
    """Cholesky factor and solution, damped further if rounding made the matrix indefinite."""
    factor, solution, failed = dposv(matrix, rhs, 1)
    damping = DAMPING
    while failed and damping < 1:
        factor, solution, failed = dposv(matrix + np.diag(damping * np.diag(matrix)), rhs, 1)
        damping *= 100
    return factor, np.zeros_like(rhs) if failed else solution
