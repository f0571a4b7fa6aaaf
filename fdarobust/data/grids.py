"""The grid that a curve variable was fitted on, and how other curves are matched to it."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.containers import as_pandas, is_default
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, Trace, ascending_order
from fdarobust.data.labels import Axis, read_axis, show_axis
from fdarobust.data.pairing import find_labels
from fdarobust.exceptions import DataError
from fdarobust.terms.holes import find_holes, stretches_between

# In steps of the grid: how near two points are the same, and how far a spline may run on.
SAME_WITHIN = 1e-3
REACH = 0.25
SHORTEST_RANGE = 4


@dataclass(frozen=True, eq=False)
class Grid:
    """The columns of a curve variable at the fit.

    Attributes
    ----------
    positions : (columns,)
        In the order of the fitted columns, which a plain array is taken to follow.
    overridden : tuple of str
        The columns' labels, if they are not what gave the positions.
    used : (columns,) or None
        Marks the columns that count, unless all do.
    """

    positions: Floats
    axis: Axis = "number"
    overridden: tuple[str, ...] = ()
    used: Bools | None = None

    @cached_property
    def points(self) -> Floats:
        """The positions that count, ascending."""
        return np.sort(self.positions if self.used is None else self.positions[self.used])

    @cached_property
    def holes(self) -> Ints:
        """The position of each point that follows a stretch of which the fit knows nothing."""
        after = find_holes(self.points)
        if self.used is not None:
            after = np.union1d(after, self.points.searchsorted(self.positions[~self.used]))
        return after[(after > 0) & (after < len(self.points))]

    @cached_property
    def _steps(self) -> Floats:
        """The distance from each point to its nearest neighbour."""
        steps = np.diff(self.points)
        return np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])

    def keeping(self, points: Bools) -> Grid:
        """Return the grid with only the marked ones of ``points`` in use."""
        if points.all():
            return self
        return replace(self, used=np.isin(self.positions, self.points[points]))

    def crop(self, curves: Curves, name: str) -> Curves:
        """Sort the points of new curves, and drop those where the fit has none."""
        if isinstance(curves, OwnTimes):
            for trace in (trace for trace in curves.traces if len(trace.times)):
                self._require_axis(trace.axis, name)
                self._require_units(trace.times, name)
            return curves.where(self.covers)
        points, columns = self.locate(curves, name)
        slack = SAME_WITHIN * self._steps
        nearest = points.searchsorted(self.points - slack).clip(max=len(points) - 1)
        if (np.abs(points[nearest] - self.points) <= slack).all():
            return curves.at(columns[nearest], self.points)
        self._require_units(points, name)
        inside = self.covers(points)
        return curves.at(columns[inside], points[inside], span=(points[0], points[-1]))

    def covers(self, times: Floats) -> Bools:
        """Mark the times that lie within the fitted domain, and in none of its holes."""
        """Mark the times that lie within the grid, and not in one of its holes."""
        first, last = np.r_[0, self.holes], np.r_[self.holes - 1, -1]
        slack = SAME_WITHIN * self._steps
        edges = np.column_stack([(self.points - slack)[first], (self.points + slack)[last]])
        return edges.ravel().searchsorted(times) % 2 == 1

    def resample(self, curves: SharedGrid, name: str) -> Floats:
        """Interpolate cropped curves at ``points``, leaving NaN where a spline cannot reach."""
        if curves.span is None:
            return curves.copy_values()
        points, grid = np.asarray(curves.labels), self.points
        low, high = (grid[1] - grid[0]) / 2, (grid[-1] - grid[-2]) / 2
        if curves.span[0] >= grid[0] + low or curves.span[1] <= grid[-1] - high:
            raise self._uncovered(np.array(curves.span), name)
        result = np.full((len(curves), len(grid)), np.nan)
        patterns, kind = np.unique(~np.isnan(curves.values), axis=0, return_inverse=True)
        usual = np.median(np.diff(points)) if len(points) > 1 else 0.0
        for k, seen in enumerate(patterns):
            rows = np.flatnonzero(kind.ravel() == k)
            result[rows] = self._splines(points[seen], curves.values[rows][:, seen], usual)
        return result

    def _splines(self, points: Floats, values: Floats, usual: float) -> Floats:
        """Interpolate each unbroken run of points. ``usual`` is the new grid's typical step."""
        grid = self.points
        result = np.full((len(values), len(grid)), np.nan)
        widest = max(3 * usual, 2 * np.delete(np.diff(grid), self.holes - 1).max(initial=0))
        starts = (grid - SAME_WITHIN * self._steps)[self.holes]
        apart = (np.diff(points) > widest) | (np.diff(starts.searchsorted(points)) > 0)
        for run in stretches_between(np.flatnonzero(apart) + 1, len(points)) if len(points) else ():
            at, known = points[run], values[:, run]
            reach = (REACH if len(at) > 1 else SAME_WITHIN) * self._steps
            near = (grid >= at[0] - reach) & (grid <= at[-1] + reach)
            result[:, near] = CubicSpline(at, known, axis=1)(grid[near]) if len(at) > 1 else known
        return result

    def locate(self, curves: SharedGrid, name: str) -> tuple[Floats, Ints]:
        """Return the positions of the columns, ascending, and the column that is at each."""
        labels, count = curves.labels, curves.values.shape[1]
        columns = None if labels is None else self._by_name(labels)
        if columns is not None:
            order = np.argsort(self.positions)
            return self.positions[order], columns[order]
        if labels is None or (is_default(labels) and self._unlike_default(count)):
            self.refuse_transposed(name, curves.index)
            if count != len(self.positions):
                remedy = "Curves on another grid must carry it, as an FDataGrid or as labels."
                if len(curves) == len(self.positions):
                    remedy = "It seems transposed: give a row per sample."
                raise DataError(
                    f"{name!r} has {count} points per curve, but its grid has "
                    f"{len(self.positions)}. {remedy}"
                )
            order = np.argsort(self.positions)
            return self.positions[order], order
        if (
            curves.index is not None
            and len(curves) >= len(self.points)
            and not self._holds_grid(labels)
        ):
            self.refuse_transposed(name, curves.index)
        points, axis = read_axis(labels, name)
        self._require_axis(axis, name)
        columns = order_columns(points, axis, name, labels)
        return points[columns], columns

    def _by_name(self, labels: pd.Index) -> Ints | None:
        """Find the fitted columns by the labels that ``grid=`` replaced, if all are there."""
        if not self.overridden:
            return None
        names = pd.Index([str(label) for label in labels.tolist()])
        # Among more numbers than there were, the fitted ones could be there by chance.
        if len(names) != len(self.overridden) and pd.to_numeric(names, "coerce").notna().all():
            return None
        return find_labels(names, pd.Index(self.overridden))

    def _unlike_default(self, count: int) -> bool:
        """Whether the labels 0, 1, ... of ``count`` columns can only mean that there are none."""
        own = self.axis == "number" and np.isin(self.positions, np.arange(count)).all()
        return not own and (count == len(self.positions) or self.points[-1] >= count)

    def _holds_grid(self, labels: Any) -> bool:
        """Whether every fitted point is among these labels."""
        """Whether these labels hold every point of the grid."""
        if len(labels) >= len(self.points):
            with suppress(DataError):
                return bool(np.isin(self.points, read_axis(labels, "")[0]).all())
        return False

    def refuse_transposed(self, name: str, *down_the_rows: pd.Index | None) -> None:
        for labels in down_the_rows:
            if labels is None or is_default(labels) or labels.nlevels > 1:
                continue
            could_be_row_numbers = np.isin(self.positions, np.arange(len(labels) + 1)).all()
            if not could_be_row_numbers and self._holds_grid(labels):
                raise DataError(
                    f"The grid of {name!r} runs down the rows, so the table seems transposed. "
                    "Give a row per sample and a column per point of the grid."
                )

    def _require_axis(self, axis: Axis, name: str) -> None:
        if axis != self.axis:
            raise DataError(
                f"The grid of {name!r} is of kind {axis!r}, but the model was fitted on kind "
                f"{self.axis!r}. Label the new curves as the fitted ones were."
            )

    def _require_units(self, points: Floats, name: str) -> None:
        """A far wider grid with few points in the domain is more likely in other units."""
        inside = self.covers(points).sum()
        wide = np.ptp(points) > 2 * np.ptp(self.positions)
        if not inside or (wide and 2 * inside < len(self.points)):
            raise self._uncovered(points, name)

    def _uncovered(self, points: Floats, name: str) -> DataError:
        given, fitted = (show_axis(x[[0, -1]], self.axis) for x in (points, self.points))
        remedy = "Check its units, or refit on the shared range."
        if np.array_equal(self.positions, np.linspace(0, 1, len(self.positions))):
            remedy += " If the model was fitted on a plain array, pass one."
        return DataError(
            f"{name!r} runs from {given[0]} to {given[1]}, but must cover the fitted domain, "
            f"{fitted[0]} to {fitted[1]}. {remedy}"
        )


