"""The outcome of stability selection."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fdarobust._typing import Ints
from fdarobust.exceptions import OptionError
from fdarobust.results.stretches import list_stretches
from fdarobust.terms.holes import stretches_between

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_SHOWN, MOST_SHOWN, MOST_LOCATED = 8, 25, 4


@dataclass(frozen=True, repr=False)
class Stability:
    """How often each curve was chosen on halves of the sample.

    Attributes
    ----------
    choices : DataFrame of bool
        A row per subsample and a column per curve.
    threshold : float
        The frequency from which a curve counts as stable.
    forced : tuple of str
        Curves with ``select=False``, which the bound leaves out.
    region_frequencies : dict of Series
        For each term with ``regions=True``, how often each point of its grid lay in a region.
    """

    choices: pd.DataFrame
    threshold: float
    forced: tuple[str, ...] = ()
    region_frequencies: dict[str, pd.Series] = field(default_factory=dict)
    _holes: dict[str, Ints] = field(default_factory=dict)

    @property
    def frequencies(self) -> pd.Series:
        """The share of the subsamples that chose each curve."""
        return self.choices.mean().rename("frequency")

    @property
    def selected(self) -> list[str]:
        """The curves whose frequency reaches the threshold."""
        return list(self.frequencies.index[self.frequencies >= self.threshold])

    def regions(self, name: str) -> pd.DataFrame:
        """The stretches whose frequency reaches the threshold.

        Parameters
        ----------
        name : str
            A term with ``regions=True``.

        Returns
        -------
        DataFrame
            ``start`` and ``end``, a row per stretch.
        """
        if name not in self.region_frequencies:
            raise OptionError(
                f"{name!r} is not among the terms with regions=True, which are "
                f"{list(self.region_frequencies)}."
            )
        return list_stretches(self.region_frequencies[name] >= self.threshold, self._holes[name])

    @property
    def false_selection_bound(self) -> float:
        """Meinshausen and Buehlmann's bound on the expected number of noise curves in `selected`.

        It assumes that noise curves are chosen equally often, and no more often than by chance.
        """
        free = self.frequencies.drop(list(self.forced))
        return float(
            min(free.sum() ** 2 / ((2 * self.threshold - 1) * max(len(free), 1)), len(free))
        )

    @property
    def correlation(self) -> pd.DataFrame:
        """Correlation between the choices of two curves. Interchangeable ones are negative."""
        return self.choices.astype(float).corr()

    def interchangeable(self) -> pd.DataFrame:
        """Pairs of curves that stand in for each other.

        Returns
        -------
        DataFrame
            The pairs whose `correlation` is negative by over two standard errors, strongest
            first, with how often ``either`` and ``both`` were chosen.
        """
        names, chosen = self.choices.columns, self.choices.to_numpy()
        correlation = self.correlation.to_numpy()
        clearly_negative = correlation < -2 / np.sqrt(len(chosen))
        rows = []
        for a, b in np.argwhere(np.triu(clearly_negative)):
            either, both = chosen[:, a] | chosen[:, b], chosen[:, a] & chosen[:, b]
            rows.append((names[a], names[b], correlation[a, b], either.mean(), both.mean()))
        table = pd.DataFrame(rows, columns=["first", "second", "correlation", "either", "both"])
        return table.sort_values("correlation", ignore_index=True)

    def plot(self) -> Figure:
        """Plot the frequencies of the most chosen curves, their correlation, and any regions.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.drawing import BLUE, GREY, panels, plain

        top = self.frequencies.sort_values(ascending=False, kind="stable")
        top = top.iloc[: np.clip((top > 0).sum(), FEWEST_SHOWN, MOST_SHOWN)]
        short_names = [
            name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}" for name in top.index
        ]
        labels, places = [plain(name) for name in short_names], np.arange(len(top))
        located = [name for name in top.index if name in self.region_frequencies][:MOST_LOCATED]
        size = 4.8, max(3.3, 1.2 + 0.17 * len(top))
        figure, (bars, links, *others) = panels(2 + len(located), size=size)
        for panel, name in zip(others, located, strict=True):
            shares, holes = self.region_frequencies[name], self._holes[name]
            for part in stretches_between(holes, len(shares)):
                panel.plot(shares.iloc[part], color=BLUE)
            panel.axhline(self.threshold, color="black", linestyle=":")
            panel.set(title=plain(name), ylim=(0, 1.02), ylabel="Share with a region here")
            panel.set_xlabel(plain(shares.index.name or "Position on the grid"))
        bars.barh(places, top, color=[BLUE if share >= self.threshold else GREY for share in top])
        bars.axvline(self.threshold, color="black", linestyle=":")
        bars.set_yticks(places, labels)
        bars.set(
            xlim=(0, 1),
            ylim=(len(top) - 0.5, -0.5),
            xlabel=f"Share of {len(self.choices)} subsamples",
        )
        bars.set_title(f"Expected false selections ≤ {self.false_selection_bound:.2g}")
        matrix = np.where(np.eye(len(top)), np.nan, self.correlation.loc[top.index, top.index])
        image = links.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1)
        links.set_xticks(places, labels, rotation=90)
        links.set_yticks(places, labels)
        links.set_title("Red: one stands in for the other")
        figure.colorbar(image, ax=links, label="Correlation of being chosen")
        return figure

    def __repr__(self) -> str:
        table = self.frequencies.to_frame().assign(stable=self.frequencies >= self.threshold)
        return (
            f"Stability selection on {len(self.choices)} subsamples\n{table}\n"
            f"At a threshold of {self.threshold:g}, expected false selections are at most "
            f"{self.false_selection_bound:.2g}."
        )
