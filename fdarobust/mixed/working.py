"""A problem with weights on its rows, as the normal regression that one scoring step solves."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Floats, Ints
from fdarobust.families import Gaussian
from fdarobust.mixed.intercepts import Intercepts
from fdarobust.mixed.posterior import Posterior, WindowedPosterior
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.regression import Likelihood, Regression
from fdarobust.problem import Problem

# Posteriors are kept for reuse while their data stay under this size.
KEPT_CELLS = 2**18


@dataclass(frozen=True)
class Working:
    """What a mixed model is fitted to.

    Attributes
    ----------
    weights : (n,)
        From 0 to 1, before the problem's own.
    linear : (n,)
        The linear predictor, with the offset and the subjects' effects, at which a response that
        is not Gaussian is linearised.
    ratio : float
        The variance of the subjects' effects over that of the errors.
    inflation : float
        How many rows count as one.
    """

    problem: Problem
    weights: Floats
    linear: Floats
    ratio: float = 0.0
    inflation: float = 1.0
    _regressions: dict[Hashable, Regression] = field(default_factory=dict, init=False)
    _posteriors: dict[Hashable, Posterior] = field(default_factory=dict, init=False)

    @classmethod
    def initial(cls, problem: Problem, weights: Floats) -> Working:
        linear = problem.family.first_linear(problem.y, problem.offset, problem.weights * weights)
        return cls(problem, weights, linear, float(problem.has_subject_effects))

    def reweighted(self, weights: Floats) -> Working:
        """Itself, with all that it has computed, if the weights are the same."""
        return self if np.array_equal(weights, self.weights) else replace(self, weights=weights)

    def some_rows(self, most: int) -> Ints:
        """At most this many of the rows that have weight."""
        rows = np.flatnonzero(self.counts)
        return rows[thin(len(rows), most)]

    def on(self, rows: Ints) -> Working:
        problem = self.problem.take(rows)
        return replace(self, problem=problem, weights=self.weights[rows], linear=self.linear[rows])

    @cached_property
    def counts(self) -> Floats:
        return self.problem.weights * self.weights

    @cached_property
    def _linearised(self) -> tuple[Floats, Floats]:
        response, precision = self.problem.family.working(self.problem.y, self.linear)
        return response, precision * self.counts

    @property
    def response(self) -> Floats:
        """On the scale of the linear predictor."""
        return self._linearised[0]

    @property
    def precision(self) -> Floats:
        return self._linearised[1]

    @cached_property
    def likelihood(self) -> Likelihood:
        problem = self.problem
        counts = problem.weights[self.counts > 0]
        freedom = max(float(counts.sum() - problem.unpenalised.shape[1]) / self.inflation, 1.0)
        copies = problem.sum_by_sample(problem.weights)[problem.one_a_sample(self.counts > 0)]
        return Likelihood(freedom, problem.family.has_known_scale, float(copies.mean()))

    @cached_property
    def intercepts(self) -> Intercepts | None:
        if not self.problem.has_repeats:
            return None
        return Intercepts(self.problem.clusters, self.precision, self.ratio)

    @cached_property
    def for_evidence(self) -> Working:
        """The regression on which blocks are weighed: for a 0/1 response, least squares.

        The better a curve separates the classes, the less a linearisation at the fit sees of it.
        """
        if not self.problem.family.has_classes:
            return self
        problem = replace(self.problem, family=Gaussian(), offset=None)
        if self.problem.offset is not None:
            problem = replace(
                problem, scalars=np.column_stack([problem.scalars, self.problem.offset])
            )
        return replace(self, problem=problem)

    def regression(self, prior: Prior) -> Regression:
        """On the columns that the prior covers. It holds little, so every one is remembered."""
        problem, sizes = self.problem, tuple((j, len(v)) for j, v in prior.variances.items())
        if sizes not in self._regressions:
            y = self.response if problem.offset is None else self.response - problem.offset
            blocks = [problem.blocks[j].columns[:, :size] for j, size in sizes]
            self._regressions[sizes] = Regression(
                y, problem.unpenalised, blocks, self.precision, self.likelihood, self.intercepts
            )
        return self._regressions[sizes]

    def posterior(self, prior: Prior) -> Posterior:
        key = (*prior.terms, prior.stacked.tobytes(), prior.window)
        if key not in self._posteriors:
            if len(self.weights) * len(prior.stacked) > KEPT_CELLS:
                self._posteriors.clear()
            self._posteriors[key] = self._new_posterior(prior)
        return self._posteriors[key]

    def _new_posterior(self, prior: Prior) -> Posterior:
        if prior.window is None:
            return Posterior(self.regression(prior), prior.stacked)
        pairs = zip(prior.terms, prior.groups.slices, strict=True)
        parts = [part for j, part in pairs if self.problem.blocks[j].is_cosine]
        return WindowedPosterior(self.regression(prior), prior.stacked, prior.window, parts)

    def loss(self, linear: Floats, counts: Floats) -> Floats:
        """The deviance of each row of linear predictors, over the problem's rows that count."""
        problem, rows = self.problem, counts > 0
        y, linear, counts = problem.y[rows], linear[..., rows], counts[rows]
        misfit = problem.family.deviance(y, linear) @ counts
        if self.likelihood.known_scale:
            return misfit
        return problem.weights[rows].sum() * np.log(misfit + 1e-30)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_regressions": {}, "_posteriors": {}}
