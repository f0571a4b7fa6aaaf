"""A curve as one term of the model sees it, whatever basis a fit then gives it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._resources import require_memory
from fdarobust._typing import Floats, Ints
from fdarobust.exceptions import OptionError
from fdarobust.terms.basis import derivative_matrix
from fdarobust.terms.holes import find_holes, stretches_between
from fdarobust.terms.options import TermOptions, lies_within
from fdarobust.terms.pretreatment import (
    correct_scatter,
    learn_reference,
    polynomial_order,
    rounding_of,
    savitzky_golay,
)


@dataclass(frozen=True, eq=False)
class CurveInput:
    """One candidate of the selection, which gets one coefficient function.

    Attributes
    ----------
    grid : (m,)
        Ascending; the points of the curves that this term gets.
    multiplier : str or None
        For an interaction, the name of the scalar column that multiplies the curve.
    columns : (m,) or None
        The place of each point in the source's grid, unless the term has all of that.
    reference : (m,) or None
        The typical curve, for ``scatter="msc"``.
    shift : (m,) or None
        What a second instrument adds to the curves. It is taken off first.
    """

    name: str
    source: str
    options: TermOptions
    grid: Floats
    multiplier: str | None = None
    columns: Ints | None = None
    reference: Floats | None = None
    shift: Floats | None = None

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
    def holes(self) -> Ints:
        """The position of each point that follows a hole in the grid."""
        holes, within = find_holes(self.grid), self.options.within or ()
        starts = [lies_within(self.grid, (stretch,)).argmax() for stretch in within[1:]]
        return np.setdiff1d(np.r_[holes, starts], 0).astype(int) if starts else holes

    @property
    def wraps_across_hole(self) -> bool:
        """Whether the step from the last point round to the first is a hole."""
        points = self.to_unit(self.grid)
        return self.wraps and len(points) in find_holes(np.r_[points, 1 + points])

    @property
    def stretches(self) -> list[slice]:
        """The parts of the grid between its holes."""
        return stretches_between(self.holes, len(self.grid))

    @cached_property
    def weights(self) -> Floats:
        """Of the quadrature over the domain mapped to [0, 1], less its holes."""
        points = self.to_unit(self.grid)
        steps = np.diff(points, append=1.0 if self.wraps else points[-1])
        holes = self.holes
        steps[holes - 1] = 0
        if self.wraps_across_hole:
            steps[-1] = 0
        weights = (steps + np.roll(steps, 1)) / 2
        # A point between two holes stands for as much as others do.
        return np.where(weights > 0, weights, np.median(weights)) if len(holes) else weights

    def learn(self, curves: Floats, weights: Floats) -> CurveInput:
        """This input with what its treatment learns from training curves on the source's grid."""
        if self.options.scatter != "msc":
            return self
        return replace(self, reference=learn_reference(self._own_points(curves), weights))

    def shifted(self, shift: Floats) -> CurveInput:
        """This input for curves to which ``shift``, on the source's grid, has been added."""
        own = self._own_points(shift[None])[0]
        return replace(self, shift=own if self.shift is None else self.shift + own)

    def treat(self, curves: Floats) -> Floats:
        """From curves (n, points of the source's grid) to the ones that this term gets.

        Without a treatment this is no copy. ``deriv`` is taken here if there is a ``smooth``.
        """
        values, options = self._own_points(curves), self.options
        if self.shift is not None:
            values = values - self.shift
        if options.scatter is not None:
            values = correct_scatter(values, options.scatter, self.grid, self.reference)
        if options.smooth is None:
            return values
        return np.hstack(
            [
                savitzky_golay(values[:, part], self.grid[part], options.smooth, options.deriv)
                for part in self.stretches
            ]
        )

    def _own_points(self, curves: Floats) -> Floats:
        return curves if self.columns is None else curves.take(self.columns, axis=1)

    @cached_property
    def trends(self) -> Floats:
        """What scatter correction takes out of every curve, orthonormal in the quadrature."""
        degree, root = 2 * (self.options.scatter == "detrend"), np.sqrt(self.weights)[:, None]
        powers = np.polynomial.legendre.legvander(2 * self.to_unit(self.grid) - 1, degree)
        if self.reference is not None and np.ptp(self.reference) > 0:
            powers = np.column_stack([powers, self.reference])
        return np.linalg.qr(root * powers)[0] / root

    def integrand(self, values: Floats) -> Floats:
        """The treated curves, differentiated as the term asks: what beta is integrated against."""
        deriv = self.options.deriv
        if deriv == 0 and self.options.scatter is not None:
            # The correction leaves a trace of these in the quadrature, by which a huge constant
            # in beta could stand in for the two end points.
            return values - values @ (self.trends * self.weights[:, None]) @ self.trends.T
        if deriv == 0 or self.options.smooth is not None:
            return values
        result = np.zeros_like(values)
        for part in self.stretches:
            if part.stop - part.start > deriv:
                # The weights cancel only to rounding, which a high level would magnify.
                changes = values[..., part] - values[..., part.start, None]
                result[..., part] = changes @ derivative_matrix(self.grid[part], deriv).T
        return result


def make_input(name: str, source: str, options: TermOptions, grid: Floats, n: int) -> CurveInput:
    """``options.within`` must be in the grid's numbers, ascending and apart."""
    columns = None
    if options.within is not None and not (inside := lies_within(grid, options.within)).all():
        columns, grid = np.flatnonzero(inside), grid[inside]
    curve, span = CurveInput(name, source, options, grid, None, columns), grid[-1] - grid[0]
    _check_treatment(options, grid, source)
    if curve.length < span * (1 - 1e-9) - rounding_of(grid):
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


def _check_treatment(options: TermOptions, grid: Floats, source: str) -> None:
    if options.scatter is not None and len(grid) < 3 + (options.scatter == "detrend"):
        raise OptionError(
            f"{source!r} has {len(grid)} points, too few for scatter={options.scatter!r}."
        )
    if options.smooth is not None:
        narrowest, span = polynomial_order(options.deriv) * np.diff(grid).min(), np.ptp(grid)
        slack = 1e-6 * options.smooth + 4 * rounding_of(grid)
        if not narrowest - slack <= options.smooth <= span + slack:
            raise OptionError(
                f"smooth={options.smooth:g} must be from {narrowest:g} to {span:g} for {source!r}. "
                "It is the window's width in the grid's units, not a number of points."
            )
