"""Prediction intervals from held-out residuals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats
from fdarobust.mixed.ridge import Covariance, Posterior
from fdarobust.robust.estimate import Estimate

MOST_SCORES = 2000


@dataclass(frozen=True)
class Calibration:
    """Sorted scores, with the share of a new row's rank that lies at or under each.

    Scores are sizes of residuals or, around a quantile, ``signed`` residuals. With ``covariance``
    they are in units of each row's prediction error.
    """

    scores: Floats
    ranks: Floats
    signed: bool
    covariance: Covariance | None

    def offsets(self, alpha: float) -> tuple[float, float]:
        """From a prediction to the ends of its interval; infinite if the scores are too few."""
        padded = np.concatenate([[-np.inf], self.scores, [np.inf]])
        level = 1 - alpha / 2 if self.signed else 1 - alpha
        high = padded[1 + np.searchsorted(self.ranks, level - 1e-12)]
        low = padded[np.searchsorted(self.ranks, alpha / 2 + 1e-12)] if self.signed else -high
        return float(low), float(high)

    def spread(self, scalars: Floats, columns: Floats) -> Floats:
        if self.covariance is None:
            return np.ones(len(scalars))
        return np.sqrt(1 + self.covariance.variance(scalars, columns))


def calibrate(estimate: Estimate, signed: bool) -> Calibration:
    scores, covariance = estimate.held_out, None
    if estimate.leverage_matters:
        posterior = Posterior(estimate.refit.regression, estimate.refit.prior.variances)
        variance = posterior.held_out(np.ones(1), estimate.problem.subjects)[1][0]
        scores, covariance = scores / np.sqrt(1 + variance), posterior.covariance()
    tested = ~np.isnan(scores)
    scores, counts = (
        scores[tested] if signed else np.abs(scores[tested]),
        estimate.problem.weights[tested],
    )
    # The residuals are held out from the fit but not from its tuning: two numbers a curve.
    tuned = (
        min(1 + 2 * estimate.coefficients.kept.sum(), len(scores) / 4)
        if estimate.leverage_matters
        else 0
    )
    scores = scores * np.sqrt(1 + 2 * tuned / max(len(scores), 1))
    order = np.argsort(scores)
    ranks = np.cumsum(counts[order]) / counts.sum() * len(scores) / (len(scores) + 1)
    kept = np.unique(
        np.linspace(0, len(scores) - 1, min(len(scores), MOST_SCORES)).round().astype(int)
    )
    return Calibration(scores[order][kept], ranks[kept], signed, covariance)
