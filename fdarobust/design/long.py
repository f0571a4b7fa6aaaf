"""Curves from a table with a row per measurement."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust.design.columns import as_numbers
from fdarobust.design.curves import make_trace
from fdarobust.design.labels import read_axis
from fdarobust.design.table import Table
from fdarobust.exceptions import DataError


def curves_from_long(table: pd.DataFrame, id: str, time: str, value: str) -> pd.Series:
    """Turn a long table into a curve variable.

    Parameters
    ----------
    table : DataFrame
        A row per measurement, in any order.
    id, time, value : str
        The columns that hold the sample, the position on the curve (a number, date or time) and
        the measurement. Samples need not share their times.

    Returns
    -------
    Series
        A curve per sample, indexed by ``id``. Assign it to a column of a table with that index,
        or put it in the mapping of variables.
    """
    ids, times, values = (Table(table).require(name) for name in (id, time, value))
    if ids.isna().any():
        raise DataError(f"{id!r} is missing in row {ids.index[ids.isna()][0]}. Fill or drop it.")
    numbers = as_numbers(values, value)
    seen = ~np.isnan(numbers)
    codes, samples = pd.factorize(ids)
    points, axis = read_axis(times[seen], time)
    order = np.argsort(codes[seen], kind="stable")
    cuts = np.cumsum(np.bincount(codes[seen], minlength=len(samples)))[:-1]
    parts = zip(
        samples, np.split(points[order], cuts), np.split(numbers[seen][order], cuts), strict=True
    )
    traces = [make_trace(t, v, axis, f"{value} ({id} {sample})") for sample, t, v in parts]
    return pd.Series(traces, index=pd.Index(samples, name=id), name=value, dtype=object)
