"""The least-squares solve in its n-by-n form, for more columns than rows."""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import dsyrk, get_blas_funcs
from scipy.linalg.lapack import dpotrf, dpotrs

from fdarobust._typing import Floats, Ints
from fdarobust.solver.factoring import CACHE_CELLS, damp, enough_digits, solve, worth_single
from fdarobust.solver.problem import Batch


def by_rows(
    batch: Batch,
    root: Floats,
    ridge: Floats,
    axis: Floats,
    rest: Floats,
    response: Floats,
    exact: bool,
) -> tuple[Floats, Floats]:
    """Solve by Woodbury's identity. Return the steps, and the weighted responses' residuals."""
    groups, n_free = batch.groups, batch.n_free
    shrink = groups.spread(1 / np.sqrt(ridge))
    # With this, inv(I - axis axis') = I + stretch stretch'.
    stretch = axis / groups.spread(np.sqrt(1 - groups.sum(axis * axis)))
    stretch *= shrink

    def solve_penalty(values: Floats) -> Floats:
        return values * shrink * shrink + stretch * groups.spread(groups.sum(stretch * values))

    step, left = np.zeros_like(rest), np.zeros_like(response)
    step[:, n_free:] = solve_penalty(rest[:, n_free:])
    response = response - root * batch.predict(step)
    single = worth_single(batch, exact)
    for design, run in batch.runs:
        free, penalised = design.columns[:n_free], design.columns[n_free:]
        along = np.empty((len(groups), run.stop - run.start, len(batch.y)))
        for part, out in zip(groups.slices, along, strict=True):
            np.dot(stretch[run, part], penalised[part], out=out)
        for b, own in enumerate(along.swapaxes(0, 1), run.start):
            rows = root[b].nonzero()[0]
            factor, single = _factor(penalised, shrink[b], own, rows, root[b, rows], single)
            weighted = free[:, rows] * root[b, rows]
            solved = dpotrs(factor, np.vstack([weighted, response[b, rows]]).T, lower=1)[0]
            schur = weighted @ solved[:, :-1]
            damp(schur.reshape(1, -1)[:, :: n_free + 1], n_free)
            step[b, :n_free] = solve(schur, rest[b, :n_free] + weighted @ solved[:, -1])[1]
            left[b, rows] = solved[:, -1] - solved[:, :-1] @ step[b, :n_free]
        step[run, n_free:] = (left[run] * root[run]) @ penalised.T
    step[:, n_free:] = solve_penalty(step[:, n_free:] + rest[:, n_free:])
    return step, left


def _factor(
    columns: Floats, shrink: Floats, along: Floats, rows: Ints, root: Floats, single: bool
) -> tuple[Floats, bool]:
    """The kernel's Cholesky factor, and whether single precision was tried and was enough."""
    with np.errstate(all="ignore"):  # whatever leaves the range fails the test of the pivots
        kernel = _kernel(columns, shrink, rows, np.float32 if single else np.float64)
        kernel = np.multiply(kernel, root, order="F")
        kernel *= root[:, None]
        rounded = kernel.diagonal().copy()
        dsyrk(1.0, (along.take(rows, axis=1) * root).T, 1.0, kernel, 0, 1, 1)
        kernel.T.reshape(-1)[:: len(rows) + 1] += 1
        if not single:
            return solve(kernel, root)[0], False
        factor, failed = dpotrf(kernel, lower=1, clean=0, overwrite_a=1)
        if not failed and enough_digits(factor.diagonal(), rounded):
            return factor, True
    return _factor(columns, shrink, along, rows, root, single=False)


def _kernel(columns: Floats, shrink: Floats, rows: Ints, dtype: type) -> Floats:
    """The lower triangle of the rows' inner products, a few columns at a time to save memory."""
    kernel: Floats = np.zeros((len(rows), len(rows)), dtype=dtype, order="F")
    syrk, stride = get_blas_funcs("syrk", dtype=dtype), max(256, CACHE_CELLS // len(rows))
    for start in range(0, len(columns), stride):
        at = slice(start, start + stride)
        some: Floats = columns[at].astype(dtype, copy=False).T[rows]
        some *= shrink[at].astype(dtype)
        syrk(1.0, some.T, 1.0, kernel, 1, 1, 1)
    return kernel
