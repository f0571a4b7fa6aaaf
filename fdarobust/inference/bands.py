"""Bands and intervals, given the selected curves.

They come from the normal posterior, so they hold the estimate's smoothing bias.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.methods import Fit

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


def measure_uncertainty(fit: Fit, of_scalars: Floats, of_blocks: list[Floats]) -> Uncertainty:
    """``of_scalars`` and ``of_blocks`` take the coefficients to the reported scalars."""
    mixed = fit.mixed
    prior, variance, covariance = mixed.prior, mixed.error_variance, mixed.posterior.covariance()
    roots: list[Floats | None] = [None] * len(of_blocks)
    of_columns = np.zeros((len(of_scalars), len(prior.stacked)))
    for j, part in zip(prior.terms, prior.groups.slices, strict=True):
        if j < len(roots):
            root = np.sqrt(variance) * covariance.root_of(part)
            roots[j] = np.pad(root, [(0, of_blocks[j].shape[1] - len(root)), (0, 0)])
            of_columns[:, part] = of_blocks[j][:, : len(root)]
    size = np.abs(of_scalars).max(axis=1, keepdims=True)
    errors = size[:, 0] * np.sqrt(
        variance * covariance.variance(of_scalars / size, of_columns / size)
    )
    freedom = max(mixed.working.likelihood.freedom - mixed.freedom.sum(), 2.0)
    return Uncertainty(roots, errors, float(freedom))
