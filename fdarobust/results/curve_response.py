"""The results of a fit whose response is a curve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.exceptions import NotAvailableError
from fdarobust.fit.joint import held_out_resid
from fdarobust.options import require_flag, require_share
from fdarobust.results.joint import JointResults
from fdarobust.results.joint_prediction import CurvePrediction
from fdarobust.results.joint_validation import CurveValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CurveResponseResults(JointResults):
    """What `FunctionalLinearModel.fit` and `load` return if the response is a curve.

    Attributes
    ----------
    selected : list of str
        The curves kept, in formula order.
    nobs : int
        Rows that entered the fit, those set aside by it included.
    converged : bool
    model : FunctionalLinearModel or None
        None after `load`.
    """

    _prediction_class = CurvePrediction
    _validation_class = CurveValidation
    _kind = "a curve as the response"

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors of `params`, given the curves kept. They allow unequal variances."""
        errors, params = self._fit.curve_errors, self.params
        assert errors is not None
        return pd.DataFrame(errors.std_errors.T, params.index, params.columns)

    @property
    def resid(self) -> pd.DataFrame:
        """The curves less `fittedvalues`, with NaN in their gaps."""
        return self._fit.sample.y - self.fittedvalues

    @one_blas_thread()
    def conf_band(self, name: str, alpha: float = 0.05, simultaneous: bool = False) -> pd.DataFrame:
        """A band for the coefficient curve of a scalar, conditional on the curves kept.

        Parameters
        ----------
        name : str
            A column of `params`.
        alpha : float, default 0.05
        simultaneous : bool, default False
            Whether the band should hold the whole curve, or each point on average.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed by the response's grid.
        """
        require_share("alpha", alpha)
        require_flag("simultaneous", simultaneous)
        estimate, errors = self.coef_values(name), self._fit.curve_errors
        if estimate.ndim == 2:
            raise NotAvailableError(
                f"The effect of {name!r} is a surface, which has no band. coef_values() gives it, "
                "and term_tests() tests it."
            )
        assert errors is not None
        half = errors.half_width(self._fit.layout.coding.names.index(name), alpha, simultaneous)
        return pd.DataFrame(
            {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
        )

    def plot_coef(
        self,
        names: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> Figure:
        """Plot each curve's surface as a heat map, and each scalar's curve with its band.

        Parameters
        ----------
        names : str or sequence of str, optional
            As for `coef_values`. By default the curves kept and every scalar but the intercept.
        alpha, simultaneous
            As for `conf_band`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_surfaces

        scalars = list(self._fit.layout.coding.names)
        effects = {}
        for name in self._names_to_plot(names, scalars[1:]):
            is_scalar = name in scalars and name not in self._names
            effects[name] = (
                self.conf_band(name, alpha, simultaneous) if is_scalar else self.coef_values(name)
            )
        kind = "simultaneous" if simultaneous else "pointwise"
        return plot_surfaces(self._fit, effects, f"{100 * (1 - alpha):g}% {kind} band")

    @one_blas_thread()
    def outlier_report(self) -> pd.DataFrame:
        """A verdict on each row.

        Returns
        -------
        DataFrame
            The columns of `FunctionalLinearResults.outlier_report`. ``std_resid`` says how far the
            size of the row's held-out residual curve lies above the usual one. ``rmse`` is that
            size, and ``worst_at`` the point of the grid where the curve is missed most.
        """
        fit = self._fit
        resid = held_out_resid(fit.require_training(), fit.require_joint_estimate())[fit.place]
        worst = np.nanargmax(np.abs(resid), axis=1)
        rmse = np.sqrt(np.nanmean(resid**2, axis=1))
        return self._verdicts().assign(rmse=rmse, worst_at=self._columns[worst])

    def plot_outliers(self) -> Figure:
        """Plot the response's curves, the predictors' and the residuals, naming the worst rows.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_response_outliers

        return plot_response_outliers(self._fit, self.outlier_report())
