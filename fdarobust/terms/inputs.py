"""A curve as one term of the model sees it, whatever basis a fit then gives it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._resources import require_memory
from fdarobust._typing import Floats
from fdarobust.exceptions import OptionError
from fdarobust.terms.basis import derivative_matrix, trapezoid_weights
from fdarobust.terms.options import TermOptions


@dataclass(frozen=True, eq=False)
class CurveInput:
    """One candidate of the selection, which gets one coefficient function.

    Attributes
    ----------
    grid : (m,)
        Ascending; the points of the curves that this term gets.
    multiplier : str or None
        For an interaction, the name of the scalar column that multiplies the curve.
    """

    name: str
    source: str
    options: TermOptions
    grid: Floats
    multiplier: str | None = None

    @property
    def penalty_weight(self) -> float:
        """Zero for a term that is always kept."""
        return float(self.options.penalty_weight) if self.options.select else 0.0

    @property
    def wraps(self) -> bool:
        """Whether the domain goes on past the last point, to a period that was given."""
        period = self.options.periodic
        return not isinstance(period, (bool, np.bool_)) and period > 0

    @property
    def start(self) -> float:
        return float(self.grid[0])

    @property
    def length(self) -> float:
        return float(self.options.periodic if self.wraps else self.grid[-1] - self.grid[0])

    def to_unit(self, points: Floats) -> Floats:
        return ((points - self.start) / self.length).clip(0, 1)

    @cached_property
    def weights(self) -> Floats:
        """Of the quadrature over the domain mapped to [0, 1]."""
        return trapezoid_weights(self.to_unit(self.grid), 1.0 if self.wraps else None)

    def integrand(self, values: Floats) -> Floats:
        """The treated curves, differentiated as the term asks: what beta is integrated against."""
        if self.options.deriv == 0:
            return values
        return values @ derivative_matrix(self.grid, self.options.deriv).T


def make_input(name: str, source: str, options: TermOptions, grid: Floats, n: int) -> CurveInput:
    curve, span = CurveInput(name, source, options, grid), grid[-1] - grid[0]
    if curve.length < span * (1 - 1e-9):
        raise OptionError(
            f"periodic={options.periodic} is shorter than the grid of {source!r}, which spans "
            f"{span:g}. Give the period in the grid's units, or periodic=True."
        )
    if len(grid) <= options.deriv:
        raise OptionError(f"{source!r} has {len(grid)} points, too few for deriv={options.deriv}.")
    if size := options.n_basis:
        cells = size * (12 * size + 3 * n + 3 * len(grid))
        require_memory(cells, f"n_basis={size} for {name!r}", "Lower n_basis.")
    return curve
