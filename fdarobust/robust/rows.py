"""Judging the rows under one prior: first the responses, and then the flagged predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import median
from fdarobust._typing import Bools, Floats
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.robust.flags import Flags
from fdarobust.robust.held_out import Refits
from fdarobust.robust.randomness import Place, find_pattern
from fdarobust.robust.regret import FlaggedRows
from fdarobust.robust.responses import Mixture, find_bad_responses, fit_mixture
from fdarobust.tuning import TUNING

# Robust standard deviations beyond which reports and plots call a residual unusual.
BULK = 3.5


@dataclass(frozen=True)
class Misfit:
    """Rows that the model misses badly, but that stay because they gather in one ``place``."""

    place: Place
    rows: Bools


@dataclass(frozen=True)
class Verdicts:
    """What is to be done with each row.

    Attributes
    ----------
    working : Working
        The problem with a weight of 1 on each row that stays, and of 0 on the others.
    discounts : (n,)
        Further weights, under 1 in a heavy tail.
    bad_responses, bad_curves : (n,)
        The unflagged rows that are set aside, and the flagged ones that go for their predictors.
    doubted : (n,)
        Flagged rows that are more likely bad than not, whether or not they stay.
    """

    working: Working
    discounts: Floats
    bad_responses: Bools
    bad_curves: Bools
    doubted: Bools
    misfit: Misfit | None = None
    converged: bool = True

    @classmethod
    def keeping_all(cls, working: Working) -> Verdicts:
        count = len(working.weights)
        return cls(working, np.ones(count), *np.zeros((3, count), dtype=bool))

    @property
    def kept(self) -> Bools:
        return self.working.counts > 0

    @property
    def discounted(self) -> Working:
        return self.working.reweighted(self.working.weights * self.discounts)


def judge_rows(working: Working, prior: Prior, flags: Flags, starts: Sequence[Bools]) -> Verdicts:
    """Decide on every row. Each of ``starts`` is a first guess at the bad responses."""
    problem, refits = working.problem, Refits(working, prior)
    if problem.protected[problem.weights > 0].all():
        return Verdicts.keeping_all(refits.on(problem.weights > 0).fit.working)
    flagged = _flagged(working, prior, flags)
    judged = (problem.weights > 0) & ~flagged

    mixture = find_bad_responses(refits, judged, starts)
    mixture, misfit = _keep_patterned_misses(refits, judged, mixture, flags)
    core = judged & ~mixture.faults
    kept, bad_curves, doubted = core, np.zeros_like(core), np.zeros_like(core)
    if flagged.any():
        measures = flags.worst_outlyingness(prior.terms), flags.strangeness(prior.terms)
        decision = FlaggedRows(refits, core, flagged, *measures, mixture.faults)
        kept, bad_curves = core | decision.kept, decision.candidates & ~decision.kept
        doubted = flagged & (decision.probability_real < 0.5)

    discounts = np.ones(len(problem))
    if misfit is None and mixture.discounts is not None:
        proposed = np.where(core & ~problem.protected, mixture.discounts, 1.0)
        if find_pattern(1 - proposed, core, mixture.held_out, mixture.held_out, flags) is None:
            discounts = proposed
    working = refits.on(kept).fit.working
    return Verdicts(
        working, discounts, mixture.faults, bad_curves, doubted, misfit, mixture.converged
    )


def _flagged(working: Working, prior: Prior, flags: Flags) -> Bools:
    """The rows with an unusual value of a predictor in the model.

    The others must be able to carry a fit, so they are at least half, and their responses vary.
    """
    problem = working.problem
    flagged = flags.most_outlying(prior.terms, problem.weights) & ~problem.protected
    others = problem.y[(problem.weights > 0) & ~flagged]
    return flagged & (len(others) > 2 and np.ptp(others) > 0)


def _keep_patterned_misses(
    refits: Refits, judged: Bools, mixture: Mixture, flags: Flags
) -> tuple[Mixture, Misfit | None]:
    """Raise the cut for as long as the rows beyond it are not spread at random."""
    accused, first_place = mixture.faults, None
    while np.count_nonzero(mixture.faults) > 1:
        sizes = np.abs(mixture.standardised)
        size = max(float(median(sizes[mixture.faults])) / TUNING.unusual_beyond, 1)
        fits = mixture.held_out, refits.on(judged)
        place = find_pattern(1.0 * mixture.faults, judged, *fits, flags, size)
        if place is None:
            break
        first_place = first_place or place
        faults = mixture.faults & (sizes > TUNING.widening * sizes[mixture.faults].min())
        again = fit_mixture(refits.on(judged & ~faults), judged, faults)
        mixture = replace(again, faults=again.faults & faults, converged=mixture.converged)
    if first_place is None or np.array_equal(accused, mixture.faults):
        return mixture, None
    return mixture, Misfit(first_place, accused & ~mixture.faults)
