"""The arrays that a model makes of its variables."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.design.mending import count_gappy
from fdarobust.design.source import Filling
from fdarobust.terms.inputs import CurveInput


@dataclass(frozen=True)
class Predictors:
    """The predictors of n rows.

    Attributes
    ----------
    scalars : (n, q)
    curves : dict of (n, m)
        Each source's curves on its grid, with gaps filled.
    treated, multipliers : list
        For each of the layout's inputs, its curves on its own grid, and its multiplier (n,).
    offset : (n,)
        Includes the log of the exposure. Zeros if there is neither.
    covariates : dict of (n,)
        The numeric variables behind the scalar terms, untransformed.
    filled : dict
        What was filled in, for the sources in which anything was.
    arguments : dict of (n, k)
        The arguments of each of the layout's ``calls``, by its label.
    """

    scalars: Floats
    curves: dict[str, Floats]
    treated: list[Floats]
    multipliers: list[Floats | None]
    offset: Floats
    covariates: dict[str, Floats]
    filled: dict[str, Filling] = field(default_factory=dict)
    arguments: dict[str, Floats] = field(default_factory=dict)

    def of_rows(
        self, rows: Ints, curves: dict[str, Floats], inputs: list[CurveInput]
    ) -> Predictors:
        """Some rows with other ``curves``, treated by ``inputs``."""
        return Predictors(
            self.scalars[rows],
            curves,
            [each.treat(curves[each.source]) for each in inputs],
            [None if by is None else by[rows] for by in self.multipliers],
            self.offset[rows],
            {name: values[rows] for name, values in self.covariates.items()},
            arguments={label: values[rows] for label, values in self.arguments.items()},
        )


@dataclass(frozen=True)
class Sample:
    """The rows that are fitted, which ``kept`` marks in the data.

    ``subjects`` holds positions in ``subject_labels``. Relative ``weights`` have a mean of 1.
    """

    index: pd.Index
    y: Floats
    predictors: Predictors
    weights: Floats
    subjects: Ints | None
    subject_labels: pd.Index | None
    kept: Bools

    @property
    def n_filled(self) -> dict[str, int]:
        """How many curves of each source came with points missing."""
        counts = {name: count_gappy(filling) for name, filling in self.predictors.filled.items()}
        return dict.fromkeys(self.predictors.curves, 0) | counts


@dataclass(frozen=True)
class NewRows:
    """New data. ``complete`` marks the rows of ``index`` that the other fields describe.

    ``y``, each row's label in ``subjects``, and ``weights`` are None unless they were asked for.
    """

    index: pd.Index
    complete: Bools
    predictors: Predictors
    y: Floats | None = None
    subjects: pd.Index | None = None
    weights: Floats | None = None
