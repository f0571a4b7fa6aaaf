"""What a Cox model adds to a fit: its baseline hazard, concordance and check of proportionality."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fdarobust._typing import Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.families.risk_sets import RiskSets
from fdarobust.inference.concordance import concordance

GRID_POINTS = 400
# Newton's steps for one slope, and the step at which they stop.
MOST_STEPS, SETTLED = 50, 1e-9


@dataclass(frozen=True)
class Hazards:
    """The figures of a Cox model. None of them is a row's own time.

    Attributes
    ----------
    grid : (m,)
        Times that are evenly spaced in the log, between round numbers around the follow-up.
    cumulative : (strata, m)
        The cumulative hazard at each, for a hazard ratio of 1.
    strata : tuple
        Their labels; empty if the model has none.
    held_out_concordance, held_out_concordance_all : float
        Of the rows kept, and of all rows.
    drifts : (q + terms,)
        For each scalar column and then each term, the z-score of its effect's trend over time.
        NaN for the intercept and for a term that was dropped.
    """

    grid: Floats
    cumulative: Floats
    strata: tuple[Any, ...]
    n_events: int
    held_out_concordance: float
    held_out_concordance_all: float
    drifts: Floats

    def at(self, times: Floats, strata: Ints) -> Floats:
        """Return the cumulative hazard (rows, times), at the next point of the grid.

        So the step at a time that many events share is counted in full from that time on.
        """
        points = np.minimum(self.grid.searchsorted(times), len(self.grid) - 1)
        return self.cumulative[:, points][strata]

    @property
    def pvalues(self) -> Floats:
        """Of ``drifts``."""
        return 2 * special.ndtr(-np.abs(self.drifts))


def measure_hazards(fit: Estimate, strata: tuple[Any, ...], n_events: int) -> Hazards:
    problem = fit.problem
    assert problem.follow_up is not None
    linear = fit.linear
    if fit.subject_effects is not None:
        linear = linear + fit.subject_effects[problem.clusters]
    risk_sets = problem.risk_sets(linear, fit.weights * problem.weights)
    grid = _round_grid(problem.follow_up.times)

    risks = _held_out_risks(fit)
    known = ~np.isnan(risks)
    follow_up, status = problem.follow_up.take(known), problem.y[known]
    of_kept, of_all = (
        concordance(follow_up, status, weights[known], risks[known]) if known.any() else np.nan
        for weights in (fit.used, problem.weights)
    )
    parts = [x @ coef for x, coef in zip(problem.columns, fit.coefficients.blocks, strict=True)]
    drifts = measure_drifts(risk_sets, np.column_stack([problem.scalars, *parts]))
    return Hazards(grid, _on_grid(risk_sets, grid), strata, n_events, of_kept, of_all, drifts)


def _round_grid(times: Floats) -> Floats:
    """The first point has one significant digit and precedes every time. The last has two."""
    low_unit, high_unit = 10 ** np.floor(np.log10([times.min() / 2, times.max() / 10]))
    low = np.floor(times.min() / 2 / low_unit) * low_unit
    high = (np.floor(times.max() / high_unit) + 1) * high_unit
    return np.geomspace(low, high, GRID_POINTS)


def _on_grid(risk_sets: RiskSets, grid: Floats) -> Floats:
    moments = risk_sets.follow_up.take(risk_sets.follow_up.first_rows)
    table = np.zeros((moments.strata.max() + 1, len(grid)))
    cells = moments.strata, grid.searchsorted(moments.times)
    np.maximum.at(table, cells, risk_sets.cumulative_hazard)
    return np.maximum.accumulate(table, axis=1)


def _held_out_risks(fit: Estimate) -> Floats:
    """Return held-out log hazard ratios that do not betray which rows had an event."""
    problem = fit.problem
    assert problem.baseline is not None
    fitted = fit.linear - problem.baseline
    if problem.scalars.shape[1] == 1 and not fit.kept_terms:
        return fitted.round(10)
    risks = fit.held_out - problem.baseline
    if fit.is_mixed_model:
        # Leaving out an event lowers the intercept, which in a Cox model ranks nobody.
        working = fit.mixed.working
        scores = working.precision * (working.response - fit.mixed.linear)
        risks += np.bincount(problem.clusters, scores)[problem.clusters] / working.precision.sum()
    return risks


def measure_drifts(risk_sets: RiskSets, columns: Floats) -> Floats:
    """Grambsch and Therneau's score test of each column times the rank of time, given all columns.

    Returns z-scores, and NaN for a column that does not vary among the rows at risk.
    """
    follow_up, weights = risk_sets.follow_up, risk_sets.weights
    place = np.unique(follow_up.times, return_inverse=True)[1]
    counts = np.bincount(place, weights)
    ranks = (counts.cumsum() - counts / 2)[place][follow_up.first_rows] / counts.sum()
    trend = ranks - np.average(ranks, weights=risk_sets.events)

    sizes = np.sqrt(weights @ columns**2) + 1e-300
    columns = (columns - np.average(columns, axis=0, weights=weights)) / sizes
    level, cross, square = (risk_sets.information(columns, trend**k) for k in range(3))
    # A penalised effect has a score of its own, which the adjustment takes out.
    adjustment = cross @ np.linalg.pinv(level, rcond=1e-10, hermitian=True)
    scores = risk_sets.score(columns, trend) - adjustment @ risk_sets.score(columns)
    variances = (square - adjustment @ cross).diagonal()
    return scores / np.sqrt(np.where(variances > 1e-12, variances, np.nan))


def calibration_slope(risk_sets: RiskSets) -> float:
    """Return the coefficient of the linear predictor in a Cox model of it alone."""
    rows = risk_sets.follow_up, risk_sets.status, risk_sets.weights
    linear = risk_sets.linear - np.average(risk_sets.linear, weights=risk_sets.weights)
    slope, longest = 0.0, 1 / (linear.std() + 1e-300)
    for _ in range(MOST_STEPS):
        at_slope = RiskSets(*rows, slope * linear)
        information = at_slope.information(linear[:, None])[0, 0]
        if not information > 1e-18:
            break
        step = np.clip(at_slope.score(linear[:, None])[0] / information, -longest, longest)
        slope += float(step)
        if abs(step) < SETTLED:
            return slope
    return np.nan
