"""The paper's five figures, and one that it lacks."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from fdarobust.plots.drawing import BLUE, GREEN, GREY, VERMILION, legend, panels
from fdarobust.simulation.curves import PAPER_DAMAGE
from fdarobust.simulation.paper import METHODS, Paper
from fdarobust.simulation.study import model_of

STYLES = {"classical": (VERMILION, ":"), "lad": (BLUE, "--"), "robust": (GREEN, "-.")}
TOY_PHI = 100.0


def paper_figures(paper: Paper, study: pd.DataFrame) -> dict[str, Figure]:
    """Draw the figures.

    Parameters
    ----------
    paper : Paper
    study : DataFrame
        From ``paper.run()``.

    Returns
    -------
    dict of matplotlib.figure.Figure
        By file name.
    """
    return {
        "1_beta": _beta(paper),
        "2_bad_curves": _bad_curves(paper),
        "3_bad_responses": _estimates(paper, ("normal", "t2", "t7", "response"), lam=0.5),
        "4_bad_curves_estimates": _estimates(paper, PAPER_DAMAGE, lam=0.4),
        "5_errors": _errors(study),
        "6_levels": _levels(study),
    }


def _beta(paper: Paper) -> Figure:
    figure, (axes,) = panels(1)
    toy = paper.toy()
    axes.plot(toy.grid, toy.betas["x1"], color="black")
    axes.set(xlabel="t", ylabel="β₁(t)", title="The true coefficient function")
    return figure


def _bad_curves(paper: Paper) -> Figure:
    figure, axes = panels(4)
    for panel, kind in zip(axes, PAPER_DAMAGE, strict=True):
        toy = paper.toy(kind)
        curves = toy.curves["x1"]
        bad = panel.plot(toy.grid, curves[toy.damaged].T, color=VERMILION, linewidth=0.8)
        good = panel.plot(toy.grid, curves[~toy.damaged].T, color=GREY, linewidth=0.8)
        panel.set(xlabel="t", ylabel="X₁(t)", title=kind)
    legend(axes[0], {"clean": good[0], "damaged, 15%": bad[0]}, loc="center")
    return figure


def _estimates(paper: Paper, kinds: tuple[str, ...], lam: float) -> Figure:
    """The LAD fit uses the paper's own ``lam`` and ``phi``; the others are tuned."""
    figure, axes = panels(4)
    for panel, kind in zip(axes, kinds, strict=True):
        toy = paper.toy(kind)
        model = model_of(toy, paper.n_basis)
        fits = {
            "classical": model.fit("classical"),
            "lad": model.fit("lad", lam=lam, phi=TOY_PHI, standardize=False),
            "robust": model.fit(),
        }
        handles = {"true": panel.plot(toy.grid, toy.betas["x1"], color="black")[0]}
        for method, fit in fits.items():
            colour, dashes = STYLES[method]
            (handles[method],) = panel.plot(
                toy.grid, fit.coef_values("x1").to_numpy(), dashes, color=colour
            )
        title = {"response": "shifted responses"}.get(
            kind, kind if kind in PAPER_DAMAGE else f"{kind} errors"
        )
        panel.set(xlabel="t", ylabel="β₁(t)", title=f"15% {title}")
    legend(axes[0], handles, loc="best", ncols=2)
    return figure


def _errors(study: pd.DataFrame) -> Figure:
    figure, axes = panels(4)
    for panel, kind in zip(axes, PAPER_DAMAGE, strict=True):
        runs = study[(study["damage"] == kind) & (study["share"] == 0.15)]
        errors = [runs["mspe"][runs["method"] == method] for method in METHODS]
        panel.boxplot(errors, tick_labels=list(METHODS), medianprops={"color": BLUE})
        panel.axhline(4, color=GREY, linestyle=":")
        panel.set(ylabel="Mean squared prediction error", title=f"15% {kind}")
    figure.supxlabel("On new clean rows. The dotted line is the error variance.", fontsize="small")
    return figure


def _levels(study: pd.DataFrame) -> Figure:
    figure, axes = panels(8, most_across=4, size=(3.3, 2.8))
    for kind, above, below in zip(PAPER_DAMAGE, axes[:4], axes[4:], strict=True):
        handles = {}
        for method, (colour, dashes) in STYLES.items():
            runs = study[study["damage"].isin([kind, "none"]) & (study["method"] == method)]
            by_share = runs.groupby(100 * runs["share"])
            (handles[method],) = above.plot(
                by_share["mspe"].median(), dashes, color=colour, marker="."
            )
            below.plot(by_share["exact_set"].mean(), dashes, color=colour, marker=".")
        above.set(title=kind, ylabel="Median prediction error")
        below.set(xlabel="Bad curves, %", ylabel="Share with the exact set", ylim=(-0.03, 1.03))
    legend(axes[0], handles, loc="best")
    return figure
