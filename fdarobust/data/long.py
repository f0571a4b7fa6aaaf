"""Curves from a table with a row per measurement."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fdarobust.data.columns import as_numbers
from fdarobust.data.curves import make_trace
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
        or put it in the mapping of variables.
    """
    found, keys = Table(table), [id] if isinstance(id, str) else list(id)
    times, numbers = found.require(time), as_numbers(found.require(value), value)
    ids, seen = pd.DataFrame({key: found.require(key).array for key in keys}), ~np.isnan(numbers)
    if not seen.any():
        raise DataError(f"The table has no values in {value!r}. Check how it was read.")
    for name, column in (*ids.items(), (time, times)):
        if (lacking := np.flatnonzero(column.isna().to_numpy() & seen)).size:
            raise DataError(
                f"{name!r} is missing in row {times.index[lacking[0]]}. Fill or drop it."
            )
    labels = (
        pd.MultiIndex.from_frame(ids)
        if len(keys) > 1
        else pd.Index(ids[keys[0]].array, name=keys[0])
    )
    samples = labels.dropna().unique()
    codes = samples.get_indexer(labels)
    points, axis = read_axis(times[seen], time)
    order = np.argsort(codes[seen], kind="stable")
    cuts = np.cumsum(np.bincount(codes[seen], minlength=len(samples)))[:-1]
    parts = zip(
        samples, np.split(points[order], cuts), np.split(numbers[seen][order], cuts), strict=True
    )
    traces = [make_trace(t, v, axis, f"{value} ({id} {sample})") for sample, t, v in parts]
    return pd.Series(traces, index=samples, name=value, dtype=object)
