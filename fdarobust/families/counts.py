"""Counts: the Poisson and negative binomial families."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.exceptions import DataError, OptionError
from fdarobust.families.base import (
    LARGEST_ETA,
    Family,
    LogLinkFamily,
    Predictive,
    interval_levels,
)
from fdarobust.families.laws import ErrorLaws
from fdarobust.solver import LogisticLoss, Loss, PoissonLoss

ALPHA_RANGE = 1e-6, 1e3
# The values of alpha that are tried for the sound rows, and for a prediction interval.
SOUND_ALPHAS = np.geomspace(1e-4, ALPHA_RANGE[1], 22)
HELD_OUT_ALPHAS = np.geomspace(1e-6, 30, 80)
# The log of a count's mean is never taken to be less certain than this.
MOST_LOG_VARIANCE = 4.0
LARGEST_COUNT = 1e12
# Values of alpha times the mean count: from a variance in proportion to the mean to its square.
GROWTHS = np.array([1e-6, 0.1, 0.3, 1, 3, 10, 100])
# The fall in deviance that it takes to leave the first of them.
GROWTH_EVIDENCE = 4.0


@dataclass(frozen=True)
class CountFamily(LogLinkFamily):
    """What the families of counts share."""

    takes_exposure = True

    def read(self, y: Floats, name: str, row_labels: Any) -> Floats:
        bad = (y < 0) | (np.abs(y - y.round()) > 1e-9)
        remedy = "For a rate, give the count and pass exposure=."
        self.refuse(bad, y, name, row_labels, "a whole number, 0 or more", remedy)
        return y.round()

    def check_sample(self, y: Floats, name: str) -> None:
        if not y.any():
            raise DataError(f"The counts {name!r} are all zero, so there is nothing to fit.")

    def probability_below(self, y: Floats, mu: Floats) -> Floats:
        return self.cdf(y - 1, mu)

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        """Counts that vary more than a Poisson law allows are no faults, whatever the family."""
        laws = _predictive_law(SOUND_ALPHAS[:, None], variance)
        logs = laws.log_density(y, eta)
        alpha = laws.alpha[np.argmax(logs @ weights)]  # type: ignore[index]
        mean = self.mean(eta)
        sd = np.sqrt(np.maximum(mean, 1) * (1 + alpha * mean))
        return ErrorLaws.equally_likely(np.exp(logs), (y - mean) / sd)

    def may_be_fault(self, y: Floats, weights: Floats) -> Bools:
        """Extra zeros are a common feature of counts, and they are part of the mean."""
        return y > 0

    def held_out_dispersion(
        self, y: Floats, eta: Floats, variance: Floats, weights: Floats
    ) -> float:
        """The likeliest negative binomial alpha, so that overdispersion widens any interval."""
        laws = _predictive_law(HELD_OUT_ALPHAS[:, None], variance)
        return float(HELD_OUT_ALPHAS[np.argmax(laws.log_density(y, eta) @ weights)])

    def observation_interval(self, alpha: float, new: Predictive) -> Floats:
        law = _predictive_law(new.dispersion, new.variance + new.gap_variance)
        mean = np.minimum(self.mean(new.linear), LARGEST_COUNT)
        return law.quantile(interval_levels(alpha), mean)


@dataclass(frozen=True)
class Poisson(CountFamily):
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
class NegativeBinomial(CountFamily):
    """Counts of variance ``mu + alpha * mu**2``. A fit estimates alpha unless it ``is_fixed``."""

    name = "negative_binomial"
    alpha: float = 1.0
    is_fixed: bool = False

    @classmethod
    def from_statsmodels(cls, given: Any) -> NegativeBinomial:
        """statsmodels never estimates its family's alpha, which is 1 unless the user says."""
        low, high = ALPHA_RANGE
        if np.ndim(given.alpha) or not low <= given.alpha <= high:
            raise OptionError(
                f"The family's alpha must be from {low:g} to {high:g}, not {given.alpha}. "
                "Pass family='negative_binomial' to estimate it, or 'poisson' for none."
            )
        return cls(float(given.alpha), is_fixed=True)

    @property
    def has_dispersion(self) -> bool:
        return not self.is_fixed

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

        if self.is_fixed:
            return self

        def misfit(log_alpha: float) -> float:
            density = NegativeBinomial(np.exp(log_alpha)).log_density(y, eta)
            return -float(np.sum(density if weights is None else weights * density))

        best = optimize.minimize_scalar(misfit, bounds=np.log(ALPHA_RANGE), method="bounded")
        return replace(self, alpha=float(np.exp(best.x)))

    def for_weighting(self, y: Floats, eta: Floats, weights: Floats) -> Family:
        """Choose the ``mu + alpha * mu**2`` that the squared errors follow, up to a free factor.

        Extra zeros, which drive the likeliest alpha up, then do not take the weight from the large
        counts.
        """
        if self.is_fixed:
            return self
        mean = self.mean(eta).clip(1e-3, 10 * y.max() + 1)
        alphas = GROWTHS / np.average(mean, weights=weights)
        variance = mean * (1 + alphas[:, None] * mean)
        misfit = weights.sum() * np.log((y - mean) ** 2 / variance @ weights + 1e-30)
        deviance = misfit + np.log(variance) @ weights + GROWTH_EVIDENCE * (alphas > alphas[0])
        return replace(self, alpha=float(alphas[deviance.argmin()]))

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        return {"Fixed alpha" if self.is_fixed else "Dispersion (alpha)": self.alpha}


def _predictive_law(dispersion: float | Floats, variance: Floats) -> NegativeBinomial:
    """The law with the relative variance of a count whose log mean has this ``variance``."""
    alpha = (1 + dispersion) * np.exp(np.minimum(variance, MOST_LOG_VARIANCE)) - 1
    return NegativeBinomial(alpha)  # type: ignore[arg-type]
