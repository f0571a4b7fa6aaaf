"""Results about effects and their uncertainty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.exceptions import NotAvailableError
from fdarobust.fitting.options import require_share
from fdarobust.record.live import reported_scalars

if TYPE_CHECKING:
    from matplotlib.figure import Figure

from fdarobust.results.curves import CurveResults

ALL_PANELS_UP_TO = 6


class EffectResults(CurveResults):
    @property
    def params(self) -> pd.Series:
        """The intercept and the scalar coefficients, for uncentred curves."""
        units, coefficients = self._fit.outcome.units, self._fit.outcome.coefficients
        values = units.y_scale * coefficients.predict(*reported_scalars(self._fit))
        values[0] += units.y_centre
        return pd.Series(values, index=list(self._fit.layout.coding.names))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, conditional on the curves kept.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, a row per coefficient.
        """
        require_share("alpha", alpha)
        uncertainty, params = self._fit.uncertainty, self.params
        half = (
            uncertainty.critical(alpha) * uncertainty.std_errors * self._fit.outcome.units.y_scale
        )
        return pd.DataFrame({"lower": params - half, "upper": params + half})

    @one_blas_thread()
    def conf_band(self, name: str, alpha: float = 0.05, simultaneous: bool = False) -> pd.DataFrame:
        """A band for one coefficient function, conditional on the curves kept.

        Parameters
        ----------
        name : str
            One of `selected`.
        alpha : float, default 0.05
        simultaneous : bool, default False
            Whether the band should hold the whole function, or each point on average.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed by the grid.
        """
        require_share("alpha", alpha)
        j, fit = self._position(name), self._fit
        if (root := fit.uncertainty.roots[j]) is None:
            raise NotAvailableError(
                f"{name!r} was dropped, and bands are conditional on the curves kept: its "
                "coefficient is zero by selection, not by measurement. Refit with select=False in "
                "its term for a band, or see stability_selection()."
            )
        term, estimate = fit.terms[j], self.coef_values(name)
        errors = fit.outcome.units.y_scale * term.evaluate(root)
        half = fit.uncertainty.half_width(errors, alpha, simultaneous)
        return pd.DataFrame(
            {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
        )

    def plot_coef(
        self,
        names: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> Figure:
        """Plot coefficient functions with their bands.

        Parameters
        ----------
        names : str or sequence of str, optional
            By default every curve or, of more than six, those kept.
        alpha, simultaneous
            As for `conf_band`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_coefficients

        if not names:
            few = len(self._names) <= ALL_PANELS_UP_TO or not self.selected
            names = self._names[:ALL_PANELS_UP_TO] if few else self.selected
        chosen = [
            self._names[self._position(name)]
            for name in ([names] if isinstance(names, str) else names)
        ]
        bands = {
            n: self.conf_band(n, alpha, simultaneous) if n in self.selected else None
            for n in chosen
        }
        kind = "simultaneous" if simultaneous else "pointwise"
        return plot_coefficients(self._fit, bands, f"{100 * (1 - alpha):g}% {kind} band")
