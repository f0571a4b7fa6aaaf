"""Stability selection: the choice of curves, repeated on halves of the sample."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._resources import one_blas_thread, parallel_map
from fdarobust._typing import Bools
from fdarobust.estimate import Estimate
from fdarobust.exceptions import NotAvailableError
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.path import first_to_enter
from fdarobust.mixed import reml
from fdarobust.mixed.working import Working
from fdarobust.regions.refit import locate, with_regions
from fdarobust.robust.selection import evidence_needed, prune
from fdarobust.terms.linear import LinearTerm

# Fixed, so that the numbers do not depend on how many workers share the tasks.
HALVES_PER_TASK = 10


def default_size(estimate: Estimate) -> int:
    """Return Meinshausen and Buehlmann's number of curves, or more if the default kept more."""
    penalised = estimate.problem.penalty_weights > 0
    size = round(np.sqrt(0.8 * penalised.sum()))
    if estimate.choice is not None:
        size = max(size, estimate.coefficients.kept[penalised].sum() + 2)
    return int(np.clip(size, 1, max(penalised.sum(), 1)))


def resample_selection(
    estimate: Estimate, count: int, size: int, seed: int, n_jobs: int | None
) -> tuple[Bools, dict[int, Bools]]:
    """Which curves each half chooses and, of those with regions, which points of the grid.

    Halves come in complementary pairs of whole subjects.
    A half takes the first ``size`` curves on its path, and under the default method prunes them.
    The screen, the row weights and ``phi`` are those of the whole fit.
    """
    if estimate.linear_fit is not None:
        raise NotAvailableError(
            "stability_selection() repeats a linear choice of curves, which does not go with a "
            "fit that nonlinear=True has bent. See curve_tests(), or fit without nonlinear=True."
        )
    selection = estimate.lasso
    if selection is None:
        raise NotAvailableError("stability_selection() needs a group lasso, and this fit has none.")
    used = (estimate.weights > 0) & (selection.lasso.problem.weights > 0)
    problem = replace(selection.lasso.problem, curves=[]).take(used)
    lasso = GroupLasso(
        problem, selection.lasso.loss, selection.lasso.options, selection.lasso.adaptive
    )
    refit = None
    if estimate.is_mixed_model:
        whole = replace(estimate.problem, blocks=estimate.whole_blocks, curves=[])
        refit = replace(estimate.mixed.working, problem=whole, weights=1.0 * used)
        refit = refit.on(np.flatnonzero(used))
    clusters, rng = problem.clusters, np.random.default_rng(seed)
    n_clusters = clusters.max() + 1
    if n_clusters < 4:
        raise NotAvailableError(
            f"Halves need at least 4 rows or subjects, and there are {n_clusters}."
        )
    sides = np.array(
        [rng.permutation(n_clusters) < n_clusters // 2 for _ in range((count + 1) // 2)]
    )
    halves = np.stack([sides, ~sides], axis=1).reshape(-1, n_clusters)[:count]

    located = with_regions(estimate.setup.terms)
    tasks = [
        (lasso, selection.fit.phi, halves[start : start + HALVES_PER_TASK], size, refit, located)
        for start in range(0, count, HALVES_PER_TASK)
    ]
    show = lasso.options.control.progress
    chosen, supports = zip(*parallel_map(_choose, tasks, n_jobs, "Subsamples", show), strict=True)
    of_curves = np.vstack(chosen)[:, : len(estimate.curves)]
    return of_curves, {j: np.vstack([each[j] for each in supports]) for j in located}


@one_blas_thread()
def _choose(
    lasso: GroupLasso,
    phi: float,
    halves: Bools,
    size: int,
    refit: Working | None,
    located: dict[int, LinearTerm],
) -> tuple[Bools, dict[int, Bools]]:
    """Select curves, and any regions, on each of the ``halves``."""
    problem, rows = lasso.problem, halves[:, lasso.problem.clusters]
    chosen = first_to_enter(lasso, phi, rows * problem.weights, size)
    supports = {j: np.zeros((len(rows), len(t.curve.grid)), dtype=bool) for j, t in located.items()}
    if refit is not None:
        for k, (half, terms) in enumerate(zip(rows, chosen, strict=True)):
            part = refit.on(np.flatnonzero(half))
            prior = reml.shared_prior(part, np.flatnonzero(terms).tolist())[0]
            prior = prune(part, prior, evidence_needed(problem) / 2).prior
            terms[:] = np.isin(np.arange(len(terms)), prior.terms)
            for j, regions in locate(part, prior, located).items():
                curve = located[j].curve
                supports[j][k] = located[j].basis.design(curve.to_unit(curve.grid)) @ regions.kept
    return chosen, supports
