"""Amounts, such as costs and rainfall: the gamma family, and Tweedie's, which also has zeros."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import special

from fdarobust._numerics import thin
from fdarobust._typing import Floats
from fdarobust.exceptions import DataError, OptionError
from fdarobust.families.base import LogLinkFamily, Predictive, bounded, interval_levels
from fdarobust.solver import Loss, TweedieLoss
from fdarobust.solver.deviances import relative_tweedie_loss

# Nearer to 1 the law is lumpy, and its likelihood has many peaks. At 2 it has no zeros.
POWER_RANGE = 1.05, 1.95
# The likeliest dispersion is sought within this factor of the mean deviance.
DISPERSION_REACH = 30.0
LEAST_RELATIVE_VARIANCE = 1e-12
# So many rows settle the power and the dispersion.
MOST_ROWS = 2000
# The terms of Tweedie's series that are summed, around the largest.
SERIES_TERMS = 32
BISECTIONS = 24
# The log of a mean is never taken to be less certain than this.
MOST_LOG_VARIANCE = 4.0


@dataclass(frozen=True)
class AmountFamily(LogLinkFamily):
    """What the families of variance ``dispersion * mu**variance_power`` share."""

    takes_exposure = True
    dispersion: float = 1.0

    @property
    @abstractmethod
    def variance_power(self) -> float:
        """The power of the mean to which the variance is in proportion."""

    @property
    def has_dispersion(self) -> bool:
        return True

    def variance(self, mu: Floats) -> Floats:
        return self.dispersion * mu**self.variance_power

    def relative_variance(self, mu: Floats) -> Floats:
        """The square of the coefficient of variation."""
        return self.dispersion * mu ** (self.variance_power - 2)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        anchor = np.where(y > 0, y, self.mean(eta))
        loss = relative_tweedie_loss(bounded(eta) - np.log(anchor), y > 0, self.variance_power)
        return 2 * np.maximum(loss, 0) / self.relative_variance(anchor)

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mu = self.mean(eta)
        return eta + y / mu - 1, 1 / self.relative_variance(mu)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        return self.deviance_residuals(y, eta)

    def loss(self, y: Floats) -> Loss:
        return TweedieLoss(y, self.variance_power)

    def started(self, y: Floats, weights: Floats) -> Self:
        mean = np.average(y, weights=weights, keepdims=True)
        return self._with_mean_deviance(y, self.link(mean), weights)

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> AmountFamily:
        weights = np.ones(len(y)) if weights is None else weights
        return self._with_likeliest_dispersion(y, eta, weights)[0]

    def _with_mean_deviance(self, y: Floats, eta: Floats, weights: Floats) -> Self:
        """Set the dispersion at which the mean deviance is 1, which is near the likeliest."""
        misfit = float(np.average(self.deviance(y, eta), weights=weights))
        least = LEAST_RELATIVE_VARIANCE / float(np.median(self.relative_variance(self.mean(eta))))
        return replace(self, dispersion=float(self.dispersion * max(misfit, least)))

    def _with_likeliest_dispersion(
        self, y: Floats, eta: Floats, weights: Floats, variance: Floats | float = 0.0
    ) -> tuple[AmountFamily, float]:
        """Return that family and minus its log likelihood, where ``eta`` has this variance."""
        from scipy import optimize

        rough = self._with_mean_deviance(y, eta, weights).dispersion

        def scaled(log_factor: float) -> AmountFamily:
            return replace(self, dispersion=float(rough * np.exp(log_factor)))

        def misfit(log_factor: float) -> float:
            law = scaled(log_factor).widened(self.mean(eta), variance)
            return -float(weights @ law.log_density(y, eta))

        reach = np.log(DISPERSION_REACH)
        best = optimize.minimize_scalar(
            misfit, bounds=(-reach, reach), method="bounded", options={"xatol": 1e-4}
        )
        return scaled(best.x), float(best.fun)

    def widened(self, mu: Floats, log_variance: Floats | float) -> Self:
        """Return the law of each row, if the log of its mean has this variance."""
        own = self.relative_variance(mu)
        whole = own + (1 + own) * np.expm1(np.minimum(log_variance, MOST_LOG_VARIANCE))
        return replace(self, dispersion=self.dispersion * whole / own)  # type: ignore[arg-type]

    def held_out_dispersion(
        self, y: Floats, eta: Floats, variance: Floats, weights: Floats
    ) -> float:
        """The dispersion that is likeliest once each prediction's own error is allowed for."""
        return self._with_likeliest_dispersion(y, eta, weights, variance)[0].dispersion

    def observation_interval(self, alpha: float, new: Predictive) -> Floats:
        mu = self.mean(new.linear)
        law = replace(self, dispersion=new.dispersion or self.dispersion)
        return law.widened(mu, new.variance + new.gap_variance).quantile(interval_levels(alpha), mu)

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        return {"Dispersion": self.dispersion}


@dataclass(frozen=True)
class Gamma(AmountFamily):
    """Positive amounts whose standard deviation is in proportion to their mean."""

    name = "gamma"

    @property
    def variance_power(self) -> float:
        return 2.0

    def read(self, y: Floats, name: str, row_labels: Any) -> Floats:
        remedy = "Correct it or, if zeros belong in the data, use family='tweedie'."
        self.refuse(y <= 0, y, name, row_labels, "positive", remedy)
        return y

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        shape = 1 / self.dispersion
        peak = shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y)
        return peak - self.deviance(y, eta) / 2

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return special.gammainc(1 / self.dispersion, np.maximum(y, 0) / (mu * self.dispersion))

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        return special.gammaincinv(1 / self.dispersion, level) * mu * self.dispersion


