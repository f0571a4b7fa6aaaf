"""Flagging curves and covariate values that are unlike the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import MAD_TO_SD, median, principal_axes, quantile, robust_sd, thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.families.laws import untied
from fdarobust.tuning import TUNING

MOST_ROWS = 2000
CONCENTRATION_STEPS = 3
FLAG_ABOVE = TUNING.unusual_beyond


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
        white = np.hstack([scores / self.sds, TUNING.outside_weight * outside])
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
    """The screen of these rows of ``curves``, and each one's outlyingness and isolation."""
    some = thin(len(rows), MOST_ROWS)
    binned, weights = _binned(curves[rows[some]]), counts[some]
    screen = _concentrate(binned, weights)
    standard = screen.standardise(binned)

    white = screen.whitened(standard)
    root, fitted = leverage_root((white.T * weights) @ white), np.zeros(len(rows))
    fitted[some] = weights
    outlyingness, leverage = np.empty((2, len(rows)))
    for part in np.array_split(np.arange(len(rows)), 1 + len(rows) // (2 * MOST_ROWS)):
        if len(some) < len(rows):
            standard = screen.standardise(curves[rows[part]])
            white = screen.whitened(standard)
        outlyingness[part] = screen._outlyingness(standard)
        scores = white @ root
        leverage[part] = np.vecdot(scores, scores)
    # Copies of one curve, such as blank records, are held out together: they are no company.
    copy_of = np.unique(outlyingness.round(9), return_inverse=True)[1]
    copies = np.bincount(copy_of, fitted).astype(float)
    isolation = held_out_distance(leverage, copies[copy_of])
    # The median can be one training curve, which a saved model must not hold.
    screen = replace(screen, centre=screen.centre + screen.unit * screen.mean, mean=0 * screen.mean)
    # Curves that are all alike, such as days without rain, say nothing of how much curves differ.
    typical = median(isolation, untied(outlyingness.round(9), counts))
    return screen, outlyingness, isolation / (float(typical) or TUNING.faint)


def _concentrate(binned: Floats, weights: Floats) -> Screen:
    """Fit the components to the most central curves, and then to all that those do not flag."""
    centre = median(binned, weights)
    deviations = np.abs(binned - centre)
    unit = MAD_TO_SD * median(deviations, weights)
    # Where most curves agree, a small departure must not count as infinitely far.
    unit = np.where(unit > 0, unit, weights @ deviations / weights.sum())
    unit = np.maximum(unit, max(TUNING.least_spread * unit.mean(), 1e-12 * np.abs(centre).max()))
    unit[unit == 0] = 1.0
    nothing = np.zeros(0)
    screen = Screen(centre, unit, nothing, nothing, nothing, nothing, nothing)
    standard = screen.standardise(binned)

    distances = np.vecdot(standard, standard)
    for _ in range(CONCENTRATION_STEPS):
        edge = quantile(distances, TUNING.core_share, weights)
        core = distances <= edge + 1e-11 * (1 + abs(edge))
        screen = _refit(screen, standard, weights, core)
        distances = screen._outlyingness(standard)
    # Many far-out curves would widen the spread, and so mask each other.
    near = distances <= TUNING.far_out
    near |= np.average(~near, weights=weights) < TUNING.masking_share
    return _refit(screen, standard[near], weights[near], distances[near] <= FLAG_ABOVE)


def leverage_root(gram: Floats) -> Floats:
    """Return ``root`` such that a whitened curve's ridge leverage is ``|curve @ root|**2``."""
    strength, axes = np.linalg.eigh(gram)
    return axes / np.sqrt(np.maximum(strength, 0) + TUNING.isolation_ridge * len(gram))


def held_out_distance(leverage: Floats, weights: Floats | float = 1.0) -> Floats:
    """Return the root of the leverage that each row would have, had it not been in the sample."""
    return np.sqrt(leverage / np.maximum(1 - weights * leverage, 1e-9))


def _refit(screen: Screen, standard: Floats, weights: Floats, core: Bools) -> Screen:
    share = weights[core] / weights[core].sum()
    mean = share @ standard[core]
    centred = (standard[core] - mean) * np.sqrt(share)[:, None]
    variances, axes = principal_axes(centred)
    variances = np.maximum(variances, 1e-12)
    strong = (variances > TUNING.faint**2 * variances[0]).sum()
    estimable = min(core.sum() // TUNING.fewest_rows, len(mean) // 2)
    count = max(1, min(TUNING.screen_components, estimable, strong))
    axes = axes[:, :count].copy()  # laid out as when loaded, so that both round alike
    screen = replace(screen, mean=mean, axes=axes, sds=np.sqrt(variances[:count]))
    distances = screen._distances(standard)
    typical = median(distances, weights)
    spread = MAD_TO_SD * median(np.abs(distances - typical), weights)
    floor = np.array([TUNING.least_spread, np.cbrt(TUNING.faint**2 * max(variances[0], 1))])
    return replace(
        screen,
        typical=typical,
        spread=np.maximum(spread, np.maximum(floor, TUNING.least_spread * typical / 2)),
    )


def _bin_edges(n_points: int) -> Ints:
    return np.linspace(0, n_points, min(n_points, TUNING.screen_bins) + 1).round().astype(int)


def _binned(curves: Floats) -> Floats:
    if curves.shape[1] <= TUNING.screen_bins:
        return curves
    edges = _bin_edges(curves.shape[1])
    return np.add.reduceat(curves, edges[:-1], axis=1) / np.diff(edges)


def screen_covariates(covariates: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The outlyingness and the isolation of each value, in each column that is not an indicator.

    Both are z-scores: one robust and allowing for skewness, and one among all the other rows. A
    column that is mostly one value, such as a dose that most rows lack, is judged on the rest.
    """
    outlyingness, isolation = np.zeros((2, *covariates.shape))
    for k, column in enumerate(covariates.T):
        values, place = np.unique(column, return_inverse=True)
        if len(values) <= 2:
            continue
        # A value that half of the rows hold is never unusual, wherever the others lie.
        may_be_unusual = np.bincount(place, weights)[place] < weights.sum() / 2
        counts = untied(column, weights)
        deviations = column - median(column, counts)
        # A score with few levels can have no MAD, but the step between them is a spread.
        deviations /= max(robust_sd(deviations, counts), np.diff(values).min())
        outlyingness[:, k] = np.abs(_without_skewness(deviations, counts)) * may_be_unusual
        squares = np.minimum(np.abs(deviations), 1e50) ** 2 * may_be_unusual
        others = np.maximum(counts @ squares - counts * squares, 0) / counts.sum()
        isolation[:, k] = np.sqrt(squares / np.maximum(others, 1))
    return outlyingness, isolation


def _without_skewness(scores: Floats, weights: Floats) -> Floats:
    """Pull in the longer tail of robust z-scores, so that log-normal values become normal.

    This inverts Tukey's g-distribution, whose skewness is read off the quartiles.
    """
    below, above = -quantile(scores, 0.25, weights), quantile(scores, 0.75, weights)
    if min(below, above) <= 0 or np.isclose(below, above):
        return scores
    skewness = np.log(above / below) * MAD_TO_SD
    longer = scores * skewness > 0
    return np.where(longer, np.log1p(np.abs(scores * skewness)) / skewness, scores)
