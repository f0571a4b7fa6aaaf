"""Which flagged rows to keep, by least regret.

Nobody can tell a shared fault from a second instrument. So each of a few nested choices is scored
under two futures: that new rows are like the unflagged ones, and that they are like all of them.
Losses are held-out deviances, which for a numeric response are squared errors.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.families.laws import t_density, untied_sd
from fdarobust.robust.held_out import HeldOut, Refits
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class FlaggedRows:
    """The flagged rows that are ``kept``, and those that are more likely ``real`` than bad."""

    kept: Bools
    real: Bools


def choose_flagged(refits: Refits, core: Bools, flagged: Bools, isolation: Floats) -> FlaggedRows:
    """``core`` marks the sound rows that are not flagged."""
    problem, without = refits.problem, refits.on(core)
    core_scale = untied_sd(_misses(without), problem.y, problem.weights * core)
    candidates = _without_gross_misses(refits, core, flagged, core_scale)
    with_all = refits.on(core | candidates)

    null_loss = _loss_without_predictors(refits, core)
    null_sd = np.sqrt(np.average(null_loss, weights=problem.weights * core) + 1e-300)
    if_bad = t_density(np.sqrt(null_loss), null_sd, TUNING.tail_freedom)
    if_bad *= (isolation / TUNING.unusual_beyond) ** TUNING.isolation_power
    no_prediction = null_loss + np.average(null_loss, weights=problem.weights * (core | candidates))

    own_scale = max(robust_sd(_misses(with_all)[flagged], problem.weights[flagged]), core_scale)
    if_real = _density(with_all, own_scale)
    probability = np.where(candidates, if_real / (if_real + if_bad + 1e-300), core)

    # Isolated curves are judged by a fit without them, so that they cannot vouch for each other.
    in_company = refits.on(core | (candidates & (isolation < TUNING.unusual_beyond)))
    like_the_core = candidates & (_density(in_company, core_scale) > if_bad)
    predicted = candidates & (with_all.deviance < no_prediction) & (isolation < TUNING.far_out)

    cap = np.where(flagged, TUNING.miss_cap * no_prediction, np.inf)
    baseline = (problem.weights * without.deviance)[core & ~without.alone]

    def regret(kept: Bools) -> float:
        losses = refits.on(core | kept).deviance
        on_core = _harm((problem.weights * losses)[core & ~without.alone], baseline)
        counted = problem.weights * probability * ~(core & without.alone)
        on_all = np.log(np.minimum(losses, cap) @ counted + 1e-300)
        return float((1 - TUNING.future_like_all) * on_core + TUNING.future_like_all * on_all)

    choices = [candidates, predicted, like_the_core, np.zeros_like(flagged)]
    return FlaggedRows(min(choices, key=regret), candidates & (probability > 0.5))


def _misses(held_out: HeldOut) -> Floats:
    """The sizes of the deviance residuals, each over its own spread."""
    return np.sqrt(held_out.deviance) / held_out.spread


def _density(held_out: HeldOut, scale: float) -> Floats:
    return t_density(np.sqrt(held_out.deviance), scale * held_out.spread, TUNING.tail_freedom)


def _without_gross_misses(refits: Refits, core: Bools, flagged: Bools, core_scale: float) -> Bools:
    """The flagged rows less their own bad responses, which are judged on their own scale.

    The first cut is tight, so that several bad responses cannot mask each other.
    """
    problem, kept = refits.problem, flagged
    exempt = ~problem.family.may_be_fault(problem.y, problem.weights)
    for cut in (TUNING.widening, TUNING.gross_miss):
        misses = _misses(refits.on(core | kept))
        own_scale = untied_sd(misses, problem.y, problem.weights * flagged)
        kept = flagged & (exempt | (misses < cut * max(own_scale, core_scale)))
    return kept


def _loss_without_predictors(refits: Refits, core: Bools) -> Floats:
    """Each row's deviance from the mean response of the core."""
    problem = refits.problem
    weights = problem.weights * core
    offset = np.zeros(len(problem)) if problem.offset is None else problem.offset
    linear = offset + problem.family.first_intercept(problem.y, offset, weights)
    return problem.family.deviance(problem.y, linear)


def _harm(losses: Floats, baseline: Floats) -> float:
    """The log ratio of two totals of losses, less one standard error.

    The core was chosen for fitting the baseline, and keeping rows is the safe side.
    """
    total, base_total = losses.sum() + 1e-300, baseline.sum() + 1e-300
    std_error = np.linalg.norm(losses / total - baseline / base_total)
    return float(np.log(total / base_total) - std_error)
