"""What the held-out rows of a joint fit say about new ones: how far off, and how far out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._numerics import median, quantile, thin
from fdarobust._typing import Bools, Floats
from fdarobust.inference.conformal import MOST_SCORES
from fdarobust.joint.classes import learn_discriminant, usable_scores
from fdarobust.joint.estimate import JointEstimate
from fdarobust.mixed.average import ALONE

# The shares of sound rows that should lie within the limit of their class: were the classes
# normal, and as the held-out rows show. The wider limit holds.
NORMAL_WITHIN, HELD_OUT_WITHIN = 0.9999, 0.99


@dataclass(frozen=True)
class CurveLimits:
    """Conformal limits of a new curve's errors, in units of ``spread`` (M,) at each point.

    ``pointwise`` has the sorted sizes of held-out errors, and ``simultaneous`` those of each
    curve's largest. ``count`` rows are behind them.
    """

    spread: Floats
    pointwise: Floats
    simultaneous: Floats
    count: int

    def half_width(self, alpha: float, simultaneous: bool) -> Floats:
        """Infinite if the rows are too few for a band that holds whole curves."""
        level = (1 - alpha) * (1 + 1 / max(self.count, 1))
        if not self.count or (simultaneous and level > 1):
            return np.full(len(self.spread), np.inf)
        if simultaneous:
            return self.spread * np.quantile(self.simultaneous, level, method="inverted_cdf")
        return self.spread * np.quantile(self.pointwise, 1 - alpha, method="higher")


def calibrate_curves(fit: JointEstimate, resid: Floats) -> CurveLimits:
    """``resid`` (n, M) has the held-out residual curves, with NaN in their gaps."""
    variance = fit.mixed.posterior.held_out()[1][0]
    rows = np.flatnonzero((fit.used > 0) & (variance < ALONE))
    rows = rows[thin(len(rows), MOST_SCORES)]
    if len(rows) < 2:
        return CurveLimits(np.ones(resid.shape[1]), np.zeros(0), np.zeros(0), 0)
    seen = ~np.isnan(resid[rows])
    errors = np.where(seen, resid[rows], 0) / np.sqrt(1 + variance[rows, None])
    unit = np.abs(errors).max() or 1.0
    squares, weights = (errors / unit) ** 2, seen * fit.problem.weights[rows, None]
    # Each point starts from a sliver of the mean variance, for where few curves are observed.
    sliver = 1e-3 * weights.mean()
    totals = np.sum(weights * squares, axis=0) + sliver * (squares[seen].mean() + 1e-30)
    counts = weights.sum(axis=0) + sliver
    # A curve is measured by the others' spread, as a new one will be.
    others = np.maximum(totals - weights * squares, 1e-12 * totals) / (counts - weights)
    sizes = np.sqrt(squares / others)
    # The residuals are held out from the fit, but not from its components and its tuning.
    freedom = fit.columns_fit.freedom.sum() / fit.components.scores.shape[1]
    sizes *= np.sqrt(1 + 2 * min((2 + freedom / 2) / len(rows), 0.2))
    return CurveLimits(
        unit * np.sqrt(totals / counts),
        _sorted_scores(sizes[seen], weights[seen]),
        _sorted_scores(sizes.max(axis=1), fit.problem.weights[rows]),
        len(rows),
    )


def _sorted_scores(sizes: Floats, weights: Floats) -> Floats:
    """Return evenly spaced quantiles of the weighted sizes."""
    count = min(len(sizes), MOST_SCORES)
    levels = (np.arange(count) + 0.5) / count
    return np.quantile(sizes, levels, weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class ClassLimits:
    """Where the classes lie among the scores, and the distance beyond which a row is in none."""

    means: Floats
    whitening: Floats
    limit: float

    def distances(self, scores: Floats) -> Floats:
        """Return each row's Mahalanobis distance from the nearest class."""
        white, means = scores @ self.whitening, self.means @ self.whitening
        squares = np.vecdot(white, white)[:, None] + np.vecdot(means, means) - 2 * white @ means.T
        return np.sqrt(np.maximum(squares.min(axis=1), 0))


def calibrate_classes(fit: JointEstimate) -> ClassLimits:
    columns_fit, indicators = fit.columns_fit, fit.response.values
    found = learn_discriminant(columns_fit, indicators, fit.verdicts.judged)
    present: Bools = fit.used @ indicators > 0
    limits = ClassLimits(found.means[present], found.whitening, np.inf)
    distances = limits.distances(usable_scores(columns_fit))
    width = len(found.whitening)
    # The classes may be tighter than the floor under their variance, and the limit follows them.
    scale = median(distances, fit.used) / np.sqrt(special.chdtri(width, 0.5))
    normal = max(scale, 1e-6) * np.sqrt(special.chdtri(width, 1 - NORMAL_WITHIN))
    limit = max(normal, quantile(distances, HELD_OUT_WITHIN, fit.used), 1.0)
    return ClassLimits(limits.means, limits.whitening, float(limit))
