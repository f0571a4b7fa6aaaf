"""The tables behind ``selection_report``, ``outlier_report`` and ``cv_results``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust._numerics import any_in_row
from fdarobust.data.labels import show_axis
from fdarobust.record.live import AnyFit, LiveFit
from fdarobust.record.parts import Outcome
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
        elif outcome.shared[j]:
            found.append(
                f"joint evidence {outcome.evidence[j]:.1f} > {outcome.evidence_needed:.1f}"
            )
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


def selection_table(fit: AnyFit) -> pd.DataFrame:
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


def search_table(fit: AnyFit) -> pd.DataFrame:
    outcome = fit.outcome
    names = ["lam", "phi", "score", "std_error", "n_selected", "converged"]
    if (search := fit.search) is None:
        return pd.DataFrame(columns=[*names, "chosen"])
    table = pd.DataFrame({name: getattr(search, name) for name in names})
    if not outcome.criterion.endswith("bic"):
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
    by_term = np.column_stack([flags.outlyingness[:, flags.source_of], np.full(len(problem), -1e9)])
    worst = np.where(in_model[:, None] & ~np.r_[kept, True], -np.inf, by_term).argmax(axis=1)
    outlyingness = by_term[np.arange(len(worst)), worst] * bool(len(kept))
    curve, covariate = any_in_row(flags.terms), flags.odd_covariate

    misses = np.abs(estimate.standardised) > 6
    only_reports = fit.outcome.method != "robust" and fit.outcome.quantile is None
    bad = (weights == 0) | (misses & only_reports)
    # A mildly unusual curve cannot account for a response that is far from all others.
    wild = (np.abs(problem.y) > 6) & (outlyingness < 2 * FLAG_ABOVE) & (weights == 0)
    cases = [bad & in_model & ~wild, bad & covariate, bad, curve, covariate]
    verdict = np.select(cases, [4, 5, 3, 1, 2], 0)

    names = np.array([*(term.source for term in layout.inputs), ""], dtype=object)[worst]
    predictor = np.where(curve, names, "")
    if (on_scalar := np.isin(verdict, (2, 5))).any():
        predictor[on_scalar] = np.array(layout.covariates)[
            flags.covariates[on_scalar].argmax(axis=1)
        ]
    ends = np.full((2, len(worst)), np.nan, dtype=object)
    for j in np.unique(worst[curve & ~on_scalar]):
        rows, k = np.flatnonzero(curve & ~on_scalar & (worst == j)), flags.source_of[j]
        stretch, term = (
            flags.screens[k].worst_stretch(problem.curves[k][problem.rows[rows]]),
            layout.inputs[j],
        )
        for end, points in zip(ends, stretch, strict=True):
            end[rows] = list(show_axis(term.grid[points], layout.sources[term.source].axis))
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
