"""From a document of format version 2 to one of version 3.

A new field with one value for all older files needs no code here: see ``schema.csv``.
"""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]


def migrate(model: Record) -> None:
    """Change the document in place."""
    _make_family_records(model)


def _make_family_records(model: Record) -> None:
    """Version 2 has the family's name in the layout, and its one parameter in the outcome."""
    name, alpha = model["layout"]["family"], model["outcome"].pop("dispersion")
    model["layout"]["family"] = {"name": name, "parameters": {}}
    fitted = {} if alpha is None else {"alpha": alpha}
    model["outcome"]["family"] = {"name": name, "parameters": fitted}
