"""The interface without a formula, expressed as one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.data.labels import stem
from fdarobust.data.table import Table, holds_curves
from fdarobust.design.layout import Layout
from fdarobust.exceptions import DataError
from fdarobust.formula.expressions import Expression
from fdarobust.formula.parsing import CurveFactor, Formula
from fdarobust.terms.options import CurveWithOptions, TermOptions


def formula_from_arrays(
    endog: Any, curves: Any, exog: Any, reserved: list[str]
) -> tuple[Formula, Table]:
    """``reserved`` columns of ``exog`` hold weights or subjects, and are no covariates."""
    named = {} if curves is None else _named_curves(curves, "x")
    prefix = "z" if any(re.fullmatch(r"x\d+", name) for name in named) else "x"
    covariates = _covariates(exog, (f"{prefix}{k}" for k in itertools.count(1)))
    order = tuple(
        None if _is_all_ones(v) else k for k, v in covariates.items() if k not in reserved
    )
    covariates = {k: v for k, v in covariates.items() if k in order or k in reserved}
    response = str(endog.name) if isinstance(endog, pd.Series) and endog.name is not None else "y"
    while response in named or response in covariates:
        response += "_"
    for name in named.keys() & covariates.keys():
        raise DataError(f"{name!r} names both a curve and a column of exog. Rename one.")

    factors = [
        CurveFactor(Expression.of_column(name), getattr(given, "options", None) or TermOptions())
        for name, given in named.items()
    ]
    scalars = [name for name in covariates if name not in reserved]
    text = f"{response} ~ " + (" + ".join([*(f"f({name})" for name in named), *scalars]) or "1")
    formula = Formula(
        text,
        Expression.of_column(response),
        [(Expression.of_column(name),) for name in scalars],
        [(factor, ()) for factor in factors],
        {},
        {},
        exog=order,
    )
    return formula, Table({response: endog, **_bare(named), **covariates})


def new_variables(layout: Layout, data: Any, exog: Any) -> Any:
    """``data`` as variables by name, also where it is the model's one curve variable itself."""
    needed = [
        name for source in layout.sources.values() for name in source.expression.variables.values()
    ]
    if isinstance(data, pd.Series) and _is_one_row(data):
        data = pd.DataFrame([data.tolist()], index=[data.name], columns=data.index).infer_objects()
    if not needed:
        if layout.exog is None or (exog is None and isinstance(data, (pd.DataFrame, Mapping))):
            return data
        given = data if exog is None else exog
        return _new_covariates(layout, given) if any(layout.exog) else pd.DataFrame(given)
    if isinstance(data, pd.DataFrame):
        table, start = Table(data, layout.apart), next(iter(layout.sources.values())).stem
        if needed[0] in table or len(set(needed)) > 1:
            if exog is None:
                return data
            data = {name: table.require_curve(name) for name in needed}
        elif start in table.families:
            data = table.require(start)
        elif any(stem(label) != "" for label in data.columns) and not _same_labels(layout, data):
            data = table.require(needed[0])  # raises, since these are some other curve's columns
    if not isinstance(data, Mapping) and len(set(needed)) > 1:
        raise DataError(
            f"The model needs the curves {sorted(set(needed))}. Pass them in a mapping."
        )
    variables = _bare(_named_curves(data, needed[0])) | _new_covariates(layout, exog)
    if absent := [name for name in layout.exog or () if name is not None and name not in variables]:
        raise DataError(f"The model also needs the covariates {absent}. Pass them as exog.")
    return variables


def _same_labels(layout: Layout, frame: pd.DataFrame) -> bool:
    """Month names, or labels that ``grid=`` replaced, have no stem to go by."""
    source = next(iter(layout.sources.values()))
    return set(map(str, frame.columns)) == set(source.overridden) or (
        frame.shape[1] == len(source.positions)
        and all(stem(label) is None for label in frame.columns)
    )


def _is_one_row(series: pd.Series) -> bool:
    """As from ``frame.iloc[0]``, unlike a column of curves."""
    return not holds_curves(series) or (
        series.dtype == object and any(map(np.isscalar, series.dropna()))
    )


def _new_covariates(layout: Layout, exog: Any) -> dict[str, Any]:
    """An array's columns are those of the fitted ``exog``, with or without its constant."""
    if exog is None or isinstance(exog, (pd.DataFrame, Mapping)):
        return _covariates(exog, iter([]))
    if layout.exog is None:
        raise DataError("A formula finds its covariates by name. Put them in data, not in exog.")
    columns, names = [exog] if isinstance(exog, pd.Series) else _columns(exog), layout.exog
    if len(columns) != len(names):
        names = tuple(name for name in names if name is not None)
    if len(columns) != len(names):
        raise DataError(
            f"exog has {len(columns)} columns, but the model's covariates are {list(names)}."
        )
    return {name: column for name, column in zip(names, columns, strict=True) if name is not None}


def _named_curves(curves: Any, default: str) -> dict[str, Any]:
    if isinstance(curves, Mapping):
        return {str(name): given for name, given in curves.items()}
    return {default: curves}


def _bare(named: dict[str, Any]) -> dict[str, Any]:
    return {k: v.data if isinstance(v, CurveWithOptions) else v for k, v in named.items()}


def _covariates(exog: Any, default_names: Iterator[str]) -> dict[str, Any]:
    if exog is None:
        return {}
    if isinstance(exog, pd.Series):
        return {next(default_names) if exog.name is None else str(exog.name): exog}
    if isinstance(exog, (pd.DataFrame, Mapping)):
        return {str(name): exog[name] for name in exog}
    return {
        f"const{k}" if _is_all_ones(c) else next(default_names): c
        for k, c in enumerate(_columns(exog))
    }


def _columns(exog: Any) -> list[Any]:
    array = exog if isinstance(exog, np.ndarray) else np.array(exog, dtype=object)
    if array.ndim not in (1, 2):
        raise DataError(
            f"exog has shape {array.shape}. Give a row per sample and a column per covariate."
        )
    return list(np.atleast_2d(array.T))


def _is_all_ones(column: Any) -> bool:
    """What statsmodels' ``add_constant`` adds; the model has its own intercept."""
    return np.ndim(column) == 1 and bool(pd.Series(column).isin([1]).all())
