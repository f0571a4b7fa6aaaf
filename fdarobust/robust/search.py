"""The search for the default fit: judging the rows and choosing the curves, in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import median, quantile, thin
from fdarobust._resources import progress_bar
from fdarobust._typing import Bools, Floats
from fdarobust.lasso.start import Start
from fdarobust.mixed import reml
from fdarobust.mixed.average import Average, fit
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.window import Window
from fdarobust.mixed.working import Working
from fdarobust.problem import Problem
from fdarobust.robust.flags import Flags
from fdarobust.robust.held_out import ROUGHLY, HeldOut
from fdarobust.robust.responses import fit_mixture
from fdarobust.robust.rows import Verdicts, judge_rows
from fdarobust.robust.selection import Choice, choose_curves
from fdarobust.robust.sketch import sketch
from fdarobust.tuning import TUNING

MOST_ROUNDS = 6
WINDOW_LEVELS = 2
# The first round looks at this many rows, if there are over twice as many.
FIRST_ROWS = 2000


@dataclass(frozen=True)
class Found:
    """The final fit, with the verdicts on the rows and the choice of curves behind it."""

    fit: Average
    verdicts: Verdicts
    choice: Choice
    converged: bool


def search(
    problem: Problem, flags: Flags, start: Start, eligible: Sequence[int], progress: bool | None
) -> Found:
    """``eligible`` are the blocks that may enter the model."""
    with progress_bar("Fitting", 3, progress) as bar:
        if problem.protected[problem.weights > 0].all():
            working = Working.initial(problem, np.ones(len(problem)))
            verdicts, settled = Verdicts.keeping_all(working), True
            choice = _choose(verdicts, _first_terms(start, eligible), eligible)
        else:
            verdicts, choice = _first_round(problem, flags, start, eligible)
            bar.update()
            settled = _is_confirmed(verdicts, choice, _first_terms(start, eligible), flags)
            if not settled:
                verdicts, choice, settled = _later_rounds(flags, verdicts, choice, eligible)
        bar.update()
        working = reml.tune_ratio(verdicts.discounted, choice.prior)
        final = fit(working, final_priors(working, choice.prior))
    converged = settled and verdicts.converged and choice.converged and final.converged
    return Found(final, verdicts, choice, bool(converged))


def _first_terms(start: Start, eligible: Sequence[int]) -> list[int]:
    return [j for j in eligible if start.kept[j]]


def _first_round(
    problem: Problem, flags: Flags, start: Start, eligible: Sequence[int]
) -> tuple[Verdicts, Choice]:
    """Judge the rows on a sketch of the lasso's curves, under a prior of middling smoothness."""
    if len(problem) > 2 * FIRST_ROWS:
        return _first_round_on_some_rows(problem, flags, start, eligible)
    terms = _first_terms(start, eligible)
    judged_on = terms or eligible
    starts = [np.zeros(len(problem), dtype=bool), *_suspects(problem, flags, start, judged_on)]
    working = Working.initial(problem, np.ones(len(problem)))
    verdicts = _judge_on_sketch(working, judged_on, flags, starts)
    return verdicts, _choose(verdicts, terms, eligible)


def _judge_on_sketch(
    working: Working, terms: Sequence[int], flags: Flags, starts: Sequence[Bools]
) -> Verdicts:
    blocks = working.problem.blocks
    small, prior = sketch(working.problem, Prior.shared(blocks, terms, Shape(TUNING.first_cutoff)))
    verdicts = judge_rows(replace(working, problem=small), prior, flags, starts)
    whole = replace(verdicts.working.problem, blocks=blocks)
    return replace(verdicts, working=replace(verdicts.working, problem=whole))


def _first_round_on_some_rows(
    problem: Problem, flags: Flags, start: Start, eligible: Sequence[int]
) -> tuple[Verdicts, Choice]:
    some = thin(len(problem), FIRST_ROWS)
    part = replace(start, linear=start.linear[some], resid=start.resid[some])
    verdicts, choice = _first_round(problem.take(some), flags.take(some), part, eligible)
    weights = np.zeros(len(problem))
    weights[some] = verdicts.working.weights
    held_out = HeldOut(fit(Working.initial(problem, weights), [choice.prior]))
    missed = np.abs(held_out.laws(weights > 0).standardised) > TUNING.unusual_beyond
    working = Working.initial(problem, 1.0 * ~missed)
    # These curves were weighed on some rows only, so the next round must weigh them again.
    return Verdicts.keeping_all(working), replace(choice, is_provisional=True)