def learn_grid(curves: SharedGrid, given: Any, name: str) -> Grid:
    """Take the grid from ``grid=``, else from the labels, else space it evenly on [0, 1]."""
    count, labels = curves.values.shape[1], curves.labels
    if given is None:
        if labels is None:
            return Grid(np.linspace(0, 1, count))
        positions, axis = read_axis(labels, name)
        order_columns(positions, axis, name, labels)
        return Grid(positions, axis)
    positions, axis = read_grid(given, name)
    if len(positions) != count:
        raise DataError(f"{name!r} has {count} points per curve, but grid= has {len(positions)}.")
    if labels is not None:
        keys = given.index if isinstance(given, pd.Series) and not is_default(given.index) else None
        found = None if keys is None else find_labels(keys, labels)
        if found is not None:
            positions = positions[found]
        _refuse_contradiction(labels, positions, name)
    order_columns(positions, axis, name, None)
    return Grid(positions, axis, () if labels is None else tuple(map(str, labels)))


def read_grid(grid: Any, name: str) -> tuple[Floats, Axis]:
    grid = as_pandas(grid)
    is_list = isinstance(grid, (list, tuple, range)) and all(np.ndim(x) == 0 for x in grid)
    if not (is_list or getattr(grid, "ndim", 0) == 1) or len(grid) < 2:
        raise DataError(
            f"grid= of {name!r} must list the position of each point, not {grid!r:.60}."
        )
    return read_axis(grid, name)


