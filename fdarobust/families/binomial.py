"""A yes-or-no response."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.families.base import LEAST_WEIGHT, Family, bounded
from fdarobust.families.laws import ErrorLaws
from fdarobust.solver import LogisticLoss, Loss
from fdarobust.tuning import TUNING

# The grid of factors by which wrong labels may have flattened the fitted log odds.
STEEPER = np.geomspace(1, 5, 5)


@dataclass(frozen=True)
class Binomial(Family):
    """One trial a row."""

    name = "binomial"
    link_name = "logit"
    link_scale = "log odds"
    has_classes = True
    has_known_scale = True
    # Wrong labels look much like a weaker effect, so their share and the steepness must pay.
    cost_of_faults = 2 * TUNING.parameter_cost

    def mean(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def link(self, mu: Floats) -> Floats:
        return bounded(special.logit(mu))

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        # Written out because `np.logaddexp` is slower, and every held-out score comes here.
        return y * eta - np.maximum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return -2 * self.log_density(y, eta)

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mu = special.expit(eta)
        weights = np.maximum(mu * (1 - mu), LEAST_WEIGHT)
        return eta + (y - mu) / weights, weights

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return np.where(y >= 1, 1.0, (y >= 0) * (1 - mu))

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        return np.where(level > 1 - mu, 1.0, 0.0)

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        """Wrong labels flatten a fit, so the sound rows may follow a steeper one."""
        centre = self.link(weights @ y / weights.sum())
        eta = eta / np.sqrt(1 + np.pi / 8 * variance)  # averaged over its own uncertainty
        steeper = centre + np.outer(STEEPER, eta - centre)
        standardised = super().error_laws(y, eta, variance, weights).standardised
        return ErrorLaws.equally_likely(np.exp(self.log_density(y, steeper)), standardised)

    def fault_density(
        self, y: Floats, eta: Floats, weights: Floats, faults: Bools, scale: float
    ) -> Floats:
        """A wrong label is drawn from the classes, whatever the predictors."""
        return class_share(y, weights)

    def may_be_fault(self, y: Floats, weights: Floats) -> Bools:
        """A rare event is seldom predicted well, and the fit cannot spare it."""
        return class_share(y, weights) >= TUNING.rare_class

    def error_figures(self, rmse: float, mae: float) -> dict[str, float]:
        return {"Brier": rmse**2}

    def loss(self, y: Floats) -> Loss:
        return LogisticLoss(y)


def class_share(y: Floats, weights: Floats) -> Floats:
    """For each row, the share of the weight that is in its own class."""
    return np.abs(1 - y - weights @ y / weights.sum())
