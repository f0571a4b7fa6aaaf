"""A yes-or-no response."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.families.base import LEAST_WEIGHT, Family, bounded
from fdarobust.solver import LogisticLoss, Loss

# Factors by which the log odds of sound rows may be steeper than the fitted ones.
STEEPER = np.array([1, 1.4, 2, 3, 5])


@dataclass(frozen=True)
class Binomial(Family):
    """One trial a row."""

    name = "binomial"
    link_name = "logit"
    link_scale = "log odds"
    has_classes = True
    has_known_scale = True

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

    def sound_laws(
        self, y: Floats, eta: Floats, variance: Floats, weights: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Wrong labels flatten a fit, so the sound rows may follow a steeper one."""
        centre = self.link(weights @ y / weights.sum())
        eta = eta / np.sqrt(1 + np.pi / 8 * variance)  # averaged over its own uncertainty
        densities = np.exp(self.log_density(y, centre + STEEPER[:, None] * (eta - centre)))
        mean = self.mean(eta)
        return densities, mean, np.sqrt(self.variance(mean))

    def error_figures(self, rmse: float, mae: float) -> dict[str, float]:
        return {"Brier": rmse**2}

    def loss(self, y: Floats) -> Loss:
        return LogisticLoss(y)
