"""How a covariate was read at the fit, so that new rows are read alike, however few they are."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fdarobust._typing import Floats, Ints
from fdarobust.data.columns import MANY_LEVELS, as_numbers
from fdarobust.data.identifiers import meaning
from fdarobust.exceptions import DataError


@dataclass(frozen=True)
class Reading:
    """``kind`` is number, whole, boolean, text, category or, for dates and the like, other.

    ``levels`` are its distinct values, in order if they are ``ordered``. ``typical`` is a number's
    mean and standard deviation, roughly. ``zone`` is the time zone of stamps that have one.
    """

    kind: str
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    typical: Floats | None = None
    zone: str | None = None

    @classmethod
    def of(cls, column: pd.Series, as_levels: bool) -> Reading:
        """Record how a column of the fit is read.

        Its distinct values could identify rows, so they are kept only if they are few, or if the
        model shows them anyway as levels.
        """
        if column.dtype.kind in "mM":
            return cls("other", zone=_zone_name(column))
        if isinstance(column.dtype, pd.CategoricalDtype):
            kind, seen, ordered = "category", column.cat.categories, bool(column.cat.ordered)
        else:
            kind = {"f": "number", "i": "whole", "b": "boolean"}.get(column.dtype.kind, "text")
            seen, ordered = np.sort(column.unique()), False
        few = len(seen) <= min(MANY_LEVELS, len(column) / 2)
        kept = few or ordered or (as_levels and kind in ("text", "category"))
        typical = None
        sd = float(column.to_numpy().std()) if kind in ("number", "whole") else 0.0
        if sd > 0:
            digits = 1 - int(np.floor(np.log10(sd)))
            typical = np.array([round(float(column.to_numpy().mean()), digits), round(sd, digits)])
        return cls(kind, tuple(map(plain_level, seen)) if kept else (), ordered, typical)

    def read(self, column: pd.Series, name: str) -> pd.Series:
        """Convert a column without missing values to the type that it had at the fit."""
        if self.kind in ("text", "category"):
            return self._as_levels(column, name)
        if self.zone is not None:
            return _in_zone(column, self.zone, name)
        if self.kind == "other":
            return _as_it_comes(column, name)
        numbers = pd.Series(as_numbers(column, name))
        if self.kind == "boolean":
            return pd.Series(level_positions(numbers, (False, True), name).astype(bool))
        if self.kind == "whole" and (numbers == numbers.round()).all():
            return pd.Series(column.to_numpy(np.int64)) if numbers.abs().max() < 2**63 else numbers
        return numbers

    def _as_levels(self, column: pd.Series, name: str) -> pd.Series:
        codes, seen = pd.factorize(column.to_numpy(object))
        levels = [str(level) if self.kind == "text" else plain_level(level) for level in seen]
        places = _places(seen, self.levels)
        matched = [x if k is None else self.levels[k] for x, k in zip(levels, places, strict=True)]
        values = pd.Series(np.array(matched, dtype=object)[codes], dtype=object)
        if self.kind == "text":
            return values
        if not self.levels:
            return values.infer_objects().astype("category")
        extra = () if self.ordered else (level for level in matched if level not in self.levels)
        known = (*self.levels, *dict.fromkeys(extra))
        positions = level_positions(values, known, name)
        return pd.Series(pd.Categorical.from_codes(positions, pd.Index(known), self.ordered))


def _zone_name(column: pd.Series) -> str | None:
    """Return the name under which pandas finds the column's time zone again, if there is one."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        with suppress(KeyError, ValueError):
            return str(pd.Timestamp(0, tz=str(column.dt.tz)).tz)
    return None


def _in_zone(column: pd.Series, zone: str, name: str) -> pd.Series:
    """Return the same instants on the clock of the fitted zone."""
    if not isinstance(column.dtype, pd.DatetimeTZDtype):
        raise DataError(
            f"{name!r} was fitted as time stamps in the zone {zone}, but the new ones have no "
            "zone. Give them theirs with .dt.tz_localize()."
        )
    return column.dt.tz_convert(zone).reset_index(drop=True)


def _as_it_comes(column: pd.Series, name: str) -> pd.Series:
    kind = infer_dtype(column)
    if kind == "boolean":
        return pd.Series(column.to_numpy(bool))
    numeric = kind in ("floating", "integer", "mixed-integer-float", "decimal")
    return pd.Series(as_numbers(column, name)) if numeric else column.reset_index(drop=True)


def level_positions(values: Any, levels: Sequence[Any], label: str) -> Ints:
    codes, seen = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
    places = _places(seen, levels)
    if None in places:
        raise DataError(
            f"{label} has the level {plain_level(seen[places.index(None)])!r}, which the model "
            f"was not fitted on. Use one of {list(levels[:10])}, or refit with that level."
        )
    return np.array(places, dtype=int)[codes]


def _places(seen: Sequence[Any], levels: Sequence[Any]) -> list[int | None]:
    """Return the position of each value among the levels, or None if it is not one of them.

    A file with few rows can turn the level "5" into a number, and a stray word 5 into text. A date
    can come as a time stamp, or in another zone.
    """
    exact = {level: place for place, level in enumerate(levels)}
    alike: dict[Any, int | None] = {}
    for level, place in exact.items():
        alike[meaning(level)] = None if meaning(level) in alike else place

    def place_of(given: Any) -> int | None:
        level = plain_level(given)
        place = alike.get(meaning(level))
        # Two texts that differ are two levels, even if both spell one number.
        if place is not None and isinstance(given, str) and isinstance(levels[place], str):
            place = None
        return exact.get(level, exact.get(str(level)) if place is None else place)

    return [place_of(given) for given in seen]


def plain_level(level: Any) -> Any:
    """Return the level as text or a Python number, which a model file can hold."""
    if isinstance(level, (pd.Interval, pd.Timedelta, pd.Period, dt.date, dt.time)):
        return str(level)
    if isinstance(level, np.generic):
        return float(level) if isinstance(level, np.floating) else level.item()
    return level
