"""Tables and columns of pyarrow, polars and their like, as the pandas ones with the same content.

pyarrow converts its own tables. The others are read through narwhals, column by column, because
their own conversions need pyarrow, which their users may not have.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# From here on, neighbouring whole numbers are the same float.
EXACT_INTEGERS = 2**53
# What pyarrow calls the column in which it stores a level of a pandas index that has no name.
_STORED_INDEX = re.compile(r"__index_level_\d+__")
_CONVERSION = {"integer_object_nulls": True, "date_as_object": False, "maps_as_pydicts": "strict"}


def from_pyarrow(value: Any) -> Any:
    """Convert a table, record batch or array. Any other object is returned as it is."""
    import pyarrow as pa

    if isinstance(value, (pa.Array, pa.ChunkedArray)):
        return _floats_if_exact(_with_nulls_as_codes(value).to_pandas(**_CONVERSION))
    if not isinstance(value, (pa.Table, pa.RecordBatch)):
        return value
    table = pa.table(value)
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(place, field.name, _with_nulls_as_codes(table[place]))
    # A table made from pandas has notes on its types, which go stale when a column is changed.
    # They are needed only for its index, and for several levels of column labels.
    notes = value.schema.pandas_metadata or {}
    has_levels = len(notes.get("column_indexes", ())) > 1
    frame = table.to_pandas(ignore_metadata=not has_levels, **_CONVERSION)
    for place in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
        frame.isetitem(place, _floats_if_exact(frame.iloc[:, place]))
    return frame if has_levels else _with_stored_index(frame, notes.get("index_columns", ()))


def _with_nulls_as_codes(column: Any) -> Any:
    """A dictionary may list null among its values, which pandas' categories may not."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(column.type):
        return column
    whole = pa.chunked_array(column if isinstance(column, pa.ChunkedArray) else [column])
    if not any(chunk.dictionary.null_count for chunk in whole.chunks):
        return column
    levels = pa.concat_arrays([chunk.dictionary for chunk in whole.chunks]).drop_null().unique()
    codes = pc.index_in(whole.cast(levels.type), levels).combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=column.type.ordered)


def from_arrow_backed(column: pd.Series) -> pd.Series:
    """Give a pandas column with an ``ArrowDtype`` the ordinary pandas type of its content."""
    import pyarrow as pa

    converted = from_pyarrow(pa.array(column.array))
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


def _with_stored_index(frame: pd.DataFrame, noted: Sequence[Any] = ()) -> pd.DataFrame:
    """Restore a pandas index that was stored as columns, or as a range in the table's notes.

    Its nameless levels are known without notes, as when polars reads pandas' Parquet file.
    """
    nameless = [label for label in frame.columns if _STORED_INDEX.fullmatch(str(label))]
    levels = [label for label in noted if isinstance(label, str) and label in frame] or nameless
    if levels:
        names = [None if label in nameless else label for label in levels]
        return frame.set_index(levels).rename_axis(names)
    for note in noted:
        if isinstance(note, dict):
            index = pd.RangeIndex(note["start"], note["stop"], note["step"], name=note["name"])
            if len(index) == len(frame) and index.name not in frame:
                return frame.set_axis(index)
    return frame
