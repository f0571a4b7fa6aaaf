"""Estimating a family's dispersion from a mixed model's held-out predictions."""

from __future__ import annotations

from dataclasses import replace

from fdarobust._typing import Floats
from fdarobust.families import Family
from fdarobust.mixed.average import ALONE, Average
from fdarobust.mixed.working import Working


def with_variance_function(working: Working, found: Average) -> Working:
    """Weigh the rows by the variance function that their held-out errors follow."""
    problem = working.problem
    if not problem.family.has_dispersion:
        return working
    family = problem.family.for_weighting(*_held_out(found, working.weights))
    return replace(working, problem=replace(problem, family=family))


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
