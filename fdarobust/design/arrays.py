"""The interface without a formula, expressed as one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.design.expressions import Expression
from fdarobust.design.formula import CurveFactor, Formula
from fdarobust.design.layout import Layout
from fdarobust.design.options import CurveWithOptions, TermOptions
from fdarobust.design.table import Table, holds_curves
from fdarobust.exceptions import DataError


def formula_from_arrays(
    endog: Any, curves: Any, exog: Any, reserved: list[str]
) -> tuple[Formula, Table]:
    """``reserved`` columns of ``exog`` hold weights or subjects, and are no covariates."""
    named = _named_curves(curves, "x")
    if not named:
        raise DataError("curves is empty. Give at least one curve variable.")
    prefix = "z" if any(re.fullmatch(r"x\d+", name) for name in named) else "x"
    covariates = _covariates(exog, (f"{prefix}{k}" for k in itertools.count(1)))
    covariates = {k: v for k, v in covariates.items() if k in reserved or not _is_all_ones(v)}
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
    text = f"{response} ~ " + " + ".join([*(f"f({name})" for name in named), *scalars])
    formula = Formula(
        text,
        Expression.of_column(response),
        [(Expression.of_column(name),) for name in scalars],
        [(factor, ()) for factor in factors],
        {},
        {},
    )
    return formula, Table({response: endog, **_bare(named), **covariates})


def new_variables(layout: Layout, data: Any, exog: Any) -> Any:
    """``data`` as variables by name, also where it is the model's one curve variable itself."""
    needed = [
        name for source in layout.sources.values() for name in source.expression.variables.values()
    ]
    if isinstance(data, pd.Series) and not holds_curves(data):  # one row of a table
        data = pd.DataFrame([data.tolist()], index=[data.name], columns=data.index).infer_objects()
    is_table = isinstance(data, Mapping) or (
        isinstance(data, pd.DataFrame) and (needed[0] in Table(data) or not _is_one_curve(data))
    )
    if not is_table and len(set(needed)) > 1:
        raise DataError(
            f"The model needs the curves {sorted(set(needed))}. Pass them in a mapping."
        )
    if isinstance(data, pd.DataFrame) and is_table:
        if exog is None:
            return data
        data = {name: Table(data).require_curve(name) for name in needed}
    return {**_bare(_named_curves(data, needed[0])), **_new_covariates(layout, exog)}


def _new_covariates(layout: Layout, exog: Any) -> dict[str, Any]:
    """An array's columns are the model's covariates in order, perhaps after a constant."""
    if exog is None or isinstance(exog, (pd.DataFrame, Mapping)):
        return _covariates(exog, iter([]))
    names = list(dict.fromkeys(n for run in layout.coding.runs for n in run.factors))
    columns = [exog] if isinstance(exog, pd.Series) else _columns(exog)
    if len(columns) == len(names) + 1 and (
        ones := [k for k, c in enumerate(columns) if _is_all_ones(c)]
    ):
        del columns[ones[0]]
    if len(columns) != len(names):
        raise DataError(f"exog has {len(columns)} columns, but the model's covariates are {names}.")
    return dict(zip(names, columns, strict=True))


def _is_one_curve(frame: pd.DataFrame) -> bool:
    return any(len(labels) == frame.shape[1] for labels in Table(frame).families.values())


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
    return {next(default_names): column for column in _columns(exog) if not _is_all_ones(column)}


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
