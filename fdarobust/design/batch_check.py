"""Finding terms whose value for one row depends on the other rows, and so cannot predict."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.data.curves import SharedGrid
from fdarobust.data.table import Table
from fdarobust.design.rows import Rows
from fdarobust.exceptions import FdaRobustError
from fdarobust.formula.parsing import Formula
from fdarobust.formula.scalars import Coding
from fdarobust.formula.transforms import CurveRequest


def batch_dependent_scalars(
    coding: Coding, rows: Rows, scalars: Floats, formula: Formula
) -> list[str]:
    """Columns such as ``I(z - z.mean())``, which come out otherwise on a part of the rows."""
    if all(each.column is not None for each in coding.expressions):
        return []
    changed = np.zeros(len(coding.names), dtype=bool)
    for part in (slice(0, 1), slice(-1, None)):
        try:
            again = coding.matrix(rows.scalars.iloc[part], formula.scope)
        except FdaRobustError:
            return [each.label for each in coding.expressions if each.column is None]
        changed |= (np.abs(again - scalars[part]) > 1e-9 * np.abs(scalars).max(axis=0)).any(axis=0)
    return [name for name, differs in zip(coding.names, changed, strict=True) if differs]


def batch_dependent_curves(
    formula: Formula, table: Table, requests: list[CurveRequest]
) -> list[str]:
    """Curves such as ``f(x / x.max())``, likewise."""
    found = []
    for request in (each for each in requests if each.expression.column is None):
        inputs = request.inputs(table, formula.borrowed)
        whole = request.read(inputs, formula.scope)
        if isinstance(whole, SharedGrid):
            present = np.flatnonzero(~whole.missing())
            if not all(
                _same_alone(request, inputs, formula, whole, row) for row in present[[0, -1]]
            ):
                found.append(f"f({request.expression.label})")
    return found


def _same_alone(
    request: CurveRequest, inputs: dict[str, Any], formula: Formula, whole: SharedGrid, row: int
) -> bool:
    def alone(values: Any) -> Any:
        if not isinstance(values, (pd.Series, pd.DataFrame)):
            return values[row : row + 1]
        return (
            values.iloc[[row]]
            if values.index.equals(whole.index)
            else values.loc[pd.Index(whole.index)[[row]]]
        )

    try:
        again = request.read(
            {name: alone(values) for name, values in inputs.items()}, formula.scope
        )
    except FdaRobustError:
        return False
    expected = whole.values[[row]]
    return (
        isinstance(again, SharedGrid)
        and again.values.shape == expected.shape
        and np.allclose(
            again.values, expected, 0, 1e-6 * np.nanmax(np.abs(expected)), equal_nan=True
        )
    )
