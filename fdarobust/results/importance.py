"""Results about where the curves carry their information."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from fdarobust.exceptions import NotAvailableError
from fdarobust.results.curves import CurveResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ImportanceResults(CurveResults):
    def importance(self, name: str) -> pd.Series:
        """Where a curve carries the information that the fit uses.

        It shares out the variance of the curve's part of the predictions among the points of the
        grid. Unlike the coefficient function, it changes little from one sample to the next.

        Parameters
        ----------
        name : str

        Returns
        -------
        Series
            Indexed by the grid, with a mean of 1 over the domain; zero if the curve was dropped.
        """
        j = self._position(name)
        if self._fit.importance is None:
            raise NotAvailableError("This file holds no importance. Refit the model.")
        return pd.Series(
            self._fit.importance[j], self.coef_values(name).index, name=name, copy=True
        )

    def plot_importance(self, names: str | Sequence[str] | None = None) -> Figure:
        """Plot `importance` over the mean curve.

        Parameters
        ----------
        names : str or sequence of str, optional
            By default the curves kept.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.importance import plot_importance

        names = [names] if isinstance(names, str) else list(names or self.selected)
        if not names:
            raise NotAvailableError("No curve was kept, so none has any importance to plot.")
        shown = {self._position(name): self.importance(name).to_numpy() for name in names}
        return plot_importance(self._fit, shown)
