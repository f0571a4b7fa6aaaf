"""The figures by which a laboratory judges predictions against reference values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.design.roles import scale_weights


@dataclass(frozen=True)
class Agreement:
    """See the attributes of the same names on `Validation`. NaN where the rows are too few."""

    sep: float = np.nan
    rpd: float = np.nan
    bias_pvalue: float = np.nan
    slope: float = np.nan
    intercept: float = np.nan
    slope_pvalue: float = np.nan


@np.errstate(divide="ignore", invalid="ignore")
def measure_agreement(observed: Floats, predicted: Floats, weights: Floats) -> Agreement:
    """Whole weights count as repeats. Others are scaled to a mean of 1."""
    if len(observed) < 2:
        return Agreement()
    weights = scale_weights(weights, None)[0]
    count, values = weights.sum(), np.array([observed, predicted, predicted - observed])
    means = values @ weights / count
    observed, predicted, errors = values - means[:, None]
    sep = np.sqrt(weights @ errors**2 / (count - 1))
    rpd = np.sqrt(weights @ observed**2 / (count - 1)) / sep
    bias_pvalue = _two_sided(means[2] * np.sqrt(count) / sep, count - 1)
    if not np.ptp(values[1]):
        return Agreement(float(sep), float(rpd), bias_pvalue)
    spread = weights @ predicted**2
    slope = weights @ (observed * predicted) / spread
    residual_variance = weights @ (observed - slope * predicted) ** 2 / (count - 2)
    slope_pvalue = _two_sided((slope - 1) * np.sqrt(spread / residual_variance), count - 2)
    intercept = float(means[0] - slope * means[1])
    return Agreement(float(sep), float(rpd), bias_pvalue, float(slope), intercept, slope_pvalue)


def _two_sided(statistic: float, freedom: float) -> float:
    return float(2 * special.stdtr(freedom, -abs(statistic)))
