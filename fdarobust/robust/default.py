"""The default method: a mixed model whose rows and curves are searched from a group lasso."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.estimate import Estimate, LassoStep, Setup
from fdarobust.families.laws import ErrorLaws
from fdarobust.lasso.criteria import CrossValidation
from fdarobust.lasso.method import step_of
from fdarobust.lasso.search import COARSE, Search, search
from fdarobust.lasso.start import Start, quick_start
from fdarobust.lasso.tuned import Penalised, fit_penalised
from fdarobust.mixed.average import Average
from fdarobust.mixed.baseline import with_first_baseline, with_own_baseline
from fdarobust.mixed.dispersion import fitted_family
from fdarobust.options import FitOptions
from fdarobust.regions.refit import restrict
from fdarobust.robust import search as robust
from fdarobust.robust.flags import blanked
from fdarobust.robust.held_out import HeldOut
from fdarobust.robust.nonlinear import add_kernel
from fdarobust.solver import CheckLoss
from fdarobust.tuning import TUNING

# A lam that the user gives shuts out the curves whose score is under this share of it.
SHUT_OUT_UNDER = 1e-3


class DefaultEstimate(Estimate):
    is_mixed_model = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._tuned: Penalised | None = None
        if self.problem.family.has_baseline:
            plain = blanked(self.problem, self.flags.terms, TUNING.fewest_modes)
            self.problem = with_first_baseline(self.problem, plain)
        start = self._start()
        self.eligible, progress = self._eligible(start), self.options.control.progress
        found = robust.search(self.problem, self.flags, start, self.eligible, progress)
        if not self.options.nonlinear:
            found, self.terms = restrict(found, self.flags, self.terms)
            self.problem = found.fit.working.problem
        elif bent := add_kernel(found, self.flags, self.curves, self.eligible, progress):
            found, self.linear_fit = bent.found, bent.linear
            self.terms = [*self.terms, bent.kernel]
            self.whole_blocks = [*self.whole_blocks, found.fit.working.problem.blocks[-1]]
            self.problem = replace(self.problem, blocks=self.whole_blocks)
            self.flags = self.flags.for_blocks(self.problem)
        if self.problem.family.has_baseline and self.linear_fit is None:
            final = with_own_baseline(found.fit)
            found = replace(found, fit=final, converged=found.converged and final.converged)
        self.found, self.choice, self.row_verdicts = found, found.choice, found.verdicts
        self.problem = self.problem.with_nuisance_of(found.fit.working.problem)
        self.problem = replace(self.problem, family=fitted_family(found.fit))
        self.converged = found.converged and (self._tuned is None or self._tuned.fit.converged)
        self.coefficients = found.fit.coefficients

    def keeping_all(self) -> Estimate:
        problem = self.setup.problem
        protected = replace(problem, protected=problem.weights > 0)
        return DefaultEstimate(replace(self.setup, problem=protected))

    def _eligible(self, start: Start) -> list[int]:
        """The blocks that vary and that the user's ``lam`` has not shut out."""
        counted = self.problem.weights > 0
        varies = [block.columns.any(where=counted[:, None]) for block in self.problem.blocks]
        shut_out = (start.nearness <= SHUT_OUT_UNDER) & (self.options.lam is not None)
        return np.flatnonzero(np.array(varies, dtype=bool) & ~shut_out).tolist()

    def _start(self) -> Start:
        """The lasso is tuned by a search only if the user says how."""
        options, problem = (
            self.options,
            blanked(self.problem, self.flags.terms, TUNING.fewest_modes),
        )
        weights = problem.penalty_weights
        if options.asks_for_tuning:
            self._tuned = fit_penalised(problem, self.plan, options, CheckLoss(), COARSE)
            options = _fixed(options, self._tuned.fit.lam, self._tuned.fit.phi)
        start = quick_start(problem, options)
        self.step = LassoStep(start.lam, start.phi, start.kept, start.nearness, weights)
        if self._tuned is not None and options.penalty != "lasso":
            self.step = step_of(self._tuned)
        return replace(start, kept=self.step.kept)

    @cached_property
    def lasso(self) -> Penalised:
        if self._tuned is not None:
            return self._tuned
        whole = replace(self.problem, blocks=self.setup.problem.blocks)
        problem = blanked(whole, self.flags.for_blocks(whole).terms, TUNING.fewest_modes)
        options = _fixed(self.options, self.step.lam, self.step.phi)
        return fit_penalised(problem, self.plan, options, CheckLoss(), COARSE)

    @cached_property
    def search(self) -> Search | None:
        """Without a search of its own, the fit is set among its neighbours in ``lam``."""
        if self._tuned is not None or not (self.options.searches and self.plan.possible):
            return self.lasso.search
        if not len((lasso := self.lasso.lasso).penalised):
            return None
        options = replace(lasso.options, lam=self.step.lam * 10 ** (np.arange(-4, 5) / 2))
        around = type(lasso)(lasso.problem, lasso.loss, options)
        found = search(around, CrossValidation(self.plan.folds), COARSE)
        return replace(found, best=int(np.abs(found.lam - self.step.lam).argmin()))

    @property
    def mixed(self) -> Average:
        return self.found.fit

    @property
    def weights(self) -> Floats:
        return self.mixed.working.weights * (self.problem.weights > 0)

    @property
    def sound(self) -> Bools:
        kept = self.weights > 0
        return kept & ~self.found.verdicts.doubted

    @property
    def linear(self) -> Floats:
        return self.mixed.population

    @property
    def held_out(self) -> Floats:
        return self.mixed.held_out_or_nan(self.weights > 0)

    @cached_property
    def _laws(self) -> ErrorLaws:
        return HeldOut(self.mixed).laws(self.sound)

    @property
    def standardised(self) -> Floats:
        return self._laws.standardised

    @property
    def scale(self) -> float:
        return self._laws.scale

    @property
    def freedom(self) -> Floats:
        return self.mixed.freedom

    @property
    def subject_effects(self) -> Floats | None:
        return self.mixed.subject_effects


def _fixed(options: FitOptions, lam: float, phi: float) -> FitOptions:
    return replace(options, lam=lam, phi=phi, criterion="cv")
