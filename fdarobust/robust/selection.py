"""The model of the curves: each is idle, or has a prior scale that must pay its way.

A scale stays if it lowers the marginal deviance by `evidence_needed`. The curves that have no scale
of their own may share one, which is how many modest effects are kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.mixed import reml
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class Choice:
    """The curves kept, with their prior.

    Attributes
    ----------
    evidence : (G,)
        By how much the deviance is lower with each curve; NaN for one that was not weighed.
    shared : list of int
        The curves that stay on their joint evidence, which ``evidence`` then holds.
    """

    prior: Prior
    deviance: float
    evidence: Floats
    shared: list[int]
    converged: bool
    is_provisional: bool = False

    @property
    def own_scales(self) -> list[int]:
        return [j for j in self.prior.terms if j not in self.shared]


def evidence_needed(problem: Problem) -> float:
    """The fall in deviance that pays for one scale."""
    candidates = np.count_nonzero(problem.penalty_weights) or 1
    return TUNING.parameter_cost + 2 * float(np.log(candidates))


def choose_curves(working: Working, first: Sequence[int], eligible: Sequence[int]) -> Choice:
    """Search from the curves ``first``, by dropping and adding those that are ``eligible``."""
    prior = reml.shared_prior(working, first)[0]
    if list(first) == list(eligible) and len(first) <= 1:
        return prune(working, prior, evidence_needed(working.problem))
    return refine(working, prior, eligible)


def refine(working: Working, prior: Prior, eligible: Sequence[int]) -> Choice:
    """The same from a prior."""
    needed = evidence_needed(working.problem)
    choice = prune(working, prior, needed)
    tried: set[int] = set()
    while outside := [j for j in eligible if j not in choice.prior.terms]:
        found = reml.additions(working, choice.prior, outside)
        choice.evidence[outside] = [gain for _, gain in found.values()]
        # The others' scales will shift to suit a newcomer, so its gain may yet grow.
        joining = {j: v for j, (v, gain) in found.items() if gain > needed - 2 and j not in tried}
        if not joining:
            break
        tried.update(joining)
        choice = prune(working, choice.prior.joined(Prior(joining)), needed, choice.evidence)
    return _with_the_rest(working, choice, outside, needed) if len(outside) > 1 else choice


def prune(working: Working, prior: Prior, needed: float, record: Floats | None = None) -> Choice:
    """Drop the weakest curves in turn, tuning the others' scales each time."""
    droppable = working.problem.penalty_weights > 0
    record = np.full(len(droppable), np.nan) if record is None else record

    def weigh(prior: Prior, tune: bool = True) -> tuple[Choice, Floats]:
        prior, settled = reml.tune_scales(working, prior) if tune else (prior, True)
        deviance, rises = reml.evidence(working, prior)
        return Choice(prior, deviance, record, [], settled), rises

    choice, rises = weigh(prior, len(prior.terms) > 1)
    while True:
        terms = np.array(choice.prior.terms, dtype=int)
        record[terms] = rises
        rises = np.where(droppable[terms], rises, np.inf)
        if not len(rises) or rises.min() > 4 * needed:
            return choice
        order = np.argsort(rises)
        # Curves that the prior has all but removed go together; others may cover for each other.
        faint = int((np.cumsum(np.maximum(rises[order], 0)) < needed / 2).sum())
        smaller = weigh(choice.prior.without(terms[order[: max(faint, 1)]]))
        rise = smaller[0].deviance - choice.deviance
        if faint <= 1:
            record[terms[order[0]]] = rise = min(rise, rises.min())
            if rise >= needed:
                return choice
        elif rise >= needed:
            smaller = weigh(choice.prior.without(terms[order[:1]]))
        choice, rises = smaller


def _with_the_rest(working: Working, choice: Choice, rest: list[int], needed: float) -> Choice:
    """Add the ``rest`` of the curves under one shared scale, if that lowers the criterion."""
    own = choice.prior
    together, deviance = reml.shared_prior(working, [*own.terms, *rest])
    if own.terms:
        apart, settled = reml.tune_scales(working, together.joined(own), tied=rest)
        deviance_apart = reml.evidence(working, apart, each=False)[0]
        if deviance_apart + needed < min(choice.deviance, deviance):
            choice.evidence[rest] = choice.deviance - deviance_apart
            return Choice(apart, deviance_apart, choice.evidence, rest, settled)
    # Curves that carry the same information may do as well all under one scale.
    joint_evidence = reml.evidence(working, Prior({}))[0] - deviance
    # The choice had the advantage of being the best of all the sets of its size.
    selection_bias = 2 * np.log(special.comb(len(together.terms), len(rest)))
    if joint_evidence > needed and deviance < choice.deviance + selection_bias:
        choice.evidence[together.terms] = joint_evidence
        return Choice(together, deviance, choice.evidence, together.terms, choice.converged)
    return choice
