"""Checking a document against ``schema.csv``, whose notation docs/file-format.md explains.

A document is made of dictionaries, lists, arrays, text, numbers and None.
"""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

VERSION = 3
# The type of each field of each record.
SCHEMA: dict[str, dict[str, str]] = {}
# By record and field, the JSON of the value that a field has in files from before it was added.
OLDER_VALUES: dict[tuple[str, str], str] = {}
_LINES = files(__package__).joinpath("schema.csv").read_text("utf-8").splitlines()
for _row in csv.DictReader(_LINES):
    SCHEMA.setdefault(_row["record"], {})[_row["field"]] = _row["type"]
    if _row["older files"]:
        OLDER_VALUES[_row["record"], _row["field"]] = _row["older files"]

DTYPES = {"number": np.float64, "real": np.float64, "integer": np.int64, "boolean": np.bool_}
_PLAIN: dict[str, Callable[[Any], bool]] = {
    "text": lambda value: type(value) is str,
    "boolean": lambda value: type(value) is bool,
    "integer": lambda value: type(value) is int,
    "real": lambda value: type(value) in (int, float),
    "number": lambda value: type(value) in (int, float) and math.isfinite(value),
    "label": lambda value: type(value) in (str, bool, int, float),
    "constant": lambda value: True,  # checked as it is decoded
}


class SchemaError(ValueError):
    """A document breaks the schema. The message says where."""


def split(kind: str) -> tuple[str, str, str]:
    """Return a type's outermost form, the type inside that, and its sizes.

    The form is "optional", "array", "list", "map", "record" or "plain".
    """
    if kind.endswith("?"):
        return "optional", kind[:-1], ""
    if found := re.fullmatch(r"(.+)([\[{])([^\[{]*)[\]}]", kind):
        inner, bracket, sizes = found.groups()
        return "map" if bracket == "{" else "array" if inner in DTYPES else "list", inner, sizes
    name, _, size = kind.partition("=")
    return "record" if name in SCHEMA else "plain", name, size


def record_fields(record: str, variant: str | None) -> dict[str, str]:
    """The type of each field. A record with a field ``variant`` may have more for each variant.

    Those are listed under ``record:variant``, or under ``record:*`` for any other variant.
    """
    further = SCHEMA.get(f"{record}:{variant}", SCHEMA.get(f"{record}:*", {}))
    return SCHEMA[record] | further


def fill_added_fields(value: Any, kind: str = "model") -> None:
    """Give an older document, in place, each missing field for which the schema has a value."""
    form, inner, _ = split(kind)
    if form == "optional" and value is not None:
        fill_added_fields(value, inner)
    elif form in ("list", "map"):
        for item in value if form == "list" else value.values():
            fill_added_fields(item, inner)
    elif form == "record":
        variant = value.get("variant")
        for name, field_kind in record_fields(inner, variant).items():
            older = OLDER_VALUES.get((inner, name), OLDER_VALUES.get((f"{inner}:{variant}", name)))
            if name not in value and older is not None:
                value[name] = _from_json(older, field_kind)
            if name in value:
                fill_added_fields(value[name], field_kind)


def _from_json(text: str, kind: str) -> Any:
    value = json.loads(text)
    form, inner, _ = split(kind.removesuffix("?"))
    return np.array(value, DTYPES[inner]) if form == "array" and value is not None else value


def check(document: Any) -> None:
    _Checker().check(document, "model", "model", {"": "model"})


class _Checker:
    def __init__(self) -> None:
        self.sizes: dict[tuple[str, Any], tuple[Any, str]] = {}

    def check(self, value: Any, kind: str, path: str, at: dict[str, Any]) -> None:
        """``at`` has the place in each enclosing list or map and, under "", the record's path."""
        form, inner, sizes = split(kind)

        def require(holds: object, what: str = f"of type {kind}") -> None:
            if not holds:
                raise SchemaError(f"{path} is not {what}")

        if form == "optional":
            if value is not None:
                self.check(value, inner, path, at)
        elif form == "plain":
            require(_PLAIN[inner](value))
            self.bind(sizes, value, path, at)
        elif form == "array":
            # By kind and width, since the saving machine's byte order may differ.
            require(isinstance(value, np.ndarray) and value.ndim == len(sizes.split()))
            require(value.dtype.newbyteorder("=") == DTYPES[inner])
            require(inner != "number" or np.isfinite(value).all(), "finite")
            for symbol, size in zip(sizes.split(), value.shape, strict=True):
                self.bind(symbol, size, path, at)
        elif form == "record":
            require(isinstance(value, dict))
            expected = record_fields(inner, value.get("variant"))
            for name in sorted(value.keys() ^ expected.keys()):
                raise SchemaError(f"{path}.{name} is {'unknown' if name in value else 'missing'}")
            for name, each in expected.items():
                self.check(value[name], each, f"{path}.{name}", at | {"": path})
        else:
            require(isinstance(value, list if form == "list" else dict))
            require(form == "list" or all(type(key) is str for key in value), "keyed by text")
            self.bind(sizes, len(value) if form == "list" else sorted(value), path, at)
            for key, item in enumerate(value) if form == "list" else value.items():
                self.check(item, inner, f"{path}[{key!r}]", at | {sizes or "_": key})

    def bind(self, symbol: str, size: Any, path: str, at: dict[str, Any]) -> None:
        """Record the size that ``symbol`` stands for, or require it to be as recorded."""
        if symbol in ("", "_"):
            return
        if symbol.isdigit():
            known, origin = int(symbol), "the format"
        else:
            within = None if symbol.isupper() else at[symbol.partition("@")[2]]
            known, origin = self.sizes.setdefault((symbol, within), (size, path))
        if size != known:
            raise SchemaError(f"{path} has {symbol} = {size}, where {origin} has {known}")
