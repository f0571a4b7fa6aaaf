"""The state of the default method's refit: its curves, their prior and the rows' weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.fitting.problem import Problem
from fdarobust.fitting.tails import (
    Tails,
)
from fdarobust.mixed.reml import Prior, fit_prior
from fdarobust.mixed.ridge import Regression
from fdarobust.robust.flags import Flags

REML_STEPS = 8


@dataclass(frozen=True)
class Refit:
    """The curves in the model, their prior, and what is believed of each row.

    Attributes
    ----------
    terms : (g,)
        Positions of the curves in the model.
    weights : (n,)
        From 0 to 1, before the frequency weights.
    doubted : (n,)
        Rows whose flagged values are not believed. They enter with the median in place of those
        values, and with less weight, or not at all.
    inflation : float
        Of the error variance, for heavy tails and for correlation within subjects.
    resid, spread : (n,)
        Held-out residuals at the values as given, and their sd over that of the errors.
    """

    problem: Problem
    flags: Flags
    terms: Ints
    prior: Prior
    weights: Floats
    doubted: Bools
    inflation: float
    tails: Tails
    resid: Floats
    spread: Floats

    @cached_property
    def suspect(self) -> Bools:
        """Flags of the scalar columns and then of the curves in the model."""
        return np.hstack([self.flags.scalars, self.flags.terms[:, self.terms]])

    @cached_property
    def regression(self) -> Regression:
        problem, blanks = self.problem, self.suspect & self.doubted[:, None]
        width = problem.scalars.shape[1]
        return Regression(
            problem.y,
            problem.scalars * ~blanks[:, :width],
            [problem.columns[j] for j in self.terms],
            np.arange(len(problem)),
            blanks[:, width:],
            problem.weights * self.weights,
            max((problem.weights @ (self.weights > 0) - width) / self.inflation, 1.0),
        )

    @classmethod
    def of_rows(
        cls, problem: Problem, flags: Flags, terms: Ints, weights: Floats, inflation: float = 1.0
    ) -> Refit:
        """A fit with these weights, of rows that have not been judged."""
        prior, n = Prior.initial([problem.roughness[j] for j in terms]), len(problem)
        doubted, tails = np.zeros(n, dtype=bool), Tails(1.0, 1.0, 1e4)
        refit = cls(
            problem, flags, terms, prior, weights, doubted, inflation, tails, problem.y, np.ones(n)
        )
        return refit.tuned(2 * REML_STEPS)

    def with_terms(self, terms: Ints) -> Refit:
        """The same rows with other curves; those that stay keep their priors."""
        prior = Prior.initial([self.problem.roughness[j] for j in terms])
        old, new = np.isin(self.terms, terms), np.isin(terms, self.terms)
        prior.ridge[new], prior.smoothing[new] = self.prior.ridge[old], self.prior.smoothing[old]
        return replace(self, terms=terms, prior=prior).tuned()

    def tuned(self, steps: int = REML_STEPS) -> Refit:
        tuned = replace(self, prior=fit_prior(self.regression, self.prior, steps))
        vars(tuned)["regression"] = self.regression
        return tuned
