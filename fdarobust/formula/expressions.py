"""The Python expressions inside a formula: what they refer to, and their values."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy.builtins

from fdarobust.data.containers import as_pandas
from fdarobust.exceptions import FdaRobustError, FormulaError

ONES = "_ones"
PATSY_NAMES = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}


@dataclass(frozen=True)
class Expression:
    """Code whose variables have been renamed, so that no column can hide a function.

    ``variables`` maps each new name to its column, and ``levels`` lists the columns inside C().
    """

    label: str
    code: str
    variables: dict[str, str]
    levels: tuple[str, ...] = ()

    @classmethod
    def of_column(cls, column: str) -> Expression:
        alias = alias_of(column)
        return cls(str(column), alias, {alias: column})

    @property
    def column(self) -> str | None:
        """The column that this expression is, if it is no more than that."""
        return self.variables.get(self.code)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Report patsy's errors in the user's own names."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FdaRobustError:
        raise
    except Exception as error:  # the formula can call anything
        message = re.sub(
            r"\b_((?:[0-9a-f]{2})+)\b",
            lambda alias: bytes.fromhex(alias[1]).decode(errors="replace"),
            getattr(error, "message", f"{type(error).__name__}: {error}"),
        )
        if "outside the outermost knots" in message:
            message = (
                "a value lies outside the fitted range. Refit with lower_bound= and upper_bound=."
            )
        raise FormulaError(f"Cannot evaluate {what}: {message}") from error


def evaluate(code: str, names: Mapping[str, Any]) -> Any:
    with explained(code):
        return eval(code, dict(names))


def parse(code: str) -> ast.expr:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise FormulaError(
            f"Cannot read {code!r} in the formula. Write a column whose name has spaces or "
            'symbols as Q("the name").'
        ) from error


def _unknown_function(name: str) -> FormulaError:
    """Return the error, with this package's way to write what R's function of that name does."""
    if name == "f":
        return FormulaError("The function f() in the formula must stand alone.")
    remedy = ""
    if name in ("offset", "exposure"):
        remedy = " Pass offset= to the model, or exposure= for a count's exposure, without its log."
    elif name == "factor":
        remedy = " Write C() for a factor."
    elif isinstance(getattr(np, name, None), np.ufunc):
        remedy = f" Write np.{name}()."
    return FormulaError(f"The function {name}() in the formula is not defined.{remedy}")


def alias_of(column: object) -> str:
    return "_" + str(column).encode(errors="replace").hex()


class Resolver(ast.NodeTransformer):
    """Sorts names into variables and the caller's functions or constants, kept in ``scope``.

    Arrays of ``n_rows`` rows that come from the caller's namespace are variables too; they
    gather in ``borrowed``.
    """

    def __init__(self, columns: Container[str], namespace: Mapping[str, Any]) -> None:
        self.columns, self.namespace = columns, namespace
        self.scope: dict[str, Any] = {}
        self.borrowed: dict[str, Any] = {}
        self.n_rows: int | None = None

    def resolve(self, node: ast.expr, label: str) -> Expression:
        self._variables: dict[str, str] = {}
        self._levels: list[str] = []
        self._whole = node
        self._bound = {name.arg for name in ast.walk(node) if isinstance(name, ast.arg)} | {
            name.id
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        }
        code = ast.unparse(self.visit(node))
        if not self._variables:
            raise FormulaError(f"The term {label} uses no column of the data. Check its names.")
        return Expression(label, code, self._variables, tuple(self._levels))

    def _variable(self, column: str) -> ast.Name:
        self._variables[alias_of(column)] = column
        return ast.Name(alias_of(column), ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called = node.func.id if isinstance(node.func, ast.Name) else None
        if called == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._variable(node.args[0].value)  # type: ignore[arg-type]
        if called is None:
            node.func = self.visit(node.func)
        elif called not in ("C", "I") and callable(self.namespace.get(called)):
            self.scope[called] = self.namespace[called]
        elif called not in PATSY_NAMES and not hasattr(builtins, called):
            raise _unknown_function(called)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if called == "C" and node.args:
            inside = [name.id for name in ast.walk(node.args[0]) if isinstance(name, ast.Name)]
            self._levels += [self._variables[name] for name in inside if name in self._variables]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.value, ast.Name) and node.value.id == "np" and hasattr(np, node.attr):
            self.scope["np"] = np
        else:
            node.value = self.visit(node.value)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id
        if name in self._bound:
            return node
        if name in self.columns:
            return self._variable(name)
        if name in self.namespace:
            value = self.namespace[name]
            has_rows = hasattr(value, "__len__") and not isinstance(value, (str, type, Mapping))
            has_rows = has_rows and name not in self.scope and getattr(value, "ndim", 1) > 0
            if has_rows and (node is self._whole or self.n_rows in (None, len(value))):
                self.borrowed[name] = value
            elif node is not self._whole:
                self.scope[name] = as_pandas(value) if hasattr(value, "__len__") else value
                return node
        elif node is not self._whole and (name in PATSY_NAMES or hasattr(builtins, name)):
            return node
        return self._variable(name)
