"""From column labels, or a column of times, to numbers on an axis."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.exceptions import DataError

# Dates count days since 1970-01-01, and clock times and durations count hours.
Axis = Literal["number", "date", "hours"]

_NUMBERED = re.compile(
    r"(?P<prefix>.*?)(?P<sign>[-−+]?)(?P<number>(?:(?<![^\W_])(?<!\.)\.)?\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?)"
    r"(?P<unit>\s*(?:[^\W\d_]|[(\[%°/_])(?:\D|(?<=[-^/])\d)*)?",
    re.DOTALL,
)
_MONTH = (
    "(?i:jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
# This only tells a time from a number; pandas then reads it.
_TIMED = re.compile(
    r"(?P<prefix>\D*?)(?P<time>\d{1,4}[-/.]\d\d?[-/.]\d{2,4}.*|\d\d?:\d\d.*"
    rf"|(19|20)\d\d(-[01]\d|[01]\d[0-3]\d)|\d\d?[- ]{_MONTH}[- ]\d\d.*"
    rf"|(?<![A-Za-z]){_MONTH}[- ](\d\d?,? )?(19|20)\d\d)"
)
_CLOCK = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")
# Enough for the labels of the curves of several models, which come again with every prediction.
REMEMBERED = 64
_DAY = 86_400_000_000  # microseconds


def stem(label: object) -> str | None:
    """Return what stands before a label's number or time, as ``nir`` in ``nir_900``, or None."""
    if not isinstance(label, str):
        positions = (int, float, np.number, dt.date, dt.time, dt.timedelta, pd.Period, pd.Interval)
        return "" if isinstance(label, positions) else None
    match = _TIMED.fullmatch(label.strip()) or _NUMBERED.fullmatch(label.strip())
    return match["prefix"].rstrip(" _.:=@([") if match else None


def separator_hint(labels: Any) -> str:
    """Return a sentence for an error, if these column labels are several run together."""
    marks = "[;\t|]|,.*,|( .*){4}" if len(labels) == 1 else "[;\t].*\\d"
    wrong = any(isinstance(label, str) and re.search(marks, label) for label in labels[:3])
    return " The file seems to have been read with the wrong separator: pass sep=." if wrong else ""


