"""Losses of the form ``max(u r - conjugate(u))`` over a box of dual values ``u``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from fdarobust._numerics import quantile
from fdarobust._typing import Floats

# The lower and the upper bound: each a number, or an array with one for each row.
Box = tuple[Any, Any]


class Loss(ABC):
    """What the solver needs of a loss. The methods work element by element.

    ``degree`` is the power of the response's unit that the loss is measured in. With
    ``has_known_scale`` the loss is minus a log likelihood as it stands, with no scale to estimate.
    """

    degree: ClassVar[int]
    has_known_scale: ClassVar[bool] = False

    @property
    @abstractmethod
    def box(self) -> Box:
        """Bounds of the dual variable."""

    @property
    def resistant(self) -> bool:
        """Whether a row's score is bounded, however large its residual."""
        return bool(np.isfinite(self.box[1]))

    @abstractmethod
    def value(self, resid: Floats) -> Floats:
        """The loss itself."""

    @abstractmethod
    def conjugate(self, dual: Floats) -> Floats:
        """Its convex conjugate inside the box."""

    @abstractmethod
    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        """Slope of the loss smoothed by ``mu``, and the primal-dual IRLS weight."""

    @abstractmethod
    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        """Rise of the smoothed loss along ``move``, accurate beside huge residuals too."""

    @abstractmethod
    def curvature(self, resid: Floats, weights: Floats) -> float | Floats:
        """The expected second derivative, judged from one fit's residuals."""

    def smoothing_gap(self, resid: Floats, mu: Floats) -> Floats:
        """The part of the duality gap that is due to smoothing."""
        return np.zeros_like(resid)

    def leeway(self, dual: Floats) -> Floats:
        """How freely a proof may move each dual variable, relative to the others."""
        return np.ones_like(dual)


def _hypot(resid: Floats, mu: Floats) -> Floats:
    """Compute ``np.hypot`` several times as fast, without its guard against overflow."""
    total = resid * resid + mu * mu
    return np.sqrt(total, out=total)


@dataclass(frozen=True)
class CheckLoss(Loss):
    """Twice the quantile check loss, so that the median gives ``|r|``."""

    quantile: float = 0.5
    degree = 1

    @property
    def tilt(self) -> float:
        return 2 * self.quantile - 1

    @property
    def box(self) -> Box:
        return self.tilt - 1, self.tilt + 1

    def value(self, resid: Floats) -> Floats:
        return np.abs(resid) + self.tilt * resid if self.tilt else np.abs(resid)

    def conjugate(self, dual: Floats) -> Floats:
        return np.zeros_like(dual)

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        inverse = 1 / _hypot(resid, mu)
        sign = resid * inverse
        weight = 1 - (dual - self.tilt if self.tilt else dual) * sign
        # The floor keeps a little curvature where the dual has reached its bound.
        np.maximum(weight, 0.3 * mu * inverse, out=weight)
        weight *= inverse
        return sign + self.tilt if self.tilt else sign, weight

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        moved = resid + move
        total = _hypot(moved, mu)
        total += _hypot(resid, mu)
        moved += resid
        moved /= total
        return move * (moved + self.tilt if self.tilt else moved)

    def smoothing_gap(self, resid: Floats, mu: Floats) -> Floats:
        size, smooth = np.abs(resid), _hypot(resid, mu)
        smooth *= smooth + size
        size *= mu * mu
        size /= smooth
        return size

    def curvature(self, resid: Floats, weights: Floats) -> float:
        """Twice the density at the quantile, by a difference quotient with Bofinger's bandwidth."""
        level, z = self.quantile, special.ndtri(self.quantile)
        density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        width = (4.5 * density**4 / (2 * z * z + 1) ** 2 / weights.sum()) ** 0.2
        low, high = max(level - width, 0), min(level + width, 1)
        spread = float(quantile(resid, high, weights) - quantile(resid, low, weights))
        return 2 * (high - low) / max(spread, 1e-9)


@dataclass(frozen=True)
class HuberLoss(Loss):
    """``r**2 / 2`` up to ``threshold`` and linear beyond. No threshold gives least squares."""

    threshold: float = np.inf
    degree = 2

    @property
    def box(self) -> Box:
        return -self.threshold, self.threshold

    def value(self, resid: Floats) -> Floats:
        slope = np.clip(resid, *self.box)
        return slope * (resid - slope / 2)

    def conjugate(self, dual: Floats) -> Floats:
        return dual * dual / 2

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        excess = np.maximum(np.abs(resid) / self.threshold, 1)
        outside = np.maximum(1 - dual * np.sign(resid) / self.threshold, 1e-6) / excess
        return resid / excess, np.where(excess > 1, outside, 1.0)

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        before, after = np.clip(resid, *self.box), np.clip(resid + move, *self.box)
        return after * move + (after - before) * (resid - (after + before) / 2)

    def curvature(self, resid: Floats, weights: Floats) -> float:
        return max(float(np.average(np.abs(resid) <= self.threshold, weights=weights)), 0.05)
