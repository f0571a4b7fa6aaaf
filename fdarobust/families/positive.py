"""Amounts, such as costs and rainfall: the gamma family, and Tweedie's, which also has zeros."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import special

from fdarobust._numerics import median, thin
from fdarobust._typing import Bools, Floats
from fdarobust.exceptions import DataError, OptionError
from fdarobust.families import compound
from fdarobust.families.base import (
    LEAST_WEIGHT,
    LogLinkFamily,
    Predictive,
    bounded,
    interval_levels,
)
from fdarobust.families.laws import ErrorLaws, untied_sd, wild_density
from fdarobust.solver import Loss, TweedieLoss
from fdarobust.solver.deviances import relative_tweedie_loss
from fdarobust.tuning import TUNING

# Nearer to 1 the law is lumpy, and its likelihood has many peaks. At 2 it has no zeros.
POWER_RANGE = 1.05, 1.95
# The likeliest dispersion is sought within this factor of the mean deviance.
DISPERSION_REACH = 30.0
LEAST_RELATIVE_VARIANCE = 1e-12
# The dispersions that are tried for the sound rows, over a first estimate.
SOUND_FACTORS = np.geomspace(1 / 4, 2, 7)
# Tolerances for the power: when it only weighs the rows, and when it is reported.
ROUGHLY, CLOSELY = 3e-2, 1e-4
# So many rows settle the power and the dispersion.
MOST_ROWS = 2000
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
        return self._with_likeliest_dispersion(y, eta, weights, np.zeros(len(y)))

    def _with_mean_deviance(self, y: Floats, eta: Floats, weights: Floats) -> Self:
        """Set the dispersion at which the mean deviance is 1, which is near the likeliest."""
        misfit = float(np.average(self.deviance(y, eta), weights=weights))
        least = LEAST_RELATIVE_VARIANCE / float(np.median(self.relative_variance(self.mean(eta))))
        return replace(self, dispersion=float(self.dispersion * max(misfit, least)))

    def _with_likeliest_dispersion(
        self, y: Floats, eta: Floats, weights: Floats, variance: Floats
    ) -> AmountFamily:
        """Return that family, where ``eta`` has this variance."""
        from scipy import optimize

        some = thin(len(y), MOST_ROWS)
        y, eta, weights = y[some], eta[some], weights[some]
        variance = variance[some]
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
        return scaled(best.x)

    def for_weighting(self, y: Floats, eta: Floats, weights: Floats) -> AmountFamily:
        return self._with_mean_deviance(y, eta, weights)

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        """The family at several dispersions, and a log-normal law, since many costs follow one."""
        mu, sound = self.mean(eta), weights > 0
        usual = self.for_weighting(y[sound], eta[sound], weights[sound])
        laws = replace(usual, dispersion=usual.dispersion * SOUND_FACTORS[:, None])  # type: ignore[arg-type]
        growth = np.median(usual.relative_variance(mu) / self.relative_variance(mu))
        logs = laws.widened(mu, variance * growth * SOUND_FACTORS[:, None]).log_density(y, eta)
        factor = SOUND_FACTORS[np.argmax(logs @ weights)]
        likeliest = replace(usual, dispersion=float(usual.dispersion * factor))

        ratios, amounts = _log_amounts(y) - self.link(mu), weights * (y > 0)
        centre = np.average(ratios, weights=amounts + LEAST_WEIGHT)
        sd = np.sqrt(np.average((ratios - centre) ** 2, weights=amounts + LEAST_WEIGHT)) + 1e-6
        of_logs = np.exp(-(((ratios - centre) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        heavy = _with_zeros(y, of_logs, np.exp(-likeliest.expected_count(mu)))
        cost = np.append(np.zeros(len(logs)), TUNING.parameter_cost)
        density = np.vstack([np.exp(logs), heavy])
        return ErrorLaws(density, cost, likeliest.residuals(y, eta), 1.0, {})

    def fault_density(
        self, y: Floats, eta: Floats, weights: Floats, faults: Bools, scale: float
    ) -> Floats:
        """A bad amount is off by some factor, so it is judged in the log."""
        logs, amounts = _log_amounts(y), weights * (y > 0)
        if not amounts.any():
            return np.zeros(len(y))
        spread = untied_sd(logs - eta - median(logs - eta, amounts), y, amounts)
        of_logs = wild_density(logs, logs - eta, amounts, faults, spread)
        return _with_zeros(y, of_logs, 1 - amounts.sum() / weights.sum())

    def may_be_fault(self, y: Floats, weights: Floats) -> Bools:
        """Zeros are a part of the mean, however many there are."""
        return y > 0

    def expected_count(self, mu: Floats) -> Floats:
        """Of the amounts that add up to a response. For the gamma law it is infinite."""
        with np.errstate(divide="ignore"):
            return 1 / (self.relative_variance(mu) * (2 - self.variance_power))

    def widened(self, mu: Floats, log_variance: Floats) -> Self:
        """Return the law of each row, if the log of its mean has this variance."""
        own = self.relative_variance(mu)
        whole = own + (1 + own) * np.expm1(np.minimum(log_variance, MOST_LOG_VARIANCE))
        return replace(self, dispersion=self.dispersion * whole / own)  # type: ignore[arg-type]

    def held_out_dispersion(
        self, y: Floats, eta: Floats, variance: Floats, weights: Floats
    ) -> float:
        """The dispersion that is likeliest once each prediction's own error is allowed for."""
        return self._with_likeliest_dispersion(y, eta, weights, variance).dispersion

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
        peak = compound.log_peak(self.expected_count(anchor), self._shape) - np.log(anchor)
        return np.where(y > 0, peak, 0) - self.deviance(y, eta) / 2

    @property
    def _shape(self) -> float:
        """Of each gamma amount."""
        return (2 - self.variance_power) / (self.variance_power - 1)

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        relative = np.maximum(y, 0) / mu
        return (y >= 0) * compound.unit_cdf(relative, self.expected_count(mu), self._shape)

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        """Rows whose expected counts agree to two decimals in the log share one bisection."""
        levels, logs = np.broadcast_arrays(level, np.log(self.expected_count(mu)).round(2))
        pairs = np.column_stack([levels.ravel(), logs.ravel()])
        distinct, place = np.unique(pairs, axis=0, return_inverse=True)
        found = compound.unit_quantile(distinct[:, 0], np.exp(distinct[:, 1]), self._shape)
        return mu * found[place].reshape(levels.shape)

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> AmountFamily:
        weights = np.ones(len(y)) if weights is None else weights
        if self.power is None:
            return self._with_likeliest_power(y, eta, weights, CLOSELY)
        return super().fitted_to(y, eta, weights)

    def for_weighting(self, y: Floats, eta: Floats, weights: Floats) -> AmountFamily:
        if self.power is None:
            return self._with_likeliest_power(y, eta, weights, ROUGHLY)
        return super().for_weighting(y, eta, weights)

    def _with_likeliest_power(self, y: Floats, eta: Floats, weights: Floats, tol: float) -> Tweedie:
        """Climb from the present values, until the mean log density has a slope under ``tol``."""
        from scipy import optimize

        some = thin(len(y), MOST_ROWS)
        y, eta, shares = y[some], eta[some], weights[some] / weights[some].sum()
        typical = self.mean(median(eta, shares))

        # Unlike the dispersion, the relative variance of a typical row hardly moves with the power.
        def law(point: Floats) -> Tweedie:
            dispersion = np.exp(point[1]) * typical ** (2 - point[0])
            return Tweedie(float(dispersion), estimated_power=float(point[0]))

        rough = np.log(self._with_mean_deviance(y, eta, shares).relative_variance(typical))
        reach = np.log(DISPERSION_REACH)
        best = optimize.minimize(
            lambda point: -shares @ law(point).log_density(y, eta),
            [self.estimated_power, np.log(self.relative_variance(typical))],
            bounds=[POWER_RANGE, (rough - reach, rough + reach)],
            options={"gtol": tol, "ftol": 0, "eps": 1e-6, "maxiter": 30},
        )
        return law(best.x)

    def count_variances(self, has_random_intercept: bool) -> int:
        return super().count_variances(has_random_intercept) + (self.power is None)

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        label = "Power (estimated)" if self.power is None else "Power (given)"
        return super().dispersion_figures(scale) | {label: self.variance_power}


def _log_amounts(y: Floats) -> Floats:
    """Zeros get a stand-in, which nothing uses."""
    return np.log(np.where(y > 0, y, y.max()))


def _with_zeros(y: Floats, density_of_logs: Floats, chance_of_zero: Floats | float) -> Floats:
    of_amounts = (1 - chance_of_zero) * density_of_logs * np.exp(-_log_amounts(y))
    return np.where(y > 0, of_amounts, chance_of_zero)
