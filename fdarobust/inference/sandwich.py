"""Variances from the residuals themselves, which hold whatever each row's variance is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fdarobust._typing import Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.mixed.average import Average
from fdarobust.mixed.intercepts import Intercepts

# With fewer subjects than this, a random intercept is trusted to make the rows independent.
ENOUGH_SUBJECTS = 20
# With more units than this, the correlation between their residuals is negligible.
MANY_UNITS = 1000
# A unit with less of its error left in its residual is the only one of its kind.
NO_RESIDUAL = 1e-6
# In robust standard deviations: the step over which a weight's slope is taken, and the width of
# the kernel for the errors' density at a quantile.
STEP, BANDWIDTH = 0.5, 0.6
SLOPE_RANGE = 0.15, 1.25


@dataclass(frozen=True)
class Sampling:
    """The sampling units of ``Estimate.mixed``, and how sensitive the fit is to each row.

    Attributes
    ----------
    rows : (n,)
        Their positions in the fit's problem.
    subjects : (n,) or None
        The independent units, unless the rows are.
    copies : (n,)
        How many observations each row stands for.
    slopes : (n,)
        The derivative of a row's weighted residual in its error, over its weight (psi' / w).
    """

    rows: Ints
    subjects: Ints | None
    copies: Floats
    slopes: Floats

    @classmethod
    def of(cls, fit: Estimate, copies: Floats) -> Sampling:
        working, problem = fit.mixed.working, fit.problem
        rows = fit.place[working.problem.rows]
        subjects = problem.take(rows).clusters if problem.has_repeats else None
        if subjects is not None:
            fewest = ENOUGH_SUBJECTS if working.problem.has_subject_effects else 2
            subjects = subjects if len(np.unique(subjects[working.counts > 0])) >= fewest else None
        return cls(rows, subjects, np.maximum(copies[rows], 1), _score_slopes(fit, rows))

    @cached_property
    def repeats(self) -> Floats:
        """The number of times that each unit was drawn."""
        return self.copies if self.subjects is None else np.ones(self.subjects.max() + 1)

    @cached_property
    def _sum_by_unit(self) -> sparse.csr_array:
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

    def _residual_share(self, influence: Floats, hat: Floats) -> Floats:
        """Return the share of each unit's variance that stays in its residuals, by column."""
        if self.subjects is None:
            return (1 - np.vecdot(hat, hat) / self.copies)[:, None]
        taken = [
            np.sum((self._sum_by_unit @ (hat * column[:, None])) ** 2, axis=1)
            for column in influence.T
        ]
        return 1 - np.transpose(taken) / (self._sum_by_unit @ influence**2 + 1e-300)

    def scores(self, influence: Floats, resid: Floats, hat: Floats, variance: float) -> Floats:
        """Return a row of scores for each unit, corrected for its leverage.

        Their cross-products are unbiased for the covariance of ``influence.T @ errors``.

        All is on the errors' white scale, and the fit's hat matrix is ``hat @ hat.T``.
        """
        residual_share = self._residual_share(influence, hat)
        scores = self._sum_by_unit @ (influence * resid[:, None])
        scores /= np.sqrt(np.maximum(residual_share, NO_RESIDUAL) * self.repeats[:, None])
        # A unit that the fit reproduces exactly has no residual, so it gets the model's variance.
        alone = residual_share < NO_RESIDUAL
        if alone.any():
            assumed = np.sqrt(variance * (self._sum_by_unit @ influence**2))
            scores = np.where(alone, np.copysign(assumed, self._sum_by_unit @ influence), scores)
        return scores

    def freedom(self, influence: Floats, hat: Floats, shared: Intercepts | None) -> Floats:
        """Return Bell and McCaffrey's degrees of freedom for the variance of each column."""
        sizes = self._sum_by_unit @ influence**2
        total = sizes.sum(axis=0) + 1e-300
        sizes, influence = sizes / total, influence / np.sqrt(total)
        residual_share = np.broadcast_to(self._residual_share(influence, hat), sizes.shape)
        known = residual_share >= NO_RESIDUAL
        inverse_freedom = (1 / self.repeats) @ (known * sizes**2)
        correlated_columns = influence.shape[1] if len(sizes) <= MANY_UNITS else 0
        for k in range(correlated_columns):
            scale = known[:, k] / np.sqrt(
                np.maximum(residual_share[:, k], NO_RESIDUAL) * self.repeats
            )
            links = self._sum_by_unit @ (hat * influence[:, k, None]) * scale[:, None]
            inverse_freedom[k] += np.sum((links.T @ links) ** 2)
            inverse_freedom[k] -= np.vecdot(links, links) ** 2 @ (1 / self.repeats)
        if shared is not None and self.subjects is None:
            # The part of a variance that lies between subjects rests on as many values.
            shares = shared.precision / np.maximum(shared.totals, 1e-300)[shared.subjects]
            means = sparse.csr_array((np.sqrt(shares), (shared.subjects, np.arange(len(shares)))))
            spare = np.count_nonzero(shared.totals) - np.sum((means @ hat) ** 2)
            inverse_freedom += np.sum((means @ influence) ** 2, axis=0) ** 2 / max(spare, 1)
        return 1 / np.maximum(inverse_freedom, 1e-12)

    def reweighted_influence(self, influence: Floats) -> Floats:
        """Correct each row's influence for robust weights, which themselves follow the errors."""
        if (self.slopes == 1).all():
            return influence
        axes, triangle = np.linalg.qr(influence)
        slopes, turn = np.linalg.eigh((axes.T * self.slopes) @ axes)
        return axes @ ((turn / slopes.clip(*SLOPE_RANGE)) @ turn.T @ triangle)

    def mean_slope(self, precision: Floats) -> float:
        return float(np.average(self.slopes, weights=precision).clip(*SLOPE_RANGE))


def error_variance(fit: Estimate, sampling: Sampling) -> float:
    """Return the errors' variance, corrected for robust weights.

    Weights that discount the tails are not precisions, and make the fit's own estimate too small.
    """
    working, posterior = fit.mixed.working, fit.mixed.posterior
    variance = fit.mixed.error_variance / sampling.mean_slope(working.precision) ** 2
    if working.likelihood.known_scale:
        return variance * working.inflation
    squares = posterior.whiten(posterior.regression.y[:, None], power=1)[:, 0] ** 2 + 1e-300
    weight_by_squares = np.average(working.weights, weights=squares * (working.counts > 0))
    counted = working.problem.weights * (working.counts > 0)
    return variance * float(weight_by_squares / np.average(working.weights, weights=counted))


def residual_freedom(mixed: Average) -> float:
    """Return the degrees of freedom of the errors' variance."""
    penalised = mixed.freedom - mixed.working.problem.n_free
    return float(max(mixed.working.likelihood.freedom - penalised.sum(), 2.0))


def _score_slopes(fit: Estimate, rows: Ints) -> Floats:
    """Estimate `Sampling.slopes` for these rows."""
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
