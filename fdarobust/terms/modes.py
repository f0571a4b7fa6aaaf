"""The coordinates that fits work in: combinations of B-splines, smoothest first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from fdarobust._typing import Floats
from fdarobust.terms.basis import Basis


@dataclass(frozen=True, eq=False)
class Modes:
    """Functions of about unit L2 norm, with the squared norms of their second derivatives.

    ``matrix`` has each one's B-spline coefficients in a column. None stands for cosines: the cubic
    splines whose coefficients on evenly spaced knots, mirrored at the ends, are ``cos(pi k u)``.
    """

    roughness: Floats
    matrix: Floats | None

    def from_integrals(self, integrals: Floats) -> Floats:
        """Convert rows of integrals against the B-splines to integrals against the modes."""
        if self.matrix is not None:
            return integrals @ self.matrix
        folded = integrals[..., 1:-1].copy()
        first, last = (integrals[..., :2].sum(axis=-1), integrals[..., -2:].sum(axis=-1))
        folded[..., 0], folded[..., -1] = 2 / 3 * first, 2 / 3 * last
        folded[..., 1] += first / 3
        folded[..., -2] += last / 3
        columns = _cosine_sums(folded)
        columns[..., 1:-1] *= np.sqrt(2)
        return columns

    def to_splines(self, coef: Floats) -> Floats:
        """Convert coefficients of the modes to coefficients of the B-splines."""
        if self.matrix is not None:
            return self.matrix @ coef
        even = np.array(coef.T, dtype=float)
        even[..., 1:-1] *= np.sqrt(2)
        even = _cosine_sums(even).T
        first, last = (2 * even[0] + even[1]) / 3, (2 * even[-1] + even[-2]) / 3
        return np.concatenate([[first, first], even[1:-1], [last, last]])


def _cosine_sums(values: Floats) -> Floats:
    """``sum(values[j] * cos(pi j k / (n - 1)))`` along the last axis, which it overwrites."""
    values[..., 1:-1] /= 2
    return fft.dct(values, type=1, overwrite_x=True)


def orthonormal_modes(basis: Basis) -> Modes:
    """Return the modes in which the lasso's penalty is ``sum((1 + phi * roughness) * coef**2)``."""
    return Modes(basis.roughness, basis.modes)


def cosine_modes(basis: Basis) -> Modes:
    """Return cosine modes, which need no matrix, and are no larger at the ends than inside."""
    return Modes((np.pi * np.arange(basis.size - 2)) ** 4, None)
