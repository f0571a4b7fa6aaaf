"""The least-squares solve in its p-by-p form, for more rows than columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dsyrk, ssyrk

from fdarobust._typing import Bools, Floats
from fdarobust.solver.factoring import CACHE_CELLS, diagonals, solve_each, solve_in_single
from fdarobust.solver.negligible import heavy_rows, strong_columns
from fdarobust.solver.problem import Batch

# A Cholesky pivot this small beside its diagonal has too few digits left for a proof.
LOST_PIVOT = 1e-11
# Up to this size of design the calls cost more than the sums, so all problems share each call.
TINY_CELLS = 2**12


def by_columns(
    batch: Batch, root: Floats, ridge: Floats, axis: Floats, descent: Floats
) -> tuple[Floats, Bools]:
    """Solve by Cholesky. Return the steps, and which of them are too inaccurate for a proof."""
    step, inaccurate = np.empty_like(descent), np.empty(len(batch), dtype=bool)
    for at, matrices in _whole_matrices(batch, root, ridge, axis):
        step[at], pivots = solve_each(matrices, descent[at], batch.n_free)
        inaccurate[at] = (pivots * pivots < LOST_PIVOT * diagonals(matrices)).any(axis=1)
    return step, inaccurate


def by_strong_columns(
    batch: Batch, root: Floats, ridge: Floats, axis: Floats, descent: Floats
) -> Floats:
    """Solve roughly, as if only the penalty curved the weak columns.

    Their equations then have a closed form. Eliminating them leaves a smaller system of the same
    kind, with a longer axis.
    """
    groups, n_free = batch.groups, batch.n_free
    strong = strong_columns(batch, root, ridge, axis)
    weak_axis = axis * ~strong[:, n_free:]
    stretch = groups.spread(1 / (1 - groups.sum(weak_axis * weak_axis)))
    weak_pull = groups.spread(groups.sum(weak_axis * descent[:, n_free:]))
    reduced = descent.copy()
    reduced[:, n_free:] += axis * stretch * weak_pull

    step = np.zeros_like(descent)
    step[:, n_free:] = descent[:, n_free:] / groups.spread(ridge)
    step[strong] = _strong_steps(batch, strong, root, ridge, axis * np.sqrt(stretch), reduced)
    step[:, n_free:] += weak_axis * stretch * groups.spread(groups.sum(axis * step[:, n_free:]))
    return step


def penalty_matrices(batch: Batch, ridge: Floats, axis: Floats) -> Floats:
    """Return each problem's matrix without its rows."""
    return _from_parts(*_penalty_parts(batch, ridge, axis))


def _whole_matrices(
    batch: Batch, root: Floats, ridge: Floats, axis: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Yield a few problems at a time, with their matrices over all the columns."""
    size = len(batch.designs[0])
    diagonal, axes = _penalty_parts(batch, ridge, axis)
    if batch.designs[0].columns.size <= TINY_CELLS:
        designs = np.array([design.columns for design in batch.designs])
        for at in _pieces(slice(0, len(batch)), size):
            weighted = designs[batch.design_of[at]]
            weighted *= root[at, None]
            yield at, _from_parts(diagonal[at], axes[at]) + weighted @ weighted.mT
        return
    heavy, lumped = heavy_rows(batch, root, ridge, roughly=False)
    diagonal += lumped
    for design, run in batch.runs:
        for at in _pieces(run, size):
            matrices = _from_parts(diagonal[at], axes[at])
            yield at, _add_rows(matrices, design.columns, root[at], heavy[at])


@np.errstate(all="ignore")  # whatever leaves single precision's range fails the test of the pivots
def _strong_steps(
    batch: Batch, strong: Bools, root: Floats, ridge: Floats, axis: Floats, descent: Floats
) -> Floats:
    """Return the strong columns' steps end to end, from single precision where that is enough."""
    heavy, lumped = heavy_rows(batch, root, ridge, roughly=True)
    diagonal, axes = _penalty_parts(batch, ridge, axis)
    diagonal += lumped
    steps = []
    for design, run in batch.runs:
        kept = strong[run.start].nonzero()[0]
        columns = design.columns[kept]
        single = columns.astype(np.float32)
        for at in _pieces(run, len(kept)):
            own_diagonal, own_axes = diagonal[at].take(kept, axis=1), axes[at].take(kept, axis=2)
            own_descent = descent[at].take(kept, axis=1)
            matrices = _from_parts(own_diagonal, own_axes.astype(np.float32))
            step = solve_in_single(_add_rows(matrices, single, root[at], heavy[at]), own_descent)
            if step is None:
                matrices = _from_parts(own_diagonal, own_axes)
                _add_rows(matrices, columns, root[at], heavy[at])
                step = solve_each(matrices, own_descent, batch.n_free)[0]
            steps.append(step.ravel())
    return np.concatenate(steps)


def _penalty_parts(batch: Batch, ridge: Floats, axis: Floats) -> tuple[Floats, Floats]:
    """Write each penalty's matrix as ``diag(diagonal) - axes' axes``; ``axes`` is (B, G, p)."""
    groups, n_free = batch.groups, batch.n_free
    size = n_free + axis.shape[1]
    diagonal, axes = np.zeros((len(axis), size)), np.zeros((len(axis), len(groups), size))
    diagonal[:, n_free:] = groups.spread(ridge)
    axes[:, groups.labels, np.arange(n_free, size)] = axis * np.sqrt(diagonal[:, n_free:])
    return diagonal, axes


def _from_parts(diagonal: Floats, axes: Floats) -> Floats:
    matrices = axes.mT @ -axes
    diagonals(matrices)[:] += diagonal
    return matrices


def _add_rows(matrices: Floats, columns: Floats, roots: Floats, heavy: Bools) -> Floats:
    """Add ``X W X'`` over each problem's heavy rows to the upper triangle, in place."""
    syrk = ssyrk if columns.dtype == np.float32 else dsyrk
    roots, stride = roots.astype(columns.dtype), max(256, CACHE_CELLS // len(columns))
    at_once = np.logical_and(heavy.all(axis=1), columns.size < CACHE_CELLS)
    for b, matrix in enumerate(matrices):
        if at_once[b]:
            syrk(1.0, (columns * roots[b]).T, 1.0, matrix.T, 1, 1, 1)
            continue
        rows = heavy[b].nonzero()[0]
        for start in range(0, len(rows), stride):
            some = rows[start : start + stride]
            weighted = columns.take(some, axis=1)
            weighted *= roots[b, some]
            syrk(1.0, weighted.T, 1.0, matrix.T, 1, 1, 1)
    return matrices


def _pieces(run: slice, size: int) -> list[slice]:
    """Cut a run of problems into pieces whose matrices fit in the processor's cache."""
    stride = max(1, CACHE_CELLS // size**2)
    return [slice(b, min(b + stride, run.stop)) for b in range(run.start, run.stop, stride)]
