"""Variances from the residuals themselves, which hold whatever each row's variance is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fdarobust._typing import Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.mixed.intercepts import Intercepts

# With fewer subjects than this, a random intercept is trusted to make the rows independent.
ENOUGH_SUBJECTS = 20
# With more units than this, the correlation between their residuals is negligible.
MANY_UNITS = 1000
# A unit with less of its error left in its residual is the only one of its kind.
NOTHING_LEFT = 1e-6
# In robust standard deviations: the step over which a weight's slope is taken, and the width of
# the kernel for the errors' density at a quantile.
STEP, BANDWIDTH = 0.5, 0.6
SLOPE_RANGE = 0.15, 1.25


@dataclass(frozen=True)
class Sampling:
    """How the rows of ``Estimate.mixed`` were drawn, and how the fit answers to each.

    Attributes
    ----------
    rows : (n,)
        Their positions in the fit's problem.
    subjects : (n,) or None
        The independent units, unless the rows are.
    copies : (n,)
        How many observations each row stands for.
    slopes : (n,)
        How fast a row's pull grows with its error, over how fast its weight says.
    """

    rows: Ints
    subjects: Ints | None
    copies: Floats
    slopes: Floats

    @classmethod
    def of(cls, fit: Estimate, copies: Floats) -> Sampling:
        working, problem = fit.mixed.working, fit.problem
        rows = problem.rows.searchsorted(working.problem.rows)
        subjects = problem.take(rows).clusters if problem.has_repeats else None
        if subjects is not None:
            fewest = 2 if working.intercepts is None else ENOUGH_SUBJECTS
            subjects = subjects if len(np.unique(subjects[working.counts > 0])) >= fewest else None
        return cls(rows, subjects, np.maximum(copies[rows], 1), _slopes(fit, rows))

    @cached_property
    def repeats(self) -> Floats:
        """How many times each unit was drawn."""
        return self.copies if self.subjects is None else np.ones(self.subjects.max() + 1)

    @cached_property
    def _summing(self) -> sparse.csr_array:
        rows = np.arange(len(self.rows))
        units = rows if self.subjects is None else self.subjects
        return sparse.csr_array((np.ones(len(rows)), (units, rows)))

    def take(self, some: Ints) -> Sampling:
        subjects = None if self.subjects is None else self.subjects[some]
        return replace(
            self,
            rows=self.rows[some],
            subjects=subjects,
            copies=self.copies[some],
            slopes=self.slopes[some],
        )

    def _left(self, pulls: Floats, hat: Floats) -> Floats:
        """The share of each unit's variance that its residuals keep, for each column of pulls."""
        if self.subjects is None:
            return (1 - np.vecdot(hat, hat) / self.copies)[:, None]
        taken = [np.sum((self._summing @ (hat * pull[:, None])) ** 2, axis=1) for pull in pulls.T]
        return 1 - np.transpose(taken) / (self._summing @ pulls**2 + 1e-300)

    def scores(self, pulls: Floats, resid: Floats, hat: Floats, variance: float) -> Floats:
        """A row per unit, whose cross-products are unbiased for those of ``pulls.T @ errors``.

        All is on the errors' white scale, and the fit's hat matrix is ``hat @ hat.T``.
        """
        left = self._left(pulls, hat)
        scores = self._summing @ (pulls * resid[:, None])
        scores /= np.sqrt(np.maximum(left, NOTHING_LEFT) * self.repeats[:, None])
        if (alone := left < NOTHING_LEFT).any():
            assumed = np.sqrt(variance * (self._summing @ pulls**2))
            scores = np.where(alone, np.copysign(assumed, self._summing @ pulls), scores)
        return scores

    def freedom(self, pulls: Floats, hat: Floats, shared: Intercepts | None) -> Floats:
        """Bell and McCaffrey's degrees of freedom of each column's variance."""
        sizes = self._summing @ pulls**2
        sizes, pulls = sizes / (total := sizes.sum(axis=0) + 1e-300), pulls / np.sqrt(total)
        left = np.broadcast_to(self._left(pulls, hat), sizes.shape)
        known = left >= NOTHING_LEFT
        noise = (1 / self.repeats) @ (known * sizes**2)
        for k in range(pulls.shape[1] * (len(sizes) <= MANY_UNITS)):
            scale = known[:, k] / np.sqrt(np.maximum(left[:, k], NOTHING_LEFT) * self.repeats)
            links = self._summing @ (hat * pulls[:, k, None]) * scale[:, None]
            noise[k] += np.sum((links.T @ links) ** 2)
            noise[k] -= np.vecdot(links, links) ** 2 @ (1 / self.repeats)
        if shared is not None and self.subjects is None:
            # The part of a variance that lies between subjects rests on as many values.
            shares = shared.precision / np.maximum(shared.totals, 1e-300)[shared.subjects]
            means = sparse.csr_array((np.sqrt(shares), (shared.subjects, np.arange(len(shares)))))
            spare = np.count_nonzero(shared.totals) - np.sum((means @ hat) ** 2)
            noise += np.sum((means @ pulls) ** 2, axis=0) ** 2 / max(spare, 1)
        return 1 / np.maximum(noise, 1e-12)

    def true_pulls(self, pulls: Floats) -> Floats:
        """From the influence of each row's error were the weights fixed, to its real one."""
        if (self.slopes == 1).all():
            return pulls
        axes, triangle = np.linalg.qr(pulls)
        slopes, turn = np.linalg.eigh((axes.T * self.slopes) @ axes)
        return axes @ ((turn / slopes.clip(*SLOPE_RANGE)) @ turn.T @ triangle)

    def mean_slope(self, precision: Floats) -> float:
        return float(np.average(self.slopes, weights=precision).clip(*SLOPE_RANGE))


def _slopes(fit: Estimate, rows: Ints) -> Floats:
    weights, resid, counts = fit.weights[rows], fit.standardised[rows], fit.problem.weights[rows]
    if fit.is_mixed_model:
        # The weights fall as the residual grows, which is read off the rows with ordinary curves.
        plain = (counts > 0) & (fit.flags.strangeness(fit.mixed.prior.terms)[rows] == 0)
        if not plain.any() or (weights[plain] == 1).all():
            return np.ones(len(rows))
        order = np.flatnonzero(plain)[resid[plain].argsort()]
        here, beyond = (
            np.interp(resid + step * np.sign(resid), resid[order], weights[order])
            for step in (0, STEP)
        )
        return 1 + np.abs(resid) * (beyond - here) / STEP / np.maximum(here, 0.05)
    if fit.options.method == "classical":
        return np.ones(len(rows))
    # The working response has the loss's mean slope in it already.
    slopes = 1.0 * (weights == 1)
    if fit.options.method != "huber":
        held_out = (fit.problem.y - fit.held_out)[rows] / fit.scale
        resid = np.where(np.isnan(held_out), resid, held_out)
        slopes = np.exp(-((resid / BANDWIDTH).clip(-30, 30) ** 2) / 2)
    return slopes / (np.average(slopes, weights=counts) or 1.0)
