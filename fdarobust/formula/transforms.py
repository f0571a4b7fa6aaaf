"""Curve variables that are expressions, such as ``f(np.log(x))`` or ``f(sample - blank)``.

An expression sees its curves on the fitted grid and in the fitted kind of container, however new
data come. So it means the same at every call.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.columns import as_series
from fdarobust.data.containers import as_pandas, is_default, is_scikit_fda, row_labels
from fdarobust.data.curves import Curves, OwnTimes, SharedGrid, read_curves
from fdarobust.data.grids import Grid, learn_grid, read_grid
from fdarobust.data.labels import are_positions, read_axis, show_axis
from fdarobust.data.pairing import find_labels
from fdarobust.data.table import holds_curves
from fdarobust.exceptions import DataError
from fdarobust.formula import stateful
from fdarobust.formula.expressions import PATSY_NAMES, Expression, explained, parse


@dataclass(frozen=True)
class Operand:
    """A curve variable as an expression sees it.

    ``form`` is "frame", "array", "cells" for a column of arrays, or "fdata" for an FDataGrid. The
    columns are sorted if ``ascending``, and otherwise stay as they were fitted.
    """

    form: str
    grid: Grid
    ascending: bool

    @property
    def order(self) -> Ints:
        positions = self.grid.positions
        return np.argsort(positions) if self.ascending else np.arange(len(positions))

    @property
    def points(self) -> Floats:
        return self.grid.positions[self.order]

    @property
    def labels(self) -> pd.Index:
        names = self.grid.overridden
        if names:
            numbers = pd.to_numeric(pd.Index(names), errors="coerce")
            return pd.Index(names) if numbers.hasnans else numbers
        if self.grid.axis == "hours":
            return pd.to_timedelta(self.points, unit="h")
        return show_axis(self.points, self.grid.axis)

    def show(self, curves: SharedGrid, index: pd.Index, name: str) -> Any:
        """A copy of cropped curves, since the caller's functions might work in place."""
        values = self.grid.resample(replace(curves, own=False), name)
        if not np.array_equal(self.points, self.grid.points):
            used, given = np.isin(self.points, self.grid.points), values
            values = np.full((len(curves), len(used)), np.nan)
            values[:, used] = given[:, self.grid.points.searchsorted(self.points[used])]
        if self.form == "frame":
            labels = self.labels.rename(curves.axis_name or None)
            return pd.DataFrame(values, index, labels, copy=False)
        if self.form == "fdata":
            from skfda import FDataGrid

            domain = curves.domain or (self.points.min(), self.points.max())
            names = (curves.axis_name or None,)
            return FDataGrid(values, self.points, domain_range=domain, argument_names=names)
        return pd.Series(list(values), index) if self.form == "cells" else values


@dataclass(frozen=True)
class Transform:
    """How an expression's curves were given, and what its stateful calls have learnt.

    ``arrays`` names its other variables that were plain arrays, not pandas columns.
    """

    operands: dict[str, Operand]
    arrays: tuple[str, ...] = ()
    learnt: tuple[stateful.Learnt, ...] | None = None


@dataclass(frozen=True)
class AsGiven:
    """A variable that an expression gets as it is: a number per row, or a basis expansion."""

    values: Any
    index: pd.Index | None

    def __len__(self) -> int:
        return len(self.values)

    def missing(self) -> Bools:
        is_column = isinstance(self.values, pd.Series)
        return self.values.isna().to_numpy() if is_column else np.zeros(len(self), dtype=bool)

    def take(self, rows: Ints) -> AsGiven:
        is_column = isinstance(self.values, pd.Series)
        return AsGiven(self.values.iloc[rows] if is_column else self.values[rows], None)

    def show(self, index: pd.Index, plain: bool) -> Any:
        if not isinstance(self.values, pd.Series):
            return deepcopy(self.values)
        return self.values.to_numpy(copy=True) if plain else self.values.copy().set_axis(index)


Variables = dict[str, Curves | AsGiven]


