"""Every accepted form of a curve variable, read into one of two records."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.columns import LARGEST, as_numbers, require_finite
from fdarobust.data.containers import (
    as_pandas,
    column_labels,
    is_scikit_fda,
    row_labels,
    sample_names,
)
from fdarobust.data.labels import Axis, separator_hint, show_axis
from fdarobust.data.pairing import find_labels
from fdarobust.exceptions import DataError
from fdarobust.terms.options import CurveWithOptions

SMALL_TABLE = 500_000


@dataclass(frozen=True, eq=False)
class Trace:
    """One curve at its own times, which ascend."""

    times: Floats
    values: Floats
    axis: Axis = "number"

    def __repr__(self) -> str:
        return f"<curve at {len(self.times)} points>"


@dataclass(frozen=True)
class SharedGrid:
    """Curves as the rows of ``values``. An array has no ``labels``, and no ``index``.

    Attributes
    ----------
    domain : (float, float) or None
        A scikit-fda object's, if it is wider than its grid.
    span : (float, float) or None
        The first and last position as given, of cropped curves that are off the fitted grid.
    own : bool
        Whether ``values`` is a copy that the caller cannot see.
    """

    values: Floats
    labels: pd.Index | None = None
    index: pd.Index | None = None
    axis_name: str = ""
    domain: tuple[float, float] | None = None
    span: tuple[float, float] | None = None
    own: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def missing(self) -> Bools:
        suspect = np.asarray(np.isnan(self.values[:, :1]).all(axis=1))
        suspect[suspect] = np.isnan(self.values[suspect]).all(axis=1)
        return suspect

    def observed(self) -> Bools:
        """Mark the columns in which any curve has a value."""
        return ~np.isnan(np.fmax.reduce(self.values, axis=0, initial=np.nan))

    def take(self, rows: Ints) -> SharedGrid:
        if _is_all(rows, len(self)):
            return self
        return replace(self, values=self.values[rows], index=None, own=True)

    def spread(self, rows: Bools) -> SharedGrid:
        """Put these curves in the marked rows, and missing ones in the others."""
        if rows.all():
            return self
        values = np.full((len(rows), self.values.shape[1]), np.nan)
        values[rows] = self.values
        return replace(self, values=values, index=None, own=True)

    def at(
        self, columns: Ints, points: Floats, span: tuple[float, float] | None = None
    ) -> SharedGrid:
        """Keep only ``columns``, and label them with their ``points``."""
        located = replace(self, labels=pd.Index(points), span=span)
        steps = np.diff(columns)
        if len(steps) and abs(steps[0]) == 1 and (steps == steps[0]).all():  # no need of a copy
            run = self.values[:, columns.min() : columns.max() + 1]
            return replace(located, values=run[:, :: steps[0]])
        return replace(located, values=self.values.take(columns, axis=1), own=True)

    def copy_values(self) -> Floats:
        """Return the values in an array that the caller's data do not share."""
        return np.array(self.values, order="C", copy=None if self.own else True)

    def require_finite(self, name: str, index: pd.Index) -> None:
        require_finite(self.values, name, index)


@dataclass(frozen=True)
class OwnTimes:
    """Curves that were each observed at their own times."""

    traces: list[Trace]
    index: pd.Index | None = None
    axis_name: str = ""
    domain: tuple[float, float] | None = None

    def __len__(self) -> int:
        return len(self.traces)

    def missing(self) -> Bools:
        return np.array([len(trace.times) == 0 for trace in self.traces], dtype=bool)

    def take(self, rows: Ints) -> OwnTimes:
        return replace(self, traces=[self.traces[row] for row in rows], index=None)

    def spread(self, rows: Bools) -> OwnTimes:
        given = iter(self.traces)
        return replace(self, traces=[next(given) if row else _EMPTY for row in rows], index=None)

    def where(self, counts: Callable[[Floats], Bools]) -> OwnTimes:
        """Keep only the times that ``counts`` marks."""
        marked = ((trace, counts(trace.times)) for trace in self.traces)
        return replace(self, traces=[Trace(t.times[k], t.values[k], t.axis) for t, k in marked])

    def require_finite(self, name: str, index: pd.Index) -> None:
        for row, trace in enumerate(self.traces):
            if not (np.abs(trace.values) <= LARGEST).all():
                require_finite(trace.values[None], name, index[[row]])


