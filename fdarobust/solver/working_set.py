"""Solve on the columns that matter, and let the dual check the rest.

Two kinds of column wait outside: groups whose score is well under their ``lam``, and the trailing
columns of a group that together have next to no score. Designs rotated to principal axes have many
of the second kind.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.solver.certificate import certify
from fdarobust.solver.factoring import FEW_COLUMNS
from fdarobust.solver.irls import NEARLY, cold_start, iterate
from fdarobust.solver.problem import Batch, Design, Groups, Iterate, Solution

JOINS_ABOVE = 0.85
# A late newcomer costs a proof most of its passes again, so doubtful groups start inside:
# more of them where they are cheap, because the columns are few or outnumber the rows.
PROOF_JOINS_ABOVE = 0.6
WORTH_A_COPY = 0.75
FIRST_STAGE_TOL = 3e-3


def solve_roughly(
    batch: Batch, start: Solution | None, tol: float | Floats, max_iter: int
) -> Solution:
    """Solve to an estimated gap of ``tol``. Groups that belong at zero may be left near it.

    A ``start`` solves the same problems at another ``lam``.
    """
    return _solve(batch, start, np.full(len(batch), tol), max_iter, prove=False)


def solve_exactly(batch: Batch, tol: float, max_iter: int) -> Solution:
    """Solve to a proven gap of ``tol``, with exact zeros, in at most ``max_iter`` passes.

    It aims at a little less, which rounding sometimes puts out of reach.
    """
    first = solve_roughly(batch, None, max(tol, FIRST_STAGE_TOL), max_iter)
    last = _solve(
        batch,
        first,
        np.full(len(batch), tol / NEARLY),
        max_iter - first.n_iter.max(),
        prove=True,
    )
    coef, gap = certify(batch, last.point.coef, last.point.dual)
    return Solution(
        replace(last.point, coef=coef),
        batch.y - batch.predict(coef),
        last.correlation,
        last.nearness,
        gap,
        np.maximum(last.gap, gap) <= tol,
        first.n_iter + last.n_iter,
    )


def _solve(
    batch: Batch, start: Solution | None, tol: Floats, max_iter: int, prove: bool
) -> Solution:
    """Solve on a working set, and enlarge it until the dual asks for no other column."""
    if start is None:
        point, resid = cold_start(batch), np.tile(batch.y, (len(batch), 1))
        dual = batch.loss.linearize(batch.y, point.dual, point.mu / 10)[0]
        correlation = batch.correlate(dual)
    else:
        point, resid, correlation = start.point, start.resid, start.correlation
        dual = point.dual
    scores, tail, groups = batch.group_scores(correlation), tol[:, None] / 2, batch.groups
    # Only a warm dual says which trailing columns can wait; otherwise assume the worst of them.
    bounds = _largest_scores(batch, dual) if prove or start is None else scores
    n_columns = len(batch.designs[0])
    cheap = n_columns <= FEW_COLUMNS or n_columns > len(batch.y)
    joins_above = JOINS_ABOVE
    if prove:
        joins_above = PROOF_JOINS_ABOVE / 2 if cheap else PROOF_JOINS_ABOVE
    sizes = _needed_sizes(groups, scores, bounds, joins_above, tail)
    if sizes.sum() > WORTH_A_COPY * groups.sizes.sum():
        sizes = groups.sizes
    gap, n_iter = np.full(len(batch), np.inf), np.zeros(len(batch), dtype=int)
    while n_iter.max() < max_iter:
        budget = max_iter - n_iter.max()
        point, resid, gap, passes = _solve_within(batch, point, resid, sizes, tol, budget, prove)
        n_iter += passes
        correlation = batch.correlate(point.dual)
        scores = batch.group_scores(correlation)
        if sizes is groups.sizes:
            break
        if (_needed_sizes(groups, scores, scores, 1.0, tail * (2 if prove else 40)) <= sizes).all():
            break
        bounds = _largest_scores(batch, point.dual) if prove else scores
        sizes = np.maximum(sizes, _needed_sizes(groups, scores, bounds, joins_above, tail))
        gap[:] = np.inf
        if prove:  # a newcomer cannot move against kinks that are already sharp
            point = point.loosened()
    # After an approximate pass, the rows' dual can lag behind the groups' own.
    nearness = np.maximum(groups.norm(scores), groups.norm(point.group_dual))
    return Solution(point, resid, correlation, nearness, gap, gap <= tol, n_iter)


def _largest_scores(batch: Batch, dual: Floats) -> Floats:
    """Bound each column's score over all duals of this size, by Cauchy and Schwarz."""
    size = np.linalg.norm(batch.weights * dual, axis=1, keepdims=True)
    return size * np.sqrt(batch.squares[:, batch.n_free :]) / batch.groups.spread(batch.lam)


def _needed_sizes(
    groups: Groups, scores: Floats, bounds: Floats, joins_above: float, tail: Floats
) -> Ints:
    """Return how many leading columns of each group any of the problems needs.

    A group joins if its ``scores`` reach ``joins_above``. Its trailing columns wait while their
    squared ``bounds`` add up to no more than ``tail``.
    """
    joins = groups.sum(np.minimum(scores * scores, 1)) >= joins_above**2
    after = np.cumsum(np.minimum(bounds * bounds, 1)[:, ::-1], axis=1)[:, ::-1]
    beyond_group = np.zeros(joins.shape)
    beyond_group[:, :-1] = after[:, groups.starts[1:]]
    needed = groups.spread(joins) & (after - groups.spread(beyond_group) > tail)
    return np.bincount(groups.labels[needed.any(axis=0)], minlength=len(groups))


def _solve_within(
    batch: Batch,
    point: Iterate,
    resid: Floats,
    sizes: Ints,
    tol: Floats,
    max_iter: int,
    prove: bool,
) -> tuple[Iterate, Floats, Floats, Ints]:
    """Run the passes on the leading ``sizes`` columns of each group, with the rest at zero."""
    groups = batch.groups
    if (sizes == groups.sizes).all():
        resid = batch.y - batch.predict(point.coef) if prove else resid
        return iterate(batch, point, resid, tol, max_iter, prove=prove)
    inside = np.arange(groups.sizes.sum()) < (groups.starts + sizes)[groups.labels]
    columns = np.concatenate([np.ones(batch.n_free, dtype=bool), inside])
    small = replace(
        batch,
        designs=[Design(design.columns[columns]) for design in batch.designs],
        groups=Groups(sizes[sizes > 0]),
        lam=batch.lam[:, sizes > 0],
    )
    start = Iterate(point.coef[:, columns], point.dual, point.group_dual[:, inside], point.mu)
    resid = small.y - small.predict(start.coef)
    end, resid, gap, n_iter = iterate(small, start, resid, tol, max_iter, prove=prove)
    coef, group_dual = np.zeros_like(point.coef), np.zeros_like(point.group_dual)
    coef[:, columns], group_dual[:, inside] = end.coef, end.group_dual
    return Iterate(coef, end.dual, group_dual, end.mu), resid, gap, n_iter
