"""Losses of the form ``max(u r - conjugate(u))`` over a box of dual values ``u``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fdarobust._typing import Floats


class Loss(Protocol):
    """What the solver needs of a loss. Every method works element by element."""

    @property
    def box(self) -> tuple[float, float]:
        """Bounds of the dual variable."""

    @property
    def degree(self) -> int:
        """The power of the response's unit that the loss is measured in."""

    def value(self, resid: Floats) -> Floats:
        """The loss itself."""

    def conjugate(self, dual: Floats) -> Floats:
        """Its convex conjugate inside the box."""

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        """Slope of the loss smoothed by ``mu``, and the primal-dual IRLS weight."""

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        """Rise of the smoothed loss along ``move``, accurate beside huge residuals too."""

    def smoothing_gap(self, resid: Floats, mu: Floats) -> Floats:
        """The part of the duality gap that is due to smoothing."""


@dataclass(frozen=True)
class CheckLoss:
    """Twice the quantile check loss, so that the median gives ``|r|``."""

    quantile: float = 0.5
    degree = 1

    @property
    def tilt(self) -> float:
        return 2 * self.quantile - 1

    @property
    def box(self) -> tuple[float, float]:
        return self.tilt - 1, self.tilt + 1

    def value(self, resid: Floats) -> Floats:
        return np.abs(resid) + self.tilt * resid

    def conjugate(self, dual: Floats) -> Floats:
        return np.zeros_like(dual)

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        inverse = 1 / np.sqrt(resid * resid + mu * mu)
        sign = resid * inverse
        # The floor keeps a little curvature where the dual has reached its bound.
        weight = np.maximum(1 - (dual - self.tilt) * sign, 0.3 * mu * inverse) * inverse
        return sign + self.tilt, weight

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        moved = resid + move
        total = np.sqrt(resid * resid + mu * mu) + np.sqrt(moved * moved + mu * mu)
        return move * ((resid + moved) / total + self.tilt)

    def smoothing_gap(self, resid: Floats, mu: Floats) -> Floats:
        size, smooth = np.abs(resid), np.sqrt(resid * resid + mu * mu)
        return mu * mu * size / (smooth * (smooth + size))


@dataclass(frozen=True)
class HuberLoss:
    """``r**2 / 2`` up to ``threshold`` and linear beyond. No threshold gives least squares."""

    threshold: float = np.inf
    degree = 2

    @property
    def box(self) -> tuple[float, float]:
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

    def smoothing_gap(self, resid: Floats, mu: Floats) -> Floats:
        return np.zeros_like(resid)