Curves = SharedGrid | OwnTimes
_EMPTY = Trace(np.empty(0), np.empty(0))


def read_curves(data: Any, name: str, grid: Floats | None, ragged: bool = False) -> Curves:
    """Read a curve variable. ``grid`` is where a basis expansion gets evaluated.

    If ``ragged``, plain sequences may differ in length, and all start at the first column.
    """
    data = as_pandas(data)
    if isinstance(data, CurveWithOptions):
        raise DataError(f"{name!r} is wrapped in fr.f(). Write its options in the formula instead.")
    if isinstance(data, Mapping):
        raise DataError(f"{name!r} is a mapping, but must be one curve variable. Wrap each in f().")
    if isinstance(data, pd.DataFrame):
        curves: Curves = _from_frame(data, name)
    elif isinstance(data, pd.Series):
        curves = _from_column(data, name, grid, ragged)
    elif is_scikit_fda(data):
        curves = _from_scikit_fda(data, name, grid)
    elif isinstance(data, (list, tuple)) and any(isinstance(cell, Trace) for cell in data):
        curves = OwnTimes([cell if isinstance(cell, Trace) else _EMPTY for cell in data])
    elif isinstance(data, (list, tuple)) and data and all(map(is_scikit_fda, data)):
        curves = _from_scikit_fda(data[0].concatenate(*data[1:]), name, grid)
    else:
        curves = _from_array(data, name, ragged)
    if isinstance(curves, SharedGrid) and curves.values.shape[1] < 2:
        raise DataError(
            f"{name!r} has {curves.values.shape[1]} point per curve, and a curve needs two. "
            "Give one row per sample and one column per grid point, or drop the f()."
        )
    return curves


def _is_all(positions: Ints, count: int) -> bool:
    return len(positions) == count and bool((positions[1:] > positions[:-1]).all())


def ascending_order(points: Floats, axis: Axis, name: str) -> Ints:
    """Return the order that sorts a grid, whose points must be finite and distinct."""
    if not np.isfinite(points).all():
        raise DataError(f"The grid of {name!r} has a point that is not finite. Correct it.")
    order = np.argsort(points, kind="stable")
    ascending = points[order]
    repeated = ascending[1:][np.diff(ascending) == 0]
    if repeated.size:
        raise DataError(
            f"The grid of {name!r} has the repeated point {show_axis(repeated, axis)[0]}. "
            "Remove or average the repeats."
        )
    return order


def make_trace(times: Floats, values: Floats, axis: Axis, name: str) -> Trace:
    seen = ~np.isnan(values)
    order = ascending_order(times[seen], axis, name)
    return Trace(times[seen][order], values[seen][order], axis)


