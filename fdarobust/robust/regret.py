"""Which flagged rows to keep, by least regret.

Nobody can tell a shared fault from a second instrument. So each of a few choices is scored under
two futures: that new rows are like the unflagged ones, and that they are like all of them. Losses
are held-out deviances, which for a numeric response are squared errors.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._numerics import median
from fdarobust._typing import Bools, Floats
from fdarobust.families.laws import t_density, untied_sd
from fdarobust.robust.held_out import HeldOut, Refits
from fdarobust.robust.randomness import tilt_evidence
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class FlaggedRows:
    """The decision on the ``flagged`` rows, given the ``core`` of sound rows that are not flagged.

    ``outlyingness`` and ``isolation`` are each row's largest, over the predictors in the model.
    """

    refits: Refits
    core: Bools
    flagged: Bools
    outlyingness: Floats
    isolation: Floats

    @cached_property
    def kept(self) -> Bools:
        """Of four choices, from all the candidates to none, the one with the least regret."""
        candidates = self._candidates
        is_predicted = self._with(candidates).deviance < self._loss_of_no_prediction
        predicted = candidates & is_predicted & (self.isolation < TUNING.far_out)
        # Isolated curves are judged by a fit without them, so that they cannot vouch for each other.
        in_company = self._with(candidates & self._has_company)
        fitting = candidates & (_density(in_company, self._core_scale) > self._density_if_bad)
        return min([candidates, predicted, fitting, np.zeros_like(candidates)], key=self._regret)

    @cached_property
    def probability_real(self) -> Floats:
        """The posterior probability that each flagged row is sound; 1 for the rows of the core."""
        held_out = self._with(self._candidates)
        if_real = _density(held_out, self._own_scale(held_out))
        probability = if_real / (if_real + self._density_if_bad + 1e-300)
        return np.where(self._candidates, probability, self.core)

    def _regret(self, kept: Bools) -> float:
        weights, without = self.refits.problem.weights, self._with(np.zeros_like(kept))
        losses = self._with(kept).deviance
        tested = self.core & ~without.alone
        on_core = _harm((weights * losses)[tested], (weights * without.deviance)[tested])
        # A row that is unlike those kept is not trusted, which limits what its miss can cost.
        cap = np.where(self.flagged, TUNING.miss_cap * self._loss_of_no_prediction, np.inf)
        counted = weights * self.probability_real * (tested | self.flagged)
        on_all = np.log(np.minimum(losses, cap) @ counted + 1e-300)
        like_all = TUNING.future_like_all if self._responses_differ else 0.5
        return float((1 - like_all) * on_core + like_all * on_all)

    def _with(self, flagged: Bools) -> HeldOut:
        return self.refits.on(self.core | flagged)

    @cached_property
    def _has_company(self) -> Bools:
        return self.isolation < TUNING.unusual_beyond

    @cached_property
    def _candidates(self) -> Bools:
        """The flagged rows less their own bad responses, which are judged on their own scale.

        The first cut is tight, so that several bad responses cannot mask each other.
        """
        problem, kept = self.refits.problem, self.flagged
        exempt = ~problem.family.may_be_fault(problem.y, problem.weights)
        for cut in (TUNING.widening, TUNING.gross_miss):
            held_out = self._with(kept & self._has_company)
            is_near = _misses(held_out) < cut * self._own_scale(held_out)
            is_mostly_explained = TUNING.widening**2 * held_out.deviance < self._null_loss
            kept = self.flagged & (exempt | is_near | is_mostly_explained)
        return kept

    @cached_property
    def _responses_differ(self) -> bool:
        """Whether the candidates' responses are unlike the core's, as those of faults would not be."""
        rows = self.core | self._candidates
        y, marks = self.refits.problem.y[rows], 1.0 * self._candidates[rows]
        evidence = max(tilt_evidence(order, marks) for order in (y, -y, np.abs(y - median(y))))
        return evidence > TUNING.parameter_cost

    @cached_property
    def _density_if_bad(self) -> Floats:
        """That of a response which has nothing to do with its curve, times the prior odds."""
        isolation = self.isolation
        if not self._responses_differ:
            # Then company is no excuse for lying far out, since faults can be alike.
            isolation = np.maximum(isolation, self.outlyingness / TUNING.far_out)
        odds = (isolation / TUNING.unusual_beyond) ** TUNING.isolation_power
        sd = np.sqrt(self._mean(self._null_loss, self.core) + 1e-300)
        return odds * t_density(np.sqrt(self._null_loss), sd, TUNING.tail_freedom)

    @cached_property
    def _null_loss(self) -> Floats:
        """Each row's deviance from the mean response of the core."""
        problem = self.refits.problem
        linear = problem.family.link(np.array([self._mean(problem.y, self.core)]))
        if problem.offset is not None:
            linear = linear + problem.offset - self._mean(problem.offset, self.core)
        return problem.family.deviance(problem.y, linear)

    @cached_property
    def _loss_of_no_prediction(self) -> Floats:
        """The expected loss if a row were predicted by another row's response."""
        return self._null_loss + self._mean(self._null_loss, self.core | self._candidates)

    @cached_property
    def _core_scale(self) -> float:
        return self._scale(self.refits.on(self.core), self.core)

    def _own_scale(self, held_out: HeldOut) -> float:
        return max(self._scale(held_out, self.flagged), self._core_scale)

    def _scale(self, held_out: HeldOut, rows: Bools) -> float:
        problem = self.refits.problem
        return untied_sd(_misses(held_out), problem.y, problem.weights * rows)

    def _mean(self, values: Floats, rows: Bools) -> float:
        return float(np.average(values[rows], weights=self.refits.problem.weights[rows]))


def _misses(held_out: HeldOut) -> Floats:
    """The sizes of the deviance residuals, each over its own spread."""
    return np.sqrt(held_out.deviance) / held_out.spread


def _density(held_out: HeldOut, scale: float) -> Floats:
    return t_density(np.sqrt(held_out.deviance), scale * held_out.spread, TUNING.tail_freedom)


def _harm(losses: Floats, baseline: Floats) -> float:
    """The log ratio of two totals of losses, less what chance could explain.

    The core was chosen for fitting the baseline, and keeping rows is the safe side.
    """
    total, base_total = losses.sum() + 1e-300, baseline.sum() + 1e-300
    std_error = np.linalg.norm(losses / total - baseline / base_total)
    return float(np.log(total / base_total) - np.sqrt(TUNING.parameter_cost) * std_error)
