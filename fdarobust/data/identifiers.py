"""The ids of subjects and samples, which are the same ids in whatever type they come.

The number 7, the float 7.0 and the text "7" are one id, as are a date and its time stamp. Two
texts that differ are two ids, even if they spell one number, as "1.1" and "1.10" do.
"""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fdarobust._typing import Ints
from fdarobust.data.columns import loose_spelling, refuse_rounded, refuse_variant_spellings
from fdarobust.exceptions import DataError

PlainId = str | int | float

_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d{1,3})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def number_ids(column: pd.Series, name: str) -> tuple[Ints, pd.Index]:
    """Number the distinct ids in order of appearance, as ``pandas.factorize`` does.

    Returns each row's number, which is -1 where the id is missing, and the ids as they were given.
    """
    codes, distinct = _factorize(column)
    spellings = pd.Series([str(each) for each in plain_ids(distinct, name)], dtype=object)
    is_text = column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
    if is_text:
        refuse_variant_spellings(spellings, name)
    blank = np.flatnonzero([not spelling.strip() for spelling in spellings])
    if blank.size:
        raise DataError(
            f"{name!r} is blank in row {column.index[codes == blank[0]][0]}, and blank ids would "
            "all count as one. Fill it in, or set it to NaN to mark it as missing."
        )
    # Values such as 7 and "7" now merge. The -1 at the end is where a missing id's -1 points.
    numbers = np.append(pd.factorize(spellings)[0], -1)
    return numbers[codes], distinct[~spellings.duplicated().to_numpy()]


def _factorize(ids: pd.Series | pd.Index) -> tuple[Ints, pd.Index]:
    """Do as ``pandas.factorize``, also for the dictionaries in a column of structs."""
    column = pd.Series(ids.array, dtype=ids.dtype)
    if column.dtype == object and infer_dtype(column) == "mixed":
        column = column.map(lambda cell: tuple(cell.values()) if isinstance(cell, dict) else cell)
    return pd.factorize(column)


def find_ids(known: Sequence[PlainId], wanted: pd.Series | pd.Index, name: str) -> Ints:
    """Return the position of each wanted id among the known ones, or -1 if it is new or missing."""
    by_spelling = {str(each): place for place, each in enumerate(known)}
    by_meaning, by_loose_spelling = defaultdict(list), {}
    for place, each in enumerate(known):
        by_meaning[meaning(each)].append(place)
        by_loose_spelling[loose_spelling(str(each))] = each
    spelling_counts = isinstance(wanted.dtype, pd.CategoricalDtype)

    def position(given: PlainId) -> int:
        if str(given) in by_spelling:
            return by_spelling[str(given)]
        alike = by_meaning.get(meaning(given), [])
        if isinstance(given, str) and _NUMBER.fullmatch(given):
            alike = [place for place in alike if not isinstance(known[place], str)]
        if len(alike) > 1:
            raise DataError(
                f"{name!r} has the id {given!r}, which could be {known[alike[0]]!r} or "
                f"{known[alike[1]]!r}. Read the column as text."
            )
        if alike:
            return alike[0]
        similar = by_loose_spelling.get(loose_spelling(str(given)))
        if similar is not None and not spelling_counts:
            raise DataError(
                f"{name!r} has the new id {given!a}, which looks like {similar!a}. Spell them "
                "alike or, if they differ, give the column the category dtype."
            )
        return -1

    codes, distinct = _factorize(wanted)
    positions = [position(each) for each in plain_ids(distinct, name)]
    return np.array([*positions, -1])[codes]


def plain_ids(ids: pd.Series | pd.Index, name: str) -> list[PlainId]:
    """Return ids, none of them missing, as the numbers or texts that a model file can hold."""
    refuse_rounded(ids, name)
    # NumPy's own scalars remember that a float had single precision.
    values: Iterable[Any] = np.asarray(ids) if ids.dtype.kind == "f" else ids
    return [_plain(value) for value in values]


def _plain(value: Any) -> PlainId:
    if isinstance(value, (str, bool, np.bool_)):
        return str(value)
    if isinstance(value, (dt.date, np.datetime64)):
        return _date_text(pd.Timestamp(value))
    if isinstance(value, (dt.timedelta, np.timedelta64)):
        return str(pd.Timedelta(value))
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, (float, np.floating, Decimal)) and np.isfinite(float(value)):
        return int(value) if value == int(value) else float(str(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, tuple):
        return str(tuple(_plain(part) for part in value))
    return str(value)


def _date_text(stamp: pd.Timestamp) -> str:
    if stamp.tz is not None:
        return str(stamp.tz_convert("UTC"))
    return str(stamp).removesuffix(" 00:00:00")


def meaning(label: Any) -> Any:
    """Return the number or date that a text spells, in one exact form. All else stays as it is."""
    if not isinstance(label, str):
        return label
    if _NUMBER.fullmatch(label):
        return _plain(Decimal(label))
    if _ISO_DATE.fullmatch(label):
        with suppress(ValueError):
            return _date_text(pd.Timestamp(label))
    return label


def in_natural_order(ids: pd.Index) -> bool:
    """Whether the ids ascend as a person would count them, with "s9" before "s10"."""

    def sort_key(label: Any) -> list[Any]:
        pieces = re.split(r"(\d+)", str(label))
        return [int(piece) if piece.isdecimal() else piece for piece in pieces]

    if ids.dtype.kind in "iufmM":
        return bool(ids.is_monotonic_increasing)
    keys = [sort_key(label) for label in ids]
    return keys == sorted(keys)
