"""Predictions of a curve, or of the probabilities of several classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from fdarobust._resources import one_blas_thread, parallel_map
from fdarobust._typing import Floats, Ints
from fdarobust.data.identifiers import find_ids
from fdarobust.design.layout import Layout, Sample
from fdarobust.design.split import split
from fdarobust.fit.fit import Fit
from fdarobust.fit.joint import JointEffects
from fdarobust.fit.run import fit_model
from fdarobust.options import FitOptions
from fdarobust.prediction.forecast import Forecast
from fdarobust.prediction.held_out import Split, fold_tasks
from fdarobust.robust.screen import FLAG_ABOVE


@dataclass(frozen=True)
class JointTable:
    """For n rows: the ``predicted`` (n, M), half the width of their bands, and whom to ``trust``.

    Classes have no bands, and their half widths are NaN.
    """

    predicted: Floats
    half_widths: Floats
    trust: pd.DataFrame

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[Ints, JointTable]], count: int, why: str) -> JointTable:
        """Put each part at its places among ``count`` rows. ``why`` explains the other rows."""
        predicted, half_widths = np.full((2, count, parts[0][1].predicted.shape[1]), np.nan)
        for places, part in parts:
            predicted[places], half_widths[places] = part.predicted, part.half_widths
        trust = pd.concat([part.trust.set_axis(places) for places, part in parts])
        trust = trust.reindex(range(count))
        trust = trust.assign(trusted=trust["trusted"].eq(True), reason=trust["reason"].fillna(why))
        return cls(predicted, half_widths, trust)


@dataclass(frozen=True)
class JointForecast(Forecast):
    """`linear` and `mean` have a column for each point of the grid, or for each class."""

    @property
    def _joint(self) -> JointEffects:
        assert self.fit.joint is not None
        return self.fit.joint

    @cached_property
    def _scores(self) -> Floats:
        """Of the population."""
        return self._values.reduced(self._joint.coefficients, self._joint.fallback)

    @cached_property
    def linear(self) -> Floats:
        joint = self._joint
        linear = joint.centre + self._scores @ joint.loadings
        if self._subject_effects[1].any():
            assert self.fit.subjects is not None
            assert self.subjects is not None
            assert joint.subject_effects is not None
            rows = find_ids(self.fit.subjects.labels, self.subjects, "subjects")
            linear += np.pad(joint.subject_effects, [(0, 1), (0, 0)])[rows]
        return linear

    @property
    def mean(self) -> Floats:
        if self.fit.layout.response_source is None:
            return special.softmax(self.linear, axis=1)
        return self.linear

    def half_widths(self, alpha: float, simultaneous: bool) -> Floats:
        limits = self.fit.curve_limits
        if limits is None:
            return np.full(self.linear.shape, np.nan)
        of_gaps = self._gap_variance / self.fit.assessment.scale**2
        variance = 1 + self._values.variance + self._subject_variance + of_gaps
        return np.outer(np.sqrt(variance), limits.half_width(alpha, simultaneous))

    def trust(self) -> pd.DataFrame:
        table, limits = super().trust(), self.fit.class_limits
        if limits is None:
            return table
        distances = FLAG_ABOVE * limits.distances(self._scores) / limits.limit
        apart = table["trusted"] & (distances > FLAG_ABOVE)
        return table.assign(
            novelty=np.maximum(table["novelty"], distances),
            trusted=table["trusted"] & ~apart,
            reason=table["reason"].mask(apart, "it is like none of the classes"),
        )

    def joint_table(self, alpha: float, simultaneous: bool = False) -> JointTable:
        return JointTable(self.mean, self.half_widths(alpha, simultaneous), self.trust())


def predict_jointly_held_out(
    fit: Fit, splits: list[Split], alpha: float, n_jobs: int | None
) -> JointTable:
    """Refit in each fold, and return a row for each of the sample's."""
    progress = fit.estimate.options.control.progress
    parts = parallel_map(_fold, fold_tasks(fit, splits, alpha), n_jobs, "Validating", progress)
    return JointTable.of_parts(parts, len(fit.sample.y), "not tested")


def _fold(
    layout: Layout,
    sample: Sample,
    options: FitOptions,
    rulings: Ints,
    train: Ints,
    test: Ints,
    alpha: float,
) -> tuple[Ints, JointTable]:
    with one_blas_thread():
        layout, part, held_out = split(layout, sample, train, test)
        fit = fit_model(layout, part, options, rulings[train])
        return test, JointForecast(fit, held_out).joint_table(alpha)
