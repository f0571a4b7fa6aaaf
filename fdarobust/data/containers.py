"""The one place that knows where each kind of container keeps its labels.

Tables and labelled arrays of other libraries become pandas objects here, labels and all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.exceptions import DataError

# Index names: of rows or columns that came without labels, and of rows whose curves bear names.
UNLABELLED = "<position>"
NAMED = "<sample name>"

_FAMILIAR = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, list, tuple, dict)


def is_scikit_fda(value: Any) -> bool:
    return _is_from("skfda", value)


def as_pandas(value: Any) -> Any:
    """A table or column of xarray, polars, pyarrow and the like in pandas; all else as it is."""
    if isinstance(value, np.ndarray):
        named = value.dtype.names is not None and value.ndim == 1
        return pd.DataFrame(value, index=unlabelled(len(value))) if named else value
    if value is None or isinstance(value, _FAMILIAR) or np.isscalar(value) or is_scikit_fda(value):
        return value
    if _is_from("xarray", value):
        return _from_dataset(value) if isinstance(value, Mapping) else _from_data_array(value)
    return value if isinstance(value, Mapping) else _through_narwhals(value)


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
    """Of several levels, the one that runs along the curve."""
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
    """Decided without importing the package, which can take seconds."""
    return any(kind.__module__.startswith(f"{package}.") for kind in type(value).__mro__)


def _through_narwhals(value: Any) -> Any:
    import narwhals as nw

    found = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()

    def plain(column: Any) -> Any:
        if column.dtype == nw.Enum:
            return pd.Categorical(column.to_list(), column.dtype.categories)
        values = column.to_numpy()
        return values if values.ndim == 1 else list(values)

    if isinstance(found, nw.Series):
        return pd.Series(plain(found), unlabelled(len(found)), name=found.name or None)
    if isinstance(found, nw.DataFrame):
        columns = {column.name: plain(column) for column in found.iter_columns()}
        return pd.DataFrame(columns, unlabelled(len(found)))
    return value


def _from_data_array(array: Any) -> Any:
    axes = [_coordinate(array, dim) for dim in array.dims]
    if array.ndim == 1:
        return pd.Series(array.to_numpy(), axes[0], name=array.name)
    if array.ndim == 2:
        return pd.DataFrame(array.to_numpy(), *axes, copy=False)
    if array.ndim == 0:
        return array.item()
    raise DataError(
        f"An xarray variable has the dimensions {array.dims}, but curves have two: samples and "
        "positions. Select one of the others, or pass each as a curve of its own."
    )


def _coordinate(array: Any, dim: Any) -> pd.Index:
    if dim in array.indexes:
        return array.indexes[dim]
    along = [each for each in array.coords.values() if each.dims == (dim,)]
    distinct = [index for each in along if (index := each.to_index()).is_unique]
    if len(distinct) > 1:
        raise DataError(
            f"The dimension {dim!r} has the coordinates {[index.name for index in distinct]} and "
            "no index. Choose one with swap_dims."
        )
    return distinct[0] if distinct else unlabelled(array.sizes[dim])


def _from_dataset(data: Any) -> dict[Any, Any]:
    """The rows run along the dimension that most of the variables have."""
    dims = [dim for each in data.data_vars.values() for dim in each.dims]
    rows = max(dims, key=dims.count, default=None)
    variables = {**data.data_vars, **{k: v for k, v in data.coords.items() if k not in data.dims}}
    return {
        name: _from_data_array(each.transpose(rows, ...)) if each.ndim < 3 else each
        for name, each in variables.items()
        if rows in each.dims
    }
