"""Scalar terms. patsy learns their coding, which is then kept as plain data that can be saved."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from fdarobust._typing import Floats
from fdarobust.data.columns import LARGEST, as_covariate, as_numbers
from fdarobust.exceptions import DataError, FormulaError
from fdarobust.formula.expressions import ONES, Expression


@dataclass(frozen=True)
class FactorCoding:
    """A factor's levels, if it has any, and what each of its stateful transforms has learnt."""

    expression: Expression
    levels: tuple[Any, ...] | None
    learnt: dict[str, dict[str, Any]]

    def evaluate(self, data: dict[str, Any], scope: Mapping[str, Any]) -> Any:
        """Numbers, a column each; or, for a categorical factor, positions in ``levels``."""
        factor, label, count = _Factor(self.expression), self.expression.label, len(data[ONES])
        state: dict[str, Any] = {}
        with _explained(label):
            factor.memorize_passes_needed(state, patsy.EvalEnvironment([dict(scope)]))
            for name, transform in state["transforms"].items():
                vars(transform).update(self.learnt[name])
            values = factor.eval(state, data)
        if isinstance(values, type(patsy.builtins.C([]))):
            values = values.data
        if np.ndim(values) == 0 or len(values) != count:
            raise FormulaError(f"The term {label} does not give one value per row. Correct it.")
        if self.levels is None:
            columns = pd.DataFrame(values).items()
            return np.column_stack([_numbers(column, label) for _, column in columns])
        place = {level: position for position, level in enumerate(self.levels)}
        codes, seen = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
        for level in map(_plain, seen):
            if level not in place:
                raise DataError(
                    f"{label} has the level {level!r}, which the model was not fitted on. "
                    f"Use one of {list(self.levels[:10])}, or refit with that level."
                )
        return np.array([place[level] for level in map(_plain, seen)])[codes]


@dataclass(frozen=True)
class ColumnRun:
    """Adjacent columns: a product of factors, with the contrasts of the categorical ones."""

    factors: tuple[str, ...]
    contrasts: dict[str, Floats]
    width: int


@dataclass(frozen=True)
class Coding:
    """How variables become the columns ``names``."""

    names: tuple[str, ...]
    factors: tuple[FactorCoding, ...]
    runs: tuple[ColumnRun, ...]

    @property
    def expressions(self) -> list[Expression]:
        return [factor.expression for factor in self.factors]

    def columns_of(self, label: str) -> list[str]:
        """The columns that the factor ``label`` takes part in."""
        owners = [run.factors for run in self.runs for _ in range(run.width)]
        return [name for name, owner in zip(self.names, owners, strict=True) if label in owner]

    def matrix(self, rows: pd.DataFrame, scope: Mapping[str, Any]) -> Floats:
        if not self.factors or len(rows) == 0:
            return np.ones((len(rows), len(self.names)))
        data = _patsy_data(self.expressions, rows)
        values = {each.expression.label: each.evaluate(data, scope) for each in self.factors}
        parts = []
        for run in self.runs:
            part = np.ones((len(rows), 1))
            for label in run.factors:  # in patsy's order: the first factor varies fastest
                coded = (
                    run.contrasts[label][values[label]] if label in run.contrasts else values[label]
                )
                part = np.einsum("ij,ik->ijk", coded, part).reshape(len(rows), -1)
            parts.append(part)
        matrix = np.hstack(parts)
        if (bad := np.argwhere(~(np.abs(matrix) <= LARGEST))).size:
            row, column = bad[0]
            raise DataError(
                f"The term {self.names[column]} is {matrix[row, column]} in row {rows.index[row]}. "
                "Correct that row, or use a transform that is finite for it."
            )
        return matrix


class _Factor(patsy.EvalFactor):
    def __init__(self, expression: Expression) -> None:
        super().__init__(expression.code)
        self.expression = expression

    def name(self) -> str:
        return self.expression.label


def stand_in(name: str) -> Expression:
    """A column of ones in a curve's place, so that patsy codes the curve's interactions.

    patsy tells factors apart by their code, so the code includes the name.
    """
    return Expression(name, f"{ONES} + ({name!r} == 0)", {})


def learn_coding(
    terms: Sequence[tuple[Expression, ...]], rows: pd.DataFrame, scope: Mapping[str, Any]
) -> Coding:
    """An empty term is the intercept."""
    expressions = [expression for term in terms for expression in term]
    if not expressions:
        return Coding(("Intercept",), (), (ColumnRun((), {}, 1),))
    data = _patsy_data(expressions, rows)
    term_list = [patsy.Term([_Factor(expression) for expression in term]) for term in terms]
    with _explained("the scalar terms"):
        environment = patsy.EvalEnvironment([dict(scope)])
        keep = patsy.NAAction(NA_types=[])
        (info,) = patsy.design_matrix_builders([term_list], lambda: iter([data]), environment, keep)
    factors = tuple(
        FactorCoding(
            factor.expression,
            None if about.categories is None else tuple(map(_plain, about.categories)),
            {
                name: {key: _plain(value) for key, value in vars(transform).items()}
                for name, transform in about.state["transforms"].items()
            },
        )
        for factor, about in sorted(info.factor_infos.items(), key=lambda item: item[0].name())
    )
    runs = tuple(
        ColumnRun(
            tuple(factor.name() for factor in run.factors),
            {factor.name(): contrast.matrix for factor, contrast in run.contrast_matrices.items()},
            run.num_columns,
        )
        for term_runs in info.term_codings.values()
        for run in term_runs
    )
    return Coding(tuple(info.column_names), factors, runs)


def _plain(value: Any) -> Any:
    """As a file can hold it. patsy sums in extended precision, which differs between machines."""
    if isinstance(value, np.ndarray) and value.dtype == np.longdouble:
        return value.astype(float)
    if isinstance(value, (pd.Interval, pd.Timestamp, pd.Timedelta, pd.Period, dt.date)):
        return str(value)
    if isinstance(value, np.generic):
        return float(value) if isinstance(value, np.floating) else value.item()
    return value


def _patsy_data(expressions: Sequence[Expression], rows: pd.DataFrame) -> dict[str, Any]:
    as_levels = {name for expression in expressions for name in expression.levels}
    bare = {expression.column for expression in expressions}
    variables = {alias: name for each in expressions for alias, name in each.variables.items()}
    data: dict[str, Any] = {ONES: np.ones(len(rows))}
    for alias, name in variables.items():
        data[alias] = as_covariate(rows[name], name, name in as_levels, name in bare).reset_index(
            drop=True
        )
    return data


def _numbers(column: pd.Series, label: str) -> Floats:
    return column.to_numpy() if column.dtype == float else as_numbers(column, label)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Report patsy's errors in the user's own names."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (patsy.PatsyError, TypeError, ValueError, NotImplementedError) as error:
        message = re.sub(
            r"\b_((?:[0-9a-f]{2})+)\b",
            lambda alias: bytes.fromhex(alias[1]).decode(errors="replace"),
            getattr(error, "message", str(error)),
        )
        if "outside the outermost knots" in message:
            message = (
                "a value lies outside the fitted range. Refit with lower_bound= and upper_bound=."
            )
        raise FormulaError(f"Cannot evaluate {what}: {message}") from error
