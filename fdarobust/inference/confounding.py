"""Scalar coefficients that allow for every candidate curve, kept or not.

Shrinking or dropping a curve leaves its effect to any covariate that goes with it. So each
covariate is itself regressed on the curves, and what they explain of it joins the model as an
unpenalised control. The covariate's coefficient then rests on the part that is its own, as in
Robinson's estimator of a partially linear model.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.estimate import Estimate
from fdarobust.families import Gaussian
from fdarobust.inference.leverage import leverage_factors, row_weights, with_bounded_leverage
from fdarobust.inference.sandwich import Sampling
from fdarobust.mixed import average, reml
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem
from fdarobust.robust.selection import evidence_needed

# A first look for a link between a covariate and a curve tries a broad, a middling and a fine one.
SCREENING_SHAPES = Shape(2), Shape(25), Shape(250)


@dataclass(frozen=True)
class Controlled:
    """A fit with controls, which follow the problem's own scalar columns.

    ``controls`` has, for each, its coefficients in each of the estimate's ``whole_blocks``.
    """

    mixed: average.Average
    controls: list[list[Floats]]


def control_for_curves(fit: Estimate, sampling: Sampling) -> Controlled | None:
    """Refit with a control for each scalar column that the curves predict, if there is any."""
    working = fit.mixed.working
    problem = working.problem
    if problem.scalars.shape[1] == 1 or not fit.whole_blocks:
        return None
    whole = replace(fit.problem, blocks=fit.whole_blocks).take(sampling.rows)
    # The fit has judged the faults of the curves that it kept, but not those of the others.
    factors = np.where(fit.coefficients.kept, 1, leverage_factors(fit)[sampling.rows])
    bounded = with_bounded_leverage(whole.blocks, factors)
    linked = _linked_blocks(_regression_of(0, replace(problem, blocks=bounded), working), working)
    if not linked.any():
        return None

    weights = working.weights * row_weights(factors[:, linked.any(axis=0)])
    working = working.reweighted(weights)
    controls, columns = [], []
    spare_rows = np.count_nonzero(working.counts) - problem.scalars.shape[1]
    for k in np.flatnonzero(linked.any(axis=1))[: spare_rows // 2]:
        of_covariate = _regression_of(k, replace(problem, blocks=whole.blocks), working)
        prior = reml.shared_prior(of_covariate, np.flatnonzero(linked[k]).tolist())[0]
        prior = reml.tune_scales(of_covariate, prior)[0]
        coefs = average.average(of_covariate, [prior]).coefficients.blocks
        column = sum(block @ coef for block, coef in zip(whole.columns, coefs, strict=True))
        size = np.sqrt(np.average(np.square(column), weights=working.precision)) + 1e-300
        controls.append([coef / size for coef in coefs])
        columns.append(column / size)
    problem = replace(problem, scalars=np.column_stack([problem.scalars, *columns]))
    priors = fit.mixed.even_priors
    return Controlled(average.fit(replace(working, problem=problem), priors), controls)


def _regression_of(k: int, problem: Problem, like: Working) -> Working:
    """Set up scalar column ``k`` as the response, with the rows weighted as in ``like``."""
    problem = replace(
        problem,
        y=problem.scalars[:, k],
        scalars=problem.scalars[:, :1],
        family=Gaussian(),
        offset=None,
    )
    weights: Floats = like.precision / np.maximum(problem.weights, 1e-300)
    if problem.follow_up is not None:  # there a row's precision is mostly the luck of its time
        weights = like.weights
    return replace(like, problem=problem, weights=weights)


def _linked_blocks(regression: Working, working: Working) -> Bools:
    """Mark, for each scalar column of ``working`` and each block, whether the block predicts it.

    The evidence is the fall in the restricted deviance, as in the choice of curves. All the
    columns share each block's decomposition.
    """
    blocks, scalars = regression.problem.blocks, working.problem.scalars
    white = regression.regression(Prior({})).contrasts(scalars)
    totals, likelihood = np.vecdot(white.T, white.T) + 1e-300, regression.likelihood
    evidence = np.zeros((len(totals), len(blocks)))
    for j in range(len(blocks)):
        for shape in SCREENING_SHAPES:
            posterior = regression.posterior(Prior.shared(blocks, [j], shape))
            signals = posterior.multiples[:, None] * posterior.strength
            explained = (signals / (1 + signals)) @ (posterior.row_axes.T @ white) ** 2
            left = np.maximum(1 - explained / totals, 1e-13)
            complexity = np.log1p(signals).sum(axis=1, keepdims=True)
            gain = -likelihood.deviance(left, complexity).min(axis=0)
            evidence[:, j] = np.maximum(evidence[:, j], gain)
    evidence[0] = 0  # the intercept
    return evidence > evidence_needed(regression.problem)
