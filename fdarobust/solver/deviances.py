"""Half the unit deviance of a response whose errors are not additive, as a loss.

The response belongs to the loss, and ``resid`` is minus the linear predictor. So the dual variable
is a row's score, and its box differs from row to row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.solver.losses import Box, Loss

LARGEST_EXPONENT = 200.0
LEAST_CURVATURE = 1e-15
MOST_NEWTON_STEPS = 40


@dataclass(frozen=True, eq=False)
class Deviance(Loss):
    y: Floats
    degree = 2
    resistant = False
    has_known_scale = True

    def leeway(self, dual: Floats) -> Floats:
        low, high = self.box
        return np.maximum(np.minimum(dual - low, high - dual), 0)

    def curvature(self, resid: Floats, weights: Floats) -> Floats:
        return self.linearize(resid, resid, resid)[1]


@dataclass(frozen=True, eq=False)
class PoissonLoss(Deviance):
    """With the log link."""

    @property
    def box(self) -> Box:
        return -np.inf, self.y

    def value(self, resid: Floats) -> Floats:
        miss = resid + np.log(self._anchor)
        rise = np.expm1(np.minimum(-miss, LARGEST_EXPONENT))
        return self._anchor * rise + self.y * miss + (self.y == 0)

    @cached_property
    def _anchor(self) -> Floats:
        """A mean to measure from, so that large counts do not cancel each other's digits."""
        return np.where(self.y == 0, 1.0, self.y)

    def conjugate(self, dual: Floats) -> Floats:
        mean = np.maximum(self.y - dual, 0)
        return special.kl_div(mean, self._anchor) - dual * np.log(self._anchor) - (self.y == 0)

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        mean = _mean(resid)
        return self.y - mean, np.maximum(mean, LEAST_CURVATURE)

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        mean = _mean(resid)
        near = mean * np.expm1(-move.clip(-1, 1))
        return np.where(np.abs(move) < 1, near, _mean(resid + move) - mean) + self.y * move


@dataclass(frozen=True, eq=False)
class LogisticLoss(Deviance):
    """``y`` events in ``trials``, at log odds of ``shift`` plus the linear predictor.

    A negative binomial count is one in ``y + 1 / alpha`` trials, with a shift of ``log(alpha)``.
    """

    trials: float | Floats = 1.0
    shift: float = 0.0

    @property
    def box(self) -> Box:
        return self.y - self.trials, self.y

    def value(self, resid: Floats) -> Floats:
        odds = self.shift - resid
        return self.trials * np.logaddexp(0, odds) - self.y * odds + self._saturated

    @cached_property
    def _saturated(self) -> Floats:
        return self._log_likelihood(self.y)

    def _log_likelihood(self, events: Floats) -> Floats:
        share = (events / self.trials).clip(0, 1)
        return self.trials * (special.xlogy(share, share) + special.xlog1py(1 - share, -share))

    def conjugate(self, dual: Floats) -> Floats:
        return dual * self.shift + self._log_likelihood(self.y - dual) - self._saturated

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        events = self.trials * (share := special.expit(self.shift - resid))
        return self.y - events, np.maximum(events * (1 - share), LEAST_CURVATURE)

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        odds = np.broadcast_to(self.shift - resid, move.shape)
        rise = np.log1p(special.expit(odds) * np.expm1(-move.clip(-1, 1)))
        far = np.abs(move) > 1
        rise[far] = np.logaddexp(0, odds[far] - move[far]) - np.logaddexp(0, odds[far])
        return self.trials * rise + self.y * move


