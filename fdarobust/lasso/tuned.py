"""A tuned group lasso: all of "lad", "classical" and "huber", and step 2 of the default."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import robust_sd
from fdarobust._typing import Floats
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Problem
from fdarobust.fitting.tails import design_effect
from fdarobust.lasso.criteria import Criterion, CrossValidation, Information
from fdarobust.lasso.design import NULL_BELOW, GroupLasso, LassoFit
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.freedom import curvature, group_freedom
from fdarobust.lasso.search import COARSE, Effort, Search, search
from fdarobust.solver import CheckLoss, HuberLoss, Loss

HUBER_CONSTANT = 1.345
LEAST_ADAPTIVE_SIZE = 1e-4


@dataclass(frozen=True)
class Penalised:
    lasso: GroupLasso
    plan: FoldPlan
    effort: Effort
    fit: LassoFit
    search: Search | None
    fold_adaptive: Floats | None

    @cached_property
    def _fold_fits(self) -> tuple[Floats, Floats]:
        """Solved afresh, so that they depend on ``lam`` and ``phi`` and not on the search."""
        lasso = self.lasso if self.fit.lam else self.lasso.unpenalised
        batch = lasso.batch([self.fit.phi], self.plan.folds.train, self.fold_adaptive).at(
            self.fit.lam
        )
        tol = lasso.options.control.search_tol * self.effort.looseness
        solution = lasso.solve_roughly(batch, None, tol)[0]
        norms = np.ones((len(batch), len(lasso.roughness)))
        norms[:, lasso.penalised] = batch.norms(solution.point.coef) * solution.in_model
        return solution.resid, norms

    @cached_property
    def held_out(self) -> Floats:
        """Cross-validated residuals; NaN for a row that no fold tests."""
        if not self.plan.possible:
            return np.full(len(self.fit.resid), np.nan)
        return self.plan.folds.pool(self._fold_fits[0])

    @cached_property
    def working_problem(self) -> tuple[Problem, float]:
        """A problem on which least squares behaves as this fit does, and its design effect."""
        problem, fit = self.lasso.problem, self.fit
        slope = curvature(self.lasso.loss, self.honest_resid, problem.weights)
        scores = np.clip(fit.dual, *self.lasso.loss.box)
        effect = design_effect(np.sqrt(problem.weights) * scores, problem.subjects)
        return replace(problem, y=problem.y - fit.resid + scores / slope), effect

    @cached_property
    def honest_resid(self) -> Floats:
        """Held-out residuals where there are any, and the fit's own elsewhere."""
        return np.where(np.isnan(self.held_out), self.fit.resid, self.held_out)

    @cached_property
    def freedom(self) -> Floats:
        """Effective degrees of freedom of each term."""
        problem, fit, coefs = self.lasso.problem, self.fit, self.fit.coefficients.blocks
        active = np.flatnonzero(fit.coefficients.kept & (fit.ridge > 0))
        unpenalised = np.flatnonzero(fit.ridge == 0)
        shrink = {j: 1 / np.sqrt(1 + fit.phi * self.lasso.roughness[j]) for j in active}
        freedom = np.zeros(len(coefs))
        freedom[active] = group_freedom(
            np.hstack([problem.scalars, *(problem.columns[j] for j in unpenalised)]),
            [problem.columns[j] * shrink[j] for j in active],
            [coefs[j] / shrink[j] for j in active],
            fit.ridge[active],
            problem.weights * curvature(self.lasso.loss, fit.resid, problem.weights),
        )
        for j in unpenalised:
            freedom[j] = np.linalg.matrix_rank(problem.columns[j], rtol=NULL_BELOW)
        return freedom


def fit_penalised(
    problem: Problem, plan: FoldPlan, options: FitOptions, loss: Loss, effort: Effort
) -> Penalised:
    adaptive = fold_adaptive = None
    if options.penalty == "adaptive":
        first = fit_penalised(problem, plan, automatic(options), loss, effort)
        sizes = [
            np.sqrt(coef**2 @ (1 + first.fit.phi * roughness))
            for coef, roughness in zip(
                first.fit.coefficients.blocks, first.lasso.roughness, strict=True
            )
        ]
        largest = np.array(sizes)[first.lasso.penalised].max(initial=0) or 1.0
        # Each fold's weights come from its own first fit, which never saw its test rows.
        adaptive, fold_adaptive = (
            1 / np.maximum(np.array(each) / largest, LEAST_ADAPTIVE_SIZE)
            for each in (sizes, first._fold_fits[1])
        )
    lasso = GroupLasso(problem, loss, options, adaptive)
    if not options.searches:
        return Penalised(
            lasso, plan, effort, lasso.fit(options.lam[0], options.phi[0]), None, fold_adaptive
        )
    criterion: Criterion = (
        CrossValidation(plan.folds, fold_adaptive)
        if options.criterion.startswith("cv")
        else Information(problem.weights[None], options.criterion == "ebic")
    )
    found = search(lasso, criterion, effort)
    fit = lasso.fit(found.lam[found.best], found.phi[found.best])
    return Penalised(lasso, plan, effort, fit, found, fold_adaptive)


def choose_loss(problem: Problem, plan: FoldPlan, options: FitOptions) -> Loss:
    if options.method == "classical":
        return HuberLoss()
    if options.method != "huber":
        return CheckLoss(options.quantile or 0.5)
    if options.huber_threshold is not None:
        return HuberLoss(options.huber_threshold / problem.units.y_scale)
    resid = fit_penalised(problem, plan, automatic(options), CheckLoss(), COARSE).held_out
    tested = ~np.isnan(resid)
    return HuberLoss(HUBER_CONSTANT * max(robust_sd(resid[tested], problem.weights[tested]), 1e-6))


def automatic(options: FitOptions) -> FitOptions:
    """For a first fit that must not depend on the ``lam`` and ``phi`` of the second."""
    return replace(options, lam=None, phi=None, penalty="lasso", criterion="cv")
