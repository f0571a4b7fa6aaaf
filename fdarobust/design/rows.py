"""Gathering a model's variables, with their rows paired and one mask for what is missing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats
from fdarobust.design.columns import as_series
from fdarobust.design.curves import Curves, read_curves
from fdarobust.design.expressions import Expression
from fdarobust.design.table import Table, align


@dataclass(frozen=True)
class Rows:
    """Variables in one row order. ``scalars`` is on the data's index."""

    scalars: pd.DataFrame
    curves: dict[str, Curves]

    def missing(self) -> dict[str, Bools]:
        """For each variable, the rows in which it is missing altogether."""
        masks = {str(name): column.isna().to_numpy() for name, column in self.scalars.items()}
        return masks | {f"f({name})": curves.missing() for name, curves in self.curves.items()}

    def complete(self) -> Bools:
        return ~np.logical_or.reduce(list(self.missing().values()))

    def take(self, keep: Bools) -> Rows:
        rows = np.flatnonzero(keep)
        return Rows(
            self.scalars.iloc[rows], {name: c.take(rows) for name, c in self.curves.items()}
        )


def gather(
    table: Table,
    scalars: list[str],
    sources: Sequence[tuple[Expression, Floats | None]],
    scope: Mapping[str, Any],
    extra: Mapping[str, Any],
) -> Rows:
    """Look up the variables, in ``extra`` first. A source's grid is for basis expansions."""
    columns, shapes = {}, {}
    for name in dict.fromkeys(scalars):
        given = extra[name] if name in extra else table.require(name)
        columns[name] = as_series(given, name)
        index = given.index if isinstance(given, (pd.Series, pd.DataFrame)) else None
        shapes[name] = len(columns[name]), index
    curves = {}
    for expression, grid in sources:
        inputs = {
            name: extra[name] if name in extra else table.require_curve(name)
            for name in expression.variables.values()
        }
        given = expression.evaluate(inputs, scope)
        read = curves[expression.label] = read_curves(given, expression.label, grid)
        inherited = (x.index for x in inputs.values() if isinstance(x, (pd.Series, pd.DataFrame)))
        index = next(inherited, None) if read.index is None else read.index
        shapes[f"f({expression.label})"] = len(read), index
    index, positions = align(shapes)
    aligned = {name: column.array.take(positions[name]) for name, column in columns.items()}
    frame = pd.DataFrame(aligned, index=index)
    return Rows(frame, {name: c.take(positions[f"f({name})"]) for name, c in curves.items()})
