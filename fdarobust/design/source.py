"""A curve variable as the model knows it: its grid, and how any curves get onto that grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.completion import CurveModel, learn_from_gaps, learn_from_traces
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, Trace, ascending_order
from fdarobust.data.labels import Axis, read_axis, show_axis, stem
from fdarobust.exceptions import DataError
from fdarobust.formula.expressions import Expression
from fdarobust.terms.holes import find_holes

# Curves that are observed on less of their common grid than this are smoothed, not filled.
SPARSE_BELOW = 0.5
SPARSE_GRID_POINTS = 101


@dataclass(frozen=True)
class Filling:
    """The curves that were completed, and what had been observed of them.

    Attributes
    ----------
    rows : (k,)
    points : (k, m)
        Marks the points of the grid that were not observed.
    traces : list of Trace or None
        The observations, if they were not simply the unmarked points.
    """

    rows: Ints
    points: Bools
    traces: list[Trace] | None = None


Placed = tuple[Floats, Filling | None]


@dataclass(frozen=True)
class Source:
    """One curve variable.

    Attributes
    ----------
    positions : (m,)
        The grid in the order of the fitted columns, which a plain array is taken to follow.
    stem : str
        What the column labels had before their positions.
    overridden : tuple of str
        Column labels that ``grid=`` replaced.
    sparse : bool
        Whether every curve is replaced by its conditional mean under ``model``.
    model : CurveModel or None
        Learnt when first needed.
    """

    expression: Expression
    positions: Floats
    axis: Axis
    axis_name: str
    stem: str = ""
    overridden: tuple[str, ...] = ()
    sparse: bool = False
    model: CurveModel | None = None

    @property
    def name(self) -> str:
        return self.expression.label

    @property
    def grid(self) -> Floats:
        return np.sort(self.positions)

    @property
    def holes(self) -> Ints:
        return find_holes(self.grid)

    def on_grid(self, curves: Curves, get_model: Callable[[], CurveModel]) -> Placed:
        """A new, complete matrix with a column per point of ``grid``, and what was filled in."""
        if isinstance(curves, SharedGrid):
            points, values = self._sorted(curves)
            if not self.sparse:
                return self._from_shared(points, values, get_model)
            curves = _as_traces(points, values, self.axis)
        result = np.empty((len(curves), len(self.positions)))
        return self._from_traces(result, np.arange(len(curves)), curves.traces, get_model)

    def split(
        self, values: Floats, filling: Filling | None, train: Ints, test: Ints
    ) -> tuple[Source, list[Placed]]:
        """The source as the ``train`` rows alone would give it, and both parts completed by it."""
        if filling is None:
            return replace(self, model=None), [(values[train], None), (values[test], None)]
        parts: list[Curves]
        if filling.traces is not None:
            own = OwnTimes(filling.traces)
            parts = [own.take(train), own.take(test)]
            model = learn_from_traces(own.take(train).traces, self.grid)
        else:
            gappy = values.copy()
            gappy[filling.rows] = np.where(filling.points, np.nan, values[filling.rows])
            parts = [SharedGrid(gappy[rows], pd.Index(self.grid)) for rows in (train, test)]
            model = learn_from_gaps(gappy[train])
        plain = replace(self, overridden=(), axis=self.axis if self.sparse else "number")
        return replace(self, model=model), [plain.on_grid(part, lambda: model) for part in parts]

    def _from_traces(
        self, result: Floats, rows: Ints, traces: list[Trace], get_model: Callable[[], CurveModel]
    ) -> Placed:
        grid = self.grid
        points = np.ones((len(rows), len(grid)), dtype=bool)
        for row, trace, unseen in zip(rows, traces, points, strict=True):
            self._require_axis(trace.axis)
            result[row] = self._complete(trace.times, trace.values, get_model)
            unseen[:] = self.sparse or ~np.isin(grid, trace.times)
        return result, Filling(rows, points, traces) if len(rows) else None

    def patchy(self, curves: Curves) -> Bools:
        """Curves observed near under half of the grid, where the fitted ones were not sparse."""
        marks, grid = np.zeros(len(curves), dtype=bool), self.grid
        if self.sparse:
            return marks
        rows = np.arange(len(curves))
        if isinstance(curves, SharedGrid):
            if curves.values.shape[1] >= len(grid):
                rows = np.flatnonzero(np.isnan(curves.values).any(axis=1))
            curves = _as_traces(*self._sorted(curves.take(rows)), self.axis)
        near = max(np.diff(grid).max() * 0.6, np.ptp(grid) / 20)
        for row, trace in zip(rows, curves.traces, strict=True):
            reached = trace.times.searchsorted(grid + near) > trace.times.searchsorted(grid - near)
            marks[row] = reached.mean() < SPARSE_BELOW
        return marks

    def _sorted(self, curves: SharedGrid) -> tuple[Floats, Floats]:
        labels, count = curves.labels, curves.values.shape[1]
        names = [] if labels is None or not self.overridden else [str(label) for label in labels]
        if names and sorted(names) == sorted(self.overridden) and len(set(names)) == count:
            points = self.positions[pd.Index(self.overridden).get_indexer(pd.Index(names))]
        elif labels is None or (count == len(self.positions) and _is_default(labels)):
            if count != len(self.positions):
                raise DataError(
                    f"{self.name!r} has {count} points per curve, but its grid has "
                    f"{len(self.positions)}. Curves on another grid must carry it, as an "
                    "FDataGrid or as a DataFrame's column labels."
                )
            points = self.positions
        else:
            points, axis = read_axis(labels, self.name)
            self._require_axis(axis)
        order = ascending_order(points, self.axis, self.name)
        return points[order], _reordered(curves.values, order)

    def _from_shared(
        self, points: Floats, values: Floats, get_model: Callable[[], CurveModel]
    ) -> Placed:
        grid = self.grid
        if len(points) == len(grid) and np.abs(points - grid).max() <= 1e-3 * np.diff(grid).min():
            return _filled(values, get_model)
        self._require_cover(points)
        # A stretch of missing columns is a gap, which a spline must not be trusted to cross.
        widest = max(3 * np.median(np.diff(points)), 2 * np.diff(grid).max())
        whole = ~np.isnan(values).any(axis=1) & (np.diff(points).max() <= widest)
        result = np.empty((len(values), len(grid)))
        if whole.any():
            result[whole] = CubicSpline(points, values[whole], axis=1)(grid)
        traces = _as_traces(points, values[~whole], self.axis).traces
        return self._from_traces(result, np.flatnonzero(~whole), traces, get_model)

    def _complete(
        self, times: Floats, values: Floats, get_model: Callable[[], CurveModel]
    ) -> Floats:
        grid = self.grid
        slack = 1e-6 * np.diff(grid).min()
        inside = (times >= grid[0] - slack) & (times <= grid[-1] + slack)
        if not inside.any() or np.ptp(times) > 2 * np.ptp(grid):
            raise self._uncovered(times)
        steps, first = np.unique(
            np.interp(times[inside], grid, np.arange(len(grid))), return_index=True
        )
        return get_model().complete(steps, values[inside][first])

    def _require_axis(self, axis: Axis) -> None:
        if axis != self.axis:
            raise DataError(
                f"The grid of {self.name!r} is of kind {axis!r}, but the model was fitted on kind "
                f"{self.axis!r}. Label the new curves as the fitted ones were."
            )

    def _require_cover(self, points: Floats) -> None:
        grid = self.grid
        low, high = (grid[1] - grid[0]) / 2, (grid[-1] - grid[-2]) / 2
        short = points[0] >= grid[0] + low or points[-1] <= grid[-1] - high
        # A far wider grid is more likely in other units than a longer recording.
        if short or np.ptp(points) > 2 * np.ptp(grid):
            raise self._uncovered(points)

    def _uncovered(self, points: Floats) -> DataError:
        given, fitted = (show_axis(x[[0, -1]], self.axis) for x in (points, self.grid))
        return DataError(
            f"{self.name!r} runs from {given[0]} to {given[1]}, but must cover the fitted domain, "
            f"{fitted[0]} to {fitted[1]}. Check its units, or refit on the shared range."
        )


def learn_source(expression: Expression, curves: Curves, grid: object) -> tuple[Source, Placed]:
    """The source, and its curves on its grid."""
    name = expression.label
    chosen = None if grid is None else _read_grid(grid, name)
    if isinstance(curves, OwnTimes):
        return _learn_own_times(expression, curves, chosen)
    count, labels = curves.values.shape[1], curves.labels
    if chosen is not None and len(chosen[0]) != count:
        raise DataError(f"{name!r} has {count} points per curve, but grid= has {len(chosen[0])}.")
    from_labels = (
        (np.linspace(0, 1, count), "number")
        if labels is None or chosen
        else read_axis(labels, name)
    )
    positions, axis = chosen or from_labels
    start = "" if labels is None else stem(labels[0]) or ""
    overridden = tuple(map(str, labels)) if chosen and labels is not None else ()
    source = Source(expression, positions, axis, curves.axis_name, start, overridden)  # type: ignore[arg-type]

    values = _reordered(curves.values, ascending_order(positions, source.axis, name))
    gaps = np.isnan(values)
    if not gaps.any():
        return source, (values, None)
    if gaps.mean() > 1 - SPARSE_BELOW:
        return _learn_sparse(source, _as_traces(source.grid, values, source.axis))
    source = replace(source, model=(model := learn_from_gaps(values)))
    return source, _filled(values, lambda: model)


def _filled(values: Floats, get_model: Callable[[], CurveModel]) -> Placed:
    """In place."""
    if not len(rows := np.flatnonzero(np.isnan(values.sum(axis=1)))):
        return values, None
    filling = Filling(rows, np.isnan(values[rows]))
    get_model().fill(values)
    return values, filling


def _read_grid(grid: object, name: str) -> tuple[Floats, Axis]:
    if np.ndim(grid) != 1 or len(grid) < 2:  # type: ignore[arg-type]
        raise DataError(
            f"grid= of {name!r} must list the position of each point, not {grid!r:.60}."
        )
    return read_axis(grid, name)


def _learn_own_times(
    expression: Expression, curves: OwnTimes, chosen: tuple[Floats, Axis] | None
) -> tuple[Source, Placed]:
    times = np.concatenate([trace.times for trace in curves.traces])
    union, axis = np.unique(times), curves.traces[0].axis
    if len(union) < 2:
        raise DataError(f"{expression.label!r} is observed at one time only. Use it as a scalar.")
    if chosen is None and len(times) >= SPARSE_BELOW * len(union) * len(curves):
        values = np.full((len(curves), len(union)), np.nan)
        for row, trace in zip(values, curves.traces, strict=True):
            row[np.searchsorted(union, trace.times)] = trace.values
        source, placed = learn_source(expression, SharedGrid(values, pd.Index(union)), None)
        return replace(source, axis=axis, axis_name=curves.axis_name), placed
    grid = np.linspace(union[0], union[-1], SPARSE_GRID_POINTS) if chosen is None else chosen[0]
    ascending_order(grid, axis, expression.label)
    return _learn_sparse(Source(expression, grid, axis, curves.axis_name), curves)


def _learn_sparse(source: Source, curves: OwnTimes) -> tuple[Source, Placed]:
    require_memory(
        len(curves) * len(source.positions), f"Smoothing {source.name!r}", "Use a coarser grid."
    )
    model = learn_from_traces(curves.traces, source.grid)
    source = replace(source, sparse=True, model=model)
    return source, source.on_grid(curves, lambda: model)


def _reordered(values: Floats, order: Ints) -> Floats:
    """Always a copy, so that neither side can change the other's data."""
    return values.copy() if (order[1:] > order[:-1]).all() else values.take(order, axis=1)


def _as_traces(points: Floats, values: Floats, axis: Axis) -> OwnTimes:
    seen = ~np.isnan(values)
    return OwnTimes([Trace(points[s], row[s], axis) for row, s in zip(values, seen, strict=True)])


def _is_default(labels: pd.Index) -> bool:
    """Whether these are the labels that pandas gives to the columns of an array."""
    return isinstance(labels, pd.RangeIndex) and labels.start == 0 and labels.step == 1
