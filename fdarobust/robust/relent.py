"""Giving weight back to rows whose large residuals come from a bend in the truth.

A robust fit hugs the middle of a slightly curved relation and disowns its ends. Such rows
predict each other, which faults do not, so held-out error tells the two apart.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.refit import Refit
from fdarobust.robust.reweight import SUPPORT, remeasure

MULTIPLES = np.geomspace(0.1, 1e5, 7)
# Only rows that miss by less than this many spreads of the response, with curves short of gross;
# and if faults among those spoil the test, only those with nearly ordinary curves.
MISSES_WITHIN = 2.0
OUTLYING_WITHIN = (15.0, 5.0)
# The share of their error that the rows must explain in each other, beyond a common shift.
EXPLAINED = 0.15
READMITTED_WEIGHT = 0.3


def relent(refit: Refit) -> Refit:
    return _soften_tails(_readmit(refit))


def _readmit(refit: Refit) -> Refit:
    misses, worst = np.abs(refit.resid), refit.flags.worst(refit.terms)
    near = (refit.weights == 0) & (misses < np.minimum(np.abs(refit.problem.y), MISSES_WITHIN))
    tried = 0
    for limit in OUTLYING_WITHIN:
        hopeful = near & (worst < limit)
        if 2 <= hopeful.sum() != tried:
            tried = hopeful.sum()
            trusting = replace(refit, doubted=refit.doubted & ~hopeful)
            if _predict_each_other(trusting, hopeful):
                weights = np.where(hopeful, READMITTED_WEIGHT, refit.weights)
                return remeasure(replace(trusting, weights=weights).tuned())
    return refit


def _predict_each_other(refit: Refit, hopeful: Bools) -> bool:
    counts = refit.problem.weights
    judged = hopeful | ((refit.weights > 0) & ~refit.doubted)
    after, error = _held_out(replace(refit, weights=np.where(judged, 1.0, refit.weights)), judged)
    left = (counts * hopeful) @ np.abs(after) / ((counts * hopeful) @ np.abs(refit.resid))
    by_shifting = 2 * counts[hopeful].sum() / counts.sum()
    return left < 1 - EXPLAINED - by_shifting and error < _held_out(refit, judged)[1]


def _soften_tails(refit: Refit) -> Refit:
    """Mix the t weights with equal ones, by the held-out squared error of each."""
    judged = (refit.weights > 0) & ~refit.doubted
    if refit.weights[judged].min(initial=1) > 0.8:
        return refit
    equal = replace(refit, weights=np.where(judged, 1.0, refit.weights))
    vote = special.expit((_held_out(refit, judged)[1] - _held_out(equal, judged)[1]) / 4)
    return replace(refit, weights=vote * equal.weights + (1 - vote) * refit.weights).tuned()


def _held_out(refit: Refit, rows: Bools) -> tuple[Floats, float]:
    """Residuals at the amount of smoothing that suits ``rows`` best, and their deviance."""
    posterior = Posterior(refit.regression, refit.prior.variances)
    resid = posterior.held_out(MULTIPLES, refit.problem.subjects)[0]
    counts = refit.problem.weights * (rows & (refit.spread**2 < SUPPORT))
    errors = resid**2 @ counts
    return resid[errors.argmin()], float(counts.sum() * np.log(errors.min() + 1e-30))
