"""Finding variables in users' data, and pairing their rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from fdarobust._typing import Ints
from fdarobust.data.columns import as_series, is_scikit_fda
from fdarobust.data.curves import Trace
from fdarobust.data.labels import stem
from fdarobust.exceptions import DataError, FormulaError, suggest

# Fewer numbered columns than this (x1, x2, x3) are taken by ``y ~ .`` as scalars.
FEWEST_POINTS = 6
UNNAMED_CURVE = "curve"


class Table:
    """A DataFrame or a mapping, in which columns such as ``nir_900`` also make up ``nir``.

    Columns ``apart`` have a role of their own, such as the response, and join no curve.
    """

    def __init__(self, data: Any, apart: Iterable[str] = ()) -> None:
        if not isinstance(data, (pd.DataFrame, Mapping)):
            raise DataError(
                f"data must be a DataFrame or a mapping of variables, not {type(data).__name__}."
            )
        self.data = cast(Any, data)
        self.apart = frozenset(apart)
        is_frame: bool = isinstance(self.data, pd.DataFrame)
        self.names: dict[Any, None] = dict.fromkeys(
            self.data.columns.get_level_values(0) if is_frame else data
        )
        self.index_names = (
            [name for name in self.data.index.names if name is not None] if is_frame else []
        )

    @cached_property
    def families(self) -> dict[str, list[Any]]:
        """Columns that differ only in a number or time, by what stands before it."""
        found, is_frame = defaultdict(list), isinstance(self.data, pd.DataFrame)
        for label in self.names if not is_frame or self.data.columns.nlevels == 1 else ():
            if label not in self.apart and (start := stem(label)) is not None:
                found[start or UNNAMED_CURVE].append(label)
        return {
            name: labels
            for name, labels in found.items()
            if len(labels) > 1 and not holds_curves(self.data[labels[0]])
        }

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.index_names or name in self.families

    def require(self, name: str) -> Any:
        if name in self.names:
            return self.data[name]
        if name in self.index_names:
            return self.data.index.get_level_values(name).to_series(index=self.data.index)
        if name in self.families:
            return self._family(name)
        members = {label for labels in self.families.values() for label in labels}
        known = [*self.families, *(label for label in self.names if label not in members)]
        hint = ""
        if UNNAMED_CURVE in self.families:
            hint = f" Columns labelled by position alone make up f({UNNAMED_CURVE})."
        elif len(self.names) == 1 and re.search("[;\t|].*[;\t|]", str(known[0])):
            hint = " The file seems to have been read with the wrong sep=."
        raise FormulaError(f"The data have no column {name!r}. {suggest(name, known)}{hint}")

    def _family(self, name: str) -> Any:
        if isinstance(self.data, pd.DataFrame):
            return self.data[self.families[name]]
        columns = {label: self.data[label] for label in self.families[name]}
        if len({np.size(column) for column in columns.values()}) > 1:
            raise DataError(f"The columns of {name!r} differ in length. Give each a value per row.")
        return pd.DataFrame({label: as_series(column, label) for label, column in columns.items()})

    def require_curve(self, name: str) -> Any:
        """As `require`, but a family wins over a plain column of the same name."""
        if name in self.names and not holds_curves(self.data[name]) and name in self.families:
            return self._family(name)
        return self.require(name)

    def shapes(self) -> dict[str, tuple[int, pd.Index | None]]:
        """The number of rows and their index, for a model that needs no variable."""
        if not isinstance(self.data, pd.DataFrame) and not self.names:
            raise DataError("The data are empty. Give a table with a row for each prediction.")
        rows = self.data if isinstance(self.data, pd.DataFrame) else next(iter(self.data.values()))
        labelled = isinstance(rows, (pd.Series, pd.DataFrame))
        return {"data": (len(rows), rows.index if labelled else None)}

    def remaining(self, curves: set[str]) -> list[tuple[str, bool]]:
        """Each variable that is not apart nor one of ``curves``, and whether it is a curve."""
        family_of = {
            label: name
            for name, labels in self.families.items()
            if name in curves or len(labels) >= FEWEST_POINTS
            for label in labels
        }
        found = (
            (family_of[label], True)
            if label in family_of
            else (label, holds_curves(self.data[label]))
            for label in self.names
            if label not in self.apart
        )
        return [
            (name, curve) for name, curve in dict.fromkeys(found) if not (curve and name in curves)
        ]


def holds_curves(values: Any) -> bool:
    if is_scikit_fda(getattr(values, "array", values)):
        return True
    if isinstance(values, pd.Series) and values.dtype != object:
        return False
    if isinstance(values, (pd.Series, list)):
        cells = pd.Series(values).dropna()
        return len(cells) > 0 and (
            isinstance(cells.iloc[0], Trace)
            or is_scikit_fda(cells.iloc[0])
            or np.size(cells.iloc[0]) > 1
        )
    return np.ndim(values) > 1 and np.shape(values)[1] > 1


def align(shapes: dict[str, tuple[int, pd.Index | None]]) -> tuple[pd.Index, dict[str, Ints]]:
    """The rows' index, and where each row lies in each variable, from their lengths and indexes."""
    (first, (count, _)), *others = shapes.items()
    for name, (length, _) in others:
        if length != count:
            raise DataError(
                f"{first!r} has {count} rows but {name!r} has {length}. Give every variable one "
                "row per sample, with curves as the rows of their matrix."
            )
    rows: dict[str, Ints] = dict.fromkeys(shapes, np.arange(count))
    indexed = {name: index for name, (_, index) in shapes.items() if index is not None}
    if not indexed:
        return pd.RangeIndex(count), rows
    leader, reference = next(iter(indexed.items()))
    for name, index in indexed.items():
        if index.equals(reference):
            continue
        matchable = index.is_unique and reference.is_unique and index.nlevels == reference.nlevels
        if not matchable or (positions := index.get_indexer(reference)).min() < 0:
            raise DataError(
                f"{leader!r} and {name!r} have different indexes, so their rows cannot be paired. "
                "Give both the same labels, or pass arrays to pair them by position."
            )
        if unlabelled := [other for other in shapes if other not in indexed]:
            raise DataError(
                f"The indexes of {leader!r} and {name!r} are in different orders, and "
                f"{unlabelled[0]!r} has no index to say which it follows. Put them in one order."
            )
        rows[name] = positions
    return reference, rows
