"""The summary of a fit: what people report first, and how it was tuned last."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.data.labels import show_axis
from fdarobust.fit.fit import Fit
from fdarobust.results.proportionality import doubts
from fdarobust.results.reports import reasons
from fdarobust.results.row_notes import all_rows_notes, misfit_notes
from fdarobust.results.service_notes import adaptation_notes, repair_notes
from fdarobust.results.stretches import list_stretches
from fdarobust.results.tables import Grid, Page, number

TITLES = {
    "robust": "Robust functional regression",
    "lad": "Functional LAD group lasso",
    "classical": "Functional {loss} group lasso",
    "huber": "Functional Huber group lasso",
}
REPLICATES = {
    "given": "Rows with one label in replicates= measure one sample.",
    "subjects": (
        "The response is constant within subjects, so a subject's rows are read as replicates of "
        "one sample, with no random intercept."
    ),
    "found": "Rows with equal responses and nearly equal curves are read as replicates.",
}
POOLED = "Edf includes its curves"
# A nonlinear fit is suggested under this p-value and this forecast ratio of errors.
CLEARLY_NONLINEAR = 0.01, 0.85
# With this share of the rows flagged but kept, only the user can tell a minority from a fault.
MANY_FLAGGED = 0.15


def summarise(fit: Fit, scalars: pd.DataFrame, alpha: float) -> Page:
    """Lay out the summary.

    ``scalars`` has the coefficients, their errors, p-values and the ends of their intervals.
    """
    title = TITLES[fit.outcome.method].format(loss=fit.outcome.family.loss_name)
    grids = [side_by_side(describe_data(fit), _quality(fit), title)]
    if fit.terms:
        grids.append(_terms(fit))
    if len(scalars):
        grids.append(_scalars(fit, scalars, alpha))
    grids.append(side_by_side(*_tuning(fit)))
    of_rows = [*misfit_notes(fit), *all_rows_notes(fit, scalars.iloc[:, 0], scalars.iloc[:, 1])]
    return Page(
        grids, [*adaptation_notes(fit), *of_rows, *_advice(fit), *repair_notes(fit), *_notes(fit)]
    )


def _scalars(fit: Fit, scalars: pd.DataFrame, alpha: float) -> Grid:
    """A Cox model adds the hazard ratios, and gives their intervals instead."""
    ends = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    figures = scalars.iloc[:, [3, 4]].to_numpy()
    widths = [26, 11, 10, 6, 10, 10]
    if fit.hazards is not None:
        figures = fit.outcome.family.mean(scalars.iloc[:, [0, 3, 4]].to_numpy())
        ends, widths = ["Hazard ratio", *ends], [19, 10, 9, 6, 12, 8, 8]
    rows = [
        [str(name), number(coef, 5), number(error), show_pvalue(p), *map(number, own)]
        for (name, coef, error, p, *_), own in zip(scalars.itertuples(), figures, strict=True)
    ]
    header = ["Scalar term", "Coef", "Std err", "P>|t|", *ends]
    return Grid(rows, widths, "l" + "r" * (len(widths) - 1), header)


def show_pvalue(value: float) -> str:
    return "n/a" if np.isnan(value) else "<0.001" if value < 1e-3 else f"{value:.3f}"


def side_by_side(left: dict[str, str], right: dict[str, str], title: str = "") -> Grid:
    sides = ([(f"{name}:", value) for name, value in side.items()] for side in (left, right))
    rows = [[*a, "", *b] for a, b in zip_longest(*sides, fillvalue=("", ""))]
    return Grid(rows, [17, 19, 1, 25, 12], "lrllr", title=title)


def describe_data(fit: Fit) -> dict[str, str]:
    layout, outcome = fit.layout, fit.outcome
    lines = {"Response": layout.response, "Observations": str(outcome.nobs)}
    if fit.hazards is not None:
        lines["Events"] = str(fit.hazards.n_events)
        if fit.hazards.strata:
            lines["Strata"] = str(len(fit.hazards.strata))
    if outcome.n_dropped:
        lines["Rows dropped"] = str(outcome.n_dropped)
    lines["Rows set aside"] = str(fit.assessment.n_set_aside)
    if fit.assessment.n_unusual:
        lines["Flagged but kept"] = str(fit.assessment.n_unusual)
    for option, count in ("keep=", outcome.n_ruled_in), ("drop=", outcome.n_ruled_out):
        if count:
            lines[f"Rows in {option}"] = "all" if count == outcome.nobs else str(count)
    if fit.curves:
        lines["Curves kept"] = f"{fit.kept_curves.sum()} of {len(fit.curves)}"
    if outcome.family.link_scale:
        lines["Family"] = outcome.family.name.replace("_", " ")
    if layout.response_levels is not None:
        lines["Event"] = str(layout.response_levels[1])
    if outcome.quantile is not None:
        lines["Quantile"] = f"{outcome.quantile:g}"
    if layout.weight_type is not None:
        lines["Weights"] = layout.weight_type
    if layout.weight_type != "relative" and not np.isclose(
        outcome.total_weight, outcome.nobs, rtol=1e-9
    ):
        lines["Sum of weights"] = f"{outcome.total_weight:g}"
    if outcome.n_samples is not None:
        lines["Samples"] = str(outcome.n_samples)
    if outcome.n_subjects is not None:
        lines["Subjects"] = str(outcome.n_subjects)
    return lines


def _keeps_all(fit: Fit) -> bool:
    return fit.outcome.n_ruled_in == fit.outcome.nobs


def _sets_rows_aside(fit: Fit) -> bool:
    """Whether the fit itself set rows aside, beyond those in ``drop=``."""
    return fit.assessment.n_set_aside > fit.outcome.n_ruled_out


def _quality(fit: Fit) -> dict[str, str]:
    outcome, found = fit.outcome, fit.assessment
    of_all = outcome.family.error_figures(found.held_out_rmse_all, mae=np.nan)
    of_kept = outcome.family.error_figures(found.held_out_rmse, found.held_out_mae)
    errors = {"R-squared": (found.held_out_rsquared_all, found.held_out_rsquared)}
    errors |= {name: (of_all[name], of_kept[name]) for name in of_kept}
    if outcome.quantile is not None:
        errors = {"check loss": (np.nan, found.held_out_check)}
    if fit.hazards is not None:
        errors = {
            "C-index": (fit.hazards.held_out_concordance_all, fit.hazards.held_out_concordance)
        }
    if _sets_rows_aside(fit):
        figures = {f"CV {name}, kept rows*": kept for name, (_, kept) in errors.items()}
        figures |= {f"CV {name}, all rows*": everyone for name, (everyone, _) in errors.items()}
    else:
        figures = {f"CV {name}*": kept for name, (_, kept) in errors.items()}
    lines = {name: number(value) for name, value in figures.items() if not np.isnan(value)}
    lines = lines or {"CV error*": "too few rows"}
    for name, value in outcome.family.dispersion_figures(found.scale).items():
        lines[name] = number(value)
    if fit.subjects is not None:
        lines["Subject variance"] = number(fit.subjects.variance)
    if fit.sensitivity is not None:
        lines["Nonlinear share"] = f"{fit.sensitivity.share:.1%}"
    return lines


def show_freedom(fit: Fit, freedom: Floats) -> list[str]:
    """Return each term's degrees of freedom, with a nonlinear part's curves counted in its own.

    That part can carry their linear effects too, so the split between them means little.
    """
    shown = [f"{each:.1f}" for each in freedom]
    for j, term in enumerate(fit.terms):
        if term.parents and fit.outcome.coefficients.kept[j]:
            shown[j] = f"{freedom[[j, *term.parents]].sum():.1f}"
            for parent in term.parents:
                shown[parent] = ""
    return shown


def _terms(fit: Fit) -> Grid:
    """A row for each term. Only curves are selected, so only they have a reason."""
    kept, found = fit.outcome.coefficients.kept, fit.assessment
    rows, freedom = [], show_freedom(fit, found.freedom)
    for j, (term, why) in enumerate(zip_longest(fit.terms, reasons(fit.outcome))):
        # The effect of a function of other terms is already in theirs.
        effect = "" if term.parents else number(found.effects[j])
        figures = ["yes", effect, freedom[j]] if kept[j] else ["no", "", ""]
        pvalue = "" if term.parents else show_pvalue(fit.term_pvalues[j])
        rows.append([term.label, *figures, pvalue, POOLED if term.parents else why or ""])
    header = ["Term" if fit.layout.calls else "Curve", "Kept", "Effect", "Edf", "P-val", "Why"]
    return Grid(rows, [22, 4, 9, 5, 6, 27], "lrrrrr", header)


def _tuning(fit: Fit) -> tuple[dict[str, str], dict[str, str]]:
    outcome = fit.outcome
    left, right = {"Method": outcome.method}, {"Converged": "yes" if outcome.converged else "NO"}
    if outcome.huber_threshold is not None:
        left["Huber threshold"] = number(outcome.huber_threshold)
    if outcome.method == "robust" and outcome.quantile is None:
        # The lasso only started this fit, so its settings do not describe it.
        if fit.curves:
            left["Curves chosen by"], right["Evidence needed"] = (
                "evidence",
                f"{outcome.evidence_needed:.1f}",
            )
        return left, right
    if outcome.penalty != "lasso":
        left["Penalty"] = outcome.penalty
    if fit.curves and fit.optimum is not None:
        left |= {"lam": number(outcome.lam), "phi": number(outcome.phi)}
        right |= {"Chosen by": outcome.criterion, "Duality gap": f"{fit.optimum.duality_gap:.1e}"}
    return left, right


def _advice(fit: Fit) -> Iterator[str]:
    outcome = fit.outcome
    if not outcome.converged:
        yield (
            "The fit did not converge. Settle doubtful rows with keep= or drop=, or raise max_iter "
            "in control=."
        )
    search = None if outcome.criterion == "rule" else fit.search
    if search is not None and (failed := int((~search.converged).sum())):
        yield f"{failed} cells of the search had a fit that did not converge: see cv_results."
    count = fit.assessment.n_unusual or 0
    if outcome.method == "robust" and not _keeps_all(fit) and count >= MANY_FLAGGED * outcome.nobs:
        yield (
            f"{count} flagged rows were kept, since the fit can predict them. If you know that "
            "they share a fault, find them in outlier_report() and name them in drop=."
        )
    yield from doubts(fit)
    if fit.assessment.is_zero_one and fit.layout.family.has_additive_errors:
        yield 'The response is 0 or 1: for probabilities, use family="binomial".'
    if fit.linearity is not None and (fit.linearity < CLEARLY_NONLINEAR).all():
        yield "The effect is clearly not linear: fit(nonlinear=True) should predict better."
    if (serial := fit.statistics.serial_correlation) is not None:
        yield (
            f"Held-out residuals show serial correlation ({serial:.2f}), so noise curves may be "
            "kept and errors understated, by validate() too. If successive rows are scans of one "
            "sample, name the samples in replicates=. If the rows are in time order, pass blocks "
            "of time as subjects=."
        )


def _notes(fit: Fit) -> Iterator[str]:
    outcome, kept = fit.outcome, fit.kept_curves
    if fit.sensitivity is not None:
        shares = fit.sensitivity.shares
        names = [
            fit.curves[j].label + (f" ({shares[j]:.0%})" if shares[j] < 1 else "")
            for j in np.argsort(-shares)[: np.count_nonzero(shares)]
        ]
        yield (
            f"{fit.sensitivity.share:.1%} of the fit's variance is nonlinear, through "
            f"{', '.join(names)}. Coefficient functions and effects are average sensitivities."
        )
    elif outcome.asked_nonlinear:
        yield "nonlinear=True found no support for a nonlinear part, so the fit is linear."
    yield "* Optimistic: the same rows tuned the fit. validate() gives an honest figure."
    if _sets_rows_aside(fit) and outcome.quantile is None:
        yield '"All rows" includes those set aside, whose faults count as errors of the fit.'
    if kept.any():
        yield "Effect is the standard deviation of a curve's part of the fitted values."
    if fit.curves and outcome.evidence is not None:
        yield "Evidence is the rise in -2 log marginal likelihood without the curve."
    for term, coef in zip(fit.curves, outcome.coefficients.blocks, strict=False):
        if term.curve.options.regions and coef.any():
            grid = show_axis(term.curve.grid, fit.layout.sources[term.curve.source].axis)
            found = list_stretches(pd.Series(term.evaluate(coef) != 0, grid), term.curve.holes)
            ends = found.map(number) if grid.dtype.kind == "f" else found.astype(str)
            spans = ", ".join(ends["start"] + " to " + ends["end"])
            yield f"Regions of {term.curve.name}: {spans}. Its coefficient is zero elsewhere."
    if outcome.shared.any():
        yield "Curves with joint evidence share one prior scale, and were kept together."
    adjustments = fit.scalar_errors.adjustments
    if adjustments is not None and adjustments.any():
        yield (
            "The curves predict some scalar terms, whose coefficients are adjusted for that. "
            "prediction_params has those that predict() uses."
        )
    if fit.curves and adjustments is None:
        yield "The scalar terms' intervals and p-values are conditional on the curves kept."
    elif fit.curves:
        yield "P-values and intervals allow for every curve, kept or not."
    if outcome.family.link_scale:
        yield f"Coefficients and effects are on the scale of the {outcome.family.link_scale}."
    if fit.hazards is not None and kept.any():
        ratios = np.exp(fit.assessment.effects)
        named = (f"{fit.curves[j].label} {ratios[j]:.2f}" for j in np.flatnonzero(kept))
        yield f"Hazard ratios for one standard deviation of a curve's part: {', '.join(named)}."
    if outcome.replicates is not None:
        yield f"{REPLICATES[outcome.replicates]} Each sample counts once, and is held out whole."
    if outcome.n_dropped:
        rows = f"{outcome.n_dropped} rows were" if outcome.n_dropped > 1 else "1 row was"
        yield f"{rows} dropped for a missing value or a zero weight."
    if _keeps_all(fit):
        yield "Every row counts in full, as keep= asked. outlier_report() lists the unusual ones."
    elif fit.assessment.n_set_aside or outcome.n_ruled_in:
        ruled = " and those in keep= or drop=" if outcome.n_ruled_in or outcome.n_ruled_out else ""
        yield f"outlier_report() lists the rows set aside{ruled}, and why."
    yield from _filling_notes(fit)


def _filling_notes(fit: Fit) -> Iterator[str]:
    filled: list[str] = []
    for name, count in fit.outcome.n_filled.items():
        if fit.layout.sources[name].sparse:
            yield f"All {count} curves of {name} were smoothed from their own points."
        elif count:
            unit = "" if filled else " curves" if count > 1 else " curve"
            filled.append(f"{count}{unit} of {name}")
    if filled:
        yield f"Gaps were filled in {', '.join(filled)}."
