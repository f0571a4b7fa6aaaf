"""What the forms of the least-squares solve share: damping, Cholesky and precision."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv, sposv

from fdarobust._typing import Floats

CACHE_CELLS = 2**17
# Damping shortens a step in directions that the rows leave open; it does not move the optimum.
DAMPING = 1e-13
# So few columns cost less than the calls of a pass, and than the n-by-n form.
FEW_COLUMNS = 64
SINGLE_PIVOT = 1e-4


def enough_digits(pivots: Floats, diagonal: Floats) -> bool:
    """Whether a Cholesky factor stands clear of single-precision rounding in its matrix."""
    return bool((pivots * pivots > SINGLE_PIVOT * diagonal + 1e-20).all())


def diagonals(matrices: Floats) -> Floats:
    """Return a view of each matrix's diagonal that can be written to."""
    return matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]


def solve(matrix: Floats, rhs: Floats) -> tuple[Floats, Floats]:
    """Cholesky factor and solution, damped further if rounding made the matrix indefinite."""
    factor, solution, failed = dposv(matrix, rhs, 1)
    damping = DAMPING
    while failed and damping < 1:
        factor, solution, failed = dposv(matrix + np.diag(damping * np.diag(matrix)), rhs, 1)
        damping *= 100
    return factor, np.zeros_like(rhs) if failed else solution


def solve_each(matrices: Floats, rhs: Floats, n_free: int) -> tuple[Floats, Floats]:
    """Damp the free columns, in place, and return each system's solution and Cholesky pivots."""
    of_free = diagonals(matrices)[:, :n_free]
    of_free += DAMPING * of_free.max(axis=1, keepdims=True, initial=0)
    solutions, pivots = np.empty_like(rhs), np.empty_like(rhs)
    for b, matrix in enumerate(matrices):
        factor, solutions[b] = solve(matrix.T, rhs[b])
        pivots[b] = factor.diagonal()
    return solutions, pivots


def solve_in_single(matrices: Floats, rhs: Floats) -> Floats | None:
    """Solve single-precision systems in place. Return None if any of them lacks the digits."""
    solutions, before = rhs.astype(np.float32), diagonals(matrices).copy()
    for b, matrix in enumerate(matrices):
        _, solutions[b], failed = sposv(matrix.T, solutions[b], 1, 1)
        if failed:
            return None
    if enough_digits(diagonals(matrices), before) and np.isfinite(solutions).all():
        return solutions
    return None
