"""A stuck sensor or a dropout: one value, repeated more often than sound curves repeat any."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from fdarobust._typing import Bools, Floats
from fdarobust.repair.runs import sum_over_runs

# Where this share of the curves are flat, as counts are before an outbreak, flatness is normal.
NORMAL_SHARE = 0.3
# Curves with more runs of ties than this, on average, get them from rounding.
ROUNDED_RUNS = 1.2
# Ties come in runs, so the chance of one more is taken as a multiple of their rate.
CLUSTERING = 4.0
# With these two, five equal values are a fault where sound curves have no ties at all.
LEAST_CHANCE, LEAST_SURPRISE = 0.02, 12.0


def learn_tie_surprise(curves: Floats) -> Floats:
    """For each step of the grid, minus the log of the chance that a sound curve stays level."""
    ties = np.diff(curves) == 0
    rate_of_runs = (ties[:, 1:] & ~ties[:, :-1]).mean()
    share = ndimage.maximum_filter1d(ties.mean(axis=0), 5)
    is_rounded = rate_of_runs * curves.shape[1] > ROUNDED_RUNS
    chance = CLUSTERING * np.maximum(rate_of_runs, share * is_rounded)
    return np.where(share > NORMAL_SHARE, 0.0, -np.log(chance.clip(LEAST_CHANCE, 1)))


def find_stuck(curves: Floats, tie_surprise: Floats) -> Bools:
    """Mark the runs of equal values that are too long for chance."""
    stuck = np.zeros(curves.shape, dtype=bool)
    ties = np.diff(curves) == 0
    rows = np.flatnonzero(ties @ tie_surprise > LEAST_SURPRISE)
    steps = sum_over_runs(ties[rows], tie_surprise) > LEAST_SURPRISE
    stuck[rows, 1:] = steps
    stuck[rows, :-1] |= steps
    return stuck
