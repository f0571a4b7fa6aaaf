"""The plot of the scalar terms' effects."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdarobust._numerics import thin
from fdarobust.fit.fit import Fit
from fdarobust.plots.drawing import BLUE, GREY, panels, plain

MOST_TICKS = 500
# Levels whose names have more letters than this in all are written aslant.
LETTERS_ACROSS = 40


def plot_terms(fit: Fit, effects: dict[str, pd.DataFrame], alpha: float) -> Figure:
    """Draw a panel for each term: a line with a band, or a point with a bar for each level."""
    figure, axes = panels(len(effects))
    for panel, (name, effect) in zip(axes, effects.items(), strict=True):
        panel.axhline(0, color=GREY, linewidth=0.8)
        if effect.index.dtype.kind == "f":
            _draw_band(panel, effect)
            _draw_rug(panel, fit, name, str(effect.index.name))
        else:
            _draw_levels(panel, effect)
        panel.set(title=plain(name), ylabel="Effect")
    link_scale = fit.outcome.family.link_scale
    scale = f"the {link_scale} of " if link_scale else ""
    note = f"Effect on {scale}{fit.layout.response}, with {100 * (1 - alpha):g}% pointwise limits."
    figure.supxlabel(plain(note), fontsize="small", wrap=True)
    return figure


def _draw_band(panel: Axes, effect: pd.DataFrame) -> None:
    panel.plot(effect.index, effect["estimate"], color=BLUE)
    panel.fill_between(effect.index, effect["lower"], effect["upper"], color=BLUE, alpha=0.2, lw=0)
    panel.set_xlabel(plain(effect.index.name))


def _draw_rug(panel: Axes, fit: Fit, term: str, variable: str) -> None:
    """Mark the training rows' values along the axis. A loaded model has none."""
    if fit.training is None:
        return
    predictors = fit.sample.predictors
    if term in predictors.arguments:
        values = predictors.arguments[term][:, 0]
    else:
        values = predictors.covariates[variable]
    values = values[thin(len(values), MOST_TICKS)]
    bottom = panel.get_xaxis_transform()
    panel.plot(values, np.full(len(values), 0.02), "|", color=GREY, alpha=0.6, transform=bottom)


def _draw_levels(panel: Axes, effect: pd.DataFrame) -> None:
    places, labels = np.arange(len(effect)), [plain(level) for level in effect.index]
    half = effect["upper"] - effect["estimate"]
    panel.errorbar(places, effect["estimate"], half, fmt="o", color=BLUE, capsize=3)
    if sum(map(len, labels)) > LETTERS_ACROSS:
        panel.set_xticks(places, labels, rotation=30, ha="right")
    else:
        panel.set_xticks(places, labels)
    panel.set_xlim(-0.5, len(effect) - 0.5)
