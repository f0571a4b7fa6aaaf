"""Flagging curves and covariate values that are unlike the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import MAD_TO_SD, median, principal_axes, quantile, robust_sd, thin
from fdarobust._typing import Bools, Floats, Ints

MOST_BINS = 64
MOST_ROWS = 2000
MOST_COMPONENTS = 10
CORE_SHARE = 0.55
CONCENTRATION_STEPS = 3
FLAG_ABOVE = 3.0
# So large a share of curves so far out would mask each other, and has no say in the final spread.
MASKING_SHARE, FAR_OUT = 0.25, 10.0
# Variation under this share of the largest is too faint to make a curve unusual.
FAINT = 1e-3


@dataclass(frozen=True)
class Screen:
    """Robust principal components of one predictor's curves, averaged into bins.

    A curve is measured by its score distance within the components and its distance from them.
    Both are near normal at the power 2/3, where ``typical`` and ``spread`` describe them.
    """

    centre: Floats
    unit: Floats
    mean: Floats
    axes: Floats
    sds: Floats
    typical: Floats
    spread: Floats

    def outlyingness(self, curves: Floats) -> Floats:
        """How many robust standard deviations each curve lies beyond a typical one."""
        parts = np.array_split(curves, 1 + curves.size // 2**18)
        return np.concatenate([self._outlyingness(self.standardise(part)) for part in parts])

    def worst_stretch(self, curves: Floats) -> tuple[Ints, Ints]:
        """The first and last grid point of the stretch that makes each curve unusual."""
        standard = self.standardise(curves)
        scores = (standard - self.mean) @ self.axes
        usual = self.mean + np.clip(scores, -2 * self.sds, 2 * self.sds) @ self.axes.T
        excess = np.abs(standard - usual)
        bins, peak = np.arange(excess.shape[1]), excess.argmax(axis=1)[:, None]
        calm = excess < excess.max(axis=1, keepdims=True) / 2
        first = np.where(calm & (bins < peak), bins, -1).max(axis=1) + 1
        beyond = np.where(calm & (bins > peak), bins, len(bins)).min(axis=1)
        edges = _bin_edges(curves.shape[1])
        return edges[first], edges[beyond] - 1

    def standardise(self, curves: Floats) -> Floats:
        return np.clip((_binned(curves) - self.centre) / self.unit, -1e50, 1e50)

    def whitened(self, standard: Floats) -> Floats:
        """Scores and what lies outside the components, each of typical size; wild rows tamed."""
        centred = standard - self.mean
        scores = centred @ self.axes
        outside = (centred - scores @ self.axes.T) / max(self.typical[1], self.spread[1]) ** 1.5
        white = np.hstack([scores / self.sds, 1.5 * outside])
        return white / np.maximum(np.sqrt(np.vecdot(white, white)) / 1e3, 1)[:, None]

    def _distances(self, standard: Floats) -> Floats:
        centred = standard - self.mean
        scores = centred @ self.axes
        outside = centred - scores @ self.axes.T
        squares = [((scores / self.sds) ** 2).sum(axis=1), np.einsum("ij,ij->i", outside, outside)]
        return np.cbrt(np.column_stack(squares))

    def _outlyingness(self, standard: Floats) -> Floats:
        return ((self._distances(standard) - self.typical) / self.spread).max(axis=1)


def learn_screen(curves: Floats, rows: Ints, counts: Floats) -> tuple[Screen, Floats, Floats]:
    """The screen of these rows of ``curves``, and each one's outlyingness and isolation.

    It concentrates on the most central curves, then widens to all that are not flagged.
    """
    some = thin(len(rows), MOST_ROWS)
    binned, weights = _binned(curves[rows[some]]), counts[some]
    centre = median(binned, weights)
    deviations = np.abs(binned - centre)
    unit = MAD_TO_SD * median(deviations, weights)
    # Where nearly all curves agree, a small departure must not count as infinitely far.
    floor = np.maximum(0.1 * unit.mean(), quantile(deviations, 0.9, weights) / 4 * (unit == 0))
    unit = np.maximum(unit, np.maximum(floor, 1e-12 * np.abs(centre).max()))
    unit[unit == 0] = unit.max() or 1.0
    nothing = np.zeros(0)
    screen = Screen(centre, unit, nothing, nothing, nothing, nothing, nothing)
    standard = screen.standardise(binned)

    outlyingness = np.einsum("ij,ij->i", standard, standard)
    for _ in range(CONCENTRATION_STEPS):
        core = outlyingness <= quantile(outlyingness, CORE_SHARE, weights) * (1 + 1e-12) + 1e-12
        screen = _refit(screen, standard, weights, core)
        outlyingness = np.maximum(screen._outlyingness(standard) + 10, 0)
    near, core = outlyingness <= 10 + FAR_OUT, outlyingness <= 10 + FLAG_ABOVE
    near |= np.average(~near, weights=weights) < MASKING_SHARE
    screen = _refit(screen, standard[near], weights[near], core[near])

    white = screen.whitened(standard)
    root, fitted = leverage_root((white.T * weights) @ white), np.zeros(len(rows))
    fitted[some] = weights
    outlyingness, leverage = np.empty((2, len(rows)))
    for part in np.array_split(np.arange(len(rows)), 1 + len(rows) // (2 * MOST_ROWS)):
        if len(some) < len(rows):
            white = screen.whitened(standard := screen.standardise(curves[rows[part]]))
        outlyingness[part] = screen._outlyingness(standard)
        scores = white @ root
        leverage[part] = np.vecdot(scores, scores)
    isolation = held_out_distance(leverage, fitted)
    # The median can be one training curve, which a saved model must not hold.
    screen = replace(screen, centre=centre + unit * screen.mean, mean=0 * screen.mean)
    return screen, outlyingness, isolation / (float(median(isolation, counts)) or 1e-3)


def leverage_root(gram: Floats) -> Floats:
    """Return ``root`` such that a whitened curve's ridge leverage is ``|curve @ root|**2``."""
    strength, axes = np.linalg.eigh(gram)
    return axes / np.sqrt(np.maximum(strength, 0) + len(gram) / 8)


