"""Plots of the model: coefficient functions, the path and the search."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fdarobust.fit.fit import Fit
from fdarobust.inference.averaging import Averaging
from fdarobust.lasso.path import Path
from fdarobust.plots.drawing import BLUE, COLOURS, GREY, ORANGE, label_grid, legend, panels, plain
from fdarobust.terms.base import nonlinear_parents
from fdarobust.terms.holes import leave_blank

MOST_NAMED = 12


def plot_coefficients(
    fit: Fit,
    bands: dict[str, pd.DataFrame | None],
    regions: dict[str, pd.DataFrame],
    band_label: str,
) -> Figure:
    """A panel per entry of ``bands``; None stands for a dropped curve."""
    figure, axes = panels(len(bands))
    terms = fit.layout.inputs
    for panel, (name, band) in zip(axes, bands.items(), strict=True):
        _draw_coefficient(panel, fit, name, band)
        for start, end in regions[name].itertuples(index=False) if name in regions else ():
            panel.axvspan(start, end, color=ORANGE, alpha=0.15, linewidth=0, zorder=0)
    link_scale = fit.outcome.family.link_scale
    scale = f"the {link_scale} of " if link_scale else ""
    notes = [f"Effect on {scale}{fit.layout.response}."]
    if any(band is not None for band in bands.values()):
        given = "curves and regions" if regions else "curves"
        notes.append(f"Blue: {band_label}, given the {given} kept.")
    if any(len(each) for each in regions.values()):
        notes.append("Orange: regions.")
    if len(bands) < len(terms):
        notes.append(f"{len(bands)} of {len(terms)} curves shown.")
    figure.supxlabel(plain(" ".join(notes)), fontsize="small", wrap=True)
    return figure


def plot_by_response(bands: list[tuple[Fit, str, pd.DataFrame | None]], band_label: str) -> Figure:
    """A panel for each response's fit, curve's name and band."""
    figure, axes = panels(len(bands))
    for panel, (fit, name, band) in zip(axes, bands, strict=True):
        _draw_coefficient(panel, fit, name, band)
        panel.set_title(f"{plain(fit.layout.response)}: {panel.get_title()}")
    figure.supxlabel(f"Blue: {band_label}, given the curves kept.", fontsize="small")
    return figure


def _draw_coefficient(panel: Axes, fit: Fit, name: str, band: pd.DataFrame | None) -> None:
    terms = {term.name: term for term in fit.layout.inputs}
    nonlinear = {fit.terms[j].label for j in nonlinear_parents(fit.terms)}
    source = fit.layout.sources[terms[name].source]
    holes = terms[name].holes
    grid = leave_blank(terms[name].grid, holes)
    panel.axhline(0, color=GREY, linewidth=0.8)
    if band is None:
        panel.plot(grid, np.zeros_like(grid), color=GREY)
        panel.set_yticks([0])
    else:
        estimate, lower, upper = leave_blank(band[["estimate", "lower", "upper"]].T, holes)
        panel.plot(grid, estimate, color=BLUE)
        panel.fill_between(grid, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
    panel.set_title(plain(name + (" (dropped)" if band is None else "")))
    panel.set_ylabel("Average sensitivity" if name in nonlinear else "Coefficient β")
    label_grid(panel, source)


def plot_path(fit: Fit, path: Path) -> Figure:
    figure, (axes,) = panels(1, size=(5.4, 3.3))
    outcome = fit.outcome
    penalised = np.flatnonzero(outcome.penalty_weights)
    kept = [j for j in penalised if outcome.coefficients.kept[j]]
    named = sorted(kept, key=lambda j: -fit.assessment.effects[j])[:MOST_NAMED]
    handles: dict[str, Any] = {}
    for k, j in enumerate(named):
        style: dict[str, Any] = {
            "color": COLOURS[k % 6],
            "linestyle": "-" if k < 6 else "--",
            "zorder": 3,
        }
        (handles[fit.layout.inputs[j].name],) = axes.plot(path.lam, path.effects[:, j], **style)
    for j in np.setdiff1d(penalised, named):
        label = "other curves" if len(kept) > len(named) else "dropped curves"
        (handles[label],) = axes.plot(path.lam, path.effects[:, j], color=GREY, linewidth=0.8)
    if outcome.lam > 0:
        handles["fitted λ"] = axes.axvline(outcome.lam, color="black", linestyle=":")
    axes.set(xscale="log", xlabel="λ", title=f"Group-lasso path at φ = {outcome.phi:.3g}")
    axes.set_ylabel(plain(f"Effect (sd, in units of {fit.layout.response})"))
    legend(axes, handles, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_averaging(fit: Fit, fits: Averaging) -> Figure:
    figure, (axes,) = panels(1, size=(5.4, 3.3))
    is_numeric = fit.outcome.family.has_additive_errors
    errors = np.sqrt(fits.deviance) if is_numeric else fits.deviance
    handles: dict[str, Any] = {}
    for prior in np.unique(fits.prior[:-1]):
        own = fits.prior == prior
        (handles["one shape of prior"],) = axes.plot(
            fits.freedom[own], errors[own], color=GREY, linewidth=0.8
        )
    handles["weight in the average"] = axes.scatter(
        fits.freedom[:-1], errors[:-1], 400 * fits.share[:-1], color=BLUE, alpha=0.6, linewidths=0
    )
    handles["the fit returned"] = axes.scatter(
        fits.freedom[-1], errors[-1], 120, marker="*", color=ORANGE, zorder=3
    )
    axes.set(xlabel="Effective degrees of freedom", title="The fits that were averaged")
    axes.set_ylabel("Held-out RMSE" if is_numeric else "Held-out mean deviance")
    legend(axes, handles, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_search(fit: Fit, table: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, size=(5.4, 3.3))
    outcome, handles = fit.outcome, dict[str, Any]()
    table = table[np.isfinite(table["score"]) | table["chosen"]]
    along, across = ("lam", "phi") if table["lam"].nunique() > 1 else ("phi", "lam")
    symbol = {"lam": "λ", "phi": "φ"}
    shades = colormaps["viridis"](np.linspace(0, 0.85, table[across].nunique()))
    for shade, (value, cells) in zip(shades, table.groupby(across), strict=True):
        (line,) = axes.plot(cells[along], cells["score"], color=shade, marker=".", markersize=4)
        handles[f"{symbol[across]} = {value:.2g}"] = line
    if len(failed := table[~table["converged"]]):
        handles["not converged"] = axes.scatter(
            failed[along], failed["score"], marker="x", color="black"
        )
    best = table[table["chosen"]]
    handles["chosen"] = axes.errorbar(
        best[along], best["score"], best["std_error"].fillna(0), fmt="o", color="black", capsize=3
    )
    positive, scale = table[along][table[along] > 0], ""
    if len(positive) == len(table):
        axes.set_xscale("log")
    elif len(positive):
        axes.set_xscale("symlog", linthresh=positive.min())
        scale = f", compressed beyond {positive.min():.2g}"
    loss = {"classical": "squared error", "huber": "Huber loss × 2"}.get(
        outcome.method, "absolute error"
    )
    loss = loss if outcome.family.has_additive_errors else "deviance"
    loss = loss if outcome.quantile is None else "check loss × 2"
    score = (
        f"Held-out mean {loss}"
        if not outcome.criterion.endswith("bic")
        else outcome.criterion.upper()
    )
    axes.set(xlabel=symbol[along] + scale, ylabel=score, title="Tuning of the group lasso")
    legend(axes, handles, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
