"""The interface without a formula, expressed as one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.data.columns import as_series
from fdarobust.data.containers import (
    as_pandas,
    column_labels,
    dimension_of,
    is_scikit_fda,
    unlabelled,
    with_rows_along,
)
from fdarobust.data.curves import OwnTimes, read_curves
from fdarobust.data.grids import learn_grid, read_grid
from fdarobust.data.labels import show_axis, stem
from fdarobust.data.table import UNNAMED_CURVE, Table, holds_curves
from fdarobust.design.build import in_grid_units
from fdarobust.design.layout import Layout
from fdarobust.exceptions import DataError, OptionError
from fdarobust.formula.expressions import Expression
from fdarobust.formula.parsing import CurveFactor, Formula
from fdarobust.terms.options import CurveWithOptions, TermOptions

_EXOG_FOR_FORMULA = "A formula finds its covariates by name. Put them in data, not in exog."


def split_columns(endog: Any) -> dict[str, Any] | None:
    """Return the responses in a table, a mapping or a 2-D array by name; None for a single one."""
    endog = as_pandas(endog)
    if isinstance(endog, Mapping):
        return {str(name): column for name, column in endog.items()} or None
    if isinstance(endog, list | tuple) and len(set(map(np.shape, endog))) == 1:
        endog = np.array(endog, dtype=object)
    if (
        np.ndim(endog) != 2
        if isinstance(endog, np.ndarray)
        else not isinstance(endog, pd.DataFrame)
    ):
        return None
    if endog.shape[1] < 2:
        return None
    if endog.shape[1] > len(endog):
        raise DataError(
            f"endog has {endog.shape[1]} columns and only {len(endog)} rows. Give a row to each "
            "sample; if each row is a curve, pass fr.f(endog)."
        )
    if isinstance(endog, np.ndarray):
        return {f"y{k + 1}": column for k, column in enumerate(endog.T)}
    # Under two levels of labels, a scalar column's second one is empty.
    labels = (label if isinstance(label, tuple) else (label,) for label in endog.columns)
    names = [" ".join(map(str, label)).strip() for label in labels]
    if len(set(names)) < len(names):
        raise DataError(f"The columns of endog have the names {names}. Give each its own.")
    return {name: endog.iloc[:, k] for k, name in enumerate(names)}


def formulas_from_arrays(
    endog: Any, curves: Any, exog: Any, reserved: list[str]
) -> list[tuple[Formula, Table]]:
    """Return a formula and its table for each response.

    ``reserved`` columns of ``exog`` hold weights or subjects, and are no covariates.
    """
    if is_scikit_fda(endog):
        endog = CurveWithOptions(endog, TermOptions())
    is_curve = isinstance(endog, CurveWithOptions)
    columns = None if is_curve else split_columns(endog)
    if columns is None:
        return [_formula_from_arrays(endog, None, curves, exog, reserved)]
    return [_formula_from_arrays(y, name, curves, exog, reserved) for name, y in columns.items()]


def _formula_from_arrays(
    endog: Any, response: str | None, curves: Any, exog: Any, reserved: list[str]
) -> tuple[Formula, Table]:
    response_options = None
    if isinstance(endog, CurveWithOptions):
        endog, response_options = endog.data, endog.options
    row_dimension = dimension_of(endog)
    endog, curves, exog = (
        as_pandas(with_rows_along(x, row_dimension)) for x in (endog, curves, exog)
    )
    named = {} if curves is None else _named_curves(curves, "x")
    prefix = "z" if any(re.fullmatch(r"x\d+", name) for name in named) else "x"
    covariates = _covariates(exog, (f"{prefix}{k}" for k in itertools.count(1)))
    order = tuple(
        None if _is_all_ones(v) else k for k, v in covariates.items() if k not in reserved
    )
    covariates = {k: v for k, v in covariates.items() if k in order or k in reserved}
    if response is None:
        response = (
            str(endog.name) if isinstance(endog, pd.Series) and endog.name is not None else "y"
        )
    while response in named or response in covariates:
        response += "_"
    for name in named.keys() & covariates.keys():
        raise DataError(f"{name!r} names both a curve and a column of exog. Rename one.")

    factors = [
        CurveFactor(Expression.of_column(name), getattr(given, "options", None) or TermOptions())
        for name, given in named.items()
    ]
    scalars = [name for name in covariates if name not in reserved]
    left = response if response_options is None else f"f({response})"
    text = f"{left} ~ " + (" + ".join([*(f"f({name})" for name in named), *scalars]) or "1")
    formula = Formula(
        text,
        Expression.of_column(response),
        [(Expression.of_column(name),) for name in scalars],
        [(factor, ()) for factor in factors],
        {},
        {},
        exog=order,
        row_dimension=row_dimension,
        response_options=response_options,
    )
    bare = {k: v.data if isinstance(v, CurveWithOptions) else v for k, v in named.items()}
    return formula, Table({response: endog, **bare, **covariates})


def new_variables(layout: Layout, data: Any, exog: Any) -> Any:
    """``data`` as variables by name, also where it is the model's one curve variable itself."""
    data, exog = as_pandas(_rows_first(layout, data)), as_pandas(_rows_first(layout, exog))
    needed = [
        name for source in layout.sources.values() for name in source.expression.variables.values()
    ]
    if isinstance(data, pd.Series) and _is_one_row(data):
        data = pd.DataFrame(data.to_numpy()[None], [data.name], data.index).infer_objects()
    if not needed:
        if layout.exog is None and exog is not None:
            raise DataError(_EXOG_FOR_FORMULA)
        if layout.exog is None or (exog is None and isinstance(data, (pd.DataFrame, Mapping))):
            return data
        given = data if exog is None else exog
        return _new_covariates(layout, given) if any(layout.exog) else pd.DataFrame(given)
    if isinstance(data, pd.DataFrame):
        table = Table(data, layout.apart)
        if needed[0] not in table and len(set(needed)) == 1:
            data = _only_curve(layout, table, needed[0])
        elif exog is None:
            return data
        else:
            others = [*layout.apart, *(name for name in layout.roles.values() if name)]
            beside = {name: table.require(name) for name in others if name in table.names}
            data = beside | {name: table.require_curve(name) for name in needed}
    if not isinstance(data, Mapping) and len(set(needed)) > 1:
        raise DataError(
            f"The model needs the curves {sorted(set(needed))}. Pass them in a mapping."
        )
    named = _named_curves(data, needed[0])
    variables = {name: _without_options(layout, name, given) for name, given in named.items()}
    variables |= _new_covariates(layout, exog)
    absent = [name for name in layout.exog or () if name is not None and name not in variables]
    if absent:
        raise DataError(f"The model also needs the covariates {absent}. Pass them as exog.")
    return variables


