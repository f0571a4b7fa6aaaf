"""Between the records of the schema and the working classes.

A field goes to and from the attribute of the same name, unless it is listed in `DERIVED`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fdarobust._typing import Floats
from fdarobust.data.completion import CurveModel
from fdarobust.data.grids import Grid
from fdarobust.design.layout import Layout, TermCall
from fdarobust.design.source import Source
from fdarobust.families import FAMILIES, Family
from fdarobust.fit.fit import Fit
from fdarobust.fit.joint import JointEffects
from fdarobust.fit.parts import (
    Adaptation,
    Assessment,
    KeptMisses,
    Optimum,
    Outcome,
    Subjects,
)
from fdarobust.formula.expressions import Expression
from fdarobust.formula.readings import Reading
from fdarobust.formula.scalars import Coding, ColumnRun, FactorCoding
from fdarobust.formula.scope import StoredName
from fdarobust.formula.stateful import Learnt
from fdarobust.formula.transforms import Operand, Transform
from fdarobust.inference.averaging import Averaging
from fdarobust.inference.bands import Uncertainty
from fdarobust.inference.baseline_errors import BaselineErrors
from fdarobust.inference.conformal import Calibration
from fdarobust.inference.hazards import Hazards
from fdarobust.inference.joint_bands import CurveErrors
from fdarobust.inference.joint_limits import ClassLimits, CurveLimits
from fdarobust.inference.joint_tests import JointTests
from fdarobust.inference.novelty import Fence
from fdarobust.inference.scalars import ScalarErrors
from fdarobust.inference.sensitivity import Nonlinear, Sensitivity
from fdarobust.inference.significance import CurveTests
from fdarobust.inference.statistics import Statistics
from fdarobust.lasso.path import Path
from fdarobust.lasso.search import Search
from fdarobust.mixed.posterior import Covariance
from fdarobust.problem import Coefficients, Units
from fdarobust.repair.bins import count_bins
from fdarobust.repair.law import CurveLaw
from fdarobust.repair.search import Mender
from fdarobust.robust.screen import Screen
from fdarobust.storage import constants
from fdarobust.storage.schema import DTYPES, SchemaError, record_fields, split
from fdarobust.storage.version1.behaviour import (
    CurveModelWithoutErrors,
    InputWithoutHoles,
    ScreenFence,
)
from fdarobust.terms.basis import Basis
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.kernel import Aspects
from fdarobust.terms.linear import LinearTerm
from fdarobust.terms.modes import Modes
from fdarobust.terms.options import TermOptions
from fdarobust.terms.registry import TERMS


def _family(name: str, parameters: dict[str, Any]) -> Family:
    if name not in FAMILIES:
        raise SchemaError(f"the family {name!r} is unknown")
    return FAMILIES[name](**parameters)


# What builds each record from its fields.
CLASSES: dict[str, Any] = {
    "family": _family,
    "model": Fit.from_parts,
    "layout": Layout,
    "call": TermCall,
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
    "options": TermOptions,
    "basis": Basis,
    "modes": Modes,
    "mender": Mender,
    "curve_law": CurveLaw,
    "adaptation": Adaptation,
    "path": Path,
    "averaging": Averaging,
    "misfit": KeptMisses,
    "outcome": Outcome,
    "optimum": Optimum,
    "subjects": Subjects,
    "hazards": Hazards,
    "baseline_errors": BaselineErrors,
    "nonlinear": Nonlinear,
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
    "screen": Screen,
    "joint": JointEffects,
    "matrices": Coefficients,
    "joint_tests": JointTests,
    "curve_errors": CurveErrors,
    "curve_limits": CurveLimits,
    "class_limits": ClassLimits,
}
# The records that have one of several classes, which their field "variant" names.
VARIANTS: dict[str, dict[str, Any]] = {
    "term": TERMS,
    "input": {"plain": CurveInput, "spans holes": InputWithoutHoles},
    "curve_model": {"calibrated": CurveModel, "mean only": CurveModelWithoutErrors},
    "fence": {"leverage": Fence, "screen": ScreenFence},
}
# Attributes that are built as None, because the file has them elsewhere.
ELSEWHERE: dict[Any, list[str]] = {Source: ["model"], TermOptions: ["grid"], LinearTerm: ["curve"]}


class _Function(NamedTuple):
    name: str
    degree: int
    knots: Floats
    coefficients: Floats


def _functions(fit: Fit) -> list[_Function]:
    return [
        _Function(
            term.curve.name,
            term.basis.degree,
            term.curve.start + term.curve.length * term.basis.knots,
            fit.outcome.units.y_scale * term.spline_coefficients(coef),
        )
        for term, coef in zip(fit.curves, fit.reported_coefficients, strict=False)
    ]


# Fields that are worked out from the others, and not passed to a class.
DERIVED: dict[tuple[str, str], Callable[[Any], Any]] = {("model", "functions"): _functions}


def describe(value: Any, kind: str = "model") -> Any:
    """Convert working objects to a document of the schema's type ``kind``."""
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
        return _describe_record(value, inner)
    if inner == "constant":
        return constants.encode(value)
    return value.item() if isinstance(value, np.generic) else value


