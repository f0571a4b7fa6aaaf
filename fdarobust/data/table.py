"""Finding variables in users' data, and pairing their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fdarobust.data.columns import as_series
from fdarobust.data.containers import (
    as_pandas,
    dimension_of,
    is_scikit_fda,
    row_labels,
    unlabelled,
    with_rows_along,
)
from fdarobust.data.curves import Trace
from fdarobust.data.identifiers import find_ids, plain_ids
from fdarobust.data.labels import REMEMBERED, separator_hint, stem
from fdarobust.data.pairing import Shape, align
from fdarobust.exceptions import DataError, FormulaError, suggest

# Fewer numbered columns than this (x1, x2, x3) are taken by ``y ~ .`` as scalars.
FEWEST_POINTS = 6
UNNAMED_CURVE = "curve"
FEW_ROWS = 300


class Table:
    """A DataFrame or a mapping, in which columns such as ``nir_900`` also make up ``nir``.

    Columns ``apart`` have a role of their own, such as the response, and join no curve.
    """

    def __init__(self, data: Any, apart: Iterable[str] = ()) -> None:
        self._as_given = data
        self.data = as_pandas(data)
        self.apart = frozenset(apart)
        if isinstance(self.data, pd.DataFrame):
            self.labels = tuple(self.data.columns.get_level_values(0).tolist())
        elif isinstance(self.data, Mapping):
            self.labels = tuple(self.data)
        else:
            raise DataError(
                f"data must be a DataFrame or a mapping of variables, not {type(data).__name__}."
            )
        self.names: dict[Any, None] = dict.fromkeys(self.labels)
        # The named levels of the index are variables too. A mapping's is that of its first entry.
        is_mapping = isinstance(self.data, Mapping)
        self.index = row_labels(next(iter(self.data.values()), None) if is_mapping else self.data)
        levels = [] if self.index is None else self.index.names
        self.index_names = [name for name in levels if name is not None]

    def dimension_of(self, names: Iterable[Any]) -> str | None:
        """Return the xarray dimension that the first of these columns runs along, if any."""
        if not isinstance(self._as_given, Mapping):
            return None
        found = (dimension_of(self._as_given[name]) for name in names if name in self._as_given)
        return next(filter(None, found), None)

    def with_rows_along(self, dimension: str | None) -> Table:
        """Return the same table with this xarray dimension as its rows."""
        if dimension is None:
            return self
        return Table(with_rows_along(self._as_given, dimension), self.apart)

    def without(self, apart: Iterable[str]) -> Table:
        """Return the same table with these columns kept out of any curve."""
        other = copy(self)
        other.apart = frozenset(apart)
        vars(other).pop("column_groups", None)
        return other

    @cached_property
    def column_groups(self) -> dict[str, tuple[int, ...]]:
        """The places of columns that differ only in a number or time, by what stands before it."""
        if isinstance(self.data, pd.DataFrame) and self.data.columns.nlevels > 1:
            return {}
        return {
            name: places
            for name, places in _column_groups(self.labels, self.apart).items()
            if not holds_curves(self._column(places[0]))
        }

    def _column(self, place: int) -> Any:
        is_frame = isinstance(self.data, pd.DataFrame)
        return self.data.iloc[:, place] if is_frame else self.data[self.labels[place]]

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.index_names or name in self.column_groups

    def require(self, name: str) -> Any:
        if name in self.names:
            return as_pandas(self.data[name])
        if self.index is not None and name in self.index_names:
            return as_pandas(self.index.get_level_values(name).to_series(index=self.index))
        if name in self.column_groups:
            return self._column_group(name)
        members = {self.labels[k] for places in self.column_groups.values() for k in places}
        known = [*self.column_groups, *(label for label in self.names if label not in members)]
        raise FormulaError(
            f"The data have no column {name!r}.{self._why_not(name)} {suggest(name, known)}"
        )

    def _why_not(self, name: str) -> str:
        """Return a sentence on why the column is not found, if the table shows a likely cause."""
        texts = [label for label in (*self.labels, *self.column_groups) if isinstance(label, str)]
        hint = separator_hint(self.labels)
        if hint:
            return hint
        for label in texts:
            if label.strip().casefold() == str(name).casefold():
                return f" They have {label!r}; case and spaces count."
        if self._down_the_rows(name):
            return (
                " That name is in a row: the table is transposed, or was read without skiprows= "
                "for the lines above its header."
            )
        if UNNAMED_CURVE in self.column_groups:
            return f" Columns labelled by position alone make up f({UNNAMED_CURVE})."
        return ""

    def _down_the_rows(self, name: str) -> bool:
        """Whether the name stands in the first rows or the first column, not in the header."""
        if not isinstance(self.data, pd.DataFrame) or not self.labels:
            return False
        top = self.data.iloc[:10].reset_index(allow_duplicates=True)
        first = self.data.iloc[:1000, 0]
        cells = [*top.to_numpy().flat, *first.index, *first]
        return any(isinstance(cell, str) and name in (cell, stem(cell)) for cell in cells)

    def _column_group(self, name: str) -> Any:
        places = self.column_groups[name]
        if isinstance(self.data, pd.DataFrame):
            return _columns_at(self.data, places)
        given = {self.labels[k]: as_pandas(self._column(k)) for k in places}
        columns = {label: as_series(column, label) for label, column in given.items()}
        index, rows = align({k: (len(x), row_labels(given[k])) for k, x in columns.items()})
        index = unlabelled(len(rows[self.labels[places[0]]])) if index is None else index
        return pd.DataFrame({k: x.array.take(rows[k]) for k, x in columns.items()}, index)

    def require_curve(self, name: str) -> Any:
        """As `require`, but a group of columns wins over a plain column of the same name."""
        if name in self.names and name in self.column_groups and not holds_curves(self.data[name]):
            return self._column_group(name)
        curves = self.require(name)
        can_join = isinstance(self.data, Mapping) and is_from_long_table(curves)
        if can_join and all(key in self.names for key in curves.index.names):
            return self._joined(curves, name)
        return curves

    def _joined(self, curves: pd.Series, name: str) -> pd.Series:
        """Give each row the curve that has its id, or a missing one, as a left join does."""
        keys = list(curves.index.names)
        given = {key: self.require(key) for key in keys}
        columns = {key: as_series(column, key) for key, column in given.items()}
        index, rows = align({k: (len(x), row_labels(given[k])) for k, x in columns.items()})
        own_codes, wanted_codes = [], []
        for key in keys:
            codes, ids = pd.factorize(curves.index.get_level_values(key))
            own_codes.append(codes)
            wanted_codes.append(find_ids(plain_ids(ids, key), columns[key], key)[rows[key]])
        own, wanted = pd.MultiIndex.from_arrays(own_codes), pd.MultiIndex.from_arrays(wanted_codes)
        if not own.is_unique:  # These have been spread over the rows already.
            return curves
        places = own.get_indexer(wanted)
        if (places < 0).all():
            raise DataError(f"No curve of {name!r} has an id that is in {keys}. Check the ids.")
        index = unlabelled(len(places)) if index is None else index
        return pd.Series(curves.array.take(places, allow_fill=True), index)

    def shape(self) -> Shape:
        """Return the number of rows and their labels, for a model that needs no variable."""
        if not isinstance(self.data, pd.DataFrame) and not self.names:
            raise DataError("The data are empty. Give a table with a row for each prediction.")
        rows = self.data if isinstance(self.data, pd.DataFrame) else as_pandas(self._column(0))
        return len(rows), row_labels(rows)

    def remaining(self, curves: set[str]) -> list[tuple[str, bool]]:
        """List the variables that the dot stands for, each with whether it is a curve."""
        group_of = {
            self.labels[k]: name
            for name, places in self.column_groups.items()
            if name in curves or len(places) >= FEWEST_POINTS
            for k in places
        }
        found = (
            (group_of[label], True)
            if label in group_of
            else (label, holds_curves(self.data[label]))
            for label in self.names
            if label not in self.apart
        )
        return [
            (name, curve) for name, curve in dict.fromkeys(found) if not (curve and name in curves)
        ]


def _columns_at(frame: pd.DataFrame, places: tuple[int, ...]) -> pd.DataFrame:
    adjacent = places[-1] - places[0] == len(places) - 1  # a slice copies nothing
    chosen = slice(places[0], places[-1] + 1) if adjacent else list(places)
    # A file's columns are stored apart, and converting them all is quicker than choosing some.
    if len(frame) <= FEW_ROWS and 4 * len(places) > frame.shape[1]:
        values = frame.to_numpy()[:, chosen]
        if infer_dtype(values.ravel(), skipna=False) in (
            "floating",
            "integer",
            "mixed-integer-float",
        ):
            return pd.DataFrame(values, frame.index, frame.columns[chosen], float, copy=False)
    return frame.iloc[:, chosen]


@lru_cache(REMEMBERED)
def _column_groups(labels: tuple[Any, ...], apart: frozenset[str]) -> dict[str, tuple[int, ...]]:
    found = defaultdict(list)
    for place, label in enumerate(labels):
        start = stem(label)
        if label not in apart and start is not None:
            found[start or UNNAMED_CURVE].append(place)
    return {name: tuple(places) for name, places in found.items() if len(places) > 1}


def is_from_long_table(values: Any) -> bool:
    """Whether this is a result of `curves_from_long`, with the ids as its index."""
    if not isinstance(values, pd.Series) or values.dtype != object or values.empty:
        return False
    has_ids = row_labels(values) is not None and None not in values.index.names
    return has_ids and isinstance(values.iloc[0], Trace)


def holds_curves(values: Any) -> bool:
    values = as_pandas(values)
    if is_scikit_fda(getattr(values, "array", values)):
        return True
    if isinstance(values, pd.Series) and values.dtype != object:
        return False
    if isinstance(values, (pd.Series, list)):
        cells = pd.Series(values).dropna()
        return len(cells) > 0 and (
            isinstance(cells.iloc[0], (Trace, dict))
            or is_scikit_fda(cells.iloc[0])
            or np.size(cells.iloc[0]) > 1
        )
    return np.ndim(values) > 1 and np.shape(values)[1] > 1
