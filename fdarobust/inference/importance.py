"""Where a curve carries the information that a fit uses.

Beta is erratic along directions in which the curves hardly vary, and those do not matter to a
prediction. Times the square root of the curves' covariance it is the effect of uncorrelated
variables that resemble the grid's points as closely as any can, and their squares add up to the
variance of the curve's part of the fit. A nonlinear fit has such a beta in each row.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Floats
from fdarobust.estimate import Estimate
from fdarobust.terms.base import total_gradients

MOST_ROWS = 1000


def measure_importance(fit: Estimate, curves: Mapping[str, Floats]) -> list[Floats]:
    """Return each curve's importance on its grid, with a mean of 1; zeros if it was dropped."""
    problem, rows = fit.problem, np.flatnonzero(fit.sound)
    rows = rows[thin(len(rows), MOST_ROWS)]
    share, own = problem.weights[rows] / problem.weights[rows].sum(), problem.rows[rows]
    root = np.sqrt(share)[:, None]
    columns = [block[rows] for block in problem.columns]
    gradients = total_gradients(fit.terms, columns, fit.coefficients.blocks)
    found: list[Floats] = [np.zeros(len(term.curve.grid)) for term in fit.curves]
    for j, term in enumerate(fit.curves):
        slopes = fit.coefficients.blocks[j][None]
        if not slopes.any():
            continue
        if j in gradients:
            slopes = (slopes + gradients[j]) * root
        parts = term.columns(problem.curves[problem.source_of[j]][own], None) @ slopes.T
        # A band is to show where it lies, not on the flanks to which a derivative moves it.
        curve = replace(term.curve, options=replace(term.curve.options, smooth=None, deriv=0))
        values = curve.treat(curves[curve.source][own])
        values = (values - share @ values) * root * np.sqrt(curve.weights)
        scores, sizes, axes = np.linalg.svd(values, full_matrices=False)
        seen = sizes > 1e-10 * sizes[0]
        effects = axes[seen].T @ (scores[:, seen].T @ ((parts - share @ parts) * root))
        squares = np.vecdot(effects, effects)
        found[j] = squares / (squares.sum() or 1.0) * curve.weights.sum() / curve.weights
    return found
