"""Fits whose coefficients are those of a group lasso."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.estimate import Estimate, LassoStep, Setup
from fdarobust.lasso.search import THOROUGH
from fdarobust.lasso.tuned import HUBER_CONSTANT, Penalised, choose_loss, fit_penalised
from fdarobust.mixed import reml
from fdarobust.mixed.average import Average, average
from fdarobust.mixed.working import Working


class LassoEstimate(Estimate):
    """An estimate whose coefficients minimise a group lasso.

    They come from the fit ``final`` to some ``rows``, and ``lam`` and ``phi`` from the fit
    ``first``.
    """

    is_mixed_model = False

    def __init__(self, setup: Setup, first: Penalised, final: Penalised, rows: Bools) -> None:
        super().__init__(setup)
        self.problem = setup.problem.with_nuisance_of(final.lasso.problem)
        self._first, self._final, self._rows = first, final, rows
        self.coefficients, self.step = final.fit.coefficients, step_of(first)
        self.converged = first.fit.converged and final.fit.converged

    @property
    def lasso(self) -> Penalised:
        return self._first

    @cached_property
    def weights(self) -> Floats:
        """The loss's IRLS weights, taken as 1 for the ordinary rows."""
        loss, used = self._final.lasso.loss, self._rows & (self.problem.weights > 0)
        if not self.problem.family.has_additive_errors:
            return 1.0 * used
        limit = loss.box[1] / self.scale if loss.degree == 2 else HUBER_CONSTANT
        return used / np.maximum(np.abs(self.standardised) / limit, 1)

    @cached_property
    def linear(self) -> Floats:
        problem = self.problem
        linear = self.coefficients.predict(problem.scalars, problem.columns)
        return linear if problem.offset is None else linear + problem.offset

    @cached_property
    def held_out(self) -> Floats:
        linear = self.linear.copy()
        linear[self._rows] = self._final.held_out_linear
        return np.where(self.problem.weights > 0, linear, self.linear)

    @cached_property
    def standardised(self) -> Floats:
        return self.problem.family.residuals(self.problem.y, self.linear) / (self.scale + 1e-300)

    @cached_property
    def scale(self) -> float:
        """Rows that a check loss fits exactly are left out: they say nothing of the errors."""
        if not self.problem.family.has_additive_errors:
            return 1.0
        resid, counts = self._final.fit.resid, self._final.lasso.problem.weights
        if self._final.lasso.loss.degree == 2:
            left = 1 - (self.freedom.sum() + self.problem.scalars.shape[1]) / counts.sum()
            spread = robust_sd(resid - median(resid, counts), counts)
            return max(spread / np.sqrt(max(left, 0.05)), 1e-12)
        missed = (np.abs(resid) > 1e-6) & (counts > 0)
        if missed.sum() < 2:
            return max(float(np.abs(resid[counts > 0]).max()), 1e-12)
        resid, counts = resid[missed], counts[missed]
        return robust_sd(resid - median(resid, counts), counts) or float(np.abs(resid).max())

    @property
    def freedom(self) -> Floats:
        return self._final.freedom

    @cached_property
    def mixed(self) -> Average:
        working = working_of(self._final)
        terms = np.flatnonzero(self.coefficients.kept).tolist()
        prior = reml.tune_scales(working, reml.shared_prior(working, terms)[0])[0]
        return average(working, [prior])


def fit_lasso(setup: Setup) -> Estimate:
    problem, plan, options = setup.problem, setup.plan, setup.options
    found = fit_penalised(problem, plan, options, choose_loss(problem, plan, options), THOROUGH)
    return LassoEstimate(setup, found, found, np.ones(len(problem), dtype=bool))


def step_of(found: Penalised) -> LassoStep:
    fit, lasso = found.fit, found.lasso
    weights = lasso.problem.penalty_weights * lasso.adaptive
    return LassoStep(fit.lam, fit.phi, fit.coefficients.kept, fit.nearness, weights)


def working_of(found: Penalised) -> Working:
    """Return a regression that behaves as this fit does, with subjects as a design effect."""
    problem, effect = found.working_problem
    if not found.lasso.problem.family.has_additive_errors:
        problem = found.lasso.problem
    weights = 1.0 * (problem.weights > 0)
    return Working(
        replace(problem, subjects=problem.replicates), weights, found.fit.linear, inflation=effect
    )
