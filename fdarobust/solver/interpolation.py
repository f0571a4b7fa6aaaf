"""A solution between two others on the ``lam`` path, without a pass."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats
from fdarobust.solver.irls import objective_size
from fdarobust.solver.problem import Batch, Iterate, Solution


def interpolate(
    batch: Batch, above: tuple[float, Solution], below: tuple[float, Solution], tol: Floats
) -> Solution:
    """Interpolate between the solutions at two multiples of ``lam``, one on either side of 1."""
    (high, first), (low, second) = above, below
    share = (high - 1) / (high - low)

    def blend(one: Floats, other: Floats) -> Floats:
        return one + share * (other - one)

    a, b = first.point, second.point
    point = Iterate(
        blend(a.coef, b.coef),
        blend(a.dual, b.dual),
        blend(a.group_dual, b.group_dual),
        blend(a.mu, b.mu),
    )
    excess = 4 * share * (1 - share) * interpolation_gap(batch, above, below)
    gap = np.maximum(blend(first.gap, second.gap), excess)
    return Solution(
        point,
        blend(first.resid, second.resid),
        blend(first.correlation, second.correlation),
        np.maximum(first.nearness, second.nearness),
        gap,
        gap <= tol,
        np.zeros(len(batch), dtype=int),
    )


def interpolation_gap(
    batch: Batch, above: tuple[float, Solution], below: tuple[float, Solution]
) -> Floats:
    """Bound the relative gap that interpolating adds midway between two solutions.

    The objective is convex in the coefficients, which bounds the blend's from above, and the
    optimum is concave in ``lam``, which bounds it from below. This is the difference.
    """
    (high, first), (low, second) = above, below
    before, after = batch.norms(first.point.coef), batch.norms(second.point.coef)
    growth, size = np.vecdot(batch.lam, after - before), objective_size(batch, after, second.resid)
    return (high - low) * np.abs(growth) / (4 * size)
