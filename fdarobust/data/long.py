"""Curves from a table with a row per measurement."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fdarobust.data.columns import as_numbers, as_series
from fdarobust.data.curves import make_trace
from fdarobust.data.identifiers import number_ids
from fdarobust.data.labels import read_axis
from fdarobust.data.table import Table
from fdarobust.exceptions import DataError


def curves_from_long(
    table: pd.DataFrame, id: str | Sequence[str], time: str, value: str
) -> pd.Series:
    """Turn a long table into a curve variable.

    Parameters
    ----------
    table : DataFrame
        A row per measurement, in any order.
    id, time, value : str
        The columns that hold the sample, the position on the curve (a number, date or time) and
        the measurement. Samples need not share their times, and ``id`` may list several columns.

    Returns
    -------
    Series
        A curve per sample, indexed by ``id``. Assign it to a column of a table with that index,
        or put it in a mapping of variables that have that index or a column named as ``id``.
    """
    found, keys = Table(table), [id] if isinstance(id, str) else list(id)
    columns = {name: as_series(found.require(name), name) for name in (*keys, time, value)}
    times, numbers = columns[time], as_numbers(columns[value], value)
    ids = pd.DataFrame({key: _spelt_alike(columns[key], key) for key in keys})
    seen = ~np.isnan(numbers)
    if not seen.any():
        raise DataError(f"The table has no values in {value!r}. Check how it was read.")
    for name, column in (*ids.items(), (time, times)):
        lacking = np.flatnonzero(column.isna().to_numpy() & seen)
        if lacking.size:
            raise DataError(
                f"{name!r} is missing in row {times.index[lacking[0]]}. Fill or drop it."
            )
    # A row without an id has no value either, and belongs to no sample.
    identified = ids.notna().all(axis=1).to_numpy()
    labels = ids.set_index(keys).index
    samples = labels[identified].unique()
    codes = samples.get_indexer(labels)
    points, axis = read_axis(times[seen], time)
    order = np.argsort(codes[seen], kind="stable")
    cuts = np.cumsum(np.bincount(codes[seen], minlength=len(samples)))[:-1]
    parts = zip(
        samples, np.split(points[order], cuts), np.split(numbers[seen][order], cuts), strict=True
    )
    traces = [make_trace(t, v, axis, f"{value} ({id} {sample})") for sample, t, v in parts]
    return pd.Series(traces, index=samples, name=value, dtype=object)


def _spelt_alike(column: pd.Series, name: str) -> pd.Series:
    """Return the ids with each in the type that it first came in, such as 7 for a later "7"."""
    codes, distinct = number_ids(column, name)
    if len(distinct) == column.nunique():
        return column.reset_index(drop=True)
    return pd.Series(distinct.array.take(codes, allow_fill=True))
