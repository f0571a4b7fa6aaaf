"""Gathering a model's variables, with their rows paired and one mask for what is missing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool, is_scalar

from fdarobust._typing import Bools
from fdarobust.data.columns import as_series
from fdarobust.data.containers import as_pandas, row_labels
from fdarobust.data.curves import Curves, OwnTimes
from fdarobust.data.identifiers import in_natural_order
from fdarobust.data.pairing import Shape, align
from fdarobust.data.table import Table, is_from_long_table
from fdarobust.design.batch_check import curves_depend_on_batch
from fdarobust.exceptions import DataError
from fdarobust.formula.transforms import CurveRequest

# One number may stand for all rows, as in exposure=1.
MAY_BE_CONSTANT = ("weights=", "offset=", "exposure=", "status=", "strata=")


@dataclass(frozen=True)
class Rows:
    """Variables in one row order. ``scalars`` is on the data's index.

    Attributes
    ----------
    missing : dict of (n,)
        For each variable, the rows in which it is missing altogether.
    requests : dict
        Each curve variable's request, with what reading it has learnt.
    batch_dependent : tuple of str
        Curves whose value for one row depends on the other rows.
    """

    scalars: pd.DataFrame
    curves: dict[str, Curves]
    missing: dict[str, Bools]
    requests: dict[str, CurveRequest]
    batch_dependent: tuple[str, ...] = ()

    def complete(self) -> Bools:
        return _complete(self.missing, len(self.scalars))

    def cropped(self, curves: dict[str, Curves]) -> Rows:
        """Replace the curves by these parts of them. A row with nothing left is missing."""
        before, missing = self.complete(), dict(self.missing)
        for name, each in curves.items():
            missing[f"f({name})"] = missing[f"f({name})"] | (before & each.missing())
        return replace(self, curves=curves, missing=missing)

    def take(self, keep: Bools) -> Rows:
        """The rows that count, whose curves must be finite."""
        rows = np.flatnonzero(keep)
        scalars = self.scalars if keep.all() else self.scalars.iloc[rows]
        curves = {name: each.take(rows) for name, each in self.curves.items()}
        for name, each in curves.items():
            each.require_finite(name, scalars.index)
        return replace(self, scalars=scalars, curves=curves, missing={})


def gather(
    table: Table,
    scalars: list[str],
    requests: Sequence[CurveRequest],
    scope: Mapping[str, Any],
    extra: Mapping[str, Any],
    optional: str = "",
    counted: Callable[[pd.DataFrame], Bools] | None = None,
) -> Rows:
    """Look up the variables, in ``extra`` first.

    The ``optional`` one may be missing, or be one value for all rows. Transforms see only complete
    rows that are ``counted``.
    """
    columns, variables, learnt, constants = {}, {}, {}, {}
    shapes: dict[str, Shape] = {}
    for name in dict.fromkeys(scalars):
        given = as_pandas(extra[name] if name in extra else table.require(name))
        if name in (*MAY_BE_CONSTANT, optional) and is_scalar(given) and not is_bool(given):
            constants[name] = given
            continue
        columns[name] = as_series(given, name)
        shapes[name] = len(columns[name]), row_labels(given)
    from_long_tables = []
    for request in requests:
        label, names = request.expression.label, request.expression.variables.values()
        given = {
            name: extra[name] if name in extra else table.require_curve(name) for name in names
        }
        from_long_tables += [f"f({k})" for k, each in given.items() if is_from_long_table(each)]
        learnt[label], variables[label] = request.read(given)
        shapes |= {f"f({name})": (len(x), x.index) for name, x in variables[label].items()}
    # Rows come in the order of the data, not of what was passed beside them.
    if all(map(_is_role, shapes)):
        shapes = {"data": table.shape()} | shapes
    if not isinstance(table.data, pd.DataFrame):
        _refuse_accidental_order(shapes, from_long_tables)
    index, places = align(dict(sorted(shapes.items(), key=lambda item: _is_role(item[0]))))
    count = next(iter(shapes.values()))[0]
    for name, constant in constants.items():
        columns[name], places[name] = pd.Series([constant]), np.zeros(count, dtype=int)
    frame = pd.DataFrame(
        {name: column.array.take(places[name]) for name, column in columns.items()},
        index=pd.RangeIndex(count) if index is None else index,
    )
    missing = {k: pd.isna(x.array)[places[k]] for k, x in columns.items() if k != optional}
    for label, parts in variables.items():
        parts.update({name: each.take(places[f"f({name})"]) for name, each in parts.items()})
        missing[f"f({label})"] = np.logical_or.reduce([each.missing() for each in parts.values()])

    usable = _complete(missing, count) & (True if counted is None else counted(frame))
    curves: dict[str, Curves] = {}
    dependent = []
    for label, request in learnt.items():
        if request.transform is None:
            curves[label] = request.evaluate(variables[label], frame.index, scope)[1]
        elif not usable.any():
            curves[label] = OwnTimes([]).spread(usable)
        else:
            parts = {k: each.take(np.flatnonzero(usable)) for k, each in variables[label].items()}
            learnt[label], made = request.evaluate(parts, frame.index[usable], scope)
            if curves_depend_on_batch(learnt[label], parts, made, frame.index[usable], scope):
                dependent.append(f"f({label})")
            curves[label] = made.spread(usable)
            missing[f"f({label})"] |= usable & curves[label].missing()
    return Rows(frame, curves, missing, learnt, tuple(dependent))


def _is_role(name: str) -> bool:
    """Whether this variable was passed as an option, such as ``offset=``."""
    return str(name).endswith("=")


def _refuse_accidental_order(shapes: Mapping[str, Shape], from_long_tables: list[str]) -> None:
    """A long table may come in any order, so its curves pair by position only if they ascend."""
    others = {name: index for name, (_, index) in shapes.items() if name not in from_long_tables}
    if not others or any(index is not None for index in others.values()):
        return
    for name in from_long_tables:
        ids = shapes[name][1]
        if ids is not None and not in_natural_order(ids):
            raise DataError(
                f"The curves of {name} are in the order in which the long table first has their "
                f"ids, {ids[:3].tolist()} ..., and {next(iter(others))!r} has no index to pair "
                f"them by. Add the rows' ids to the data as {list(ids.names)}, or pass "
                "curves.loc[ids].tolist() to pair by position."
            )


def _complete(missing: dict[str, Bools], count: int) -> Bools:
    return ~np.logical_or.reduce([np.zeros(count, dtype=bool), *missing.values()])
