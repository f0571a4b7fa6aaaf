"""Step 3 of the default fit: judging each row by what the other rows predict for it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import any_in_row
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.fitting.problem import Problem
from fdarobust.fitting.tails import (
    BULK_WITHIN,
    Tails,
    design_effect,
    find_bulk,
    fit_tails,
    log_density,
)
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.flags import Flags
from fdarobust.robust.refit import Refit
from fdarobust.robust.trust import believed

# Rows beyond this many robust standard deviations get no weight.
CUTOFF = 6.0
SETTLED = 0.03
# A row whose held-out variance is larger than this is the only one of its kind.
SUPPORT = 1e5


def start_refit(problem: Problem, flags: Flags, terms: Ints, held_out: Floats) -> Refit:
    """Begin with the rows whose cross-validated residuals lie in the bulk."""
    flagged = any_in_row(flags.scalars) | any_in_row(flags.terms[:, terms])
    basis = ~flagged if _enough(problem, ~flagged, 1 / 3) else np.ones(len(problem), dtype=bool)
    centre, sd = find_bulk(held_out[basis], problem.weights[basis], _least_sd(problem))
    weights = 1.0 * (basis & (np.abs(held_out - centre) <= BULK_WITHIN * sd))
    refit = Refit.of_rows(problem, flags, terms, weights)
    return replace(refit, doubted=flagged, tails=Tails(sd, sd, 1e4))


def reweight(refit: Refit, steps: int, strict: bool = False) -> Refit:
    """Judge the rows and refit, until the weights settle.

    With ``strict``, doubted rows get no weight, provided that half of the sample remains.
    """
    for _ in range(steps):
        previous, refit = refit.weights, _judge(refit, strict).tuned()
        if np.abs(refit.weights - previous).max() < SETTLED:
            break
    return refit


def remeasure(refit: Refit) -> Refit:
    """With residuals and a scale that belong to its weights, which stay."""
    resid, spread, _ = _held_out(refit)
    used = (refit.weights > 0) & ~refit.doubted & (spread**2 < SUPPORT)
    tails = fit_tails((resid / spread)[used], refit.problem.weights[used], _least_sd(refit.problem))
    return replace(refit, resid=resid, spread=spread, tails=tails)


def _judge(refit: Refit, strict: bool) -> Refit:
    problem, counts, suspect = refit.problem, refit.problem.weights, refit.suspect
    flagged = suspect.any(axis=1)
    as_given, spread, parts = _held_out(refit)
    as_blank = as_given + (parts * suspect).sum(axis=1)

    # What a blanked value would have contributed counts as further error.
    clean = counts[:, None] * ~suspect
    part_variance = (clean * parts**2).sum(axis=0) / np.maximum(clean.sum(axis=0), 1e-300)
    unknown = suspect @ part_variance

    standard = as_given / spread
    basis = (refit.weights > 0) & ~(refit.doubted & flagged) & (spread**2 < SUPPORT)
    tails = refit.tails
    if basis.sum() > 2:
        tails = fit_tails(standard[basis], counts[basis], _least_sd(problem))
    typical = np.median(spread[basis]) if basis.any() else 1.0
    blank_sd = np.sqrt((typical * tails.sd) ** 2 + unknown)

    odds = log_density(as_given, spread * tails.sd, 4.0) - log_density(as_blank, blank_sd, 4.0)
    doubted = flagged & (np.abs(standard) > CUTOFF * tails.sd)
    if flagged.any():
        worst = refit.flags.worst(refit.terms)
        doubted[flagged] |= ~believed(odds[flagged], worst[flagged], counts[flagged])

    standard = np.where(doubted, as_blank / blank_sd * tails.sd, standard)
    inside = np.abs(standard) <= CUTOFF * tails.sd
    if strict and _enough(problem, inside & ~doubted, 1 / 2):
        inside &= ~doubted
    if not _enough(problem, inside, 1 / 4):
        inside = refit.weights > 0
    weights = inside * tails.weights(standard)
    inflation = tails.inflation(standard[inside], counts[inside])
    inflation *= design_effect(np.sqrt(counts) * weights * standard, problem.subjects)
    weights /= 1 + doubted * unknown / tails.sd**2
    return replace(
        refit,
        weights=weights,
        doubted=doubted,
        inflation=inflation,
        tails=tails,
        resid=as_given,
        spread=spread,
    )


def _held_out(refit: Refit) -> tuple[Floats, Floats, Floats]:
    """Held-out residuals at the values as given, their relative sd, and each part of the fit."""
    problem, regression = refit.problem, refit.regression
    n, subjects = len(problem), problem.subjects
    # A doubted row is also judged as given: as an unweighted extra row.
    again = np.flatnonzero(refit.doubted & refit.suspect.any(axis=1))
    if len(again):
        regression = regression.with_unweighted(again, problem.scalars[again])
        subjects = None if subjects is None else np.append(subjects, subjects[again])
    posterior = Posterior(regression, refit.prior.variances)
    (resid,), (variance,) = posterior.held_out(np.ones(1), subjects)
    resid[again], variance[again] = resid[n:], variance[n:]

    coef = posterior.coef()
    slices = refit.prior.groups.slices
    of_curves = [
        problem.columns[j] @ coef[part] for j, part in zip(refit.terms, slices, strict=True)
    ]
    parts = np.column_stack([problem.scalars * regression.scalar_coefficients(coef), *of_curves])
    return resid[:n], np.sqrt(1 + variance[:n]), parts


def _enough(problem: Problem, rows: Bools, share: float) -> bool:
    plenty = problem.weights[rows].sum() >= share * problem.weights.sum()
    return bool(plenty and rows.sum() >= min(problem.scalars.shape[1] + 2, len(problem)))


def _least_sd(problem: Problem) -> float:
    """Errors cannot be told apart more finely than the response is recorded."""
    steps = np.diff(np.unique(problem.y))
    coarse = 0 < len(steps) < problem.weights.sum() / 5
    return max(float(steps.min()) / 3 if coarse else 0.0, 1e-6)
