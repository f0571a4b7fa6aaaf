"""Pairing the rows of variables, by their labels where they have any."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fdarobust._typing import Ints
from fdarobust.data.containers import NAMED, is_default
from fdarobust.exceptions import DataError

Shape = tuple[int, pd.Index | None]


def align(shapes: Mapping[str, Shape]) -> tuple[pd.Index | None, dict[str, Ints]]:
    """Return the rows' labels, and the position of each row in each variable.

    The first variable that has labels sets the order.
    """
    (first, (count, _)), *others = shapes.items()
    for name, (length, _) in others:
        if length != count:
            raise DataError(
                f"{first!r} has {count} rows but {name!r} has {length}. Give every variable one "
                "row per sample; if curves are the columns of their matrix, transpose it."
            )
    rows: dict[str, Ints] = dict.fromkeys(shapes, np.arange(count))
    indexed = {name: index for name, (_, index) in shapes.items() if index is not None}
    if not indexed:
        return None, rows
    leader = min(indexed, key=lambda name: indexed[name].name == NAMED)
    reference = indexed[leader]
    for name, index in indexed.items():
        positions = find_labels(index, reference)
        if positions is None:
            # Curves that bear names pair by position with a table that never had labels.
            if index.name == NAMED and is_default(reference):
                continue
            raise DataError(
                f"{leader!r} and {name!r} have different indexes, so their rows cannot be paired. "
                "Give both the same labels, or pass arrays to pair them by position."
            )
        if (positions != rows[name]).any():
            for other in (other for other in shapes if other not in indexed):
                raise DataError(
                    f"The indexes of {leader!r} and {name!r} are in different orders, and "
                    f"{other!r} has no index to say which it follows. Put them in one order."
                )
            rows[name] = positions
    return reference.rename(None) if reference.name == NAMED else reference, rows


def find_labels(index: pd.Index, wanted: pd.Index) -> Ints | None:
    """Return the position of each wanted label in ``index``, or None if any is in doubt."""
    if index is wanted:
        return np.arange(len(index))
    if index.nlevels != wanted.nlevels:
        return None
    if index.nlevels > 1 and set(index.names) == set(wanted.names) and index.names != wanted.names:
        index = index.reorder_levels(wanted.names)
    if index.equals(wanted):
        return np.arange(len(index))
    has_sample_names = NAMED in (index.name, wanted.name)
    if has_sample_names and "string" in (index.inferred_type, wanted.inferred_type):
        index, wanted = index.map(str), wanted.map(str)
    if not (index.is_unique and wanted.is_unique):
        return np.arange(len(index)) if index.equals(wanted) else None
    if isinstance(index, pd.IntervalIndex):  # which would find the points inside its intervals
        index = index.astype(object)
    positions = index.get_indexer(wanted)
    return None if (positions < 0).any() else positions


def refuse_other_order(indexes: Mapping[str, pd.Index | None]) -> None:
    """Refuse labels that contradict a pairing by position. Unrelated labels pass."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in labelled[1:]:
        leader, reference = labelled[0]
        if len(index) != len(reference):
            continue
        positions = find_labels(index, reference)
        if positions is not None:
            clash = (positions != np.arange(len(index))).any()
        else:
            shared = index.to_flat_index().isin(reference.to_flat_index())
            clash = shared.all() or (shared.any() and index.dtype.kind not in "iu")
        if clash:
            raise DataError(
                f"{leader} and {name} have the same row labels in different places, but their "
                "rows are paired by position. Put them in one order, or pass arrays."
            )
