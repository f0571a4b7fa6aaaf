"""The further error in a Cox model's coefficients that comes from estimating its baseline hazard.

A mixed model takes the baseline as known. The partial likelihood holds less information, most of
all about the overall size of the effects, for which a steeper baseline can stand in.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.working import Working

# Directions whose variance grows by less than this share are left out, and so are any past the
# strongest few that the scalar columns do not need.
LEAST_GROWTH, MOST_DIRECTIONS = 1e-9, 30
LEAST_INFORMATION = 1e-10


@dataclass(frozen=True)
class BaselineErrors:
    """Roots of the further covariance, which share their r columns.

    Attributes
    ----------
    scalars : (q, r)
    blocks : (w, r)
        For the prior's coefficients, stacked.
    scalar_centre, block_centre : (q,), (w,)
        The columns of the average row, whose hazard ratio is 1 without error.
    """

    scalars: Floats
    blocks: Floats
    scalar_centre: Floats
    block_centre: Floats

    def of(self, scalars: Floats, columns: Floats) -> Floats:
        """Return a root of the further covariance of these combinations of the coefficients."""
        return scalars @ self.scalars + columns @ self.blocks

    def centred(self, scalars: Floats, columns: Floats) -> tuple[Floats, Floats]:
        return scalars - self.scalar_centre, columns - self.block_centre


def measure_baseline_errors(working: Working, posterior: Posterior) -> BaselineErrors | None:
    """Return None if the family has no baseline."""
    regression, count = posterior.regression, working.problem.unpenalised.shape[1]
    if not working.problem.family.has_baseline:
        return None
    # In these columns' coefficients the mixed model's errors are independent, of variance 1.
    # The first is the intercept, of which the partial likelihood knows nothing.
    columns = posterior.hat_root()[:, 1:] / np.sqrt(working.precision + 1e-300)[:, None]
    of_prior = 1 / (1 + posterior.strength)
    information = working.problem.risk_sets(working.linear, working.counts).information(columns)
    information += np.diag(np.append(np.zeros(count - 1), of_prior))
    left, axes = np.linalg.eigh(information)
    growth = 1 / np.maximum(left, LEAST_INFORMATION) - 1
    kept = np.flatnonzero(growth > LEAST_GROWTH)[: count + MOST_DIRECTIONS]
    root = np.pad(axes[:, kept] * np.sqrt(growth[kept]), [(1, 0), (0, 0)])

    blocks = posterior.root[:, None] * (posterior.axes * np.sqrt(of_prior)) @ root[count:]
    scalars = regression.scalar_root @ (root[:count] - regression.on_scalars[:, :-1] @ blocks)
    share = working.counts / working.counts.sum()
    block_centre = np.concatenate([np.zeros(0), *(share @ block for block in regression.blocks)])
    return BaselineErrors(scalars, blocks, share @ regression.scalars, block_centre)
