"""From a formula and data to a layout and the sample that is fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.columns import as_numbers
from fdarobust.data.table import Table
from fdarobust.design.batch_check import batch_dependent_curves, batch_dependent_scalars
from fdarobust.design.layout import Layout, Sample, make_predictors, multiplier_columns
from fdarobust.design.rows import Rows, gather
from fdarobust.design.source import Source, learn_source
from fdarobust.exceptions import DataError, FormulaError, OptionError, require_choice
from fdarobust.formula.expressions import Expression
from fdarobust.formula.parsing import CurveFactor, Formula
from fdarobust.formula.scalars import Coding, learn_coding, stand_in
from fdarobust.formula.transforms import CurveRequest
from fdarobust.terms.inputs import CurveInput, make_input

FEWEST_ROWS = 3


def build(
    formula: Formula, table: Table, missing: str, weights: Any, subjects: Any
) -> tuple[Layout, Sample]:
    table, grids = Table(table.data, formula.apart), _grids(formula)
    requests = [
        CurveRequest(each, _numeric(grid), grid is not None) for each, grid in grids.values()
    ]
    rows, counts, subject_codes, kept = _usable_rows(
        formula, table, requests, missing, weights, subjects
    )
    y = _response(formula, rows)
    coding = learn_coding([(), *formula.scalar_terms], rows.scalars, formula.scope)
    scalars = coding.matrix(rows.scalars, formula.scope)
    _require_identifiable(scalars, coding)

    sources, curves, n_filled = {}, {}, {}
    for name, (expression, grid) in grids.items():
        sources[name], curves[name], n_filled[name] = learn_source(
            expression, rows.curves[name], grid
        )
    multipliers = _learn_multipliers(formula, rows)
    by = multiplier_columns(multipliers, rows, formula.scope)
    inputs = _inputs(formula, multipliers, sources, len(y))

    carriers = np.zeros((len(inputs), scalars.shape[1]))
    carriers[:, 0] = 1
    for row, term in zip(carriers, inputs, strict=True):
        if term.multiplier is not None:
            size = np.abs(scalars).max(axis=0)
            row[:] = np.linalg.lstsq(scalars / size, by[term.multiplier], rcond=None)[0] / size
    layout = Layout(
        formula.text,
        formula.response.label,
        coding,
        multipliers,
        sources,
        inputs,
        carriers,
        formula.scope,
        formula.apart,
        formula.exog,
        (
            *batch_dependent_scalars(coding, rows, scalars, formula),
            *batch_dependent_curves(formula, table, requests),
        ),
    )
    predictors = make_predictors(inputs, scalars, curves, by)
    return layout, Sample(rows.scalars.index, y, predictors, counts, subject_codes, kept, n_filled)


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
    formula: Formula,
    table: Table,
    requests: list[CurveRequest],
    missing: str,
    weights: Any,
    subjects: Any,
) -> tuple[Rows, Floats, Ints | None, Bools]:
    require_choice("missing", missing, ("drop", "raise"))
    expressions = [formula.response, *(each for term in formula.scalar_terms for each in term)]
    names = [name for expression in expressions for name in expression.variables.values()]
    extra = dict(formula.borrowed)
    for role, given in (("weights=", weights), ("subjects=", subjects)):
        if given is not None:
            extra[role] = table.require(given) if isinstance(given, str) else given
            names.append(role)
    rows = gather(table, names, requests, formula.scope, extra)

    gaps = {name: mask for name, mask in rows.missing.items() if mask.any()}
    for name, mask in gaps.items() if missing == "raise" else ():
        raise DataError(
            f"{name!r} is missing in {mask.sum()} rows, first in row "
            f"{rows.scalars.index[mask][0]}. Fill them, or pass missing='drop'."
        )
    keep = rows.complete()
    counts = (
        np.ones(len(keep)) if weights is None else as_numbers(rows.scalars["weights="], "weights")
    )
    if (counts < 0).any():
        raise DataError(
            f"weights count repeats, so {np.nanmin(counts):g} cannot be one. Correct it."
        )
    keep &= counts > 0
    if keep.sum() >= FEWEST_ROWS > counts[keep].sum():
        raise DataError(
            f"weights count repeats, and these add up to only {counts[keep].sum():g} rows. "
            "Rescale them to a mean of 1."
        )
    if keep.sum() < FEWEST_ROWS:
        causes = "".join(
            f" {name!r} is missing in {mask.sum()} rows." for name, mask in gaps.items()
        )
        if weights is not None:
            causes += f" The weight is zero in {(counts == 0).sum()} rows."
        raise DataError(
            f"Only {keep.sum()} of {len(keep)} rows can be used, "
            f"and a fit needs {FEWEST_ROWS}.{causes}"
        )
    rows = rows.take(keep)
    codes = None if subjects is None else pd.factorize(rows.scalars["subjects="])[0]
    return rows, counts[keep], codes, keep


def _numeric(grid: Any) -> Floats | None:
    array = np.asarray(grid)
    return (
        array.astype(float)
        if array.ndim == 1 and array.size and array.dtype.kind in "fiu"
        else None
    )


def _response(formula: Formula, rows: Rows) -> Floats:
    response = formula.response
    if response.column is not None:
        return as_numbers(rows.scalars[response.column], response.column)
    coding = learn_coding([(response,)], rows.scalars, formula.scope)
    values = coding.matrix(rows.scalars, formula.scope)
    if coding.factors[0].levels == (False, True):
        return values[:, 1]
    if coding.factors[0].levels is not None or values.shape[1] != 1:
        raise DataError(f"The response {response.label} must be one number per row.")
    return values[:, 0]


def _require_identifiable(scalars: Floats, coding: Coding) -> None:
    n_rows, width = scalars.shape
    if width >= n_rows:
        widest = max(coding.factors, key=lambda factor: len(factor.levels or ()))
        hint = (
            f" {widest.expression.label} has {len(widest.levels)} levels." if widest.levels else ""
        )
        raise DataError(
            f"The scalar terms make {width} columns, too many for {n_rows} rows.{hint} "
            "Remove a term; identifiers do not belong in the model."
        )
    if width > 1:
        centred = scalars[:, 1:] - scalars[:, 1:].mean(axis=0)
        spread = np.abs(centred).max(axis=0)
        constant = spread <= 1e-14 * np.abs(scalars[:, 1:]).max(axis=0)
        centred /= np.where(constant, np.inf, spread)
        repeats = np.abs(np.diag(np.linalg.qr(centred, mode="r"))) < 1e-10 * np.sqrt(n_rows)
        for column in np.flatnonzero(constant if constant.any() else repeats):
            cause = "is constant" if constant[column] else "is collinear with the terms before it"
            raise DataError(
                f"The scalar column {coding.names[column + 1]} {cause}, so its effect cannot be "
                "estimated. Remove it from the model."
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
