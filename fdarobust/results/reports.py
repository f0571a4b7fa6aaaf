"""The tables behind ``selection_report`` and ``cv_results``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fdarobust.fit.fit import Fit
from fdarobust.fit.parts import Outcome


def dropped_at(outcome: Outcome) -> list[str]:
    """The step at which each curve left; empty for one that stayed."""
    weighed = (
        np.zeros_like(outcome.kept_by_lasso)
        if outcome.evidence is None
        else ~np.isnan(outcome.evidence)
    )
    kept = outcome.coefficients.kept[: len(weighed)]
    return np.where(kept, "", np.where(weighed, "prune", "lasso")).tolist()


def reasons(outcome: Outcome) -> list[str]:
    """Why each curve stayed or left, in a few words."""
    return [_reason(outcome, j, step) for j, step in enumerate(dropped_at(outcome))]


def _reason(outcome: Outcome, j: int, step: str) -> str:
    if step == "lasso" and not outcome.nearness[j] > 0:
        return "no variation to fit"
    if outcome.penalty_weights[j] == 0:
        return "select=False"
    if step == "lasso":
        return f"lasso: score {np.floor(100 * outcome.nearness[j]):.0f}% of lam"
    if outcome.evidence is None:
        return "kept by the lasso"
    evidence, needed = outcome.evidence[j], outcome.evidence_needed
    if outcome.shared[j]:
        return f"joint evidence {evidence:.1f} > {needed:.1f}"
    if outcome.asked_nonlinear and not step and not evidence >= needed:
        return "in the nonlinear part"
    comparison = f"evidence {evidence:.1f} {'<' if evidence < needed else '>'} {needed:.1f}"
    return f"pruned: {comparison}" if step else comparison


def selection_table(fit: Fit) -> pd.DataFrame:
    outcome, count = fit.outcome, len(fit.curves)
    columns = {
        "selected": fit.kept_curves,
        "effect": fit.assessment.effects[:count],
        "edf": fit.assessment.freedom[:count],
        "entry_lam": np.nan if fit.path is None else fit.path.entry,
        "nearness": outcome.nearness,
        "penalty_weight": outcome.penalty_weights,
        **({} if outcome.evidence is None else {"evidence": outcome.evidence}),
        "dropped_at": dropped_at(outcome),
        "reason": reasons(outcome),
    }
    return pd.DataFrame(columns, index=pd.Index([t.name for t in fit.layout.inputs], name="curve"))


def search_table(fit: Fit) -> pd.DataFrame:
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
