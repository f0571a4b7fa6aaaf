"""A test of each curve's effect, given the scalars and the other curves.

It is a variance-component test on the residuals of a model without the curve. Its null
distribution is that of flipping each unit's sign, from three exact cumulants.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fdarobust._resources import progress_bar
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.inference.leverage import leverage_factors, with_bounded_leverage
from fdarobust.inference.sandwich import Sampling
from fdarobust.mixed import average, reml
from fdarobust.mixed.curvature import fixed_kernel, leading_axes
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.terms.base import is_derived, nonlinear_parents
from fdarobust.terms.linear import LinearTerm, plain_curves

# Each alternative is a shape with so many degrees of freedom, and has this share of the level.
ALTERNATIVES: dict[Shape, dict[float, float]] = {
    Shape(2): {1.2: 0.2, 3: 0.45},
    Shape(25): {8: 0.25},
    Shape(80): {20: 0.1},
}
NONLINEAR_ALTERNATIVES = {3.0: 0.25, 10: 0.25}
MOST_AXES = 50
# Another curve is allowed for on far less evidence than would select it.
SOME_EVIDENCE = 0.5
# With more curves kept than this, the others' priors hardly change when one is left out.
MOST_RETUNED = 12


@dataclass(frozen=True)
class CurveTests:
    """Each term's p-value, and the number of rows behind it. NaN marks a term without a test."""

    pvalues: Floats
    counts: Ints


def measure_significance(fit: Estimate, sampling: Sampling) -> CurveTests:
    """Test each term, except those that are functions of others and are tested through them."""
    kept, derived = fit.coefficients.kept, is_derived(fit.terms)
    whole = replace(fit.problem, blocks=fit.whole_blocks).take(sampling.rows)
    bounded, blocks = bounded_blocks(whole.blocks, leverage_factors(fit)[sampling.rows], kept)
    curves = plain_curves(fit.curves) if fit.options.nonlinear else []
    nonlinear_blocks = {j: nonlinear_block(j, fit.curves[j], bounded[j]) for j in curves}
    # While one of a kernel's curves is tested, fixed kernels of the others stand in for it.
    stand_ins = {j: len(blocks) + k for k, j in enumerate(nonlinear_parents(fit.terms))}
    blocks = [*blocks, *(nonlinear_blocks[j] for j in stand_ins)]
    working = replace(fit.mixed.working, problem=replace(fit.mixed.working.problem, blocks=blocks))

    selected, dropped = np.flatnonzero(kept & ~derived).tolist(), np.flatnonzero(~kept).tolist()
    kernels = np.flatnonzero(derived).tolist()
    common = null_prior(working, selected, [*kernels, *dropped])
    pvalues = np.full(len(kept), np.nan)
    tested = np.flatnonzero(~derived).tolist()
    with progress_bar("Testing", len(tested), fit.options.control.progress) as bar:
        for j in tested:
            null, prior = without_free_columns(working, j), common.without([j])
            if j in stand_ins or (kept[j] and len(selected) <= MOST_RETUNED):
                further = kernels
                if j in stand_ins:
                    further = [position for other, position in stand_ins.items() if other != j]
                others = [k for k in selected if k != j]
                if not null.problem.family.has_additive_errors:
                    null = average.fit(null, [reml.shared_prior(null, others)[0]], 0.1).working
                prior = null_prior(null, others, [*further, *dropped])
                null = reml.tune_ratio(null, prior)
            posterior = null.posterior(prior)
            resid = posterior.whiten(posterior.regression.y[:, None])
            # Weights that discount heavy tails were set with the curve in the model, so they lean
            # its way. That spreads its score as it does an M-estimate: by one over psi's slope.
            inflation: Floats | float = 1.0
            if kept[j] and fit.is_mixed_model:
                inflation = 1 / min(sampling.mean_slope(working.precision), 1)
            if null.problem.family.has_baseline:
                inflation = inflation * _undo_shrinkage(posterior, sampling)
            alternatives = alternatives_for(bounded[j], nonlinear_blocks.get(j))
            pvalues[j] = score_test(posterior, resid, sampling, alternatives, inflation)
            bar.update()
    n_rows = np.isin(fit.place, sampling.rows[working.counts > 0]).sum()
    return CurveTests(pvalues, n_rows * ~derived)


def _undo_shrinkage(posterior: Posterior, sampling: Sampling) -> Floats:
    """Return the factor on each row's score that makes up for its leverage on the other terms.

    In a Cox model the long survivors have both the largest residuals and the most leverage.
    """
    of_blocks = posterior.hat_root()[:, posterior.regression.scalars.shape[1] :]
    return 1 / np.sqrt(1 - np.vecdot(of_blocks, of_blocks).clip(max=1 - 1e-9) / sampling.copies)


def nonlinear_block(j: int, term: LinearTerm, block: Block) -> Block:
    """Return the columns of a fixed kernel on one curve, less their linear part."""
    features, plain = fixed_kernel(j, term, block, views_used=1)
    _, varied = fixed_kernel(j, term, block)
    columns, lines = np.hstack([plain, varied]), features @ leading_axes(features)
    lines = np.linalg.qr(np.column_stack([np.ones(len(lines)), lines]))[0]
    return Block(columns - lines @ (lines.T @ columns), np.zeros(columns.shape[1]))


