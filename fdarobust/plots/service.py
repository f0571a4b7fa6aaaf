"""Plots of a calibration in service: what was mended, and whether it still holds."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fdarobust._typing import Bools, Floats
from fdarobust.design.layout import Layout
from fdarobust.design.mending import damage_marks, unmended
from fdarobust.design.predictors import NewRows
from fdarobust.plots.diagnostics import compress, within_view
from fdarobust.plots.drawing import (
    BLUE,
    GREEN,
    GREY,
    VERMILION,
    label_grid,
    legend,
    panels,
    plain,
)
from fdarobust.robust.screen import FLAG_ABOVE
from fdarobust.terms.holes import leave_blank

MOST_REPAIRS = 6
# The weight of the newest row in the moving average, and its limits in standard deviations.
NEWEST, DRIFT_BEYOND = 0.2, 3.0
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def plot_repairs(layout: Layout, rows: NewRows) -> Figure:
    """A panel for each of the curves that changed most, relative to their variable's size."""
    found, versions = [], {}
    for name in layout.menders:
        mended, filling = rows.predictors.curves[name], rows.predictors.filled.get(name)
        measured, damaged = unmended((mended, filling))[0], damage_marks(filling, mended.shape)
        versions[name] = measured, mended, damaged
        changes = np.abs(measured - mended).max(axis=1) / (np.ptp(mended) or 1.0)
        found += [(changes[row], name, row) for row in np.flatnonzero(damaged.any(axis=1))]
    shown, labels = sorted(found, reverse=True)[:MOST_REPAIRS], rows.index[rows.complete]
    figure, axes = panels(max(len(shown), 1), size=(4.0, 2.8))
    if not shown:
        axes[0].set_axis_off()
        axes[0].text(0.5, 0.5, "No curve was mended.", ha="center")
        return figure
    for panel, (_, name, row) in zip(axes, shown, strict=True):
        source = layout.sources[name]
        measured, mended, damaged = (each[row] for each in versions[name])
        joined = np.convolve(damaged, np.ones(3), "same") > 0
        lines = [source.grid, measured, *np.where(joined, [measured, mended], np.nan)]
        grid, whole, before, after = leave_blank(np.array(lines), source.holes)
        panel.plot(grid, whole, color=GREY, lw=1)
        handles = {
            "measured": panel.plot(grid, before, color=VERMILION, lw=1.2)[0],
            "mended": panel.plot(grid, after, color=BLUE, lw=1.8)[0],
        }
        panel.set_title(plain(f"Row {labels[row]}"), fontsize="medium")
        panel.set_ylabel(plain(name))
        label_grid(panel, source)
    legend(axes[0], handles)
    part = f": the {len(shown)} largest changes" * (len(found) > len(shown))
    figure.suptitle(f"{len(found)} mended curve{'s' * (len(found) > 1)}{part}")
    return figure


def plot_monitor(
    table: pd.DataFrame, response: str, alpha: float, usual_sd: float | None
) -> Figure:
    """``table`` is a prediction's ``summary_frame``, with a column ``observed`` if there is one.

    ``usual_sd`` is that of a residual, if residuals should have a mean of 0 and one variance.
    """
    has_residuals = "observed" in table and table["observed"].notna().any()
    figure, axes = panels(1 + has_residuals, 1, size=(8.5, 2.8) if has_residuals else (6.3, 2.4))
    trusted, sizes = table["trusted"].to_numpy(), table["novelty"].to_numpy()
    handles = _points(axes[0], sizes, {"trusted": trusted, "not trusted": ~trusted})
    handles["limit"] = axes[0].axhline(FLAG_ABOVE, color="black", linestyle="--", lw=0.8)
    axes[0].set_ylabel("Novelty")
    if np.nanmax(sizes) > 10 * FLAG_ABOVE:
        compress(axes[0], "y", FLAG_ABOVE)
    axes[0].set_ylim(bottom=0)
    axes[0].set_title(f"{(~trusted).sum()} of {len(table)} rows are not trusted", fontsize="medium")
    legend(axes[0], handles, **BESIDE)
    if has_residuals:
        axes[1].sharex(axes[0])
        _draw_residuals(axes[1], table, response, alpha, usual_sd)
    _label_order(axes[-1], table.index)
    _label_order(axes[0], table.index)
    axes[-1].set_xlabel(plain(table.index.name or "Row") + ", in the data's order")
    return figure


def _draw_residuals(
    axes: Axes, table: pd.DataFrame, response: str, alpha: float, usual_sd: float | None
) -> None:
    ends = table[["observed", "obs_ci_lower", "obs_ci_upper"]].sub(table["predicted"], axis=0)
    residuals, low, high = ends.to_numpy().T
    rows = np.flatnonzero(~np.isnan(residuals))
    inside = (low <= residuals) & (residuals <= high)
    title = f"{len(rows) - inside.sum()} of {len(rows)} residuals are outside their limits"
    handles = _points(axes, residuals, {"inside": inside, "outside": ~inside})
    if np.isfinite(high - low)[rows].all():
        narrowest = low[rows].max(), high[rows].min()
        lower, upper = within_view(np.array([low, high]), np.r_[residuals[rows], narrowest])
        handles[f"{100 * (1 - alpha):g}% limits"] = axes.fill_between(
            np.arange(len(table)), lower, upper, step="mid", color=GREY, alpha=0.2, linewidth=0
        )
    if usual_sd:
        average, limit = _moving_average(residuals[rows], usual_sd)
        (handles["moving average"],) = axes.plot(rows, average, color=GREEN)
        for level in -limit, limit:
            handles["its limits"] = axes.axhline(level, color=GREEN, linestyle="--", lw=0.8)
        has_drifted = np.abs(average) > limit
        if has_drifted.any():
            title += f"; drift signalled at row {table.index[rows[has_drifted.argmax()]]}"
    axes.axhline(0, color="black", lw=0.6)
    axes.set_ylabel(plain(f"Measured less\npredicted {response}"))
    axes.set_title(plain(title), fontsize="medium")
    legend(axes, handles, **BESIDE)


def _moving_average(residuals: Floats, sd: float) -> tuple[Floats, float]:
    """The exponentially weighted mean of the residuals, and its control limit.

    Each residual is clipped, so that one wrong lab value is no drift.
    """
    reach = DRIFT_BEYOND * sd
    clipped = pd.Series(np.r_[0, residuals.clip(-reach, reach)])
    average = clipped.ewm(alpha=NEWEST, adjust=False).mean().to_numpy()[1:]
    return average, reach * float(np.sqrt(NEWEST / (2 - NEWEST)))


def _points(axes: Axes, values: Floats, kinds: dict[str, Bools]) -> dict[str, object]:
    """The first kind is the good one."""
    handles: dict[str, object] = {}
    styles = (BLUE, "o"), (VERMILION, "X")
    for (kind, mask), (colour, marker) in zip(kinds.items(), styles, strict=True):
        rows = np.flatnonzero(mask & ~np.isnan(values))
        if len(rows):
            (handles[kind],) = axes.plot(rows, values[rows], marker, color=colour, ms=4.5, mew=0)
    return handles


def _label_order(axes: Axes, index: pd.Index) -> None:
    ticks = MaxNLocator(6, integer=True).tick_values(0, max(len(index) - 1, 1))
    places = [int(place) for place in np.unique(ticks) if 0 <= place < len(index)]
    labels = index[places].to_flat_index().astype(str)
    axes.set_xticks(places, [plain(label[:16]) for label in labels])
