"""A fit's values for any rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Floats
from fdarobust.design.layout import Predictors
from fdarobust.fit.live import AnyFit


@dataclass(frozen=True)
class Evaluation:
    fit: AnyFit
    predictors: Predictors

    @cached_property
    def scalars(self) -> Floats:
        return self.fit.outcome.units.reduce(self.predictors.scalars)

    @cached_property
    def columns(self) -> list[Floats]:
        """Of each linear term; a dropped one's are empty."""
        fit, given = self.fit, self.predictors
        each = zip(
            fit.outcome.coefficients.kept, fit.terms, given.treated, given.multipliers, strict=True
        )
        return [
            term.columns(values, multiplier) if kept else values[:, :0]
            for kept, term, values, multiplier in each
        ]

    @cached_property
    def _bend(self) -> tuple[Floats, Floats]:
        """The kernel's columns, and how far each row lies beyond its training curves."""
        assert self.fit.nonlinear is not None
        kernel = self.fit.nonlinear.kernel
        return kernel.columns(self.columns), kernel.remoteness(self.columns)

    @cached_property
    def linear(self) -> Floats:
        """The population's linear predictor, with the offset, in the response's units."""
        outcome, nonlinear = self.fit.outcome, self.fit.nonlinear
        reduced = outcome.coefficients.predict(self.scalars, self.columns)
        if nonlinear is not None:
            columns, remoteness = self._bend
            fallback = nonlinear.fallback.predict(self.scalars, self.columns)
            bend = reduced + columns @ nonlinear.coef - fallback
            reduced = fallback + np.exp(-(np.minimum(remoteness, 30) ** 2)) * bend
        return outcome.units.y_centre + outcome.units.y_scale * reduced + self.predictors.offset

    @property
    def mean(self) -> Floats:
        return self.fit.outcome.family.mean(self.linear)

    @cached_property
    def variance(self) -> Floats:
        """Of `linear`, over the variance of a unit error."""
        calibration, nonlinear = self.fit.calibration, self.fit.nonlinear
        if nonlinear is None:
            return calibration.variance(self.scalars, self.columns)
        columns, remoteness = self._bend
        variance = calibration.variance(self.scalars, [*self.columns, columns])
        return variance + nonlinear.fallback_variance * remoteness**2
