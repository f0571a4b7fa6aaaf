"""Results about rows: the fitted ones, and new ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.record.evaluate import Evaluation
from fdarobust.results import reports
from fdarobust.results.base import ResultsBase
from fdarobust.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RowResults(ResultsBase):
    @property
    def fittedvalues(self) -> pd.Series:
        """The model's value for each row that entered the fit."""
        sample = self._live.sample
        return pd.Series(Evaluation(self._fit, sample.predictors).mean, index=sample.index)

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._live.sample.y - self.fittedvalues

    @property
    def robust_weights(self) -> pd.Series:
        """How much each row counted, from 0 (set aside) to 1, apart from its frequency."""
        live = self._live
        return pd.Series(live.estimate.weights[live.place], index=live.sample.index)

    @property
    def scale(self) -> float:
        """A robust standard deviation of the errors."""
        return self._fit.assessment.scale

    @one_blas_thread()
    def outlier_report(self) -> pd.DataFrame:
        """A verdict on each row.

        Returns
        -------
        DataFrame
            On the data's index: ``verdict``, ``outlier`` (the weight is zero), ``weight``,
            ``std_resid``, ``curve_flagged``, ``outlyingness``, and for a flagged row its
            ``predictor`` and the ``start`` and ``end`` of the worst stretch.
        """
        return reports.outlier_table(self._live)

    def predict(
        self,
        data: Any = None,
        exog: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
    ) -> pd.Series:
        """Predict the response.

        Parameters
        ----------
        data : DataFrame, mapping or curve variable, optional
            The predictors, in any form that the model takes. Without it, the fitted values.
        exog : array_like or DataFrame, optional
            The covariates of a model that was built without a formula.

        Returns
        -------
        Series
            In the order and on the index of ``data``, with NaN where a predictor is missing.

        Warns
        -----
        ExtrapolationWarning
            If a curve lies far outside those that the model was fitted on.
        """
        if data is None and exog is None:
            return self.fittedvalues
        return Prediction(self._fit, data, exog, which, offset=offset, exposure=exposure).predicted

    def get_prediction(self, data: Any, exog: Any = None) -> Prediction:
        """Predict, with intervals to hand.

        Parameters
        ----------
        data, exog
            As for `predict`.

        Returns
        -------
        Prediction
            Its ``summary_frame(alpha)`` gives the intervals.
        """
        return Prediction(self._fit, data, exog)

    def plot_outliers(self) -> Figure:
        """Plot up to five predictors' curves with the flagged ones marked, and the residuals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.rows import plot_outliers

        return plot_outliers(self._live, self.outlier_report())

    def plot_diagnostics(self) -> Figure:
        """Plot residuals against fitted values, and against normal quantiles.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.rows import plot_diagnostics

        return plot_diagnostics(self._live, self.outlier_report(), self.fittedvalues.to_numpy())
