"""Stretches of a curve's grid: those that a user names, and those that a fit finds."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats, Ints
from fdarobust.data.labels import read_axis, show_axis
from fdarobust.design.source import Source
from fdarobust.exceptions import OptionError
from fdarobust.terms.holes import stretches_between
from fdarobust.terms.inputs import CurveInput


def stretch_weights(curve: CurveInput, source: Source, start: Any, end: Any) -> Floats:
    """Return quadrature weights in the grid's units, from ``start`` to ``end`` or the grid's ends.

    On a periodic grid a stretch may run on through the start. Elsewhere its ends may be swapped.
    """
    grid, first, last = curve.grid, curve.start, curve.start + curve.length
    low = first if start is None else _read_end(start, "start", curve, source)
    high = last if end is None else _read_end(end, "end", curve, source)
    if low > high:
        low, high = (low, high + curve.length) if curve.options.periodic else (high, low)
    # Each point stands for the half steps on its two sides.
    steps = np.diff(grid, append=last) / 2
    steps[curve.holes - 1] = 0
    sliver = 1e-12 * curve.length
    left, right = grid - np.roll(steps, 1) - sliver, grid + steps + sliver
    turns = curve.length * np.array([-1, 0, 1] if curve.options.periodic else [0])[:, None]
    covered = (high + turns).clip(left, right) - (low + turns).clip(left, right)
    shares = np.minimum(covered.sum(axis=0) / (right - left + 1e-300), 1)
    if low == high or shares.max() < 1e-9:
        raise OptionError(
            f"From start={start} to end={end} there is nothing of {curve.name!r}. Give a stretch "
            "that was measured; conf_band() has the effect at single points."
        )
    return shares * curve.weights * curve.length


def _read_end(given: Any, name: str, curve: CurveInput, source: Source) -> float:
    (point,), axis = read_axis([given], f"{name}=")
    ends = np.array([curve.start, curve.start + curve.length])
    # Half a step beyond the grid is a rounded end; more is a mistake of units.
    slack = np.diff(curve.grid)[[0, -1]] / 2
    alike = axis == source.axis or (axis, source.axis) == ("number", "hours")
    if not (alike and ends[0] - slack[0] <= point <= ends[1] + slack[1]):
        first, last = show_axis(ends, source.axis)
        raise OptionError(
            f"{name}={given} is not on the grid of {curve.name!r}, which runs from {first} to "
            f"{last}. Give it as the grid is labelled, or leave it out."
        )
    return float(np.clip(point, *ends))


def list_stretches(inside: pd.Series, holes: Ints) -> pd.DataFrame:
    """The first and last point of each run of True. A hole in the grid ends a run."""
    edges = np.concatenate(
        [
            part.start + np.flatnonzero(np.diff(np.r_[False, inside.to_numpy()[part], False]))
            for part in stretches_between(holes, len(inside))
        ]
    )
    return pd.DataFrame({"start": inside.index[edges[::2]], "end": inside.index[edges[1::2] - 1]})