@dataclass(frozen=True)
class CurveRequest:
    """A curve variable to be read. ``grid`` is its ``grid=`` or, later, its fitted positions.

    Constants are put in the order of the curves unless they are ``already_sorted``. Curves that
    are ``ragged`` each have their own length, which must reach the caller whole.
    """

    expression: Expression
    grid: Any
    transform: Transform | None = None
    already_sorted: bool = False
    ragged: bool = False

    def read(self, given: Mapping[str, Any]) -> tuple[CurveRequest, Variables]:
        """The expression's variables, and this request with what it has learnt of them."""
        label, column = self.expression.label, self.expression.column
        if column is not None:
            return self, {
                column: read_curves(given[column], label, self._numeric_grid(), self.ragged)
            }
        given = {name: as_pandas(values) for name, values in given.items()}
        transform = self.transform
        if transform is None:
            operands = self._learn_operands(given)
            others = (name for name in given if name not in operands)
            arrays = tuple(name for name in others if isinstance(given[name], np.ndarray))
            transform = Transform(operands, arrays)
        variables: Variables = {}
        for name, values in given.items():
            operand = transform.operands.get(name)
            if operand is None:
                variables[name] = _as_given(values, name)
            else:
                curves = self._shared(read_curves(values, name, operand.grid.positions))
                cropped = self._shared(operand.grid.crop(curves, name))
                if self.ragged and cropped.observed().sum() < curves.observed().sum():
                    raise DataError(
                        f"{name!r} has values where no fitted curve had any, which f({label}) "
                        "would cut off before rescaling. Transform the curves beforehand."
                    )
                variables[name] = cropped
        return replace(self, transform=transform), variables

    def evaluate(
        self, variables: Variables, index: pd.Index, scope: Mapping[str, Any]
    ) -> tuple[CurveRequest, Curves]:
        """The curves of paired rows. Stateful calls learn from them unless they have already."""
        if self.transform is None:
            (curves,) = variables.values()
            assert not isinstance(curves, AsGiven)
            return self, curves
        operands, label = self.transform.operands, self.expression.label
        shown = {
            name: values.show(index, name in self.transform.arrays)
            if isinstance(values, AsGiven)
            else operands[name].show(self._shared(values), index, name)
            for name, values in variables.items()
        }
        lead = min(operands.values(), key=lambda each: each.form != "frame", default=None)
        used = {n.id for n in ast.walk(parse(self.expression.code)) if isinstance(n, ast.Name)}
        unsorted = () if self.already_sorted else used & scope.keys()
        constants = {k: _conform(scope[k], lead, k) for k in unsorted if lead}
        aliases = {alias: shown[name] for alias, name in self.expression.variables.items()}
        with explained(f"f({label})"):
            value, learnt = stateful.run(
                self.expression.code, {**scope, **constants, **aliases}, self.transform.learnt
            )
        curves = read_curves(value, label, self._numeric_grid())
        if len(curves) != len(index):
            raise DataError(f"f({label}) makes {len(curves)} curves of {len(index)} rows.")
        if curves.index is not None and not is_default(curves.index):
            rows = find_labels(curves.index, index)
            curves = curves if rows is None else curves.take(rows)
        if isinstance(curves, SharedGrid) and lead is not None:
            curves = _labelled(curves, lead, list(operands.values()), label)
        learner = replace(self, transform=replace(self.transform, learnt=learnt))
        return learner, replace(curves, index=index)

    def _numeric_grid(self) -> Floats | None:
        return None if self.grid is None else read_grid(self.grid, self.expression.label)[0]

    def _shared(self, curves: Curves) -> SharedGrid:
        if isinstance(curves, OwnTimes):
            raise DataError(
                f"f({self.expression.label}) cannot transform curves that have their own "
                "times. Transform the values in the long table instead."
            )
        return curves

    def _learn_operands(self, given: Mapping[str, Any]) -> dict[str, Operand]:
        nodes = ast.walk(parse(self.expression.code))
        calls = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
        found = {name: _form(values, calls) for name, values in given.items()}
        forms = {name: form for name, form in found.items() if form is not None}
        curves = {name: self._shared(read_curves(given[name], name, None)) for name in forms}
        operands: dict[str, Operand] = {}
        for name, each in sorted(curves.items(), key=lambda item: item[1].labels is None):
            count = each.values.shape[1]
            alike = [x for x in operands.values() if len(x.grid.positions) == count]
            if each.labels is None and alike:  # an array beside a table has the table's order
                operand = replace(alike[0], form=forms[name])
            elif self.grid is not None and len(read_grid(self.grid, name)[0]) == count:
                operand = Operand(forms[name], learn_grid(each, self.grid, name), False)
            elif each.labels is None or are_positions(each.labels):
                operand = Operand(forms[name], learn_grid(each, None, name), True)
            else:  # such labels are refused later, if they last
                grid = Grid(np.arange(float(count)), "number", tuple(map(str, each.labels)))
                operand = Operand(forms[name], grid, False)
            observed = each.observed()[np.argsort(operand.grid.positions)]
            grid = replace(operand.grid, used=None)
            operands[name] = replace(operand, grid=grid.keeping(observed | (observed.sum() < 2)))
        return operands


