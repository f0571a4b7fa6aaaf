"""Runs of marked points along curves."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Bools, Floats, Ints


def list_runs(marks: Bools) -> tuple[Ints, Ints, Ints]:
    """The row, the first point and the point after the last of each run, in reading order."""
    rows, edges = np.nonzero(np.diff(marks, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]


def sum_over_runs(marks: Bools, values: Floats | Bools) -> Floats:
    """At each marked point, the sum of ``values`` over its run. Zero elsewhere."""
    return _over_runs(np.add, marks, values)


def max_over_runs(marks: Bools, values: Floats) -> Floats:
    return _over_runs(np.maximum, marks, values)


def _over_runs(operation: np.ufunc, marks: Bools, values: Floats | Bools) -> Floats:
    _, starts, stops = list_runs(marks)
    lengths, marked = stops - starts, np.broadcast_to(values, marks.shape)[marks].astype(float)
    result = np.zeros(marks.shape)
    result[marks] = operation.reduceat(marked, lengths.cumsum() - lengths).repeat(lengths)
    return result
