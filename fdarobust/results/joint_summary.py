"""The summary of a fit whose response is a curve, or one of several classes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

import pandas as pd

from fdarobust.fit.fit import Fit
from fdarobust.results.reports import reasons
from fdarobust.results.service_notes import repair_notes
from fdarobust.results.summary import POOLED, describe_data, show_freedom, show_pvalue, side_by_side
from fdarobust.results.tables import Grid, Page, number


def summarise_joint(fit: Fit, tests: pd.DataFrame) -> Page:
    """``tests`` has the scalar terms first, then the others."""
    joint, source = fit.joint, fit.layout.response_source
    assert joint is not None
    data = describe_data(fit)
    data.pop("Event", None)
    width = "Classes" if source is None else "Points"
    quality = {width: str(len(joint.centre)), "Components": str(len(joint.loadings))}
    quality |= {f"CV {name}*": number(value) for name, value in joint.figures.items()}
    quality["Converged"] = "yes" if fit.outcome.converged else "NO"
    title = "classification" if source is None else "regression of a curve"
    grids = [side_by_side(data, quality, f"Robust functional {title}")]

    pvalues = [show_pvalue(value) for value in tests["pvalue"]]
    count = len(fit.layout.coding.term_columns) - 1
    rows = [
        [name, "yes", "", "", p, ""] for name, p in zip(tests.index[:count], pvalues, strict=False)
    ]
    freedom = show_freedom(fit, joint.freedom)
    described = zip_longest(fit.terms, pvalues[count:], reasons(fit.outcome), fillvalue="")
    for j, (_, pvalue, why) in enumerate(described):
        effect = "" if fit.terms[j].parents else number(joint.effects[j])
        kept = fit.outcome.coefficients.kept[j]
        figures = ["yes", effect, freedom[j]] if kept else ["no", "", ""]
        rows.append([fit.terms[j].label, *figures, pvalue, POOLED if fit.terms[j].parents else why])
    if rows:
        header = ["Term", "Kept", "Effect", "Edf", "P-val", "Why"]
        grids.append(Grid(rows, [20, 4, 9, 6, 6, 28], "lrrrrr", header))
    return Page(grids, [*repair_notes(fit), *_notes(fit)])


def _notes(fit: Fit) -> Iterator[str]:
    outcome, is_curve = fit.outcome, fit.layout.response_source is not None
    if not outcome.converged:
        yield "The fit did not converge. Settle doubtful rows with keep= or drop=."
    if fit.nonlinear is not None:
        yield "The fit is nonlinear, so a curve's coefficients are average sensitivities."
    elif outcome.asked_nonlinear:
        yield "nonlinear=True found no support for a nonlinear part, so the fit is linear."
    yield (
        "* Over the rows kept, and optimistic: the same rows tuned the fit. validate() gives an "
        "honest figure."
    )
    if fit.kept_curves.any():
        fitted = "curves" if is_curve else "log odds"
        yield (
            f"Effect is the standard deviation of a term's part of the fitted {fitted}. Edf is "
            "summed over the components."
        )
    yield "P-val tests for any effect, given the other terms. plot_coef() shows the effects."
    if outcome.shared.any():
        yield "Curves with joint evidence are too weak to keep singly, but help together."
    if outcome.n_dropped:
        yield f"Rows dropped for a missing value or a zero weight: {outcome.n_dropped}."
    if fit.assessment.n_set_aside:
        yield "outlier_report() lists the rows set aside, and why."
    for name, count in outcome.n_filled.items():
        if count:
            yield f"Curves of {name} that had gaps to fill: {count}."