@dataclass(frozen=True, eq=False)
class TweedieLoss(Deviance):
    """With the log link, and a variance in proportion to the mean to a ``power`` in (1, 2].

    It is measured in units of a typical response, so that the response's own units do not matter.
    """

    power: float = 2.0
    has_known_scale = False

    def __post_init__(self) -> None:
        if not 1 < self.power <= 2:
            raise ValueError(
                f"TweedieLoss needs a power above 1 and up to 2, not {self.power}. Use "
                "PoissonLoss for 1. Beyond 2 the deviance is not convex, so use 2 in its place."
            )

    @cached_property
    def _log_anchor(self) -> Floats:
        """The log of each response, from which its loss is measured; for a zero, a typical one."""
        positive = self.y > 0
        logs = np.log(np.where(positive, self.y, 1))
        return np.where(positive, logs, logs[positive].mean())

    @cached_property
    def _size(self) -> Floats:
        """Each row's curvature where its mean is at its anchor."""
        return np.exp((2 - self.power) * (self._log_anchor - self._log_anchor.mean()))

    @property
    def box(self) -> Box:
        return -1.0 if self.power == 2 else -np.inf, np.where(self.y > 0, np.inf, 0.0)

    def leeway(self, dual: Floats) -> Floats:
        return np.minimum(super().leeway(dual), self._size)

    def _pulls(self, resid: Floats) -> tuple[Floats, Floats]:
        """Return the parts of the score that raise and lower the mean."""
        excess = (-resid - self._log_anchor).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        up = self._size * (self.y > 0) * np.exp((1 - self.power) * excess)
        return up, self._size * np.exp((2 - self.power) * excess)

    def value(self, resid: Floats) -> Floats:
        excess = -resid - self._log_anchor
        return self._size * relative_tweedie_loss(excess, self.y > 0, self.power)

    def conjugate(self, dual: Floats) -> Floats:
        rising, falling = 2 - self.power, self.power - 1
        slope = dual / self._size
        # The loss has this slope where the mean is short of the response, or beyond it.
        short = slope > 0
        distance = _log_distance(
            np.abs(slope), np.where(short, falling, rising), np.where(short, rising, falling)
        )
        excess = np.where(short, -distance, distance)
        of_positive = -slope * excess - relative_tweedie_loss(excess, True, self.power)
        of_zero = (slope - special.xlogy(slope, np.abs(slope))) / (rising or 1.0)
        return self._size * np.where(self.y > 0, of_positive, of_zero) - dual * self._log_anchor

    def linearize(self, resid: Floats, dual: Floats, mu: Floats) -> tuple[Floats, Floats]:
        up, down = self._pulls(resid)
        second = (self.power - 1) * up + (2 - self.power) * down
        return up - down, np.maximum(second, LEAST_CURVATURE)

    def curvature(self, resid: Floats, weights: Floats) -> Floats:
        return np.maximum(self._pulls(resid)[1], LEAST_CURVATURE)

    def change(self, resid: Floats, move: Floats, mu: Floats) -> Floats:
        up, down = self._pulls(resid)
        return down * _growth(-move, 2 - self.power) - up * _growth(-move, 1 - self.power)


def relative_tweedie_loss(excess: Floats, positive: Bools | bool, power: float) -> Floats:
    """Half the unit deviance of a response of 1 or 0, whose log mean is ``excess``."""
    rising = _growth(excess, 2 - power)
    return np.where(positive, rising - _growth(excess, 1 - power), rising + 1 / (2 - power or 1.0))


def _growth(x: Floats, rate: float) -> Floats:
    """The integral of ``exp(rate * x)`` from zero."""
    return np.expm1(np.minimum(rate * x, LARGEST_EXPONENT)) / rate if rate else x


def _log_distance(gap: Floats, rise: Floats, fall: Floats) -> Floats:
    """Solve ``exp(rise * x) - exp(-fall * x) = gap``. In logs, Newton's steps cannot overshoot."""
    x = np.zeros_like(gap)
    for _ in range(MOST_NEWTON_STEPS):
        tail = np.exp(-np.minimum(fall * x, LARGEST_EXPONENT))
        step = (np.log(gap + tail) - rise * x) / (rise + fall * tail / (gap + tail))
        x += step
        if np.abs(step).max() < 1e-9:
            break
    return x


def _mean(resid: Floats) -> Floats:
    return np.exp(np.minimum(-resid, LARGEST_EXPONENT))
