"""Scalar terms. patsy learns their coding, which is then kept as plain data that can be saved."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from fdarobust._typing import Floats
from fdarobust.data.columns import LARGEST, as_covariate, as_numbers
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.formula import stateful
from fdarobust.formula.expressions import ONES, Expression, alias_of, explained
from fdarobust.formula.readings import Reading, level_positions, plain_level


@dataclass(frozen=True)
class FactorCoding:
    """A factor's levels, if it has any, and what each of its stateful transforms has learnt."""

    expression: Expression
    levels: tuple[Any, ...] | None
    learnt: tuple[stateful.Learnt, ...]

    def evaluate(self, data: dict[str, Any], scope: Mapping[str, Any]) -> Any:
        """Numbers, a column each; or, for a categorical factor, positions in ``levels``."""
        label, count = self.expression.label, len(data[ONES])
        with explained(label):
            values, _ = stateful.run(self.expression.code, {**scope, **data}, self.learnt)
        if isinstance(values, type(patsy.builtins.C([]))):
            values = values.data
        if np.ndim(values) == 0 or len(values) != count:
            raise FormulaError(f"The term {label} does not give one value per row. Correct it.")
        if self.levels is None:
            columns = pd.DataFrame(values).items()
            return np.column_stack([_numbers(column, label) for _, column in columns])
        return level_positions(values, self.levels, label)


@dataclass(frozen=True)
class ColumnRun:
    """Adjacent columns: a product of factors, with the contrasts of the categorical ones.

    ``term`` names the formula's term, if that has more factors than this run of it.
    """

    factors: tuple[str, ...]
    contrasts: dict[str, Floats]
    width: int
    term: str | None = None

    @property
    def label(self) -> str:
        return self.term or ":".join(self.factors) or "Intercept"


@dataclass(frozen=True)
class Coding:
    """How variables become the columns ``names``. ``readings`` are by each variable's alias."""

    names: tuple[str, ...]
    factors: tuple[FactorCoding, ...]
    runs: tuple[ColumnRun, ...]
    readings: dict[str, Reading] = field(default_factory=dict)

    @property
    def expressions(self) -> list[Expression]:
        return [factor.expression for factor in self.factors]

    @property
    def term_columns(self) -> dict[str, list[int]]:
        """The positions of each term's columns, by the term's label."""
        columns: dict[str, list[int]] = {}
        labels = [run.label for run in self.runs for _ in range(run.width)]
        for position, label in enumerate(labels):
            columns.setdefault(label, []).append(position)
        return columns

    def of_term(self, label: str) -> Coding:
        """Return the coding of one term's columns alone."""
        runs = tuple(run for run in self.runs if run.label == label)
        used = {factor for run in runs for factor in run.factors}
        factors = tuple(each for each in self.factors if each.expression.label in used)
        names = tuple(self.names[position] for position in self.term_columns[label])
        return Coding(names, factors, runs, self.readings)

    def read_hypotheses(self, given: Any) -> tuple[Floats, Floats]:
        """Return R and q of the hypotheses ``R @ params = q``."""
        names = list(self.names)
        try:
            constraint = patsy.DesignInfo(names).linear_constraint(given)
        except (patsy.PatsyError, ValueError, TypeError) as error:
            cause = getattr(error, "message", error)
            raise OptionError(
                f"Cannot read the hypothesis {given!r:.80}: {cause}. Write it in the coefficients "
                f"{names}, or as a matrix with a column for each. For a curve, see curve_tests()."
            ) from error
        if not constraint.coefs.any(axis=1).all():
            raise OptionError("A hypothesis involves no coefficient. Leave it out.")
        return constraint.coefs, constraint.constants[:, 0]

    def columns_of(self, label: str) -> list[str]:
        """The columns that the factor ``label`` takes part in."""
        owners = [run.factors for run in self.runs for _ in range(run.width)]
        return [name for name, owner in zip(self.names, owners, strict=True) if label in owner]

    def matrix(self, rows: pd.DataFrame, scope: Mapping[str, Any]) -> Floats:
        if not self.factors or len(rows) == 0:
            return np.ones((len(rows), len(self.names)))
        names = {alias: name for each in self.expressions for alias, name in each.variables.items()}
        columns = {
            name: self.readings[alias].read(rows[name], name) for alias, name in names.items()
        }
        data = _by_alias(columns, len(rows))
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
    """A factor that has been evaluated, so that patsy has only its coding to work out."""

    def __init__(self, expression: Expression, values: Any) -> None:
        super().__init__(expression.code)
        self.expression, self.values = expression, values

    def name(self) -> str:
        return self.expression.label

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, memorize_state: Any, data: Any) -> Any:
        return self.values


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
    columns, readings = _read_afresh(expressions, rows)
    names, values, learnt = {**scope, **_by_alias(columns, len(rows))}, {}, {}
    for each in {each.code: each for each in expressions}.values():
        with explained(each.label):
            values[each.code], learnt[each.code] = stateful.run(each.code, names)
    term_list = [patsy.Term([_Factor(each, values[each.code]) for each in term]) for term in terms]
    with explained("the scalar terms"):
        environment = patsy.EvalEnvironment([])
        keep = patsy.NAAction(NA_types=[])
        (info,) = patsy.design_matrix_builders([term_list], lambda: iter([{}]), environment, keep)
    factors = tuple(
        FactorCoding(
            factor.expression,
            None if about.categories is None else tuple(map(plain_level, about.categories)),
            learnt[factor.expression.code],
        )
        for factor, about in sorted(info.factor_infos.items(), key=lambda item: item[0].name())
    )
    runs = tuple(
        ColumnRun(
            tuple(factor.name() for factor in run.factors),
            {factor.name(): contrast.matrix for factor, contrast in run.contrast_matrices.items()},
            run.num_columns,
            term.name() if len(run.factors) < len(term.factors) else None,
        )
        for term, term_runs in info.term_codings.items()
        for run in term_runs
    )
    return Coding(tuple(info.column_names), factors, runs, readings)


def _read_afresh(
    expressions: Sequence[Expression], rows: pd.DataFrame
) -> tuple[dict[str, pd.Series], dict[str, Reading]]:
    """The one place where a column's type is inferred."""
    as_levels = {name for expression in expressions for name in expression.levels}
    bare = {expression.column for expression in expressions}
    columns, readings = {}, {}
    for name in dict.fromkeys(name for each in expressions for name in each.variables.values()):
        column = as_covariate(rows[name], name, name in as_levels, name in bare)
        columns[name] = column.reset_index(drop=True)
        shown = name in bare or any(
            re.match(rf"C\({alias_of(name)}[,)]", e.code) for e in expressions
        )
        readings[alias_of(name)] = Reading.of(column, shown)
    return columns, readings


def _by_alias(columns: Mapping[str, pd.Series], count: int) -> dict[str, Any]:
    return {ONES: np.ones(count)} | {alias_of(name): column for name, column in columns.items()}


def _numbers(column: pd.Series, label: str) -> Floats:
    return column.to_numpy() if column.dtype == float else as_numbers(column, label)
