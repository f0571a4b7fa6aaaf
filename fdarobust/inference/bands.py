"""Bands and intervals, given the selected curves.

They come from a normal posterior under a cautious prior, and widen by the distance between the
estimate and that posterior's mean. So they hold the estimate's smoothing or shrinkage bias.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.estimate import Estimate

# REML's prior rules out whatever the curves cannot show, so a further function of this smoothness
# is allowed for: a share of it where the curves vary, and all of it where they hardly do.
FURTHER_PHI = 1e-5
SEEN_SHARE = 0.03
HARDLY = 0.01
# However small the estimate, the allowance has room for an effect of this signal-to-noise ratio.
DETECTABLE = 10.0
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
        sd = np.hypot.reduce(root, axis=1)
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
    allowed = [_allowance(refit.problem.roughness[j], coefficients.blocks[j]) for j in refit.terms]
    further = [np.zeros(0)]
    for j, part, allowance in zip(refit.terms, refit.prior.groups.slices, allowed, strict=True):
        shape = _allowance(refit.problem.roughness[j], np.ones(1))
        faintest = DETECTABLE / max(np.sum(regression.compressed[:, part] ** 2 @ shape), 1e-9)
        further.append(np.clip(SEEN_SHARE * allowance / variance, faintest * shape, 1e9))
    posterior = Posterior(regression, refit.prior.variances + np.concatenate(further))
    covariance, mean = posterior.covariance(), posterior.coef()

    offset = np.concatenate([mean[:0], *(coefficients.blocks[j] for j in refit.terms)]) - mean
    roots: list[Floats | None] = [None] * len(coefficients.blocks)
    of_unseen = [of_scalars[:, :0]]
    for j, part, allowance in zip(refit.terms, refit.prior.groups.slices, allowed, strict=True):
        unseen = _unseen(regression.compressed[:, part], allowance, variance)
        roots[j] = np.column_stack(
            [np.sqrt(variance) * covariance.root_of(part), unseen, offset[part]]
        )
        of_unseen.append(of_blocks[j] @ unseen)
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
    errors = np.hypot.reduce(np.column_stack([spreads, shifts, *of_unseen]), axis=1)
    return Uncertainty(roots, errors, float(freedom))


def _allowance(roughness: Floats, coef: Floats) -> Floats:
    """Variances by mode of a further, fairly smooth function as large as the estimate."""
    shape = 1 / (1 + FURTHER_PHI * roughness)
    return coef @ coef * shape / shape.sum()


def _unseen(columns: Floats, allowance: Floats, error_variance: float) -> Floats:
    """A root of the allowance's part along directions in which the curves hardly vary."""
    strength, axes = np.linalg.eigh(columns.T @ columns)
    gain = max(allowance.max() / error_variance, 1 / (HARDLY**2 * strength[-1] + 1e-300))
    return (axes / (1 + gain * np.maximum(strength, 0))) @ axes.T * np.sqrt(allowance)
