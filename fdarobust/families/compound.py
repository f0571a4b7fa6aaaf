"""Tweedie's law of mean 1: the sum of a Poisson number of gamma amounts.

``count`` is the expected number of amounts, and ``shape`` is that of each.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from fdarobust._typing import Floats

# The terms of the series that are summed, around the largest.
SERIES_TERMS = 32
BISECTIONS = 24
LARGEST_COUNT = 1e12


def _series(count: Floats, shape: float, length: int) -> tuple[Floats, Floats]:
    """Return numbers of amounts around the expected ``count``, and the logs of their chances.

    Where many numbers are likely, they are taken in strides, and each stands for its neighbours.
    """
    count = np.clip(count, 1e-300, LARGEST_COUNT)[..., None]
    stride = np.maximum(np.floor(np.sqrt(count / (1 + shape))), 1)
    first = np.maximum(np.round(count) - length // 2 * stride, 1)
    numbers = first + stride * np.arange(length)
    return numbers, numbers * np.log(count) - count - special.gammaln(numbers + 1) + np.log(stride)


def log_peak(count: Floats, shape: float) -> Floats:
    """Return the log density at 1 of the law of mean 1, by Dunn and Smyth's series."""
    numbers, terms = _series(count, shape, SERIES_TERMS)
    shapes, rate = shape * numbers, shape * count[..., None]
    terms += shapes * np.log(rate) - rate - special.gammaln(shapes)
    largest = terms.max(axis=-1)
    return largest + np.log(np.exp(terms - largest[..., None]).sum(axis=-1))


def unit_cdf(y: Floats, count: Floats, shape: float) -> Floats:
    """The distribution function of the law of mean 1."""
    numbers, logs = _series(count, shape, int(SERIES_TERMS * np.sqrt(1 + shape)))
    given_number = special.gammainc(shape * numbers, (shape * count * y)[..., None])
    return np.exp(-count) + np.sum(np.exp(logs) * given_number, axis=-1)


def unit_quantile(level: Floats, count: Floats, shape: float) -> Floats:
    """Invert `unit_cdf`, between zero and Cantelli's bound."""
    variance = (1 + 1 / shape) / count
    low, high = np.zeros(len(level)), 1 + np.sqrt(variance * level / (1 - level))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        short = unit_cdf(middle, count, shape) < level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(np.exp(-count) >= level, 0.0, high)