def order_columns(points: Floats, axis: Axis, name: str, labels: pd.Index | None) -> Ints:
    """Return the order that sorts columns, unless they are ranges that sorting would interleave."""
    steps = np.diff(points)
    if (steps > 0).all() and np.isfinite(points).all():
        return np.arange(len(points))
    back = steps <= 0 if np.median(np.sign(steps)) >= 0 else steps >= 0
    if back.any():
        runs = np.split(points, np.flatnonzero(back) + 1)
        sorted_steps = np.diff(np.sort(points))
        text = [] if labels is None else list(map(str, labels))
        is_even = np.ptp(sorted_steps) <= 0.01 * sorted_steps.max()
        is_sorted_as_text = bool(text) and text == sorted(text)
        is_one_range = (is_even or is_sorted_as_text) and sorted_steps.all()
        if min(map(len, runs)) >= SHORTEST_RANGE and not is_one_range:
            for before, after in itertools.pairwise(runs):
                _refuse_overlap(before, after, axis, name)
    return ascending_order(points, axis, name)


def _refuse_overlap(before: Floats, after: Floats, axis: Axis, name: str) -> None:
    later = np.argsort(np.r_[before, after]) >= len(before)
    if np.count_nonzero(np.diff(later)) > 2 or np.isin(before, after).any():
        a, b, c, d = show_axis(np.r_[before[[0, -1]], after[[0, -1]]], axis)
        raise DataError(
            f"The grid of {name!r} has two ranges that overlap, {a} to {b} and {c} to {d}, as "
            "from two detectors. Drop the overlap from one, or give each as a curve of its own."
        )


def _refuse_contradiction(labels: pd.Index, positions: Floats, name: str) -> None:
    try:
        own = read_axis(labels, name)[0]
    except DataError:
        return
    reordered = (own != positions).any() and (np.sort(own) == np.sort(positions)).all()
    if reordered and (own != np.arange(len(own))).any():
        raise DataError(
            f"grid= of {name!r} has the same points as its labels, in another order. "
            "Leave grid= out, or list it in the order of the columns."
        )


def as_traces(curves: SharedGrid, axis: Axis) -> OwnTimes:
    """Convert cropped curves on a shared grid to curves at their own observed times."""
    points, seen = np.asarray(curves.labels), ~np.isnan(curves.values)
    pairs = zip(curves.values, seen, strict=True)
    return OwnTimes([Trace(points[known], row[known], axis) for row, known in pairs])
