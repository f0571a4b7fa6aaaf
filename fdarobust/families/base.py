"""What a fit needs of a family, and the Gaussian one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.exceptions import DataError
from fdarobust.solver import HuberLoss, Loss


@dataclass(frozen=True)
class Family(ABC):
    """A law for ``y`` with mean ``mu``, and its link to the linear predictor ``eta``.

    ``eta`` includes any offset. The methods work element by element, and broadcast.
    """

    name: ClassVar[str]
    link_name: ClassVar[str]
    support: ClassVar[str]
    has_dispersion: ClassVar[bool] = False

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
        """With its normalising constant."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The working response and the positive weights of one Fisher scoring step."""

    @abstractmethod
    def cdf(self, y: Floats, mu: Floats) -> Floats:
        """The probability of ``y`` or less."""

    @abstractmethod
    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        """The least ``y`` whose `cdf` reaches ``level``."""

    @abstractmethod
    def admits(self, y: Floats) -> Bools:
        """Which values the response can take."""

    @abstractmethod
    def loss(self, y: Floats) -> Loss:
        """Half the unit deviance, as the solver takes it."""

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """The unit deviance."""
        return 2 * np.maximum(self.log_density(y, self.link(y)) - self.log_density(y, eta), 0)

    def check(self, y: Floats, name: str) -> None:
        """Refuse a response that this family cannot have."""
        if (bad := y[~self.admits(y)]).size:
            raise DataError(
                f"The response {name!r} must hold {self.support} for family={self.name!r}, but "
                f"{bad.size} of its values do not, such as {bad[0]:.10g}. Recode it, or choose "
                "another family."
            )
        if self.name != "gaussian" and not (y.any() and self.variance(y.mean()) > 0):
            raise DataError(
                f"The response {name!r} has the same value in every row, so family={self.name!r} "
                "has nothing to fit. Add rows with another outcome."
            )

    def fitted_to(self, y: Floats, eta: Floats, weights: Floats | None = None) -> Family:
        """The same family with its dispersion, if it has one, at the maximum of the likelihood."""
        return self


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal errors of variance 1; a fit supplies its own scale."""

    name = "gaussian"
    link_name = "identity"
    support = "finite numbers"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mu: Floats) -> Floats:
        return mu

    def variance(self, mu: Floats) -> Floats:
        return np.ones(np.shape(mu))

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        return -((y - eta) ** 2 + np.log(2 * np.pi)) / 2

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        weights = np.ones(np.broadcast(y, eta).shape)
        return y * weights, weights

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return special.ndtr(y - mu)

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        return mu + special.ndtri(level)

    def admits(self, y: Floats) -> Bools:
        return np.isfinite(y)

    def loss(self, y: Floats) -> Loss:
        return HuberLoss()
