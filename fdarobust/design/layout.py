"""What a model has learnt about its variables, and the arrays that it makes of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.completion import CurveModel
from fdarobust.data.table import Table
from fdarobust.design.rows import Rows, gather
from fdarobust.design.source import Source
from fdarobust.exceptions import FormulaError
from fdarobust.formula.expressions import Expression
from fdarobust.formula.scalars import Coding
from fdarobust.formula.transforms import CurveRequest
from fdarobust.terms.inputs import CurveInput


@dataclass(frozen=True)
class Predictors:
    """The scalar columns (n, q), and each source's curves (n, m) on its grid.

    ``treated`` has the curves of each of the layout's inputs, on that input's grid, and
    ``multipliers`` its multiplier (n,), if any. ``patchy`` marks new curves that were mostly
    filled in.
    """

    scalars: Floats
    curves: dict[str, Floats]
    treated: list[Floats]
    multipliers: list[Floats | None]
    patchy: dict[str, Bools] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """The rows that are fitted, which ``kept`` marks in the data. ``subjects`` holds codes."""

    index: pd.Index
    y: Floats
    predictors: Predictors
    weights: Floats
    subjects: Ints | None
    kept: Bools
    n_filled: dict[str, int]


@dataclass(frozen=True)
class Layout:
    """Everything needed to turn new data into columns, and none of the data itself.

    Attributes
    ----------
    multipliers : Coding or None
        The scalar columns that multiply curves in interactions.
    carriers : (inputs, q)
        Each term's multiplier as a combination of the scalar columns. The centring of the term's
        curves is carried by those coefficients.
    apart, exog
        As in `Formula`.
    batch_dependent : tuple of str
        Terms whose value for one row depends on the other rows.
    """

    formula: str
    response: str
    coding: Coding
    multipliers: Coding | None
    sources: dict[str, Source]
    inputs: list[CurveInput]
    carriers: Floats
    scope: dict[str, Any]
    apart: tuple[str, ...]
    exog: tuple[str | None, ...] | None
    batch_dependent: tuple[str, ...]

    @property
    def expressions(self) -> list[Expression]:
        multiplying = self.multipliers.expressions if self.multipliers else []
        return [
            *self.coding.expressions,
            *multiplying,
            *(s.expression for s in self.sources.values()),
        ]

    def read(
        self, data: Any, get_model: Callable[[str], CurveModel]
    ) -> tuple[pd.Index, Bools, Predictors]:
        """The index of new data, which of its rows are complete, and their predictors."""
        for label in self.batch_dependent:
            raise FormulaError(
                f"The term {label} depends on which rows come together, so it cannot be used on "
                "new data. Use center() or standardize(), or compute the column beforehand."
            )
        names = [name for each in self.coding.expressions for name in each.variables.values()]
        requests = [
            CurveRequest(s.expression, s.positions, bool(s.overridden))
            for s in self.sources.values()
        ]
        rows = gather(Table(data, self.apart), names, requests, self.scope, {})
        complete = rows.complete()
        return rows.scalars.index, complete, self._predictors(rows.take(complete), get_model)

    def _predictors(self, rows: Rows, get_model: Callable[[str], CurveModel]) -> Predictors:
        scalars = self.coding.matrix(rows.scalars, self.scope)
        curves = {
            name: source.on_grid(rows.curves[name], partial(get_model, name))
            for name, source in self.sources.items()
        }
        by = multiplier_columns(self.multipliers, rows, self.scope)
        patchy = {name: source.patchy(rows.curves[name]) for name, source in self.sources.items()}
        return replace(make_predictors(self.inputs, scalars, curves, by), patchy=patchy)


def make_predictors(
    inputs: list[CurveInput], scalars: Floats, curves: dict[str, Floats], by: dict[str, Floats]
) -> Predictors:
    treated = [curves[each.source] for each in inputs]
    multipliers = [None if each.multiplier is None else by[each.multiplier] for each in inputs]
    return Predictors(scalars, curves, treated, multipliers)


def multiplier_columns(
    coding: Coding | None, rows: Rows, scope: dict[str, Any]
) -> dict[str, Floats]:
    if coding is None:
        return {}
    return dict(zip(coding.names, coding.matrix(rows.scalars, scope).T, strict=True))
