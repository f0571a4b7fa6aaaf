"""Half the unit deviance of a yes-or-no response or a count, as a loss.

The response belongs to the loss, and ``resid`` is minus the linear predictor. So the dual variable
is a row's score, and its box differs from row to row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.solver.losses import Box, Loss

LARGEST_EXPONENT = 200.0
LEAST_CURVATURE = 1e-15


@dataclass(frozen=True, eq=False)
class Deviance(Loss):
    y: Floats
    degree = 2
    resistant = False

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


def _mean(resid: Floats) -> Floats:
    return np.exp(np.minimum(-resid, LARGEST_EXPONENT))