def held_out_distance(leverage: Floats, weights: Floats | float = 1.0) -> Floats:
    """Return the root of the leverage that each row would have, had it not been in the sample."""
    return np.sqrt(leverage / np.maximum(1 - weights * leverage, 1e-9))


def _refit(screen: Screen, standard: Floats, weights: Floats, core: Bools) -> Screen:
    share = weights[core] / weights[core].sum()
    mean = share @ standard[core]
    centred = (standard[core] - mean) * np.sqrt(share)[:, None]
    variances, axes = principal_axes(centred)
    variances = np.maximum(variances, 1e-12)
    strong = (variances > FAINT**2 * variances[0]).sum()
    count = max(1, min(MOST_COMPONENTS, core.sum() // 5, len(mean) // 2, strong))
    axes = axes[:, :count].copy()  # laid out as when loaded, so that both round alike
    screen = replace(screen, mean=mean, axes=axes, sds=np.sqrt(variances[:count]))
    distances = screen._distances(standard)
    typical = median(distances, weights)
    spread = MAD_TO_SD * median(np.abs(distances - typical), weights)
    floor = np.array([0.1, np.cbrt(FAINT**2 * max(variances[0], 1))])
    return replace(
        screen, typical=typical, spread=np.maximum(spread, np.maximum(floor, typical / 20))
    )


def _bin_edges(n_points: int) -> Ints:
    return np.linspace(0, n_points, min(n_points, MOST_BINS) + 1).round().astype(int)


def _binned(curves: Floats) -> Floats:
    if curves.shape[1] <= MOST_BINS:
        return curves
    edges = _bin_edges(curves.shape[1])
    return np.add.reduceat(curves, edges[:-1], axis=1) / np.diff(edges)


def covariate_outlyingness(covariates: Floats, weights: Floats) -> Floats:
    """Robust z-scores in each column that is not an indicator.

    A column that is mostly one value, such as a dose that most rows lack, is judged on the rest.
    """
    result = np.zeros_like(covariates)
    for column, scores in zip(covariates.T, result.T, strict=True):
        usual = column == median(column, weights)
        rows = ~usual if np.average(usual, weights=weights) > 0.3 else slice(None)
        if len(np.unique(column[rows])) > 5:
            deviations = column[rows] - median(column[rows], weights[rows])
            scores[rows] = np.abs(deviations) / (robust_sd(deviations, weights[rows]) or 1.0)
    return result
