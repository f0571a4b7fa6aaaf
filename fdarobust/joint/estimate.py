"""The default method for a response of several columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.estimate import Estimate, LassoStep, Setup
from fdarobust.joint.nonlinear import JointKernel, add_joint_kernel
from fdarobust.joint.response import Components, Response
from fdarobust.joint.verdicts import JointVerdicts, judge_jointly
from fdarobust.mixed import reml
from fdarobust.mixed.average import ALONE, Average, average
from fdarobust.mixed.columns import ColumnPosterior, ColumnsFit, ColumnsWorking, average_columns
from fdarobust.mixed.prior import SLOPED, Prior, Shape, ladder
from fdarobust.mixed.working import Working
from fdarobust.robust.selection import Choice, choose_curves
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class _Found:
    verdicts: JointVerdicts
    weighing: Working
    choice: Choice


class JointEstimate(Estimate):
    """A fit of all components. What it has of `Estimate` describes the first of them.

    So the judging of new rows, which needs only the predictors, works as for any other fit.

    Attributes
    ----------
    components : Components
    columns_fit : ColumnsFit
        Of their scores.
    linear_columns_fit : ColumnsFit or None
        Of a nonlinear estimate, the linear fit to the same rows.
    weighing : Working
        The regression of several columns on which the curves were chosen.
    """

    is_mixed_model = True
    choice: Choice
    components: Components

    def __init__(self, setup: Setup, response: Response) -> None:
        super().__init__(setup)
        self.response = response
        self.eligible = [j for j, block in enumerate(self.problem.blocks) if block.energy.any()]
        found, added = self._search(), None
        if self.options.nonlinear:
            found, added = self._search_with_kernel(found)
        self.verdicts, self.weighing, self.choice = found.verdicts, found.weighing, found.choice
        if added is not None:
            self.terms, self.choice = [*self.terms, added.kernel], added.choice
            self.whole_blocks = [*self.problem.blocks, added.block]

        weights = self.verdicts.kept * self.verdicts.discounts
        fit = self.verdicts.fit
        components = response.components(replace(fit, working=fit.working.reweighted(weights)))
        self.problem = replace(self.problem, y=components.scores[:, 0], blocks=self.whole_blocks)
        self.flags = self.flags.for_blocks(self.problem)
        working = replace(Working.initial(self.problem, weights), ratio=self.weighing.ratio)

        priors, pooled = _under_every_shape(working, found.choice.prior), response.pools_components
        self.linear_columns_fit: ColumnsFit | None = None
        if added is not None:
            self.linear_columns_fit = average_columns(working, components.scores, priors, pooled)
            self.linear_fit = average(working, [found.choice.prior])
            priors += _under_every_shape(working, self.choice.prior)
        self.columns_fit = average_columns(working, components.scores, priors, pooled)
        self.components = response.calibrated(components, self.columns_fit, self.verdicts.judged)
        self._leading = average(working, [self.choice.prior])

        self.coefficients = self._leading.coefficients
        self.converged = self.verdicts.converged and self.choice.converged
        # There is no lasso, and so no lam, phi or nearness to entering one.
        kept, unknown = self.coefficients.kept, np.full(len(self.terms), np.nan)
        self.step = LassoStep(np.nan, np.nan, kept, unknown, self.problem.penalty_weights)

    def _search(self) -> _Found:
        """Judge the rows with every curve in the model, choose the curves, and do both again."""
        problem, flags, response = self.problem, self.flags, self.response
        prior = Prior.shared(problem.blocks, self.eligible, Shape(TUNING.first_cutoff))
        first = self._choose(judge_jointly(problem, prior, flags, response), self.eligible)
        verdicts = judge_jointly(problem, first.choice.prior, flags, response, first.verdicts.kept)
        if np.array_equal(verdicts.kept, first.verdicts.kept):
            return replace(first, verdicts=verdicts)
        return self._choose(verdicts, first.choice.own_scales)

    def _search_with_kernel(self, linear: _Found) -> tuple[_Found, JointKernel | None]:
        """Learn a kernel, judge the rows under it, and learn it again from those that it keeps."""

        def learn(found: _Found) -> JointKernel | None:
            weighing, choice = found.weighing, found.choice
            return add_joint_kernel(weighing, choice, self.flags, self.curves, self.eligible)

        added = learn(linear)
        if added is None:
            return linear, None
        wider = replace(self.problem, blocks=[*self.problem.blocks, added.block])
        flags, prior = self.flags.for_blocks(wider), added.choice.prior
        verdicts = judge_jointly(wider, prior, flags, self.response, linear.verdicts.kept)
        found = self._choose(verdicts, linear.choice.own_scales)
        added = learn(found)
        return (linear, None) if added is None else (found, added)

    def _choose(self, verdicts: JointVerdicts, first: list[int]) -> _Found:
        scores = self.response.components(verdicts.fit).scores
        columns = _columns_for_evidence(verdicts, scores, self.response.pools_components)
        problem = replace(self.problem, y=columns)
        # The labels that a fit doubts are those against its curves, and without them an idle curve
        # would gain evidence. They do least squares little harm, so they count here.
        rows = verdicts.kept | (verdicts.judged & (not self.response.faults_show_anywhere))
        working: Working = ColumnsWorking.initial(problem, 1.0 * rows)
        if working.intercepts is not None:
            working = reml.tune_ratio(working, reml.shared_prior(working, first)[0])
        choice = choose_curves(working, first or self.eligible[:1], self.eligible)
        return _Found(verdicts, working, choice)

    @property
    def lasso(self) -> None:
        return None

    @property
    def mixed(self) -> Average:
        return self._leading

    @property
    def weights(self) -> Floats:
        return self.mixed.working.weights

    @property
    def linear(self) -> Floats:
        return self.mixed.population

    @property
    def held_out(self) -> Floats:
        return self.mixed.held_out_or_nan(self.weights > 0)

    @property
    def standardised(self) -> Floats:
        return self.verdicts.examination.standardised

    @property
    def scale(self) -> float:
        return float(np.sqrt(self.mixed.error_variance))

    @property
    def freedom(self) -> Floats:
        return self.mixed.freedom

    @property
    def subject_effects(self) -> Floats | None:
        return self.mixed.subject_effects


def _columns_for_evidence(verdicts: JointVerdicts, scores: Floats, pooled: bool) -> Floats:
    """Return leading components with uncorrelated errors of unit variance.

    They will share one prior, so unless they are ``pooled`` anyway, those that no curve predicts
    are left out, bar the first.
    """
    working = verdicts.fit.working
    scores = leading_columns(scores, working)
    resid = average_columns(working, scores, [verdicts.prior]).resid
    white = decorrelated(scores, resid, working.counts * (verdicts.fit.variance < ALONE))
    if pooled:
        return white
    posterior = working.posterior(verdicts.prior)
    deviances = ColumnPosterior(posterior, white).deviances(np.r_[0, posterior.multiples])
    needed = TUNING.parameter_cost + 2 * np.log(white.shape[1])
    informative = deviances[0] - deviances.min(axis=0) > needed
    informative[0] = True
    return white[:, informative]


def leading_columns(scores: Floats, working: Working) -> Floats:
    """Return as many components as the rows can estimate the covariance of."""
    affordable = int(working.likelihood.freedom) // TUNING.fewest_rows
    return scores[:, : np.clip(affordable, 1, TUNING.screen_components)]


def decorrelated(columns: Floats, resid: Floats, counts: Floats) -> Floats:
    """Clear each column of the errors of those before it, and scale it to errors of size 1."""
    covariance = (resid.T * counts) @ resid / (counts.sum() or 1.0)
    covariance += np.diag(1e-8 * covariance.diagonal() + 1e-20)
    return columns @ np.linalg.inv(np.linalg.cholesky(covariance)).T


def _under_every_shape(working: Working, prior: Prior) -> list[Prior]:
    """Return the prior, and its blocks in the same proportions under each shape.

    No shape is ruled out by the first component, since the others may need it.
    """
    blocks = working.problem.blocks
    inside = [blocks[j] for j in prior.terms]
    shapes = [*ladder(inside), *ladder(inside, SLOPED)] if inside else []
    return [prior, *(prior.reshaped(blocks, shape) for shape in shapes)]