def _rows_first(layout: Layout, data: Any) -> Any:
    """Turn xarray's variables so that their rows run as those of the fit did."""
    grid_names = {source.axis_name for source in layout.sources.values() if source.axis_name}
    return with_rows_along(data, layout.row_dimension, grid_names)


def _without_options(layout: Layout, name: str, given: Any) -> Any:
    """Unwrap new curves from `f`. Its ``grid`` places them; other options must be as fitted."""
    if not isinstance(given, CurveWithOptions):
        return given
    data, source = _rows_first(layout, given.data), layout.sources.get(name)
    if source is None:
        return data
    options = in_grid_units(given.options, source)
    fitted = [each.options for each in layout.inputs if each.source == name]
    for option in sorted(set(given.given) - {"grid"}):
        if not any(getattr(options, option) == getattr(each, option) for each in fitted):
            raise OptionError(
                f"The new curves of {name!r} have {option}={getattr(given.options, option)!r}, but "
                "they are treated as the fitted ones were. Leave the option out, or refit with it."
            )
    if options.grid is None:
        return data
    positions, axis = read_grid(options.grid, name)
    curves = read_curves(data, name, positions)
    was_fitted = np.array_equal(positions, (source.before_rescaling or source.columns).positions)
    if was_fitted or isinstance(curves, OwnTimes):
        return data
    positions = learn_grid(curves, options.grid, name).positions
    labels = pd.to_timedelta(positions, unit="h") if axis == "hours" else show_axis(positions, axis)
    index = unlabelled(len(curves)) if curves.index is None else curves.index
    return pd.DataFrame(curves.values, index, labels)


def _only_curve(layout: Layout, table: Table, name: str) -> Any:
    """The model's one curve, from a table that does not call it by its name."""
    source, frame = next(iter(layout.sources.values())), table.data
    if source.stem in table.column_groups:
        return table.require(source.stem)
    labels = column_labels(frame.columns, name)
    if labels is None or len(table.column_groups.get(UNNAMED_CURVE, ())) == len(labels):
        return frame
    # Month names, or labels that grid= replaced, have no stem to go by.
    stems = {stem(label) for label in labels}
    if (
        stems in ({""}, {source.stem})
        or (source.overridden and set(map(str, labels)) >= set(source.overridden))
        or (stems == {None} and len(labels) == len(source.positions))
    ):
        return frame
    source.columns.refuse_transposed(
        name, frame.index, *map(pd.Index, frame.iloc[:, :1].T.to_numpy())
    )
    return table.require(name)  # raises, since these are some other curve's columns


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
        raise DataError(_EXOG_FOR_FORMULA)
    if isinstance(exog, pd.Series):
        named = [name for name in layout.exog if name is not None]
        if set(named) <= set(map(str, exog.index)):  # one row of a table
            return {str(name): [value] for name, value in exog.items()}
        if (
            exog.name is not None
            and len(named) == 1
            and str(exog.name) != named[0]
            and not re.fullmatch("[xz]1", named[0])
        ):
            raise DataError(f"exog is {exog.name!r}, but the model's covariate is {named[0]!r}.")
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
    return np.ndim(column) == 1 and bool(as_series(column, "exog").isin([1]).all())
