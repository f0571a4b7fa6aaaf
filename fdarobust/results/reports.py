"""The tables behind ``selection_report``, ``outlier_report`` and ``cv_results``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust._numerics import any_in_row
from fdarobust.data.labels import show_axis
from fdarobust.record.fits import LiveFit, Outcome, SavedFit
from fdarobust.robust.reweight import CUTOFF
from fdarobust.robust.screen import FLAG_ABOVE

VERDICTS = (
    "ordinary",
    "unusual curve",
    "unusual covariate",
    "bad response",
    "bad curve",
    "bad covariate",
)


def dropped_at(outcome: Outcome) -> list[str]:
    """The step at which each curve left; empty for one that stayed."""
    weighed = (
        np.zeros_like(outcome.kept_by_lasso)
        if outcome.evidence is None
        else ~np.isnan(outcome.evidence)
    )
    return np.where(outcome.coefficients.kept, "", np.where(weighed, "prune", "lasso")).tolist()


def reasons(outcome: Outcome) -> list[str]:
    """Why each curve stayed or left, in a few words."""
    found = []
    for j, step in enumerate(dropped_at(outcome)):
        if step == "lasso" and not outcome.nearness[j] > 0:
            found.append("lasso: no pull at all")
        elif outcome.penalty_weights[j] == 0:
            found.append("select=False")
        elif step == "lasso":
            found.append(f"lasso: pull {np.floor(100 * outcome.nearness[j]):.0f}% of lam")
        elif outcome.evidence is None:
            found.append("kept by the lasso")
        else:
            evidence, sign = (
                outcome.evidence[j],
                "<" if outcome.evidence[j] < outcome.evidence_needed else ">",
            )
            found.append(
                f"{'pruned: ' if step else ''}evidence {evidence:.1f} "
                f"{sign} {outcome.evidence_needed:.1f}"
            )
    return found


def selection_table(fit: LiveFit | SavedFit) -> pd.DataFrame:
    outcome = fit.outcome
    columns = {
        "selected": outcome.coefficients.kept,
        "effect": fit.assessment.effects,
        "edf": fit.assessment.freedom,
        "entry_lam": fit.path.entry,
        "nearness": outcome.nearness,
        "penalty_weight": outcome.penalty_weights,
        **({} if outcome.evidence is None else {"evidence": outcome.evidence}),
        "dropped_at": dropped_at(outcome),
        "reason": reasons(outcome),
    }
    return pd.DataFrame(columns, index=pd.Index([t.name for t in fit.layout.inputs], name="curve"))


def search_table(outcome: Outcome) -> pd.DataFrame:
    names = ["lam", "phi", "score", "std_error", "n_selected", "converged"]
    if (search := outcome.search) is None:
        return pd.DataFrame(columns=[*names, "chosen"])
    table = pd.DataFrame({name: getattr(search, name) for name in names})
    if outcome.criterion.startswith("cv"):
        power = 2 if outcome.method in ("classical", "huber") else 1
        table[["score", "std_error"]] *= outcome.units.y_scale**power
    else:
        table["std_error"] = np.nan
    return table.assign(chosen=table.index == search.best)


def outlier_table(fit: LiveFit) -> pd.DataFrame:
    estimate, layout = fit.estimate, fit.layout
    flags, problem, weights = estimate.flags, estimate.problem, estimate.weights
    kept = estimate.coefficients.kept
    in_model = any_in_row(flags.terms & kept)
    # A flagged curve in the model is named before a worse one that was dropped.
    worst = np.where(in_model[:, None] & ~kept, -np.inf, flags.term_outlyingness).argmax(axis=1)
    outlyingness = flags.term_outlyingness[np.arange(len(worst)), worst]
    curve, covariate = any_in_row(flags.terms), any_in_row(flags.scalars)

    misses = np.abs(estimate.standardised) > CUTOFF
    only_reports = fit.outcome.method != "robust" and fit.outcome.quantile is None
    bad = estimate.doubted | (weights == 0) | (misses & only_reports)
    # A mildly unusual curve cannot account for a response that is far from all others.
    wild = (np.abs(problem.y) > CUTOFF) & (outlyingness < 2 * FLAG_ABOVE) & (weights == 0)
    cases = [bad & in_model & ~wild, bad & covariate, bad, curve, covariate]
    verdict = np.select(cases, [4, 5, 3, 1, 2], 0)

    names = np.array([term.source for term in layout.inputs], dtype=object)[worst]
    predictor = np.where(curve, names, "")
    on_scalar = np.isin(verdict, (2, 5))
    predictor[on_scalar] = np.array(layout.coding.names)[flags.scalar_outlyingness.argmax(axis=1)][
        on_scalar
    ]
    ends = np.full((2, len(worst)), np.nan, dtype=object)
    for k, (name, source) in enumerate(layout.sources.items()):
        if len(rows := np.flatnonzero(curve & ~on_scalar & (names == name))):
            stretch = flags.screens[k].worst_stretch(problem.curves[k][problem.rows[rows]])
            for end, points in zip(ends, stretch, strict=True):
                end[rows] = list(show_axis(source.grid[points], source.axis))
    table = pd.DataFrame(
        {
            "verdict": pd.Categorical.from_codes(verdict, pd.Index(VERDICTS)),
            "outlier": weights == 0,
            "weight": weights,
            "std_resid": estimate.standardised,
            "curve_flagged": curve,
            "outlyingness": outlyingness,
            "predictor": predictor,
            "start": ends[0],
            "end": ends[1],
        }
    )
    return table.infer_objects().iloc[fit.place].set_axis(fit.sample.index)
