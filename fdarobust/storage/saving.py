"""Saving a fit, and opening a file of any version."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fdarobust._resources import one_blas_thread
from fdarobust.design.layout import Layout
from fdarobust.exceptions import FdaRobustWarning, ModelFileError
from fdarobust.fit.fit import Fit
from fdarobust.formula.expressions import Expression
from fdarobust.formula.scope import describe_scope, is_safe, restore_scope
from fdarobust.storage import archive, probes, records, schema, version2
from fdarobust.storage.schema import VERSION
from fdarobust.storage.version1.migration import migrate

FORMAT = "fdarobust model"


def write(fits: Sequence[Fit], path: str | os.PathLike[str]) -> None:
    """``fits`` has one fit, or one for each of several responses."""
    first, *further = map(_document, fits)
    header = {"format": FORMAT, "version": VERSION, "model": first}
    archive.write(header | ({"further": further} if further else {}), path)


def _document(fit: Fit) -> dict[str, Any]:
    layout = _storable(fit.layout)
    scope = describe_scope(layout.scope, layout.expressions, lambda f: probes.probe(layout, f))
    document = records.describe(
        replace(fit.without_training(), layout=replace(layout, scope=scope))
    )
    try:  # what could not be opened is not written
        with warnings.catch_warnings(action="ignore", category=FdaRobustWarning):
            _open(document, layout.scope)
    except (ValueError, TypeError) as error:
        raise ModelFileError(f"The model cannot be saved, as it would not load: {error}") from error
    return document


def _storable(layout: Layout) -> Layout:
    for label in layout.batch_dependent:
        raise ModelFileError(
            f"The term {label} depends on which rows come together, so the saved model could not "
            "predict. Use center() or standardize(), or compute the column beforehand."
        )
    source = layout.response_source
    if source is not None and not is_safe(source.expression, layout.scope):
        plain = replace(source, expression=Expression.of_column(source.name), transform=None)
        return replace(layout, response_source=plain)
    response = layout.response_expression
    if response is None or is_safe(response, layout.scope):
        return layout
    # Predictions do not need it.
    return replace(layout, response_expression=None, response_coding=None)


def read(path: str | os.PathLike[str], functions: Mapping[str, Any], unverified: bool) -> list[Fit]:
    with Path(path).open("rb") as file:
        try:
            header, arrays = archive.read(file)
            if header["format"] != FORMAT:
                raise ValueError("another format")
            if header["version"] > VERSION:
                raise ModelFileError(
                    f"{path} has format version {header['version']}, which is newer than this "
                    f"fdarobust reads ({VERSION}). Upgrade fdarobust."
                )
            document = header["model"]
            if header["version"] == 1:
                with one_blas_thread():  # as when its modes were computed
                    document = migrate(document, arrays, unverified)
            if header["version"] <= 2:
                version2.migrate(document)
                schema.fill_added_fields(document)
            return [_open(each, functions) for each in (document, *header.get("further", ()))]
        except (ModelFileError, Warning):
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each fail in their own way
            raise ModelFileError(
                f"{path} is truncated, damaged or not a model saved by fdarobust ({error}). "
                "Copy it again, or save the model anew."
            ) from error


def _open(document: dict[str, Any], functions: Mapping[str, Any]) -> Fit:
    schema.check(document)
    fit, expressions = records.restore(document)
    names = fit.layout.scope
    layout = replace(fit.layout, scope=restore_scope(names, expressions, functions))
    probes.require_same(layout, {k: v.value for k, v in names.items() if v.kind == "function"})
    return replace(fit, layout=layout)
