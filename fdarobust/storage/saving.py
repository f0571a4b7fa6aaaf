"""The model file: a zip of NumPy arrays, one of which is a JSON description of the rest."""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fdarobust.data import completion, grids
from fdarobust.design import layout, source
from fdarobust.exceptions import ModelFileError
from fdarobust.fitting import problem
from fdarobust.formula import expressions, readings, scalars, stateful, transforms
from fdarobust.formula.scope import describe_scope, restore_scope
from fdarobust.inference import bands, conformal, novelty
from fdarobust.lasso import path as lasso_path
from fdarobust.lasso import search as tuning
from fdarobust.mixed import ridge
from fdarobust.record import fits as record
from fdarobust.robust import screen
from fdarobust.terms import basis, inputs, linear, modes, options

FORMAT = "fdarobust model"
VERSION = 1
# The only classes that a file can build. Their names and fields are the format: a change to
# either needs a new VERSION, a migration in `read` and a fixture in the tests.
RECORDS = {
    kind.__name__: kind
    for kind in (
        *(
            record.SavedFit,
            record.Outcome,
            record.Assessment,
            layout.Layout,
            expressions.Expression,
        ),
        *(
            scalars.Coding,
            scalars.FactorCoding,
            scalars.ColumnRun,
            source.Source,
            linear.LinearTerm,
        ),
        *(inputs.CurveInput, modes.Modes, options.TermOptions),
        *(basis.Basis, completion.CurveModel, problem.Units, problem.Coefficients, tuning.Search),
        *(lasso_path.Path, bands.Uncertainty, conformal.Calibration, ridge.Covariance),
        *(transforms.Transform, transforms.Operand, grids.Grid),
        *(novelty.Fence, screen.Screen, readings.Reading, stateful.Learnt),
    )
}


def write(fit: record.LiveFit | record.SavedFit, path: str | os.PathLike[str]) -> None:
    scope = describe_scope(fit.layout.scope, fit.layout.expressions)
    saved = record.snapshot(fit)
    sources = {name: dataclasses.replace(s, model=None) for name, s in saved.layout.sources.items()}
    saved = dataclasses.replace(
        saved, layout=dataclasses.replace(saved.layout, scope=scope, sources=sources)
    )
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT, "version": VERSION, "model": _encode(saved, arrays)})

    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save to {path}: its folder does not exist. Create it first."
        )
    try:
        with draft.open("xb") as file:
            np.savez_compressed(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], functions: Mapping[str, Any]) -> record.SavedFit:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] != FORMAT:
                    raise ValueError("another format")
                if header["version"] > VERSION:
                    raise ModelFileError(
                        f"{path} has format version {header['version']}, which is newer than this "
                        f"fdarobust reads ({VERSION}). Upgrade fdarobust."
                    )
                saved = _decode(header["model"], arrays)
            scope = restore_scope(saved.layout.scope, saved.layout.expressions, functions)
            return dataclasses.replace(saved, layout=dataclasses.replace(saved.layout, scope=scope))
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each fail in their own way
            raise ModelFileError(
                f"{path} is truncated, damaged or not a model saved by fdarobust ({error}). "
                "Copy it again, or save the model anew."
            ) from error


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = value.tolist()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, np.ndarray):
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, (tuple, range)):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": _encode([list(item) for item in value.items()], arrays)}
    if type(value) in RECORDS.values():
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {"record": type(value).__name__, "fields": fields}
    raise ModelFileError(
        f"The formula relies on a {type(value).__name__}, which a model file cannot hold. "
        "Use numbers, text, lists or arrays in it, or compute the column beforehand."
    )


def _decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "tuple" in value:
        return tuple(_decode(value["tuple"], arrays))
    if "dict" in value:
        return dict(_decode(value["dict"], arrays))
    return RECORDS[value["record"]](**{k: _decode(v, arrays) for k, v in value["fields"].items()})
