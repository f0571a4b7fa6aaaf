"""A functional term: from curves on a grid to the columns that a fit sees, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._resources import require_memory
from fdarobust._typing import Floats
from fdarobust.design.basis import Basis, through_derivative, trapezoid_weights
from fdarobust.design.formula import CurveFactor
from fdarobust.design.options import TermOptions
from fdarobust.exceptions import OptionError

# The default basis shares this many functions among the curves, within the limits below.
BASIS_BUDGET = 240
SMALLEST_SHARE, LARGEST_SHARE = 20, 80


@dataclass(frozen=True)
class Term:
    """One coefficient function.

    Its columns are ``multiplier * (integrals - centre) / scale``, where the integrals are those
    of the curve against each mode of ``basis``, over the domain mapped to [0, 1].

    Attributes
    ----------
    multiplier : str or None
        For an interaction, the name of the scalar column that multiplies the curve.
    penalty_weight : float
        Zero for a term that is always kept.
    """

    name: str
    source: str
    basis: Basis
    deriv: int
    start: float
    length: float
    wraps: bool
    penalty_weight: float
    centre: Floats
    scale: float
    multiplier: str | None = None

    def quadrature(self, grid: Floats) -> Floats:
        """The matrix that takes curves to their integrals against each B-spline."""
        unit_grid = self._to_unit(grid).tobytes()
        return _quadrature(self.basis, unit_grid, self.wraps, self.deriv) / self.length**self.deriv

    def columns(self, values: Floats, grid: Floats) -> Floats:
        return (values @ (self.quadrature(grid) @ self.basis.modes) - self.centre) / self.scale

    def spline_coefficients(self, coef: Floats) -> Floats:
        """B-spline coefficients of the coefficient function, in the user's units."""
        return self.basis.modes @ coef / (self.scale * self.length)

    def evaluate(self, coef: Floats, grid: Floats) -> Floats:
        return self.basis.bsplines(self._to_unit(grid)) @ self.spline_coefficients(coef)

    def _to_unit(self, grid: Floats) -> Floats:
        return ((grid - self.start) / self.length).clip(0, 1)


@lru_cache(maxsize=4)
def _quadrature(basis: Basis, grid_bytes: bytes, wraps: bool, deriv: int) -> Floats:
    """Cached, since a model's curves often share their grid."""
    grid = np.frombuffer(grid_bytes)
    weights = trapezoid_weights(grid, 1.0 if wraps else None)
    return through_derivative(weights[:, None] * basis.bsplines(grid), grid, deriv)


def learn_term(
    factor: CurveFactor, values: Floats, grid: Floats, weights: Floats, n_curves: int
) -> tuple[Term, Floats]:
    """The term, centred and scaled robustly, and its columns."""
    name, source, options = factor.name, factor.source.label, factor.options
    span = float(grid[-1] - grid[0])
    wraps = not isinstance(options.periodic, (bool, np.bool_)) and options.periodic > 0
    if wraps and options.periodic < span * (1 - 1e-9):
        raise OptionError(
            f"periodic={options.periodic} is shorter than the grid of {source!r}, which spans "
            f"{span:g}. Give the period in the grid's units, or periodic=True."
        )
    if len(grid) <= options.deriv:
        raise OptionError(f"{source!r} has {len(grid)} points, too few for deriv={options.deriv}.")
    penalty_weight = float(options.penalty_weight) if options.select else 0.0
    size = options.n_basis or _default_size(options, len(grid), weights.sum(), n_curves)
    require_memory(
        size * (12 * size + 3 * len(values) + 3 * len(grid)),
        f"n_basis={size} for {name!r}",
        "Lower n_basis.",
    )
    basis = Basis(int(size), int(options.degree), bool(options.periodic))
    length = float(options.periodic) if wraps else span
    term = Term(
        name,
        source,
        basis,
        int(options.deriv),
        float(grid[0]),
        length,
        wraps,
        penalty_weight,
        np.zeros(0),
        1.0,
    )

    quadrature = term.quadrature(grid)
    integrals = values @ quadrature
    centre = median(integrals, weights)
    integrals -= centre
    unit = max(integrals.max(), -integrals.min()) or 1.0  # so that squares cannot underflow
    columns = integrals @ (basis.modes / unit)
    sizes = unit * np.sqrt(np.vecdot(columns, columns))
    # Differences at the level of rounding must not be scaled up into a predictor.
    magnitude = np.abs(values[:, :: max(1, len(grid) // 8)]).sum(axis=1)
    rounding = 2e-15 * magnitude * (np.abs(quadrature).sum(axis=0) @ np.abs(basis.modes)).max()
    flat = sizes <= rounding
    columns[flat] = sizes[flat] = 0
    scale = robust_sd(sizes, weights) or 1.0
    columns *= unit / scale
    return replace(term, centre=centre @ basis.modes, scale=scale), columns


def _default_size(options: TermOptions, n_points: int, n_rows: float, n_curves: int) -> int:
    """Generous where a penalty does the smoothing; without one, the size is the smoothing."""
    size = min(max(BASIS_BUDGET / n_curves, SMALLEST_SHARE), LARGEST_SHARE, 2 * n_rows)
    if not (options.select and options.penalty_weight):
        size = min(n_rows / 8, SMALLEST_SHARE)
    return max(int(min(size, n_points)), options.smallest_basis)
