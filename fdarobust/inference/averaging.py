"""The fits that the default method averaged, for ``plot_cv``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.mixed.average import ALONE


@dataclass(frozen=True)
class Averaging:
    """One entry for each size of each prior, and a last one for their average.

    Attributes
    ----------
    prior : (s,)
        Which prior the entry belongs to; -1 for the average.
    freedom : (s,)
        The effective degrees of freedom of the penalised terms.
    deviance : (s,)
        The mean held-out deviance of the rows kept, in the user's units.
    share : (s,)
        The entry's weight in the average.
    """

    prior: Ints
    freedom: Floats
    deviance: Floats
    share: Floats


def describe_averaging(estimate: Estimate) -> Averaging | None:
    """Return None for a method whose estimate is no average."""
    if not estimate.is_mixed_model:
        return None
    mixed = estimate.mixed
    working, problem = mixed.working, mixed.working.problem
    counts = working.counts * (mixed.variance < ALONE)
    rows = counts > 0

    def mean_deviance(linear: Floats) -> Floats:
        deviances = problem.family.deviance(problem.y[rows], linear[:, rows])
        return deviances @ counts[rows] / (counts.sum() or np.nan) * problem.units.y_scale**2

    entries = []
    for k, member in enumerate(mixed.members):
        posterior, multiples = member.posterior, member.multiples
        freedom = posterior.gains(multiples) @ posterior.strength
        deviance = mean_deviance(working.response - posterior.held_out(multiples)[0])
        entries.append([np.full(len(multiples), k), freedom, deviance, member.votes])
    own_freedom = sum(member.gain @ member.posterior.strength for member in mixed.members)
    entries.append(
        [np.full(1, -1), np.full(1, own_freedom), mean_deviance(mixed.held_out[None]), np.ones(1)]
    )
    return Averaging(*map(np.concatenate, zip(*entries, strict=True)))
