"""Telling whether the functions passed to `load` are those that a model was fitted with.

Each call of one in the formula is evaluated on made-up rows. The file holds the results but not
the rows, so the way they are made here is part of the format.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.design.layout import Layout
from fdarobust.design.source import Source
from fdarobust.exceptions import FdaRobustWarning, ModelFileError
from fdarobust.formula import stateful
from fdarobust.formula.expressions import Expression, parse
from fdarobust.formula.readings import Reading

ROWS, CURVES = 240, 8
# Room for another machine's rounding, in single precision too.
TOLERANCE = 1e-6

Batch = dict[str, Any]


def probe(layout: Layout, name: str) -> list[Any]:
    """The function's result on each batch of rows, or None where it fails."""
    results: list[Any] = []
    for coding in layout.codings:
        for expression in coding.expressions:
            for code in _calls(expression, name):
                batches = _scalar_batches(expression, coding.readings)
                results += [_result(_values, code, layout.scope, batch) for batch in batches]
    for source in layout.sources.values():
        if any(_calls(source.expression, name)):
            results += [_result(_curves, source, layout.scope, low) for low in (0.1, -0.5)]
    return results


def require_same(layout: Layout, saved: Mapping[str, list[Any] | None]) -> None:
    """Refuse a function whose results differ from those ``saved`` by `probe`.

    A function without saved results is not checked.
    """
    recorded = {name: results for name, results in saved.items() if results is not None}
    if differing := [
        name for name, old in recorded.items() if not _alike(old, probe(layout, name))
    ]:
        raise ModelFileError(
            f"The function {' or '.join(map(repr, differing))} gives other results than it gave "
            "when the model was saved. Pass the one that the model was fitted with, or refit."
        )
    for name, results in recorded.items():
        if results and all(each is None for each in results):
            warnings.warn(
                f"The function {name!r} fails on made-up rows, so it could not be compared with "
                "the one that the model was fitted with. Make sure that it is the same.",
                FdaRobustWarning,
                stacklevel=5,
            )


def _calls(expression: Expression, name: str) -> Iterator[str]:
    """The calls of the function, and those that it is an argument of."""
    for node in ast.walk(parse(expression.code)):
        if isinstance(node, ast.Call):
            parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
            parts += [item for part in parts for item in getattr(part, "elts", ())]
            if any(isinstance(part, ast.Name) and part.id == name for part in parts):
                yield ast.unparse(node)


def _scalar_batches(expression: Expression, readings: Mapping[str, Reading]) -> Iterator[Batch]:
    columns = {alias: _columns(readings[alias]) for alias in expression.variables}
    for turn in range(max(map(len, columns.values()), default=0)):
        batch = {}
        for place, (alias, options) in enumerate(columns.items()):
            column = options[turn % len(options)]
            # Each variable has its own order, so that they do not move together.
            order = np.argsort(_scattered(ROWS, place + 1), kind="stable") % len(column)
            batch[alias] = column.iloc[order].reset_index(drop=True)
        yield batch


def _columns(reading: Reading) -> list[pd.Series]:
    """Return made-up columns for a variable. Each is its own batch, as some may fail."""
    if reading.kind == "boolean":
        return [pd.Series([False, True])]
    wide = np.geomspace(1e-4, 1e6, ROWS).round(9)
    mean, sd = (0.5, 0.5) if reading.typical is None else reading.typical
    near = [mean + sd * np.linspace(-reach, reach, ROWS) for reach in (0.5, 1.5, 4)]
    options: list[Any] = [reading.levels] if reading.levels else []
    if reading.kind in ("text", "category"):
        options = options or [list("abcdef"), np.arange(6)]
    else:
        options += [*near, *(each.round() for each in near), wide, -wide]
    columns = [pd.Series(each) for each in options]
    if reading.kind == "other":
        days = pd.Series(pd.date_range("1990-01-01", periods=ROWS, freq="1777h"))
        return [*columns, days, days.dt.tz_localize("UTC"), days - days[0]]
    return [reading.read(each, "") for each in columns]


def _values(code: str, scope: Mapping[str, Any], batch: Batch) -> Any:
    return stateful.run(code, {**scope, **batch})[0]


def _curves(source: Source, scope: Mapping[str, Any], low: float) -> Any:
    """Evaluate a curve's expression on rows of many sizes, from ``low`` times the size up."""
    sizes, given = np.geomspace(1e-2, 1e5, CURVES).round(2)[:, None], {}
    operands = source.transform.operands if source.transform else {}
    for place, name in enumerate(source.expression.variables.values()):
        width = len(operands[name].grid.positions if name in operands else source.positions)
        values = sizes * (low + _scattered(CURVES * width, place + 1).reshape(CURVES, -1))
        given[name] = values[:, 0] if operands and name not in operands else values
    request, variables = source.request.read(given)
    return getattr(request.evaluate(variables, pd.RangeIndex(CURVES), scope)[1], "values", None)


def _scattered(count: int, variant: int) -> Floats:
    """Irregular numbers in [0, 1), by whole-number arithmetic that no library's release changes."""
    steps = np.arange(1, count + 1, dtype=np.int64) % 10007
    return (steps * (steps * 7919 + 104729 * variant) + variant) % 10007 / 10007


def _result(evaluate: Callable[..., Any], *arguments: Any) -> Any:
    # The caller's function may do anything with rows that it was not written for.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        array = np.atleast_1d(np.asarray(evaluate(*arguments)))
        try:
            return array.astype(float)
        except (TypeError, ValueError):
            # An object's default text is its address, which says nothing of its value.
            return None if any(" at 0x" in str(x) for x in array.flat) else array.astype(str)
    return None


def _alike(old: list[Any], new: list[Any]) -> bool:
    def same(before: Any, now: Any) -> bool:
        if before is None:  # a function may since have learnt to take more
            return True
        if now is None or now.size != before.size or now.dtype.kind != before.dtype.kind:
            return False
        if before.dtype.kind != "f":
            return np.array_equal(before.ravel(), now.ravel())
        finite = np.abs(before[np.isfinite(before)])
        floor = TOLERANCE * np.median(finite) if finite.size else 0
        return np.allclose(now.ravel(), before.ravel(), TOLERANCE, floor, equal_nan=True)

    return len(old) == len(new) and all(map(same, old, new))
