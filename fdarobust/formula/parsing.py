"""Reading a formula: patsy does the algebra of terms, and ``f(...)`` is picked out here."""

from __future__ import annotations

import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import patsy

from fdarobust.data.columns import as_series
from fdarobust.data.curves import read_curves
from fdarobust.data.table import Table
from fdarobust.exceptions import FormulaError, OptionError, suggest
from fdarobust.formula.expressions import Expression, Resolver, evaluate, parse
from fdarobust.formula.scope import Scope
from fdarobust.formula.transforms import is_reference
from fdarobust.terms.options import TermOptions
from fdarobust.terms.registry import scalar_terms as registered_terms

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)
_RANDOM_INTERCEPT = re.compile(
    r"""\(\s*1\s*\|\s*(?:(?P<name>\w+)|Q\((?P<mark>['"])(?P<quoted>[^'"]+)(?P=mark)\))\s*\)"""
)


@dataclass(frozen=True, eq=False)
class CurveFactor:
    """One ``f(...)``. ``suffix`` tells it from another stretch of the same curve."""

    source: Expression
    options: TermOptions
    suffix: str = ""

    @property
    def name(self) -> str:
        return self.source.label + "'" * self.options.deriv + self.suffix


@dataclass(frozen=True, eq=False)
class CallFactor:
    """One call of a registered `ScalarTerm`."""

    label: str
    kind: str
    arguments: tuple[Expression, ...]
    options: dict[str, Any]


@dataclass(frozen=True)
class Formula:
    """A model in terms of variables. Each term is a product of factors.

    ``curve_terms`` pairs a curve with the scalar factors that multiply it. ``scope`` holds the
    caller's functions and constants, and ``borrowed`` the variables found outside the data.
    ``apart`` is as in `Table`. Without a formula, ``exog`` names the columns of that argument,
    with None for a constant. ``subjects`` is the column in ``(1 | column)``. ``row_dimension`` is
    the dimension that the response runs along, if it came from xarray. ``calls`` are the
    penalised terms in scalars. ``response_options`` are there if the response is a curve.
    """

    text: str
    response: Expression
    scalar_terms: list[tuple[Expression, ...]]
    curve_terms: list[tuple[CurveFactor, tuple[Expression, ...]]]
    scope: dict[str, Any]
    borrowed: dict[str, Any]
    apart: tuple[str, ...] = ()
    exog: tuple[str | None, ...] | None = None
    subjects: str | None = None
    row_dimension: str | None = None
    calls: tuple[CallFactor, ...] = ()
    response_options: TermOptions | None = None


def caller_namespace(eval_env: Any) -> Mapping[str, Any]:
    """The names that ``eval_env`` stands for, to the caller of the function that calls this."""
    is_depth = isinstance(eval_env, Integral) and int(eval_env) >= 0
    if not is_depth and not isinstance(eval_env, patsy.EvalEnvironment):
        raise OptionError(
            f"eval_env must be a number of frames or a patsy.EvalEnvironment, not {eval_env!r:.60}."
        )
    return patsy.EvalEnvironment.capture(eval_env, reference=2).namespace


def read_formulas(
    text: str, table: Table, namespace: Mapping[str, Any], reserved: Iterable[str]
) -> list[Formula]:
    """Return a formula for each response in ``text``. ``reserved`` columns stay out of the dot."""
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ f(x)', not {text!r:.60}.")
    left, summands = _split(text)
    responses = _expand(left, text)
    if not responses or any(len(factors) != 1 for factors in responses):
        raise FormulaError(
            f"The formula {text!r} needs a response before the ~, or several joined with +."
        )
    codes = [factors[0] for factors in responses]
    if len(codes) == 1:
        return [_read_formula(text, codes[0], table, namespace, reserved)]
    right = "~" + "".join(f" {sign} {part}" for sign, part in summands).removeprefix(" +")
    # One response must not be a predictor of another by way of the dot.
    reserved = [*reserved, *(name for code in codes for name in _names_in(code) if name in table)]
    formulas = [_read_formula(f"{c} {right}", c, table, namespace, reserved) for c in codes]
    if any(formula.response_options is not None for formula in formulas):
        raise FormulaError("A curve must be the only response. Fit a model for each.")
    return formulas


