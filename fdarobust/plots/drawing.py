"""What all plots share: colours, panels and labels that stay text."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from fdarobust.design.source import Source

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PINK, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PINK, SKY)
GREY = "#999999"


def plain(text: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    count: int, most_across: int = 3, size: tuple[float, float] = (4.6, 3.3)
) -> tuple[Figure, list[Axes]]:
    across = min(count, most_across if count <= 12 else 5) if count != 4 else 2
    down = -(-count // across)
    width, height = np.array(size) * (1.35 if count == 1 else 1 if count <= 12 else 0.7)
    figure = plt.figure(figsize=(width * across, height * down), layout="constrained")
    axes = [figure.add_subplot(down, across, k + 1) for k in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        # Ticks that changed with the panel's height could push its label out of the figure.
        each.locator_params(axis="y", nbins=6)
    return figure, axes


def label_grid(axes: Axes, source: Source) -> None:
    default = {"number": "Position on the grid", "date": "Date", "hours": "Hours"}[source.axis]
    axes.set_xlabel(plain(source.axis_name or default))
    if source.axis == "date":
        axes.xaxis_date()
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def legend(axes: Axes, handles: dict[str, Any], **options: Any) -> None:
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    labels = [" " + plain(label) for label in handles]
    axes.legend(list(handles.values()), labels, frameon=False, fontsize="small", **options)
