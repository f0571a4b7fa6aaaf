"""Fitting a baseline hazard in turn with the coefficients.

Deviances can be compared only under one baseline. So a search holds that of a first, rough fit,
and the baseline is settled again for the rows and curves that the search chose.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fdarobust._typing import Floats
from fdarobust.families.risk_sets import LARGEST_LOG_RATIO
from fdarobust.mixed import reml
from fdarobust.mixed.average import Average, fit
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem

T = TypeVar("T")
MOST_ROUNDS = 60
# The earlier rounds from which the next is extrapolated, and the longest such step in a log ratio.
MEMORY, LONGEST_STEP = 5, 2.0
# Root mean square changes in the log hazard ratios: for a first baseline, and for the last.
ROUGHLY, CLOSELY = 3e-2, 1e-3
FIRST_SHAPE = Shape(4)


def alternate(
    problem: Problem,
    linear: Floats,
    weights: Floats,
    refit: Callable[[Problem, Floats], tuple[T, Floats]],
    tol: float,
) -> tuple[T, bool]:
    """Return the fit that reproduces its own baseline, and whether one was found.

    ``refit`` takes the problem with a new baseline and a linear predictor to start from. It returns
    its result and that result's linear predictor. Plain turns are slow where effects are strong,
    so they are extrapolated by Anderson's method.
    """
    assert problem.offset is not None
    assert problem.baseline is not None
    given_offset = problem.offset - problem.baseline

    def centred(log_ratios: Floats) -> Floats:
        return log_ratios - np.average(log_ratios - given_offset, weights=weights)

    guess = centred(linear - problem.baseline)
    answers: list[Floats] = []
    changes: list[Floats] = []
    for _ in range(MOST_ROUNDS):
        problem = problem.with_baseline(guess, weights)
        assert problem.baseline is not None
        result, linear = refit(problem, guess + problem.baseline)
        answers.append(centred(linear - problem.baseline))
        changes.append(answers[-1] - guess)
        expected = weights * problem.family.mean(linear)
        root = np.sqrt(expected / expected.sum())
        step = _extrapolated(answers[-1 - MEMORY :], changes[-1 - MEMORY :], root) - guess
        if max(np.linalg.norm(root * step), np.linalg.norm(root * changes[-1])) < tol:
            # Where a predictor orders the events perfectly, only the cap has stopped the ratios.
            return result, bool(np.abs(guess[weights > 0]).max() < LARGEST_LOG_RATIO)
        guess = centred(guess + step / max(np.abs(step[weights > 0]).max() / LONGEST_STEP, 1))
    return result, False


def _extrapolated(answers: list[Floats], changes: list[Floats], root: Floats) -> Floats:
    """Return the combination of the answers whose changes cancel best."""
    if len(answers) == 1:
        return answers[0]
    differences = np.diff(changes, axis=0) * root
    shares = np.linalg.lstsq(differences.T, changes[-1] * root, rcond=1e-3)[0]
    return answers[-1] - shares @ np.diff(answers, axis=0)


def with_own_baseline(found: Average, tol: float = CLOSELY) -> Average:
    """Refit under the priors that have a say in the fit, until any baseline hazard has settled."""
    first = found.working
    if not first.problem.family.has_baseline:
        return found
    priors = found.influential_priors

    def refit(problem: Problem, linear: Floats) -> tuple[Average, Floats]:
        working = reml.tune_ratio(replace(first, problem=problem, linear=linear), found.prior)
        latest = fit(working, priors)
        return latest, latest.linear

    last, settled = alternate(first.problem, found.linear, first.counts, refit, tol)
    return replace(last, converged=last.converged and settled)


def with_first_baseline(problem: Problem, plain: Problem) -> Problem:
    """Give the problem the baseline of a smooth fit to ``plain``, its copy without wild values."""
    prior = Prior.shared(plain.blocks, range(len(plain.blocks)), FIRST_SHAPE)
    first = fit(Working.initial(plain, np.ones(len(plain))), [prior])
    return problem.with_nuisance_of(with_own_baseline(first, tol=ROUGHLY).working.problem)
