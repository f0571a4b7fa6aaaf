"""Curves of very unequal lengths, such as a patient's record from admission to discharge."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust._resources import require_memory
from fdarobust._typing import Floats, Ints
from fdarobust.data.containers import is_default
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, Trace
from fdarobust.data.grids import Grid, as_traces, order_columns
from fdarobust.data.labels import read_axis
from fdarobust.exceptions import DataError

# A curve has ended, and is not just between two visits, after this many of its usual steps.
ENDED_AFTER = 2
MOST_RESCALED_POINTS = 1000


def refuse_unequal_lengths(traces: list[Trace], grid: Floats, name: str) -> None:
    """Refuse curves that mostly stop far short of the longest, since filling would invent them."""
    places, end = np.arange(len(grid)), len(grid) - 1
    first = np.interp([trace.times[0] for trace in traces], grid, places)
    last = np.interp([trace.times[-1] for trace in traces], grid, places)
    n_steps = np.maximum([len(trace.times) - 1 for trace in traces], 1)
    before, beyond = first, end - last
    for cause, side, unseen, other_side in (
        ("end early", "beyond their ends", beyond, before),
        ("start late", "before their starts", before, beyond),
    ):
        usual_step = (end - unseen) / n_steps
        is_short = unseen > ENDED_AFTER * usual_step
        shares = is_short * unseen / len(grid)
        share = max(shares.mean(), float(np.median(shares)))
        # Stretches all over the grid lack as much on the other side, and inform each other.
        aligned = other_side.mean() < unseen.mean() / 2
        if is_short.mean() > 0.5 and share > 0.5 and aligned:
            raise DataError(
                f"The curves of {name!r} differ greatly in length: {is_short.sum()} of "
                f"{len(traces)} {cause}, and {share:.0%} of the grid lies {side}. Filling that in "
                f"would invent values. Use f({name}, rescale=True) to map each curve's own length "
                "to [0, 1], within= for the stretch that most of them have, or extend=True to "
                "fill them to the longest all the same."
            )


def own_traces(curves: Curves, fitted: Grid, name: str) -> list[Trace]:
    """Return each curve at the times that it has, on any grid, however long.

    An array follows the ``fitted`` columns. If those ascend evenly, it may have more or fewer.
    """
    if isinstance(curves, OwnTimes):
        return curves.traces
    labels, count = curves.labels, curves.values.shape[1]
    steps = np.diff(fitted.positions)
    is_even = not len(steps) or (steps[0] > 0 and np.allclose(steps, steps[0], atol=0))
    if is_even and (labels is None or is_default(labels)):
        columns: Ints = np.arange(count)
        points = columns.astype(float)
    elif len(steps):
        points, columns = fitted.locate(curves, name)
    else:
        points, axis = read_axis(labels, name)
        columns = order_columns(points, axis, name, labels)
        points = points[columns]
    if len(columns) < count:
        raise DataError(
            f"{name!r} has columns that the grid= of the fit did not place, so the curves' lengths "
            "are unknown. Label each column with its position."
        )
    return as_traces(curves.at(columns, points), fitted.axis).traces


def rescaled_grid(traces: list[Trace]) -> Floats:
    """Return an even grid on [0, 1] with as many points as the longest curve has, within limits."""
    longest = max((len(trace.times) for trace in traces), default=0)
    return np.linspace(0, 1, np.clip(longest, 2, MOST_RESCALED_POINTS))


def rescale(traces: list[Trace], grid: Floats, name: str) -> SharedGrid:
    """Map each curve, from its first value to its last, to [0, 1]. Lines join its points.

    No curve depends on another. One with a single value is constant, and an empty one is missing.
    """
    require_memory(len(traces) * len(grid), f"Rescaling {name!r}", "Use fewer rows.")
    values = np.full((len(traces), len(grid)), np.nan)
    for row, trace in zip(values, traces, strict=True):
        if len(trace.times):
            elapsed = trace.times - trace.times[0]
            row[:] = np.interp(grid * elapsed[-1], elapsed, trace.values)
    return SharedGrid(values, pd.Index(grid), axis_name="Share of the curve's length", own=True)
