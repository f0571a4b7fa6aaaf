"""The plot of where curves carry their information."""

from __future__ import annotations

from matplotlib.figure import Figure

from fdarobust._typing import Floats
from fdarobust.fit.fit import Fit
from fdarobust.plots.drawing import BLUE, label_grid, legend, panels, plain
from fdarobust.terms.holes import leave_blank


def plot_importance(fit: Fit, importance: dict[int, Floats]) -> Figure:
    """``importance`` is by the position of each term to show."""
    figure, axes = panels(len(importance))
    for panel, (j, values) in zip(axes, importance.items(), strict=True):
        curve = fit.layout.inputs[j]
        source, behind = fit.layout.sources[curve.source], panel.twinx()
        grid, heights = (leave_blank(each, curve.holes) for each in (curve.grid, values))
        mean = fit.curve_model(curve.source).mean
        line = behind.plot(
            *(leave_blank(each, source.holes) for each in (source.grid, mean)), "k", lw=1
        )
        area = panel.fill_between(grid, heights, color=BLUE, alpha=0.6, lw=0)
        panel.set(title=plain(curve.name), ylabel="Importance (mean 1)", ylim=(0, None))
        behind.set_ylabel(plain(f"Mean of {curve.source}"))
        behind.spines["top"].set_visible(False)
        label_grid(panel, source)
        handles = {"importance": area, "mean curve": line[0]}
        legend(panel, handles, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    return figure
