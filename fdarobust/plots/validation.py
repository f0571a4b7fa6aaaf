"""Plots of held-out predictions."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdarobust._numerics import thin
from fdarobust._typing import Floats
from fdarobust.plots.diagnostics import MOST_POINTS, label_worst, within_view
from fdarobust.plots.drawing import BLUE, GREEN, GREY, VERMILION, legend, panels, plain

MOST_BINS = 10
ROWS_IN_BIN = 15


def plot_agreement(
    rows: pd.DataFrame, response: str, title: str, slope: float, intercept: float
) -> Figure:
    figure, (axes,) = panels(1, size=(4.0, 3.6))
    draw_agreement(axes, rows, response, title, slope, intercept)
    return figure


def draw_agreement(
    axes: Axes, rows: pd.DataFrame, response: str, title: str, slope: float, intercept: float
) -> None:
    observed, predicted, trusted = (
        rows[name].to_numpy() for name in ("observed", "predicted", "trusted")
    )
    shown = within_view(predicted, np.r_[observed, predicted[trusted]])
    handles: dict[str, object] = {}
    for kind, mask, style in (
        ("trusted", trusted, {"color": BLUE, "marker": "o", "alpha": 0.7}),
        ("not trusted", ~trusted, {"color": VERMILION, "marker": "X"}),
    ):
        if count := int(mask.sum()):
            some = np.flatnonzero(mask)[thin(count, MOST_POINTS)]
            points = axes.scatter(observed[some], shown[some], s=22, linewidths=0, **style)  # type: ignore[arg-type]
            handles[f"{kind} ({count})"] = points
    middle = float(np.median(observed))
    handles["measured = predicted"] = axes.axline((middle, middle), slope=1, color="black", lw=0.8)
    if slope and np.isfinite(slope):
        # The line is of measured on predicted, and measured runs across.
        centre = float(np.average(predicted, weights=rows["weight"]))
        point = intercept + slope * centre, centre
        line = axes.axline(point, slope=1 / slope, color=GREEN, linestyle="--", lw=1.2)
        handles[f"fitted: intercept {intercept:.3g}, slope {slope:.3f}"] = line
    label_worst(axes, observed, shown, np.abs(predicted - observed), rows.index, 3)
    edge = " (far ones at the edge)" * bool((shown != predicted).any())
    axes.set(xlabel=plain(f"Measured {response}"), ylabel=plain(f"Predicted {response}{edge}"))
    axes.set_title(title, fontsize="medium")
    legend(axes, handles, loc="upper left")


def plot_classes(
    rows: pd.DataFrame, roc: tuple[Floats, Floats], auc: float, brier: float
) -> Figure:
    from statsmodels.stats.proportion import proportion_confint

    figure, (left, right) = panels(2, size=(4.0, 3.8))
    observed, predicted, weights = (
        rows[name].to_numpy() for name in ("observed", "predicted", "weight")
    )
    levels = np.linspace(0, 1, np.clip(len(rows) // ROWS_IN_BIN, 2, MOST_BINS) + 1)[1:-1]
    bins = np.unique(np.quantile(predicted, levels).searchsorted(predicted), return_inverse=True)[1]
    total = np.bincount(bins, weights)
    stated, found = (np.bincount(bins, weights * x) / total for x in (predicted, observed))
    ends = proportion_confint(found * total, total, method="wilson")
    left.errorbar(stated, found, np.abs(np.array(ends) - found), fmt="o-", color=BLUE, lw=1)
    left.set(xlabel="Predicted probability", ylabel="Share of events, with 95% interval")
    left.set_title(f"Calibration: Brier score {brier:.3f}")
    right.plot(*roc, color=BLUE)
    right.set(xlabel="False positive rate", ylabel="True positive rate")
    right.set_title(f"ROC curve: AUC {auc:.3f}")
    for axes in left, right:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
    return figure
