"""Finding terms whose value for one row depends on the other rows, and so cannot predict."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats
from fdarobust.design.curves import SharedGrid, read_curves
from fdarobust.design.formula import Formula
from fdarobust.design.rows import Rows
from fdarobust.design.scalars import Coding
from fdarobust.design.table import Table
from fdarobust.exceptions import FdaRobustError


def batch_dependent_scalars(
    coding: Coding, rows: Rows, scalars: Floats, formula: Formula
) -> list[str]:
    """Columns such as ``I(z - z.mean())``, which come out otherwise on a part of the rows."""
    if all(each.column is not None for each in coding.expressions):
        return []
    changed = np.zeros(len(coding.names), dtype=bool)
    for part in (slice(0, 1), slice(len(scalars) // 2, None)):
        try:
            again = coding.matrix(rows.scalars.iloc[part], formula.scope)
        except FdaRobustError:
            return [each.label for each in coding.expressions if each.column is None]
        changed |= (np.abs(again - scalars[part]) > 1e-9 * np.abs(scalars).max(axis=0)).any(axis=0)
    return [name for name, differs in zip(coding.names, changed, strict=True) if differs]


def batch_dependent_curves(formula: Formula, table: Table) -> list[str]:
    """Curves such as ``f(x - x.mean(0))``, likewise."""
    found = []
    for expression in (factor.source for factor, _ in formula.curve_terms):
        if expression.column is None:
            inputs = {
                name: formula.borrowed[name]
                if name in formula.borrowed
                else table.require_curve(name)
                for name in expression.variables.values()
            }
            few, more = (
                read_curves(
                    expression.evaluate(
                        {k: getattr(x, "iloc", x)[:count] for k, x in inputs.items()}, formula.scope
                    ),
                    expression.label,
                    None,
                )
                for count in (2, 3)
            )
            if (
                isinstance(few, SharedGrid)
                and isinstance(more, SharedGrid)
                and not np.allclose(few.values, more.values[:2], 1e-7, 0, equal_nan=True)
            ):
                found.append(f"f({expression.label})")
    return found