def _from_frame(frame: pd.DataFrame, name: str) -> SharedGrid:
    # Asking a wide table for its types takes as long as converting it.
    converted = frame.to_numpy() if frame.size <= SMALL_TABLE else None
    if converted is not None and converted.dtype.kind in "fiub":
        values = converted.astype(float, copy=False)
    elif all(dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    else:
        hint = separator_hint(frame.columns)
        if hint:
            raise DataError(f"The columns of {name!r} are not those of a curve.{hint}")
        columns = [as_numbers(column, f"{name}[{label}]") for label, column in frame.items()]
        values = np.column_stack(columns)
    labels = column_labels(frame.columns, name)
    axis_name = "" if labels is None or labels.name is None else str(labels.name)
    return SharedGrid(values, labels, row_labels(frame), axis_name)


def _from_column(column: pd.Series, name: str, grid: Floats | None, ragged: bool) -> Curves:
    cells = column.array if is_scikit_fda(column.array) else column.tolist()
    curves = read_curves(cells, name, grid, ragged)
    index = row_labels(column)
    if index is None:
        return curves
    places = None if curves.index is None else find_labels(curves.index, index)
    if places is not None and not _is_all(places, len(index)) and index.dtype.kind not in "iu":
        raise DataError(
            f"The curves of {name!r} bear the names of the table's rows, but in another order. "
            "Put them in one order, or pass the curves in a mapping to pair them by name."
        )
    return replace(curves, index=index)


def _from_array(data: Any, name: str, ragged: bool) -> SharedGrid:
    if isinstance(data, (list, tuple)) or (np.ndim(data) == 1 and data.dtype == object):
        data = [as_pandas(row) for row in data]
        if any(isinstance(row, (pd.Series, dict)) for row in data):
            return _from_labelled_rows(data, name)
        lengths = {len(row) for row in data if np.ndim(row)}
        if len(lengths) > 1 and not ragged:
            raise DataError(
                f"The curves of {name!r} have from {min(lengths)} to {max(lengths)} points. Give "
                "their times too, with curves_from_long or an FDataIrregular, or map each one's "
                f"length to [0, 1] with f({name}, rescale=True)."
            )
        if lengths:
            longest = max(lengths)
            data = [_padded(row, longest) for row in data]
    array = np.asanyarray(data)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim == 1 and array.size and pd.isna(array).all():
        raise DataError(
            f"{name!r} is missing in every row. If it was assigned by index, "
            "check that the labels match."
        )
    if array.ndim != 2:
        raise DataError(
            f"{name!r} has shape {array.shape}, but curves need a row per sample and a column per "
            f"grid point. Reshape a single curve to (1, -1), give several predictors in a mapping, "
            "or for a number per row drop the f()."
        )
    require_memory(
        2 * array.size, f"{name!r}, of shape {array.shape},", "Use fewer rows or a coarser grid."
    )
    if array.dtype.kind not in "fiub":
        return SharedGrid(_from_frame(pd.DataFrame(array), name).values)
    return SharedGrid(np.ma.filled(array.astype(float, copy=False), np.nan))


def _padded(row: Any, length: int) -> Any:
    """Return a short or missing curve with NaN at the points that it lacks."""
    if np.ndim(row) == 0:
        return np.full(length, np.nan) if pd.isna(row) else row
    return row if len(row) == length else [*row, *[np.nan] * (length - len(row))]


def _from_labelled_rows(rows: list[Any], name: str) -> SharedGrid:
    present = np.array([isinstance(row, (pd.Series, dict)) for row in rows])
    if not all(np.ndim(row) == 0 and pd.isna(row) for row in compress(rows, ~present)):
        raise DataError(f"Some curves of {name!r} have labels and some do not. Give all alike.")
    given = list(compress(rows, present))
    all_dicts = all(isinstance(row, dict) for row in given)  # which pandas reads far quicker
    frame = pd.DataFrame(given if all_dicts else [pd.Series(row) for row in given])
    names = sample_names([getattr(row, "name", None) for row in rows])
    return replace(_from_frame(frame, name).spread(present), index=names)


def _from_scikit_fda(data: Any, name: str, grid: Floats | None) -> Curves:
    if data.dim_domain != 1 or data.dim_codomain != 1:
        raise DataError(
            f"{name!r} maps {data.dim_domain} dimensions to {data.dim_codomain}, and a curve maps "
            "one to one. Pass each of its .coordinates as a curve of its own."
        )
    axis_name, (low, high) = data.argument_names[0] or "", map(float, data.domain_range[0])

    def domain(points: Floats) -> tuple[float, float] | None:
        return (low, high) if points.size and (low < points.min() or points.max() < high) else None

    if hasattr(data, "start_indices"):
        cuts = data.start_indices[1:]
        times, values = (np.split(x[:, 0].astype(float), cuts) for x in (data.points, data.values))
        traces = [make_trace(t, v, "number", name) for t, v in zip(times, values, strict=True)]
        return OwnTimes(traces, row_labels(data), axis_name, domain(data.points))
    if hasattr(data, "data_matrix"):
        points, values = data.grid_points[0], data.data_matrix
    else:
        points = np.linspace(low, high, max(501, 10 * data.n_basis + 1))
        if grid is not None and low <= grid.min() and grid.max() <= high:
            points = grid
        values = data(points)
    matrix = np.asarray(values, dtype=float)[:, :, 0]
    return SharedGrid(matrix, pd.Index(points), row_labels(data), axis_name, domain(points))
