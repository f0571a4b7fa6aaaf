"""A penalised smooth function of one scalar: ``s(age)`` in a formula."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline

from fdarobust._typing import Floats
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.problem import Block
from fdarobust.terms.base import ScalarTerm

# By default there is a knot for every so many rows, within these limits. The penalty does the
# smoothing, so more knots change little.
ROWS_PER_KNOT, USUAL_KNOTS = 20, (10, 20)
FEWEST_KNOTS, MOST_KNOTS = 3, 100
# A value is wild if it lies this many times the range of the middle 90% from the centre of that.
WILD_BEYOND = 5.0
# The straight line is not penalised. A test of the term gives it this times the variance of the
# broadest bend, since most effects are nearly straight.
LINE_VARIANCE = 10.0


@dataclass(frozen=True, eq=False)
class SmoothTerm(ScalarTerm):
    """A natural cubic spline, penalised by the integral of its squared second derivative.

    Its columns are the straight line and then ever finer bends. On the training rows they are
    centred, uncorrelated and of unit variance. Beyond the end knots each goes on as a line.

    Attributes
    ----------
    knots : (k,)
        At quantiles of the variable's distinct values.
    heights : (k, k - 1)
        Each column's values at the knots.
    variances : (k - 1,)
        The coefficients' prior variances: the inverse of each bend's roughness, up to a factor.
    """

    kind = "s"

    knots: Floats
    heights: Floats
    variances: Floats

    @classmethod
    def learn(cls, call: str, values: Floats, weights: Floats, n_basis: int | None = None) -> Self:
        if values.shape[1] != 1:
            raise FormulaError(
                f"{call} needs one numeric variable. Give each variable its own s(), and write a "
                "category as C(name)."
            )
        x, weights = _bulk(values[weights > 0, 0], weights[weights > 0])
        knots = _place_knots(call, x, weights.sum(), n_basis)
        basis = _natural_spline(knots, np.eye(len(knots)), x)
        gram = (basis.T * weights) @ basis / weights.sum()

        # Make the line, and a basis of the splines that are uncorrelated with it and the constant.
        line = knots - np.average(x, weights=weights)
        line /= np.abs(line).max()
        line /= np.sqrt(line @ gram @ line)
        bends = linalg.null_space(np.array([np.ones(len(knots)), line]) @ gram)
        bends = bends @ np.linalg.inv(np.linalg.cholesky(bends.T @ gram @ bends)).T
        _, singular, axes = np.linalg.svd(_roughness_root(knots) @ bends, full_matrices=False)
        bends, roughness = bends @ axes[::-1].T, singular[::-1] ** 2
        variances = np.r_[LINE_VARIANCE, roughness[0] / roughness]
        return cls(call, knots, np.column_stack([line, bends]), variances)

    def columns(self, values: Floats) -> Floats:
        return _natural_spline(self.knots, self.heights, values[:, 0])

    def block(self, columns: Floats) -> Block:
        roughness = np.zeros(len(self.variances))
        return Block(columns, roughness, penalty_weight=0.0, prior=self.variances, n_free=1)

    def along_variable(self, n_points: int) -> tuple[Floats, Floats]:
        points = np.linspace(self.knots[0], self.knots[-1], n_points)
        return points, self.columns(points[:, None])


def _bulk(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Leave out wild values, such as a code for "missing", which would set the knots and scales."""
    low, high = np.quantile(x, [0.05, 0.95])
    near = np.abs(x - (low + high) / 2) <= WILD_BEYOND * (high - low)
    return (x[near], weights[near]) if len(np.unique(x[near])) >= FEWEST_KNOTS else (x, weights)


def _place_knots(call: str, x: Floats, n_rows: float, count: int | None) -> Floats:
    distinct = np.unique(x)
    if len(distinct) < FEWEST_KNOTS:
        raise DataError(
            f"{call} needs at least {FEWEST_KNOTS} different values, and there are "
            f"{len(distinct)}. Write the variable without s()."
        )
    if count is None:
        usual = np.clip(n_rows / ROWS_PER_KNOT, *USUAL_KNOTS)
        count = max(int(min(usual, n_rows / 3)), FEWEST_KNOTS)
    elif not isinstance(count, Integral) or not FEWEST_KNOTS <= count <= MOST_KNOTS:
        raise OptionError(
            f"In {call}, n_basis must be a whole number from {FEWEST_KNOTS} to {MOST_KNOTS}."
        )
    return np.quantile(distinct, np.linspace(0, 1, min(count, len(distinct))))


def _to_unit(knots: Floats, x: Floats) -> Floats:
    return (x - knots[0]) / (knots[-1] - knots[0])


def _natural_spline(knots: Floats, heights: Floats, x: Floats) -> Floats:
    """Evaluate the natural cubic splines that have these columns of ``heights`` at the knots."""
    spline = CubicSpline(_to_unit(knots, knots), heights, bc_type="natural")
    points = _to_unit(knots, x)
    inside = points.clip(0, 1)
    return spline(inside) + (points - inside)[:, None] * spline(inside, 1)


def _roughness_root(knots: Floats) -> Floats:
    """Return R such that ``|R @ heights|**2`` is the integral of the squared second derivative."""
    unit = _to_unit(knots, knots)
    spline = CubicSpline(unit, np.eye(len(unit)), bc_type="natural")
    # The second derivative is linear between knots, so two Gauss-Legendre nodes are exact.
    half = np.diff(unit)[:, None] / 2
    nodes = unit[:-1, None] + half * (1 + np.array([-1, 1]) / np.sqrt(3))
    return np.sqrt(half.repeat(2))[:, None] * spline(nodes.ravel(), 2)
