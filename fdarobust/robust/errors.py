"""The laws that a sound row's response may follow, around its held-out prediction."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.problem import Problem

# Each side of a Gaussian response's errors is half a t law with one of these degrees of freedom,
# stretched by one of these factors.
DEGREES = np.array([30, 8, 4, 2.5])
STRETCHES = np.array([1, 1.5, 2.3, 0.67])
TAIL_COST = 12.0


@dataclass(frozen=True)
class Laws:
    """L candidate laws for n rows.

    Attributes
    ----------
    density, weights : (L, n)
        Of each response, and the weight that the law's own estimator would give it.
    cost : (L,)
        Minus the log of each law's prior.
    upper : (n,)
        The rows on each side of the prediction choose a law of their own.
    standardised : (n,)
        Held-out residuals over their robust standard deviations.
    scale : float
        That standard deviation, for a row that is predicted exactly.
    resid : (n,)
        The residuals themselves, whose robust standard deviation is ``resid_scale``.
    """

    density: Floats
    weights: Floats
    cost: Floats
    upper: Bools
    standardised: Floats
    scale: float
    resid: Floats
    resid_scale: float


def t_density(resid: Floats, width: Floats | float, degrees: Floats | float) -> Floats:
    constant = np.exp(-special.betaln(0.5, degrees / 2)) / (width * np.sqrt(degrees))
    return constant * (1 + (resid / width) ** 2 / degrees) ** (-(degrees + 1) / 2)


@lru_cache(maxsize=64)
def _t_laws(n_rows: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Degrees of freedom, widths and peak densities (L, 1) at a robust sd of 1, and their costs."""
    degrees, stretches = (each.reshape(-1, 1) for each in np.meshgrid(DEGREES, STRETCHES))
    # Without a cost, a heavy tail would excuse any lone fault.
    costs = 8 * np.log(stretches) ** 2 + TAIL_COST / degrees
    # A robust scale is uncertain, as a variance on about a third of its rows would be.
    degrees = 1 / (1 / degrees + 3 / max(n_rows, 12))
    widths = stretches * special.ndtri(0.75) / special.stdtrit(degrees, 0.75)
    return degrees, widths, t_density(np.zeros(1), widths, degrees), costs[:, 0]


def sound_laws(
    problem: Problem, linear: Floats, variance: Floats, bulk: Floats, least_scale: float
) -> Laws:
    """``linear`` and ``variance`` are held out. ``bulk`` weighs the rows that set the scale."""
    y, rows = problem.y, bulk > 0
    spread: Floats
    if problem.family.has_additive_errors:
        resid, spread = y - linear, np.sqrt(1 + variance)
        scaled = (resid - median(resid[rows], bulk[rows])) / spread
        scale = max(robust_sd(scaled[rows], bulk[rows]), least_scale)
        standard = scaled / scale
        degrees, widths, peaks, costs = _t_laws(np.count_nonzero(rows))
        weights = 1 / (1 + (standard / widths) ** 2 / degrees)
        density = peaks * weights ** ((degrees + 1) / 2) / (scale * spread)
        return Laws(density, weights, costs, scaled > 0, standard, scale, resid, scale)

    density, mean, spread = problem.family.sound_laws(y, linear, variance, bulk)
    resid, cost = y - mean, np.zeros(len(density))
    standard = resid / np.maximum(spread, 1e-6)
    weights = np.ones_like(density)
    if not problem.family.has_classes:
        weights /= 1 + (standard / 3) ** 2
    resid = resid - median(resid[rows], bulk[rows])
    typical = max(robust_sd(resid[rows], bulk[rows]), 1.0)
    return Laws(density, weights, cost, np.ones(len(y), dtype=bool), standard, 1.0, resid, typical)
