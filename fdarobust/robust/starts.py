"""The first judgement of the rows: the best of several starts, on a sketch of the problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fdarobust._numerics import principal_axes, robust_sd, thin
from fdarobust._typing import Bools, Floats
from fdarobust.lasso.start import Start
from fdarobust.mixed.average import fit
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.robust.halves import trimmed_resid
from fdarobust.robust.passes import Passes, Rows
from fdarobust.robust.rows import BULK, MOST_ROWS, RowModel

# Rows are first judged under this shape, before the curves have been weighed.
FIRST_SHAPE = Shape(60)
SKETCH_COLUMNS = 64
UNHEARD = 1e-8
# Of true faults, up to this share may have an extreme response that happens to be predicted.
BY_CHANCE = 0.03
# A start from half of the rows is followed up if its errors are under this share of the best's.
PROMISING = 0.6


def first_rows(whole: Passes, start: Start, eligible: Sequence[int]) -> tuple[Passes, Rows]:
    """The rows, and the passes that they belong to: on all rows, but perhaps fewer columns."""
    problem = whole.problem
    if len(problem) <= 2 * MOST_ROWS:
        blocks = [_sketch(block) for block in problem.blocks]
        passes = Passes(RowModel(replace(problem, blocks=blocks)), whole.flags)
        return passes, _best_start(passes, start, eligible)
    some = thin(len(problem), MOST_ROWS)
    part = Passes(RowModel(problem.take(some)), whole.flags.take(some))
    found = first_rows(part, replace(start, linear=start.linear[some]), eligible)[1]
    weights = np.zeros(len(problem))
    weights[some] = found.judgement.weights
    prior = Prior.shared(problem.blocks, found.prior.terms, FIRST_SHAPE)
    first = fit(Working.initial(problem, weights), [prior])
    return whole, whole.settle(Rows(first, whole.judge(first)).working, prior)


def _sketch(block: Block) -> Block:
    """The leading principal components under the first shape, to which wild rows add little."""
    root = np.sqrt(FIRST_SHAPE.variances(block))
    if min(len(block.columns), len(root)) < 1.3 * SKETCH_COLUMNS:
        return block
    scaled = block.columns[:, : len(root)] * root
    tamed = scaled / np.sqrt(np.maximum(np.vecdot(scaled, scaled), 1))[:, None]
    columns = scaled @ principal_axes(tamed)[1][:, :SKETCH_COLUMNS]
    return replace(block, columns=columns, roughness=np.zeros(SKETCH_COLUMNS), prior=None)


def _best_start(passes: Passes, start: Start, eligible: Sequence[int]) -> Rows:
    """Of three: the LAD group lasso, all rows with all curves, and the best half of the rows."""
    ones = np.ones(len(passes.problem))
    terms = np.flatnonzero(start.kept).tolist() or eligible
    strangeness = passes.flags.strangeness(terms)
    misses = np.abs(passes.model.laws(start.linear, 0 * ones, ones, strangeness).standardised)
    # The lasso saw the median in place of an unusual curve, so says little of that row. With any
    # real weight, a group of such rows could tilt the fit until it looked sound.
    heard = np.where(passes.flags.unusual(terms), UNHEARD, (misses < BULK) | (strangeness > 0))
    best = _from(passes, heard, terms)
    if best.judgement.sound.all() and terms == eligible:
        found = [best]
    else:
        found = [_from(passes, ones, eligible, best), best]
    leader = max(found, key=lambda rows: rows.score)
    # The lasso's curves suit a few halves best, unless it has missed one.
    tilted = (
        [leader] if leader.prior.terms == eligible or not leader.judgement.sound.all() else found
    )
    found += filter(None, [_from_best_half(passes, rows) for rows in tilted])
    return max(
        (rows for rows in found if not _refutes(passes, found[0], rows)),
        key=lambda rows: rows.score,
    )


def _refutes(passes: Passes, witness: Rows, accused: Rows) -> bool:
    """Whether most extreme responses that ``accused`` calls faults are predicted by their curves.

    A bad response has nothing to do with its curve, and a bad curve's response is ordinary.
    """
    problem, model = passes.problem, passes.model
    charged = ~accused.judgement.sound & ~model.ordinary_response & (problem.weights > 0)
    misses = problem.y - problem.family.mean(witness.fit.held_out)
    predicted = witness.judgement.sound & (np.abs(misses) < np.abs(model.centred[0]) / 3)
    by_chance = BY_CHANCE * np.count_nonzero(problem.weights[~accused.judgement.sound])
    return bool(np.sum(charged & predicted) > max(charged.sum() / 2, by_chance))


def _from(
    passes: Passes, rows: Floats | Bools, terms: Sequence[int], rival: Rows | None = None
) -> Rows:
    """Isolated curves begin with next to no weight, so that they cannot vouch for each other."""
    problem = passes.problem
    isolation = np.clip(
        2 * passes.flags.strangeness(terms, company=rival is not None) / BULK, 1, 30
    )
    weights = np.where(problem.protected, 1.0, rows / isolation**8)
    prior = Prior.shared(problem.blocks, terms, FIRST_SHAPE)
    return passes.settle(Working.initial(problem, weights), prior, rival)


def _from_best_half(passes: Passes, rows: Rows) -> Rows | None:
    """None unless some half of the rows promises far smaller errors."""
    problem = passes.problem
    if not problem.family.has_additive_errors:
        return None
    counts = problem.weights * (passes.flags.strangeness(rows.prior.terms) < BULK)
    before = problem.y - rows.fit.held_out
    resid = trimmed_resid(rows.fit.members[0].posterior, np.flatnonzero(counts), before)
    if resid is None:
        return None
    spread = max(robust_sd(resid, counts), passes.model.least_scale)
    if spread > PROMISING * robust_sd(before, counts):
        return None
    weights = 1.0 * ((counts > 0) & (np.abs(resid) < 2.5 * spread) | problem.protected)
    return passes.settle(Working.initial(problem, weights), rows.prior, rows)
