"""The one place that knows where each kind of container keeps its labels.

Tables and labelled arrays of other libraries become pandas objects here, labels and all.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.data.arrow import from_arrow_backed, from_narwhals, from_pyarrow
from fdarobust.exceptions import DataError

# Index names: of rows or columns that came without labels, and of rows whose curves bear names.
UNLABELLED = "<position>"
NAMED = "<sample name>"

_FAMILIAR = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, list, tuple, dict)


def is_scikit_fda(value: Any) -> bool:
    return _is_from("skfda", value)


def as_pandas(value: Any) -> Any:
    """Convert a table or column of xarray, polars, pyarrow and the like. Leave all else alone."""
    if isinstance(value, np.ndarray):
        named = value.dtype.names is not None and value.ndim == 1
        return pd.DataFrame(value, index=unlabelled(len(value))) if named else value
    if isinstance(value, pd.Series) and isinstance(value.dtype, pd.ArrowDtype):
        return from_arrow_backed(value)
    if value is None or isinstance(value, _FAMILIAR) or np.isscalar(value) or is_scikit_fda(value):
        return value
    if _is_from("xarray", value):
        if isinstance(value, Mapping):
            return _from_dataset(value, _likeliest_rows(value))
        return _from_data_array(value)
    if isinstance(value, Mapping):
        return value
    converted = from_pyarrow(value) if _is_from("pyarrow", value) else from_narwhals(value)
    if converted is not value and is_default(converted.index) and converted.index.name is None:
        converted.index = unlabelled(len(converted))
    return converted


def dimension_of(column: Any) -> str | None:
    """Return the name of the dimension that a column runs along, if it is an xarray variable."""
    is_variable = _is_from("xarray", column) and not isinstance(column, Mapping)
    return str(column.dims[0]) if is_variable and column.ndim == 1 else None


def with_rows_along(data: Any, dimension: str | None, grid_names: Collection[str] = ()) -> Any:
    """Make this dimension the rows of each xarray variable in ``data``.

    Where it is absent, the rows are the one dimension that is not among the fitted grids' names.
    """
    if dimension is None and not grid_names:
        return data
    if not _is_from("xarray", data):
        if isinstance(data, Mapping):
            return {k: with_rows_along(each, dimension, grid_names) for k, each in data.items()}
        return data
    candidates = [dimension] if dimension in data.dims else set(data.dims) - set(grid_names)
    if len(candidates) != 1:
        return data
    (rows,) = candidates
    return _from_dataset(data, rows) if isinstance(data, Mapping) else data.transpose(rows, ...)


def unlabelled(count: int) -> pd.Index:
    return pd.RangeIndex(count, name=UNLABELLED)


def is_default(labels: pd.Index) -> bool:
    """Whether these are the labels that pandas gives to an array."""
    return isinstance(labels, pd.RangeIndex) and labels.start == 0 and labels.step == 1


def row_labels(value: Any) -> pd.Index | None:
    if isinstance(value, (pd.Series, pd.DataFrame)):
        return None if value.index.name == UNLABELLED else value.index
    return sample_names(value.sample_names) if is_scikit_fda(value) else None


def sample_names(names: Sequence[Any]) -> pd.Index | None:
    return None if all(name is None for name in names) else pd.Index(list(names), name=NAMED)


def column_labels(labels: pd.Index, name: str) -> pd.Index | None:
    """Return the columns' labels or, if they have several levels, the one along the curve."""
    if not isinstance(labels, pd.MultiIndex):
        return None if labels.name == UNLABELLED else labels
    varying = [k for k, codes in enumerate(labels.codes) if (codes[1:] != codes[:1]).any()]
    *outer, inner = (labels.get_level_values(k) for k in varying or [-1])
    for level in outer:
        # Detectors side by side make one curve. Years and their months need not.
        if level.inferred_type != "string" and not inner[level.argsort(kind="stable")].equals(
            inner.sort_values()
        ):
            raise DataError(
                f"The columns of {name!r} have several levels, such as {labels[0]}, and the last "
                "alone does not put them in order. Give each column one label, its position."
            )
    return inner


def _is_from(package: str, value: Any) -> bool:
    """Whether the value's class is from this package, which is not imported to find out."""
    return any(kind.__module__.startswith(f"{package}.") for kind in type(value).__mro__)


def _from_data_array(array: Any) -> Any:
    """Convert an xarray variable, whose first dimension is the rows."""
    if array.ndim == 0:
        return array.item()
    if array.ndim > 2:
        raise DataError(
            f"An xarray variable has the dimensions {array.dims}, but curves have two: samples "
            "and positions. Select one of the others, or pass each as a curve of its own."
        )
    axes = [_coordinate(array, dim) for dim in array.dims]
    if array.ndim == 2:
        return pd.DataFrame(array.to_numpy(), *axes, copy=False)
    if array.dtype.kind == "S":  # as netCDF stores text
        array = array.str.decode("utf-8")
    # Unlike to_numpy, this keeps the order of categories, nullable integers and time zones.
    return as_pandas(array.to_pandas().set_axis(axes[0]))


def _coordinate(array: Any, dim: Any) -> pd.Index:
    """Return the labels along a dimension: its index or, failing that, its one set of labels."""
    if dim in array.indexes:
        return array.indexes[dim]
    distinct = _distinct_coordinates(array, dim)
    if len(distinct) > 1:
        raise DataError(
            f"The dimension {dim!r} has the coordinates {[index.name for index in distinct]} and "
            "no index. Choose one with swap_dims."
        )
    return distinct[0] if distinct else unlabelled(array.sizes[dim])


def _distinct_coordinates(data: Any, dim: Any) -> list[pd.Index]:
    along = [
        pd.Index(x.to_numpy(), name=name) for name, x in data.coords.items() if x.dims == (dim,)
    ]
    return [index for index in along if index.is_unique]


def _likeliest_rows(dataset: Any) -> Any:
    """Where nothing else says which dimension is the rows, take the one most variables have."""
    dims = [dim for each in dataset.data_vars.values() for dim in each.dims]
    return max(dims, key=dims.count, default=None)


def _from_dataset(dataset: Any, rows: Any) -> dict[Any, Any]:
    """Convert the variables and coordinates that run along ``rows``. Its index labels them."""
    names = [name for name in (*dataset.data_vars, *dataset.coords) if name not in dataset.indexes]
    if rows not in dataset.indexes:
        labels = _distinct_coordinates(dataset, rows)
        if len(labels) > 1:  # They are columns like any other, and the rows need no pairing.
            dataset = dataset.reset_coords([index.name for index in labels])
    variables = {name: dataset[name] for name in names if rows in dataset[name].dims}
    return {
        name: _from_data_array(each.transpose(rows, ...)) if each.ndim < 3 else each
        for name, each in variables.items()
    }
