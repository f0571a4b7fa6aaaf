"""The plot of a nonlinear fit's sensitivity, over the samples."""

from __future__ import annotations

from matplotlib.figure import Figure

from fdarobust.fit.fit import Fit
from fdarobust.inference.sensitivity import Sensitivity
from fdarobust.plots.drawing import BLUE, GREY, label_grid, legend, panels, plain
from fdarobust.terms.holes import leave_blank


def plot_sensitivity(fit: Fit, sensitivity: Sensitivity) -> Figure:
    pairs = zip(fit.layout.inputs, sensitivity.quantiles, strict=True)
    shown = [(curve, quantiles) for curve, quantiles in pairs if quantiles is not None]
    figure, axes = panels(len(shown))
    for panel, (curve, quantiles) in zip(axes, shown, strict=True):
        grid = leave_blank(curve.grid, curve.holes)
        lowest, low, middle, high, highest = leave_blank(
            quantiles * fit.outcome.units.y_scale, curve.holes
        )
        panel.axhline(0, color=GREY, linewidth=0.8)
        handles = {
            "90% of samples": panel.fill_between(
                grid, lowest, highest, color=BLUE, alpha=0.15, lw=0
            ),
            "half of samples": panel.fill_between(grid, low, high, color=BLUE, alpha=0.35, lw=0),
            "median": panel.plot(grid, middle, color=BLUE)[0],
        }
        panel.set(title=plain(curve.name), ylabel=plain(f"Sensitivity of {fit.layout.response}"))
        label_grid(panel, fit.layout.sources[curve.source])
        legend(panel, handles, loc="best")
    return figure
