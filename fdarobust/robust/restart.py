"""Another start for the refit, for damage that can tilt a LAD fit.

A cluster of bad curves too mild for the screen, or a large share of responses shifted one way,
can be escaped from a half of the sample that happens to lack them. Many halves are tried at once
by trimmed least squares, on the fit's leading directions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import robust_sd, thin
from fdarobust._typing import Floats, Ints
from fdarobust.fitting.tails import shortest_half
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.refit import Refit
from fdarobust.robust.reweight import reweight, start_refit

MOST_ROWS = 600
MOST_DIRECTIONS = 20
SPLITTING_DIRECTIONS = 4
CONCENTRATION_STEPS = 6
CORE_SHARE = 0.55
# A tilted fit has large errors, so its prior is too tight for the truth.
LOOSER = 30.0
FAR_SMALLER = 0.6
# The trimmed fit is cruder than the refit that would follow it, by up to this factor.
WORTH_A_TRIAL = 1.8


def restart(refit: Refit, guesses: Ints) -> Refit:
    """The refit from the best half, if it errs far less. An empty model tries ``guesses``."""
    problem, counts = refit.problem, refit.problem.weights
    model = refit if len(refit.terms) else refit.with_terms(guesses)
    resid = _trimmed_resid(model)
    # Small samples have tight halves by chance.
    margin = FAR_SMALLER * len(problem) / (len(problem) + 30)
    if resid is None or robust_sd(resid, counts) > WORTH_A_TRIAL * margin * robust_sd(
        refit.resid, counts
    ):
        return refit
    trial = reweight(start_refit(problem, model.flags, model.terms, resid), 3)
    return trial if trial.tails.sd < margin * refit.tails.sd else refit


def _trimmed_resid(model: Refit) -> Floats | None:
    """Held-out residuals from the best of the trimmed fits; None if there are too few rows."""
    rows = np.flatnonzero(~model.doubted)
    rows = rows[thin(len(rows), MOST_ROWS)]
    n_scalars, core = model.problem.scalars.shape[1], int(CORE_SHARE * len(rows))
    count = min(MOST_DIRECTIONS, core // 2 - n_scalars)
    if count < 1:
        return None
    loose = replace(model.prior, ridge=np.minimum(model.prior.ridge, 1e-2))
    regression = model.regression
    posterior = Posterior(regression, LOOSER * loose.variances)
    directions = posterior.root[:, None] * posterior.axes[:, ::-1][:, :count]
    scores = np.vstack(
        [regression.adjusted(part)[:, :-1] @ directions for part in regression.chunks]
    )
    features = np.hstack([regression.scalar_scores, scores])
    penalty = np.diag(np.r_[np.full(n_scalars, 1e-8), np.ones(scores.shape[1])])

    x, y = features[rows], model.problem.y[rows]
    distances = _first_distances(
        scores[rows], model.resid[rows], y, model.flags.worst(model.terms)[rows]
    )
    for _ in range(CONCENTRATION_STEPS):
        inside = distances <= np.partition(distances, core, axis=1)[:, [core]]
        weighted = x.T * inside[:, None, :]
        inverse = np.linalg.inv(weighted @ x + penalty + 1e-12 * np.diag(np.vecdot(x.T, x.T)))
        coef = (inverse @ (weighted @ y)[:, :, None])[:, :, 0]
        left = np.maximum(1 - inside * np.vecdot(x @ inverse, x), 1e-6)
        held_out = (y - coef @ x.T) / left
        distances = np.abs(held_out)
    best = np.argmin((np.sort(distances, axis=1)[:, :core] ** 2).sum(axis=1))
    resid = model.problem.y - features @ coef[best]
    resid[rows] = held_out[best]
    return resid


def _first_distances(scores: Floats, resid: Floats, y: Floats, outlyingness: Floats) -> Floats:
    """Orders of the rows to start from, a row for each.

    They are by outlyingness, by residual, and to either side along the leading directions and
    along those in which the fit is most sensitive to single rows (Pena and Yohai's components).
    """
    white = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    pulls = white * resid[:, None]
    sensitive = white @ np.linalg.eigh(pulls.T @ pulls)[1][:, -SPLITTING_DIRECTIONS:]
    sides = np.vstack([white[:, :SPLITTING_DIRECTIONS].T, sensitive.T, resid, y - resid])
    middle = np.mean(shortest_half(resid, np.ones(len(resid))))
    return np.vstack([outlyingness, np.abs(resid - middle), sides, -sides])
