"""A time to an event, which may be censored: Cox's proportional hazards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.families.counts import Poisson
from fdarobust.families.laws import ErrorLaws


@dataclass(frozen=True)
class Cox(Poisson):
    """Given the baseline hazard, a row's status has the likelihood of a Poisson count.

    So fits take the status for ``y``, and the log of the cumulative baseline hazard at the row's
    time for an offset. Where the two agree with each other, the partial likelihood is at its peak.
    """

    name = "cox"
    link_scale = "log hazard ratio"
    loss_name = "partial-likelihood"
    has_baseline = True
    has_known_scale = True
    takes_exposure = False

    def read(self, y: Floats, name: str, row_labels: Any) -> Floats:
        """Check the times. The status is read beside them."""
        remedy = "Correct it; give an event on the day of entry a small time, such as half a day."
        self.refuse(y <= 0, y, name, row_labels, "a positive time", remedy)
        return y

    def can_fit_fold(self, y: Floats) -> bool:
        return bool(y.any())

    def first_intercept(self, y: Floats, offset: Floats, weights: Floats) -> float:
        return float(self.link(weights @ y / (weights @ self.mean(offset))))

    def first_linear(self, y: Floats, offset: Floats | None, weights: Floats) -> Floats:
        assert offset is not None
        return offset + self.first_intercept(y, offset, weights)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        return self.deviance_residuals(y, eta)

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        density = np.exp(self.log_density(y, eta))
        return ErrorLaws.equally_likely(density[None], self.residuals(y, eta))

    def may_be_fault(self, y: Floats, weights: Floats) -> Bools:
        """No time is a fault: a long survivor and an early death are what a study is about."""
        return np.zeros(len(y), dtype=bool)

    def probability_below(self, y: Floats, mu: Floats) -> Floats:
        """The chance of an event before the row's time, where ``mu`` is its cumulative hazard."""
        return -np.expm1(-mu)

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        """A censored row's event may come at any later time."""
        return np.where(y > 0, self.probability_below(y, mu), 1.0)
