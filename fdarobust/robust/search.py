"""The search for the default fit: the rows and the curves in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from fdarobust._resources import progress_bar
from fdarobust.lasso.start import Start
from fdarobust.mixed import reml
from fdarobust.mixed.average import Average, fit
from fdarobust.mixed.prior import SLOPED, Prior, Shape, ladder
from fdarobust.mixed.working import Working
from fdarobust.robust.passes import Passes, Rows
from fdarobust.robust.rows import BULK, Judgement
from fdarobust.robust.selection import Choice, choose_curves, evidence_needed
from fdarobust.robust.starts import FIRST_SHAPE, first_rows

MOST_ROUNDS = 6
# The rows are judged again under a prior that lowers the deviance by this much a row.
FAR_BETTER = 0.3
# An empty model is refused if it raises the held-out deviance by this many scales' cost a curve.
PLAINLY = 2.0


@dataclass(frozen=True)
class Found:
    """The final fit, and the choice of curves behind it."""

    passes: Passes
    fit: Average
    choice: Choice
    converged: bool

    @cached_property
    def judgement(self) -> Judgement:
        """The rows as the final fit sees them."""
        return self.passes.judge(self.fit)


def search(whole: Passes, start: Start, eligible: Sequence[int], progress: bool | None) -> Found:
    def unsketched(working: Working) -> Working:
        if working.problem.blocks is whole.problem.blocks:
            return working
        return replace(working, problem=replace(whole.problem, family=working.problem.family))

    terms = np.flatnonzero(start.kept).tolist()
    with progress_bar("Fitting", 3, progress) as bar:
        passes, rows = first_rows(whole, start, eligible)
        equal = passes.readmit(rows)
        discounted = cache(partial(passes.discount_tails, rows, equal))
        bar.update()
        for turn in range(MOST_ROUNDS):
            # A discount favours the curves that set it. A lone curve has no rival to wrong, and
            # the final fit can then reuse its posteriors.
            judged = discounted() if len(eligible) == 1 else equal.working
            deviance = judged.posterior(rows.prior).deviances.min()  # while it is still remembered
            working = unsketched(judged)
            weighing = _for_weighing(whole, working, rows.prior.terms)
            choice = choose_curves(weighing, terms or eligible[:1], eligible)
            bar.update(turn == 0)
            terms = [j for j in choice.prior.terms if j not in choice.shared]
            # Other curves, or a far better prior for the same ones, see the rows otherwise.
            gain = deviance - choice.deviance
            better = weighing is working and gain > FAR_BETTER * working.likelihood.freedom
            if settled := choice.prior.terms == rows.prior.terms and (turn > 0 or not better):
                break
            before, kept = rows, equal.working.weights
            rows = whole.settle(unsketched(rows.working), choice.prior)
            loss = 2 * (before.score - max(rows.score, -1e300)) / evidence_needed(whole.problem)
            if rescued := not choice.prior.terms and loss > PLAINLY * len(before.prior.terms):
                # The marginal likelihood can miss a curve that plainly predicts held-out rows.
                choice = _on_held_out_evidence(weighing, choice, before, rows)
                rows = whole.settle(unsketched(before.working), choice.prior)
            equal = whole.readmit(rows)
            same = np.array_equal(equal.working.weights, kept)
            discounted = cache(partial(whole.discount_tails, rows, equal))
            if settled := same or rescued or (turn > 0 and rows.score <= before.score + 1):
                break
        working = working if discounted() is judged else unsketched(discounted())
        working = reml.tune_ratio(working, choice.prior)
        final = _final_fit(whole, rows, working, choice.prior)
    converged = settled and rows.converged and choice.converged and final.converged
    return Found(whole, final, choice, bool(converged))


def _for_weighing(passes: Passes, working: Working, terms: Sequence[int]) -> Working:
    weighing = working.for_evidence
    if weighing is not working:
        # A wrong label does least squares little harm, but the labels that a fit has doubted are
        # those against its curves, and without them an idle curve would gain evidence.
        usual = passes.flags.strangeness(terms) == 0
        weighing = weighing.reweighted(np.maximum(weighing.weights, usual))
    if weighing.intercepts is None:
        return weighing
    return reml.tune_ratio(weighing, reml.shared_prior(weighing, terms)[0])


def _final_fit(passes: Passes, rows: Rows, working: Working, prior: Prior) -> Average:
    """Bad curves that did a rough prior no harm can still rule out a smoother one that is best."""
    final = fit(working, priors_around(working, prior))
    bad = ~rows.judgement.sound & (passes.flags.strangeness(prior.terms) > BULK)
    if not working.weights[bad].any():
        return final
    strict = working.reweighted(working.weights * ~bad)
    return passes.least_harmful(rows, [final, fit(strict, priors_around(strict, prior))])


def _on_held_out_evidence(working: Working, choice: Choice, before: Rows, after: Rows) -> Choice:
    terms = before.prior.terms
    choice.evidence[terms] = 2 * (before.score - after.score)
    prior = Prior.shared(working.problem.blocks, terms, FIRST_SHAPE)
    return replace(choice, prior=prior, shared=terms if len(terms) > 1 else [])


def priors_around(working: Working, prior: Prior) -> list[Prior]:
    """The prior, and its blocks in the same proportions under every shape that the data allow."""
    if not prior.terms:
        return [prior]
    blocks = working.problem.blocks
    inside = [blocks[j] for j in prior.terms]

    def posterior(shape: Shape) -> reml.Spectrum:
        return working.posterior(prior.reshaped(blocks, shape))

    ladders = ladder(inside), ladder(inside, SLOPED)
    shapes = [shape for each in ladders for shape, _ in reml.climb(each, posterior)]
    own = [prior] if len(prior.terms) > 1 else []
    return own + [prior.reshaped(blocks, shape) for shape in shapes]
