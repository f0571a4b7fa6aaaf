"""Adding a smooth function of the curves to a linear fit, and judging the rows under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._resources import progress_bar
from fdarobust.mixed import reml
from fdarobust.mixed.average import ALONE, Average, average, blend, fit, votes
from fdarobust.mixed.baseline import with_own_baseline
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.mixed.metric import learn_metric
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem
from fdarobust.robust.flags import Flags
from fdarobust.robust.rows import Verdicts, judge_rows
from fdarobust.robust.search import Found, final_priors
from fdarobust.robust.selection import Choice, evidence_needed, refine
from fdarobust.terms.kernel import Aspects, KernelTerm, make_kernel
from fdarobust.terms.linear import LinearTerm, plain_curves
from fdarobust.tuning import TUNING

# The kernel's metric costs the cube of its rows, so it is learnt on a part of them.
LEARNING_ROWS = 250, 700
MOST_CURVES = 12
# A new curve brings a metric as well as a scale, so it needs twice the usual evidence, and twice
# that with this few rows, which a kernel can all but interpolate.
FEW_ROWS = 25
# What a curve that has a linear scale of its own must gain to enter the kernel too.
FURTHER_EVIDENCE = 2.0
# The kernel is learnt again if the verdicts under it differ for over this share of the rows.
ROWS_CHANGED = 0.02
# The shares of the nonlinear fit that are tried in its blend with the linear one.
SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class KernelFit:
    """A fit whose last block is the ``kernel``, and the linear fit to the same rows."""

    found: Found
    kernel: KernelTerm
    linear: Average


def add_kernel(
    straight: Found,
    flags: Flags,
    terms: Sequence[LinearTerm],
    eligible: Sequence[int],
    progress: bool | None,
) -> KernelFit | None:
    """Extend the linear fit ``straight``. Return None unless the data support a nonlinear part."""
    needed = _evidence_needed_by_candidate(straight, terms, eligible)
    if not needed:
        return None
    with progress_bar("Nonlinear fit", 2, progress) as bar:
        kernel, prior, verdicts = _learn_and_judge(straight, flags, terms, needed)
        bar.update()
        working = verdicts.working
        choice = _tied_as(straight.choice, refine(working, prior, eligible), working)
        joint = fit(reml.tune_ratio(verdicts.discounted, choice.prior), [choice.prior])
        position = len(working.problem.blocks) - 1
        linear_prior = _with_linear_scales(choice.prior.without([position]), straight)
        linear = fit(joint.working, final_priors(joint.working, linear_prior))
    gain = linear.score - joint.score
    if gain < max(needed[j] for j in kernel.parents):
        return None
    joint = with_own_baseline(joint)
    if not working.problem.family.has_additive_errors:
        # A blend needs both fits on one working response.
        priors = [member.prior for member in linear.members]
        linear = replace(average(joint.working, priors), prior=linear.prior)

    # A curve's linear part and the kernel can stand in for each other, so the curves keep the
    # evidence that they had without it.
    evidence = np.append(straight.choice.evidence, choice.evidence[position])
    joined = [j for j in choice.prior.terms if j not in (*straight.choice.prior.terms, position)]
    joined = [j for j in joined if j not in kernel.parents]
    evidence[joined] = choice.evidence[joined]
    converged = straight.converged and verdicts.converged and choice.converged and joint.converged
    found = Found(_blended(joint, linear), verdicts, replace(choice, evidence=evidence), converged)
    return KernelFit(found, kernel, linear)


def _evidence_needed_by_candidate(
    straight: Found, terms: Sequence[LinearTerm], eligible: Sequence[int]
) -> dict[int, float]:
    """The curves that may enter the kernel, each with the fall in deviance that it must bring."""
    problem, chosen = straight.fit.working.problem, straight.choice.prior.terms
    candidates = [j for j in plain_curves(terms) if j in eligible]
    if len(candidates) > MOST_CURVES:
        scores = measure_curvature(straight.fit, terms, candidates).scores
        merit = scores + TUNING.unusual_beyond * np.isin(candidates, chosen)
        candidates = sorted(np.array(candidates)[np.argsort(-merit)[:MOST_CURVES]].tolist())
    return evidence_for_kernel(problem, straight.choice, candidates)


def evidence_for_kernel(
    problem: Problem, linear: Choice, candidates: Sequence[int]
) -> dict[int, float]:
    anew = 2 * evidence_needed(problem) * (1 + FEW_ROWS / int(np.count_nonzero(problem.weights)))
    return {j: FURTHER_EVIDENCE if j in linear.own_scales else anew for j in candidates}


def _learn_and_judge(
    straight: Found, flags: Flags, terms: Sequence[LinearTerm], needed: dict[int, float]
) -> tuple[KernelTerm, Prior, Verdicts]:
    """Learn the kernel on the rows that the linear fit kept, and judge every row under it."""
    problem, chosen = straight.fit.working.problem, straight.choice.prior.terms
    candidates, verdicts = list(needed), straight.verdicts
    # Far-out curves would set the kernel's scales, even where they do a line no harm.
    unjudged = flags.strangeness(sorted({*candidates} - {*chosen})) > TUNING.unusual_beyond
    doubted = (verdicts.doubted | unjudged) & ~problem.protected
    used = verdicts.kept & ~(doubted & (doubted.mean() < 0.5))
    working = replace(straight.fit.working, weights=1.0 * used, linear=straight.fit.linear)
    for _ in range(2):
        kernel, prior = learn_kernel(working, straight.fit.prior, terms, candidates, needed)
        # The kernel may stand in for a linear curve, but not where it fades, so all stay.
        blocks = [
            replace(block, penalty_weight=0.0) if j in (*kernel.parents, *chosen) else block
            for j, block in enumerate(problem.blocks)
        ]
        blocks.append(kernel.block(kernel.columns(problem.columns)))
        wider = replace(working, problem=replace(working.problem, blocks=blocks))
        starts = [np.zeros(len(problem), dtype=bool), ~verdicts.kept]
        verdicts = judge_rows(wider, prior, flags.for_blocks(wider.problem), starts)
        before, used = used, verdicts.kept & ~verdicts.doubted
        if np.mean(before != used) < ROWS_CHANGED:
            break
        narrower = replace(verdicts.working.problem, blocks=problem.blocks)
        working = replace(verdicts.working, problem=narrower, weights=1.0 * used)
        candidates = kernel.parents
    return kernel, prior, verdicts


def learn_kernel(
    working: Working,
    prior: Prior,
    terms: Sequence[LinearTerm],
    candidates: Sequence[int],
    needed: dict[int, float],
) -> tuple[KernelTerm, Prior]:
    """The kernel, and a prior for the linear blocks with the kernel's block after them."""
    problem = working.problem
    part = working.on(working.some_rows(int(np.clip(len(problem) // 8, *LEARNING_ROWS))))
    faint = Prior.shared(problem.blocks, candidates, Shape(25)).scaled(0.1)
    used = working.weights > 0
    parts = [Aspects.learn(j, terms[j], problem.columns[j][used]) for j in candidates]
    metric = learn_metric(part, faint.joined(prior), parts, needed)
    kernel = make_kernel(metric.parts, metric.weights, part.problem.columns)
    linear = metric.linear.without(set(candidates) - {*prior.terms, *kernel.parents})
    own = Prior({len(problem.blocks): np.full(len(kernel.mean), metric.height)})
    return kernel, linear.joined(own)


def _tied_as(linear: Choice, choice: Choice, working: Working) -> Choice:
    """Curves that shared a scale still do; what free ones gain would pass for the kernel's work."""
    if not linear.shared:
        return choice
    tied = linear.prior.without(linear.own_scales)
    prior = reml.tune_scales(working, choice.prior.joined(tied), linear.shared)[0]
    return replace(choice, prior=prior, shared=linear.shared)


def _with_linear_scales(prior: Prior, straight: Found) -> Prior:
    """The linear fit's own scales, where it has them; the kernel may have taken over from these."""
    own = straight.fit.prior
    return prior.joined(own.without(set(own.terms) - set(prior.terms)))


def _blended(joint: Average, linear: Average) -> Average:
    """Mix the two fits, with each share weighed by its held-out loss.

    The mean share is taken and not the best, since the held-out rows helped to learn the kernel.
    """
    counts = joint.working.counts * (joint.variance < ALONE)
    mixtures = linear.held_out + SHARES[:, None] * (joint.held_out - linear.held_out)
    return blend(joint, linear, float(votes(joint.working.loss(mixtures, counts)) @ SHARES))
