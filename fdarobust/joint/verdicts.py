"""One verdict on each row for all response columns, by the principles of the default method.

Bad responses are found among the unflagged rows, and stay if they are not spread at random. Flagged
rows go by least regret.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.joint.response import Examination, Response
from fdarobust.mixed.columns import ColumnsFit, average_columns
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.problem import Block, Problem
from fdarobust.robust.flags import Flags
from fdarobust.robust.randomness import tilt_evidence
from fdarobust.robust.sketch import sketch
from fdarobust.tuning import JOINT_TUNING, TUNING

MOST_PASSES = 12


@dataclass(frozen=True)
class JointVerdicts:
    """The rows that are ``kept``, with the ``fit`` to them and its ``examination`` of every row.

    ``judged`` marks the rows that count and whose predictors are not flagged. The fit and
    its ``prior`` are of a `sketch` of the problem.
    """

    kept: Bools
    judged: Bools
    prior: Prior
    fit: ColumnsFit
    examination: Examination
    discounts: Floats
    converged: bool


class _Refits:
    """Fits under one prior to different sets of rows. Each set is fitted once.

    A row is predicted from all the others, its own subject's included.
    """

    def __init__(self, problem: Problem, prior: Prior, response: Response, judged: Bools) -> None:
        self.problem, self.prior = _with_scalars_shrunk(problem, prior)
        self.response, self.judged = response, judged
        self.columns = response.columns(problem.weights * judged)
        self._known: dict[bytes, tuple[ColumnsFit, Examination]] = {}

    def fit(self, rows: Bools, columns: Floats) -> ColumnsFit:
        working = Working.initial(self.problem, 1.0 * rows)
        return average_columns(working, columns, [self.prior], pooled=True)

    def on(self, rows: Bools) -> tuple[ColumnsFit, Examination]:
        key = rows.tobytes()
        if key not in self._known:
            fit = self.fit(rows, self.columns)
            self._known[key] = fit, self.response.examine(fit, self.judged)
        return self._known[key]


def _with_scalars_shrunk(problem: Problem, prior: Prior) -> tuple[Problem, Prior]:
    """Give the scalars a prior, as large as that of all the blocks together.

    Otherwise any curve at all would pass in a level that few other rows have.
    """
    columns = problem.scalars[:, 1:]
    if not columns.size:
        return problem, prior
    sizes = [own @ problem.blocks[j].energy[: len(own)] for j, own in prior.variances.items()]
    shares = problem.weights / problem.weights.sum()
    squares = shares @ (columns - shares @ columns) ** 2
    variances = (sum(sizes) or 1.0) / len(squares) / np.maximum(squares, TUNING.faint**2)
    blocks = [*problem.blocks, Block.exchangeable(columns)]
    wider = replace(problem, scalars=problem.scalars[:, :1], blocks=blocks)
    return wider, prior.joined(Prior({len(problem.blocks): variances}))


def judge_jointly(
    problem: Problem, prior: Prior, flags: Flags, response: Response, start: Bools | None = None
) -> JointVerdicts:
    """Decide on every row. ``start`` is an earlier verdict, if there is one."""
    counted = problem.weights > 0
    flagged = response.judgeable(flags.most_outlying(prior.terms, problem.weights), problem.weights)
    flagged &= ~problem.protected
    judged = counted & ~flagged
    problem, prior = sketch(replace(problem, subjects=problem.replicates), prior)
    refits = _Refits(problem, prior, response, judged)

    core = response.first_core(problem.weights * judged) if start is None else judged & start
    core, converged = _settle(refits, core | (judged & problem.protected))
    if response.faults_show_anywhere:
        wider = _with_patterned_misses(refits, problem, core)
        if not np.array_equal(wider, core):
            # With a whole group back in the fit, its rows may no longer be missed.
            core = _with_patterned_misses(refits, problem, _settle(refits, wider)[0])
    kept = core
    if flagged.any():
        kept = core | _least_regret(refits, core, flagged, flags.strangeness(prior.terms))
    examination, working = refits.on(kept)[1], Working.initial(problem, 1.0 * kept)
    fit = average_columns(working, refits.columns, [prior], pooled=True)
    # By the core's fit, so that flagged rows cannot vouch for each other's weight.
    discounts = np.where(problem.protected, 1.0, refits.on(core)[1].discounts)
    return JointVerdicts(kept, judged, prior, fit, examination, discounts, converged)


def _settle(refits: _Refits, core: Bools) -> tuple[Bools, bool]:
    """Fit and judge in turn, until a set of rows comes up again. Rows that swing are kept."""
    tried = [core]
    for _ in range(MOST_PASSES):
        faults = refits.on(tried[-1])[1].faults & ~refits.problem.protected
        core = refits.judged & ~faults
        for position, earlier in enumerate(tried):
            if np.array_equal(core, earlier):
                return np.logical_or.reduce(tried[position:]), True
        if np.mean(core != tried[-1]) < TUNING.faint:
            return core, True
        tried.append(core)
    return core, False


def _with_patterned_misses(refits: _Refits, problem: Problem, core: Bools) -> Bools:
    """Raise the cut for as long as the rows beyond it gather somewhere."""
    judged, sizes = refits.judged, refits.on(core)[1].standardised
    faults = judged & ~core
    while np.count_nonzero(faults) > 1:
        missed = 1.0 * faults
        places = list(_orderings(refits, problem, missed))
        evidence = max(tilt_evidence(values[judged], missed[judged]) for values in places)
        if evidence <= TUNING.parameter_cost + 2 * np.log(len(places)):
            break
        faults &= sizes > TUNING.widening * max(sizes[faults].min(), 1)
    return judged & ~faults


def _orderings(refits: _Refits, problem: Problem, missed: Floats) -> Iterator[Floats]:
    """Yield values that are high where misses might gather: as predicted, or along a scalar."""
    yield refits.fit(refits.judged, missed[:, None]).held_out[:, 0]
    for column in problem.scalars.T[1:]:
        yield column
        yield -column


def _least_regret(refits: _Refits, core: Bools, flagged: Bools, isolation: Floats) -> Bools:
    """Choose among the flagged rows less their faults, those that the core predicts, and none.

    Each choice is scored as if new rows were like the core, and as if they were like all rows. In
    the second case a row counts less the less its predictors are like any other's.
    """
    without, weights = refits.on(core)[1], refits.problem.weights
    candidates = flagged & (isolation < TUNING.far_out)
    plausible = candidates & ~refits.on(core | candidates)[1].faults
    # Either fit may vouch for a row, or the choice that picked the rows would win on them.
    real = plausible | (flagged & ~without.faults)
    odds = (isolation / TUNING.unusual_beyond) ** TUNING.isolation_power
    counts = weights * np.where(core, 1, real / (1 + odds))
    cap = np.where(flagged, without.loss_of_guess, np.inf)

    def regret(chosen: Bools) -> float:
        losses = np.minimum(refits.on(core | chosen)[1].loss, cap)
        on_core, on_all = np.log(np.array([weights * core, counts]) @ losses + 1e-300)
        return float(
            (1 - JOINT_TUNING.future_like_all) * on_core + JOINT_TUNING.future_like_all * on_all
        )

    return min([plausible, candidates & without.predicted, np.zeros_like(flagged)], key=regret)
