"""The four methods, behind one account of what a fit found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Coefficients, Problem
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.search import THOROUGH
from fdarobust.lasso.tuned import HUBER_CONSTANT, Penalised, choose_loss, fit_penalised
from fdarobust.robust.average import Average, average_fits
from fdarobust.robust.flags import Flags, screen_problem
from fdarobust.robust.refit import Refit
from fdarobust.robust.reweight import SUPPORT
from fdarobust.robust.robust import settle, settle_quantile


@dataclass
class LassoEstimate:
    """Coefficients from a group lasso, ``final``, on the ``used`` rows of the problem.

    ``selection`` is the fit that ``lam`` and ``phi`` belong to. It is ``final`` itself except for
    a quantile by the default method, which also brings ``evidence`` and ``known_flags``.
    """

    problem: Problem
    selection: Penalised
    final: Penalised
    used: Bools
    evidence: Floats | None = None
    known_flags: Flags | None = None
    leverage_matters = False

    @property
    def coefficients(self) -> Coefficients:
        return self.final.fit.coefficients

    @property
    def freedom(self) -> Floats:
        return self.final.freedom

    @cached_property
    def flags(self) -> Flags:
        return self.known_flags or screen_problem(self.problem)

    @property
    def weights(self) -> Floats:
        """The loss's IRLS weights, taken as 1 for the ordinary rows."""
        loss, sizes = self.final.lasso.loss, np.abs(self.standardised)
        limit = loss.box[1] / self.scale if loss.degree == 2 else HUBER_CONSTANT
        return self.used / np.maximum(sizes / limit, 1)

    @property
    def doubted(self) -> Bools:
        return ~self.used

    @cached_property
    def scale(self) -> float:
        """Rows that a check loss fits exactly are left out: they say nothing of the errors."""
        resid, counts = self.final.fit.resid, self.final.lasso.problem.weights
        if self.final.lasso.loss.degree == 2:
            left = 1 - (self.freedom.sum() + self.problem.scalars.shape[1]) / counts.sum()
            return max(
                robust_sd(resid - median(resid, counts), counts) / np.sqrt(max(left, 0.05)), 1e-12
            )
        missed = np.abs(resid) > 1e-6
        if missed.sum() < 2:
            return max(float(np.abs(resid).max()), 1e-12)
        resid, counts = resid[missed], counts[missed]
        return robust_sd(resid - median(resid, counts), counts) or float(np.abs(resid).max())

    @cached_property
    def standardised(self) -> Floats:
        problem = self.problem
        return (
            problem.y - self.coefficients.predict(problem.scalars, problem.columns)
        ) / self.scale

    @cached_property
    def held_out(self) -> Floats:
        """NaN for a row that was not used or not tested."""
        resid = np.full(len(self.used), np.nan)
        resid[self.used] = self.final.held_out
        return resid

    @cached_property
    def refit(self) -> Refit:
        """A least-squares fit with this one's sampling behaviour."""
        working, effect = self.final.working_problem
        terms = np.flatnonzero(self.coefficients.kept)
        return Refit.of_rows(working, Flags.none(working), terms, np.ones(len(working)), effect)


@dataclass
class RefitEstimate:
    """Coefficients from the default method's refit."""

    problem: Problem
    selection: Penalised
    refit: Refit
    average: Average
    evidence: Floats
    leverage_matters = True

    @cached_property
    def coefficients(self) -> Coefficients:
        blocks: list[Floats] = [np.zeros(len(roughness)) for roughness in self.problem.roughness]
        for j, part in zip(self.refit.terms, self.refit.prior.groups.slices, strict=True):
            blocks[j] = self.average.coef[part]
        return Coefficients(self.refit.regression.scalar_coefficients(self.average.coef), blocks)

    @property
    def freedom(self) -> Floats:
        freedom = np.zeros(len(self.problem.columns))
        freedom[self.refit.terms] = self.refit.prior.groups.sum(self.average.freedom)
        return freedom

    @property
    def flags(self) -> Flags:
        return self.refit.flags

    @property
    def weights(self) -> Floats:
        return self.refit.weights

    @property
    def doubted(self) -> Bools:
        return self.refit.doubted

    @property
    def scale(self) -> float:
        return self.refit.tails.sd

    @property
    def standardised(self) -> Floats:
        return self.refit.resid / (self.refit.spread * self.scale)

    @property
    def held_out(self) -> Floats:
        """NaN for a row that was set aside, or that the other rows cannot predict."""
        usable = (self.weights > 0) & ~self.doubted & (self.refit.spread**2 < SUPPORT)
        return np.where(usable, self.average.resid, np.nan)


Estimate = LassoEstimate | RefitEstimate


def estimate(problem: Problem, plan: FoldPlan, options: FitOptions) -> Estimate:
    if options.method != "robust":
        fit = fit_penalised(problem, plan, options, choose_loss(problem, plan, options), THOROUGH)
        return LassoEstimate(problem, fit, fit, np.ones(len(problem), dtype=bool))
    flags = screen_problem(problem)
    if options.quantile is not None:
        settled, final, used = settle_quantile(problem, flags, plan, options)
        return LassoEstimate(problem, settled.selection, final, used, settled.evidence, flags)
    settled = settle(problem, flags, plan, options)
    return RefitEstimate(
        problem, settled.selection, settled.refit, average_fits(settled.refit), settled.evidence
    )