def is_reference(value: Any, curves: Any) -> bool:
    """Whether ``value`` has a number for each column of ``curves``, rather than for each row."""
    value, curves = as_pandas(value), as_pandas(curves)
    if not isinstance(value, pd.Series) or not isinstance(curves, pd.DataFrame):
        return False
    if is_default(value.index) or not are_positions(value.index, curves.columns):
        return False
    return set(read_axis(value.index, "")[0]) == set(read_axis(curves.columns, "")[0])


def _form(values: Any, calls: set[str]) -> str | None:
    """Curves stay in their container, unless NumPy's or patsy's ``calls`` cannot take it."""
    inner = getattr(values, "array", values)
    if is_scikit_fda(inner):
        if inner.dim_domain != 1 or inner.dim_codomain != 1:
            return None
        if calls & {"center", "standardize", "scale"}:
            return "frame"
        return "fdata" if hasattr(inner, "data_matrix") else None
    if not holds_curves(values) or getattr(values, "ndim", 2) > 2:
        return None
    if isinstance(values, pd.DataFrame):
        return "frame"
    if not isinstance(values, pd.Series):
        return "array"
    if not all(call.startswith("np.") or call in PATSY_NAMES for call in calls):
        return "cells"
    return "frame" if isinstance(values.dropna().iloc[0], (pd.Series, dict)) else "array"


def _as_given(values: Any, name: str) -> AsGiven:
    inner = getattr(values, "array", values)
    if is_scikit_fda(inner) or (isinstance(values, np.ndarray) and values.ndim > 1):
        return AsGiven(inner, row_labels(values))
    if isinstance(values, pd.DataFrame):
        return AsGiven(values.to_numpy(), row_labels(values))
    return AsGiven(as_series(values, name), row_labels(values))


def _conform(value: Any, lead: Operand, name: str) -> Any:
    """A constant with a value per point, such as a blank spectrum, in the order of the curves."""
    if callable(value) and not is_scikit_fda(value):
        return value
    value, count = as_pandas(value), len(lead.points)
    if isinstance(value, (np.ndarray, list, pd.Index)):
        array = np.asarray(value, dtype=None if hasattr(value, "dtype") else object)
        if array.shape[-1:] != (count,) or np.array_equal(array, lead.points):
            return value
        return np.array(array[..., lead.order].tolist()) if lead.ascending else value
    if not isinstance(value, pd.Series) or len(value) < 2:
        return value
    found = find_labels(value.index.map(str), pd.Index(lead.grid.overridden))
    if not lead.grid.overridden or found is None:
        if is_default(value.index) and len(value) == count and lead.points.max() != count - 1:
            found = lead.order
        elif not are_positions(value.index):
            return value
        else:
            points = pd.Index(read_axis(value.index, name)[0])
            found = find_labels(points, pd.Index(lead.points))
            if found is None and lead.form == "frame" and 2 * len(value) > count:
                raise DataError(
                    f"{name!r} is not labelled by every point of the curves that it is combined "
                    "with. Put it on their grid."
                )
    if found is None:
        return value
    values = value.to_numpy()[found]
    return pd.Series(values, lead.labels) if lead.form == "frame" else values


def _labelled(curves: SharedGrid, lead: Operand, operands: list[Operand], name: str) -> SharedGrid:
    """A result without labels is on the grid of the curves that it was made from."""
    count, widest = curves.values.shape[1], max(len(each.points) for each in operands)
    empty = np.isnan(curves.values).all(axis=0).any()
    if count > widest and empty and lead.form == "frame":
        raise DataError(
            f"In f({name}) pandas has matched labels that differ. Put the curves on one "
            "grid; to divide by a number per row, write x.div(z, axis=0)."
        )
    lost = curves.labels is None or is_default(curves.labels)
    if lost and count == len(lead.points) and lead.form in ("frame", "fdata"):
        return replace(curves, labels=lead.labels)
    return curves
