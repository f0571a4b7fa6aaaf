"""The summary: statsmodels tables, with users' names escaped for each format."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from fdarobust.record.live import AnyFit
from fdarobust.results.reports import reasons

WIDTH = 78
TITLES = {
    "robust": "Robust functional regression",
    "lad": "Functional LAD group lasso",
    "classical": "Functional least-squares group lasso",
    "huber": "Functional Huber group lasso",
}
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "[": "{[}", "*": "{*}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class _Grid:
    rows: list[list[str]]
    widths: list[int]
    aligns: str
    header: list[str] | None = None
    title: str = ""

    def table(self, escape: Callable[[str], str] | None = None) -> SimpleTable:
        """Without ``escape`` this is the text form, in which long cells wrap."""
        rows = [[escape(cell) for cell in row] for row in self.rows] if escape else self._wrapped()
        header = self.header and (
            list(map(escape, self.header)) if escape else self._padded(self.header)
        )
        aligns = {"data_aligns": self.aligns}
        text = {"colwidths": self.widths, "colsep": " ", "table_dec_below": "=", "title_align": "c"}
        return SimpleTable(
            rows,
            header,
            title=self.title,
            txt_fmt=text | aligns,
            ltx_fmt={"replacements": {}} | aligns,
        )

    def _padded(self, row: list[str]) -> list[str]:
        return [row[0].ljust(self.widths[0]), *map(str.rjust, row[1:], self.widths[1:])]

    def _wrapped(self) -> list[list[str]]:
        wrapped = (
            [textwrap.wrap(cell, width) for cell, width in zip(row, self.widths, strict=True)]
            for row in self.rows
        )
        return [list(line) for cells in wrapped for line in zip_longest(*cells, fillvalue="")]


class FitSummary(Summary):  # type: ignore[misc]
    def __init__(self, grids: list[_Grid], notes: list[str]) -> None:
        super().__init__()
        self._grids, self._notes = grids, notes
        self.tables = [grid.table() for grid in grids]
        self.add_extra_txt([textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes])

    def as_html(self) -> str:
        tables = [grid.table(html.escape).as_html() for grid in self._grids]
        return "\n".join([*tables, *(f"<p>{html.escape(note)}</p>" for note in self._notes)])

    def as_latex(self) -> str:
        tables = [grid.table(_latex).as_latex_tabular() for grid in self._grids]
        return "\n\n".join([*tables, *map(_latex, self._notes)])


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def summarise(fit: AnyFit, params: pd.Series, intervals: pd.DataFrame, alpha: float) -> Summary:
    outcome, assessment = fit.outcome, fit.assessment
    curves = [
        [
            term.name,
            "yes" if kept else "no",
            *([f"{effect:.4g}", f"{edf:.1f}"] if kept else ["", ""]),
            why,
        ]
        for term, kept, effect, edf, why in zip(
            fit.layout.inputs,
            outcome.coefficients.kept,
            assessment.effects,
            assessment.freedom,
            reasons(outcome),
            strict=True,
        )
    ]
    scalars = [
        [str(name), *(f"{x:.5g}" for x in (params[name], *intervals.loc[name]))]
        for name in params.index
    ]
    ends = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    grids = [
        _Grid(_overview(fit), [17, 20, 1, 18, 18], "lrllr", title=TITLES[outcome.method]),
        _Grid(curves, [23, 4, 11, 6, 30], "lrrrr", ["Curve", "Kept", "Effect", "Edf", "Why"]),
        _Grid(scalars, [36, 13, 13, 13], "lrrr", ["Scalar term", "Coef", *ends]),
    ]
    return FitSummary(grids, _notes(fit))


def _overview(fit: AnyFit) -> list[list[str]]:
    outcome, assessment = fit.outcome, fit.assessment
    left = {"Response": fit.layout.response, "Method": outcome.method}
    if outcome.quantile is not None:
        left["Quantile"] = f"{outcome.quantile:g}"
    if outcome.huber_threshold is not None:
        left["Huber threshold"] = f"{outcome.huber_threshold:.4g}"
    if outcome.penalty != "lasso":
        left["Penalty"] = outcome.penalty
    left["Observations"] = str(outcome.nobs)
    if outcome.total_weight != outcome.nobs:
        left["Sum of weights"] = f"{outcome.total_weight:g}"
    if outcome.n_subjects is not None:
        left["Subjects"] = str(outcome.n_subjects)
    left["Rows dropped"] = str(outcome.n_dropped)
    left["Rows set aside"] = str(assessment.n_set_aside)
    left["Curves kept"] = f"{outcome.coefficients.kept.sum()} of {len(fit.layout.inputs)}"
    left["Robust scale"] = f"{assessment.scale:.4g}"

    errors = {"CV RMSE*": assessment.held_out_rmse, "CV MAE*": assessment.held_out_mae}
    if assessment.n_set_aside and not np.isnan(assessment.held_out_rmse_all):
        errors["CV RMSE, all rows"] = assessment.held_out_rmse_all
    if outcome.quantile is not None:
        errors = {"CV check loss*": assessment.held_out_check}
    right = {
        "lam": f"{outcome.lam:.4g}",
        "phi": f"{outcome.phi:.4g}",
        "Chosen by": outcome.criterion,
        **{
            name: "too few rows" if np.isnan(error) else f"{error:.4g}"
            for name, error in errors.items()
        },
        "Converged": "yes" if outcome.converged else "NO",
        "Duality gap": f"{fit.optimum.duality_gap:.1e}",
    }
    sides = ([(f"{name}:", value) for name, value in side.items()] for side in (left, right))
    return [[*a, "", *b] for a, b in zip_longest(*sides, fillvalue=("", ""))]


def _notes(fit: AnyFit) -> list[str]:
    outcome, assessment = fit.outcome, fit.assessment
    if outcome.method == "robust":
        error = "* Optimistic: it leaves out rows set aside, and the same rows tuned the fit."
    elif outcome.criterion != "the caller" or outcome.penalty == "adaptive":
        error = "* Optimistic: the same rows tuned the fit."
    else:
        error = "* Optimistic if lam and phi were chosen on these rows."
    notes = [
        error,
        "Effect is the standard deviation of a curve's part of the fitted values.",
        "Intervals are conditional on the curves kept.",
    ]
    if not outcome.converged:
        notes.append("The fit did not converge. Raise max_iter in control=.")
    search = None if outcome.criterion == "rule" else fit.search
    if search is not None and (failed := int((~search.converged).sum())):
        notes.append(
            f"{failed} cells of the search had a fit that did not converge: see cv_results."
        )
    if outcome.n_dropped:
        notes.append(f"{outcome.n_dropped} rows were dropped for a missing value or a zero weight.")
    if assessment.n_set_aside:
        notes.append("outlier_report() lists the rows set aside, and why.")
    for name, count in outcome.n_filled.items():
        if fit.layout.sources[name].sparse:
            notes.append(f"All {count} curves of {name} were smoothed from their own points.")
        elif count:
            notes.append(f"Gaps were filled in {count} curves of {name}.")
    return notes
