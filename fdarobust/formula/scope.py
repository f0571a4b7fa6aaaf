"""The caller's names in a formula: pickling them, saving them, and vetting what a file holds."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from fdarobust.data.containers import is_scikit_fda
from fdarobust.exceptions import ModelFileError
from fdarobust.formula.expressions import ONES, PATSY_NAMES, Expression, alias_of, parse

_SAFE_BUILTINS = {"abs", "round", "pow"}
_SAFE_NUMPY = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)} | {
    *("pi", "e", "inf", "nan", "clip", "where", "round", "around", "digitize", "interp", "isin"),
    *("sinc", "select", "array", "asarray", "column_stack", "linspace", "arange", "gradient"),
    *("mean", "median", "std", "sum", "cumsum", "diff", "min", "max"),
}
_SAFE_NODES = (
    *(ast.Constant, ast.Name, ast.Load, ast.Call, ast.keyword, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_KNOWN = {
    "numpy": np,
    **{f"numpy.{name}": getattr(np, name) for name in sorted(_SAFE_NUMPY)},
    **{f"patsy.{name}": value for name, value in PATSY_NAMES.items() if name != "Q"},
}


class Scope(dict[str, Any]):
    """Functions, modules and constants by name. Modules pickle as their names."""

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        return _unpickle, ({k: v for k, v in self.items() if k not in modules}, modules)


def _unpickle(others: dict[str, Any], modules: dict[str, str]) -> Scope:
    return Scope(others | {name: importlib.import_module(path) for name, path in modules.items()})


@dataclass(frozen=True)
class StoredName:
    """A "known" name of NumPy or patsy, a "constant", or what a "function" gave on a probe."""

    kind: str
    value: Any


def describe_scope(
    scope: Mapping[str, Any], expressions: list[Expression], probe: Callable[[str], Any]
) -> dict[str, StoredName]:
    """A formula that could not be loaded is refused before any of it is probed."""
    _require_safe(expressions, scope)
    known = {id(value): name for name, value in _KNOWN.items()}
    described = {}
    for name, value in scope.items():
        if id(value) in known:
            described[name] = StoredName("known", known[id(value)])
        elif callable(value) and not is_scikit_fda(value):
            described[name] = StoredName("function", probe(name))
        else:
            described[name] = StoredName("constant", value)
    return described


def restore_scope(
    described: Mapping[str, StoredName], expressions: list[Expression], functions: Mapping[str, Any]
) -> Scope:
    scope = Scope()
    for name, stored in described.items():
        if stored.kind != "function":
            scope[name] = _KNOWN[stored.value] if stored.kind == "known" else stored.value
        elif callable(functions.get(name)):
            scope[name] = functions[name]
        else:
            raise ModelFileError(
                f"The formula uses your function {name!r}, and a model file holds no code. "
                f"Pass it: load(path, functions={{{name!r}: {name}}})."
            )
    _require_safe(expressions, scope)
    return scope


def is_safe(expression: Expression, scope: Mapping[str, Any]) -> bool:
    return _unsafe_part(expression, scope) is None


def _require_safe(expressions: list[Expression], scope: Mapping[str, Any]) -> None:
    for expression in expressions:
        part = _unsafe_part(expression, scope)
        if part is not None:
            raise ModelFileError(
                f"The term {expression.label} uses {part}, which is not allowed in a model file: "
                "only arithmetic and patsy's and NumPy's ordinary transforms are. Put it in a "
                "function of your own, use that in the formula, and pass it to load()."
            )


def _unsafe_part(expression: Expression, scope: Mapping[str, Any]) -> str | None:
    allowed = {*expression.variables, *scope, *PATSY_NAMES, *_SAFE_BUILTINS, ONES} - {"Q"}
    tree = parse(expression.code)
    renamed = any(alias != alias_of(column) for alias, column in expression.variables.items())
    if renamed or ast.unparse(tree) != expression.code:
        return "altered code"
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Attribute):
            base = scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
            if base is not np or node.attr not in _SAFE_NUMPY:
                return f".{node.attr}"
            continue
        if not isinstance(node, _SAFE_NODES):
            return type(node).__name__
        if isinstance(node, ast.Name) and (node.id not in allowed or scope.get(node.id) is np):
            return node.id
        pending += ast.iter_child_nodes(node)
    return None
