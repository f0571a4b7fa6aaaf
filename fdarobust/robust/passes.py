"""Fitting and judging the rows in turn, under one prior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.average import ALONE, Average, fit, votes
from fdarobust.mixed.dispersion import with_variance_function
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem
from fdarobust.robust.flags import Flags
from fdarobust.robust.rows import Judgement, RowModel

# A fault that comes back may raise the sound rows' held-out deviance by HARMLESS, and by BENEFIT
# less its log odds. The second is mostly noise in the comparison, so it adds up in squares.
BENEFIT, HARMLESS = 7.0, 0.2
# The held-out deviance by which equal weights must beat those that discount a symmetric tail.
PRESUMED = 12.0
MOST_PASSES = 30
ROUGHLY = 0.2


@dataclass(frozen=True)
class Rows:
    """A fit, and the judgement of the rows that follows from it."""

    fit: Average
    judgement: Judgement
    converged: bool = True

    @property
    def prior(self) -> Prior:
        return self.fit.members[0].prior

    @property
    def score(self) -> float:
        return self.judgement.score

    @cached_property
    def working(self) -> Working:
        """For the fit that would come next."""
        working, weights = self.fit.working, self.judgement.weights
        if working.problem.family.has_additive_errors:
            return working.reweighted(weights)
        working = replace(working, weights=weights, linear=self.fit.linear)
        return with_variance_function(working, self.fit)


@dataclass(frozen=True)
class Passes:
    model: RowModel
    flags: Flags

    @property
    def problem(self) -> Problem:
        return self.model.problem

    def judge(self, found: Average) -> Judgement:
        strangeness = self.flags.strangeness(found.prior.terms)
        return self.model.judge(found.held_out, found.variance, found.working.weights, strangeness)

    def settle(self, working: Working, prior: Prior, rival: Rows | None = None) -> Rows:
        """The best pass, from when the rows' likelihood stops rising or they are the rival's."""
        best, idle, problem = None, 0, self.problem
        # Half of the rows must be sound, or fewer where many curves each bring their own faults.
        least = problem.weights.sum() * max(0.5 * 0.85 ** max(len(prior.terms) - 1, 0), 0.25)
        counted = problem.weights > 0
        for _ in range(MOST_PASSES):
            found = fit(working, [prior], ROUGHLY)
            rows = Rows(found, judgement := self.judge(found))
            if problem.weights @ judgement.sound < least:
                # No account of the rows at all, so the pass before stands, or all of them do.
                rest = replace(judgement, score=-np.inf, sound=counted, weights=1.0 * counted)
                return best or Rows(found, rest)
            rose = best is None or rows.score > best.score + 1 + len(problem) / 100
            best = rows if best is None or rows.score > best.score else best
            idle = 0 if rose else idle + 1
            moved = np.mean(np.abs(judgement.weights - working.weights))
            same = np.array_equal(judgement.sound, working.weights > 0)
            if idle == 2 or (same and (idle or moved < 0.05)):
                return best
            if rival is not None and np.array_equal(judgement.sound, rival.judgement.sound):
                return best
            working = rows.working
        assert best is not None
        return replace(best, converged=False)

    def readmit(self, rows: Rows, benefit: float = BENEFIT) -> Average:
        """The fit with equal weights on the sound rows, and on any faults that do them no harm."""
        sound, benefits = rows.judgement.sound, self._benefits(rows, benefit)
        likely, (unusual, predicted) = sound | (benefits > 0), self._excused(rows)
        sets = [sound, likely | unusual, np.ones_like(sound)]
        # Half of all 0/1 responses agree with a bad curve by chance, and those alone would mislead.
        if not self.problem.family.has_classes:
            sets += [likely, sound | predicted]
        distinct = {each.tobytes(): each for each in sets}.values()
        working = rows.fit.working if self.problem.family.has_additive_errors else rows.working
        fits = [fit(working.reweighted(1.0 * each), [rows.prior], ROUGHLY) for each in distinct]
        return self.least_harmful(rows, fits, benefit)

    def least_harmful(self, rows: Rows, fits: list[Average], benefit: float = BENEFIT) -> Average:
        """Of fits that readmit different faults, by the held-out loss on the sound rows."""
        problem, judgement, first = self.problem, rows.judgement, fits[0]
        counts = problem.weights * judgement.sound * (first.variance < ALONE)
        losses = first.working.loss(np.array([each.held_out for each in fits]), counts)
        benefits, (unusual, predicted) = self._benefits(rows, benefit), self._excused(rows)
        each = np.where(unusual | predicted | (benefits > 0), HARMLESS, -judgement.doubt.clip(0))
        back = np.array([each.working.weights > 0 for each in fits]) & ~judgement.sound
        allowed = back @ (problem.weights * each) + np.sqrt(back @ benefits**2)
        return fits[int(np.argmin(losses - allowed))]

    def _benefits(self, rows: Rows, benefit: float) -> Floats:
        strange, judgement = self.flags.strangeness(rows.prior.terms) > 0, rows.judgement
        left = benefit * np.where(strange, 1, 0.3) - judgement.doubt.clip(0)
        return np.maximum(left, 0) * ~judgement.sound

    def _excused(self, rows: Rows) -> tuple[Bools, Bools]:
        """The unusual curves whose responses are ordinary, and those that are well predicted."""
        strange = self.flags.strangeness(rows.prior.terms) > 0
        predicted = np.abs(rows.judgement.standardised) < 1
        return strange & self.model.ordinary_response, strange & predicted

    def discount_tails(self, rows: Rows, equal: Average) -> Working:
        """Mix the equal weights with those of the error law, by how well each predicts."""
        working, judgement = equal.working, rows.judgement
        if (least := judgement.weights[judgement.sound].min(initial=1)) > 0.5:
            return working
        shaded = np.where(judgement.sound, judgement.weights, least) * working.weights
        soft = fit(working.reweighted(shaded), [rows.prior], ROUGHLY)
        counts = working.counts * (equal.variance < ALONE)
        losses = working.loss(np.array([equal.held_out, soft.held_out]), counts)
        # Squared errors are too noisy to show the gain, so it is assumed, unless the tail that is
        # discounted lies to one side and so moves the mean.
        lost = (1 - shaded) * (working.response - soft.held_out) * (counts > 0)
        skew = (working.precision @ lost) ** 2 / (working.precision**2 @ lost**2 + 1e-300)
        share = votes(losses + [PRESUMED, 2 * skew])[1]
        return working if share < 0.1 else working.reweighted(shaded**share)
