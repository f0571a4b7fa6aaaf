"""The laws by which the default method tells a sound response from a bad one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.tuning import TUNING

# A median absolute deviation is as precise as a standard deviation of this share of the rows.
MAD_EFFICIENCY = 0.37
# On the standard scale, errors smaller than this are rounding.
LEAST_SCALE = 1e-6


@dataclass(frozen=True)
class ErrorLaws:
    """L candidate laws for n sound responses, around their held-out predictions.

    Attributes
    ----------
    density : (L, n)
        Of each response under each law.
    cost : (L,)
        What each law's further parameters cost, as a deviance.
    standardised : (n,)
        The residuals in robust standard deviations.
    scale : float
        That standard deviation, for a row whose mean is known exactly.
    discounts : dict
        For each law with symmetric heavy tails, by its position, the weights (n,) that estimate
        the mean best under it.
    """

    density: Floats
    cost: Floats
    standardised: Floats
    scale: float
    discounts: dict[int, Floats]

    @classmethod
    def equally_likely(cls, density: Floats, standardised: Floats) -> ErrorLaws:
        """Laws that cost nothing and discount no row, for a family with a scale of its own."""
        return cls(density, np.zeros(len(density)), standardised, 1.0, {})


def t_density(resid: Floats, width: Floats | float, freedom: Floats | float) -> Floats:
    peak = np.exp(-special.betaln(0.5, freedom / 2)) / (width * np.sqrt(freedom))
    return peak * (1 + (resid / width) ** 2 / freedom) ** (-(freedom + 1) / 2)


def untied(y: Floats, weights: Floats) -> Floats:
    """Weights under which the commonest response counts no more than the next commonest.

    Responses that are tied, as at a detection limit, would otherwise pass for a perfect fit.
    """
    place = np.unique(y, return_inverse=True)[1]
    counts = np.bincount(place, weights)
    if np.count_nonzero(counts) < 2:
        return weights
    second, first = np.argsort(counts)[-2:]
    return np.where(place == first, weights * counts[second] / counts[first], weights)


def untied_sd(deviations: Floats, y: Floats, weights: Floats) -> float:
    """The robust standard deviation of the rows that have weight, with their ties discounted."""
    rows = weights > 0
    return max(robust_sd(deviations[rows], untied(y[rows], weights[rows])), LEAST_SCALE)


def two_piece_t_laws(y: Floats, mean: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
    """Errors whose two sides each have a light or a heavy tail, and the usual or a wider spread.

    So skewed errors are no faults. ``variance`` is that of ``mean``, relative to the errors'.
    """
    rows, spread = weights > 0, np.sqrt(1 + variance)
    resid = y - mean
    scaled = (resid - median(resid[rows], weights[rows])) / spread
    scale = untied_sd(scaled, y, weights)
    standardised = scaled / scale

    freedom, width, cost = _half_laws(int(rows.sum()))
    halves = t_density(standardised, width, freedom) / (scale * spread)
    # Law 4 a + b has half a above the prediction and half b below it.
    density = np.where(standardised > 0, halves[:, None], halves[None]).reshape(-1, len(y))
    t_weights = 1 / (1 + (standardised / width[1]) ** 2 / freedom[1])
    both_heavy = len(halves) + 1
    costs = np.add.outer(cost, cost).ravel()
    return ErrorLaws(density, costs, standardised, scale, {both_heavy: t_weights})


@lru_cache(maxsize=64)
def _half_laws(n_rows: int) -> tuple[Floats, Floats, Floats]:
    """Degrees of freedom (4, 1), widths (4, 1) at a robust sd of 1, and costs (4,).

    The halves are light, heavy, light and wide, and heavy and wide.
    """
    is_heavy, is_wide = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    # The scale is estimated, which gives even normal errors the tails of a t law.
    freedom = 1 / (is_heavy / TUNING.tail_freedom + 1 / (MAD_EFFICIENCY * n_rows + 1))
    width = TUNING.widening**is_wide * special.ndtri(0.75) / special.stdtrit(freedom, 0.75)
    return freedom[:, None], width[:, None], TUNING.parameter_cost * (is_heavy + is_wide)


def wild_density(
    y: Floats, resid: Floats, weights: Floats, faults: Bools, least_width: float
) -> Floats:
    """The density of a bad number: anywhere, or in a cluster that lies apart from the errors.

    ``weights`` are those of the sound rows, and ``faults`` marks those now taken to be bad.
    """
    rows = weights > 0
    centred = y - median(y[rows], weights[rows])
    spread = max(np.sqrt(np.average(centred[rows] ** 2, weights=weights[rows])), least_width)
    reach = float(median(np.abs(centred[faults]))) if faults.any() else 0.0
    anywhere = t_density(centred, max(TUNING.unusual_beyond * spread, reach), 1.0)
    if np.count_nonzero(faults) < 3:
        return anywhere
    centre = float(median(resid[faults]))
    width = max(robust_sd(resid[faults] - centre), least_width)
    # A tail is continuous with the errors, and so cannot pass for a cluster.
    if abs(centre) < TUNING.unusual_beyond * width:
        return anywhere
    return (anywhere + t_density(resid - centre, width, TUNING.tail_freedom)) / 2
