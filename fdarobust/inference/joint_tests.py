"""A test of each term's effect on a response of several columns, given the other terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.inference.leverage import leverage_factors
from fdarobust.inference.sandwich import Sampling
from fdarobust.inference.significance import (
    MOST_RETUNED,
    alternatives_for,
    bounded_blocks,
    nonlinear_block,
    null_prior,
    score_test,
    without_free_columns,
)
from fdarobust.joint.estimate import JointEstimate, decorrelated, leading_columns
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.working import Working
from fdarobust.terms.base import is_derived, nonlinear_parents
from fdarobust.terms.linear import plain_curves

MOST_TESTED_COMPONENTS = 6


@dataclass(frozen=True)
class JointTests:
    """The p-values of the penalised ``terms``, with NaN for a kernel, and of the scalar terms."""

    terms: Floats
    scalars: Floats


def measure_joint_tests(
    fit: JointEstimate, sampling: Sampling, scalar_terms: Sequence[Sequence[int]]
) -> JointTests:
    """``scalar_terms`` has the positions of each scalar term's columns."""
    kept, derived = fit.coefficients.kept, is_derived(fit.terms)
    bounded, blocks = bounded_blocks(fit.problem.blocks, leverage_factors(fit), kept)
    curves = plain_curves(fit.curves) if fit.options.nonlinear else []
    bends = {j: nonlinear_block(j, fit.curves[j], bounded[j]) for j in curves}
    # Fixed kernels of single curves stand in for the kernel, so that one can be left out.
    stand_ins = {j: len(blocks) + k for k, j in enumerate(nonlinear_parents(fit.terms))}
    problem = replace(fit.weighing.problem, blocks=[*blocks, *(bends[j] for j in stand_ins)])
    working = replace(fit.weighing, problem=problem)
    columns = leading_columns(fit.components.scores, fit.mixed.working)[:, :MOST_TESTED_COMPONENTS]

    selected, dropped = np.flatnonzero(kept & ~derived).tolist(), np.flatnonzero(~kept).tolist()
    common = null_prior(working, selected, [*stand_ins.values(), *dropped])
    of_terms = np.full(len(kept), np.nan)
    for j in np.flatnonzero(~derived).tolist():
        null, prior = without_free_columns(working, j), common.without([j])
        if j in stand_ins or (kept[j] and len(selected) <= MOST_RETUNED):
            further = [position for other, position in stand_ins.items() if other != j]
            prior = null_prior(null, [k for k in selected if k != j], [*further, *dropped])
        posterior = null.posterior(prior)
        resid = _residuals(posterior, columns, power=0.5)
        alternatives = alternatives_for(bounded[j], bends.get(j))
        of_terms[j] = score_test(posterior, resid, sampling, alternatives)

    of_scalars = []
    for own in scalar_terms:
        null = _without_scalars(working, own)
        posterior = null.posterior(common)
        # Both sides lose all that the curves predict of them, or the part of a curve's effect
        # that shrinkage leaves would pass for that of a scalar which goes with the curve.
        resid = _residuals(posterior, columns, power=1)
        alternative = problem.scalars[:, own], {np.inf: 1.0}
        of_scalars.append(score_test(posterior, resid, sampling, [alternative], power=1))
    return JointTests(of_terms, np.array(of_scalars))


def _without_scalars(working: Working, columns: Sequence[int]) -> Working:
    scalars = np.delete(working.problem.scalars, columns, axis=1)
    return replace(working, problem=replace(working.problem, scalars=scalars))


def _residuals(posterior: Posterior, columns: Floats, power: float) -> Floats:
    """Return the null model's whitened residuals. The k-th component has the variance 1 / k."""
    resid = posterior.whiten(columns, power=power)
    return decorrelated(resid, resid, np.ones(len(resid))) / np.sqrt(1 + np.arange(resid.shape[1]))
