"""From column labels, or a column of times, to numbers on an axis."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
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
_TIMED = re.compile(
    r"(?P<prefix>\D*?)(?P<time>\d{1,4}[-/.]\d\d?[-/.]\d{2,4}.*|\d\d?:\d\d.*"
    r"|(19|20)\d\d(-[01]\d|[01]\d[0-3]\d)|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4})"
)
_CLOCK = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")
_DAY_FORMATS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%d{0}%m{0}%y", "%m{0}%d{0}%y")


def stem(label: object) -> str | None:
    """What a label has before its number or time: ``nir`` for ``nir_900``; None without one."""
    if not isinstance(label, str):
        positions = (int, float, np.number, dt.date, dt.time, dt.timedelta, pd.Period)
        return "" if isinstance(label, positions) else None
    match = _TIMED.fullmatch(label.strip()) or _NUMBERED.fullmatch(label.strip())
    return match["prefix"].rstrip(" _.:=@([") if match else None


def read_axis(labels: Any, name: str) -> tuple[Floats, Axis]:
    """The position of each label, in the order given."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fiu":
        return labels.astype(float), "number"
    index = pd.Index(labels.infer_objects() if isinstance(labels, pd.Series) else labels)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(list(index))
    if index.hasnans:
        raise DataError(f"The grid of {name!r} has a missing label. Give every point its position.")
    kind = index.inferred_type
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return index.to_numpy(dtype=float), "number"
    if isinstance(index, pd.PeriodIndex):
        return _days(index.to_timestamp()), "date"
    if kind in ("datetime64", "datetime", "date"):
        return _days(index), "date"
    if kind in ("timedelta64", "timedelta"):
        return _hours(index), "hours"
    codes, distinct = pd.factorize(index)
    points, axis = _read_text([str(label).strip() for label in distinct], name)
    return points[codes], axis


def show_axis(points: Floats, axis: Axis) -> pd.Index:
    """Positions as users know them."""
    if axis == "date":
        return pd.to_datetime(np.round(points * 86_400_000), unit="ms")
    return pd.Index(points)


def _days(dates: Any) -> Floats:
    since = pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(since / pd.Timedelta(days=1), dtype=float)


def _hours(durations: Any) -> Floats:
    return np.asarray(pd.to_timedelta(durations) / pd.Timedelta(hours=1), dtype=float)


def _read_text(labels: list[str], name: str) -> tuple[Floats, Axis]:
    timed = [match for label in labels if (match := _TIMED.fullmatch(label))]
    if len(timed) == len(labels) and len({match["prefix"] for match in timed}) == 1:
        return _read_times([match["time"] for match in timed], name)
    if labels[0].isalpha():
        months = pd.to_datetime([label[:3] for label in labels], format="%b", errors="coerce")
        if not months.hasnans:
            return months.month.to_numpy(dtype=float), "number"
    return _read_numbers(labels, name), "number"


def _read_times(labels: list[str], name: str) -> tuple[Floats, Axis]:
    twelve_hour = pd.to_datetime(labels, format="%I:%M %p", errors="coerce")
    if not twelve_hour.hasnans:
        labels = list(twelve_hour.strftime("%H:%M"))
    if all(_CLOCK.fullmatch(label) for label in labels):
        hours = _hours([label + ":00" * (label.count(":") == 1) for label in labels])
        steps = np.diff(hours)
        if (steps < 0).sum() == 1 and steps.min() < -12 and hours[-1] < hours[0] and len(steps) > 1:
            raise DataError(
                f"The times of {name!r} seem to pass midnight, after {labels[steps.argmin()]!r}. "
                "Label them with dates, or pass grid= with the hours since the start."
            )
        return hours, "hours"
    formats = [
        day.format(mark) + clock
        for day in _DAY_FORMATS
        for mark in set(labels[0]) & set("/.-")
        for clock in ("", " %H:%M", " %H:%M:%S")
    ]
    if re.match(r"\d{4}", labels[0]):
        formats = ["ISO8601"]
    elif re.search("[A-Za-z]{3}", labels[0]):
        formats = ["mixed"]
    parsed = (pd.to_datetime(labels, format=each, errors="coerce", utc=True) for each in formats)
    readings = {tuple(_days(dates)) for dates in parsed if not dates.hasnans}
    if len(readings) != 1:
        cause = "could have the day or the month first" if readings else "are not all valid"
        raise DataError(
            f"The dates of {name!r}, such as {labels[-1]!r}, {cause}. "
            "Convert them with pandas.to_datetime(..., format=...)."
        )
    return np.array(readings.pop()), "date"


def _read_numbers(labels: list[str], name: str) -> Floats:
    matches = []
    for label in labels:
        if (
            not (match := _NUMBERED.fullmatch(label))
            or len(re.findall("[.,]", match["number"])) > 1
        ):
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
                "renames a repeated column. Remove the repeat, or pass grid= if both are real."
            )


def _not_a_position(label: str, name: str) -> DataError:
    return DataError(
        f"The label {label!r} of {name!r} is not a grid position like the others. Remove it, "
        "or a repeat of another column, from the curve; or pass grid=."
    )
