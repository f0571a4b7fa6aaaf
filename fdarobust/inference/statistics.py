"""The figures of fit that statsmodels reports, over the rows that a fit kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Floats
from fdarobust.estimate import Estimate
from fdarobust.mixed.intercepts import Intercepts
from fdarobust.problem import Problem

NULL_STEPS = 30
# A serial correlation is reported from this size, and from this many standard errors.
SERIAL_SIZE, SERIAL_SCORE = 0.2, 3.0


@dataclass(frozen=True)
class Statistics:
    """NaN stands for a figure that an older file lacks.

    Attributes
    ----------
    serial_correlation : float or None
        Of successive held-out residuals, if it is too large for chance and to ignore.
    """

    rsquared: float
    llf: float
    aic: float
    bic: float
    df_model: float
    df_resid: float
    serial_correlation: float | None


def measure_statistics(fit: Estimate, copies: Floats) -> Statistics:
    """Compute the figures. ``copies`` is how many observations each row stands for."""
    rows = fit.used > 0
    problem, linear, copies = fit.problem.take(rows), fit.linear[rows], copies[rows]
    family = problem.family
    misfit = problem.weights @ family.deviance(problem.y, linear)
    null = problem.weights @ family.deviance(problem.y, _intercept_only(problem))
    size, count = float(fit.freedom.sum()) + problem.scalars.shape[1], float(copies.sum())
    ratio = None if fit.subject_effects is None else fit.mixed.working.ratio
    effects = np.zeros(1) if fit.subject_effects is None else fit.subject_effects
    near = linear if ratio is None else linear + effects[fit.problem.clusters[rows]]
    llf = _log_likelihood(problem, linear, near, copies, ratio)
    counted = size + family.count_variances(has_random_intercept=ratio is not None)
    rsquared = float(1 - misfit / null) if null > 0 else np.nan
    if family.has_baseline:
        llf, rsquared = _partial_figures(problem, near, llf)
        counted -= 1  # the intercept is a part of the baseline
    return Statistics(
        rsquared=rsquared,
        llf=llf,
        aic=2 * counted - 2 * llf,
        bic=float(np.log(count)) * counted - 2 * llf,
        df_model=size - 1,
        df_resid=count - size if count >= size else np.nan,  # as fractional frequencies allow
        serial_correlation=_serial_correlation(fit),
    )


def _partial_figures(
    problem: Problem, linear: Floats, given_baseline: float
) -> tuple[float, float]:
    """Return the partial log likelihood, and the explained randomness of O'Quigley, Xu and Stare.

    ``given_baseline`` is the log likelihood of the status, less any cost of the subjects' effects.
    """
    weights = problem.weights
    cost = float(weights @ problem.family.log_density(problem.y, linear)) - given_baseline
    llf = problem.risk_sets(linear, weights).log_likelihood - cost
    assert problem.offset is not None
    gain = llf - problem.risk_sets(problem.offset, weights).log_likelihood
    return llf, float(-np.expm1(-2 * gain / (weights @ problem.y)))


def _intercept_only(problem: Problem) -> Floats:
    """Return the linear predictor of the model with only an intercept and the offset."""
    y, family = problem.y, problem.family
    offset = np.zeros(len(y)) if problem.offset is None else problem.offset
    linear = (
        family.link(np.average(y, weights=problem.weights, keepdims=True)) + offset - offset.mean()
    )
    for _ in range(0 if problem.offset is None else NULL_STEPS):
        response, precision = family.working(y, linear)
        linear += np.average(response - linear, weights=precision * problem.weights).clip(-3, 3)
    return linear


def _log_likelihood(
    problem: Problem, linear: Floats, near: Floats, copies: Floats, ratio: float | None
) -> float:
    """Return the log likelihood, with any subjects' effects integrated out.

    That is by Laplace's method, around the linear predictor ``near``.
    """
    y, weights, penalty, complexity = problem.y, problem.weights, 0.0, 0.0
    if ratio:
        response, precision = problem.family.working(y, near)
        shared = Intercepts(problem.clusters, weights * precision, ratio)
        effects = shared.effects(response - linear)
        linear = linear + effects[problem.clusters]
        penalty, complexity = float(effects @ effects) / ratio, shared.log_determinant
    unit = problem.units.y_scale
    return problem.family.log_likelihood(y, linear, weights, copies, penalty, unit) - complexity / 2


def _serial_correlation(fit: Estimate) -> float | None:
    """Return the lag-one correlation of the held-out residuals, or None if it is not notable.

    The series is in the data's order, of rows or else of subjects' means.
    """
    problem = fit.problem
    if problem.family.has_baseline:  # patients are often listed by their time or their status
        return None
    mean = problem.family.mean(fit.held_out)
    resid = (problem.y - mean) / np.sqrt(problem.family.variance(mean) + 1e-12)
    as_given = problem.rows.argsort()
    rows = as_given[((fit.used > 0) & np.isfinite(resid))[as_given]]
    steps = np.diff(problem.y[rows])
    # Rows that were sorted by the response are in no order of time.
    if (steps >= 0).all() or (steps <= 0).all():
        return None
    _, first, unit = np.unique(problem.clusters[rows], return_index=True, return_inverse=True)
    series = (np.bincount(unit, resid[rows]) / np.bincount(unit))[first.argsort()]
    series -= median(series)
    limit = 3 * robust_sd(series)
    series = series.clip(-limit, limit)
    series -= series.mean()
    found = float(series[1:] @ series[:-1] / (series @ series + 1e-300))
    return found if found > max(SERIAL_SIZE, SERIAL_SCORE / np.sqrt(len(series))) else None
