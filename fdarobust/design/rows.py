"""Gathering a model's variables, with their rows paired and one mask for what is missing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools
from fdarobust.data.columns import as_series
from fdarobust.data.curves import Curves
from fdarobust.data.table import Table, align
from fdarobust.formula.transforms import CurveRequest


@dataclass(frozen=True)
class Rows:
    """Variables in one row order. ``scalars`` is on the data's index."""

    scalars: pd.DataFrame
    curves: dict[str, Curves]

    @cached_property
    def missing(self) -> dict[str, Bools]:
        """For each variable, the rows in which it is missing altogether."""
        masks = {str(name): column.isna().to_numpy() for name, column in self.scalars.items()}
        return masks | {f"f({name})": curves.missing() for name, curves in self.curves.items()}

    def complete(self, optional: str = "") -> Bools:
        complete = np.ones(len(self.scalars), dtype=bool)
        for name, mask in self.missing.items():
            if name != optional:
                complete &= ~mask
        return complete

    def take(self, keep: Bools) -> Rows:
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return Rows(
            self.scalars.iloc[rows], {name: c.take(rows) for name, c in self.curves.items()}
        )


def gather(
    table: Table,
    scalars: list[str],
    requests: Sequence[CurveRequest],
    scope: Mapping[str, Any],
    extra: Mapping[str, Any],
) -> Rows:
    """Look up the variables, in ``extra`` first."""
    columns, shapes = {}, {}
    for name in dict.fromkeys(scalars):
        given = extra[name] if name in extra else table.require(name)
        columns[name] = as_series(given, name)
        index = given.index if isinstance(given, (pd.Series, pd.DataFrame)) else None
        shapes[name] = len(columns[name]), index
    curves = {}
    for request in requests:
        label = request.expression.label
        curves[label] = request.read(request.inputs(table, extra), scope)
        shapes[f"f({label})"] = len(curves[label]), curves[label].index
    index, positions = align(shapes or table.shapes())
    aligned = {name: column.array.take(positions[name]) for name, column in columns.items()}
    frame = pd.DataFrame(aligned, index=index)
    return Rows(frame, {name: c.take(positions[f"f({name})"]) for name, c in curves.items()})
