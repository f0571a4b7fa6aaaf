"""The average of the fits under several priors and all their multiples.

The marginal likelihood alone smooths too much where the model is only roughly true, and the
held-out loss alone is erratic, so each fit is weighed by a blend of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.reml import HOPELESS
from fdarobust.mixed.working import Working
from fdarobust.problem import Coefficients
from fdarobust.tuning import TUNING

# A row whose held-out variance is larger than this is the only one of its kind.
ALONE = 1e5
# With more rows than this the likeliest fit is all that counts, and the others are not scored.
AMPLE_ROWS = 3000
MOST_SCORING_STEPS = 25
# Near the optimum, a prior with a smaller share of the votes is left out of further steps.
NO_SAY = 0.02


def votes(deviances: Floats) -> Floats:
    weights = np.exp((deviances.min() - deviances) / (2 * TUNING.temperature))
    return weights / weights.sum()


@dataclass(frozen=True)
class Member:
    """One prior's part in an average: the ``votes`` for each of some ``multiples`` of it."""

    prior: Prior
    posterior: Posterior
    multiples: Floats
    votes: Floats

    @cached_property
    def gain(self) -> Floats:
        """The posterior's gains, summed by the votes."""
        return self.votes @ self.posterior.gains(self.multiples)

    @property
    def share(self) -> float:
        return float(self.votes.sum())


@dataclass(frozen=True)
class Average:
    """A fit of ``working``.

    Attributes
    ----------
    held_out, variance : (n,)
        Each row's linear predictor without its subject, and that one's variance over the errors'.
    prior : Prior
        The even one with most votes.
    score : float
        That one's blend of the marginal and the held-out deviance.
    """

    working: Working
    members: list[Member]
    held_out: Floats
    variance: Floats
    prior: Prior
    score: float
    converged: bool = True

    @property
    def influential_priors(self) -> list[Prior]:
        """Those with enough votes to matter in a further scoring step, and the best even one."""
        even = (member for member in self.members if member.prior.window is None)
        best = max(even, key=lambda member: member.share)
        return [member.prior for member in self.members if member.share > NO_SAY or member is best]

    @property
    def even_priors(self) -> list[Prior]:
        return [member.prior for member in self.members if member.prior.window is None]

    @cached_property
    def coefficients(self) -> Coefficients:
        problem = self.working.problem
        blocks: list[Floats] = [np.zeros(block.columns.shape[1]) for block in problem.blocks]
        for member in self.members:
            for j, coef in member.prior.split(member.posterior.coef(member.gain)).items():
                blocks[j][: len(coef)] += coef
        of_blocks = Coefficients(np.zeros(problem.scalars.shape[1]), blocks)
        null = self.working.regression(Prior({}))
        left = replace(null, y=null.y - of_blocks.predict(problem.scalars, problem.columns))
        ends = np.cumsum([problem.scalars.shape[1], *problem.n_free])
        scalars, *free = np.split(left.scalar_coefficients(np.zeros(0)), ends[:-1])
        for coef, unpenalised in zip(blocks, free, strict=True):
            coef[: len(unpenalised)] += unpenalised
        return Coefficients(scalars, blocks)

    @cached_property
    def freedom(self) -> Floats:
        """Effective degrees of freedom of each block."""
        freedom = self.working.problem.n_free.astype(float)
        for member in self.members:
            for j, each in member.prior.split(member.posterior.freedom(member.gain)).items():
                freedom[j] += each.sum()
        return freedom

    @cached_property
    def posterior(self) -> Posterior:
        """Under the leading prior."""
        return self.working.posterior(self.prior)

    @property
    def error_variance(self) -> float:
        """Of a row of weight 1."""
        return self.working.likelihood.variance(float(self.posterior.misfit()[0]))

    @cached_property
    def population(self) -> Floats:
        """The fitted linear predictor, with the offset."""
        problem = self.working.problem
        linear = self.coefficients.predict(problem.scalars, problem.columns)
        return linear if problem.offset is None else linear + problem.offset

    @cached_property
    def subject_effects(self) -> Floats | None:
        shared = self.working.intercepts
        if shared is None or not self.working.problem.has_subject_effects:
            return None
        return shared.effects(self.working.response - self.population)

    @property
    def linear(self) -> Floats:
        """With the subjects' effects too."""
        if self.subject_effects is None:
            return self.population
        return self.population + self.subject_effects[self.working.problem.clusters]

    def held_out_or_nan(self, fitted: Bools) -> Floats:
        """The held-out predictions, with NaN for a ``fitted`` row that no other row predicts."""
        return np.where((self.variance > ALONE) & fitted, np.nan, self.held_out)


