"""A linear functional term: from curves to the columns that a fit sees, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from fdarobust._numerics import median, robust_sd, thin_by_value
from fdarobust._typing import Floats
from fdarobust.problem import Block
from fdarobust.terms.base import Term, TermData
from fdarobust.terms.basis import Basis
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.modes import Modes, cosine_modes, orthonormal_modes
from fdarobust.terms.options import TermOptions

# The group lasso solves for every coefficient many times over, so its basis has a modest limit.
LASSO_BASIS = 80
UNPENALISED_BASIS = 20
FINEST_BASIS = 2000
# Other modes than cosines cost the cube of their number; in a small basis they are the richer.
FINEST_OTHER_BASIS, FEWEST_COSINES = 200, 20
# Fewer B-splines blur the edges of regions; more cost time, and cut off the tails of a bump.
REGION_BASIS = 64
ROWS_FOR_CENTRE = 2000


@dataclass(frozen=True, eq=False)
class LinearTerm(Term):
    """One coefficient function.

    Its columns are ``multiplier * (integrals - centre) @ modes / scale``, where the integrals are
    those of the curve against each B-spline of ``basis``, over the domain mapped to [0, 1].
    """

    kind = "curve"

    curve: CurveInput
    basis: Basis
    modes: Modes
    centre: Floats
    scale: float

    @property
    def label(self) -> str:
        return self.curve.name

    def block_columns(self, data: TermData, earlier: Sequence[Floats]) -> Floats:
        return self.columns(data.curves[self.label], data.multipliers[self.label])

    def block(self, columns: Floats) -> Block:
        curve = self.curve
        block = Block(columns, self.modes.roughness, curve.penalty_weight, curve.length, self.scale)
        if curve.penalty_weight or curve.options.regions:
            return block
        # The user insists on this curve, so the level and the tilt of its effect are not shrunk.
        n_broad = 1 if self.basis.periodic else 2
        return replace(block, n_free=min(n_broad, columns.shape[1] - 1))

    @cached_property
    def _bsplines(self) -> sparse.csr_array:
        return self.basis.design(self.curve.to_unit(self.curve.grid))

    @property
    def origin(self) -> Floats:
        """The columns of the central curve, which centring subtracts."""
        return self.modes.from_integrals(self.centre) / self.scale

    @property
    def constant(self) -> Floats:
        """The uncentred columns of an integrand that is 1 everywhere."""
        return self.modes.from_integrals(self.curve.weights @ self._bsplines) / self.scale

    def columns(self, values: Floats, multiplier: Floats | None) -> Floats:
        centred = _integrals(self.curve, self.basis, values) - self.centre
        columns = self.modes.from_integrals(centred) / self.scale
        return columns if multiplier is None else columns * multiplier[:, None]

    def spline_coefficients(self, coef: Floats) -> Floats:
        """B-spline coefficients of the coefficient function, for curves in the user's units."""
        return self.modes.to_splines(coef) / (self.scale * self.curve.length)

    def evaluate(self, coef: Floats) -> Floats:
        """The coefficient function on the grid; a column of it for each column of ``coef``."""
        return self._bsplines @ self.spline_coefficients(coef)

    def determined(self, values: Floats) -> Floats:
        """Remove from functions on the grid any part that scatter correction leaves no effect."""
        curve = self.curve
        if curve.options.scatter is None or curve.options.deriv or curve.options.regions:
            return values
        idle, root = curve.trends, np.sqrt(curve.weights)[:, None]
        if curve.reference is not None:
            idle = np.linalg.qr(root * np.column_stack([idle, curve.reference]))[0] / root
        return values - idle @ ((idle.T * curve.weights) @ values)


def curve_terms(terms: Sequence[Term]) -> list[LinearTerm]:
    """The curves among a model's terms. They come first, so they keep their positions."""
    return [term for term in terms if isinstance(term, LinearTerm)]


