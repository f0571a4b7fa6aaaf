"""Adding a smooth function of the curves to a linear fit, under the same row model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._resources import progress_bar
from fdarobust.mixed import reml
from fdarobust.mixed.average import ALONE, Average, average, blend, fit
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.mixed.metric import learn_metric
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.robust.passes import Passes
from fdarobust.robust.rows import BULK, RowModel
from fdarobust.robust.search import Found, priors_around
from fdarobust.robust.selection import Choice, evidence_needed, refine
from fdarobust.terms.kernel import Aspects, KernelTerm, make_kernel
from fdarobust.terms.linear import LinearTerm, plain_curves

# The kernel's metric costs the cube of its rows, so it is learnt on a part of them.
LEARNING_ROWS = 250, 700
MOST_CURVES = 12
# A new curve brings a metric as well as a scale, so it needs twice the usual evidence, and twice
# that with this few rows, which a kernel can all but interpolate.
FEW_ROWS = 25
# What a curve that has a linear scale of its own must gain to enter the kernel too.
FURTHER_EVIDENCE = 2.0
SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class Bent:
    """A fit whose last block is the ``kernel``, and the linear fit to the same rows."""

    found: Found
    kernel: KernelTerm
    linear: Average


def add_kernel(
    straight: Found,
    terms: Sequence[LinearTerm],
    eligible: Sequence[int],
    progress: bool | None,
) -> Bent | None:
    """None unless the data support a nonlinear part."""
    problem, chosen = straight.passes.problem, straight.choice.prior.terms
    candidates = [j for j in plain_curves(terms) if j in eligible]
    if len(candidates) > MOST_CURVES:
        scores = measure_curvature(straight.fit, terms, candidates).scores
        merit = scores + 3 * np.isin(candidates, chosen)
        candidates = sorted(np.array(candidates)[np.argsort(-merit)[:MOST_CURVES]].tolist())
    if not candidates:
        return None
    anew = 2 * evidence_needed(problem) * (1 + FEW_ROWS / int(np.count_nonzero(problem.weights)))
    needed = dict.fromkeys(candidates, anew)
    needed |= dict.fromkeys({*chosen} - {*straight.choice.shared}, FURTHER_EVIDENCE)

    with progress_bar("Nonlinear fit", 3, progress) as bar:
        working, position = straight.fit.working, len(problem.blocks)
        # Far-out curves would set the kernel's scales, even where they do a line no harm.
        strange = straight.passes.flags.strangeness(candidates) > BULK
        unjudged = straight.passes.flags.strangeness(sorted({*candidates} - {*chosen})) > BULK
        doubted = unjudged | (strange & ~straight.judgement.sound)
        used = (working.weights > 0) & ~(doubted & (doubted.mean() < 0.5))
        working = replace(working, weights=1.0 * used, linear=straight.fit.linear)
        for turn in range(2):
            kernel, block, prior = _learn(working, straight.fit.prior, terms, candidates, needed)
            # The kernel may stand in for a linear curve, but not where it fades, so all stay.
            blocks = [
                replace(each, penalty_weight=0.0) if j in (*kernel.parents, *chosen) else each
                for j, each in enumerate(problem.blocks)
            ]
            wider = replace(working.problem, blocks=[*blocks, block])
            passes = Passes(RowModel(wider), straight.passes.flags.for_blocks(wider))
            before = working.weights > 0
            rows = passes.settle(replace(working, problem=wider), prior)
            equal = passes.readmit(rows, benefit=0)  # a kernel hides the harm that a fault does
            bar.update()
            narrower = replace(rows.working.problem, blocks=problem.blocks)
            working = replace(rows.working, problem=narrower, weights=1.0 * rows.judgement.sound)
            # A kernel that was learnt on the wrong rows is learnt again.
            if turn or np.mean(before != (working.weights > 0)) < 0.02:
                break
            candidates = kernel.parents
        choice = _tied_as(
            straight.choice, refine(equal.working, equal.prior, eligible), equal.working
        )
        joint = fit(
            reml.tune_ratio(passes.discount_tails(rows, equal), choice.prior), [choice.prior]
        )
        bar.update()

        linear_prior = choice.prior.without([position])
        lines = fit(joint.working, priors_around(joint.working, _usable(linear_prior, straight)))
    gain = lines.score - joint.score
    if gain < max(needed[j] for j in kernel.parents):
        return None
    if not problem.family.has_additive_errors:
        lines = replace(average(joint.working, [m.prior for m in lines.members]), prior=lines.prior)
    counts = joint.working.counts * (joint.variance < ALONE)
    mixtures = lines.held_out + SHARES[:, None] * (joint.held_out - lines.held_out)
    # Held-out rows favour the kernel, whose metric they helped to learn; the prior is level.
    losses = joint.working.loss(mixtures, counts)
    belief = np.exp((losses.min() - losses) / 4)
    blended = blend(joint, lines, float(belief @ SHARES / belief.sum()))
    evidence = choice.evidence.copy()
    evidence[kernel.parents] = gain
    evidence[chosen] = np.fmax(evidence[chosen], straight.choice.evidence[chosen])
    converged = straight.converged and rows.converged and choice.converged and joint.converged
    found = Found(passes, blended, replace(choice, evidence=evidence), converged)
    return Bent(found, kernel, lines)


def _learn(
    working: Working,
    prior: Prior,
    terms: Sequence[LinearTerm],
    candidates: Sequence[int],
    needed: dict[int, float],
) -> tuple[KernelTerm, Block, Prior]:
    """The kernel, its block, and a prior for the linear blocks with that one after them."""
    problem = working.problem
    part = working.on(working.some_rows(int(np.clip(len(problem) // 8, *LEARNING_ROWS))))
    columns, chosen = part.problem.columns, prior.terms
    faint = Prior.shared(problem.blocks, candidates, Shape(25)).scaled(0.1)
    used = working.weights > 0
    parts = [Aspects.learn(j, terms[j], problem.columns[j][used]) for j in candidates]
    metric = learn_metric(part, faint.joined(prior), parts, needed)
    kernel = make_kernel(metric.parts, metric.weights, columns)
    block = kernel.block(kernel.columns(problem.columns))
    linear = metric.linear.without(set(candidates) - {*chosen, *kernel.parents})
    own = Prior({len(problem.blocks): np.full(len(kernel.mean), metric.height)})
    return kernel, block, linear.joined(own)


def _tied_as(linear: Choice, choice: Choice, working: Working) -> Choice:
    """Curves that shared a scale still do; what free ones gain would pass for the kernel's work."""
    if not linear.shared:
        return choice
    tied = linear.prior.without({*linear.prior.terms} - {*linear.shared})
    prior = reml.tune_scales(working, choice.prior.joined(tied), linear.shared)[0]
    return replace(choice, prior=prior, shared=linear.shared)


def _usable(prior: Prior, straight: Found) -> Prior:
    """The linear fit's own scales, where it has them; the kernel may have taken over from these."""
    own = straight.fit.prior
    return prior.joined(own.without(set(own.terms) - set(prior.terms)))
