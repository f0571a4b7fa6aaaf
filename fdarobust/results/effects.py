"""Results about effects and their uncertainty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Floats
from fdarobust.exceptions import NotAvailableError
from fdarobust.options import require_flag, require_share
from fdarobust.results.curves import CurveResults
from fdarobust.results.stretches import stretch_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL_PANELS_UP_TO = 6


class EffectResults(CurveResults):
    @property
    def params(self) -> pd.Series:
        """The intercept and the scalar coefficients, for uncentred curves. Cox has no intercept.

        Under the default method they allow for every candidate curve, kept or not, so a covariate
        gets none of the effect of a curve that it goes with. See also `prediction_params`.
        """
        return self._by_column(self._fit.params)

    def _by_column(self, values: Floats) -> pd.Series:
        """Label a value for each scalar column, and leave out those that results do not show."""
        layout = self._fit.layout
        return pd.Series(values, index=list(layout.coding.names)).iloc[layout.reported_columns]

    @property
    def _scalar_freedom(self) -> Floats:
        return self._fit.scalar_errors.freedom[self._fit.layout.reported_columns]

    @property
    def _scalar_correlation(self) -> Floats:
        shown = self._fit.layout.reported_columns
        return self._fit.scalar_errors.correlation[shown, shown]

    @property
    def prediction_params(self) -> pd.Series:
        """The scalar coefficients that, with `coef_functions`, give the predictions.

        They differ from `params` only if the curves predict a covariate. It then stands in for
        what was shrunk or dropped of them, which helps a prediction and would mislead a test.
        """
        return self._prediction_scalars.iloc[self._fit.layout.reported_columns]

    @property
    def _prediction_scalars(self) -> pd.Series:
        """With the intercept, which in a Cox model gives the average row a hazard ratio of 1."""
        return pd.Series(self._fit.prediction_params, index=list(self._fit.layout.coding.names))

    @property
    def bse(self) -> pd.Series:
        """Standard errors of `params`. They allow unequal variances."""
        errors = self._fit.scalar_errors.std_errors * self._fit.outcome.units.y_scale
        return self._by_column(errors)

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, of each of `params` being zero."""
        return 2 * special.stdtr(self._scalar_freedom, -self.tvalues.abs())

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`.

        Returns
        -------
        DataFrame
        """
        bse = self.bse
        covariance = self._scalar_correlation * np.outer(bse, bse)
        return pd.DataFrame(covariance, index=bse.index, columns=bse.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, a row per coefficient.
        """
        require_share("alpha", alpha)
        params = self.params
        half = special.stdtrit(self._scalar_freedom, 1 - alpha / 2) * self.bse
        return pd.DataFrame({"lower": params - half, "upper": params + half})

    @property
    def rsquared(self) -> float:
        """The share of the variance, or of a family's deviance, explained in the rows kept."""
        return self._fit.statistics.rsquared

    @property
    def llf(self) -> float:
        """The log likelihood of the rows kept, at the estimates; for Cox, the partial one."""
        return self._fit.statistics.llf

    @property
    def aic(self) -> float:
        """Akaike's criterion from `llf` and `df_model`. It is for fits of the same rows."""
        return self._fit.statistics.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, likewise."""
        return self._fit.statistics.bic

    @property
    def df_model(self) -> float:
        """The scalar coefficients but the intercept, plus the curves' effective number."""
        return self._fit.statistics.df_model

    @property
    def df_resid(self) -> float:
        """The rows kept, less `df_model` and 1."""
        return self._fit.statistics.df_resid

    def _kept_position(self, name: str) -> int:
        j = self._position(name)
        if not self._fit.kept_curves[j]:
            raise NotAvailableError(
                f"{name!r} was dropped, and intervals are conditional on the curves kept: its "
                "coefficient is zero by selection, not by measurement. Refit with select=False in "
                "its term for an interval, or see curve_tests()."
            )
        return j

    @one_blas_thread()
    def region_effect(
        self, name: str, start: Any = None, end: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """The effect of raising a curve by one unit over a stretch: the integral of β there.

        For a term with a pre-treatment or ``deriv``, it is the treated curve that is raised.

        Parameters
        ----------
        name : str
            One of `selected`.
        start, end : number, date or time, optional
            On the curve's grid. By default its two ends.
        alpha : float, default 0.05

        Returns
        -------
        Series
            ``estimate``, ``lower`` and ``upper``, conditional on the curves kept.
        """
        require_share("alpha", alpha)
        j, fit = self._kept_position(name), self._fit
        term, uncertainty = fit.curves[j], fit.cautious
        weights = stretch_weights(term.curve, fit.layout.sources[term.curve.source], start, end)
        estimate = weights @ term.determined(self.coef_values(name).to_numpy())
        error = fit.outcome.units.y_scale * uncertainty.std_error(j, term, weights)
        half = uncertainty.critical(alpha) * error
        ends = {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
        return pd.Series(ends, name=name)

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
        require_flag("simultaneous", simultaneous)
        j, fit = self._kept_position(name), self._fit
        term, estimate = fit.curves[j], self.coef_values(name)
        half = fit.uncertainty.half_width(j, term, alpha, simultaneous)
        if simultaneous:
            half = np.maximum(half, fit.cautious.half_width(j, term, alpha, simultaneous))
        half *= fit.outcome.units.y_scale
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

        self._require_curves("plot_coef")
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
        regions = {
            curve.name: self.regions(curve.name)
            for curve in self._fit.layout.inputs
            if curve.options.regions and curve.name in chosen
        }
        return plot_coefficients(self._fit, bands, regions, f"{100 * (1 - alpha):g}% {kind} band")
