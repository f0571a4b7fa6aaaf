"""Holes in a grid: steps across which nothing was measured."""

from __future__ import annotations

import itertools

import numpy as np

from fdarobust._typing import Floats, Ints

HOLE_BEYOND = 3.5
NEIGHBOURS = 8


def find_holes(grid: Floats) -> Ints:
    """The position of each point that follows a hole.

    A hole is a step several times those on both sides of it, and far beyond their scatter. So
    grids that are log-spaced, random or change their resolution have none.
    """
    steps = np.diff(grid)
    holes = []
    for k in np.flatnonzero(steps[1:-1] > HOLE_BEYOND * np.minimum(steps[:-2], steps[2:])) + 1:
        sides = steps[max(k - NEIGHBOURS, 0) : k], steps[k + 1 : k + 1 + NEIGHBOURS]
        low, high = np.quantile(np.concatenate(sides), [0.25, 0.75], method="nearest")
        usual = max(high, *(np.quantile(side, 0.5, method="lower") for side in sides))
        if steps[k] > HOLE_BEYOND * usual + 6 * (high - low):
            holes.append(k + 1)
    return np.array(holes, dtype=int)


def stretches_between(holes: Ints, count: int) -> list[slice]:
    return [slice(a, b) for a, b in itertools.pairwise([0, *holes.tolist(), count])]


def leave_blank(values: Floats, holes: Ints) -> Floats:
    """For plots: a grid, or values along the last axis, with a NaN in each hole to lift the pen."""
    return np.insert(np.asarray(values, dtype=float), holes, np.nan, axis=-1)
