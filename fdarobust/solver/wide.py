"""The least-squares solve in its n-by-n form, for more columns than rows."""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import dsyrk, ssyrk
from scipy.linalg.lapack import dpotrf, dpotrs

from fdarobust._typing import Floats, Ints
from fdarobust.solver.factoring import CACHE_CELLS, diagonals, enough_digits, solve, solve_each
from fdarobust.solver.problem import Batch, Design

# The root of a weight that is too small to invert.
LEAST_ROOT = 1e-150


def by_rows(
    batch: Batch,
    root: Floats,
    ridge: Floats,
    axis: Floats,
    rest: Floats,
    response: Floats,
    single: bool,
) -> tuple[Floats, Floats]:
    """Solve by Woodbury's identity. Return the steps, and the weighted responses' residuals.

    With ``single``, the kernels are in single precision for as long as that has the digits.
    """
    groups, n_free = batch.groups, batch.n_free
    shrink = groups.spread(1 / np.sqrt(ridge))
    # With this, inv(I - axis axis') = I + stretch stretch'.
    stretch = axis / groups.spread(np.sqrt(1 - groups.sum(axis * axis)))
    stretch *= shrink

    def solve_penalty(values: Floats) -> Floats:
        return values * shrink * shrink + stretch * groups.spread(groups.sum(stretch * values))

    step = np.zeros_like(rest)
    step[:, n_free:] = solve_penalty(rest[:, n_free:])
    free = batch.designs[0].columns[:n_free]
    root = np.where(root > LEAST_ROOT, root, np.inf)  # so that a row without weight divides to zero
    noise = 1 / (root * root)  # each row's variance, which goes on the kernel's diagonal

    # Each kernel is solved for the free columns and, last, for the working response.
    solved = np.empty((len(batch), n_free + 1, len(batch.y)))
    solved[:, :-1], solved[:, -1] = free, response / root - batch.predict(step)
    solved *= (noise > 0)[:, None]
    scales = np.hstack([np.zeros((len(batch), n_free)), shrink])
    for design, run in batch.runs:
        penalised = design.columns[n_free:]
        along = np.empty((len(groups), run.stop - run.start, len(batch.y)))
        for part, out in zip(groups.slices, along, strict=True):
            np.dot(stretch[run, part], penalised[part], out=out)
        for b, own in enumerate(along.swapaxes(0, 1), run.start):
            rows = noise[b].nonzero()[0]
            factor, single = _factor(design, scales[b], own, rows, noise[b, rows], single)
            solved[b][:, rows] = dpotrs(factor, solved[b].T[rows], 1)[0].T

    # The free columns' step is by generalised least squares. What they leave pulls on the rest.
    products = solved @ free.T
    schur = products[:, :-1].copy()
    step[:, :n_free] = solve_each(schur, rest[:, :n_free] + products[:, -1], n_free)[0]
    pull = solved[:, -1] - np.einsum("bf,bfn->bn", step[:, :n_free], solved[:, :-1])
    for design, run in batch.runs:
        step[run, n_free:] = pull[run] @ design.columns[n_free:].T
    step[:, n_free:] = solve_penalty(step[:, n_free:] + rest[:, n_free:])
    return step, pull / root


def _factor(
    design: Design, scales: Floats, along: Floats, rows: Ints, noise: Floats, single: bool
) -> tuple[Floats, bool]:
    """The kernel's Cholesky factor, and whether single precision was tried and was enough."""
    with np.errstate(all="ignore"):  # whatever leaves the range fails the test of the pivots
        rounded = _kernel(design, scales, rows, np.float32 if single else np.float64)
        kernel = dsyrk(
            1.0, along.take(rows, axis=1).T, 1.0, rounded.astype(float, copy=False), 0, 1, 1
        )
        diagonals(kernel.T[None])[:] += noise
        if not single:
            return solve(kernel, noise)[0], False
        factor, failed = dpotrf(kernel, lower=1, clean=0, overwrite_a=1)
        if not failed and enough_digits(factor.diagonal(), rounded.diagonal()):
            return factor, True
    return _factor(design, scales, along, rows, noise, single=False)


def _kernel(design: Design, scales: Floats, rows: Ints, dtype: type) -> Floats:
    """The lower triangle of the rows' inner products, a few columns at a time to save memory."""
    kernel: Floats = np.zeros((len(rows), len(rows)), dtype=dtype, order="F")
    syrk = ssyrk if dtype is np.float32 else dsyrk
    stride = max(256, CACHE_CELLS // len(rows))
    for start in range(0, len(design), stride):
        part = slice(start, start + stride)
        some = design.pick(rows, part, dtype)
        some *= scales[part].astype(dtype)
        syrk(1.0, some.T, 1.0, kernel, 1, 1, 1)
    return kernel
