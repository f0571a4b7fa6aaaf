"""The arrays that a model makes of its variables."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.design.mending import count_gappy
from fdarobust.design.source import Filling
from fdarobust.families.risk_sets import FollowUp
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
class Replicates:
    """Which rows measure one sample again.

    Attributes
    ----------
    codes : (n,)
        Each row's sample.
    sizes : (n,)
        How many rows share that sample's weight. The row's weight has been divided by it.
    origin : {"given", "subjects", "found"}
        From ``replicates=``, from subjects with a constant response, or from the curves.
    """

    codes: Ints
    sizes: Floats
    origin: str

    def take(self, rows: Ints) -> Replicates:
        return Replicates(pd.factorize(self.codes[rows])[0], self.sizes[rows], self.origin)


@dataclass(frozen=True)
class Sample:
    """The rows that are fitted, which ``kept`` marks in the data.

    ``y`` is (n, M) for a curve response, with NaN in its gaps.
    ``subjects`` holds positions in ``subject_labels``. Relative ``weights`` have a mean of 1.
    Of a time to an event, ``y`` is the status, and ``follow_up`` has the times and each row's
    position in any ``strata_labels``.
    """

    index: pd.Index
    y: Floats
    predictors: Predictors
    weights: Floats
    subjects: Ints | None
    subject_labels: pd.Index | None
    kept: Bools
    follow_up: FollowUp | None = None
    strata_labels: pd.Index | None = None
    replicates: Replicates | None = None

    @property
    def clusters(self) -> Ints | None:
        """Codes of the rows that are held out together: a subject's, or else a sample's."""
        if self.subjects is None and self.replicates is not None:
            return self.replicates.codes
        return self.subjects

    @property
    def shares(self) -> Floats:
        """Each row's share of its sample: 1 unless it has replicates."""
        return np.ones(len(self.y)) if self.replicates is None else 1 / self.replicates.sizes

    @property
    def observed(self) -> Floats:
        """The response as the user gave it: ``y``, or the time that goes with it."""
        return self.y if self.follow_up is None else self.follow_up.times

    @property
    def strata(self) -> pd.Index | None:
        """Each row's label, if the model has strata."""
        if self.follow_up is None or self.strata_labels is None:
            return None
        return self.strata_labels[self.follow_up.strata]

    @property
    def n_filled(self) -> dict[str, int]:
        """How many curves of each source came with points missing."""
        counts = {name: count_gappy(filling) for name, filling in self.predictors.filled.items()}
        return dict.fromkeys(self.predictors.curves, 0) | counts


@dataclass(frozen=True)
class NewRows:
    """New data. ``complete`` marks the rows of ``index`` that the other fields describe.

    ``y``, each row's label in ``subjects``, and ``weights`` are None unless they were asked for.
    Of a time to an event, ``y`` is the status, and ``times`` and ``strata`` come with it.
    """

    index: pd.Index
    complete: Bools
    predictors: Predictors
    y: Floats | None = None
    subjects: pd.Index | None = None
    weights: Floats | None = None
    times: Floats | None = None
    strata: pd.Index | None = None