def _read_formula(
    text: str, code: str, table: Table, namespace: Mapping[str, Any], reserved: Iterable[str]
) -> Formula:
    """``code`` is that of the one response."""
    subjects, summands = _take_subjects(_split(text)[1])
    reserved = [*reserved, *([] if subjects is None else [subjects])]
    row_dimension = table.dimension_of(_names_in(code))
    table = table.with_rows_along(row_dimension)
    reader = _FactorReader(table, namespace)
    response = reader.read(code)
    if isinstance(response, CallFactor):
        raise FormulaError(f"{response.label} is a term. Move it to the right of the ~.")
    response_options = None
    if isinstance(response, CurveFactor):
        response_options, response = response.options, response.source
    first = next(iter(response.variables.values()))
    resolver, is_curve = reader.resolver, response_options is not None
    require = table.require_curve if is_curve else table.require
    values = resolver.borrowed[first] if first in resolver.borrowed else require(first)
    resolver.n_rows = len(
        read_curves(values, first, None, True) if is_curve else as_series(values, first)
    )

    expanded = [
        (sign, None if part == "." else [tuple(map(reader.read, t)) for t in _expand(part, text)])
        for sign, part in summands
        if not _is_intercept(sign, part)
    ]
    apart = (*reserved, *reader.scalar_columns())
    terms: dict[frozenset[int], tuple[Any, ...]] = {}
    for sign, products in expanded:
        for product in (
            reader.everything_else(table.without(apart)) if products is None else products
        ):
            if sign == "+":
                terms.setdefault(frozenset(map(id, product)), product)
            else:
                terms.pop(frozenset(map(id, product)), None)
    scalar_terms, curve_terms = _sort_terms(terms.values())
    if not curve_terms and any(part == "." for _, part in summands):
        raise FormulaError(
            f"The dot in {text!r} finds no curve. A curve's columns need labels such as name_900 "
            "or name_900.5; for a model without curves, name its terms."
        )
    if is_curve and any(factor.source.label == response.label for factor, _ in curve_terms):
        _require_apart(response.label, response_options, curve_terms)
        response = replace(response, label=f"{response.label} (response)")
    return Formula(
        text,
        response,
        scalar_terms,
        curve_terms,
        Scope(resolver.scope),
        resolver.borrowed,
        apart,
        subjects=subjects,
        row_dimension=row_dimension,
        calls=_calls(terms.values()),
        response_options=response_options,
    )


def _require_apart(label: str, response: Any, terms: list[tuple[CurveFactor, Any]]) -> None:
    """One stretch of a curve may predict another, but a curve may not predict itself."""
    predictors = [factor.options for factor, _ in terms if factor.source.label == label]
    if any(options.within is None for options in (response, *predictors)):
        raise FormulaError(
            f"{label!r} is both the response and a predictor. Take it out of the predictors, or "
            "give each side its own stretch with within=."
        )


def _names_in(code: str) -> list[Any]:
    """Return whatever in this code could name a column, also inside ``Q("...")``."""
    nodes = list(ast.walk(parse(code)))
    names = [node.id for node in nodes if isinstance(node, ast.Name)]
    return names + [node.value for node in nodes if isinstance(node, ast.Constant)]


def _take_subjects(summands: list[tuple[str, str]]) -> tuple[str | None, list[tuple[str, str]]]:
    """The column in ``(1 | column)``, and the other summands."""
    subjects, others = None, []
    for sign, part in summands:
        if not _has_bar(part):
            others.append((sign, part))
            continue
        match = _RANDOM_INTERCEPT.fullmatch(part)
        if not match or sign == "-" or subjects is not None:
            raise FormulaError(
                f"Cannot fit {part!r}: the only random effect is one intercept, as in "
                "(1 | subject). There are no random slopes, and no nested or crossed groups."
            )
        subjects = match["name"] or match["quoted"]
    return subjects, others


