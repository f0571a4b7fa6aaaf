"""The step ``f(x, repair=True)``: damaged stretches of a curve variable become filled gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fdarobust._numerics import principal_axes
from fdarobust._typing import Bools, Floats
from fdarobust.data.completion import learn_from_gaps
from fdarobust.data.curves import Trace
from fdarobust.design.source import Filling, Placed, Source
from fdarobust.exceptions import OptionError
from fdarobust.families import Family
from fdarobust.repair.learning import FEWEST_CURVES, FEWEST_POINTS, can_learn, learn_to_mend
from fdarobust.repair.search import Mender
from fdarobust.terms.inputs import CurveInput

MOST_SCORES = 3


@dataclass(frozen=True)
class Mending(Filling):
    """A filling in which some of the ``points`` were observed, but damaged.

    Attributes
    ----------
    damaged : (k, m)
    measured : (k, m)
        The ``rows`` before they were mended.
    before : Filling or None
        What had been filled until then.
    """

    damaged: Bools = field(kw_only=True)
    measured: Floats = field(kw_only=True)
    before: Filling | None = field(kw_only=True)


def sources_to_mend(inputs: Sequence[CurveInput]) -> list[str]:
    """All terms of one curve variable get the same curves, so they must agree on ``repair``."""
    wanted: dict[str, bool] = {}
    for each in inputs:
        if wanted.setdefault(each.source, each.options.repair) != each.options.repair:
            raise OptionError(
                f"Only some terms of {each.source!r} have repair=True. Give it to all or to none."
            )
    return [name for name, repair in wanted.items() if repair]


def learn_mending(
    source: Source, placed: Placed, y: Floats, family: Family
) -> tuple[Mender, Source, Placed]:
    """Learn from the training curves and responses, and mend those curves."""
    values, filling = placed
    if source.sparse:
        raise OptionError(
            f"repair=True needs curves that share most points of a grid, and those of "
            f"{source.name!r} do not. Leave it out."
        )
    if not can_learn(values):
        raise OptionError(
            f"repair=True needs {FEWEST_CURVES} different curves of {FEWEST_POINTS} points to "
            f"learn from, also in each fold of a validation. {source.name!r} has {len(values)} "
            f"rows of {values.shape[1]} points. Leave it out."
        )
    gaps = gap_marks(placed)
    mender, mended, damaged = learn_to_mend(values, gaps, response_scores(y, family))
    if filling is not None and damaged.any():
        # The damage had a part in the model that filled the gaps.
        model = learn_from_gaps(np.where(gaps, np.nan, mended))
        mended[gaps & ~damaged.any(axis=1, keepdims=True)] = np.nan
        model.fill(mended)
        source = replace(source, model=model)
    return mender, source, _record(source, placed, mended, damaged)


def response_scores(y: Floats, family: Family) -> Floats:
    """Columns that stand for the response: itself, its classes, or a curve's leading scores."""
    if family.has_many_classes:
        return 1.0 * (y[:, None] == np.unique(y))
    if y.ndim == 1:
        return y[:, None]
    centred = np.nan_to_num(y - np.ma.masked_invalid(y).mean(axis=0).filled(0))
    return centred @ principal_axes(centred)[1][:, :MOST_SCORES]


def mend(mender: Mender, source: Source, placed: Placed) -> Placed:
    return _record(source, placed, *mender.mend(placed[0], gap_marks(placed)))


def unmended(placed: Placed) -> Placed:
    """The curves as they were before any repair."""
    values, filling = placed
    if not isinstance(filling, Mending):
        return placed
    values = values.copy()
    values[filling.rows] = filling.measured
    return values, filling.before


def gap_marks(placed: Placed) -> Bools:
    values, filling = placed
    gaps = np.zeros(values.shape, dtype=bool)
    if filling is not None:
        gaps[filling.rows] = filling.points
    return gaps


def damage_marks(filling: Filling | None, shape: tuple[int, ...]) -> Bools:
    damaged = np.zeros(shape, dtype=bool)
    if isinstance(filling, Mending):
        damaged[filling.rows] = filling.damaged
    return damaged


def count_gappy(filling: Filling | None) -> int:
    """How many curves came with points missing."""
    filling = filling.before if isinstance(filling, Mending) else filling
    return 0 if filling is None else len(filling.rows)


def _record(source: Source, placed: Placed, mended: Floats, damaged: Bools) -> Placed:
    measured, before = placed
    if not damaged.any():
        return placed
    unknown = gap_marks(placed) | damaged
    rows = np.flatnonzero(unknown.any(axis=1))
    traces = None
    if before is not None and before.traces is not None:
        given = dict(zip(before.rows.tolist(), before.traces, strict=True))
        traces = [
            Trace(source.grid[~unknown[row]], mended[row, ~unknown[row]], source.axis)
            if damaged[row].any()
            else given[row]
            for row in rows
        ]
    return mended, Mending(
        rows, unknown[rows], traces, damaged=damaged[rows], measured=measured[rows], before=before
    )
