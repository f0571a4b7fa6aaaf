"""Curve variables that are expressions, such as ``f(np.log(x))`` or ``f(sample - blank)``."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.data.columns import is_scikit_fda
from fdarobust.data.curves import Curves, SharedGrid, Trace, read_curves
from fdarobust.data.labels import read_axis, show_axis
from fdarobust.data.table import Table, align
from fdarobust.exceptions import DataError
from fdarobust.formula.expressions import Expression


@dataclass(frozen=True)
class CurveRequest:
    """``grid`` is where a basis expansion is evaluated. ``by_position`` ignores column labels."""

    expression: Expression
    grid: Floats | None
    by_position: bool

    def inputs(self, table: Table, extra: Mapping[str, Any]) -> dict[str, Any]:
        names = self.expression.variables.values()
        return {name: extra[name] if name in extra else table.require_curve(name) for name in names}

    def read(self, inputs: dict[str, Any], scope: Mapping[str, Any]) -> Curves:
        """Functions see their inputs in one row order, and with the grid ascending."""
        expression, label = self.expression, self.expression.label
        if expression.column is not None:
            return read_curves(inputs[expression.column], label, self.grid)
        labelled = {k: x for k, x in inputs.items() if isinstance(x, (pd.Series, pd.DataFrame))}
        index = None
        if labelled:
            index, rows = align({name: (len(x), x.index) for name, x in labelled.items()})
            inputs = inputs | {k: self._tidy(x.iloc[rows[k]], k) for k, x in labelled.items()}
        curves = replace(
            read_curves(expression.evaluate(inputs, scope), label, self.grid), index=index
        )
        frames = [x for x in inputs.values() if isinstance(x, pd.DataFrame)]
        if isinstance(curves, SharedGrid) and frames:
            if len(inputs) > 1 and curves.values.shape[1] > max(x.shape[1] for x in frames):
                raise DataError(
                    f"In f({label}) pandas has matched labels that differ. Put the curves on one "
                    "grid; to divide by a number per row, write x.div(z, axis=0)."
                )
            if curves.labels is None and curves.values.shape[1] == frames[0].shape[1]:
                curves = replace(curves, labels=frames[0].columns)
        return curves

    def _tidy(self, values: Any, name: str) -> Any:
        if isinstance(values, pd.Series):
            if is_scikit_fda(values.array):
                return values.array
            if values.dtype == object and any(isinstance(cell, Trace) for cell in values):
                raise DataError(
                    f"f({self.expression.label}) cannot transform curves that have their own "
                    "times. Transform the values in the long table instead."
                )
        elif not self.by_position:
            with suppress(
                DataError
            ):  # labels that are no positions are refused later, if they last
                points, axis = read_axis(values.columns, name)
                labels = values.columns if axis == "hours" else show_axis(points, axis)
                relabelled = values.set_axis(labels.rename(values.columns.name), axis=1)
                return relabelled.iloc[:, np.argsort(points)]
        return values
