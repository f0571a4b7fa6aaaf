"""Finding variables in users' data, and pairing their rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Ints
from fdarobust.design.columns import is_scikit_fda
from fdarobust.design.curves import Trace
from fdarobust.design.labels import stem
from fdarobust.exceptions import DataError, FormulaError, suggest

# Fewer numbered columns than this (x1, x2, x3) are taken by ``y ~ .`` as scalars.
FEWEST_POINTS = 6
UNNAMED_CURVE = "curve"


class Table:
    """A DataFrame or a mapping, in which columns such as ``nir_900`` also make up ``nir``."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, (pd.DataFrame, Mapping)):
            raise DataError(
                f"data must be a DataFrame or a mapping of variables, not {type(data).__name__}."
            )
        self.data: Any = data
        keys = data.columns.get_level_values(0) if isinstance(data, pd.DataFrame) else data
        self.names: dict[Any, None] = dict.fromkeys(keys)

    @cached_property
    def families(self) -> dict[str, list[Any]]:
        """Columns that differ only in a number or time, by what stands before it."""
        found = defaultdict(list)
        if isinstance(self.data, pd.DataFrame) and self.data.columns.nlevels == 1:
            for label in self.names:
                if (start := stem(label)) is not None:
                    found[start or UNNAMED_CURVE].append(label)
        return {name: labels for name, labels in found.items() if len(labels) > 1}

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.families

    def require(self, name: str) -> Any:
        if name in self.names:
            return self.data[name]
        if name in self.families:
            return self.data[self.families[name]]
        members = {label for labels in self.families.values() for label in labels}
        known = [*self.families, *(label for label in self.names if label not in members)]
        hint = ""
        if UNNAMED_CURVE in self.families:
            hint = f" Columns labelled by position alone make up f({UNNAMED_CURVE})."
        raise FormulaError(f"The data have no column {name!r}. {suggest(name, known)}{hint}")

    def require_curve(self, name: str) -> Any:
        """As `require`, but a family wins over a plain column of the same name."""
        if name in self.names and name in self.families and not holds_curves(self.data[name]):
            return self.data[self.families[name]]
        return self.require(name)

    def remaining(self, used: set[str]) -> list[tuple[str, bool]]:
        """Each variable outside ``used``, and whether it is a curve."""
        family_of = {
            label: name
            for name, labels in self.families.items()
            if name in used or len(labels) >= FEWEST_POINTS
            if not (name in self.names and name in used)
            for label in labels
        }
        found: dict[str, bool] = {}
        for label in self.names:
            if label not in used and family_of.get(label) not in used:
                name = family_of.get(label, label)
                found[name] = label in family_of or holds_curves(self.data[label])
        return list(found.items())


def holds_curves(values: Any) -> bool:
    if is_scikit_fda(getattr(values, "array", values)):
        return True
    if isinstance(values, (pd.Series, list)):
        cells = pd.Series(values).dropna()
        return len(cells) > 0 and (isinstance(cells.iloc[0], Trace) or np.size(cells.iloc[0]) > 1)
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
