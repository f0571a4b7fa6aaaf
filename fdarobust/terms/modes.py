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

    ``matrix`` has each one's B-spline coefficients in a column. None stands for the orthonormal
    cosine transform (DCT-II) of the coefficients, times the square root of their number.
    """

    roughness: Floats
    matrix: Floats | None

    def from_integrals(self, integrals: Floats) -> Floats:
        """From rows of integrals against the B-splines to integrals against the modes."""
        if self.matrix is not None:
            return integrals @ self.matrix
        columns = fft.dct(integrals, norm="ortho", axis=-1)
        columns *= np.sqrt(len(self.roughness))
        return columns

    def to_splines(self, coef: Floats) -> Floats:
        if self.matrix is not None:
            return self.matrix @ coef
        return fft.idct(coef, norm="ortho", axis=0) * np.sqrt(len(self.roughness))


def orthonormal_modes(basis: Basis) -> Modes:
    """Those in which the group lasso's penalty is ``sum((1 + phi * roughness) * coef**2)``."""
    return Modes(basis.roughness, basis.modes)


def cosine_modes(basis: Basis) -> Modes:
    """These cost nothing at any size, and none is larger at the ends than inside."""
    return Modes((np.pi * np.arange(basis.size)) ** 4, None)
