"""Estimating the law of sound curves from curves of which any number may be damaged."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from fdarobust._numerics import MAD_TO_SD, median, principal_axes
from fdarobust._typing import Bools, Floats
from fdarobust.repair.law import CurveLaw, apply_filters, touched_innovations
from fdarobust.repair.runs import sum_over_runs

HIGHEST_ORDER, MOST_COMPONENTS = 6, 20
# Each point's autoregression borrows this many curves' worth from this many points around it.
BORROWED_CURVES, NEIGHBOURHOOD = 8.0, 15
# No innovation counts for more than this many standard deviations.
CLIP = 3.0
# The candidates for the variance of the noise, as a share of that of the innovations.
NOISE_SHARES = np.geomspace(1e-3, 30, 14)
# In robust standard deviations: a suspect stretch stays over the first and reaches the second,
# and a suspect jump between neighbours reaches the third.
SUSPECT_EDGE, SUSPECT_PEAK, SUSPECT_JUMP = 2.0, 4.5, 6.0
# Faults strike anywhere. A place with this many times the usual suspects marks a kind of sample.
CROWDED = 3.0
# In curves with this share of level steps, such as daily rainfall, a jump is no sign of damage.
MOSTLY_FLAT = 0.4
POINTS_AT_ONCE = 1000
TINY = 1e-150


def find_suspects(curves: Floats) -> Bools:
    """A first guess at the damage that needs no law: values and jumps unlike the other curves'."""
    if np.mean(np.diff(curves) == 0) > MOSTLY_FLAT:
        return np.zeros(curves.shape, dtype=bool)
    sizes = _outlyingness(curves)
    suspects = sum_over_runs(sizes > SUSPECT_EDGE, sizes > SUSPECT_PEAK) > 0
    jumps = _outlyingness(np.diff(curves)) > SUSPECT_JUMP
    suspects[:, 1:] |= jumps
    suspects[:, :-1] |= jumps
    counts = suspects.sum(axis=0)
    crowded = counts > CROWDED * np.median(counts) + 1
    return sum_over_runs(suspects, np.where(crowded, -1.0, 1.0)) > 0


def _outlyingness(values: Floats) -> Floats:
    """Of each value among the rows, and relative to the rest of its row if that is far out too."""
    sizes = np.abs(values - median(values))
    sizes /= MAD_TO_SD * np.maximum(median(sizes), 0.2 * sizes.mean(axis=0)) + TINY
    return sizes / np.maximum(MAD_TO_SD * median(sizes.T), 1)[:, None]


