"""Finding terms whose value for one row depends on the other rows, and so cannot predict.

Arithmetic, NumPy's ufuncs and patsy's transforms work row by row. Any other term is evaluated
again on parts of the rows, at the fit and on each new batch: on each half, and alone on the rows
that are extreme before or after it and on a spread of others.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._numerics import thin
from fdarobust._typing import Floats, Ints
from fdarobust.data.columns import as_numbers, holds_numbers
from fdarobust.data.curves import Curves, SharedGrid
from fdarobust.exceptions import FdaRobustError
from fdarobust.formula.expressions import PATSY_NAMES, Expression, parse
from fdarobust.formula.scalars import Coding
from fdarobust.formula.transforms import CurveRequest, Variables

MOST_ALONE = 24
_PLAIN = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def batch_dependent_scalars(
    coding: Coding, rows: pd.DataFrame, scalars: Floats, scope: Mapping[str, Any]
) -> list[str]:
    """Return the columns that depend on the other rows, such as ``I(z - z.mean())``."""
    suspects = [each for each in coding.expressions if not _works_by_row(each, scope)]
    if not suspects or len(rows) < 2:
        return []
    columns = {name: rows[name] for each in suspects for name in each.variables.values()}
    given = [as_numbers(x, k) if holds_numbers(x) else x.factorize()[0] for k, x in columns.items()]
    made = {name for each in suspects for name in coding.columns_of(each.label)}
    marks = [*given, *scalars[:, [name in made for name in coding.names]].T]
    for part in _parts(marks, len(rows)):
        try:
            again = coding.matrix(rows.iloc[part], scope)
        except FdaRobustError:
            return [each.label for each in suspects]
        changed = (np.abs(again - scalars[part]) > 1e-9 * np.abs(scalars).max(axis=0)).any(axis=0)
        if changed.any():
            return [coding.names[column] for column in np.flatnonzero(changed)]
    return []


def curves_depend_on_batch(
    request: CurveRequest,
    variables: Variables,
    whole: Curves,
    index: pd.Index,
    scope: Mapping[str, Any],
) -> bool:
    """Whether a curve depends on the other rows, as ``f(x / x.max())`` does."""
    if _works_by_row(request.expression, scope) or not isinstance(whole, SharedGrid):
        return False
    tables = [x.values for x in (whole, *variables.values()) if isinstance(x, SharedGrid)]
    marks = [
        mark
        for x in tables
        for mark in (np.fmax.reduce(x, axis=1), np.fmin.reduce(x, axis=1), np.isnan(x).sum(axis=1))
    ]
    for part in _parts(marks, len(index)) if len(index) > 1 else ():
        some = {name: each.take(part) for name, each in variables.items()}
        try:
            again = request.evaluate(some, index[part], scope)[1]
        except FdaRobustError:
            return True
        expected = whole.values[part]
        if not isinstance(again, SharedGrid) or again.values.shape != expected.shape:
            return True
        size = np.abs(expected).max(where=np.isfinite(expected), initial=0)
        if not np.allclose(again.values, expected, 0, 1e-6 * size, equal_nan=True):
            return True
    return False


def _parts(marks: list[Any], count: int) -> Iterator[Ints]:
    orders = [np.argsort(mark, kind="stable") for mark in marks]
    extremes = [order[[0, -1]] for order in orders]
    yield from np.unique(np.concatenate([*extremes, thin(count, MOST_ALONE)]))[:, None]
    yield from np.array_split(orders[0][::-1], 2)


def _works_by_row(expression: Expression, scope: Mapping[str, Any]) -> bool:
    def harmless(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            is_numpy = isinstance(node.value, ast.Name) and scope.get(node.value.id) is np
            return is_numpy and _is_elementwise(getattr(np, node.attr, None))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            name = node.func.id
            return _is_elementwise(scope[name]) if name in scope else name in PATSY_NAMES
        return isinstance(node, _PLAIN) and not isinstance(node, (ast.MatMult, ast.In, ast.NotIn))

    return expression.column is not None or all(map(harmless, ast.walk(parse(expression.code))))


def _is_elementwise(function: object) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None
