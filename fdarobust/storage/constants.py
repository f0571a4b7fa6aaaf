"""The constants of a formula as plain data, with their labels and types.

Text, numbers and None stand for themselves. Anything else is a list: its kind, then its parts.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fdarobust.exceptions import ModelFileError


class _Kind(NamedTuple):
    holds: Callable[[Any], bool]
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _is(*types: type) -> Callable[[Any], bool]:
    """Exactly: a subclass may behave in ways that the file would lose."""
    return lambda value: type(value) in types


def _zone(time: Any) -> str | None:
    """A zone's name, if it has one; a fixed offset is part of the time's text."""
    return getattr(time.tzinfo, "key", getattr(time.tzinfo, "zone", None))


def _stamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _objects(shape: tuple[int, ...], items: list[Any]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _cells(labelled: Any) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _frame(columns: pd.Index, index: pd.Index, *cells: Any) -> pd.DataFrame:
    series = {place: pd.Series(each, dtype=each.dtype) for place, each in enumerate(cells)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(columns, axis=1)


def _is_pandas(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and type(value).__module__.startswith("pandas")


# The first kind that holds a value is its kind.
_KINDS = {
    "list": _Kind(_is(list), list, lambda *items: list(items)),
    "tuple": _Kind(_is(tuple), list, lambda *items: items),
    "set": _Kind(_is(set, frozenset), lambda x: sorted(x, key=repr), lambda *items: set(items)),
    "mapping": _Kind(_is(dict), lambda x: x.items(), lambda *pairs: dict(pairs)),
    "range": _Kind(_is(range), lambda x: (x.start, x.stop, x.step), range),
    "missing": _Kind(lambda x: x is pd.NA, lambda x: (), lambda: pd.NA),
    "missing time": _Kind(lambda x: x is pd.NaT, lambda x: (), lambda: pd.NaT),
    "date": _Kind(_is(dt.date), lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time of day": _Kind(_is(dt.time), lambda x: [x.isoformat()], dt.time.fromisoformat),
    "moment": _Kind(_is(pd.Timestamp, dt.datetime), lambda x: (x.isoformat(), _zone(x)), _stamp),
    "duration": _Kind(
        _is(pd.Timedelta, dt.timedelta), lambda x: [pd.Timedelta(x).asm8], pd.Timedelta
    ),
    "period": _Kind(
        _is(pd.Period), lambda x: (x.ordinal, x.freqstr), lambda n, f: pd.Period(ordinal=n, freq=f)
    ),
    "interval": _Kind(_is(pd.Interval), lambda x: (x.left, x.right, x.closed), pd.Interval),
    "scalar": _Kind(
        lambda x: isinstance(x, np.generic) or (type(x) is np.ndarray and x.ndim == 0),
        lambda x: [np.reshape(x, 1)],
        lambda array: array[0],
    ),
    "objects": _Kind(_is(np.ndarray), lambda x: (x.shape, list(x.flat)), _objects),
    "categories": _Kind(
        _is(pd.Categorical), lambda x: (x.codes, x.categories, x.ordered), pd.Categorical.from_codes
    ),
    "column": _Kind(
        lambda x: _is_pandas(x, pd.api.extensions.ExtensionArray),
        lambda x: (list(x), str(x.dtype)),
        pd.array,
    ),
    "positions": _Kind(
        _is(pd.RangeIndex),
        lambda x: (range(x.start, x.stop, x.step), x.name),
        pd.RangeIndex.from_range,
    ),
    "nested labels": _Kind(
        _is(pd.MultiIndex),
        lambda x: (list(x.levels), list(x.codes), list(x.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "labels": _Kind(
        lambda x: _is_pandas(x, pd.Index),
        lambda x: (_cells(x), x.name),
        lambda cells, name: pd.Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False),
    ),
    "series": _Kind(
        _is(pd.Series),
        lambda x: (_cells(x), x.index, x.name),
        lambda cells, index, name: pd.Series(cells, index, cells.dtype, name),
    ),
    "table": _Kind(
        _is(pd.DataFrame),
        lambda x: (x.columns, x.index, *(_cells(c) for _, c in x.items())),
        _frame,
    ),
}


def encode(value: Any) -> Any:
    if _stands_for_itself(value):
        return value
    for name, kind in _KINDS.items():
        if kind.holds(value):
            return [name, *map(encode, kind.parts(value))]
    raise ModelFileError(
        f"The formula relies on a {type(value).__name__}, which a model file cannot hold. "
        "Use numbers, text, dates, arrays or pandas objects, or compute the column beforehand."
    )


def decode(data: Any) -> Any:
    if _stands_for_itself(data):
        return data
    name, *parts = data
    return _KINDS[name].build(*map(decode, parts))


def _stands_for_itself(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.ndim > 0 and value.dtype.kind in "biufcmMSU"
    return value is None or type(value) in (str, bool, int, float)
