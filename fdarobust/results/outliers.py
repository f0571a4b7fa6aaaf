"""The table behind ``outlier_report``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust._numerics import any_in_row, median
from fdarobust._typing import Bools, Floats
from fdarobust.data.labels import show_axis
from fdarobust.estimate import Estimate
from fdarobust.families.binomial import class_share
from fdarobust.families.laws import untied_sd
from fdarobust.fit.fit import Fit
from fdarobust.robust.rows import BULK

VERDICTS = (
    "ordinary",
    "unusual curve",
    "unusual covariate",
    "bad response",
    "bad curve",
    "bad covariate",
    "unusual response",
    "dropped",
)
# A label is doubted if the row's predictors make it less likely than this times its class's share.
DOUBTED_BELOW = 0.15


def outlier_table(fit: Fit) -> pd.DataFrame:
    estimate, layout = fit.estimate, fit.layout
    flags, problem, weights = estimate.flags, estimate.problem, estimate.weights
    kept, rulings = fit.kept_curves, np.zeros(len(problem), dtype=int)
    rulings[fit.place] = fit.rulings
    # A flagged curve in the model is named before a worse one that was dropped.
    of_curves, flagged = flags.outlyingness_by_block[:, : len(kept)], flags.terms[:, : len(kept)]
    # The last column stands for no curve, so that a model without curves has a worst one too.
    by_term = np.column_stack([of_curves, np.full(len(problem), -1e9)])
    in_model, curve = any_in_row(flagged & kept), any_in_row(flagged)
    passed_over = (in_model | ~curve & kept.any())[:, None] & ~np.append(kept, True)
    worst = np.where(passed_over, -np.inf, by_term).argmax(axis=1)
    verdict = _verdicts(estimate, rulings < 0)

    names = np.array([*(term.source for term in layout.inputs), ""], dtype=object)[worst]
    predictor = np.where(curve, names, "")
    on_scalar = np.isin(verdict, ("unusual covariate", "bad covariate"))
    if on_scalar.any():
        worst_covariate = flags.covariates[on_scalar].argmax(axis=1)
        predictor[on_scalar] = np.array(layout.covariates)[worst_covariate]
    ends = np.full((2, len(worst)), np.nan, dtype=object)
    for j in np.unique(worst[curve & ~on_scalar]):
        rows, k = np.flatnonzero(curve & ~on_scalar & (worst == j)), flags.source_of[j]
        term, curves = layout.inputs[j], problem.curves[k][problem.rows[rows]]
        for end, points in zip(ends, flags.screens[k].worst_stretch(curves), strict=True):
            end[rows] = list(show_axis(term.grid[points], layout.sources[term.source].axis))
    table = pd.DataFrame(
        {
            "verdict": pd.Categorical(verdict, VERDICTS),
            "outlier": weights == 0,
            "weight": weights,
            "std_resid": estimate.standardised,
            "curve_flagged": curve,
            "outlyingness": by_term[np.arange(len(worst)), worst] if len(kept) else 0.0,
            "predictor": predictor,
            "start": ends[0],
            "end": ends[1],
            "ruling": np.array(["", "keep", "drop"])[rulings],
        }
    )
    if layout.family.has_classes:
        table["label_probability"] = _label_probability(estimate)
    return table.infer_objects().iloc[fit.place].set_axis(fit.sample.index)


def _verdicts(fit: Estimate, dropped: Bools) -> np.ndarray:
    """Return each row's verdict: the first of the cases below that holds."""
    flags, problem, kept = fit.flags, fit.problem, fit.coefficients.kept
    in_model, covariate = any_in_row(flags.terms & kept), flags.odd_covariate
    missed = np.abs(fit.standardised) > BULK
    if problem.family.has_classes:
        missed = _label_probability(fit) < DOUBTED_BELOW * class_share(problem.y, problem.weights)
    # The other methods set nothing aside, and only report the rows that they miss grossly.
    bad = (fit.weights == 0) if fit.options.method == "robust" else ~fit.sound
    bad &= ~problem.protected
    # Predictors that others resemble cannot account for a response that is far from all others.
    strangeness = flags.strangeness(np.flatnonzero(kept).tolist())
    centred = problem.y - median(problem.y, problem.weights)
    far_from_all = np.abs(centred) > BULK * untied_sd(centred, problem.y, problem.weights)
    extreme_response = missed & far_from_all & (strangeness < BULK)
    cases = {
        "dropped": dropped,
        "bad curve": bad & in_model & ~extreme_response,
        "bad covariate": bad & covariate & ~extreme_response,
        "bad response": bad,
        "unusual response": missed & (extreme_response | ~(in_model | covariate)),
        "unusual curve": in_model | (any_in_row(flags.terms) & ~covariate),
        "unusual covariate": covariate,
    }
    return np.select(list(cases.values()), list(cases), "ordinary")


def _label_probability(fit: Estimate) -> Floats:
    """Return the probability of each row's own label, from the other rows where possible."""
    linear = np.where(np.isnan(fit.held_out), fit.linear, fit.held_out)
    return np.exp(fit.problem.family.log_density(fit.problem.y, linear))
