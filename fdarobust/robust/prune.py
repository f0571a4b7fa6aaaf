"""Step 4 of the default fit: keep the curves that the marginal likelihood supports."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.fitting.problem import Problem
from fdarobust.mixed.reml import evidence
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.refit import Refit

BASE_EVIDENCE = 4.0
MOST_ADDED = 3


def evidence_needed(problem: Problem) -> float:
    """The rise in deviance that dropping a curve must cause, for it to stay."""
    return BASE_EVIDENCE + 2 * float(np.log(max(int(np.count_nonzero(problem.penalty_weights)), 1)))


def prune(refit: Refit, needed: float, record: Floats) -> Refit:
    """Drop the weakest curves in turn. ``record`` gets the evidence for each that was weighed."""
    while True:
        deviance, rises = evidence(refit.regression, refit.prior)
        record[refit.terms] = rises
        rises = np.where(refit.problem.penalty_weights[refit.terms] > 0, rises, np.inf)
        if not len(rises) or rises.min() > 4 * needed:
            return refit
        order = np.argsort(rises)
        # Curves that the prior has all but removed go together; others may cover for each other.
        leaving = order[: max(1, int((np.cumsum(np.maximum(rises[order], 0)) < needed / 2).sum()))]
        smaller = refit.with_terms(np.delete(refit.terms, leaving))
        rise = evidence(smaller.regression, smaller.prior)[0] - deviance
        if len(leaving) == 1:
            record[refit.terms[leaving]] = rise = min(rise, rises.min())
            if rise >= needed:
                return refit
        elif rise >= needed:
            smaller = refit.with_terms(np.delete(refit.terms, order[0]))
        refit = smaller


def overlooked(refit: Refit, eligible: Bools, needed: float) -> Ints:
    """Curves outside the model that explain much of what it leaves over."""
    regression, problem = refit.regression, refit.problem
    outside = np.setdiff1d(np.flatnonzero(eligible), refit.terms)
    if not len(outside):
        return outside
    coef = Posterior(regression, refit.prior.variances).coef()
    resid = regression.resid(coef)
    weights = regression.precision
    total = max(float(weights @ resid**2), 1e-30)
    multiples = np.geomspace(0.1, 1e6, 15)[:, None] / weights.sum()
    gains = np.zeros(len(outside))
    for k, j in enumerate(outside):
        block = (
            problem.columns[j]
            * ~refit.flags.terms[:, [j]]
            / np.sqrt(1 + 1e-5 * problem.roughness[j])
        )
        block = block - weights @ block / weights.sum()
        strength, axes = np.linalg.eigh((block.T * weights) @ block)
        moments = (weights * resid) @ block @ axes
        signal = multiples * np.maximum(strength, 0)
        left = np.maximum(1 - (multiples / (1 + signal)) @ moments**2 / total, 1e-12)
        gains[k] = np.max(-regression.freedom * np.log(left) - np.log1p(signal).sum(axis=1))
    best = np.argsort(-gains)[:MOST_ADDED]
    return outside[best[gains[best] > needed / 2]]
