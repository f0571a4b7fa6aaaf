"""A tuned group lasso: all of "lad", "classical" and "huber"."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import robust_sd
from fdarobust._typing import Floats, Ints
from fdarobust.exceptions import OptionError
from fdarobust.families import Family, Gaussian
from fdarobust.lasso.criteria import Criterion, CrossValidation, Information
from fdarobust.lasso.design import NULL_BELOW, GroupLasso, LassoFit
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.freedom import group_freedom
from fdarobust.lasso.search import COARSE, Effort, Search, search
from fdarobust.mixed import baseline
from fdarobust.options import FitOptions
from fdarobust.problem import Problem
from fdarobust.solver import CheckLoss, Deviance, HuberLoss, Loss

HUBER_CONSTANT = 1.345
LEAST_ADAPTIVE_SIZE = 1e-4
MOST_DISPERSION_ROUNDS = 30
# A fit with more freedom per row than this understates the dispersion, and would chase it to zero.
OWN_DISPERSION_BELOW = 0.2


@dataclass(frozen=True)
class Penalised:
    """A group lasso with its search, and its exact fit at the chosen ``lam`` and ``phi``."""

    lasso: GroupLasso
    plan: FoldPlan
    effort: Effort
    fit: LassoFit
    search: Search | None
    fold_adaptive: Floats | None

    @property
    def family(self) -> Family:
        """The problem's, with any dispersion estimated."""
        return self.lasso.problem.family

    @cached_property
    def _fold_fits(self) -> tuple[Floats, Floats]:
        """Each fold's residuals and group norms.

        They are solved afresh, so that they depend on ``lam`` and ``phi`` and not on the search.
        """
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
    def _held_out(self) -> tuple[Floats, Floats]:
        """Cross-validated residuals: ``y`` less the means that go with `held_out_linear`."""
        if not self.plan.possible:
            return self.lasso.read(np.full(len(self.fit.resid), np.nan))
        return self.lasso.read(self.plan.folds.pool(self._fold_fits[0]))

    @property
    def held_out_linear(self) -> Floats:
        """Cross-validated linear predictors, with the offset; NaN for a row that no fold tests."""
        return self._held_out[0]

    @property
    def held_out(self) -> Floats:
        """``y`` less the means that go with them."""
        return self._held_out[1]

    @cached_property
    def working_problem(self) -> tuple[Problem, float]:
        """A problem on which least squares behaves as this fit does, and its design effect.

        For a deviance it has the working response, less the offset, and the working weights.
        """
        problem, fit, loss = self.lasso.problem, self.fit, self.lasso.loss
        scores = np.clip(fit.dual, *loss.box)
        # The weights already count a sample's replicates once.
        weighted = np.sqrt(problem.weights) * scores
        effect = _design_effect(weighted, problem.subjects)
        effect = max(effect / _design_effect(weighted, problem.replicates), 1.0)
        if not isinstance(loss, Deviance):
            slope = loss.curvature(self.validation_resid, problem.weights)
            return replace(problem, y=fit.linear + scores / slope), effect
        y, weights = self.family.working(problem.y, fit.linear)
        y, weights = y if problem.offset is None else y - problem.offset, weights * problem.weights
        return replace(problem, y=y, weights=weights, family=Gaussian(), offset=None), effect

    @cached_property
    def validation_resid(self) -> Floats:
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
            problem.weights * self.lasso.curvature(fit.linear, fit.resid),
        )
        for j in unpenalised:
            freedom[j] = np.linalg.matrix_rank(problem.columns[j], rtol=NULL_BELOW)
        return freedom


def fit_penalised(
    problem: Problem, plan: FoldPlan, options: FitOptions, loss: Loss, effort: Effort
) -> Penalised:
    """Search, and fit. ``loss`` is for additive errors; other families have their deviance."""
    if problem.family.has_baseline:
        return _fit_with_baseline(problem, plan, options, loss, effort)
    if not problem.family.has_dispersion:
        return _tune(problem, plan, options, loss, effort)
    # The search holds the dispersion at that of held-out rows.
    for _ in range(2 if plan.possible else 0):
        linear = _tune(problem, plan, automatic(options), loss, COARSE).held_out_linear
        problem = _with_dispersion(problem, linear)
    return _settle_dispersion(_tune(problem, plan, options, loss, effort))


