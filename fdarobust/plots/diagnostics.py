"""Plots of the rows: outliers and residuals."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator
from scipy import ndimage, special

from fdarobust._numerics import thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.fit.fit import Fit
from fdarobust.plots.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    label_grid,
    legend,
    panels,
    plain,
)
from fdarobust.robust.rows import BULK
from fdarobust.robust.screen import FLAG_ABOVE
from fdarobust.terms.holes import leave_blank
from fdarobust.terms.inputs import CurveInput

STYLES = {
    "ordinary": (GREY, "."),
    "unusual curve": (BLUE, "s"),
    "unusual covariate": (GREEN, "P"),
    "unusual response": (SKY, "v"),
    "bad response": (ORANGE, "^"),
    "bad curve": (VERMILION, "X"),
    "bad covariate": (PINK, "D"),
    "dropped": ("black", "o"),
}
BELOW = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 3}
MOST_PANELS = 5
MOST_LINES = 200
MOST_POINTS = 5000
MOST_LABELS = 5
# More points along a curve than this are finer than the screen.
MOST_VERTICES = 600


def plot_outliers(fit: Fit, report: pd.DataFrame) -> Figure:
    shown = shown_curves(fit)
    figure, axes = panels(len(shown) + 1)
    draw_outliers(axes, fit, report, shown)
    return figure


def shown_curves(fit: Fit) -> Ints:
    """Curve panels go first to the predictors in the model, then to those with most flags."""
    flags, kept = fit.estimate.flags, fit.kept_curves
    order = np.lexsort((-flags.terms.sum(axis=0)[: len(kept)], ~kept))
    firsts = np.sort(np.unique(flags.source_of[order], return_index=True)[1])
    return order[firsts][:MOST_PANELS]


def draw_outliers(all_axes: list[Axes], fit: Fit, report: pd.DataFrame, shown: Ints) -> None:
    """Draw each of the ``shown`` curves, and in the last panel the residuals."""
    (*axes, last), kept = all_axes, fit.kept_curves
    for panel, j in zip(axes, shown, strict=True):
        _draw_curves(panel, fit, j, (report["verdict"] == "bad curve").to_numpy() & kept[j])
    far, resid = report["outlyingness"].to_numpy(), report["std_resid"].to_numpy()
    _scatter(last, far, resid, report, "Standardised residual")
    last.axvline(FLAG_ABOVE, color=GREY, linestyle=":")
    for limit in (-BULK, BULK):
        last.axhline(limit, color=GREY, linestyle=":")
    last.set(xlabel="Curve outlyingness (robust sd)", title="Residual against outlyingness")
    if report["outlyingness"].max() > 10 * FLAG_ABOVE:
        compress(last, "x", FLAG_ABOVE)
        last.set_xlim(report["outlyingness"].min() - 0.5, 2 * report["outlyingness"].max())
    _label_rows(last, far, resid, report)


def _draw_curves(axes: Axes, fit: Fit, j: int, bad: Bools) -> None:
    """As the term gets them, and the screen judged them."""
    curve, flags, values = (
        fit.layout.inputs[j],
        fit.estimate.flags,
        fit.sample.predictors.treated[j],
    )
    marked, handles = flags.terms[fit.place, j], {}
    filled, filled_lines = _filled_points(fit, j), []
    far = flags.outlyingness[fit.place, flags.source_of[j]]
    for kind, mask, style in (
        ("ordinary", ~marked, {"lw": 0.5, "alpha": 0.4}),
        ("unusual curve", marked & ~bad, {"lw": 0.8, "linestyle": "--"}),
        ("bad curve", marked & bad, {"lw": 0.8}),
    ):
        if count := int(mask.sum()):
            rows = np.flatnonzero(mask)
            rows = np.union1d(
                rows[thin(count, MOST_LINES)], rows[np.argsort(-far[rows])[:MOST_LABELS]]
            )
            observed = np.where(filled[rows], np.nan, values[rows])
            grid, lines = (leave_blank(each, curve.holes) for each in (curve.grid, observed))
            drawn = LineCollection(list(_outlines(grid, lines)), color=STYLES[kind][0], **style)  # type: ignore[arg-type]
            handles[f"{kind} ({count})"] = axes.add_collection(drawn)
            filled_lines += [(values[row], filled[row]) for row in rows if filled[row].any()]
    if filled_lines:
        label = f"filled in ({filled.any(axis=1).sum()})"
        handles[label] = _draw_filled(axes, curve, *map(np.array, zip(*filled_lines, strict=True)))
    worst = np.lexsort((-far, ~(marked & bad)))[: min(MOST_LABELS, marked.sum())]
    apart = np.abs(values[worst] - np.median(values[thin(len(values), MOST_LINES)], axis=0))
    peaks = apart.argmax(axis=1)
    ranks = np.arange(len(worst), 0.0, -1)
    label_worst(axes, curve.grid[peaks], values[worst, peaks], ranks, fit.sample.index[worst])
    treated = curve.options.scatter is not None or curve.options.smooth is not None
    axes.set(title=plain(curve.source), ylabel="Value after pre-treatment" if treated else "Value")
    label_grid(axes, fit.layout.sources[curve.source])
    legend(axes, handles, columnspacing=0.8, handlelength=1.2, **BELOW)


def _filled_points(fit: Fit, j: int) -> Bools:
    """Mark the points of each row's curve, on term ``j``'s grid, that were not observed."""
    curve, predictors = fit.layout.inputs[j], fit.sample.predictors
    filled = np.zeros(predictors.curves[curve.source].shape, dtype=bool)
    if curve.source in predictors.filled:
        filling = predictors.filled[curve.source]
        filled[filling.rows] = filling.points
    return filled if curve.columns is None else filled[:, curve.columns]


def _draw_filled(axes: Axes, curve: CurveInput, values: Floats, filled: Bools) -> LineCollection:
    """Draw the filled stretches as dots, up to the observed points on either side."""
    joined = ndimage.binary_dilation(filled, [[True, True, True]])
    lines = leave_blank(np.where(joined, values, np.nan), curve.holes)
    vertices = _outlines(leave_blank(curve.grid, curve.holes), lines)
    drawn = LineCollection(list(vertices), color=GREEN, linewidth=0.9, linestyle=":")
    axes.add_collection(drawn)
    return drawn


def _outlines(grid: Floats, lines: Floats) -> Floats:
    """Vertices (lines, points, 2). Of a fine grid, each stretch's least and greatest value."""
    if len(grid) > MOST_VERTICES:
        starts = np.linspace(0, len(grid), MOST_VERTICES // 2, endpoint=False).astype(int)
        ends = [pick.reduceat(lines, starts, axis=1) for pick in (np.minimum, np.maximum)]
        grid, lines = grid[starts].repeat(2), np.stack(ends, axis=2).reshape(len(lines), -1)
    return np.stack(np.broadcast_arrays(grid, lines), axis=2)


def label_worst(
    axes: Axes, x: Floats, y: Floats, badness: Floats, labels: pd.Index, most: int = MOST_LABELS
) -> None:
    """Name the worst of the points whose ``badness`` is positive. Call it once the scales are set.

    Names that would collide are stacked towards the middle of the axes.
    """
    rows = np.argsort(-badness, kind="stable")[: min(most, np.count_nonzero(badness > 0))]
    axes.autoscale_view()
    places = (axes.transData - axes.transAxes).transform(np.column_stack([x[rows], y[rows]]))
    taken = np.zeros((0, 2))
    for row, place in zip(rows, places, strict=True):
        inward = np.where(place > 0.5, -1, 1)
        spot = place + inward * [0.04, 0.02]
        while (np.abs(taken - spot) < [0.1, 0.055]).all(axis=1).any():
            spot[1] += 0.02 * inward[1]
        taken = np.vstack([taken, spot])
        axes.annotate(
            plain(labels[row])[:20],
            (x[row], y[row]),
            tuple(spot),
            textcoords="axes fraction",
            ha="left" if inward[0] > 0 else "right",
            va="center",
            fontsize="x-small",
            arrowprops={"arrowstyle": "-", "lw": 0.4, "shrinkA": 0, "shrinkB": 1},
        )


def within_view(values: Floats, ordinary: Floats) -> Floats:
    """A bad curve's prediction can be far enough out to squash all the others."""
    margin = np.ptp(ordinary) / 5
    return values.clip(ordinary.min() - margin, ordinary.max() + margin)


def plot_diagnostics(fit: Fit, report: pd.DataFrame, fitted: Floats) -> Figure:
    figure, (left, right) = panels(2)
    resid, kind, used = (
        report["std_resid"].to_numpy(),
        "Standardised",
        ~report["outlier"].to_numpy(),
    )
    if not fit.layout.family.has_additive_errors:
        resid, kind = _quantile_resid(fit, fitted), "Quantile"
    name = f"Fitted {fit.layout.response}"
    if fit.layout.family.has_baseline:
        name, fitted = "Fitted log hazard ratio", np.log(fitted)
    shown = within_view(fitted, fitted[used])
    _scatter(left, shown, resid, report, f"{kind} residual")
    left.axhline(0, color="black", linewidth=0.8)
    _label_rows(left, shown, resid, report)
    left.set(
        xlabel=plain(name) + " (far ones at the edge)" * bool((shown != fitted).any()),
        title="Residuals against fitted values",
    )

    ordered = np.sort(resid[used])
    normal = special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    right.plot(normal, ordered, ".", color=BLUE)
    right.axline((0, float(np.median(ordered))), slope=1, color="black", linewidth=0.8)
    right.set(
        xlabel="Normal quantile", ylabel=f"{kind} residual", title="Q-Q plot of the rows used"
    )
    return figure


def _quantile_resid(fit: Fit, mean: Floats) -> Floats:
    """The normal quantile of a random point in each response's step of its distribution."""
    family, y = fit.outcome.family, fit.sample.y
    if family.has_baseline:
        mean = family.mean(fit.estimate.linear)[fit.place]
    if fit.subjects is not None and fit.sample.subjects is not None:
        mean = family.mean(family.link(mean) + fit.subjects.effects[fit.sample.subjects])
    low, high = family.probability_below(y, mean), family.cdf(y, mean)
    levels = low + (high - low) * np.random.default_rng(0).random(len(y))
    return special.ndtri(levels.clip(1e-15, 1 - 1e-15))


def _scatter(axes: Axes, x: Floats, resid: Floats, report: pd.DataFrame, label: str) -> None:
    handles = {}
    for kind, (colour, marker) in STYLES.items():
        if len(rows := np.flatnonzero(report["verdict"] == kind)):
            rows = rows[thin(len(rows), MOST_POINTS)]
            handles[kind] = axes.scatter(
                x[rows], resid[rows], s=22, color=colour, marker=marker, linewidths=0
            )
    axes.set_ylabel(label)
    if np.abs(resid).max() > 5 * BULK:
        compress(axes, "y", BULK)
    legend(axes, handles, columnspacing=0.6, handletextpad=0, **BELOW)


def _label_rows(axes: Axes, x: Floats, resid: Floats, report: pd.DataFrame) -> None:
    """Rows that were set aside come first, and ordinary ones never."""
    badness = np.maximum(np.abs(resid) / BULK, report["outlyingness"].to_numpy() / 2 / FLAG_ABOVE)
    badness += badness.max() * report["outlier"].to_numpy()
    badness *= (report["verdict"] != "ordinary").to_numpy()
    label_worst(axes, x, resid, badness, report.index)


def compress(axes: Axes, which: str, linear_within: float) -> None:
    """Make the "x" or "y" axis logarithmic far from zero, and add that to its label."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    set_scale = axes.set_xscale if which == "x" else axes.set_yscale
    set_scale("symlog", linthresh=linear_within)
    # A legend lies under the x axis, and the y axis is too short for one line.
    joint = ", " if which == "x" else ",\n"
    axis.set_label_text(f"{axis.get_label_text()}{joint}compressed beyond {linear_within:g}")
    decades = linear_within * 10.0 ** np.arange(16)
    axis.set_major_locator(FixedLocator(np.r_[-decades, 0, decades].tolist()))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