def plain_curves(curves: Sequence[LinearTerm]) -> list[int]:
    """The positions of the curves that are not in an interaction, and so can act nonlinearly."""
    return [j for j, term in enumerate(curves) if term.curve.multiplier is None]


def learn_term(
    curve: CurveInput, values: Floats, multiplier: Floats | None, weights: Floats, fine: bool
) -> tuple[LinearTerm, Floats]:
    """Learn a robust centre and scale, and return the term with its training columns.

    A ``fine`` term is for a fit whose prior does the smoothing. The other kind has the modes in
    which the group lasso's penalty is diagonal.
    """
    options = curve.options
    size = options.n_basis or _default_size(curve, weights.sum(), fine)
    basis = Basis(int(size), int(options.degree), bool(options.periodic))
    large_enough = options.n_basis is None or size >= FEWEST_COSINES
    cosines = fine and _is_plain(options) and large_enough
    # Regions are found among all the B-splines, which the cosines do not span.
    modes = cosine_modes(basis) if cosines and not options.regions else orthonormal_modes(basis)

    integrals = _integrals(curve, basis, values)
    some = thin_by_value(values, ROWS_FOR_CENTRE) if fine else slice(None)
    centre = median(integrals[some], weights[some])
    integrals -= centre
    reach = np.abs(integrals) @ np.ones(len(centre))  # far quicker than a sum along short rows
    # Differences at the level of rounding must not be scaled up into a predictor.
    integrals[reach <= 1e-14 * np.abs(centre).sum()] = 0
    unit = reach.max() or 1.0  # so that squares cannot underflow
    integrals /= unit
    columns = modes.from_integrals(integrals)
    sizes = np.sqrt(np.vecdot(columns, columns))
    spread = robust_sd(sizes, weights) or 1.0
    # The median can be one training curve, which a saved model must not hold.
    inner = weights * (sizes <= spread)
    shift = inner @ integrals / (inner.sum() or 1.0)
    centre = centre + unit * shift
    columns -= modes.from_integrals(shift)
    if multiplier is not None and multiplier.any():
        used = multiplier != 0
        spread *= float(median(np.abs(multiplier[used]), weights[used]))
    columns *= 1 / spread if multiplier is None else multiplier[:, None] / spread
    return LinearTerm(curve, basis, modes, centre, unit * spread), columns


def _integrals(curve: CurveInput, basis: Basis, values: Floats) -> Floats:
    points = curve.to_unit(curve.grid)
    # The sparse product copies its input, and is the slower one for a small basis.
    if basis.size > 2 * LASSO_BASIS:
        return curve.integrand(values) @ basis.design(points, curve.weights)
    quadrature = _bsplines(basis, points.tobytes()).toarray()
    quadrature *= curve.weights[:, None]
    return curve.integrand(values) @ quadrature


@lru_cache(maxsize=4)
def _bsplines(basis: Basis, points: bytes) -> sparse.csr_array:
    """Evaluate the B-splines. The result is cached, since curves tend to share a grid."""
    return basis.design(np.frombuffer(points))


def _is_plain(options: TermOptions) -> bool:
    return options.degree == 3 and not options.periodic


def _default_size(curve: CurveInput, n_rows: float, fine: bool) -> int:
    """Return the number of B-splines: generous if a penalty smooths, and small if none does."""
    size: float = min(LASSO_BASIS, 2 * n_rows)
    if curve.options.regions:
        return max(min(REGION_BASIS, len(curve.grid)), curve.options.smallest_basis)
    if fine and _is_plain(curve.options):
        return min(len(curve.grid) + 2, FINEST_BASIS)  # a knot at each point of an even grid
    if fine:
        size = FINEST_OTHER_BASIS
    elif not curve.penalty_weight:
        size = min(n_rows / 8, UNPENALISED_BASIS)
    return max(int(min(size, len(curve.grid))), curve.options.smallest_basis)
