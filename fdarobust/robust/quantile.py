"""A quantile by the default method.

The tail is what is being estimated, so no row goes for its response. An unusual curve stays only
where the fit of the centre vouches for it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import any_in_row
from fdarobust._typing import Bools
from fdarobust.estimate import Estimate, Setup
from fdarobust.lasso.method import LassoEstimate, working_of
from fdarobust.lasso.search import COARSE, THOROUGH
from fdarobust.lasso.tuned import automatic, fit_penalised
from fdarobust.mixed import reml
from fdarobust.problem import Problem
from fdarobust.robust.default import DefaultEstimate
from fdarobust.robust.flags import blanked
from fdarobust.robust.selection import evidence_needed, prune
from fdarobust.solver import CheckLoss


def fit_quantile(setup: Setup) -> Estimate:
    problem, plan, options = setup.problem, setup.plan, setup.options
    loss = CheckLoss(options.quantile or 0.5)
    centre = DefaultEstimate(replace(setup, options=replace(automatic(options), cv=5)))
    flags, kept = centre.flags, centre.coefficients.kept
    doubted = ~centre.sound & (flags.strangeness(np.flatnonzero(kept).tolist()) > 0)
    vouched = np.isin(problem.source_of, flags.sources(centre.kept_terms)) & ~doubted[:, None]
    doubts = flags.terms & ~vouched & ~problem.protected[:, None]
    cleaned, rows = blanked(problem, doubts), _most(problem, ~doubted)
    counted = replace(cleaned, weights=problem.weights * rows)
    first = fit_penalised(counted, plan.only(rows), options, loss, COARSE)

    wanted = first.fit.coefficients.kept | (kept & (first.fit.nearness > 0.3))
    working = working_of(first)
    prior = reml.shared_prior(working, np.flatnonzero(wanted).tolist())[0]
    choice = prune(working, prior, evidence_needed(problem))

    rows = _most(problem, ~(doubted | any_in_row(doubts[:, choice.prior.terms])))
    dropped = ~np.isin(np.arange(len(kept)), choice.prior.terms)
    chosen = blanked(problem, doubts | dropped).take(rows)
    final = fit_penalised(chosen, plan.take(rows), automatic(options), loss, THOROUGH)
    fit = LassoEstimate(setup, first, final, rows)
    fit.choice, fit.flags = choice, flags
    fit.converged &= centre.converged and choice.converged
    return fit


def _most(problem: Problem, rows: Bools) -> Bools:
    """These rows if they are half of the sample; otherwise all, with their doubted curves blank."""
    return rows | (problem.weights @ rows < problem.weights.sum() / 2)
