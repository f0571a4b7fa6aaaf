"""Tables and columns of pyarrow, polars and their like, as the pandas ones with the same content.

pyarrow converts its own tables. The others are read through narwhals, column by column, because
their own conversions need pyarrow, which their users may not have.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

# From here on, neighbouring whole numbers are the same float.
EXACT_INTEGERS = 2**53
# What pyarrow calls the column in which it stores a level of a pandas index that has no name.
_STORED_INDEX = re.compile(r"__index_level_\d+__")


def from_pyarrow(value: Any) -> Any:
    """Convert a table, record batch or array. Any other object is returned as it is."""
    if not hasattr(value, "to_pandas"):
        return value
    converted = value.to_pandas(integer_object_nulls=True, date_as_object=False)
    if isinstance(converted, pd.Series):
        return _floats_if_exact(converted)
    for place in np.flatnonzero(converted.dtypes == np.dtype(object)):
        converted.isetitem(place, _floats_if_exact(converted.iloc[:, place]))
    return _with_stored_index(converted)


def from_arrow_backed(column: pd.Series) -> pd.Series:
    """Give a pandas column with an ``ArrowDtype`` the ordinary pandas type of its content."""
    import pyarrow

    converted = from_pyarrow(pyarrow.array(column.array))
    return converted.set_axis(column.index).rename(column.name)


def from_narwhals(value: Any) -> Any:
    """Convert a table or column that narwhals knows. Any other object is returned as it is."""
    import narwhals as nw

    found = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if not isinstance(found, (nw.Series, nw.DataFrame)):
        return value
    if found.implementation.is_pyarrow():  # as a database query is once it has been collected
        return from_pyarrow(found.to_native())
    if isinstance(found, nw.Series):
        return pd.Series(_values(found), name=found.name or None)
    columns = {column.name: _values(column) for column in found.iter_columns()}
    return _with_stored_index(pd.DataFrame(columns, pd.RangeIndex(len(found))))


def _values(column: Any) -> Any:
    """Return a narwhals column's values. ``to_numpy`` alone would lose something of most types."""
    import narwhals as nw

    dtype = column.dtype
    if dtype == nw.Enum:
        return pd.Categorical(column.to_list(), dtype.categories, ordered=True)
    if dtype == nw.Categorical:
        # polars compares these alphabetically; the order in which it stores them is an accident.
        return pd.Categorical(column.to_list())
    if dtype == nw.Datetime and dtype.time_zone is not None:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    if dtype == nw.Struct:
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and (column.null_count() or dtype in (nw.Int128, nw.UInt128)):
        return _floats_if_exact(pd.Series(column.to_list(), dtype=object))
    values = column.to_numpy()
    return values if values.ndim == 1 else list(values)


def _floats_if_exact(column: pd.Series) -> pd.Series:
    """Turn Python integers with gaps into floats, as pandas does, unless that would round them."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "integer":
        floats = column.astype(float)
        if floats.abs().max() < EXACT_INTEGERS:
            return floats
    return column


def _with_stored_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Restore an index that has become a column, as when polars reads pandas' Parquet file."""
    stored = [label for label in frame.columns if _STORED_INDEX.fullmatch(str(label))]
    if not stored:
        return frame
    return frame.set_index(stored).rename_axis([None] * len(stored))
