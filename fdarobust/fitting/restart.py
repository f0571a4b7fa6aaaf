"""Other starts for the refit, for damage that can tilt a LAD fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import quantile, robust_sd
from fdarobust._typing import Floats
from fdarobust.fitting.refit import Refit, reweight, start_refit
from fdarobust.fitting.ridge import Posterior
from fdarobust.fitting.tails import shortest_half

CONCENTRATION_STEPS = 3
CORE_SHARE = 0.55
WORTH_A_TRIAL = 0.7
FAR_SMALLER = 0.6


def restart(refit: Refit, guess: int) -> Refit:
    """Trimmed least squares from two starts, each adopted only if its errors are far smaller.

    The most central curves escape bad curves too mild for the screen, and the tightest half of
    the residuals escapes a large share of responses shifted one way. An empty model tries the
    curve ``guess``.
    """
    problem, counts = refit.problem, refit.problem.weights
    model = refit if len(refit.terms) else refit.with_terms(np.array([guess]))
    middle = np.mean(shortest_half(refit.resid, counts))
    starts = [model.flags.worst(model.terms)]
    if abs(middle) > refit.tails.sd / 3 or not len(refit.terms):
        starts.append(np.where(model.doubted, np.inf, np.abs(refit.resid - middle)))
    for distance in starts:
        resid = _concentrate(model, distance)
        if robust_sd(resid, counts) < WORTH_A_TRIAL * robust_sd(refit.resid, counts):
            trial = reweight(start_refit(problem, model.flags, model.terms, resid), 3)
            if trial.tails.sd < FAR_SMALLER * refit.tails.sd:
                refit = trial
    return refit


def _concentrate(trial: Refit, distance: Floats) -> Floats:
    """Fit the nearest rows, then those that the fit predicts best; return held-out residuals."""
    problem = trial.problem
    trial = replace(trial, doubted=np.zeros_like(trial.doubted))
    for step in range(CONCENTRATION_STEPS):
        trial = replace(
            trial, weights=1.0 * (distance <= quantile(distance, CORE_SHARE, problem.weights))
        )
        trial = trial.tuned(3) if step == 1 else trial
        posterior = Posterior(trial.regression, trial.prior.variances)
        resid = posterior.held_out(np.ones(1), problem.subjects)[0][0]
        distance = np.abs(resid)
    return resid
