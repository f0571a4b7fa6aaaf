"""The default estimator: screen, select, refit, prune, average."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import any_in_row
from fdarobust._resources import progress_bar
from fdarobust._typing import Bools, Floats
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Problem
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.search import COARSE, THOROUGH
from fdarobust.lasso.tuned import Penalised, automatic, fit_penalised
from fdarobust.robust.flags import Flags
from fdarobust.robust.prune import evidence_needed, overlooked, prune
from fdarobust.robust.refit import Refit
from fdarobust.robust.relent import relent
from fdarobust.robust.restart import restart
from fdarobust.robust.reweight import reweight, start_refit
from fdarobust.solver import CheckLoss

# A curve that the lasso dropped is tried again on the cleaned rows if it came this near.
SECOND_LOOK_ABOVE = 0.3
ROUNDS = 3


@dataclass(frozen=True)
class Settled:
    """The lasso step, the refit, and each curve's evidence: NaN if it never reached the refit."""

    selection: Penalised
    refit: Refit
    evidence: Floats


def settle(problem: Problem, flags: Flags, plan: FoldPlan, options: FitOptions) -> Settled:
    """Decide on the curves and on the rows."""
    selection = fit_penalised(flags.blanked(problem), plan, options, CheckLoss(), COARSE)
    fit, needed = selection.fit, evidence_needed(problem)
    evidence = np.full(len(problem.columns), np.nan)
    eligible = fit.nearness > SECOND_LOOK_ABOVE
    with progress_bar("Refitting", ROUNDS + 1, options.control.progress) as bar:
        refit = start_refit(
            problem, flags, np.flatnonzero(fit.coefficients.kept), selection.honest_resid
        )
        for turn in range(ROUNDS):
            before = refit = reweight(refit, 2 if turn == 0 else 1)
            if len(added := overlooked(refit, eligible, needed)):
                refit = reweight(refit.with_terms(np.union1d(refit.terms, added)), 2)
            refit = pruned = prune(refit, needed, evidence)
            if turn == 0 and (len(refit.terms) or eligible.any()):
                nearest = np.argsort(-np.where(eligible, fit.nearness, 0))[: min(3, eligible.sum())]
                refit = restart(refit, np.sort(nearest))
            bar.update()
            if refit is pruned and np.array_equal(refit.terms, before.terms):
                break
        return Settled(selection, relent(reweight(refit, 5, strict=True)), evidence)


def settle_quantile(
    problem: Problem, flags: Flags, plan: FoldPlan, options: FitOptions
) -> tuple[Settled, Penalised, Bools]:
    """The choice of curves for a quantile, their fit by the check loss, and the rows that it uses.

    The tail is what is being estimated, so no row goes for its response. A flagged curve stays
    only where the fit of the centre vouches for it.
    """
    loss = CheckLoss(options.quantile or 0.5)
    centre = settle(problem, flags, plan, automatic(options)).refit
    vouched = np.isin(problem.source_of, problem.source_of[centre.terms]) & ~centre.doubted[:, None]
    doubts = Flags(
        flags.screens,
        flags.term_outlyingness * ~vouched,
        flags.scalar_outlyingness * centre.doubted[:, None],
    )
    blanked = doubts.blanked(problem)
    sound = _most(problem, ~centre.doubted)
    counted = replace(blanked, weights=problem.weights * sound)
    selection = fit_penalised(counted, plan.only(sound), options, loss, COARSE)
    wanted = selection.fit.coefficients.kept.copy()
    wanted[centre.terms] |= selection.fit.nearness[centre.terms] > SECOND_LOOK_ABOVE

    working, effect = selection.working_problem
    evidence = np.full(len(problem.columns), np.nan)
    refit = Refit.of_rows(
        working, Flags.none(problem), np.flatnonzero(wanted), np.ones(len(problem)), effect
    )
    refit = prune(refit, evidence_needed(problem), evidence)

    rows = _most(problem, ~(any_in_row(doubts.terms[:, refit.terms]) | any_in_row(doubts.scalars)))
    blocks = [
        replace(block, columns=block.columns * (j in refit.terms))
        for j, block in enumerate(blanked.blocks)
    ]
    chosen = replace(blanked, blocks=blocks).take(rows)
    final = fit_penalised(chosen, plan.take(rows), automatic(options), loss, THOROUGH)
    return Settled(selection, refit, evidence), final, rows


def _most(problem: Problem, rows: Bools) -> Bools:
    """These rows if they are half of the sample; otherwise all, with their doubted values blank."""
    return rows | (problem.weights @ rows < problem.weights.sum() / 2)
