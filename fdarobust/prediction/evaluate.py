"""A fit's values for any rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Floats
from fdarobust.design.layout import Predictors
from fdarobust.fit.fit import Fit
from fdarobust.problem import Coefficients
from fdarobust.terms.base import TermData


@dataclass(frozen=True)
class Evaluation:
    fit: Fit
    predictors: Predictors

    @cached_property
    def scalars(self) -> Floats:
        return self.fit.outcome.units.reduce(self.predictors.scalars)

    @cached_property
    def columns(self) -> list[Floats]:
        """The columns of each term. A dropped term has none."""
        given, names = self.predictors, [curve.name for curve in self.fit.layout.inputs]
        data = TermData(
            curves=dict(zip(names, given.treated, strict=True)),
            multipliers=dict(zip(names, given.multipliers, strict=True)),
            arguments=given.arguments,
        )
        columns: list[Floats] = []
        for term, kept in zip(self.fit.terms, self.fit.outcome.coefficients.kept, strict=True):
            columns.append(term.block_columns(data, columns) if kept else given.scalars[:, :0])
        return columns

    @cached_property
    def _remoteness(self) -> Floats:
        """How far each row lies beyond where the nonlinear terms were learnt; 0 inside."""
        remoteness: Floats = np.zeros(len(self.scalars))
        for term in self.fit.terms:
            remoteness = np.maximum(remoteness, term.remoteness(self.columns))
        return remoteness

    @cached_property
    def linear(self) -> Floats:
        """The population's linear predictor, with the offset, in the response's units."""
        outcome, nonlinear = self.fit.outcome, self.fit.nonlinear
        fallback = None if nonlinear is None else nonlinear.fallback
        reduced = self.reduced(outcome.coefficients, fallback)
        return outcome.units.y_centre + outcome.units.y_scale * reduced + self.predictors.offset

    def reduced(self, coefficients: Coefficients, fallback: Coefficients | None) -> Floats:
        """Return the values on the fit's own scale, of one response column or of several."""
        values = coefficients.predict(self.scalars, self.columns)
        if fallback is None:
            return values
        # Far from the training curves, the fit fades into the linear one.
        linear = fallback.predict(self.scalars, self.columns)
        fading = np.exp(-(np.minimum(self._remoteness, 30) ** 2))
        return linear + (fading * (values - linear).T).T

    @property
    def mean(self) -> Floats:
        return self.fit.outcome.family.mean(self.linear)

    @cached_property
    def variance(self) -> Floats:
        """`mean_variance` if the fit's intervals for a new response allow for it; else zero."""
        if self.fit.calibration.studentized:
            return self.mean_variance
        return np.zeros(len(self.scalars))

    @cached_property
    def mean_variance(self) -> Floats:
        """The variance of `linear`, over that of a unit error."""
        variance = self.fit.calibration.variance(self.scalars, self.columns)
        if self.fit.nonlinear is None:
            return variance
        return variance + self.fit.nonlinear.fallback_variance * self._remoteness**2
