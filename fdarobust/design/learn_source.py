"""Learning a curve variable's grid, and the model of its gaps, from the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats
from fdarobust.data.completion import learn_from_gaps, learn_from_traces
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, ascending_order
from fdarobust.data.grids import Grid, as_traces, learn_grid, read_grid
from fdarobust.data.labels import Axis, read_axis, show_axis, stem
from fdarobust.data.lengths import own_traces, refuse_unequal_lengths, rescale, rescaled_grid
from fdarobust.design.source import SPARSE_BELOW, Placed, Source, fill
from fdarobust.exceptions import DataError, OptionError
from fdarobust.formula.expressions import Expression
from fdarobust.terms.holes import HOLE_BEYOND
from fdarobust.terms.options import Stretches, lies_within

SPARSE_GRID_POINTS = 101


def outline_source(
    expression: Expression, curves: Curves, given: Any, within: Stretches | None
) -> tuple[Source, Curves]:
    """What the labels and options say of a source, and its curves cropped to ``within``.

    Curves with their own times have no positions yet, unless they are ``given``.
    """
    name, start = expression.label, ""
    if isinstance(curves, OwnTimes):
        axes = {trace.axis for trace in curves.traces if len(trace.times)} or {"number"}
        if len(axes) > 1:
            raise DataError(f"The times of {name!r} are of the kinds {sorted(axes)}. Use one.")
        axis = axes.pop()
        positions, given_axis = (np.empty(0), axis) if given is None else read_grid(given, name)
        if given_axis not in (axis, "number"):
            raise OptionError(
                f"grid= is of kind {given_axis!r}, but the times of {name!r} are of kind {axis!r}. "
                "Give it as the times are given."
            )
        grid = Grid(positions, axis)
        ascending_order(grid.positions, grid.axis, name)
    else:
        grid = learn_grid(curves, given, name)
        start = "" if curves.labels is None else stem(curves.labels[0]) or ""
    if within is not None:
        inside = partial(lies_within, stretches=read_within(within, grid, name))
        grid = grid.keeping(inside(grid.points))
        curves = curves.where(inside) if isinstance(curves, OwnTimes) else curves
    if isinstance(curves, SharedGrid):
        order = np.argsort(grid.positions)
        curves = curves.at(order if grid.used is None else order[grid.used[order]], grid.points)
    elif given is not None:
        curves = curves.where(grid.covers)
    source = Source(
        expression, grid.positions, grid.axis, curves.axis_name, start, grid.overridden,
        used=grid.used, domain=curves.domain,
    )  # fmt: skip
    return source, curves


def outline_rescaled_source(
    expression: Expression, curves: Curves, given: Any, within: Stretches | None, counted: Bools
) -> tuple[Source, Curves]:
    """Do as `outline_source`, with each curve's own length first mapped to [0, 1].

    Only the rows that are ``counted`` have a say in how fine the new grid is.
    """
    name = expression.label
    if isinstance(curves, OwnTimes) and given is not None:
        raise OptionError(
            f"The curves of {name!r} have their own times, which rescale=True maps to [0, 1]. "
            "Leave grid= out."
        )
    unscaled = outline_source(expression, curves, given, None)[0]
    traces = own_traces(curves, unscaled.columns, name)
    grid = rescaled_grid([traces[row] for row in np.flatnonzero(counted)])
    source, rescaled = outline_source(expression, rescale(traces, grid, name), None, within)
    return replace(source, stem=unscaled.stem, before_rescaling=unscaled.columns), rescaled


def read_within(within: Stretches, grid: Grid, name: str) -> Stretches:
    """Return the stretches as numbers on the grid, ascending, with any that overlap joined."""
    ends, axis = read_axis([end for stretch in within for end in stretch], f"within= of {name}")
    if axis != grid.axis and not (axis == "number" and grid.axis == "hours"):
        raise OptionError(
            f"within= is of kind {axis!r}, but the grid of {name!r} is of kind {grid.axis!r}. "
            "Give its ends as the grid is labelled."
        )
    joined: list[tuple[float, float]] = []
    for low, high in sorted(np.sort(ends.reshape(-1, 2)).tolist()):
        if len(grid.points) and lies_within(grid.points, ((low, high),)).sum() < 2:
            raise _too_narrow((low, high), grid.points, grid.axis, name)
        if joined and low <= joined[-1][1]:
            low, high = joined[-1][0], max(high, joined.pop()[1])
        joined.append((low, high))
    return tuple(joined)


def learn_source(source: Source, curves: Curves, extend: bool) -> tuple[Source, Placed]:
    """Complete an outline from the cropped curves of the fitted rows, and put those on its grid.

    Curves that mostly end early are refused, unless the caller has asked to ``extend`` them.
    """
    if isinstance(curves, OwnTimes):
        return _learn_own_times(source, curves, extend)
    values = curves.copy_values()
    if not np.isnan(values.sum()):
        return source, (values, None)
    observed = curves.observed()
    if not observed.all():
        _require_two_points(observed.sum(), source.name)
        source = replace(source, used=source.columns.keeping(observed).used)
        return learn_source(source, curves.at(np.flatnonzero(observed), source.grid), extend)
    if np.isnan(values).mean() > 1 - SPARSE_BELOW:
        return _learn_sparse(source, as_traces(curves, source.axis), extend)
    most_lack_an_end = np.isnan(values[:, [0, -1]]).any(axis=1).mean() > 0.5
    if most_lack_an_end and not extend:
        refuse_unequal_lengths(as_traces(curves, source.axis).traces, source.grid, source.name)
    model = learn_from_gaps(values)
    return replace(source, model=model), fill(values, lambda: model)


def _learn_own_times(source: Source, curves: OwnTimes, extend: bool) -> tuple[Source, Placed]:
    times = np.concatenate([trace.times for trace in curves.traces])
    union = np.unique(times)
    _require_two_points(len(union), source.name)
    if len(source.positions):
        return _learn_sparse(source, curves, extend)
    if len(times) >= SPARSE_BELOW * len(union) * len(curves):
        values = np.full((len(curves), len(union)), np.nan)
        for row, trace in zip(values, curves.traces, strict=True):
            row[np.searchsorted(union, trace.times)] = trace.values
        shared = SharedGrid(values, pd.Index(union), own=True)
        return learn_source(replace(source, positions=union, used=None), shared, extend)
    points = np.linspace(union[0], union[-1], SPARSE_GRID_POINTS)
    grid = Grid(points).keeping(_observed(points, union, curves))
    return _learn_sparse(replace(source, positions=points, used=grid.used), curves, extend)


def _observed(points: Floats, union: Floats, curves: OwnTimes) -> Bools:
    """Mark the points, except those in a long stretch that every curve skips."""
    steps = np.concatenate([np.diff(trace.times) for trace in curves.traces])
    step = points[1] - points[0]
    widest = HOLE_BEYOND * max(np.median(steps) if len(steps) else np.inf, 2 * step)
    after = union.searchsorted(points).clip(1, len(union) - 1)
    low, high = union[after - 1], union[after]
    return (high - low <= widest) | (np.minimum(points - low, high - points) < step)


def _learn_sparse(source: Source, curves: OwnTimes, extend: bool) -> tuple[Source, Placed]:
    if not extend:
        refuse_unequal_lengths(curves.traces, source.grid, source.name)
    require_memory(
        len(curves) * len(source.grid), f"Smoothing {source.name!r}", "Use a coarser grid."
    )
    model = learn_from_traces(curves.traces, source.grid)
    source = replace(source, sparse=True, model=model)
    return source, source.on_grid(curves, lambda: model)


def _require_two_points(count: int, name: str) -> None:
    if count < 2:
        raise DataError(f"{name!r} is observed at one time only. Use it as a scalar.")


def _too_narrow(stretch: tuple[float, float], points: Floats, axis: Axis, name: str) -> OptionError:
    a, b, low, high = show_axis(np.r_[stretch, points[[0, -1]]], axis)
    return OptionError(
        f"within=({a}, {b}) holds fewer than two observed points of {name!r}, whose grid runs from "
        f"{low} to {high}. Give it in the grid's units."
    )
