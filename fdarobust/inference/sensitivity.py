"""What a nonlinear fit adds to a linear one, and how it depends on each curve."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats
from fdarobust.estimate import Estimate
from fdarobust.lasso.path import effect_size
from fdarobust.problem import Coefficients
from fdarobust.terms.base import total_gradients

MOST_ROWS = 2000
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Nonlinear:
    """What a nonlinear fit predicts far from the training curves.

    Attributes
    ----------
    fallback : Coefficients
        The linear fit to the same rows, which takes over there.
    fallback_variance : float
        Its held-out mean squared error over the whole fit's.
    """

    fallback: Coefficients
    fallback_variance: float


@dataclass(frozen=True)
class Sensitivity:
    """How a nonlinear fit depends on each of G curves.

    Attributes
    ----------
    means : list of (k,)
        For every term, the mean gradient of the prediction in its columns, over the rows kept.
    quantiles : list of (5, m) or None
        Its 5, 25, 50, 75 and 95% points on the grid, for a curve in the kernel.
    share : float
        Of the fitted values' variance, the part that the linear fit misses.
    shares : (G,)
        How that part is divided, by how much the gradient in each curve varies.
    """

    means: list[Floats]
    quantiles: list[Floats | None]
    share: float
    shares: Floats


def measure_fallback(fit: Estimate) -> Nonlinear | None:
    """Return None for a linear fit."""
    if fit.linear_fit is None:
        return None
    working = fit.mixed.working
    linear_error = working.precision @ (working.response - fit.linear_fit.held_out) ** 2
    whole_error = working.precision @ (working.response - fit.mixed.held_out) ** 2
    return Nonlinear(fit.linear_fit.coefficients, float(linear_error / (whole_error + 1e-300)))


def measure_sensitivity(fit: Estimate) -> Sensitivity | None:
    """Return None for a linear fit."""
    if fit.linear_fit is None:
        return None
    rows, share, columns = fit.some_used_rows(MOST_ROWS)
    curves, coefs = fit.curves, fit.coefficients.blocks
    means = list(coefs)
    quantiles: list[Floats | None] = [None] * len(curves)
    variation = np.zeros(len(curves))
    for j, slopes in total_gradients(fit.terms, columns, coefs).items():
        mean = share @ slopes
        centred = columns[j] - share @ columns[j]
        variation[j] = share @ np.vecdot(slopes - mean, centred) ** 2
        quantiles[j] = np.quantile(curves[j].evaluate((slopes + coefs[j]).T), LEVELS, axis=1)
        means[j] = coefs[j] + mean
    fitted = fit.linear[rows]
    departure = effect_size(fitted - fit.linear_fit.population[rows], share)
    nonlinear_share = min((departure / (effect_size(fitted, share) or 1)) ** 2, 1.0)
    return Sensitivity(means, quantiles, nonlinear_share, variation / (variation.sum() or 1.0))