def read_axis(labels: Any, name: str) -> tuple[Floats, Axis]:
    """Return the position of each label, in the order given, and the kind of their axis."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fiu":
        return labels.astype(float), "number"
    index = labels.infer_objects() if isinstance(labels, pd.Series) else labels
    index = index if isinstance(index, pd.Index) else pd.Index(index)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(list(index))
    if isinstance(index, pd.MultiIndex):
        raise _not_a_position(str(index[0]), name)
    if isinstance(index, pd.IntervalIndex):
        index = index.mid
    if index.hasnans:
        raise DataError(f"The grid of {name!r} has a missing label. Give every point its position.")
    kind = index.inferred_type
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return index.to_numpy(dtype=float), "number"
    if isinstance(index, pd.PeriodIndex):
        return _read_dates(index.to_timestamp())
    if kind in ("datetime64", "datetime", "date"):
        return _read_dates(index)
    if kind in ("timedelta64", "timedelta"):
        return _hours(index), "hours"
    if index.is_unique:
        points, axis = _read_text(tuple(map(str, index.tolist())), name)
        return points.copy(), axis
    codes, distinct = pd.factorize(index)
    points, axis = _read_text(tuple(map(str, distinct.tolist())), name)
    return points[codes], axis


def are_positions(*labels: Any) -> bool:
    """Whether each of these can be read as positions, all on one kind of axis."""
    try:
        return len({read_axis(each, "")[1] for each in labels}) == 1
    except DataError:
        return False


def show_axis(points: Floats, axis: Axis) -> pd.Index:
    """Return positions as users know them: dates as dates, and the others as numbers."""
    if axis == "date":
        days, share = np.divmod(points, 1)
        microseconds = days.astype(np.int64) * _DAY + np.round(share * _DAY).astype(np.int64)
        return pd.DatetimeIndex(microseconds.astype("datetime64[us]"))
    return pd.Index(points)


def _read_dates(dates: Any) -> tuple[Floats, Axis]:
    dates = pd.to_datetime(dates, utc=True)
    if dates.nanosecond.any():  # finer than a count of days since 1970 can hold
        return _hours(dates - dates.min().normalize()), "hours"
    days, rest = np.divmod(dates.as_unit("us").asi8, _DAY)
    return days + rest / _DAY, "date"


def _hours(durations: Any) -> Floats:
    return np.asarray(pd.to_timedelta(durations) / pd.Timedelta(hours=1), dtype=float)


@lru_cache(REMEMBERED)
def _read_text(given: tuple[str, ...], name: str) -> tuple[Floats, Axis]:
    labels = [label.strip() for label in given]
    timed = list(filter(None, map(_TIMED.fullmatch, labels)))
    if len(timed) == len(labels) and len({match["prefix"] for match in timed}) == 1:
        return _read_times([match["time"] for match in timed], name)
    if labels[0].isalpha():
        months = pd.to_datetime([label[:3] for label in labels], format="%b", errors="coerce")
        if not months.hasnans:
            return months.month.to_numpy(dtype=float), "number"
    return _read_numbers(labels, name), "number"


def _read_times(labels: list[str], name: str) -> tuple[Floats, Axis]:
    def parse(texts: list[str], dayfirst: bool = False) -> pd.DatetimeIndex:
        return pd.to_datetime(texts, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)

    if all(_CLOCK.fullmatch(label) for label in labels):
        durations = [label + ":00" * (label.count(":") == 1) for label in labels]
        return _within_a_day(_hours(durations), labels, name), "hours"
    if _CLOCK.match(labels[0]):
        clock = parse([f"1970-01-01 {label}" for label in labels])
        if not clock.hasnans:
            return _within_a_day(_hours(clock - clock.normalize()), labels, name), "hours"
    readings = [parse(labels)]
    leading = [re.match(r"(\d\d?)[-/.]\d", label) for label in labels]
    if all(leading):
        # pandas swaps the day and the month of a date that has no other reading; all must agree.
        first_numbers = [int(match[1]) for match in leading if match]
        month_first, day_first = readings[0], parse(labels, dayfirst=True)
        readings = []
        if (month_first.month == first_numbers).all():
            readings.append(month_first)
        if (day_first.day == first_numbers).all():
            readings.append(day_first)
    readings = [dates for dates in readings if not dates.hasnans]
    if not readings or not readings[0].equals(readings[-1]):
        cause = "could have the day or the month first" if readings else "are not all valid"
        raise DataError(
            f"The dates of {name!r}, such as {labels[-1]!r}, {cause}. "
            "Convert them with pandas.to_datetime(..., format=...)."
        )
    return _read_dates(readings[0])


def _within_a_day(hours: Floats, labels: list[str], name: str) -> Floats:
    steps = np.diff(hours)
    if (steps < 0).sum() == 1 and steps.min() < -12 and hours[-1] < hours[0] and len(steps) > 1:
        raise DataError(
            f"The times of {name!r} seem to pass midnight, after {labels[steps.argmin()]!r}. "
            "Label them with dates, or pass grid= with the hours since the start."
        )
    return hours


def _read_numbers(labels: list[str], name: str) -> Floats:
    matches = []
    hint = separator_hint(labels)
    if hint:
        raise DataError(f"The label {labels[0]!r:.60} of {name!r} is no grid position.{hint}")
    for label in labels:
        match = _NUMBERED.fullmatch(label)
        if not match or len(re.findall("[.,]", match["number"])) > 1:
            raise _not_a_position(label, name)
        matches.append(match)
    patterns = [(match["prefix"], (match["unit"] or "").strip()) for match in matches]
    usual = max(set(patterns), key=lambda pattern: (patterns.count(pattern), pattern))
    for label, pattern in zip(labels, patterns, strict=True):
        if pattern != usual:
            raise _not_a_position(label, name)

    numbers = [match["number"] for match in matches]
    with_comma = [number for number in numbers if "," in number]
    if with_comma and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", number) for number in with_comma):
        raise DataError(
            f"In the label {with_comma[0]!r} of {name!r} the comma could mark decimals or "
            "thousands. Rename the columns, or pass grid=."
        )
    points = np.array([float(number.replace(",", ".")) for number in numbers])
    _refuse_renamed_repeats(labels, points, name)
    negative = np.array([match["sign"] in ("-", "−") for match in matches])
    is_separator = negative.all() and usual[0][-1:].isalnum()  # as in nir-900
    return points if is_separator else np.where(negative, -points, points)


def _refuse_renamed_repeats(labels: Sequence[str], points: Floats, name: str) -> None:
    """pandas reads a second column ``900`` as ``900.1``, which must not pass for a position."""
    if len(points) > 2 and np.median(np.diff(np.sort(points))) > 0.5:
        for label in sorted(set(labels) & {f"{label}.1" for label in labels}):
            raise DataError(
                f"The grid of {name!r} has both {label[:-2]!r} and {label!r}, which is how pandas "
                "renames a repeated column, as where two detectors overlap. Remove the repeat, or "
                "pass grid= if both are real."
            )


def _not_a_position(label: str, name: str) -> DataError:
    return DataError(
        f"The label {label!r} of {name!r} is not a grid position like the others. Remove it, "
        "or a repeat of another column, from the curve; or pass grid=."
    )
