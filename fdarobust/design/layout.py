"""What a model has learnt about its variables, and the arrays that it makes of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.data.columns import as_numbers, holds_numbers
from fdarobust.data.completion import CurveModel
from fdarobust.data.table import Table
from fdarobust.design.batch_check import batch_dependent_scalars
from fdarobust.design.follow_up import read_status
from fdarobust.design.gather import Rows, gather
from fdarobust.design.mending import mend
from fdarobust.design.predictors import NewRows, Predictors, Sample
from fdarobust.design.responses import observed_values
from fdarobust.design.roles import (
    Levels,
    code_response,
    find_roles,
    read_offset,
    read_weights,
    response_column,
)
from fdarobust.design.source import Placed, Source
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.families import Family
from fdarobust.formula.expressions import Expression
from fdarobust.formula.scalars import Coding
from fdarobust.repair.search import Mender
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.options import CurveWithOptions

__all__ = ["Layout", "NewRows", "Predictors", "Sample"]


@dataclass(frozen=True)
class TermCall:
    """A `ScalarTerm` as the formula asks for it. ``arguments`` makes its variables' columns."""

    label: str
    kind: str
    arguments: Coding
    options: dict[str, Any]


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
    apart, exog, row_dimension
        As in `Formula`.
    batch_dependent : tuple of str
        Terms whose value for one row depends on the other rows.
    family : Family
        As the user gave it. The fit has it with any parameters estimated.
    response_levels : tuple or None
        The classes. Those of a binomial response are the non-event, then the event.
    response_source : Source or None
        The response, if it is a curve.
    response_expression, response_coding
        How to find the response in new data. A plain column has no coding.
    weight_type : {"frequency", "relative"} or None
        How the weights were read, if there were any.
    roles : dict
        For each of "weights", "subjects", "offset", "exposure", "status" and "strata" that the
        model has, its column's name, or None if it was given as values.
    covariates : tuple of str
        The numeric variables behind the scalar terms.
    calls : list of TermCall
        The penalised terms in scalars.
    menders : dict
        For each source with ``repair=True``, what finds and fills its damage.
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
    family: Family
    response_levels: Levels | None = None
    response_expression: Expression | None = None
    response_coding: Coding | None = None
    weight_type: str | None = None
    roles: dict[str, str | None] = field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    row_dimension: str | None = None
    calls: list[TermCall] = field(default_factory=list)
    menders: dict[str, Mender] = field(default_factory=dict)
    response_source: Source | None = None

    @property
    def is_joint(self) -> bool:
        """Whether the response has several columns: a curve's points, or many classes."""
        return self.response_source is not None or self.family.has_many_classes

    @property
    def reported_columns(self) -> slice:
        """The scalar columns that results show. A baseline hazard takes the intercept's place."""
        return slice(int(self.family.has_baseline), None)

    @property
    def reported_coding(self) -> Coding:
        """The coding of those columns."""
        shown = self.reported_columns
        return replace(self.coding, names=self.coding.names[shown], runs=self.coding.runs[shown])

    @property
    def scalar_codings(self) -> list[Coding]:
        """The coding of the scalar columns, then that of each call's arguments."""
        return [self.coding, *(call.arguments for call in self.calls)]

    @property
    def scalar_expressions(self) -> list[Expression]:
        return [each for coding in self.scalar_codings for each in coding.expressions]

    @property
    def codings(self) -> list[Coding]:
        optional = self.multipliers, self.response_coding
        return [*self.scalar_codings, *(coding for coding in optional if coding is not None)]

    @property
    def expressions(self) -> list[Expression]:
        multiplying = self.multipliers.expressions if self.multipliers else []
        return [
            *self.scalar_expressions,
            *multiplying,
            *(s.expression for s in self.sources.values()),
        ]

    def read(
        self,
        data: Any,
        get_model: Callable[[str], CurveModel],
        *,
        offset: Any = None,
        exposure: Any = None,
        response: Any = False,
        subjects: Any = False,
        weights: Any = False,
        status: Any = None,
        strata: Any = False,
    ) -> NewRows:
        """Read new data.

        ``offset``, ``exposure``, ``response`` and ``subjects`` take values or a column's name.
        The first two default to the fitted columns, and True asks for those of the last two.
        A row that lacks a response which was asked for is not complete; one without a subject is.
        ``weights`` takes the same; None asks for the fitted column, if the data have it.
        ``status`` and ``strata`` are read with the response, by default from the fitted columns.
        Without a response, None asks for the strata all the same.
        """
        _refuse_batch_dependent(self.batch_dependent)
        table = Table(data, self.apart)
        given = {"offset": offset, "exposure": exposure, "subjects": subjects}
        if response is not False and response is not None:
            given |= {"status": status, "strata": None if strata is False else strata}
        elif strata is not False:
            given["strata"] = strata
        roles = self._new_roles(table, given)
        expressions = self.scalar_expressions
        sources, response_curves = self.sources, dict[str, Any]()
        has_response = response is not False and response is not None
        if has_response and self.response_source is not None:
            curve, response_curves = self._response_curve_in(table, response)
            sources = sources | {curve.name: curve}
        elif response is True:
            expressions = [*expressions, self._response_in(table)]
        elif has_response:
            roles["response"] = response
        if weights is None and self.roles.get("weights") in table:
            weights = self.roles["weights"]
        if weights is not None and weights is not False:
            roles["weights"] = weights
        extra = find_roles(table, roles)
        names = [name for each in expressions for name in each.variables.values()]
        extended = {curve.source for curve in self.inputs if curve.options.extend}
        extended -= {name for name, source in self.sources.items() if source.transform}
        requests = [
            replace(source.request, ragged=True) if name in extended else source.request
            for name, source in sources.items()
        ]
        beside = extra | response_curves
        rows = gather(table, [*names, *extra], requests, self.scope, beside, optional="subjects=")
        _refuse_batch_dependent(rows.batch_dependent)
        rows = rows.cropped(
            {name: source.crop(rows.curves[name]) for name, source in sources.items()}
        )
        index, complete = rows.scalars.index, rows.complete() & (read_weights(rows.scalars) > 0)
        rows = rows.take(complete)
        y = None
        if has_response and self.response_source is not None:
            y = observed_values(self.response_source, rows.curves[self.response_source.name])
        elif has_response:
            y = self._new_response(rows.scalars)
        labels = pd.Index(rows.scalars["subjects="].array) if "subjects" in roles else None
        predictors = self._predictors(rows, get_model)
        counts = read_weights(rows.scalars) if "weights" in roles else None
        times = None
        if "status" in roles:
            times, y = y, read_status(rows.scalars, roles["status"])
        of_strata = pd.Index(rows.scalars["strata="].array) if "strata" in roles else None
        return NewRows(index, complete, predictors, y, labels, counts, times, of_strata)

    def _new_roles(self, table: Table, given: dict[str, Any]) -> dict[str, Any]:
        roles = {}
        for role, values in given.items():
            values = bool(values) if isinstance(values, np.bool_) else values
            if values is False or (values is None and role == "subjects"):
                continue
            if role not in self.roles:
                if values is not None:
                    raise OptionError(f"The model was fitted without {role}=. Leave it out.")
            elif values is not None and values is not True:
                roles[role] = values
            elif (column := self.roles[role]) is not None and column in table:
                roles[role] = column
            else:
                other = "" if column is None else f", or give the data the column {column!r}"
                raise DataError(
                    f"The model was fitted with {role}=, which the new rows need too. "
                    f"Pass {role}={other}."
                )
        return roles

    def _response_curve_in(self, table: Table, given: Any) -> tuple[Source, dict[str, Any]]:
        """Return how to read a response curve, and its variable if that was ``given`` apart."""
        assert self.response_source is not None
        if given is True:
            self._response_in(table)
            return self.response_source, {}
        plain = replace(Expression.of_column("response="), label=self.response_source.name)
        curves = table.require_curve(given) if isinstance(given, str) else given
        curves = curves.data if isinstance(curves, CurveWithOptions) else curves
        return replace(self.response_source, expression=plain, transform=None), {
            "response=": curves
        }

    def _response_in(self, table: Table) -> Expression:
        source = self.response_source
        expression = self.response_expression if source is None else source.expression
        if expression is None or not all(name in table for name in expression.variables.values()):
            raise DataError(
                f"The data lack the response {self.response!r}. Add it to them, or give it apart."
            )
        return expression

    def _new_response(self, rows: pd.DataFrame) -> Floats:
        if "response=" in rows or self.response_expression is None:
            column = rows["response="]
        else:
            column = response_column(
                self.response_expression, self.response_coding, rows, self.scope
            )
        return code_response(column, self.response, self.family, self.response_levels)

    def _predictors(self, rows: Rows, get_model: Callable[[str], CurveModel]) -> Predictors:
        scalars = self.coding.matrix(rows.scalars, self.scope)
        _refuse_batch_dependent(
            batch_dependent_scalars(self.coding, rows.scalars, scalars, self.scope)
        )
        _refuse_batch_dependent(batch_dependent_calls(self.calls, rows.scalars, self.scope))
        placed = {
            name: source.on_grid(rows.curves[name], partial(get_model, name))
            for name, source in self.sources.items()
        }
        for name, mender in self.menders.items():
            placed[name] = mend(mender, self.sources[name], placed[name])
        return self.make_predictors(rows.scalars, scalars, placed)

    def make_predictors(
        self, rows: pd.DataFrame, scalars: Floats, placed: dict[str, Placed]
    ) -> Predictors:
        """``placed`` has each source's curves on its grid, and what was filled in."""
        by = {}
        if self.multipliers is not None:
            columns = self.multipliers.matrix(rows, self.scope).T
            by = dict(zip(self.multipliers.names, columns, strict=True))
        curves = {name: values for name, (values, _) in placed.items()}
        return Predictors(
            scalars,
            curves,
            [each.treat(curves[each.source]) for each in self.inputs],
            [None if each.multiplier is None else by[each.multiplier] for each in self.inputs],
            read_offset(rows),
            {name: as_numbers(rows[name], name) for name in self.covariates},
            {name: filling for name, (_, filling) in placed.items() if filling is not None},
            {call.label: call.arguments.matrix(rows, self.scope) for call in self.calls},
        )


def _refuse_batch_dependent(labels: Sequence[str]) -> None:
    for label in labels:
        raise FormulaError(
            f"The term {label} depends on which rows come together, so it cannot be used on "
            "new data. Use center() or standardize(), or compute the column beforehand."
        )


def batch_dependent_calls(
    calls: Sequence[TermCall], rows: pd.DataFrame, scope: Mapping[str, Any]
) -> list[str]:
    """The labels of the calls with an argument that depends on the other rows."""
    return [
        call.label
        for call in calls
        if batch_dependent_scalars(call.arguments, rows, call.arguments.matrix(rows, scope), scope)
    ]


def numeric_variables(codings: Sequence[Coding], rows: pd.DataFrame) -> tuple[str, ...]:
    names = dict.fromkeys(
        name
        for coding in codings
        for factor in coding.factors
        if factor.levels is None
        for name in factor.expression.variables.values()
    )
    return tuple(name for name in names if holds_numbers(rows[name]))
