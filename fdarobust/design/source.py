"""A curve variable as the model knows it: its grid, and how any curves get onto that grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.completion import CurveModel, learn_from_gaps, learn_from_traces
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, Trace
from fdarobust.data.grids import Grid, as_traces
from fdarobust.data.labels import Axis
from fdarobust.data.lengths import own_traces, rescale
from fdarobust.formula.expressions import Expression
from fdarobust.formula.transforms import CurveRequest, Transform

# Curves that are observed on less of their common grid than this are smoothed, not filled.
SPARSE_BELOW = 0.5


@dataclass(frozen=True)
class Filling:
    """The curves that were completed, and what had been observed of them.

    Attributes
    ----------
    rows : (k,)
    points : (k, m)
        Marks the points of the grid that were not observed.
    traces : list of Trace or None
        The observations, if they were not simply the unmarked points.
    """

    rows: Ints
    points: Bools
    traces: list[Trace] | None = None


Placed = tuple[Floats, Filling | None]


@dataclass(frozen=True)
class Source:
    """One curve variable.

    Attributes
    ----------
    positions, axis, overridden, used
        As in `Grid`. A column is not used if no curve had it, or no term's ``within`` does.
    stem : str
        What the column labels had before their positions.
    sparse : bool
        Whether every curve is replaced by its conditional mean under ``model``.
    model : CurveModel or None
        Learnt when first needed.
    domain : (float, float) or None
        The ``domain_range`` of scikit-fda curves, if it is wider than their grid.
    transform : Transform or None
        What an expression that is more than a column has learnt.
    before_rescaling : Grid or None
        With ``rescale=True``, the columns as they were given, of which curves with their own times
        have none. The other attributes then describe the rescaled curves.
    """

    expression: Expression
    positions: Floats
    axis: Axis
    axis_name: str
    stem: str = ""
    overridden: tuple[str, ...] = ()
    sparse: bool = False
    model: CurveModel | None = None
    used: Bools | None = None
    domain: tuple[float, float] | None = None
    transform: Transform | None = None
    before_rescaling: Grid | None = None

    @property
    def name(self) -> str:
        return self.expression.label

    @cached_property
    def columns(self) -> Grid:
        return Grid(self.positions, self.axis, self.overridden, self.used)

    @property
    def grid(self) -> Floats:
        return self.columns.points

    @property
    def holes(self) -> Ints:
        return self.columns.holes

    @property
    def request(self) -> CurveRequest:
        """How to read new data."""
        if self.before_rescaling is not None:
            positions = self.before_rescaling.positions
            given = positions if len(positions) else None
            return CurveRequest(self.expression, given, self.transform, ragged=True)
        unlearnt = self.expression.column is None and self.transform is None  # in an older file
        grid = None if unlearnt and not self.overridden else self.positions
        return CurveRequest(self.expression, grid, self.transform, already_sorted=unlearnt)

    def crop(self, curves: Curves) -> Curves:
        """Return new curves, rescaled if the fitted ones were, at the points that count."""
        if self.before_rescaling is not None:
            traces = own_traces(curves, self.before_rescaling, self.name)
            curves = rescale(traces, self.positions, self.name)
        return self.columns.crop(curves, self.name)

    def on_grid(self, curves: Curves, get_model: Callable[[], CurveModel]) -> Placed:
        """From cropped curves, a new, complete matrix on ``grid``, and what was filled in."""
        if isinstance(curves, OwnTimes):
            return self._from_traces(curves.traces, get_model)
        if self.sparse:
            return self._from_traces(as_traces(curves, self.axis).traces, get_model)
        values = self.columns.resample(curves, self.name)
        if curves.span is None or not np.isnan(values).all(axis=1).any():
            return fill(values, get_model)
        # Lone points between those of the grid give a spline nothing to pass through.
        given, placed = (
            as_traces(x, self.axis) for x in (curves, SharedGrid(values, pd.Index(self.grid)))
        )
        pairs = zip(given.traces, placed.traces, strict=True)
        return self._from_traces([new if len(new.times) else raw for raw, new in pairs], get_model)

    def _from_traces(self, traces: list[Trace], get_model: Callable[[], CurveModel]) -> Placed:
        values = np.empty((len(traces), len(self.grid)))
        unseen = np.ones(values.shape, dtype=bool)
        for row, trace in enumerate(traces):
            values[row] = get_model().complete(*self.in_steps(trace))
            if not self.sparse:
                unseen[row] = ~np.isin(self.grid, trace.times)
        rows = np.flatnonzero(unseen.any(axis=1))
        return values, Filling(rows, unseen[rows], [traces[k] for k in rows]) if len(rows) else None

    def in_steps(self, trace: Trace) -> tuple[Floats, Floats]:
        """The trace's times in steps of the grid, and its values."""
        steps = np.interp(trace.times, self.grid, np.arange(len(self.grid)))
        distinct = np.diff(steps, prepend=-1) > 0
        return steps[distinct], trace.values[distinct]

    def patchy(self, filling: Filling | None, count: int) -> Bools:
        """Curves observed near under half of the grid, where the fitted ones were not sparse."""
        marks, grid = np.zeros(count, dtype=bool), self.grid
        if filling is None or self.sparse:
            return marks
        near = max(np.delete(np.diff(grid), self.holes - 1).max(initial=0) * 0.6, np.ptp(grid) / 20)
        for k, row in enumerate(filling.rows):
            times = grid[~filling.points[k]] if filling.traces is None else filling.traces[k].times
            reached = times.searchsorted(grid + near) > times.searchsorted(grid - near)
            marks[row] = reached.mean() < SPARSE_BELOW
        return marks

    def split(
        self, values: Floats, filling: Filling | None, train: Ints, test: Ints
    ) -> tuple[Source, list[Placed]]:
        """The source as the ``train`` rows alone would give it, and both parts completed by it."""
        if filling is None:
            return replace(self, model=None), [(values[train], None), (values[test], None)]
        if filling.traces is not None:
            parts = [OwnTimes(filling.traces).take(rows) for rows in (train, test)]
            model = learn_from_traces(parts[0].traces, self.grid)
            return replace(self, model=model), [self.on_grid(x, lambda: model) for x in parts]
        gaps = np.zeros(values.shape, dtype=bool)
        gaps[filling.rows] = filling.points
        gappy = [np.where(gaps[rows], np.nan, values[rows]) for rows in (train, test)]
        model = learn_from_gaps(gappy[0])
        return replace(self, model=model), [fill(part, lambda: model) for part in gappy]


def fill(values: Floats, get_model: Callable[[], CurveModel]) -> Placed:
    """Fill the gaps in place, and return the values with a record of what was filled."""
    rows = np.flatnonzero(np.isnan(values.sum(axis=1)))
    if not len(rows):
        return values, None
    filling = Filling(rows, np.isnan(values[rows]))
    get_model().fill(values)
    return values, filling
