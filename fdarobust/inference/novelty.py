"""Recognising new rows that are unlike those that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import median, quantile, robust_sd, thin
from fdarobust._typing import Bools, Floats
from fdarobust.estimate import Estimate
from fdarobust.problem import NO_CURVES
from fdarobust.robust.rows import BULK
from fdarobust.robust.screen import FLAG_ABOVE, MOST_ROWS, Screen, held_out_distance, leverage_root

# A limit is so many times the typical held-out distance, or the one that this share stays under.
TIMES_TYPICAL = 2.5
SHARE_WITHIN = 0.97
# Some sound rows in any large batch lie just over the limit, so a warning takes this much.
FAR = 5.0
# A covariate may lie this many times as far from its median as any that was kept.
COVARIATE_MARGIN = 1.5


@dataclass(frozen=True)
class Fence:
    """The leverage of a new curve among the sound training curves, and the limit on it.

    The distance is the length of ``(screen.whitened(curve) - centre) @ root``, and at least
    ``least``. A group of unusual training curves lowers the leverage of its own kind, so its new
    members pass. No sound training row has a `novelty` over ``far``. ``set_aside`` is the range of
    the screen's outlyingness in which most training curves were set aside, if there is one.
    """

    screen: Screen
    limit: float
    far: float
    centre: Floats
    root: Floats
    least: float
    set_aside: Floats | None = None

    def is_like_those_set_aside(self, outlyingness: Floats) -> Bools:
        low, high = (np.inf, np.inf) if self.set_aside is None else self.set_aside
        return (low < outlyingness) & (outlyingness < high)

    def novelty(self, curves: Floats) -> Floats:
        """Return each curve's distance, on the scale where the limit is `FLAG_ABOVE`."""
        parts = np.array_split(curves, 1 + curves.size // 2**18)
        distances = [self.distances(_whitened(self.screen, part)) for part in parts]
        return FLAG_ABOVE / self.limit * np.concatenate(distances)

    def distances(self, white: Floats) -> Floats:
        scores = (white - self.centre) @ self.root
        return np.sqrt(self.least**2 + np.vecdot(scores, scores))


def build_fences(fit: Estimate) -> dict[str, Fence]:
    """Build one fence for each set of curves in use, under the name of its first term."""
    flags, problem = fit.flags, fit.problem
    kept = [j for j in fit.kept_terms if problem.blocks[j].source != NO_CURVES]
    predicted = (fit.weights > 0) & (np.abs(fit.standardised) < BULK)
    # A curve must not be vouched for by its own replicates.
    rows = problem.one_a_sample(fit.sound | predicted | problem.protected)
    rows = rows[thin(len(rows), MOST_ROWS)]
    fences = {}
    for k, first in zip(*np.unique(flags.source_of[kept], return_index=True), strict=True):
        screen = flags.screens[k]
        white = _whitened(screen, problem.curves[k][problem.rows[rows]])
        fence, held_out = _learn(screen, white)
        # A fault that did the fit no harm must not vouch for others like it.
        lone = held_out > np.where(fit.sound[rows], BULK, TIMES_TYPICAL) * median(held_out)
        lone &= (flags.outlyingness[rows, k] > FLAG_ABOVE) & ~problem.protected[rows]
        fence = _learn(screen, white[~lone])[0] if lone.any() else fence
        worst = FLAG_ABOVE * fence.distances(white).max() / fence.limit
        fences[fit.terms[kept[first]].label] = replace(
            fence, far=max(FAR, 1.01 * worst), set_aside=_range_set_aside(fit, k)
        )
    return fences


def _range_set_aside(fit: Estimate, source: int) -> Floats | None:
    """The range of outlyingness in which bad curves most outnumber the flagged ones that stay."""
    outlyingness = fit.flags.outlyingness[:, source]
    rows = np.flatnonzero((outlyingness > FLAG_ABOVE) & (fit.problem.weights > 0))
    if fit.row_verdicts is None or not fit.row_verdicts.bad_curves[rows].any():
        return None
    rows = rows[np.argsort(outlyingness[rows])]
    balance = 1.0 * fit.row_verdicts.bad_curves[rows] - (fit.weights[rows] > 0)
    totals = np.concatenate([[0], np.cumsum(balance)])
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = int(np.argmin(totals[: stop + 1]))
    # Each end lies halfway to the next curve, and there is no end beyond the last.
    values = np.concatenate([[FLAG_ABOVE], outlyingness[rows], [np.inf]])
    low = (values[start] + values[start + 1]) / 2 if start else FLAG_ABOVE
    return np.array([low, (values[stop] + values[stop + 1]) / 2])


def _learn(screen: Screen, white: Floats) -> tuple[Fence, Floats]:
    """The fence of these rows, and each one's distance from the others."""
    centre = white.mean(axis=0)
    centred = white - centre
    root = leverage_root(centred.T @ centred)
    fence = Fence(screen, np.inf, FAR, centre, root, len(white) ** -0.5)
    leverage = fence.distances(white) ** 2
    held_out = held_out_distance(leverage)
    limit = max(TIMES_TYPICAL * median(held_out), quantile(held_out, SHARE_WITHIN))
    return replace(fence, limit=float(limit)), held_out


def _whitened(screen: Screen, curves: Floats) -> Floats:
    return screen.whitened(screen.standardise(curves))


def covariate_ranges(fit: Estimate) -> Floats:
    """Return each numeric covariate's median, and how far from that a new value may lie."""
    values, weights = fit.problem.covariates[fit.used > 0], fit.used[fit.used > 0]
    ranges = np.empty((values.shape[1], 2))
    for column, found in zip(values.T, ranges, strict=True):
        centre = median(column, weights)
        deviations = np.abs(column - centre)
        usual = 2 * FLAG_ABOVE * robust_sd(deviations, weights)
        found[:] = centre, max(usual, COVARIATE_MARGIN * deviations.max()) or 1.0
    return ranges
