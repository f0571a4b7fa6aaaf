"""Adding one smooth function of the curves, with coefficients of its own in each component."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.mixed import reml
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.robust.flags import Flags
from fdarobust.robust.nonlinear import MOST_CURVES, evidence_for_kernel, learn_kernel
from fdarobust.robust.selection import Choice, evidence_needed
from fdarobust.terms.kernel import KernelTerm
from fdarobust.terms.linear import LinearTerm, plain_curves
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class JointKernel:
    """A kernel, its block, and the choice of curves with that block last."""

    kernel: KernelTerm
    block: Block
    choice: Choice


def add_joint_kernel(
    working: Working,
    linear: Choice,
    flags: Flags,
    terms: Sequence[LinearTerm],
    eligible: Sequence[int],
) -> JointKernel | None:
    """Extend the ``linear`` choice. Return None unless the data support a nonlinear part."""
    problem = working.problem
    candidates = [j for j in plain_curves(terms) if j in eligible]
    candidates = sorted(sorted(candidates, key=lambda j: -linear.evidence[j])[:MOST_CURVES])
    if not candidates:
        return None
    needed = evidence_for_kernel(problem, linear, candidates)
    # The faults of a curve that is not in the linear model were never judged.
    unjudged = flags.strangeness(sorted({*candidates} - {*linear.prior.terms}))
    doubted = (unjudged > TUNING.unusual_beyond) & ~problem.protected
    trusted = working.reweighted(working.weights * ~(doubted & (doubted.mean() < 0.5)))
    kernel, prior = learn_kernel(trusted, linear.prior, terms, candidates, needed)

    block = kernel.block(kernel.columns(problem.columns))
    wider = replace(working, problem=replace(problem, blocks=[*problem.blocks, block]))
    prior, settled = reml.tune_scales(wider, prior, linear.shared)
    deviance = reml.evidence(wider, prior, each=False)[0]
    gain = linear.deviance - deviance
    if gain < evidence_needed(problem) + max(needed[j] for j in kernel.parents):
        return None
    evidence: Floats = np.append(linear.evidence, gain)
    evidence[[j for j in kernel.parents if j not in linear.prior.terms]] = gain
    return JointKernel(kernel, block, Choice(prior, deviance, evidence, linear.shared, settled))
