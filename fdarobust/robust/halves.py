"""A start from the best half of the rows, for damage that can tilt a LAD fit.

A cluster of bad curves too mild for the screen, or a large share of responses shifted one way,
can be escaped from a half of the sample that happens to lack them. Many halves are tried at once
by trimmed least squares, on a fit's leading directions.
"""

from __future__ import annotations

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Floats, Ints
from fdarobust.mixed.posterior import Posterior

MOST_ROWS = 400
MOST_DIRECTIONS = 20
SPLITTING_DIRECTIONS = 4
CONCENTRATION_STEPS = 5
CORE_SHARE = 0.55
# A tilted fit has large errors, so its prior is too tight for the truth.
LEAST_SIGNAL = 1e5


def trimmed_resid(posterior: Posterior, rows: Ints, resid: Floats) -> Floats | None:
    """Held-out residuals from the best trimmed fit to ``rows``; None if they are too few.

    ``resid`` are those of the fit that may be tilted.
    """
    regression, rows = posterior.regression, rows[thin(len(rows), MOST_ROWS)]
    n_scalars, core = regression.scalars.shape[1], int(CORE_SHARE * len(rows))
    count = min(MOST_DIRECTIONS, core // 2 - n_scalars, len(posterior.strength))
    if count < 1:
        return None
    multiple = max(LEAST_SIGNAL / posterior.strength[-1], 30 * posterior.likeliest)
    scores = posterior.leading_scores(count) * multiple**0.5
    features = np.hstack([regression.scalar_scores, scores])
    x, y = features[rows], regression.y[rows]
    penalty = np.diag(np.r_[np.full(n_scalars, 1e-8), np.ones(count)] + 1e-12 * np.vecdot(x.T, x.T))

    distances = _first_distances(scores[rows], resid[rows], y)
    for _ in range(CONCENTRATION_STEPS):
        inside = distances <= np.partition(distances, core, axis=1)[:, [core]]
        weighted = x.T * inside[:, None, :]
        inverse = np.linalg.inv(weighted @ x + penalty)
        coef = (inverse @ (weighted @ y)[:, :, None])[:, :, 0]
        held_out = (y - coef @ x.T) / np.maximum(1 - inside * np.vecdot(x @ inverse, x), 1e-6)
        distances = np.abs(held_out)
        # Only the better half of the starts goes on.
        order = np.argsort((np.partition(distances, core, axis=1)[:, :core] ** 2).sum(axis=1))
        distances = distances[order[: max(len(order) // 2, 2)]]
    found = regression.y - features @ coef[order[0]]
    found[rows] = held_out[order[0]]
    return found


def _first_distances(scores: Floats, resid: Floats, y: Floats) -> Floats:
    """Orders of the rows to start from, a row for each.

    They are by residual, and to either side along the leading directions and along those in which
    the fit is most sensitive to single rows (Pena and Yohai's components).
    """
    white = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-300)
    pulls = white * resid[:, None]
    sensitive = white @ np.linalg.eigh(pulls.T @ pulls)[1][:, -SPLITTING_DIRECTIONS:]
    sides = np.vstack([white[:, :SPLITTING_DIRECTIONS].T, sensitive.T, resid, y - resid])
    return np.vstack([np.abs(resid), sides, -sides])
