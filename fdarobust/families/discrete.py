"""Yes-or-no responses and counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.families.base import Family
from fdarobust.solver import LogisticLoss, Loss, PoissonLoss

# Means stay within exp(-LARGEST_ETA) and its inverse, so that their squares are still finite.
LARGEST_ETA = 200.0
LEAST_WEIGHT = 1e-12
ALPHA_RANGE = 1e-6, 1e3


def _bounded(eta: Floats) -> Floats:
    return np.minimum(np.maximum(eta, -LARGEST_ETA), LARGEST_ETA)


@dataclass(frozen=True)
class Binomial(Family):
    """One trial a row."""

    name = "binomial"
    link_name = "logit"
    support = "only 0 and 1"

    def mean(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def link(self, mu: Floats) -> Floats:
        return _bounded(special.logit(mu))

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

    def admits(self, y: Floats) -> Bools:
        return (y == 0) | (y == 1)

    def loss(self, y: Floats) -> Loss:
        return LogisticLoss(y)


@dataclass(frozen=True)
class _Counts(Family):
    link_name = "log"
    support = "counts (whole numbers from 0 up)"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(_bounded(eta))

    def link(self, mu: Floats) -> Floats:
        return np.log(np.maximum(mu, np.exp(-LARGEST_ETA)))

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mu = np.maximum(self.mean(eta), LEAST_WEIGHT)
        return eta + (y - mu) / mu, mu * mu / self.variance(mu)

    def admits(self, y: Floats) -> Bools:
        return np.isfinite(y) & (y >= 0) & (y == np.round(y))


@dataclass(frozen=True)
class Poisson(_Counts):
    """Counts whose variance is their mean."""

    name = "poisson"

    def variance(self, mu: Floats) -> Floats:
        return mu

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        eta = np.minimum(eta, LARGEST_ETA)
        return y * eta - np.exp(eta) - special.gammaln(y + 1)

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return (y >= 0) * special.pdtr(np.maximum(y, 0), mu)

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        from scipy import stats

        return stats.poisson.ppf(level, mu)

    def loss(self, y: Floats) -> Loss:
        return PoissonLoss(y)


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """Counts of variance ``mu + alpha * mu**2``."""

    name = "negative_binomial"
    has_dispersion = True
    alpha: float = 1.0

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 + self.alpha * mu)

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        size, odds = 1 / self.alpha, eta + np.log(self.alpha)
        ways = -special.betaln(y + 1, size) - np.log(y + size)
        return ways + y * odds - (y + size) * np.logaddexp(0, odds)

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        above = np.floor(np.maximum(y, 0)) + 1
        return (y >= 0) * special.betainc(1 / self.alpha, above, 1 / (1 + self.alpha * mu))

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        from scipy import stats

        return stats.nbinom.ppf(level, 1 / self.alpha, 1 / (1 + self.alpha * mu))

    def loss(self, y: Floats) -> Loss:
        return LogisticLoss(y, y + 1 / self.alpha, np.log(self.alpha))

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> Family:
        from scipy import optimize

        def misfit(log_alpha: float) -> float:
            density = NegativeBinomial(np.exp(log_alpha)).log_density(y, eta)
            return -float(np.sum(density if weights is None else weights * density))

        best = optimize.minimize_scalar(misfit, bounds=np.log(ALPHA_RANGE), method="bounded")
        return NegativeBinomial(float(np.exp(best.x)))
