"""Every accepted form of a curve variable, read into one of two records."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import require_memory
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.columns import as_numbers, is_scikit_fda, require_finite
from fdarobust.data.labels import Axis, show_axis
from fdarobust.exceptions import DataError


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
    """Curves as the rows of ``values``, with the columns as given. An array has no ``labels``."""

    values: Floats
    labels: pd.Index | None = None
    index: pd.Index | None = None
    axis_name: str = ""

    def __len__(self) -> int:
        return len(self.values)

    def missing(self) -> Bools:
        suspect = np.isnan(self.values[:, 0])
        suspect[suspect] = np.isnan(self.values[suspect]).all(axis=1)
        return suspect

    def take(self, rows: Ints) -> SharedGrid:
        unchanged = len(rows) == len(self) and (rows[1:] > rows[:-1]).all()
        return self if unchanged else replace(self, values=self.values[rows], index=None)


@dataclass(frozen=True)
class OwnTimes:
    """Curves that were each observed at their own times."""

    traces: list[Trace]
    index: pd.Index | None = None
    axis_name: str = ""

    def __len__(self) -> int:
        return len(self.traces)

    def missing(self) -> Bools:
        return np.array([len(trace.times) == 0 for trace in self.traces], dtype=bool)

    def take(self, rows: Ints) -> OwnTimes:
        return replace(self, traces=[self.traces[row] for row in rows], index=None)


Curves = SharedGrid | OwnTimes


def read_curves(data: Any, name: str, grid: Floats | None) -> Curves:
    """Read a curve variable. ``grid`` is where a basis expansion gets evaluated."""
    if isinstance(data, pd.DataFrame):
        curves: Curves = _from_frame(data, name)
    elif isinstance(data, pd.Series):
        cells = data.array if is_scikit_fda(data.array) else data.tolist()
        curves = replace(read_curves(cells, name, grid), index=data.index)
    elif is_scikit_fda(data):
        curves = _from_scikit_fda(data, name, grid)
    elif isinstance(data, (list, tuple)) and any(isinstance(cell, Trace) for cell in data):
        empty = Trace(np.empty(0), np.empty(0))
        curves = OwnTimes([cell if isinstance(cell, Trace) else empty for cell in data])
    elif isinstance(data, (list, tuple)) and data and all(map(is_scikit_fda, data)):
        curves = _from_scikit_fda(data[0].concatenate(*data[1:]), name, grid)
    else:
        curves = _from_array(data, name)
    if isinstance(curves, SharedGrid):
        if curves.values.shape[1] < 2:
            raise DataError(
                f"{name!r} has {curves.values.shape[1]} point per curve, and a curve needs two. "
                "Give one row per sample and one column per grid point, or drop the f()."
            )
        require_finite(curves.values, name, curves.index)
    return curves


def ascending_order(points: Floats, axis: Axis, name: str) -> Ints:
    """The order that sorts a grid, whose points must be finite and distinct."""
    if not np.isfinite(points).all():
        raise DataError(f"The grid of {name!r} has a point that is not finite. Correct it.")
    order = np.argsort(points, kind="stable")
    if (repeated := points[order][1:][np.diff(points[order]) == 0]).size:
        raise DataError(
            f"The grid of {name!r} has the repeated point {show_axis(repeated, axis)[0]}. "
            "Remove or average the repeats."
        )
    return order


def make_trace(times: Floats, values: Floats, axis: Axis, name: str) -> Trace:
    require_finite(values[None, :], name, pd.Index(["of that curve"]))
    seen = ~np.isnan(values)
    order = ascending_order(times[seen], axis, name)
    return Trace(times[seen][order], values[seen][order], axis)


def _from_frame(frame: pd.DataFrame, name: str) -> SharedGrid:
    if all(dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    else:
        columns = [as_numbers(column, f"{name}[{label}]") for label, column in frame.items()]
        values = np.column_stack(columns)
    labels = frame.columns
    if isinstance(labels, pd.MultiIndex):
        labels = labels.get_level_values(-1)
    return SharedGrid(values, labels, frame.index, str(labels.name or ""))


def _from_array(data: Any, name: str) -> SharedGrid:
    if isinstance(data, (list, tuple)) or (np.ndim(data) == 1 and data.dtype == object):
        if all(isinstance(row, pd.Series) for row in data) and len(data):
            return replace(_from_frame(pd.DataFrame(list(data)), name), index=None)
        lengths = {len(row) for row in data if np.ndim(row)}
        if len(lengths) > 1:
            raise DataError(
                f"The curves of {name!r} have from {min(lengths)} to {max(lengths)} points. Give "
                "their times too, with curves_from_long or an FDataIrregular."
            )
        if lengths:
            gap = np.full(lengths.pop(), np.nan)
            data = [gap if np.ndim(row) == 0 and pd.isna(row) else row for row in data]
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


def _from_scikit_fda(data: Any, name: str, grid: Floats | None) -> Curves:
    if data.dim_domain != 1 or data.dim_codomain != 1:
        raise DataError(
            f"{name!r} maps {data.dim_domain} dimensions to {data.dim_codomain}, and a curve maps "
            "one to one. Pass each of its .coordinates as a curve of its own."
        )
    axis_name = data.argument_names[0] or ""
    if hasattr(data, "start_indices"):
        cuts = data.start_indices[1:]
        times, values = (np.split(x[:, 0].astype(float), cuts) for x in (data.points, data.values))
        traces = [make_trace(t, v, "number", name) for t, v in zip(times, values, strict=True)]
        return OwnTimes(traces, None, axis_name)
    if hasattr(data, "data_matrix"):
        points, values = data.grid_points[0], data.data_matrix
    else:
        low, high = data.domain_range[0]
        points = np.linspace(low, high, max(501, 10 * data.n_basis + 1))
        if grid is not None and low <= grid.min() and grid.max() <= high:
            points = grid
        values = data(points)
    return SharedGrid(np.asarray(values, dtype=float)[:, :, 0], pd.Index(points), None, axis_name)
