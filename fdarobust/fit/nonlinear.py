"""The records of a fit's nonlinear part."""

from __future__ import annotations

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Floats
from fdarobust.estimate import Estimate
from fdarobust.fit.parts import Nonlinear, Sensitivity
from fdarobust.lasso.path import effect_size
from fdarobust.problem import Coefficients
from fdarobust.robust.nonlinear import Bent

MOST_ROWS = 2000
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def describe_kernel(bent: Bent) -> Nonlinear:
    whole, lines = bent.found.fit, bent.linear.coefficients
    working = whole.working
    errors = [
        working.precision @ (working.response - each.held_out) ** 2 for each in (bent.linear, whole)
    ]
    fallback = Coefficients(lines.scalars, lines.blocks[:-1])
    ratio = float(errors[0] / (errors[1] + 1e-300))
    return Nonlinear(bent.kernel, whole.coefficients.blocks[-1], fallback, ratio)


def measure_sensitivity(fit: Estimate, bent: Bent) -> Sensitivity:
    rows = np.flatnonzero(fit.used)
    rows = rows[thin(len(rows), MOST_ROWS)]
    share, columns = fit.used[rows] / fit.used[rows].sum(), [x[rows] for x in fit.problem.columns]
    means = [coef.copy() for coef in fit.coefficients.blocks]
    quantiles: list[Floats | None] = [None] * len(means)
    variation = np.zeros(len(means))
    for j, slopes in bent.kernel.gradients(columns, bent.found.fit.coefficients.blocks[-1]).items():
        size, mean = slopes.shape[1], share @ slopes
        centred = columns[j][:, :size] - share @ columns[j][:, :size]
        variation[j] = share @ np.vecdot(slopes - mean, centred) ** 2
        slopes = np.pad(slopes, [(0, 0), (0, len(means[j]) - size)]) + means[j]
        quantiles[j] = np.quantile(fit.terms[j].evaluate(slopes.T), LEVELS, axis=1)
        means[j][:size] += mean
    fitted = fit.linear[rows]
    bend = effect_size(fitted - bent.linear.population[rows], share) / (
        effect_size(fitted, share) or 1
    )
    return Sensitivity(means, quantiles, min(bend**2, 1.0), variation / (variation.sum() or 1.0))