def _describe_record(value: Any, record: str) -> dict[str, Any]:
    variant = None
    if record in VARIANTS:
        variant = {each: name for name, each in VARIANTS[record].items()}[type(value)]
    described = {}
    for name, kind in record_fields(record, variant).items():
        if name == "variant":
            described[name] = variant
        elif (record, name) in DERIVED:
            described[name] = describe(DERIVED[record, name](value), kind)
        else:
            described[name] = describe(getattr(value, name), kind)
    return described


def restore(document: dict[str, Any]) -> tuple[Fit, list[Expression]]:
    """Build the fit of a checked document. Also return its expressions, as yet unvetted."""
    expressions: list[Expression] = []
    fit = _build(document, "model", expressions)
    count = len(fit.layout.inputs)
    if fit.curves != fit.terms[:count]:
        raise SchemaError("the terms do not begin with one curve for each input")
    pairs = zip(fit.curves, fit.layout.inputs, strict=True)
    curves = [replace(term, curve=curve) for term, curve in pairs]
    fit = replace(fit, terms=[*curves, *fit.terms[count:]])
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
        built = _build_record(value, inner, expressions)
        expressions += [built] if inner == "expression" else []
        return built
    return constants.decode(value) if inner == "constant" else value


def _build_record(value: dict[str, Any], record: str, expressions: list[Expression]) -> Any:
    variant = value.get("variant")
    if record in VARIANTS and variant not in VARIANTS[record]:
        raise SchemaError(f"the {record} {variant!r} is unknown")
    build = VARIANTS[record][str(variant)] if record in VARIANTS else CLASSES[record]
    given = {
        name: _build(value[name], kind, expressions)
        for name, kind in record_fields(record, variant).items()
        if name != "variant" and (record, name) not in DERIVED
    }
    # A term without lines of its own in the schema has all its attributes in one field.
    state = given.pop("state", {}) if record == "term" else {}
    return build(**given, **state, **dict.fromkeys(ELSEWHERE.get(build, ())))


def _require_consistent(fit: Fit, document: dict[str, Any]) -> None:
    """Check what the schema's types and shapes cannot say."""
    layout = fit.layout
    for coding in layout.codings:
        if sum(run.width for run in coding.runs) != len(coding.names):
            raise SchemaError("a coding's runs do not add up to its columns")
    if len(layout.coding.names) != layout.carriers.shape[1]:
        raise SchemaError("the scalar columns do not match their coefficients")
    _require_joint_parts(fit)
    for name, source in layout.sources.items():
        if len(source.grid) != len(fit.curve_models[name].mean):
            raise SchemaError(f"the grid of {name!r} does not match its curve model")
    for name, mender in layout.menders.items():
        sizes = {len(mender.law.centre), len(mender.tie_surprise) + 1}
        if name not in layout.sources or sizes != {len(layout.sources[name].grid)}:
            raise SchemaError(f"the repair of {name!r} does not match a source's grid")
        if mender.coarse and len(mender.coarse.law.centre) != count_bins(len(mender.law.centre)):
            raise SchemaError(f"the repair of {name!r} has the wrong number of bins")
    for term, found, stored in zip(fit.curves, _functions(fit), document["functions"], strict=True):
        if term.curve.source not in layout.sources or not (np.diff(term.curve.grid) > 0).all():
            raise SchemaError(f"{found.name!r} has no source, or its grid does not ascend")
        for name in ("knots", "coefficients"):
            values, size = getattr(found, name), np.abs(stored[name]).max()
            if values.shape != stored[name].shape or not np.allclose(
                values, stored[name], rtol=0, atol=1e-9 * size
            ):
                raise SchemaError(f"the {name} of {found.name!r} do not match its modes")


def _require_joint_parts(fit: Fit) -> None:
    layout, source = fit.layout, fit.layout.response_source
    levels = layout.response_levels or ()
    if layout.family.has_classes and len(levels) != 2:
        raise SchemaError("a binomial response does not have two levels")
    needed = [
        (layout.is_joint, (fit.joint, fit.joint_tests)),
        (source is not None, (fit.curve_errors, fit.curve_limits)),
        (layout.family.has_many_classes, (fit.class_limits,)),
    ]
    if any((part is not None) != is_needed for is_needed, parts in needed for part in parts):
        raise SchemaError("the joint parts do not suit the response")
    if fit.joint is not None and len(fit.joint.centre) != len(source.grid if source else levels):
        raise SchemaError("the joint effects do not match the response's grid or classes")
