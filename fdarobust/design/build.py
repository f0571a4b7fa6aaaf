"""From a formula and data to a layout and the sample that is fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats
from fdarobust.data.table import Table
from fdarobust.design.batch_check import batch_dependent_curves, batch_dependent_scalars
from fdarobust.design.identify import find_carriers, require_identifiable
from fdarobust.design.layout import Layout, numeric_variables
from fdarobust.design.options import ModelOptions
from fdarobust.design.predictors import Sample
from fdarobust.design.roles import find_roles, learn_response, read_weights, scale_weights
from fdarobust.design.rows import Rows, gather
from fdarobust.design.source import Source, learn_source
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.formula.expressions import Expression
from fdarobust.formula.parsing import CurveFactor, Formula
from fdarobust.formula.scalars import Coding, learn_coding, stand_in
from fdarobust.formula.transforms import CurveRequest
from fdarobust.terms.inputs import CurveInput, make_input

FEWEST_ROWS = 3


def build(formula: Formula, table: Table, options: ModelOptions) -> tuple[Layout, Sample]:
    options = _with_subjects(options, formula.subjects)
    table, grids = Table(table.data, formula.apart), _grids(formula)
    requests = [
        CurveRequest(each, _numeric(grid), grid is not None) for each, grid in grids.values()
    ]
    rows, weights, weight_type, kept = _usable_rows(formula, table, requests, options)
    response_coding, levels, y = learn_response(
        formula.response, rows.scalars, formula.scope, options.family
    )
    coding = learn_coding([(), *formula.scalar_terms], rows.scalars, formula.scope)
    scalars = coding.matrix(rows.scalars, formula.scope)
    require_identifiable(scalars, coding)

    sources, placed = {}, {}
    for name, (expression, grid) in grids.items():
        sources[name], placed[name] = learn_source(expression, rows.curves[name], grid)
    multipliers = _learn_multipliers(formula, rows)
    inputs = _inputs(formula, multipliers, sources, len(y))
    layout = Layout(
        formula=formula.text,
        response=formula.response.label,
        coding=coding,
        multipliers=multipliers,
        sources=sources,
        inputs=[each.learn(placed[each.source][0], weights) for each in inputs],
        carriers=np.empty(0),
        scope=formula.scope,
        apart=formula.apart,
        exog=formula.exog,
        batch_dependent=(
            *batch_dependent_scalars(coding, rows, scalars, formula),
            *batch_dependent_curves(formula, table, requests),
        ),
        family=options.family,
        response_levels=levels,
        response_expression=formula.response,
        response_coding=response_coding,
        weight_type=None if options.weights is None else weight_type,
        roles={
            role: given if isinstance(given, str) else None
            for role, given in options.roles.items()
            if role != "weights"
        },
        covariates=numeric_variables(coding, rows.scalars),
    )
    predictors = layout.make_predictors(rows.scalars, scalars, placed)
    subjects = labels = None
    if options.subjects is not None:
        subjects, labels = pd.factorize(rows.scalars["subjects="])
    sample = Sample(rows.scalars.index, y, predictors, weights, subjects, labels, kept)
    return replace(layout, carriers=find_carriers(predictors)), sample


def _with_subjects(options: ModelOptions, column: str | None) -> ModelOptions:
    if column is None:
        return options
    given = options.subjects
    if given is not None and not (isinstance(given, str) and given == column):
        raise OptionError(f"The formula has (1 | {column}), so leave subjects= out.")
    return replace(options, subjects=column)


def _grids(formula: Formula) -> dict[str, tuple[Expression, Any]]:
    """Each curve variable with its ``grid=``, which its terms share."""
    grids: dict[str, tuple[Expression, Any]] = {}
    for factor, _ in formula.curve_terms:
        name, grid = factor.source.label, factor.options.grid
        known = grids.get(name, (None, None))[1]
        if known is not None and grid is not None and not np.array_equal(known, grid):
            raise OptionError(f"{name!r} is given two different grids. Give grid= once.")
        grids[name] = factor.source, known if grid is None else grid
    return grids


def _usable_rows(
    formula: Formula, table: Table, requests: list[CurveRequest], options: ModelOptions
) -> tuple[Rows, Floats, str, Bools]:
    """The rows, their weights, how those were read, and which of the data's rows these are."""
    expressions = [formula.response, *(each for term in formula.scalar_terms for each in term)]
    names = [name for expression in expressions for name in expression.variables.values()]
    roles = find_roles(table, options.roles)
    rows = gather(table, [*names, *roles], requests, formula.scope, formula.borrowed | roles)

    gaps = {name: mask for name, mask in rows.missing.items() if mask.any()}
    for name, mask in gaps.items() if options.missing == "raise" else ():
        raise DataError(
            f"{name!r} is missing in {mask.sum()} rows, first in row "
            f"{rows.scalars.index[mask][0]}. Fill them, or pass missing='drop'."
        )
    counts = read_weights(rows.scalars)
    keep = rows.complete() & (counts > 0)
    if keep.sum() < FEWEST_ROWS:
        causes = "".join(
            f" {name!r} is missing in {mask.sum()} rows." for name, mask in gaps.items()
        )
        if options.weights is not None:
            causes += f" The weight is zero in {(counts == 0).sum()} rows."
        raise DataError(
            f"Only {keep.sum()} of {len(keep)} rows can be used, "
            f"and a fit needs {FEWEST_ROWS}.{causes}"
        )
    weights, weight_type = scale_weights(counts[keep], options.weight_type)
    if weight_type == "frequency" and weights.sum() < FEWEST_ROWS:
        raise DataError(
            f"As frequencies, the weights add up to only {weights.sum():g} rows. "
            "Pass weight_type='relative'."
        )
    return rows.take(keep), weights, weight_type, keep


def _numeric(grid: Any) -> Floats | None:
    array = np.asarray(grid)
    return (
        array.astype(float)
        if array.ndim == 1 and array.size and array.dtype.kind in "fiu"
        else None
    )


def _learn_multipliers(formula: Formula, rows: Rows) -> Coding | None:
    interacting = {factor for factor, by in formula.curve_terms if by}
    terms = [
        (stand_in(factor.name), *by) for factor, by in formula.curve_terms if factor in interacting
    ]
    return learn_coding(terms, rows.scalars, formula.scope) if terms else None


def _inputs(
    formula: Formula, multipliers: Coding | None, sources: dict[str, Source], n_rows: int
) -> list[CurveInput]:
    factors: list[CurveFactor] = list(dict.fromkeys(factor for factor, _ in formula.curve_terms))
    if (names := pd.Index([factor.name for factor in factors])).has_duplicates:
        raise FormulaError(
            f"The curve {names[names.duplicated()][0]!r} appears twice with different options. "
            "Write it the same way each time."
        )
    inputs = []
    for factor in factors:
        source = factor.source.label
        plain = make_input(factor.name, source, factor.options, sources[source].grid, n_rows)
        names = (multipliers.columns_of(factor.name) if multipliers else None) or [plain.name]
        inputs += [
            plain if name == plain.name else replace(plain, name=name, multiplier=name)
            for name in names
        ]
    return inputs
