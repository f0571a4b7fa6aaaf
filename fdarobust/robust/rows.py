"""The model of the rows: each is sound, or has a bad response, or has a bad curve.

A sound response follows its held-out prediction. A bad one lies anywhere, or in a cluster of its
own. The response of a bad curve is like any other response, whatever the curve predicts.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fdarobust._numerics import median, robust_sd, thin
from fdarobust._typing import Bools, Floats
from fdarobust.mixed.average import ALONE
from fdarobust.problem import Problem
from fdarobust.robust.errors import Laws, sound_laws, t_density

FAULT_SHARES = np.array([0.002, 0.01, 0.05, 0.15, 0.35])
# Robust standard deviations within which a value belongs to the bulk. The prior odds that an
# unusual curve is bad are (isolation / BULK) ** 3.
BULK = 3.5
# Minus the log of the prior of a cluster of bad responses, for its place and its spread.
CLUSTER_COST = 8.0
FLIP_COST = 4.0
MOST_ROWS = 2000


@dataclass(frozen=True)
class Judgement:
    """What the model says of the rows, given held-out predictions.

    Attributes
    ----------
    score : float
        The log likelihood of all responses.
    doubt : (n,)
        The log odds that the row is a fault.
    sound : (n,)
        The rows that are more likely sound than not.
    weights : (n,)
        Zero for the others, and less than 1 in a heavy tail.
    """

    score: float
    doubt: Floats
    sound: Bools
    weights: Floats
    standardised: Floats
    scale: float


@dataclass(frozen=True)
class RowModel:
    problem: Problem

    @cached_property
    def centred(self) -> tuple[Floats, float]:
        problem = self.problem
        centred = problem.y - median(problem.y, problem.weights)
        return centred, max(robust_sd(centred, problem.weights), self.least_scale)

    @cached_property
    def ordinary_response(self) -> Bools:
        centred, spread = self.centred
        return (np.abs(centred) < BULK * spread) | (self.problem.family.has_classes)

    @cached_property
    def least_scale(self) -> float:
        """Tied responses, as at a detection limit, must not pass for a perfect fit."""
        y, weights = self.problem.y, self.problem.weights
        values, place = np.unique(y, return_inverse=True)
        counts = np.bincount(place, weights)
        others = np.abs(y - values[counts.argmax()])
        tied = counts.max() / weights.sum() - 0.2
        return max(1.5 * tied * float(median(others[others > 0])) if others.any() else 0, 1e-6)

    @cached_property
    def marginal(self) -> Floats:
        """The density of each response among all of them, from its nearest neighbours."""
        y, weights = self.problem.y, self.problem.weights
        if self.problem.family.has_classes:
            return np.abs(1 - y - weights @ y / weights.sum())
        order, n = np.argsort(y), len(y)
        reach, ranks = max(2, int(np.sqrt(n) / 2)), np.empty(n, dtype=int)
        ranks[order] = np.arange(n)
        low, high = np.maximum(ranks - reach, 0), np.minimum(ranks + reach, n - 1)
        step = 2.5 * self.least_scale if self.problem.family.has_additive_errors else 1.0
        span = np.maximum(y[order[high]] - y[order[low]], step + self.centred[1] * reach / n)
        return (high - low) / n / span

    def anywhere(self, laws: Laws) -> Floats:
        """The density of a bad response, which is wider than the responses and than the errors."""
        if self.problem.family.has_classes:
            return self.marginal
        centred, spread = self.centred
        return t_density(centred, BULK * max(spread, 2 * laws.resid_scale), 1.0)

    @property
    def _share_costs(self) -> Floats:
        """Wrong labels look much like a weaker effect, so they must be shown."""
        return FLIP_COST * (self.problem.family.has_classes) * (FAULT_SHARES[0] < FAULT_SHARES)

    def laws(self, linear: Floats, variance: Floats, weights: Floats, strangeness: Floats) -> Laws:
        """For sound rows, around held-out predictions by a fit with these ``weights``."""
        problem, usual = self.problem, strangeness == 0
        alone = (variance > ALONE) & usual
        bulk = problem.weights * (weights > 0)
        for narrower in (~alone, usual):
            bulk = bulk * narrower if np.count_nonzero(bulk * narrower) > 2 else bulk
        laws = sound_laws(problem, linear, variance, bulk, self.least_scale)
        if alone.any():
            laws.density[:, alone], laws.weights[:, alone] = self.marginal[alone], 1
        return laws

    def judge(
        self, linear: Floats, variance: Floats, weights: Floats, strangeness: Floats
    ) -> Judgement:
        problem, laws = self.problem, self.laws(linear, variance, weights, strangeness)
        odds = np.minimum(strangeness / BULK, 7) ** 3
        good_curve = 1 / (1 + odds)
        sound, bad_curve = laws.density * good_curve, self.marginal * (1 - good_curve) + 1e-300
        some = thin(len(problem), MOST_ROWS)
        sides = np.array([laws.upper, ~laws.upper]).T[some] * problem.weights[some, None]
        shares, best = FAULT_SHARES[:, None, None], -np.inf
        for density, cost in self._bad_responses(laws, odds < 1):
            faults = shares * (density * good_curve) + bad_curve
            scores = np.log((1 - shares) * sound[:, some] + faults[:, :, some]) @ sides
            scores -= laws.cost[:, None]
            totals = scores.max(axis=1).sum(axis=1) - cost - self._share_costs
            if totals.max() > best:
                best, k = totals.max(), totals.argmax()
                chosen, share, fault = scores[k].argmax(axis=0), FAULT_SHARES[k], faults[k, 0]
        own = np.where(laws.upper, *chosen), np.arange(len(problem))
        doubt = np.log(fault) - np.log((1 - share) * sound[own] + 1e-300)
        doubt[problem.protected] = -np.inf
        is_sound = (doubt < 0) & (problem.weights > 0)
        shade = special.expit(-doubt) if problem.family.has_classes else laws.weights[own]
        shade[problem.protected] = 1
        return Judgement(
            float(best), doubt, is_sound, is_sound * shade, laws.standardised, laws.scale
        )

    def _bad_responses(self, laws: Laws, eligible: Bools) -> list[tuple[Floats, float]]:
        """Their possible densities, and the cost of each."""
        found = [(anywhere := self.anywhere(laws), 0.0)]
        for sign in (1, -1) if not self.problem.family.has_classes else ():
            far = laws.resid[eligible & (sign * laws.resid > BULK * laws.resid_scale)]
            if len(far) > 2:
                centre = float(median(far))
                width = max(robust_sd(far - centre), laws.resid_scale)
                # A tail is continuous with the bulk, and faults lie apart from it.
                if abs(centre) - 1.5 * width < BULK * laws.resid_scale:
                    continue
                cluster = t_density(laws.resid - centre, width, 4.0)
                found.append((0.9 * cluster + 0.1 * anywhere, CLUSTER_COST))
        return found