def null_prior(working: Working, certain: Sequence[int], possible: Sequence[int]) -> Prior:
    """Tune a prior for the ``certain`` blocks, and add the ``possible`` ones with some evidence."""
    prior = reml.tune_scales(working, reml.shared_prior(working, certain)[0])[0]
    found = reml.additions(working, prior, possible)
    return prior.joined(Prior({j: v for j, (v, gain) in found.items() if gain > SOME_EVIDENCE}))


def bounded_blocks(
    blocks: list[Block], factors: Floats, kept: Bools
) -> tuple[list[Block], list[Block]]:
    """Return each block as it is tested, and as it enters the null model of another.

    Every row of the fit counts in a test, but a far curve is drawn in, so that a few faults cannot
    decide it. In a null model a kept curve stays as the fit has it.
    """
    tested = with_bounded_leverage(blocks, factors)
    return tested, [
        own if is_kept else drawn for own, drawn, is_kept in zip(blocks, tested, kept, strict=True)
    ]


def without_free_columns(working: Working, j: int) -> Working:
    """Take block ``j``'s unpenalised columns out of the null model too."""
    blocks = list(working.problem.blocks)
    if not blocks[j].n_free:
        return working
    blocks[j] = replace(blocks[j], n_free=0)
    return replace(working, problem=replace(working.problem, blocks=blocks))


def score_test(
    posterior: Posterior,
    resid: Floats,
    sampling: Sampling,
    candidates: Iterable[tuple[Floats, dict[float, float]]],
    inflation: Floats | float = 1.0,
    power: float = 0.5,
) -> float:
    """Return the p-value of one term, combined over the alternatives in ``candidates``.

    ``resid`` may have a column for each of several responses. ``inflation`` multiplies the score's
    standard deviation, and ``power`` is for `Posterior.whiten`.
    """
    regression, responses = posterior.regression, resid.reshape(len(resid), -1).T
    # Full residuals have lost each row's leverage in the blocks too; white ones have not.
    hat = posterior.hat_root() if power == 1 else regression.whiten(regression.scalar_scores)
    pvalues, shares = [], []
    for columns, alternatives in candidates:
        white = posterior.whiten(columns, power=power)
        strength, axes = np.linalg.eigh(white.T @ white)
        strength, axes = strength[-MOST_AXES:], axes[:, -MOST_AXES:]
        seen = strength > 1e-13 * (regression.precision @ np.vecdot(columns, columns)) + 1e-200
        if not seen.any():
            continue
        strength, axes = strength[seen], white @ (axes[:, seen] / np.sqrt(strength[seen]))
        scores = [sampling.scores(axes, each * inflation, hat, 0.0) for each in responses]
        # Each row has the axes' weights for one size of effect.
        signals = np.geomspace(1e-2, 1e14, 97)[:, None] * strength / strength[-1]
        gains = signals / (1 + signals)
        for freedom, share in alternatives.items():
            gain = gains[min(gains.sum(axis=1).searchsorted(freedom), len(gains) - 1)]
            statistic = float(np.sum(gain * (responses @ axes) ** 2))
            weighted = np.hstack([each * np.sqrt(gain) for each in scores])
            pvalues.append(flip_pvalue(statistic, weighted, sampling.repeats))
            shares.append(share)
    return _cauchy_combination(np.array(pvalues), np.array(shares)) if pvalues else 1.0


def alternatives_for(
    block: Block, nonlinear: Block | None
) -> Iterator[tuple[Floats, dict[float, float]]]:
    block = replace(block, n_free=0)
    for shape, alternatives in ALTERNATIVES.items():
        variances = shape.variances(block)
        yield block.columns[:, : len(variances)] * np.sqrt(variances), alternatives
    if nonlinear is not None:
        yield nonlinear.columns, NONLINEAR_ALTERNATIVES


def flip_pvalue(statistic: float, scores: Floats, repeats: Floats) -> float:
    """The chance that the squared norm of the rows' sum, with random signs, reaches ``statistic``.

    A row of ``scores`` stands for ``repeats`` equal ones, whose squares add up to its own.
    """
    unit = float(np.sum(scores**2))
    if not unit > 0:
        return 1.0
    scores = scores / np.sqrt(unit)
    gram, own = scores.T @ scores, np.vecdot(scores, scores) / repeats
    variance = 2 * (np.sum(gram**2) - repeats @ own**2)
    if variance < 1e-12:
        return 1.0
    third = np.sum(gram @ gram * gram) - 3 * own @ np.vecdot(scores @ gram, scores)
    third = 8 * (third + 2 * repeats @ own**3)
    freedom = 8 * variance**3 / max(third, 1e-3 * variance**1.5) ** 2
    value = freedom + (statistic / unit - 1) * np.sqrt(2 * freedom / variance)
    return float(special.chdtrc(freedom, max(value, 0)))


def _cauchy_combination(pvalues: Floats, shares: Floats) -> float:
    """Liu and Xie's Cauchy combination, which holds however the tests are correlated."""
    total = np.average(1 / np.tan(np.pi * pvalues.clip(1e-300, 0.99)), weights=shares)
    return float(np.arctan2(1, total) / np.pi)
