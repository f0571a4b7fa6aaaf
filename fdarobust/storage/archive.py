"""The container: a zip of NumPy arrays, one of which is a JSON header that refers to the rest."""

from __future__ import annotations

import json
import math
import os
import shutil
import uuid
from pathlib import Path
from typing import IO, Any

import numpy as np

ARRAY = "$array"


def write(header: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write the file atomically.

    Each array, and each number that JSON lacks, becomes a member of the zip.
    """
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pack(item) for key, item in value.items()}
        if isinstance(value, list):
            return [pack(item) for item in value]
        if isinstance(value, np.ndarray) or (isinstance(value, float) and not math.isfinite(value)):
            name = names.setdefault(id(value), f"a{len(names)}")
            arrays[name] = value
            return {ARRAY: name}
        return value

    text = json.dumps(pack(header), allow_nan=False)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save to {path}: its folder does not exist. Create it first."
        )
    try:
        with draft.open("xb") as file:
            np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header with its arrays in place, and the arrays by name."""
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
        arrays = dict(members)

    def unpack(value: dict[str, Any]) -> Any:
        if not isinstance(value.get(ARRAY), str):
            return value
        array = arrays[value[ARRAY]]
        return array if array.ndim else array.item()

    return json.loads(arrays["header"].tobytes(), object_hook=unpack), arrays
