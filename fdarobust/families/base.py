"""The interface between a response's law and the rest of the package."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.exceptions import DataError
from fdarobust.families.laws import ErrorLaws, wild_density
from fdarobust.solver import Loss
from fdarobust.tuning import TUNING

# Means stay within exp(-LARGEST_ETA) and its inverse, so that their squares are still finite.
LARGEST_ETA = 200.0
# A floor under working weights, so that a working response stays finite.
LEAST_WEIGHT = 1e-12


@dataclass(frozen=True)
class StandardResponse:
    """A response as fits see it. The user's is ``centre + scale * y``, plus any offset taken out.

    ``offset`` is what a fit must still add to its linear predictor, or None.
    """

    y: Floats
    offset: Floats | None
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Predictive:
    """What is known about the responses of n new rows.

    Attributes
    ----------
    linear : (n,)
        The linear predictor, in the user's units.
    variance : (n,)
        Its variance. With additive errors this is relative to the errors' variance.
    gap_variance : (n,)
        The further variance from filling gaps in the curves, in the units of ``linear``.
    error_limits : (float, float)
        With additive errors, the conformal limits of a held-out error, in the user's units.
    dispersion : float
        What `Family.held_out_dispersion` gave for the training rows.
    """

    linear: Floats
    variance: Floats
    gap_variance: Floats
    error_limits: tuple[float, float]
    dispersion: float


@dataclass(frozen=True)
class Family(ABC):
    """A law for ``y`` with mean ``mu``, and its link to the linear predictor ``eta``.

    ``eta`` includes any offset. The methods work element by element, and broadcast. A subclass
    must give the abstract methods; the others have defaults that suit any generalised linear model.
    Its dataclass fields are its parameters. They travel from the model to the fit and the file.

    Attributes
    ----------
    name : str
        As in ``family=``.
    link_name : str
        The link's name in statsmodels.
    link_scale : str
        What the linear predictor is, such as "log odds"; empty for the response itself.
    loss_name : str
        What ``method="classical"`` minimises, for the summary's title.
    has_additive_errors : bool
        The response is ``eta`` plus an error of unknown scale. Then one least-squares step solves a
        fit, any loss of the residuals applies (LAD, Huber, quantiles), and intervals are conformal.
    has_classes : bool
        The response is one of two labels, coded as 0 and 1.
    has_many_classes : bool
        The response is one of any number of labels, which are fitted jointly.
    has_known_scale : bool
        The variance cannot be other than `variance`. Otherwise a fit estimates a factor on it.
    has_dispersion : bool
        `fitted_to` estimates one of the parameters.
    has_baseline : bool
        The user's response is a time, and ``y`` is its status. The log of a baseline hazard is
        estimated as a part of the offset, and takes the intercept's place in the results.
    takes_exposure : bool
        The mean is a rate times ``exposure=``.
    cost_of_faults : float
        The deviance that it takes to believe in more bad responses than a stray one.
    """

    name: ClassVar[str]
    link_name: ClassVar[str]
    link_scale: ClassVar[str]
    loss_name: ClassVar[str] = "deviance"
    has_additive_errors: ClassVar[bool] = False
    has_classes: ClassVar[bool] = False
    has_many_classes: ClassVar[bool] = False
    has_known_scale: ClassVar[bool] = False
    has_baseline: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    cost_of_faults: ClassVar[float] = TUNING.parameter_cost

    @property
    def has_dispersion(self) -> bool:
        return False

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that build this family again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_statsmodels(cls, family: Any) -> Self:
        """Convert statsmodels' family of the same class name."""
        return cls()

    # The law

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """The linear predictor; finite also at the edge of the mean's range."""

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """The variance of ``y``."""

    @abstractmethod
    def log_density(self, y: Floats, eta: Floats) -> Floats:
        """The log density or probability of ``y``, with its normalising constant."""

    @abstractmethod
    def cdf(self, y: Floats, mu: Floats) -> Floats:
        """The probability of ``y`` or less."""

    @abstractmethod
    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        """The least ``y`` whose `cdf` reaches ``level``."""

    def probability_below(self, y: Floats, mu: Floats) -> Floats:
        """The probability of less than ``y``. It differs from `cdf` where the law has an atom."""
        return self.cdf(np.nextafter(y, -np.inf), mu)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """The unit deviance."""
        return 2 * np.maximum(self.log_density(y, self.link(y)) - self.log_density(y, eta), 0)

    def residuals(self, y: Floats, eta: Floats) -> Floats:
        """Return each error in standard deviations, on a scale where 3 or more is rare."""
        mean = self.mean(eta)
        return (y - mean) / (np.sqrt(self.variance(mean)) + 1e-300)

    def deviance_residuals(self, y: Floats, eta: Floats) -> Floats:
        """The `residuals` for a law that is very skewed."""
        return np.sign(y - self.mean(eta)) * np.sqrt(self.deviance(y, eta))

    # Reading a response

    def read(self, y: Floats, name: str, row_labels: Any) -> Floats:
        """Return finite numbers as this family's response, or `refuse` those that it cannot be."""
        return y

    def refuse(
        self, bad: Bools, y: Floats, name: str, row_labels: Any, rule: str, remedy: str
    ) -> None:
        """Raise an error that names the first ``bad`` row, if any. ``y`` must be ``rule``."""
        if bad.any():
            row = bad.argmax()
            raise DataError(
                f"For family={self.name!r} the response {name!r} must be {rule}, "
                f"but row {row_labels[row]} has {y[row]}. {remedy}"
            )

    def check_sample(self, y: Floats, name: str) -> None:  # noqa: B027
        """Refuse training responses that are each valid, but together leave nothing to fit."""

    def can_fit_fold(self, y: Floats) -> bool:
        """Whether the training responses of a validation fold are enough for a fit."""
        return bool(np.ptp(y))

    def standardize(self, y: Floats, offset: Floats, weights: Floats) -> StandardResponse:
        """Put the response on the scale that fits work on."""
        return StandardResponse(y, offset)

    # Fitting

    def started(self, y: Floats, weights: Floats) -> Self:
        """Return the family with first values for parameters that depend on the units of ``y``."""
        return self

    def first_intercept(self, y: Floats, offset: Floats, weights: Floats) -> float:
        """Return roughly the intercept of a model without predictors."""
        share = weights / weights.sum()
        return float(self.link(share @ y) - share @ offset)

    def first_linear(self, y: Floats, offset: Floats | None, weights: Floats) -> Floats:
        """Return the linear predictor, with the offset, from which Fisher scoring starts."""
        return self.link((y + weights @ y / weights.sum()) / 2)

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The working response and the positive weights of one Fisher scoring step."""

    @abstractmethod
    def loss(self, y: Floats) -> Loss:
        """Half the unit deviance, as the group-lasso solver takes it."""

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> Family:
        """The same family with its dispersion, if it has one, at the maximum of the likelihood."""
        return self

    def for_weighting(self, y: Floats, eta: Floats, weights: Floats) -> Family:
        """The same family with the variance function that should weigh rows in the next step.

        ``eta`` is held out. This is only called if the family `has_dispersion`.
        """
        return self

    # Telling faults

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        """The laws that a sound response may follow, around a held-out ``eta`` of this variance.

        ``weights`` are those of the rows now taken to be sound, and zero for the others.
        """
        mean = self.mean(eta)
        standardised = (y - mean) / np.sqrt(self.variance(mean) + LEAST_WEIGHT)
        return ErrorLaws.equally_likely(np.exp(self.log_density(y, eta))[None], standardised)

    def fault_density(
        self, y: Floats, eta: Floats, weights: Floats, faults: Bools, scale: float
    ) -> Floats:
        """The density of each response if it is bad. ``scale`` is that of `error_laws`."""
        return wild_density(y, y - self.mean(eta), weights, faults, scale)

    def may_be_fault(self, y: Floats, weights: Floats) -> Bools:
        """The responses that can be bad. The others stay, however badly they are predicted."""
        return np.ones(len(y), dtype=bool)

    # Inference and reporting

    def log_likelihood(
        self, y: Floats, eta: Floats, weights: Floats, copies: Floats, penalty: float, unit: float
    ) -> float:
        """The log likelihood of a sample, less half the ``penalty`` on its random effects.

        Each row stands for ``copies`` observations, and ``unit`` is the scale from `standardize`.
        """
        return float(weights @ self.log_density(y, eta) - penalty / 2)

    def count_variances(self, has_random_intercept: bool) -> int:
        """How many parameters AIC and BIC count beside the coefficients."""
        return self.has_dispersion + has_random_intercept

    def held_out_dispersion(
        self, y: Floats, eta: Floats, variance: Floats, weights: Floats
    ) -> float:
        """Learn one number for `observation_interval` from held-out ``eta`` and its variance."""
        return 0.0

    def observation_interval(self, alpha: float, new: Predictive) -> Floats:
        """The ends, (2, n), of intervals that miss the share ``alpha`` of new responses."""
        return self.quantile(interval_levels(alpha), self.mean(new.linear))

    def error_figures(self, rmse: float, mae: float) -> dict[str, float]:
        """The summary's measures of the held-out error, by their labels."""
        return {"RMSE": rmse, "MAE": mae}

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        """The summary's measures of spread. ``scale`` is the fit's robust standard deviation."""
        return {}


@dataclass(frozen=True)
class LogLinkFamily(Family):
    """A base for families whose mean is ``exp(eta)``."""

    link_name = "log"
    link_scale = "log mean"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(bounded(eta))

    def link(self, mu: Floats) -> Floats:
        return np.log(np.maximum(mu, np.exp(-LARGEST_ETA)))

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        mu = np.maximum(self.mean(eta), LEAST_WEIGHT)
        return eta + (y - mu) / mu, mu * mu / self.variance(mu)


def bounded(eta: Floats) -> Floats:
    return np.minimum(np.maximum(eta, -LARGEST_ETA), LARGEST_ETA)


def interval_levels(alpha: float) -> Floats:
    """The levels of the two ends of an equal-tailed interval, as a column."""
    return np.array([[alpha / 2], [1 - alpha / 2]])