def estimate_law(curves: Floats, damaged: Bools, is_filled: bool) -> tuple[CurveLaw, Floats]:
    """The law, and each curve's noise under the law that the other curves give.

    The rows must be in random order. The ``damaged`` points are ignored, except that the
    components are learnt from them too once they are filled.
    """
    order = min(HIGHEST_ORDER, curves.shape[1] // 6)
    touched = touched_innovations(damaged, order)
    filters = _autoregression(curves, touched, order)
    filtered = apply_filters(filters, curves)
    centre, sd = _centre_and_sd(filtered, touched)
    innovations = (filtered - centre) / sd
    if not is_filled:
        innovations[touched] = 0
    components, held_out = _components(innovations)
    return CurveLaw(filters / sd, centre / sd, components), held_out


def _autoregression(curves: Floats, touched: Bools, order: int) -> Floats:
    """Regress each point on those before it, and return the filters that leave the residuals."""
    # Differences between curves need no mean, which the damage would spoil.
    differences = curves - np.roll(curves, 1, axis=0)
    usable = ~(touched | np.roll(touched, 1, axis=0))
    roughness = np.linalg.norm(np.diff(differences) * usable[:, 1:], axis=1)
    limit = 2 * median(roughness) + TINY
    weights = (usable * (limit / np.maximum(roughness, limit))[:, None]).T

    count, size = curves.shape
    padded = np.concatenate([np.zeros((order, count)), differences.T])
    lagged = sliding_window_view(padded, order + 1, axis=0).transpose(0, 2, 1)[:, ::-1]
    grams = np.empty((size, order + 1, order + 1))
    for first in range(0, size, POINTS_AT_ONCE):
        part = slice(first, first + POINTS_AT_ONCE)
        weighted = np.multiply(lagged[part], weights[part, None, :], order="C")
        grams[part] = weighted @ weighted.transpose(0, 2, 1)

    # The first points have too few points before them to lend from, or to borrow every lag.
    lenders = grams[np.maximum(np.arange(size), order)]
    grams += BORROWED_CURVES / count * ndimage.uniform_filter1d(lenders, NEIGHBOURHOOD, axis=0)
    exists = np.arange(order + 1) <= np.arange(size)[:, None]
    grams *= exists[:, :, None] & exists[:, None, :]
    variances = np.abs(grams).max(axis=(1, 2), keepdims=True)
    grams += np.eye(order + 1) * (1e-11 * variances + 1e-14 * variances.mean() + TINY)
    slopes = np.linalg.solve(grams[:, 1:, 1:], grams[:, 1:, :1])[:, :, 0]
    return np.vstack([np.ones(size), -slopes.T])


def _centre_and_sd(filtered: Floats, touched: Bools) -> tuple[Floats, Floats]:
    """Huber's estimates at each point, by two steps from the median and the MAD."""
    centre = median(filtered)
    sd = MAD_TO_SD * median(np.abs(filtered - centre))
    # Where most curves are tied, the MAD is zero.
    floor = 0.03 * (median(sd) or np.abs(filtered - centre).mean()) + 1e-12
    weights = np.where(touched, 1e-3, 1.0)
    weights /= weights.sum(axis=0)
    for _ in range(2):
        reach = CLIP * np.maximum(sd, floor)
        clipped = np.minimum(np.maximum(filtered - centre, -reach), reach)
        weighted = weights * clipped
        centre, sd = centre + weighted.sum(axis=0), np.sqrt((weighted * clipped).sum(axis=0))
    sd = np.maximum(sd, floor)
    # A point that looks far quieter than its neighbours does so by chance.
    return centre, np.maximum(sd, 0.7 * np.exp(ndimage.uniform_filter1d(np.log(sd), 5)))


def _components(innovations: Floats) -> tuple[Floats, Floats]:
    """The leading components, shrunk, and each row's noise when it is left out of them."""
    count, size = innovations.shape
    lengths = np.linalg.norm(innovations, axis=1)
    divisors = np.sqrt(count) * np.maximum(lengths / (median(lengths) + TINY), 1)[:, None]
    variances, axes = principal_axes(innovations / divisors)
    scores = innovations @ axes / divisors
    rank = min(MOST_COMPONENTS, count // 2, size // 2)
    noise = _noise_variance(variances, scores, size) + variances[rank:].sum() / size
    variances, axes, scores = variances[:rank], axes[:, :rank], scores[:, :rank]

    # Leaving a row out is a change of rank one, by the Sherman-Morrison formula.
    leverage = scores**2 @ (1 / (variances + noise))
    explained = (variances - leverage[:, None] * (variances + noise)) / (1 - leverage[:, None])
    held_out = innovations - divisors * (scores * explained / (variances + noise)) @ axes.T
    return (axes * np.sqrt(variances / (variances + noise))).T, held_out


def _noise_variance(variances: Floats, scores: Floats, size: int) -> float:
    """The ridge under which rows that are left out, each with its own scale, are likeliest."""
    totals = variances + NOISE_SHARES[:, None]
    leverage = ((1 / totals) @ (scores**2).T).clip(TINY, 1 - 1e-12)
    log_determinant = np.log(totals).sum(axis=1) + (size - len(variances)) * np.log(NOISE_SHARES)
    misfit = np.log1p(-leverage) + size * np.log(leverage / (1 - leverage))
    return float(NOISE_SHARES[np.argmin(log_determinant + misfit.mean(axis=1))])
