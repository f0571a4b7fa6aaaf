"""Bands and intervals, given the selected curves.

They come from a normal posterior under a cautious prior, and widen by the distance between the
estimate and that posterior's mean. So they hold the estimate's smoothing or shrinkage bias.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.fitting.estimate import Estimate
from fdarobust.fitting.refit import Refit
from fdarobust.fitting.ridge import Posterior

# The cautious prior allows a further part as large as the estimate, with about this smoothness.
UNSEEN_PHI = 1e-5
DRAWS = 4000


@dataclass(frozen=True)
class Uncertainty:
    """Error roots of the kept terms' coefficients (None if dropped), and the scalars' errors."""

    roots: list[Floats | None]
    std_errors: Floats
    freedom: float

    def critical(self, alpha: float) -> float:
        return float(special.stdtrit(self.freedom, 1 - alpha / 2))

    def half_width(self, root: Floats, alpha: float, simultaneous: bool) -> Floats:
        """For the errors ``root @ z`` at the points of a grid, with ``z`` standard normal."""
        sd = np.linalg.norm(root, axis=1)
        if not simultaneous:
            return self.critical(alpha) * sd
        rng = np.random.default_rng(0)
        some = np.unique(np.linspace(0, len(sd) - 1, 500).astype(int))
        errors = (root[some] / np.maximum(sd[some, None], 1e-300)) @ rng.normal(
            size=(root.shape[1], DRAWS)
        )
        worst = np.abs(errors).max(axis=0) / np.sqrt(
            rng.chisquare(self.freedom, DRAWS) / self.freedom
        )
        return max(float(np.quantile(worst, 1 - alpha)), self.critical(alpha)) * sd


def measure_uncertainty(
    estimate: Estimate, of_scalars: Floats, of_blocks: list[Floats]
) -> Uncertainty:
    """``of_scalars`` and ``of_blocks`` take the coefficients to the reported scalars."""
    refit, coefficients = estimate.refit, estimate.coefficients
    regression = refit.regression
    fitted = Posterior(regression, refit.prior.variances)
    variance = fitted.misfit() / regression.freedom
    posterior = Posterior(regression, _cautious_variances(refit, coefficients.blocks, variance))
    covariance, mean = posterior.covariance(), posterior.coef()

    offset = np.concatenate([mean[:0], *(coefficients.blocks[j] for j in refit.terms)]) - mean
    roots: list[Floats | None] = [None] * len(coefficients.blocks)
    for j, part in zip(refit.terms, refit.prior.groups.slices, strict=True):
        roots[j] = np.column_stack([np.sqrt(variance) * covariance.root_of(part), offset[part]])
    of_columns = np.hstack([of_scalars[:, :0], *(of_blocks[j] for j in refit.terms)])
    shifts = (
        of_scalars @ (coefficients.scalars - regression.scalar_coefficients(mean))
        + of_columns @ offset
    )
    size = np.abs(of_scalars).max(axis=1, keepdims=True)
    spreads = size[:, 0] * np.sqrt(
        variance * covariance.variance(of_scalars / size, of_columns / size)
    )
    freedom = max(regression.freedom - fitted.freedom().sum(), 2.0)
    return Uncertainty(roots, np.hypot(spreads, shifts), float(freedom))


def _cautious_variances(refit: Refit, blocks: list[Floats], error_variance: float) -> Floats:
    """REML's prior alone would rule out whatever the curves cannot show."""
    variances = refit.prior.variances
    for j, part in zip(refit.terms, refit.prior.groups.slices, strict=True):
        shape = 1 / (1 + UNSEEN_PHI * refit.problem.roughness[j])
        variances[part] += min(blocks[j] @ blocks[j] / error_variance, 1e10) * shape / shape.sum()
    return variances
