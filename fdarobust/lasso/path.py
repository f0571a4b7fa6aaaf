"""The group lasso's path on all rows: the size of each curve's effect, and where it enters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats
from fdarobust.lasso.tuned import Penalised

PER_DECADE = 8
DECADES_PAST_FIT = 1.0
TOL = 1e-5


@dataclass(frozen=True)
class Path:
    """``effects`` has a row per ``lam``. ``entry`` is NaN for a curve that never enters on it."""

    lam: Floats
    effects: Floats
    entry: Floats


def trace_path(penalised: Penalised) -> Path:
    """From the largest useful ``lam`` to a decade under the fitted one, at the fitted ``phi``."""
    lasso, fit = penalised.lasso, penalised.fit
    top = lasso.largest_lam(fit.phi)
    decades = np.clip(np.log10(top / fit.lam) + DECADES_PAST_FIT if fit.lam else np.inf, 2, 8)
    lams = 1.01 * top * 10 ** -(np.arange(round(decades * PER_DECADE) + 1) / PER_DECADE)
    share = lasso.problem.weights / lasso.problem.weights.sum()
    unit, start = lasso.batch([fit.phi], lasso.problem.weights[None]), None
    columns = unit.designs[0].columns[unit.n_free :]
    effects, entry = (
        np.zeros((len(lams), len(lasso.roughness))),
        np.full(len(lasso.roughness), np.nan),
    )
    entry[lasso.free], pulls = np.inf, np.full(len(lasso.penalised), top)
    for lam, row in zip(lams, effects, strict=True):
        solution, start = lasso.solve_roughly(unit.at(lam), start, TOL)
        coef = solution.point.coef[0, unit.n_free :]
        for k in np.flatnonzero(solution.nearness[0] > 0.999):
            j, part = lasso.penalised[k], lasso.groups.slices[k]
            row[j] = effect_size(coef[part] @ columns[part], share)
            if np.isnan(entry[j]):  # the pull at the step before says where it met the threshold
                entry[j] = max(pulls[k], lam)
        pulls = lam * solution.nearness[0]
    return Path(lams, effects * lasso.problem.units.y_scale, entry)


def effect_size(contribution: Floats, share: Floats) -> float:
    """The standard deviation of a curve's part of the fitted values."""
    return float(np.sqrt(share @ (contribution - share @ contribution) ** 2))
