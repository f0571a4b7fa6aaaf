"""Predicting each row from the others, with different sets of rows left in the fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.families import Family
from fdarobust.families.laws import ErrorLaws
from fdarobust.mixed.average import ALONE, Average, fit
from fdarobust.mixed.dispersion import with_variance_function
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working

# Judging rows needs the linear predictor only to this many standard errors.
ROUGHLY = 0.2


@dataclass(frozen=True)
class HeldOut:
    """Each row's prediction from all the other rows of a fit, its own subject's included.

    So a subject that differs from the others is no fault, and a slip within a subject shows.
    Fits that are compared must share the ``yardstick`` of their deviances, since each fit's own
    family has a dispersion of its own.
    """

    fit: Average
    yardstick: Family | None = None

    @cached_property
    def _subject_effect(self) -> tuple[Floats, Floats]:
        """The effect that the subject's other rows imply, and the variance that they remove."""
        working = self.fit.working
        if working.intercepts is None:
            return np.zeros(1), np.zeros(1)
        subjects, precision = working.intercepts.subjects, working.precision
        scores = precision * (working.response - self.fit.held_out)
        others_scores = np.bincount(subjects, scores)[subjects] - working.problem.sum_by_sample(
            scores
        )
        own_precision = working.problem.sum_by_sample(precision)
        others_precision = np.maximum(working.intercepts.totals[subjects] - own_precision, 0)
        variance = working.ratio / (1 + working.ratio * others_precision)
        return variance * others_scores, working.ratio - variance

    @cached_property
    def linear(self) -> Floats:
        return self.fit.held_out + self._subject_effect[0]

    @cached_property
    def variance(self) -> Floats:
        """Of `linear`, relative to that of an error of unit precision."""
        return np.maximum(self.fit.variance - self._subject_effect[1], 0)

    @cached_property
    def alone(self) -> Bools:
        """The rows that no other row can predict, such as the only one of a factor's level."""
        return self.fit.variance > ALONE

    @cached_property
    def deviance(self) -> Floats:
        problem = self.fit.working.problem
        return (self.yardstick or problem.family).deviance(problem.y, self.linear)

    @cached_property
    def spread(self) -> Floats:
        """The standard deviation of each deviance residual, over that of an error."""
        problem = self.fit.working.problem
        precision = problem.family.working(problem.y, self.linear)[1]
        return np.sqrt(1 + precision * self.variance)

    def laws(self, rows: Bools) -> ErrorLaws:
        """The family's laws for a sound response, with the scale that these rows show."""
        problem = self.fit.working.problem
        if np.count_nonzero(rows & ~self.alone) > 2:
            rows = rows & ~self.alone
        weights = problem.weights * rows
        return problem.family.error_laws(problem.y, self.linear, self.variance, weights)


class Refits:
    """Fits under one prior to different sets of a problem's rows. Each set is fitted once."""

    def __init__(self, working: Working, prior: Prior) -> None:
        self.problem, self.prior = working.problem, prior
        self._latest = working
        self._known: dict[bytes, HeldOut] = {}

    def on(self, rows: Bools) -> HeldOut:
        key = rows.tobytes()
        if key not in self._known:
            found = fit(self.working(1.0 * rows), [self.prior], ROUGHLY)
            self._known[key] = HeldOut(found, self.problem.family)
            if not self.problem.family.has_additive_errors:
                next_step = replace(found.working, linear=found.linear)
                self._latest = with_variance_function(next_step, found)
        return self._known[key]

    def working(self, weights: Floats) -> Working:
        """What to fit with these weights, linearised at the latest fit if the family needs it."""
        latest = self._latest
        if self.problem.family.has_additive_errors:
            return latest.reweighted(weights)
        # A fit may predict anything for a row that it left out, so such a row starts afresh.
        afresh = Working.initial(self.problem, weights).linear
        linear = np.where(latest.weights > 0, latest.linear, afresh)
        return replace(latest, weights=weights, linear=linear)