def _has_bar(part: str) -> bool:
    """Whether the part has a bar outside any call. Inside one, a bar is Python's "or"."""
    in_call, last = [False], ""
    for token in _TOKEN.findall(part) if "|" in part else ():
        if token in ("(", "["):
            in_call.append(in_call[-1] or last.isalnum() or last == "_")
        elif token in (")", "]") and len(in_call) > 1:
            in_call.pop()
        elif token == "|" and not in_call[-1]:
            return True
        last = token.strip() or last
    return False


def _split(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The left side and the right side's signed summands.

    patsy recurses once per summand, so it could not take hundreds of curves in one piece.
    """
    pieces: list[tuple[str, list[str]]] = [("", [])]
    depth = 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if depth == 0 and (token == "~" or (token in "+-" and len(pieces) > 1)):
            pieces.append((token, []))
        else:
            pieces[-1][1].append(" " if token in "\r\n" else token)
    (_, left), *right = [(sign, "".join(tokens).strip()) for sign, tokens in pieces]
    if depth or [sign for sign, _ in right].count("~") != 1:
        cause = "has unbalanced brackets" if depth else "needs one ~, as in 'y ~ f(x)'"
        raise FormulaError(f"The formula {text!r} {cause}.")
    summands = [("-" if sign == "-" else "+", part) for sign, part in right]
    return left, summands[1:] if len(summands) > 1 and not summands[0][1] else summands


def _is_intercept(sign: str, part: str) -> bool:
    if sign + part in ("-1", "+0"):
        raise FormulaError(
            "The model always has an intercept, without which the fit would depend on the "
            f"curves' origin. Remove '{sign} {part}' from the formula."
        )
    return part in ("0", "1")


def _expand(part: str, text: str) -> list[list[str]]:
    """The code of each factor of each term."""
    if not part:
        raise FormulaError(f"The formula {text!r} lacks a term beside one of its operators.")
    try:
        terms = patsy.ModelDesc.from_formula(part).rhs_termlist
    except Exception as error:  # patsy lets its tokenizer's errors through
        cause = getattr(error, "message", error)
        raise FormulaError(f"Cannot read {part!r} in the formula: {cause}.") from error
    return [[factor.code for factor in term.factors] for term in terms if term.factors]


class _FactorReader:
    """Gives the same object for the same code, so that terms can be compared by identity."""

    def __init__(self, table: Table, namespace: Mapping[str, Any]) -> None:
        self.table, self.namespace = table, namespace
        self.resolver = Resolver(table, namespace)
        self.seen: dict[str, Expression | CurveFactor | CallFactor] = {}

    def read(self, code: str) -> Expression | CurveFactor | CallFactor:
        if code not in self.seen:
            node = parse(code)
            function = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Call) and function == "f":
                self.seen[code] = self._curve(node, code)
            elif isinstance(node, ast.Call) and self._names_a_term(function):
                self.seen[code] = self._call(node, function, code)
            else:
                self.seen[code] = self.resolver.resolve(node, code)
        return self.seen[code]

    def _curve(self, call: ast.Call, code: str) -> CurveFactor:
        if len(call.args) != 1 or any(keyword.arg is None for keyword in call.keywords):
            raise FormulaError(f"{code} must have one curve, then named options such as n_basis=.")
        keywords = {str(keyword.arg): self._option(keyword.value) for keyword in call.keywords}
        label = ast.unparse(call.args[0])
        if not isinstance(call.args[0], ast.Name):
            self._mark_references(call.args[0])
        source = self.resolver.resolve(call.args[0], label)
        if source.column is not None:
            source = Expression.of_column(source.column)
        return CurveFactor(source, TermOptions.from_keywords(keywords))

    def _names_a_term(self, function: str) -> bool:
        """A function of the caller's own comes before a term of the same name."""
        return function in registered_terms() and not inspect.isroutine(
            self.namespace.get(function)
        )

    def _call(self, call: ast.Call, kind: str, code: str) -> CallFactor:
        if not call.args or any(keyword.arg is None for keyword in call.keywords):
            raise FormulaError(f"{code} must have its variables first, then any named options.")
        options = {str(keyword.arg): self._option(keyword.value) for keyword in call.keywords}
        known = registered_terms()[kind].option_names()
        for name in options.keys() - set(known):
            raise OptionError(f"{kind}() has no option {name!r}. {suggest(name, known)}")
        arguments = tuple(self.resolver.resolve(node, ast.unparse(node)) for node in call.args)
        return CallFactor(code, kind, arguments, options)

    def _mark_references(self, node: ast.expr) -> None:
        """A blank spectrum is a constant, even with as many points as the data have rows."""
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        outside = {
            k: self.namespace[k] for k in names if k not in self.table and k in self.namespace
        }
        for name, value in outside.items():
            inside = (self.table.require_curve(k) for k in names if k in self.table)
            if getattr(value, "ndim", 0) == 1 and any(
                is_reference(value, curves) for curves in (*inside, *outside.values())
            ):
                self.resolver.scope[name] = value

    def _option(self, node: ast.expr) -> Any:
        names: dict[str, Any] = {"np": np}
        for name in {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}:
            if name in self.namespace:
                names[name] = self.namespace[name]
            if name in self.table.names and (
                name not in names or isinstance(self.table.data, Mapping)
            ):
                names[name] = self.table.require(name)
        return evaluate(ast.unparse(node), names)

    def scalar_columns(self) -> list[str]:
        scalars = [factor for factor in self.seen.values() if isinstance(factor, Expression)]
        calls = [factor for factor in self.seen.values() if isinstance(factor, CallFactor)]
        scalars += [argument for call in calls for argument in call.arguments]
        return [name for factor in scalars for name in factor.variables.values()]

    def everything_else(self, table: Table) -> list[tuple[Any, ...]]:
        curves = (factor.source for factor in self.seen.values() if isinstance(factor, CurveFactor))
        rest = table.remaining({name for source in curves for name in source.variables.values()})
        factors = [(Expression.of_column(name), is_curve) for name, is_curve in rest]
        return [(CurveFactor(each, TermOptions()) if curve else each,) for each, curve in factors]


def _calls(terms: Iterable[tuple[Any, ...]]) -> tuple[CallFactor, ...]:
    calls = []
    for product in terms:
        for factor in product:
            if isinstance(factor, CallFactor):
                if len(product) > 1:
                    raise FormulaError(
                        f"{factor.label} cannot be in an interaction. Add it with +."
                    )
                calls.append(factor)
    return tuple(calls)


def _sort_terms(
    terms: Iterable[tuple[Any, ...]],
) -> tuple[list[tuple[Expression, ...]], list[tuple[CurveFactor, tuple[Expression, ...]]]]:
    scalar_terms: dict[frozenset[str], tuple[Expression, ...]] = {}
    curve_terms = []
    for product in terms:
        curves = [factor for factor in product if isinstance(factor, CurveFactor)]
        scalars = tuple(factor for factor in product if isinstance(factor, Expression))
        if len(curves) > 1:
            raise FormulaError(
                f"{curves[0].name!r} and {curves[1].name!r} are multiplied, but a term can hold "
                "only one curve. Join them with +."
            )
        if curves:
            curve_terms.append((curves[0], scalars))
        # A curve's multiplier gets its own effect too, or the fit would depend on the origin.
        if scalars:
            scalar_terms.setdefault(frozenset(factor.code for factor in scalars), scalars)
    named = _name_stretches({factor for factor, _ in curve_terms})
    return list(scalar_terms.values()), [(named[factor], by) for factor, by in curve_terms]


def _name_stretches(factors: set[CurveFactor]) -> dict[CurveFactor, CurveFactor]:
    """Several stretches of one curve are separate terms, named as in ``x[900:950]``."""
    counts, named = Counter(factor.name for factor in factors), {}
    for factor in factors:
        within = factor.options.within if counts[factor.name] > 1 else None
        ends = ", ".join(f"{start}:{end}" for start, end in within or ())
        named[factor] = replace(factor, suffix=f"[{ends}]") if ends else factor
    return named
