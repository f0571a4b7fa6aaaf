"""The search for the default fit: rows and curves in turn, from several starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import robust_sd, thin
from fdarobust._resources import progress_bar
from fdarobust._typing import Bools, Floats
from fdarobust.fitting.problem import Problem
from fdarobust.lasso.start import Start
from fdarobust.mixed import reml
from fdarobust.mixed.average import ALONE, Average, fit, votes
from fdarobust.mixed.dispersion import with_variance_function
from fdarobust.mixed.prior import SLOPED, Prior, Shape, ladder
from fdarobust.mixed.working import Working
from fdarobust.robust.flags import Flags
from fdarobust.robust.halves import trimmed_resid
from fdarobust.robust.rows import BULK, EVEN_ODDS_AT, MOST_ROWS, Judgement, RowModel
from fdarobust.robust.selection import Choice, choose_curves

# Rows are first judged under this shape, before the curves have been weighed.
FIRST_SHAPE = Shape(60)
# A fault that comes back may raise the sound rows' held-out deviance by BENEFIT less its log
# odds, or by HARMLESS if only its curve is unusual.
BENEFIT, HARMLESS = 4.0, 0.2
# A start from half of the rows is followed up if its errors are under this share of the best's.
PROMISING = 0.6
MOST_PASSES, MOST_ROUNDS, PATIENCE = 30, 5, 2


@dataclass(frozen=True)
class Rows:
    """A fit, and the judgement of the rows that follows from it."""

    fit: Average
    judgement: Judgement
    converged: bool = True

    @cached_property
    def working(self) -> Working:
        """For the fit that would come next."""
        working = replace(self.fit.working, weights=self.judgement.weights, linear=self.fit.linear)
        return with_variance_function(working, self.fit)


@dataclass(frozen=True)
class Found:
    """The final fit, the choice of curves behind it, and the rows as it sees them."""

    fit: Average
    choice: Choice
    judgement: Judgement
    converged: bool


@dataclass(frozen=True)
class Search:
    model: RowModel
    flags: Flags

    @property
    def problem(self) -> Problem:
        return self.model.problem

    def judge(self, found: Average) -> Judgement:
        strangeness = self.flags.strangeness(found.prior.terms)
        return self.model.judge(found.held_out, found.variance, found.working.weights, strangeness)

    def settle(self, working: Working, prior: Prior, rival: Rows | None = None) -> Rows:
        """Fit and judge in turn, while the rows' likelihood rises."""
        best, idle, problem = None, 0, self.problem
        for _ in range(MOST_PASSES):
            found = fit(working, [prior], tol=0.2)
            rows = Rows(found, judgement := self.judge(found))
            idle = 0 if best is None or judgement.score > best.judgement.score + 1 else idle + 1
            best = rows if best is None or judgement.score > best.judgement.score else best
            if problem.weights @ judgement.sound < problem.weights.sum() / 4:
                kept = replace(judgement, sound=working.weights > 0, weights=working.weights)
                return Rows(found, kept) if best is rows else best
            same = np.array_equal(judgement.sound, working.weights > 0)
            if idle == PATIENCE or (same and (idle or _near(judgement.weights, working.weights))):
                return best
            if rival is not None and np.array_equal(judgement.sound, rival.judgement.sound):
                return best
            working = rows.working
        assert best is not None
        return replace(best, converged=False)

    def first_rows(self, start: Start, eligible: Sequence[int]) -> Rows:
        """The best of three starts: the LAD group lasso, every row and curve, and the best half."""
        problem, ones = self.problem, np.ones(len(self.problem))
        terms = np.flatnonzero(start.kept).tolist() or eligible
        strangeness = self.flags.strangeness(terms)
        misses = np.abs(self.model.judge(start.linear, 0 * ones, ones, strangeness).standardised)
        # The lasso saw the median in place of an unusual curve, so says little of that row.
        lasso = self._from((misses < BULK) | (strangeness > 0), terms)
        best = max(lasso, self._from(ones, eligible, lasso), key=lambda rows: rows.judgement.score)
        trimmed = self._from_best_half(best if best.fit.prior.terms else lasso)
        return trimmed if trimmed and trimmed.judgement.score > best.judgement.score else best

    def _from(self, rows: Floats | Bools, terms: Sequence[int], rival: Rows | None = None) -> Rows:
        """Isolated curves begin with next to no weight, so that they cannot vouch for each other."""
        problem = self.problem
        weights = rows / np.maximum(2 * self.flags.strangeness(terms) / EVEN_ODDS_AT, 1) ** 8
        weights[problem.protected] = 1
        prior = Prior.shared(problem.blocks, terms, FIRST_SHAPE)
        return self.settle(Working.initial(problem, np.maximum(weights, 1e-12 * rows)), prior, rival)

    def _from_best_half(self, rows: Rows) -> Rows | None:
        """None unless some half of the rows promises far smaller errors."""
        problem, member = self.problem, rows.fit.members[0]
        if not problem.is_gaussian:
            return None
        usual = self.flags.strangeness(member.prior.terms) < EVEN_ODDS_AT
        before = problem.y - rows.fit.held_out
        resid = trimmed_resid(member.posterior, np.flatnonzero(usual & (problem.weights > 0)), before)
        if resid is None:
            return None
        counts = problem.weights * usual
        spread = max(robust_sd(resid, counts), self.model.least_scale)
        if spread > PROMISING * robust_sd(before, counts):
            return None
        weights = 1.0 * (usual & (np.abs(resid) < 2.5 * spread) | problem.protected)
        return self.settle(Working.initial(problem, weights), member.prior, rows)

    def readmit(self, rows: Rows, prior: Prior) -> Average:
        """The fit with equal weights on the sound rows, and on faults that do them no harm."""
        problem, sound, working = self.problem, rows.judgement.sound, rows.working
        unusual = (self.flags.strangeness(prior.terms) > 0) & self.model.ordinary_response
        allowance = BENEFIT - rows.judgement.doubt.clip(0)
        likely = sound | (allowance > 0)
        allowance = np.where(unusual, np.maximum(allowance, HARMLESS), allowance) * ~sound
        sets = [sound, likely, likely | unusual, np.ones_like(sound)]
        distinct = list({each.tobytes(): each for each in sets}.values())
        fits = [fit(replace(working, weights=1.0 * each), [prior], tol=0.2) for each in distinct]
        counts = problem.weights * sound * (fits[0].variance < ALONE)
        losses = working.loss(np.array([each.held_out for each in fits]), counts)
        return fits[int(np.argmin(losses - distinct @ (allowance * problem.weights)))]

    def finish(self, rows: Rows, equal: Average, choice: Choice, reshape: bool = True) -> Average:
        """Discount the tails as far as that predicts better, and average over the priors."""
        working, judgement, prior = equal.working, rows.judgement, choice.prior
        least = judgement.weights[judgement.sound].min(initial=1)
        if least < 0.7:
            shaded = np.where(judgement.sound, judgement.weights, least) * working.weights
            soft = fit(replace(working, weights=shaded), [equal.members[0].prior], tol=0.2)
            counts = working.counts * (equal.variance < ALONE)
            share = votes(working.loss(np.array([equal.held_out, soft.held_out]), counts))
            if share[1] > 0.1:
                working = replace(working, weights=share @ [working.weights, shaded])
        return fit(
            reml.tune_ratio(working, prior), priors_around(working, prior) if reshape else [prior]
        )

    def run(self, start: Start, eligible: Sequence[int], progress: bool | None) -> Found:
        terms = np.flatnonzero(start.kept).tolist()
        with progress_bar("Fitting", 3, progress) as bar:
            rows = self._first_rows_of_some(start, eligible)
            bar.update()
            for turn in range(MOST_ROUNDS):
                prior = rows.fit.members[0].prior
                equal = self.readmit(rows, prior)
                working = reml.tune_ratio(equal.working.for_evidence, prior)
                choice = choose_curves(working, terms or eligible[:1], eligible)
                bar.update(turn == 0)
                terms = [j for j in choice.prior.terms if j not in choice.shared]
                # Other curves, or a far better prior for the same ones, see the rows otherwise.
                gain = working.posterior(prior).deviances.min() - choice.deviance
                same = choice.prior.terms == prior.terms
                if settled := same and (turn or gain < 0.3 * working.likelihood.freedom):
                    break
                again = self.settle(rows.working, choice.prior)
                settled = turn and again.judgement.score <= rows.judgement.score + 1
                settled |= np.array_equal(again.judgement.sound, rows.judgement.sound)
                rows = again
                if settled:
                    equal = self.readmit(rows, choice.prior)
                    break
            final = self.finish(rows, equal, choice)
        converged = settled and rows.converged and choice.converged and final.converged
        return Found(final, choice, self.judge(final), bool(converged))

    def _first_rows_of_some(self, start: Start, eligible: Sequence[int]) -> Rows:
        """A large sample's starts are tried on a part of it."""
        if len(self.problem) <= 2 * MOST_ROWS:
            return self.first_rows(start, eligible)
        some = thin(len(self.problem), MOST_ROWS)
        part = Search(RowModel(self.problem.take(some)), self.flags.take(some))
        found = part.first_rows(replace(start, linear=start.linear[some]), eligible)
        weights = np.zeros(len(self.problem))
        weights[some] = found.judgement.weights
        prior = found.fit.members[0].prior
        first = fit(Working.initial(self.problem, weights), [prior])
        return self.settle(Rows(first, self.judge(first)).working, prior)


def priors_around(working: Working, prior: Prior) -> list[Prior]:
    """The prior, and its blocks in the same proportions under every shape that the data allow."""
    if not prior.terms:
        return [prior]
    blocks = working.problem.blocks
    inside = [blocks[j] for j in prior.terms]

    def posterior(shape: Shape) -> reml.Spectrum:
        return working.posterior(prior.reshaped(blocks, shape))

    shapes = [
        *reml.climb(ladder(inside), posterior),
        *reml.climb(ladder(inside, SLOPED), posterior),
    ]
    own = [prior] if len(prior.terms) > 1 else []
    return own + [prior.reshaped(blocks, shape) for shape, _ in shapes]


def _near(weights: Floats, others: Floats) -> bool:
    return bool(np.mean(np.abs(weights - others)) < 0.05)
