"""A continuous response: the linear predictor plus an error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Floats
from fdarobust.families.base import Family, Predictive, StandardResponse, interval_levels
from fdarobust.families.laws import ErrorLaws, two_piece_t_laws
from fdarobust.solver import HuberLoss, Loss


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal errors of variance 1; a fit supplies its own scale."""

    name = "gaussian"
    link_name = "identity"
    link_scale = ""
    loss_name = "least-squares"
    has_additive_errors = True

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mu: Floats) -> Floats:
        return mu

    def variance(self, mu: Floats) -> Floats:
        return np.ones(np.shape(mu))

    def log_density(self, y: Floats, eta: Floats) -> Floats:
        return -((y - eta) ** 2 + np.log(2 * np.pi)) / 2

    def cdf(self, y: Floats, mu: Floats) -> Floats:
        return special.ndtr(y - mu)

    def quantile(self, level: float | Floats, mu: Floats) -> Floats:
        return mu + special.ndtri(level)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def can_fit_fold(self, y: Floats) -> bool:
        return True

    def standardize(self, y: Floats, offset: Floats, weights: Floats) -> StandardResponse:
        """Subtract the offset, then centre and scale robustly, so that units do not matter."""
        y = y - offset
        centre = float(median(y, weights))
        scale = robust_sd(y - centre, weights) or 1.0
        return StandardResponse((y - centre) / scale, None, centre, scale)

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        weights = np.ones(np.broadcast(y, eta).shape)
        return y * weights, weights

    def loss(self, y: Floats) -> Loss:
        return HuberLoss()

    def error_laws(self, y: Floats, eta: Floats, variance: Floats, weights: Floats) -> ErrorLaws:
        return two_piece_t_laws(y, eta, variance, weights)

    def log_likelihood(
        self, y: Floats, eta: Floats, weights: Floats, copies: Floats, penalty: float, unit: float
    ) -> float:
        """The errors' variance is profiled out."""
        variance = max((weights @ (y - eta) ** 2 + penalty) / copies.sum(), 1e-30)
        deviances = 1 + np.log(2 * np.pi * variance * copies / weights) + 2 * np.log(unit)
        return float(-(copies @ deviances) / 2)

    def count_variances(self, has_random_intercept: bool) -> int:
        """As in statsmodels, a mixed model counts its two variances, and least squares none."""
        return 2 * has_random_intercept

    def observation_interval(self, alpha: float, new: Predictive) -> Floats:
        """Stretch the conformal limits by each row's prediction error, and widen them for gaps."""
        levels = interval_levels(alpha)
        stretch = np.sqrt(1 + new.variance)
        low, high = new.error_limits
        middle = (low + high) / 2 if np.isfinite(high - low) else 0.0
        from_errors = np.array([[middle - low], [high - middle]]) * stretch
        from_gaps = special.ndtri(levels[1]) * np.sqrt(new.gap_variance)
        half_widths = np.hypot(from_errors, from_gaps)
        return new.linear + middle * stretch + np.sign(levels - 0.5) * half_widths

    def dispersion_figures(self, scale: float) -> dict[str, float]:
        return {"Robust scale": scale}