def _suspects(problem: Problem, flags: Flags, start: Start, terms: Sequence[int]) -> list[Bools]:
    """First guesses at the bad responses: the lasso's worst misses, and its extreme predictions.

    Rows that have bent the lasso are among the second rather than the first.
    """
    usual = problem.weights * (flags.strangeness(terms) == 0)
    usual = usual if usual.any() else problem.weights
    if problem.family.has_classes:
        laws = problem.family.error_laws(problem.y, start.linear, np.zeros(len(problem)), usual)
        return [np.abs(laws.standardised) > TUNING.unusual_beyond]

    def beyond_core(values: Floats, weights: Floats) -> Bools:
        sizes = np.abs(values - median(values, weights))
        return sizes > quantile(sizes, TUNING.core_share, weights)

    if not problem.family.has_additive_errors:
        # Without its large counts, one end of a fit would sink to zero and seem certain.
        return [beyond_core(start.resid, usual)]
    return [beyond_core(start.resid, usual), beyond_core(start.linear, problem.weights)]


def _is_confirmed(verdicts: Verdicts, choice: Choice, first: list[int], flags: Flags) -> bool:
    """Whether a further round is needless, as it is for most clean samples.

    That is so if the lasso's curves were chosen, no flagged row is in question, and the same
    responses look bad under the chosen prior.
    """
    problem = verdicts.working.problem
    in_question = verdicts.doubted | verdicts.bad_curves
    if choice.is_provisional or choice.prior.terms != first or in_question.any():
        return False
    if problem.has_repeats or not first:
        return False
    held_out = HeldOut(fit(verdicts.working, [choice.prior], ROUGHLY))
    judged = (problem.weights > 0) & (flags.strangeness(first) == 0)
    faults = verdicts.bad_responses & judged
    return np.array_equal(fit_mixture(held_out, judged, faults).faults, faults)


def _later_rounds(
    flags: Flags, verdicts: Verdicts, choice: Choice, eligible: Sequence[int]
) -> tuple[Verdicts, Choice, bool]:
    """Judge the rows under the chosen prior, until that leads to curves that were tried before."""
    tried: list[list[int]] = []
    rounds: list[tuple[Verdicts, Choice]] = []
    for _ in range(MOST_ROUNDS):
        tried.append(choice.prior.terms)
        before = verdicts
        working = reml.tune_ratio(before.working, choice.prior)
        if choice.prior.terms or not eligible:
            verdicts = judge_rows(working, choice.prior, flags, [~before.kept])
        else:
            # No curve flags a row now, but a miss that the curves foretell is still no fault.
            verdicts = _judge_on_sketch(working, eligible, flags.of_no_block(), [~before.kept])
        if np.array_equal(verdicts.kept, before.kept) and not choice.is_provisional:
            return verdicts, choice, True
        choice = _choose(verdicts, choice.own_scales, eligible)
        rounds.append((verdicts, choice))
        if choice.prior.terms in tried:
            # If the rounds have gone in a circle, keeping rows is the safe side.
            circle = rounds[tried.index(choice.prior.terms) :]
            return *max(circle, key=lambda each: each[0].working.counts.sum()), True
    return verdicts, choice, False


def _choose(verdicts: Verdicts, first: Sequence[int], eligible: Sequence[int]) -> Choice:
    working = verdicts.working
    if working.problem.family.has_classes:
        # The labels that a fit doubts are those against its curves, so without them an idle curve
        # would gain evidence. They do least squares little harm.
        working = working.reweighted(np.maximum(working.weights, verdicts.bad_responses))
    weighing = working.for_evidence
    if weighing.intercepts is not None:
        weighing = reml.tune_ratio(weighing, reml.shared_prior(weighing, first)[0])
    return choose_curves(weighing, first or eligible[:1], eligible)


def priors_around(working: Working, prior: Prior) -> list[Prior]:
    """The prior, and its blocks in the same proportions under every shape that the data allow."""
    if not prior.terms:
        return [prior]
    blocks = working.problem.blocks
    inside = [blocks[j] for j in prior.terms]

    def posterior(shape: Shape) -> reml.Spectrum:
        return working.posterior(prior.reshaped(blocks, shape))

    shapes = [shape for shape, _ in reml.plausible_shapes(inside, posterior)]
    if working.problem.family.has_classes:
        # Labels tell too little to choose among so many priors: more of them predict worse.
        shapes = [shape for shape in shapes if shape.slope < 2]
    own = [prior] if len(prior.terms) > 1 else []
    return own + [prior.reshaped(blocks, shape) for shape in shapes]


def final_priors(working: Working, prior: Prior) -> list[Prior]:
    """The even priors of `priors_around`, and the likeliest of them under some windows.

    The parts of a window are tried if it is likelier than the wider one of which it is a part.
    Labels get no windows.
    """
    priors, problem = priors_around(working, prior), working.problem
    if problem.family.has_classes or not any(problem.blocks[j].is_cosine for j in prior.terms):
        return priors

    def deviance(prior: Prior) -> float:
        return float(working.posterior(prior).deviances.min())

    best = min(priors, key=deviance)
    for _ in range(WINDOW_LEVELS):
        parts = [replace(best, window=part) for part in (best.window or Window()).parts]
        priors += parts
        narrower = min(parts, key=deviance)
        if deviance(narrower) > deviance(best):
            break
        best = narrower
    return priors
