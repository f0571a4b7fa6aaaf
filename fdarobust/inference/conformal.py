"""Prediction intervals from held-out residuals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.methods import Fit
from fdarobust.mixed.posterior import Covariance

MOST_SCORES = 2000


@dataclass(frozen=True)
class Calibration:
    """Sorted scores, with the share of a new row's rank that lies at or under each.

    Scores are sizes of residuals or, around a quantile, ``signed`` residuals. With ``covariance``
    they are in units of each row's prediction error; it covers the leading ``sizes`` columns of
    each block, and ``between`` is the variance of a subject's effect.
    """

    scores: Floats
    ranks: Floats
    signed: bool
    covariance: Covariance | None
    sizes: Ints
    between: float

    def offsets(self, alpha: float) -> tuple[float, float]:
        """From a prediction to the ends of its interval; infinite if the scores are too few."""
        padded = np.concatenate([[-np.inf], self.scores, [np.inf]])
        level = 1 - alpha / 2 if self.signed else 1 - alpha
        high = padded[1 + np.searchsorted(self.ranks, level - 1e-12)]
        low = padded[np.searchsorted(self.ranks, alpha / 2 + 1e-12)] if self.signed else -high
        return float(low), float(high)

    def variance(self, scalars: Floats, blocks: list[Floats]) -> Floats:
        if self.covariance is None:
            return np.zeros(len(scalars))
        leading = (block[:, :size] for block, size in zip(blocks, self.sizes, strict=True))
        return self.between + self.covariance.variance(
            scalars, np.hstack([scalars[:, :0], *leading])
        )


def calibrate(fit: Fit, signed: bool) -> Calibration:
    scores, covariance, sizes, between, tuned = fit.problem.y - fit.held_out, None, [], 0.0, 0.0
    tested = ~np.isnan(scores) & (fit.used > 0)
    if fit.variance is not None:
        mixed = fit.mixed
        scores = scores / np.sqrt(1 + mixed.posterior.held_out()[1][0])
        covariance, between = mixed.posterior.covariance(), mixed.working.ratio
        sizes = [len(mixed.prior.variances.get(j, ())) for j in range(len(mixed.freedom))]
        # The residuals are held out from the fit but not from its tuning: two numbers a block.
        tuned = min(1 + 2 * len(mixed.prior.terms), tested.sum() / 4)
    scores, counts = scores[tested] if signed else np.abs(scores[tested]), fit.used[tested]
    scores = scores * np.sqrt(1 + 2 * tuned / max(len(scores), 1))
    order = np.argsort(scores)
    ranks = np.cumsum(counts[order]) / counts.sum() * len(scores) / (len(scores) + 1)
    kept = np.unique(
        np.linspace(0, len(scores) - 1, min(len(scores), MOST_SCORES)).round().astype(int)
    )
    return Calibration(
        scores[order][kept], ranks[kept], signed, covariance, np.array(sizes, dtype=int), between
    )
