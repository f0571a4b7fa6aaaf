"""Plots of a fit whose response is a curve, or one of several classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdarobust._numerics import principal_axes, thin
from fdarobust._typing import Floats
from fdarobust.design.layout import Layout
from fdarobust.design.source import Source
from fdarobust.fit.fit import Fit
from fdarobust.fit.joint import held_out_linear
from fdarobust.plots.diagnostics import (
    BELOW,
    MOST_LINES,
    MOST_POINTS,
    STYLES,
    draw_outliers,
    label_worst,
    shown_curves,
    within_view,
)
from fdarobust.plots.drawing import BLUE, COLOURS, GREY, label_grid, legend, panels, plain
from fdarobust.prediction.joint import JointTable
from fdarobust.terms.holes import leave_blank

CALIBRATION_EDGES = np.array([0.05, 0.2, 0.4, 0.6, 0.8, 0.95])
MOST_COUNTED_CLASSES = 15


def _response_source(layout: Layout) -> Source:
    assert layout.response_source is not None
    return layout.response_source


def _label_response(axes: Axes, layout: Layout) -> None:
    source = _response_source(layout)
    label_grid(axes, source)
    if not source.axis_name and source.axis == "number":
        axes.set_xlabel(plain(f"Grid of {layout.response}"))


def plot_surfaces(fit: Fit, effects: dict[str, pd.DataFrame], band_label: str) -> Figure:
    """``effects`` has a band for each scalar, and a table of values for each other term."""
    figure, axes = panels(len(effects))
    layout, has_bands = fit.layout, False
    source = _response_source(layout)
    for panel, (name, effect) in zip(axes, effects.items(), strict=True):
        if "estimate" in effect.columns:
            grid = leave_blank(source.grid, source.holes)
            estimate, lower, upper = leave_blank(effect.to_numpy().T, source.holes)
            panel.axhline(0, color=GREY, linewidth=0.8)
            panel.plot(grid, estimate, color=BLUE)
            panel.fill_between(grid, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
            panel.set_ylabel(plain(f"Effect on {layout.response}"))
            has_bands = True
        else:
            _draw_surface(panel, fit, name, effect)
        panel.set_title(plain(name))
        _label_response(panel, layout)
    if has_bands:
        given = ", given the curves kept" if fit.curves else ""
        figure.supxlabel(f"Shaded: {band_label}{given}.", fontsize="small")
    return figure


def _draw_surface(axes: Axes, fit: Fit, name: str, surface: pd.DataFrame) -> None:
    across, values = _response_source(fit.layout), surface.to_numpy().copy()
    curve = next((curve for curve in fit.layout.inputs if curve.name == name), None)
    up = surface.index.to_numpy() if curve is None else curve.grid
    limit = np.abs(values).max() or 1.0
    # A blank cell on each side of a hole keeps its neighbours from being stretched across it.
    columns, values = _blank_holes(across.grid, across.holes, values)
    if curve is not None:
        up, transposed = _blank_holes(up, curve.holes, values.T)
        values = transposed.T
    mesh = axes.pcolormesh(
        columns, up, values, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
    )
    label = "Coefficient β" if fit.nonlinear is None else "Average sensitivity"
    axes.figure.colorbar(mesh, ax=axes, label="Effect" if curve is None else label)
    if curve is None:
        axes.set_ylabel(plain(name))
        return
    source = fit.layout.sources[curve.source]
    axes.set_ylabel(plain(f"{source.axis_name or 'Grid'} of {curve.source}"))
    if source.axis == "date":
        axes.yaxis_date()


def _blank_holes(grid: Floats, holes: Any, values: Floats) -> tuple[Floats, Floats]:
    step = np.diff(grid).min()
    edges = np.column_stack([grid[holes - 1] + step / 2, grid[holes] - step / 2]).ravel()
    places = np.repeat(holes, 2)
    return np.insert(grid, places, edges), np.insert(values, places, np.nan, axis=1)


def _class_colours(count: int) -> list[Any]:
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def plot_class_effects(fit: Fit, effects: dict[str, pd.DataFrame | pd.Series]) -> Figure:
    figure, axes = panels(len(effects), size=(5.0, 3.3))
    curves, handles = {curve.name: curve for curve in fit.layout.inputs}, {}
    for panel, (name, effect) in zip(axes, effects.items(), strict=True):
        panel.axhline(0, color=GREY, linewidth=0.8)
        panel.set(title=plain(name), ylabel="Effect on the log odds")
        if effect.ndim == 1:
            labels = [plain(label) for label in effect.index]
            panel.bar(labels, effect.to_numpy(), color=_class_colours(len(effect)))
            continue
        grid, lines = effect.index.to_numpy(), effect.to_numpy().T
        if name in curves:
            grid, lines = (leave_blank(x, curves[name].holes) for x in (curves[name].grid, lines))
            label_grid(panel, fit.layout.sources[curves[name].source])
        for label, line, colour in zip(effect, lines, _class_colours(len(lines)), strict=True):
            (handles[label],) = panel.plot(grid, line, color=colour, linewidth=1.1)
    if handles:
        legend(axes[-1], handles, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_response_outliers(fit: Fit, report: pd.DataFrame) -> Figure:
    shown = shown_curves(fit)
    figure, (first, *others) = panels(len(shown) + 2)
    source, curves, handles = _response_source(fit.layout), fit.sample.y, {}
    bad = (report["verdict"] == "bad response").to_numpy()
    for kind, marked in (("ordinary", ~bad), ("bad response", bad)):
        rows = np.flatnonzero(marked)
        if len(rows):
            grid = leave_blank(source.grid, source.holes)
            lines = leave_blank(curves[rows[thin(len(rows), MOST_LINES)]], source.holes)
            style = {"lw": 0.5, "alpha": 0.4} if kind == "ordinary" else {"lw": 0.8}
            drawn = first.plot(grid, lines.T, color=STYLES[kind][0], **style)  # type: ignore[arg-type]
            handles[f"{kind} ({len(rows)})"] = drawn[0]
    peaks = np.nanargmax(np.abs(curves - fit.require_joint_estimate().components.centre), axis=1)
    badness = report["rmse"].to_numpy() * bad
    label_worst(
        first, source.grid[peaks], curves[np.arange(len(peaks)), peaks], badness, report.index
    )
    first.set(title=plain(f"{fit.layout.response} (the response)"), ylabel="Value")
    _label_response(first, fit.layout)
    legend(first, handles, **BELOW)
    draw_outliers(others, fit, report, shown)
    return figure


def plot_label_outliers(fit: Fit, report: pd.DataFrame) -> Figure:
    shown = shown_curves(fit)
    figure, (first, *others) = panels(len(shown) + 2)
    log_odds = held_out_linear(fit.require_joint_estimate())[fit.place]
    kept, codes = ~report["outlier"].to_numpy(), fit.sample.y.astype(int)
    centred = log_odds - log_odds[kept].mean(axis=0)
    x, y = (within_view(z, z[kept]) for z in (centred @ principal_axes(centred[kept])[1][:, :2]).T)
    classes, handles = fit.layout.response_levels or (), {}
    if len(classes) == 2:
        y = codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(codes))
    some = np.isin(np.arange(len(codes)), thin(len(codes), MOST_POINTS)) | ~kept
    for k, colour in enumerate(_class_colours(len(classes))):
        rows = some & (codes == k)
        handles[classes[k]] = first.scatter(x[rows], y[rows], s=14, color=colour, linewidths=0)
    wrong = (report["verdict"] == "bad response").to_numpy()
    if wrong.any():
        rings = first.scatter(x[wrong], y[wrong], s=60, facecolors="none", edgecolors="black")
        handles[f"wrong label ({wrong.sum()})"] = rings
    label_worst(first, x, y, wrong * (1 - report["label_probability"].to_numpy()), report.index)
    second = "Class" if len(classes) == 2 else "Second axis"
    first.set(title="Held-out log odds, by label", xlabel="First axis", ylabel=second)
    legend(first, handles, **BELOW)
    draw_outliers(others, fit, report, shown)
    return figure


def plot_curve_errors(
    layout: Layout, observed: Floats, table: JointTable, rows: pd.DataFrame, title: str
) -> Figure:
    figure, (first, *others) = panels(3, size=(4.0, 3.3))
    source, seen = _response_source(layout), ~np.isnan(observed)
    weights = rows["weight"].to_numpy()[:, None] * seen

    def draw(axes: Axes, values: Floats, **style: Any) -> Any:
        return axes.plot(*(leave_blank(x, source.holes) for x in (source.grid, values)), **style)[0]

    def mean(values: Floats) -> Floats:
        totals = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
        return np.nansum(weights * values, axis=0) / totals

    squares = (observed - table.predicted) ** 2
    handles = {
        "the mean curve": draw(first, np.sqrt(mean((observed - mean(observed)) ** 2)), color=GREY),
        "the model": draw(first, np.sqrt(mean(squares)), color=BLUE),
    }
    first.set(title="Error along the grid", ylabel="RMSE", ylim=(0, None))
    legend(first, handles)
    order = np.argsort(np.nanmean(squares, axis=1))
    for axes, kind, row in zip(
        others, ("Median", "Worst"), order[[len(order) // 2, -1]], strict=True
    ):
        predicted, half = table.predicted[row], table.half_widths[row]
        grid, *ends = leave_blank(
            np.array([source.grid, predicted - half, predicted + half]), source.holes
        )
        axes.fill_between(grid, ends[0], ends[1], color=BLUE, alpha=0.2, linewidth=0)
        handles = {
            "observed": draw(axes, observed[row], color="black", linewidth=0.8),
            "predicted": draw(axes, predicted, color=BLUE),
        }
        axes.set(title=plain(f"{kind} error: row {rows.index[row]}"), ylabel=plain(layout.response))
        legend(axes, handles)
    for axes in (first, *others):
        _label_response(axes, layout)
    figure.suptitle(title, fontsize="medium")
    return figure


def plot_confusion(
    matrix: pd.DataFrame, events: Floats, probabilities: Floats, weights: Floats, title: str
) -> Figure:
    """``events`` has a 0/1 column for each class, as ``probabilities`` has."""
    figure, (left, right) = panels(2, size=(4.4, 4.0))
    counts, labels = matrix.to_numpy(), [plain(label) for label in matrix.index]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    left.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= MOST_COUNTED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            left.text(column, row, f"{counts[row, column]:.4g}", ha="center", va="center", c=colour)
    left.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    left.set_yticks(range(len(labels)), labels)
    left.set(xlabel="Predicted", ylabel="Observed", title="Confusion matrix")

    bins = np.unique(CALIBRATION_EDGES.searchsorted(probabilities.ravel()), return_inverse=True)[1]
    weights = weights.repeat(len(labels))
    totals = np.bincount(bins, weights)
    stated, found = (
        np.bincount(bins, weights * x.ravel()) / totals for x in (probabilities, events)
    )
    right.plot([0, 1], [0, 1], ":", color=GREY)
    right.plot(stated, found, color=BLUE, linewidth=1)
    right.scatter(stated, found, s=10 + 150 * np.sqrt(totals / totals.sum()), color=BLUE)
    right.set(xlabel="Predicted probability", ylabel="Share that were of the class")
    right.set_title("Calibration; larger points hold more rows")
    figure.suptitle(title, fontsize="medium")
    return figure
