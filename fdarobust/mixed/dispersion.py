"""How much counts vary around their means."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.families import Family, NegativeBinomial
from fdarobust.mixed.average import ALONE, Average
from fdarobust.mixed.working import Working

# Values of alpha times the mean count: from a variance in proportion to the mean to its square.
GROWTHS = np.array([1e-6, 0.1, 0.3, 1, 3, 10, 100])
GROWTH_EVIDENCE = 4.0


def with_variance_function(working: Working, found: Average) -> Working:
    """Weigh negative binomial rows by the ``mu + alpha * mu**2`` that their squared errors follow.

    The variance has a free factor too. Extra zeros, which drive the likeliest alpha up, then do
    not take the weight from the large counts.
    """
    problem = working.problem
    if not problem.family.has_dispersion:
        return working
    y, linear, counts = _held_out(found, working.weights)
    mean = problem.family.mean(linear).clip(1e-3, 10 * y.max() + 1)
    alphas = GROWTHS / np.average(mean, weights=counts)
    variance = mean * (1 + alphas[:, None] * mean)
    misfit = counts.sum() * np.log((y - mean) ** 2 / variance @ counts + 1e-30)
    best = np.argmin(misfit + np.log(variance) @ counts + GROWTH_EVIDENCE * (alphas > alphas[0]))
    return replace(working, problem=replace(problem, family=NegativeBinomial(float(alphas[best]))))


def fitted_family(found: Average) -> Family:
    """With the dispersion that is likeliest for the rows kept."""
    family = found.working.problem.family
    return (
        family.fitted_to(*_held_out(found, found.working.weights))
        if family.has_dispersion
        else family
    )


def _held_out(found: Average, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Responses, their held-out linear predictors with the subjects' effects, and their counts."""
    problem = found.working.problem
    rows = (weights * problem.weights > 0) & (found.variance < ALONE)
    rows = rows if rows.any() else ~rows
    linear = found.held_out + found.linear - found.population
    return problem.y[rows], linear[rows], problem.weights[rows]
