"""Between the records of the schema and the working classes.

A field goes to and from the attribute of the same name, unless it is listed in `DERIVED`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fdarobust._typing import Floats
from fdarobust.data.completion import CurveModel
from fdarobust.data.grids import Grid
from fdarobust.design.layout import Layout
from fdarobust.design.source import Source
from fdarobust.families import FAMILIES, Family
from fdarobust.fit.live import reported_coefficients
from fdarobust.fit.parts import (
    Assessment,
    Nonlinear,
    Optimum,
    Outcome,
    SavedFit,
    Sensitivity,
    Subjects,
)
from fdarobust.formula.expressions import Expression
from fdarobust.formula.readings import Reading
from fdarobust.formula.scalars import Coding, ColumnRun, FactorCoding
from fdarobust.formula.scope import StoredName
from fdarobust.formula.stateful import Learnt
from fdarobust.formula.transforms import Operand, Transform
from fdarobust.inference.bands import Uncertainty
from fdarobust.inference.conformal import Calibration
from fdarobust.inference.novelty import Fence
from fdarobust.inference.scalars import ScalarErrors
from fdarobust.inference.significance import CurveTests
from fdarobust.inference.statistics import Statistics
from fdarobust.lasso.path import Path
from fdarobust.lasso.search import Search
from fdarobust.mixed.posterior import Covariance
from fdarobust.problem import Coefficients, Units
from fdarobust.robust.screen import Screen
from fdarobust.storage import constants
from fdarobust.storage.schema import DTYPES, SCHEMA, SchemaError, split
from fdarobust.terms.basis import Basis
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.kernel import Aspects, KernelTerm
from fdarobust.terms.linear import LinearTerm
from fdarobust.terms.modes import Modes
from fdarobust.terms.options import TermOptions


def _family(name: str, parameters: dict[str, Any]) -> Family:
    if name not in FAMILIES:
        raise SchemaError(f"the family {name!r} is unknown")
    return FAMILIES[name](**parameters)


# What builds each record from its fields.
CLASSES: dict[str, Any] = {
    "family": _family,
    "model": SavedFit,
    "layout": Layout,
    "name": StoredName,
    "expression": Expression,
    "coding": Coding,
    "factor": FactorCoding,
    "learnt": Learnt,
    "run": ColumnRun,
    "reading": Reading,
    "source": Source,
    "transform": Transform,
    "operand": Operand,
    "grid": Grid,
    "input": CurveInput,
    "options": TermOptions,
    "term": LinearTerm,
    "basis": Basis,
    "modes": Modes,
    "curve_model": CurveModel,
    "path": Path,
    "outcome": Outcome,
    "optimum": Optimum,
    "subjects": Subjects,
    "nonlinear": Nonlinear,
    "kernel": KernelTerm,
    "aspects": Aspects,
    "sensitivity": Sensitivity,
    "units": Units,
    "coefficients": Coefficients,
    "search": Search,
    "assessment": Assessment,
    "statistics": Statistics,
    "scalar_errors": ScalarErrors,
    "curve_tests": CurveTests,
    "uncertainty": Uncertainty,
    "calibration": Calibration,
    "covariance": Covariance,
    "fence": Fence,
    "screen": Screen,
}
# Attributes that are built as None, because the file has them elsewhere.
ELSEWHERE = {"source": ["model"], "options": ["grid"], "term": ["curve"]}


class _Function(NamedTuple):
    name: str
    degree: int
    knots: Floats
    coefficients: Floats


def _functions(fit: SavedFit) -> list[_Function]:
    return [
        _Function(
            term.curve.name,
            term.basis.degree,
            term.curve.start + term.curve.length * term.basis.knots,
            fit.outcome.units.y_scale * term.spline_coefficients(coef),
        )
        for term, coef in zip(fit.terms, reported_coefficients(fit), strict=True)
    ]


# Fields that are worked out from the others, and not passed to a class.
DERIVED: dict[tuple[str, str], Callable[[Any], Any]] = {("model", "functions"): _functions}


def describe(value: Any, kind: str = "model") -> Any:
    """From working objects to a document."""
    form, inner, _ = split(kind)
    if form == "optional":
        return None if value is None else describe(value, inner)
    if form == "array":
        return np.asarray(value, DTYPES[inner])
    if form == "list":
        return [describe(item, inner) for item in value]
    if form == "map":
        return {key: describe(item, inner) for key, item in value.items()}
    if form == "record":
        return {
            name: describe(
                DERIVED[inner, name](value) if (inner, name) in DERIVED else getattr(value, name),
                each,
            )
            for name, each in SCHEMA[inner].items()
        }
    if inner == "constant":
        return constants.encode(value)
    return value.item() if isinstance(value, np.generic) else value


def restore(document: dict[str, Any]) -> tuple[SavedFit, list[Expression]]:
    """From a checked document to a fit, and all the code in it, which has yet to be vetted."""
    expressions: list[Expression] = []
    fit = _build(document, "model", expressions)
    pairs = zip(fit.terms, fit.layout.inputs, strict=True)
    fit = replace(fit, terms=[replace(term, curve=curve) for term, curve in pairs])
    _require_consistent(fit, document)
    return fit, expressions


def _build(value: Any, kind: str, expressions: list[Expression]) -> Any:
    form, inner, _ = split(kind)
    if form == "optional":
        return None if value is None else _build(value, inner, expressions)
    if form == "list":
        items = [_build(item, inner, expressions) for item in value]
        return tuple(items) if inner.rstrip("?") in ("text", "label") else items
    if form == "map":
        return {key: _build(item, inner, expressions) for key, item in value.items()}
    if form == "record":
        given = {
            name: _build(value[name], each, expressions)
            for name, each in SCHEMA[inner].items()
            if (inner, name) not in DERIVED
        }
        built = CLASSES[inner](**given, **dict.fromkeys(ELSEWHERE.get(inner, ())))
        expressions += [built] if inner == "expression" else []
        return built
    return constants.decode(value) if inner == "constant" else value


def _require_consistent(fit: SavedFit, document: dict[str, Any]) -> None:
    """What shapes alone cannot say."""
    layout = fit.layout
    for coding in filter(None, (layout.coding, layout.multipliers, layout.response_coding)):
        if sum(run.width for run in coding.runs) != len(coding.names):
            raise SchemaError("a coding's runs do not add up to its columns")
    if len(layout.coding.names) != layout.carriers.shape[1]:
        raise SchemaError("the scalar columns do not match their coefficients")
    for name, source in layout.sources.items():
        if len(source.grid) != len(fit.curve_models[name].mean):
            raise SchemaError(f"the grid of {name!r} does not match its curve model")
    for term, found, stored in zip(fit.terms, _functions(fit), document["functions"], strict=True):
        if term.curve.source not in layout.sources or not (np.diff(term.curve.grid) > 0).all():
            raise SchemaError(f"{found.name!r} has no source, or its grid does not ascend")
        for name in ("knots", "coefficients"):
            values, size = getattr(found, name), np.abs(stored[name]).max()
            if values.shape != stored[name].shape or not np.allclose(
                values, stored[name], rtol=0, atol=1e-9 * size
            ):
                raise SchemaError(f"the {name} of {found.name!r} do not match its modes")


def unsaved_attributes() -> list[str]:
    """Those that a working class has gained, and that the schema has not."""
    return [
        f"{record}.{field.name}"
        for record, kind in CLASSES.items()
        if is_dataclass(kind)
        for field in fields(kind)
        if field.name not in (*SCHEMA[record], *ELSEWHERE.get(record, ()))
    ]
