"""A coarse view of curves on a fine grid.

An autoregression of low order sees only a few points at a time. On a fine grid a wide fault looks
smooth to it, so such faults are sought among the medians of bins.
"""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.repair.runs import sum_over_runs

# A grid of more than the first number of points is also viewed in about the second number of bins.
FINE_BEYOND, BINS = 800, 250
# A fault in fewer bins than this is left to the search among the points, which places it better.
FEWEST_BINS = 3


def bin_medians(curves: Floats | Bools) -> Floats:
    count, size = curves.shape
    width = _width(size)
    padded = np.pad(curves, [(0, 0), (0, -size % width)], "reflect").astype(float, copy=False)
    return np.median(padded.reshape(count, padded.shape[1] // width, width), axis=2)


def points_of_bins(bins: Bools, size: int) -> Bools:
    """Mark the points in long runs of marked bins, and in the half-spoilt bin at each end."""
    runs = sum_over_runs(bins, bins) >= FEWEST_BINS
    widened = runs.copy()
    widened[:, 1:] |= runs[:, :-1]
    widened[:, :-1] |= runs[:, 1:]
    return widened.repeat(_width(size), axis=1)[:, :size]


def count_bins(size: int) -> int:
    return -(-size // _width(size))


def _width(size: int) -> int:
    return -(-size // BINS)
