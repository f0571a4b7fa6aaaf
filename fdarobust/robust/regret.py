"""Which flagged rows to keep, by least regret.

Nobody can tell a shared fault from a second instrument. So each of a few choices is scored under
two futures: that new rows are like the unflagged ones, and that they are like all of them. Losses
are held-out deviances, which for a numeric response are squared errors.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fdarobust._numerics import MAD_TO_SD, quantile, robust_sd
from fdarobust._typing import Bools, Floats
from fdarobust.families.laws import t_density, untied, untied_sd
from fdarobust.robust.held_out import HeldOut, Refits
from fdarobust.robust.randomness import unusual_responses
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class FlaggedRows:
    """The decision on the ``flagged`` rows, given the ``core`` of sound rows that are not flagged.

    ``outlyingness`` and ``isolation`` are each row's largest, over the predictors in the model.
    ``bad_responses`` are those that were found among the unflagged rows.
    """

    refits: Refits
    core: Bools
    flagged: Bools
    outlyingness: Floats
    isolation: Floats
    bad_responses: Bools

    @cached_property
    def kept(self) -> Bools:
        """Of four choices, from all the candidates to none, the one with the least regret."""
        candidates = self.candidates
        is_predicted = self._with(candidates).deviance < self._loss_of_no_prediction
        predicted = candidates & is_predicted & (self.isolation < TUNING.far_out)
        # A fit without the isolated curves judges them, so that they cannot vouch for each other.
        if_real = _density(self._with(candidates & self._has_company), self._core_scale)
        fitting = candidates & (if_real > self._density_if_bad(self.isolation))
        return min([candidates, predicted, fitting, np.zeros_like(candidates)], key=self._regret)

    @cached_property
    def probability_real(self) -> Floats:
        """The posterior probability that each flagged row is sound; 1 for the rows of the core."""
        isolation = self.isolation
        if self._probability_alike <= TUNING.future_like_all[0]:
            # Then company is no excuse for lying far out, since faults can be alike.
            isolation = np.maximum(isolation, self.outlyingness / TUNING.far_out)
        held_out = self._with(self.candidates)
        if_real = _density(held_out, self._own_scale(held_out))
        probability = if_real / (if_real + self._density_if_bad(isolation) + 1e-300)
        return np.where(self.candidates, probability, self.core)

    def _regret(self, kept: Bools) -> float:
        counts, without = self.refits.problem.weights, self.refits.on(self.core)
        losses = self._with(kept).deviance
        # A row of the core that is hard to predict anyway must not decide.
        of_core = counts * self.core / without.spread**2
        log_ratio, std_error = _log_ratio(of_core * losses, of_core * without.deviance)
        # The core was chosen for fitting without these rows, so chance counts in their favour, as
        # far as they are likely to be real.
        benefit_of_doubt = self._mean(self.probability_real, kept) if kept.any() else 0.0
        on_core = log_ratio - benefit_of_doubt * np.sqrt(TUNING.parameter_cost) * std_error

        # A row that is unlike those kept is not trusted, which limits what its miss can cost.
        capped = np.minimum(losses, TUNING.miss_cap * self._loss_of_no_prediction)
        # The small chances of many plain faults must not add up to a reason for keeping them.
        may_recur = self.flagged & (self.probability_real > TUNING.plain_fault)
        of_flagged = counts * may_recur * self.probability_real
        on_all = np.log(of_core @ losses + of_flagged @ capped + 1e-300)
        like_all = self._probability_alike
        # Picking among the candidates costs a parameter, so that a harmless row or two stay.
        cost = TUNING.parameter_cost * (kept != self.candidates).any()
        return float((1 - like_all) * on_core + like_all * on_all + cost / counts.sum())

    def _with(self, flagged: Bools) -> HeldOut:
        return self.refits.on(self.core | flagged)

    @cached_property
    def _has_company(self) -> Bools:
        return self.isolation < TUNING.unusual_beyond

    @cached_property
    def candidates(self) -> Bools:
        """The flagged rows less their own bad responses, which are judged on their own scale.

        That scale comes from a fit with the better part of them, so that several bad responses
        cannot mask each other.
        """
        problem = self.refits.problem
        exempt = ~problem.family.may_be_fault(problem.y, problem.weights)

        def those_within(held_out: HeldOut, limit: float) -> Bools:
            is_mostly_explained = TUNING.widening**2 * held_out.deviance < self._null_loss
            return self.flagged & (exempt | (_misses(held_out) <= limit) | is_mostly_explained)

        first = self._with(self.flagged & self._has_company)
        edge = quantile(_misses(first), TUNING.core_share, problem.weights * self.flagged)
        better = those_within(first, max(float(edge), TUNING.unusual_beyond * self._core_scale))
        second = self._with(better & self._has_company)
        # Where classes separate most deviances vanish, but a label's miss is no larger for that.
        own_scale = max(self._own_scale(second), float(problem.family.has_known_scale))
        candidates = those_within(second, TUNING.far_out * own_scale)
        return candidates & (exempt | ~self._among_bad_responses)

    @cached_property
    def _among_bad_responses(self) -> Bools:
        """The flagged rows whose response lies beyond the core's, and much nearer to a bad one."""
        y, among = self.refits.problem.y, np.zeros_like(self.flagged)
        beyond = np.maximum(y - y[self.core].max(), y[self.core].min() - y)
        rows = self.flagged & (beyond > 0)
        if rows.any() and self.bad_responses.any():
            bad = np.concatenate([[-np.inf], np.sort(y[self.bad_responses]), [np.inf]])
            next_up = np.searchsorted(bad, y[rows])
            gaps = np.minimum(bad[next_up] - y[rows], y[rows] - bad[next_up - 1])
            among[rows] = TUNING.widening * gaps <= beyond[rows]
        return among

    @cached_property
    def _probability_alike(self) -> float:
        """The probability that new rows are like all rows, and not like the core alone.

        Faults strike at random, so it grows with the evidence that these responses are unusual.
        """
        rows = self.core | self.candidates
        evidence = unusual_responses(self.refits.problem.y[rows], 1.0 * self.candidates[rows])
        probability = special.expit(evidence / 2)
        return float(np.clip(probability, *TUNING.future_like_all))

    def _density_if_bad(self, isolation: Floats) -> Floats:
        """That of a response which has nothing to do with its curve, times the prior odds."""
        odds = (isolation / TUNING.unusual_beyond) ** TUNING.isolation_power
        sd = np.sqrt(self._mean(self._null_loss, self.core) + 1e-300)
        return odds * t_density(np.sqrt(self._null_loss), sd, TUNING.tail_freedom)

    @cached_property
    def _null_loss(self) -> Floats:
        """Each row's deviance from the mean response of the core."""
        problem = self.refits.problem
        offset = np.zeros(len(problem)) if problem.offset is None else problem.offset
        weights = problem.weights * self.core
        linear = offset + problem.family.first_intercept(problem.y, offset, weights)
        return problem.family.deviance(problem.y, linear)

    @cached_property
    def _loss_of_no_prediction(self) -> Floats:
        """The expected loss if a row were predicted by another row's response."""
        return self._null_loss + self._mean(self._null_loss, self.core | self.candidates)

    @cached_property
    def _core_scale(self) -> float:
        problem = self.refits.problem
        return untied_sd(_misses(self.refits.on(self.core)), problem.y, problem.weights * self.core)

    def _own_scale(self, held_out: HeldOut) -> float:
        """The flagged rows' robust scale, and at least the core's.

        A few rows at the core's scale join them, or else a lone bad response would excuse itself.
        """
        problem, rows = self.refits.problem, self.flagged
        misses = np.append(_misses(held_out)[rows], self._core_scale / MAD_TO_SD)
        weights = np.append(untied(problem.y[rows], problem.weights[rows]), TUNING.fewest_rows)
        return max(robust_sd(misses, weights), self._core_scale)

    def _mean(self, values: Floats, rows: Bools) -> float:
        return float(np.average(values[rows], weights=self.refits.problem.weights[rows]))


def _misses(held_out: HeldOut) -> Floats:
    """The sizes of the deviance residuals, each over its own spread."""
    return np.sqrt(held_out.deviance) / held_out.spread


def _density(held_out: HeldOut, scale: float) -> Floats:
    return t_density(np.sqrt(held_out.deviance), scale * held_out.spread, TUNING.tail_freedom)


def _log_ratio(losses: Floats, baseline: Floats) -> tuple[float, float]:
    """The log of the ratio of two totals of paired losses, and its standard error."""
    total, base_total = losses.sum() + 1e-300, baseline.sum() + 1e-300
    std_error = np.linalg.norm(losses / total - baseline / base_total)
    return float(np.log(total / base_total)), float(std_error)
