"""From a formula and data to a layout and the sample that is fitted."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats
from fdarobust.data.identifiers import number_ids
from fdarobust.data.table import Table
from fdarobust.design.batch_check import batch_dependent_scalars
from fdarobust.design.follow_up import learn_follow_up, require_variation_within
from fdarobust.design.gather import Rows, gather
from fdarobust.design.identify import find_carriers, require_identifiable
from fdarobust.design.layout import Layout, TermCall, batch_dependent_calls, numeric_variables
from fdarobust.design.learn_source import (
    learn_source,
    outline_rescaled_source,
    outline_source,
    read_within,
)
from fdarobust.design.mending import learn_mending, sources_to_mend
from fdarobust.design.options import ModelOptions
from fdarobust.design.predictors import Sample
from fdarobust.design.replicates import with_replicates
from fdarobust.design.responses import learn_response_curves, refuse_joint_pairings
from fdarobust.design.roles import find_roles, learn_response, read_weights, scale_weights
from fdarobust.design.source import Source
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.formula.parsing import CallFactor, CurveFactor, Formula
from fdarobust.formula.scalars import Coding, learn_coding, stand_in
from fdarobust.formula.transforms import CurveRequest
from fdarobust.terms.inputs import CurveInput, make_input
from fdarobust.terms.options import Stretches, TermOptions

FEWEST_ROWS = 3
FEWEST_SPARE_REPEATS = 10


def build(formula: Formula, table: Table, options: ModelOptions) -> tuple[Layout, Sample]:
    options = _with_subjects(options, formula.subjects)
    refuse_joint_pairings(formula, options)
    table = table.with_rows_along(formula.row_dimension).without(formula.apart)
    rows, sources = _gather(formula, table, options)
    kept, weights, weight_type = _usable_rows(rows, options)
    rows = rows.take(kept)
    response_coding = levels = response_source = None
    if formula.response_options is None:
        response_coding, levels, y = learn_response(
            formula.response, rows.scalars, formula.scope, options.family
        )
    else:
        label, extend = formula.response.label, formula.response_options.extend
        response_source, y = learn_response_curves(
            sources.pop(label), rows.curves.pop(label), extend
        )
    coding = learn_coding([(), *formula.scalar_terms], rows.scalars, formula.scope)
    scalars = coding.matrix(rows.scalars, formula.scope)
    require_identifiable(scalars, coding)
    follow_up = strata_labels = None
    if options.family.has_baseline:
        copies = weights if weight_type == "frequency" else np.ones(len(y))
        y, follow_up, strata_labels = learn_follow_up(y, copies, rows.scalars, options.status)
        require_variation_within(scalars, follow_up.strata, coding)

    if weight_type == "frequency":
        _require_enough_repeats(weights, scalars.shape[1])

    placed = {}
    extended = {factor.source.label for factor, _ in formula.curve_terms if factor.options.extend}
    for name, source in sources.items():
        sources[name], placed[name] = learn_source(source, rows.curves.pop(name), name in extended)
    multipliers = _learn_multipliers(formula, rows)
    inputs = _inputs(formula, multipliers, sources, len(y))
    menders = {}
    for name in sources_to_mend(inputs):
        menders[name], sources[name], placed[name] = learn_mending(
            sources[name], placed[name], y, options.family
        )
    calls = [_learn_call(call, rows, formula) for call in formula.calls]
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
        row_dimension=formula.row_dimension,
        batch_dependent=(
            *batch_dependent_scalars(coding, rows.scalars, scalars, formula.scope),
            *batch_dependent_calls(calls, rows.scalars, formula.scope),
            *rows.batch_dependent,
        ),
        family=options.family,
        response_levels=levels,
        response_expression=None if response_source else formula.response,
        response_source=response_source,
        response_coding=response_coding,
        weight_type=None if options.weights is None else weight_type,
        roles={
            role: given if isinstance(given, str) else None for role, given in options.roles.items()
        },
        covariates=numeric_variables([coding, *(call.arguments for call in calls)], rows.scalars),
        calls=calls,
        menders=menders,
    )
    predictors = layout.make_predictors(rows.scalars, scalars, placed)
    subjects = labels = None
    if options.subjects is not None:
        subjects, labels = number_ids(rows.scalars["subjects="], "subjects")
    sample = Sample(
        rows.scalars.index, y, predictors, weights, subjects, labels, kept, follow_up, strata_labels
    )
    replicates = None
    if options.replicates is not None:
        replicates = number_ids(rows.scalars["replicates="], "replicates")[0]
    sample = with_replicates(sample, replicates, layout.response, levels is not None)
    return replace(layout, carriers=find_carriers(predictors)), sample


def _with_subjects(options: ModelOptions, column: str | None) -> ModelOptions:
    if column is None:
        return options
    given = options.subjects
    if given is not None and not (isinstance(given, str) and given == column):
        raise OptionError(f"The formula has (1 | {column}), so leave subjects= out.")
    return replace(options, subjects=column)


def _gather(
    formula: Formula, table: Table, options: ModelOptions
) -> tuple[Rows, dict[str, Source]]:
    """Every row, with each curve variable cropped to what its terms use, and its outline."""
    factors: dict[str, list[CurveFactor]] = {}
    for factor, _ in formula.curve_terms:
        factors.setdefault(factor.source.label, []).append(factor)
    expressions = [each for term in formula.scalar_terms for each in term]
    if formula.response_options is None:
        expressions.insert(0, formula.response)
    else:
        response = CurveFactor(formula.response, formula.response_options)
        factors = {formula.response.label: [response]} | factors
    expressions += [argument for call in formula.calls for argument in call.arguments]
    names = [name for expression in expressions for name in expression.variables.values()]
    roles = find_roles(table, options.roles)
    rows = gather(
        table,
        [*names, *roles],
        [_request(each) for each in factors.values()],
        formula.scope,
        formula.borrowed | roles,
        counted=None if options.weights is None else lambda scalars: read_weights(scalars) > 0,
    )
    sources, curves = {}, {}
    for name, request in rows.requests.items():
        outline = request.expression, rows.curves[name], request.grid, _all_stretches(factors[name])
        if factors[name][0].options.rescale:
            counted = rows.complete() & (read_weights(rows.scalars) > 0)
            source, curves[name] = outline_rescaled_source(*outline, counted)
        else:
            source, curves[name] = outline_source(*outline)
        sources[name] = replace(source, transform=request.transform)
    return rows.cropped(curves), sources


def _request(factors: list[CurveFactor]) -> CurveRequest:
    """Return how to read the curve variable that these terms share."""
    source, rescaled = factors[0].source, {factor.options.rescale for factor in factors}
    if len(rescaled) > 1:
        raise OptionError(
            f"Only some terms of {source.label!r} have rescale=True. Give it to all of them, or "
            "add the curves to the data again under another name."
        )
    ragged = rescaled.pop() or any(factor.options.extend for factor in factors)
    return CurveRequest(source, _shared_grid(factors), ragged=ragged)


def _shared_grid(factors: list[CurveFactor]) -> Any:
    grids = [factor.options.grid for factor in factors if factor.options.grid is not None]
    if not all(np.array_equal(grids[0], grid) for grid in grids[1:]):
        raise OptionError(
            f"{factors[0].source.label!r} is given two different grids. Give grid= once."
        )
    return grids[0] if grids else None


def _all_stretches(factors: list[CurveFactor]) -> Stretches | None:
    """None if any term has the whole grid."""
    if any(factor.options.within is None for factor in factors):
        return None
    return tuple(stretch for factor in factors for stretch in factor.options.within or ())


def _usable_rows(rows: Rows, options: ModelOptions) -> tuple[Bools, Floats, str]:
    """Which rows count, their weights, and how those were read."""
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
    return keep, weights, weight_type


def _require_enough_repeats(frequencies: Floats, n_scalars: int) -> None:
    """Refuse fractions that make many rows count as fewer than the model has parameters."""
    if frequencies.sum() < min(len(frequencies), n_scalars + FEWEST_SPARE_REPEATS):
        raise DataError(
            f"As frequencies, the weights of {len(frequencies)} rows add up to only "
            f"{frequencies.sum():.3g}, too few to fit the model. Pass weight_type='relative'."
        )


def _learn_call(call: CallFactor, rows: Rows, formula: Formula) -> TermCall:
    terms = [(argument,) for argument in call.arguments]
    coding = learn_coding(terms, rows.scalars, formula.scope)
    return TermCall(call.label, call.kind, coding, call.options)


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
    for name in (name for name, count in Counter(x.name for x in factors).items() if count > 1):
        raise FormulaError(
            f"The curve {name!r} appears twice with different options. "
            "Write it the same way each time."
        )
    inputs = []
    for factor in factors:
        source = sources[factor.source.label]
        options = in_grid_units(factor.options, source)
        plain = make_input(factor.name, source.name, options, source.grid, n_rows)
        names = (multipliers.columns_of(factor.name) if multipliers else None) or [plain.name]
        inputs += [
            plain if name == plain.name else replace(plain, name=name, multiplier=name)
            for name in names
        ]
    return inputs


def in_grid_units(options: TermOptions, source: Source) -> TermOptions:
    """Return the options with their dates, durations and period as numbers on the grid."""
    if options.within is not None:
        options = replace(options, within=read_within(options.within, source.columns, source.name))
    if options.periodic is True and source.domain is not None:
        options = replace(options, periodic=source.domain[1] - source.domain[0])
    if isinstance(options.smooth, (timedelta, np.timedelta64)):
        if source.axis == "number":
            raise OptionError(f"The grid of {source.name!r} is no time. Give smooth= a number.")
        unit = pd.Timedelta(1, "D" if source.axis == "date" else "h")
        options = replace(options, smooth=pd.Timedelta(options.smooth) / unit)
    return options
