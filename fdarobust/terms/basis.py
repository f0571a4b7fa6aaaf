"""B-spline bases on the unit interval, and the quadrature that goes with them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline

from fdarobust._typing import Floats


@dataclass(frozen=True)
class Basis:
    """B-splines with equally spaced knots on [0, 1].

    ``modes`` are the combinations of them that are orthonormal in L2 and orthogonal in roughness.
    """

    size: int
    degree: int = 3
    periodic: bool = False

    @cached_property
    def breaks(self) -> Floats:
        return np.linspace(0, 1, self.size - self.degree + 1)

    @property
    def knots(self) -> Floats:
        return np.concatenate([np.zeros(self.degree), self.breaks, np.ones(self.degree)])

    def bsplines(self, points: Floats, deriv: int = 0) -> Floats:
        """Each B-spline (columns) at each point (rows)."""
        return BSpline(self.knots, np.eye(self.size), self.degree)(points, nu=deriv)

    def design(self, points: Floats, weights: Floats | None = None) -> sparse.csr_array:
        """Return `bsplines` as a sparse matrix, with each row times its weight."""
        matrix = BSpline.design_matrix(points, self.knots, self.degree)
        if weights is not None:
            matrix.data *= weights.repeat(np.diff(matrix.indptr))
        return matrix

    @property
    def modes(self) -> Floats:
        """B-spline coefficients of the modes, a column for each."""
        return _diagonalise(self)[0]

    @property
    def roughness(self) -> Floats:
        """Squared L2 norm of each mode's second derivative."""
        return _diagonalise(self)[1]

    def evaluate(self, points: Floats) -> Floats:
        """Each mode (columns) at each point (rows)."""
        return self.bsplines(points) @ self.modes


@lru_cache(maxsize=64)
def _diagonalise(basis: Basis) -> tuple[Floats, Floats]:
    """Return the modes and their roughness.

    Old model files are opened by repeating this arithmetic, so it must not change by a bit.
    """
    nodes, weights = np.polynomial.legendre.leggauss(basis.degree + 1)
    half = basis.breaks[1] / 2
    points = (basis.breaks[:-1, None] + half * (nodes + 1)).ravel()
    root = np.sqrt(np.tile(half * weights, len(basis.breaks) - 1))[:, None]

    allowed = np.eye(basis.size)
    if basis.periodic:
        ends = np.array([0.0, 1.0])
        jumps = [np.diff(basis.bsplines(ends, k), axis=0)[0] * half**k for k in range(basis.degree)]
        allowed = linalg.null_space(np.array(jumps))
    values = root * basis.bsplines(points)
    orthonormal = allowed @ np.linalg.inv(np.linalg.qr(values @ allowed, mode="r"))

    # An SVD of the second derivatives keeps the small eigenvalues, which their Gram matrix loses.
    _, singular, axes = np.linalg.svd(
        root * basis.bsplines(points, 2) @ orthonormal, full_matrices=False
    )
    modes, roughness = orthonormal @ axes[::-1].T, singular[::-1] ** 2
    # Any rotation of the straight lines would do; fixing one makes fits agree across machines.
    lines = np.column_stack([np.ones_like(points), np.sqrt(3) * (2 * points - 1)])
    n_lines = 1 if basis.periodic else 2
    modes[:, :n_lines] = np.linalg.lstsq(values, root * lines[:, :n_lines], rcond=None)[0]
    roughness[:n_lines] = 0
    modes.flags.writeable = roughness.flags.writeable = False
    return modes, roughness


def trapezoid_weights(grid: Floats, period: float | None = None) -> Floats:
    """Quadrature weights. With a period, the last point joins up with the first."""
    closing = 0.0 if period is None else period - (grid[-1] - grid[0])
    steps = np.concatenate([[closing], np.diff(grid), [closing]])
    return (steps[:-1] + steps[1:]) / 2


def derivative_matrix(grid: Floats, deriv: int) -> sparse.csr_array:
    """The matrix that takes a curve to its derivative.

    The derivative at a point is that of the polynomial through its ``2 * deriv + 1`` neighbours.
    """
    width = min(2 * deriv + 1, len(grid))
    first = np.clip(np.arange(len(grid)) - width // 2, 0, len(grid) - width)
    neighbours = first[:, None] + np.arange(width)
    span = np.ptp(grid[neighbours], axis=1, keepdims=True)
    powers = ((grid[neighbours] - grid[:, None]) / span)[:, :, None] ** np.arange(width)
    stencil = np.linalg.inv(powers)[:, deriv] * np.prod(np.arange(1, deriv + 1)) / span**deriv
    starts = width * np.arange(len(grid) + 1)
    return sparse.csr_array((stencil.ravel(), neighbours.ravel(), starts), (len(grid),) * 2)
