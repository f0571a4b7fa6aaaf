"""Plots of survival: predicted curves, and the observed ones of groups of predicted risk."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fdarobust._numerics import quantile, thin
from fdarobust.families.risk_sets import FollowUp
from fdarobust.plots.drawing import BLUE, COLOURS, GREY, VERMILION, legend, panels, plain

MOST_LINES = 200
RISK_GROUPS = {"lowest third": BLUE, "middle third": "black", "highest third": VERMILION}
# Of many curves, these quantiles are drawn.
NAMED_SHARES = {
    "90% point": (0.9, BLUE),
    "median": (0.5, "black"),
    "10% point": (0.1, VERMILION),
}


def plot_survival(curves: pd.DataFrame) -> Figure:
    """``curves`` has a row for each sample and a column for each time."""
    figure, (axes,) = panels(1)
    curves = curves.sort_index(axis=1)
    times, values = curves.columns.to_numpy(), curves.to_numpy()
    if len(curves) <= len(COLOURS):
        named = zip(map(str, curves.index), values, COLOURS, strict=False)
    else:
        some = values[thin(len(values), MOST_LINES)]
        axes.step(times, some.T, where="post", color=GREY, linewidth=0.5, alpha=0.3)
        shares, colours = zip(*NAMED_SHARES.values(), strict=True)
        named = zip(NAMED_SHARES, np.quantile(values, shares, axis=0), colours, strict=True)
    handles = {
        label: axes.step(times, line, where="post", color=colour)[0]
        for label, line, colour in named
    }
    axes.set(xlabel=plain(curves.columns.name), ylabel="Probability of survival", ylim=(0, 1.02))
    axes.set_title("Predicted survival")
    legend(axes, handles)
    return figure


def plot_risk_groups(rows: pd.DataFrame, response: str, title: str) -> Figure:
    """Draw the Kaplan-Meier curve of each third of the rows, by their predicted risk."""
    figure, (axes,) = panels(1)
    times, events, risks, weights = (
        rows[name].to_numpy(dtype=float) for name in ("observed", "event", "predicted", "weight")
    )
    groups = np.searchsorted([quantile(risks, k / 3, weights) for k in (1, 2)], risks)
    follow_up, handles = FollowUp(times, groups, weights), {}
    shares = follow_up.totals(weights * events) / follow_up.onward(follow_up.totals(weights))
    moments = follow_up.take(follow_up.first_rows)
    for k, (label, colour) in enumerate(RISK_GROUPS.items()):
        own = moments.strata == k
        if own.any():
            steps = np.append(0, moments.times[own]), np.append(1, np.cumprod(1 - shares[own]))
            line = axes.step(*steps, where="post", color=colour)[0]
            handles[f"{label} of risk ({np.sum(groups == k)})"] = line
    axes.set(xlabel=plain(response), ylabel="Observed survival (Kaplan-Meier)", ylim=(0, 1.02))
    axes.set_title(title, fontsize="medium")
    legend(axes, handles)
    return figure
