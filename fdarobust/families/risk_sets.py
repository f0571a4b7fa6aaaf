"""Who is at risk at each event: the partial likelihood, and what follows from it.

Tied events leave their risk set by equal fractions, one step for each, as Efron proposed.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats, Ints

# More tied events than this take evenly spaced steps, each of which stands for several.
MOST_STEPS = 1000
# Hazard ratios are capped at exp(LARGEST_LOG_RATIO) and its inverse, so that no sum overflows.
LARGEST_LOG_RATIO = 100.0


@dataclass(frozen=True)
class FollowUp:
    """How long each of n rows was followed, and in which stratum.

    Attributes
    ----------
    times : (n,)
    strata : (n,)
        Codes from 0 up.
    copies : (n,)
        How many observations each row stands for, which tie with each other.
    """

    times: Floats
    strata: Ints
    copies: Floats

    def take(self, rows: Ints | Bools) -> FollowUp:
        return FollowUp(self.times[rows], self.strata[rows], self.copies[rows])

    @cached_property
    def _moments(self) -> tuple[Ints, Ints]:
        ranks = np.unique(self.times, return_inverse=True)[1]
        keys = self.strata.astype(np.int64) * len(ranks) + ranks
        _, first_rows, moment_of = np.unique(keys, return_index=True, return_inverse=True)
        return first_rows, moment_of

    @property
    def first_rows(self) -> Ints:
        """A row for each moment, that is each distinct stratum and time, in ascending order."""
        return self._moments[0]

    @property
    def moment_of(self) -> Ints:
        """Each row's moment."""
        return self._moments[1]

    @cached_property
    def _stratum_starts(self) -> Ints:
        return 1 + np.flatnonzero(np.diff(self.strata[self.first_rows]))

    def totals(self, values: Floats) -> Floats:
        """Sum ``values``, (n,) or (n, k), over the rows of each moment."""
        totals = np.zeros((len(self.first_rows), *values.shape[1:]))
        np.add.at(totals, self.moment_of, values)
        return totals

    def up_to(self, of_moments: Floats) -> Floats:
        """Sum over each moment and the earlier ones of its stratum."""
        parts = np.split(of_moments, self._stratum_starts)
        return np.concatenate([part.cumsum(axis=0) for part in parts])

    def onward(self, of_moments: Floats) -> Floats:
        """Sum over each moment and the later ones of its stratum."""
        parts = np.split(of_moments, self._stratum_starts)
        return np.concatenate([part[::-1].cumsum(axis=0)[::-1] for part in parts])


class RiskSets:
    """The risk sets of rows with this ``status`` and these ``weights``, at a linear predictor.

    Attributes
    ----------
    events : (moments,)
        The weight of the events at each moment.
    step_moments, step_weights : (steps,)
        Each step's moment, and the weight of the events that it stands for.
    """

    def __init__(
        self, follow_up: FollowUp, status: Floats, weights: Floats, linear: Floats
    ) -> None:
        self.follow_up, self.status, self.weights = follow_up, status, weights
        self.linear = linear.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
        self._risks = weights * np.exp(self.linear)
        self.events = follow_up.totals(weights * status)
        tied = follow_up.totals(follow_up.copies * status * (weights > 0))
        tied = np.maximum(tied.round(), self.events > 0)
        steps = np.minimum(tied, MOST_STEPS).astype(int)
        self.step_moments = moments = np.arange(len(steps)).repeat(steps)
        self.step_weights = self.events[moments] / steps[moments]
        turn = np.arange(len(moments)) - (steps.cumsum() - steps)[moments]
        self._share_gone = (turn + 0.5) / steps[moments] - 0.5 / tied[moments]
        self._at_risk = self._over_risk_sets(np.ones((len(status), 1)))[:, 0]

    def _over_risk_sets(self, columns: Floats) -> Floats:
        """Return each step's sum of the columns, weighted by the risks."""
        follow_up, weighted = self.follow_up, self._risks[:, None] * columns
        everyone = follow_up.onward(follow_up.totals(weighted))[self.step_moments]
        failing = follow_up.totals(weighted * self.status[:, None])[self.step_moments]
        return everyone - self._share_gone[:, None] * failing

    def _by_moment(self, of_steps: Floats) -> Floats:
        return np.bincount(self.step_moments, of_steps, len(self.events)).astype(float)

    @property
    def cumulative_hazard(self) -> Floats:
        """At each moment, for a linear predictor of zero."""
        return self.follow_up.up_to(self._by_moment(self.step_weights / self._at_risk))

    def exposure(self, factors: Floats | float = 1.0) -> Floats:
        """Return the baseline hazard that each row lived through, each step's times its factor."""
        jumps, moment_of = factors * self.step_weights / self._at_risk, self.follow_up.moment_of
        whole = self.follow_up.up_to(self._by_moment(jumps))[moment_of]
        return whole - self.status * self._by_moment(jumps * self._share_gone)[moment_of]

    @property
    def log_likelihood(self) -> float:
        """The partial one."""
        of_events = (self.weights * self.status) @ self.linear
        return float(of_events - self.step_weights @ np.log(self._at_risk))

    def score(self, columns: Floats, of_moments: Floats | None = None) -> Floats:
        """Return the gradient in the coefficients of columns, each times a function of time."""
        factors = np.ones(len(self.events)) if of_moments is None else of_moments
        observed = self.weights * self.status * factors[self.follow_up.moment_of]
        return (observed - self._risks * self.exposure(factors[self.step_moments])) @ columns

    def information(self, columns: Floats, of_moments: Floats | None = None) -> Floats:
        """Return the sum over events of the columns' covariance among those at risk.

        Each event counts by the value ``of_moments`` at its time.
        """
        factors = 1.0 if of_moments is None else of_moments[self.step_moments]
        means = self._over_risk_sets(columns) / self._at_risk[:, None]
        squares = (columns.T * (self._risks * self.exposure(factors))) @ columns
        return squares - (means.T * (factors * self.step_weights)) @ means