def _fit_with_baseline(
    problem: Problem, plan: FoldPlan, options: FitOptions, loss: Loss, effort: Effort
) -> Penalised:
    """The search holds the baseline hazard at that of a rough fit."""
    if options.searches and plan.possible and problem.penalty_weights.any():
        rough = _tune(problem, plan, automatic(options), loss, COARSE)
        problem = _settle_baseline(rough, baseline.ROUGHLY).lasso.problem
    return _settle_baseline(_tune(problem, plan, options, loss, effort), options.control.tol)


def _settle_baseline(found: Penalised, tol: float) -> Penalised:
    """Alternate between the coefficients and the baseline hazard that is likeliest for them."""
    lasso, fit = found.lasso, found.fit
    if len(lasso.penalised):  # a kink leaves a coefficient as exact as the root of the gap
        tol = max(tol, np.sqrt(lasso.options.control.tol))

    def refit(problem: Problem, _: Floats) -> tuple[Penalised, Floats]:
        latest = GroupLasso(problem, lasso.loss, lasso.options, lasso.adaptive)
        result = replace(found, lasso=latest, fit=latest.fit(fit.lam, fit.phi))
        return result, result.fit.linear

    last, settled = baseline.alternate(lasso.problem, fit.linear, lasso.problem.weights, refit, tol)
    return replace(last, fit=replace(last.fit, converged=last.fit.converged and settled))


def _design_effect(scores: Floats, subjects: Ints | None) -> float:
    """Return how many rows count as one, because a subject's rows share their errors."""
    if subjects is None or not scores.any():
        return 1.0
    return float(max((np.bincount(subjects, scores) ** 2).sum() / (scores @ scores), 1))


def _with_dispersion(problem: Problem, linear: Floats) -> Problem:
    known = ~np.isnan(linear)
    family = problem.family.fitted_to(problem.y[known], linear[known], problem.weights[known])
    return replace(problem, family=family)


def _settle_dispersion(found: Penalised) -> Penalised:
    """Alternate between the coefficients and the dispersion that is likeliest for them."""
    for _ in range(MOST_DISPERSION_ROUNDS):
        lasso, fit = found.lasso, found.fit
        if found.freedom.sum() > OWN_DISPERSION_BELOW * lasso.problem.weights.sum():
            break
        problem, mean = _with_dispersion(lasso.problem, fit.linear), lasso.problem.y - fit.resid
        if np.allclose(problem.family.variance(mean), found.family.variance(mean), rtol=1e-4):
            break
        lasso = GroupLasso(problem, lasso.loss, lasso.options, lasso.adaptive)
        found = replace(found, lasso=lasso, fit=lasso.fit(fit.lam, fit.phi))
    return found


def _tune(
    problem: Problem, plan: FoldPlan, options: FitOptions, loss: Loss, effort: Effort
) -> Penalised:
    adaptive = fold_adaptive = None
    if options.penalty == "adaptive":
        first = _tune(problem, plan, automatic(options), loss, effort)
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
        return problem.family.loss(problem.y)
    if not problem.family.has_additive_errors:
        raise OptionError(
            f"method={options.method!r} does not go with family={problem.family.name!r}. "
            "Use method='robust' or 'classical'."
        )
    if options.method != "huber":
        return CheckLoss(options.quantile or 0.5)
    if options.huber_threshold is not None:
        return HuberLoss(options.huber_threshold / problem.units.y_scale)
    resid = fit_penalised(problem, plan, automatic(options), CheckLoss(), COARSE).held_out
    tested = ~np.isnan(resid)
    return HuberLoss(HUBER_CONSTANT * max(robust_sd(resid[tested], problem.weights[tested]), 1e-6))


def automatic(options: FitOptions) -> FitOptions:
    """Return options for a pilot fit, which must not depend on the user's ``lam`` and ``phi``."""
    return replace(options, lam=None, phi=None, penalty="lasso", criterion="cv")