@dataclass(frozen=True)
class Tweedie(AmountFamily):
    """A Poisson number of gamma amounts, added up. The ``power`` is estimated unless given."""

    name = "tweedie"
    power: float | None = None
    estimated_power: float = 1.5

    def __post_init__(self) -> None:
        if self.power is not None and not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise OptionError(
                f"Tweedie's power must lie strictly between 1 and 2, not {self.power!r}. Pass "
                "family='tweedie' to estimate it; 1 is family='poisson', and 2 is family='gamma'."
            )

    @classmethod
    def from_statsmodels(cls, family: Any) -> Self:
        return cls(power=float(family.var_power))

    @property
    def variance_power(self) -> float:
        return self.estimated_power if self.power is None else self.power

    def read(self, y: Floats, name: str, row_labels: Any) -> Floats:
        remedy = "Correct it, or set it to NaN to mark it as missing."
        self.refuse(y < 0, y, name, row_labels, "0 or more", remedy)
        return y

    def check_sample(self, y: Floats, name: str) -> None:
        if not y.any():
            raise DataError(
                f"The response {name!r} is zero in every row, so there is nothing to fit."
            )

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        """At a zero, this is the log of its probability."""
        anchor = np.where(y > 0, y, 1.0)
        peak = _log_peak(self._expected_count(anchor), self._shape) - np.log(anchor)
        return np.where(y > 0, peak, 0) - self.deviance(y, eta) / 2

    @property
    def _shape(self) -> float:
        """Of each gamma amount."""
        return (2 - self.variance_power) / (self.variance_power - 1)

    def _expected_count(self, mu: Floats) -> Floats:
        """Of the amounts that are added up."""
        return 1 / (self.relative_variance(mu) * (2 - self.variance_power))

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        relative = np.maximum(y, 0) / mu
        return (y >= 0) * _compound_cdf(relative, self._expected_count(mu), self._shape)

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        """Rows whose expected counts agree to two decimals in the log share one bisection."""
        levels, logs = np.broadcast_arrays(level, np.log(self._expected_count(mu)).round(2))
        pairs = np.column_stack([levels.ravel(), logs.ravel()])
        distinct, place = np.unique(pairs, axis=0, return_inverse=True)
        found = _compound_quantile(distinct[:, 0], np.exp(distinct[:, 1]), self._shape)
        return mu * found[place].reshape(levels.shape)

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> AmountFamily:
        from scipy import optimize

        weights = np.ones(len(y)) if weights is None else weights
        some = thin(len(y), MOST_ROWS)
        rows = y[some], eta[some], weights[some]
        if self.power is not None:
            return self._with_likeliest_dispersion(*rows)[0]

        def profile(power: float) -> tuple[AmountFamily, float]:
            return Tweedie(estimated_power=float(power))._with_likeliest_dispersion(*rows)

        best = optimize.minimize_scalar(
            lambda power: profile(power)[1],
            bounds=POWER_RANGE,
            method="bounded",
            options={"xatol": 1e-3},
        )
        return profile(best.x)[0]

    def for_weighting(self, y: Floats, eta: Floats, weights: Floats) -> AmountFamily:
        return self.fitted_to(y, eta, weights) if self.power is None else self

    def count_variances(self, has_random_intercept: bool) -> int:
        return super().count_variances(has_random_intercept) + (self.power is None)

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        label = "Power (estimated)" if self.power is None else "Power (given)"
        return super().dispersion_figures(scale) | {label: self.variance_power}


def _series(count: Floats, shape: float, length: int) -> tuple[Floats, Floats]:
    """Return numbers of amounts around the expected ``count``, and the logs of their chances.

    Where many numbers are likely, they are taken in strides, and each stands for its neighbours.
    """
    count = np.clip(count, 1e-300, 1 / LEAST_RELATIVE_VARIANCE)[..., None]
    stride = np.maximum(np.floor(np.sqrt(count / (1 + shape))), 1)
    first = np.maximum(np.round(count) - length // 2 * stride, 1)
    numbers = first + stride * np.arange(length)
    return numbers, numbers * np.log(count) - count - special.gammaln(numbers + 1) + np.log(stride)


def _log_peak(count: Floats, shape: float) -> Floats:
    """Return the log density at 1 of the law of mean 1, by Dunn and Smyth's series."""
    numbers, terms = _series(count, shape, SERIES_TERMS)
    shapes, rate = shape * numbers, shape * count[..., None]
    terms += shapes * np.log(rate) - rate - special.gammaln(shapes)
    largest = terms.max(axis=-1)
    return largest + np.log(np.exp(terms - largest[..., None]).sum(axis=-1))


def _compound_cdf(y: Floats, count: Floats, shape: float) -> Floats:
    """The distribution function of the law of mean 1."""
    numbers, logs = _series(count, shape, int(SERIES_TERMS * np.sqrt(1 + shape)))
    given_number = special.gammainc(shape * numbers, (shape * count * y)[..., None])
    return np.exp(-count) + np.sum(np.exp(logs) * given_number, axis=-1)


def _compound_quantile(level: Floats, count: Floats, shape: float) -> Floats:
    """Invert `_compound_cdf`, between zero and Cantelli's bound."""
    variance = (1 + 1 / shape) / count
    low, high = np.zeros(len(level)), 1 + np.sqrt(variance * level / (1 - level))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        short = _compound_cdf(middle, count, shape) < level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(np.exp(-count) >= level, 0.0, high)
