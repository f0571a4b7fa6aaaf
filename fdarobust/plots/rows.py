"""Plots of the rows: outliers and residuals."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator
from scipy import special

from fdarobust._numerics import thin
from fdarobust._typing import Floats
from fdarobust.plots.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    VERMILION,
    label_grid,
    legend,
    panels,
    plain,
)
from fdarobust.record.live import LiveFit
from fdarobust.robust.rows import BULK
from fdarobust.robust.screen import FLAG_ABOVE
from fdarobust.terms.holes import leave_blank

STYLES = {
    "ordinary": (GREY, "."),
    "unusual curve": (BLUE, "s"),
    "unusual covariate": (GREEN, "P"),
    "bad response": (ORANGE, "^"),
    "bad curve": (VERMILION, "X"),
    "bad covariate": (PINK, "D"),
}
MOST_PANELS = 5
MOST_LINES = 200
MOST_POINTS = 5000


def plot_outliers(fit: LiveFit, report: pd.DataFrame) -> Figure:
    """Curve panels go first to the predictors in the model, then to those with most flags."""
    estimate, layout = fit.estimate, fit.layout
    flagged = estimate.flags.terms[fit.place]
    order = np.lexsort((-flagged.sum(axis=0), ~estimate.coefficients.kept))
    shown = list({layout.inputs[j].source: flagged[:, j] for j in order}.items())[:MOST_PANELS]
    used = {layout.inputs[j].source for j in np.flatnonzero(estimate.coefficients.kept)}
    figure, (*axes, last) = panels(len(shown) + 1)
    for panel, (name, marked) in zip(axes, shown, strict=True):
        source, curves = layout.sources[name], fit.sample.predictors.curves[name]
        bad = marked & (report["verdict"] == "bad curve").to_numpy() & (name in used)
        handles = {}
        for kind, mask in (
            ("ordinary", ~marked),
            ("unusual curve", marked & ~bad),
            ("bad curve", bad),
        ):
            if mask.any():
                rows = np.flatnonzero(mask)[thin(int(mask.sum()), MOST_LINES)]
                width, alpha = (0.5, 0.4) if kind == "ordinary" else (0.8, 1.0)
                dashes = "--" if kind == "unusual curve" else "-"
                lines = panel.plot(
                    leave_blank(source.grid, source.holes),
                    leave_blank(curves[rows], source.holes).T,
                    dashes,
                    color=STYLES[kind][0],
                    lw=width,
                    alpha=alpha,
                )
                handles[f"{kind} ({mask.sum()})"] = lines[0]
        panel.set(title=plain(name), ylabel="Value")
        label_grid(panel, source)
        legend(panel, handles, loc="best")
    _scatter(last, report["outlyingness"].to_numpy(), report["std_resid"].to_numpy(), report)
    last.axvline(FLAG_ABOVE, color=GREY, linestyle=":")
    for limit in (-BULK, BULK):
        last.axhline(limit, color=GREY, linestyle=":")
    if report["outlyingness"].max() > 10 * FLAG_ABOVE:
        last.set_xscale("symlog", linthresh=FLAG_ABOVE)
        _plain_ticks(last.xaxis, FLAG_ABOVE)
        last.set_xlim(report["outlyingness"].min() - 0.5, 2 * report["outlyingness"].max())
    last.set(xlabel="Curve outlyingness (robust sd)", title="Residual against outlyingness")
    return figure


def plot_diagnostics(fit: LiveFit, report: pd.DataFrame, fitted: Floats) -> Figure:
    figure, (left, right) = panels(2)
    resid = report["std_resid"].to_numpy()
    # A bad curve's fitted value can be far enough out to squash all the others.
    ordinary = fitted[~report["outlier"].to_numpy()]
    shown = fitted.clip(
        ordinary.min() - np.ptp(ordinary) / 5, ordinary.max() + np.ptp(ordinary) / 5
    )
    _scatter(left, shown, resid, report)
    left.axhline(0, color="black", linewidth=0.8)
    left.set(
        xlabel=plain(f"Fitted {fit.layout.response}")
        + " (far ones at the edge)" * bool((shown != fitted).any()),
        title="Residuals against fitted values",
    )

    used = np.sort(resid[~report["outlier"].to_numpy()])
    normal = special.ndtri((np.arange(len(used)) + 0.5) / len(used))
    right.plot(normal, used, ".", color=BLUE)
    right.axline((0, float(np.median(used))), slope=1, color="black", linewidth=0.8)
    right.set(
        xlabel="Normal quantile", ylabel="Standardised residual", title="Q-Q plot of the rows used"
    )
    return figure


def _scatter(axes: Axes, x: Floats, resid: Floats, report: pd.DataFrame) -> None:
    handles = {}
    for kind, (colour, marker) in STYLES.items():
        if len(rows := np.flatnonzero(report["verdict"] == kind)):
            rows = rows[thin(len(rows), MOST_POINTS)]
            handles[kind] = axes.scatter(
                x[rows], resid[rows], s=22, color=colour, marker=marker, linewidths=0
            )
    if np.abs(resid).max() > 5 * BULK:
        axes.set_yscale("symlog", linthresh=BULK)
        _plain_ticks(axes.yaxis, BULK)
    axes.set_ylabel("Standardised residual")
    legend(
        axes,
        handles,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=3,
        columnspacing=0.6,
        handletextpad=0,
    )


def _plain_ticks(axis: Axis, linear_within: float) -> None:
    """For an axis that is linear near zero and logarithmic beyond."""
    decades = linear_within * 10.0 ** np.arange(16)
    axis.set_major_locator(FixedLocator(np.r_[-decades, 0, decades].tolist()))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