def average(working: Working, priors: Sequence[Prior]) -> Average:
    """Weigh every multiple of every prior. At least one of the priors must be even."""
    return average_of(working, [(prior, working.posterior(prior)) for prior in priors])


def average_of(working: Working, fits: Sequence[tuple[Prior, Posterior]]) -> Average:
    """The same from priors with their posteriors."""
    n = len(working.weights)
    least_even = min(each.deviances.min() for prior, each in fits if prior.window is None)
    least = min(_deviances(*each).min() for each in fits)
    # Only fits that could win some votes are worth their held-out residuals.
    margin = HOPELESS + 0.3 * n if n <= AMPLE_ROWS else 0
    scored, scores, counts = [], [], None
    for prior, posterior in fits:
        deviances = _deviances(prior, posterior)
        plausible = deviances <= (least_even if prior.window is None else least) + margin
        if not plausible.any():
            continue
        multiples = posterior.multiples[plausible]
        resid, variance = posterior.held_out(multiples)
        if counts is None:
            counts = working.counts * (variance[0] < ALONE)
        loss = working.loss(working.response - resid, counts) + _cost(prior)
        scored.append((prior, posterior, multiples, resid, variance))
        marginal = TUNING.marginal_share_for_labels if working.problem.family.has_classes else 0.5
        scores.append(marginal * deviances[plausible] + (1 - marginal) * loss)
    shares = np.split(votes(np.concatenate(scores)), np.cumsum([len(each) for each in scores])[:-1])

    members, held_out, mean_variance = [], working.response.copy(), np.zeros(n)
    for (prior, posterior, multiples, resid, variance), share in zip(scored, shares, strict=True):
        members.append(Member(prior, posterior, multiples, share))
        held_out -= share @ resid
        mean_variance += share @ variance
    even = [k for k, member in enumerate(members) if member.prior.window is None]
    best = min(even, key=lambda k: scores[k].min())
    leader = members[best].prior.scaled(members[best].multiples[scores[best].argmin()])
    return Average(working, members, held_out, mean_variance, leader, float(scores[best].min()))


def _cost(prior: Prior) -> float:
    return 0.0 if prior.window is None else prior.window.cost


def _deviances(prior: Prior, posterior: Posterior) -> Floats:
    return posterior.deviances + _cost(prior)


def blend(first: Average, second: Average, share: float) -> Average:
    """Two fits of the same working problem, with this share for the first, whose prior leads."""
    shares = ((first, share), (second, 1 - share))
    return replace(
        first,
        members=[replace(m, votes=m.votes * part) for each, part in shares for m in each.members],
        held_out=share * first.held_out + (1 - share) * second.held_out,
    )


def fit(working: Working, priors: Sequence[Prior], tol: float = 0.05) -> Average:
    """`average`, repeated until the linear predictor moves by under ``tol`` standard errors."""
    if working.problem.family.has_additive_errors:
        return average(working, priors)
    for step in range(MOST_SCORING_STEPS):
        found = average(working, priors)
        move = found.linear - working.linear
        if working.precision @ move**2 < tol**2 * working.problem.weights.sum() * (1 + step):
            return found
        # A linearised model is not to be trusted far, and shorter steps end any swinging.
        linear = working.linear + move.clip(-3, 3) * min(1, 4 / (step + 1))
        working = replace(working, linear=linear)
        if np.abs(move).mean() < 0.5:
            priors = found.influential_priors
    return replace(found, converged=False)
