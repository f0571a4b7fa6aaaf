"""Predicted curves and predicted classes."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.data.labels import show_axis
from fdarobust.design.layout import Layout
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import SmallSampleWarning, require_choice
from fdarobust.fit.fit import Fit
from fdarobust.options import require_flag, require_share
from fdarobust.prediction.joint import JointForecast, JointTable
from fdarobust.results.prediction import warn_of_far_rows


def response_columns(layout: Layout) -> pd.Index:
    """Return the response's grid, or its classes."""
    source = layout.response_source
    if source is None:
        return pd.Index(layout.response_levels, name=layout.response)
    return show_axis(source.grid, source.axis).rename(source.axis_name or None)


class _JointPrediction:
    def __init__(self, fit: Fit, rows: NewRows, which: str = "mean") -> None:
        require_choice("which", which, ("mean", "linear"))
        self._rows, self._forecast = rows, JointForecast(fit, rows.predictors, rows.subjects)
        columns = response_columns(fit.layout)
        values = np.full((len(rows.index), len(columns)), np.nan)
        with one_blas_thread():
            values[rows.complete] = getattr(self._forecast, which)
        self.predicted = pd.DataFrame(values, rows.index, columns)

    def _warn_of_far_rows(self) -> None:
        warn_of_far_rows(self._forecast, self._rows)

    @one_blas_thread()
    def _table(self, alpha: float, simultaneous: bool = False) -> JointTable:
        part = np.flatnonzero(self._rows.complete), self._forecast.joint_table(alpha, simultaneous)
        return JointTable.of_parts([part], len(self._rows.index), "a value is missing")


class CurvePrediction(_JointPrediction):
    """Predicted curves, from `CurveResponseResults.get_prediction`.

    Attributes
    ----------
    predicted : DataFrame
        On the index of the data, with the response's grid as its columns.
    """

    def summary_frame(self, alpha: float = 0.05, simultaneous: bool = False) -> pd.DataFrame:
        """The predicted curves with their bands, and whether to trust them.

        Parameters
        ----------
        alpha : float, default 0.05
        simultaneous : bool, default False
            Whether the band should miss this share of whole new curves, or of their points.

        Returns
        -------
        DataFrame
            A row for each sample and point of the grid: ``predicted``, ``obs_ci_lower`` and
            ``obs_ci_upper``, and the sample's ``outlyingness``, ``trusted`` and ``reason``.
            ``.loc[label]`` gives one sample's curves.
        """
        require_share("alpha", alpha)
        require_flag("simultaneous", simultaneous)
        table = self._table(alpha, simultaneous)
        if np.isinf(table.half_widths).any():
            warnings.warn(
                f"The held-out curves are too few to bound a band at alpha={alpha:g}, so it is "
                "infinite. Raise alpha, or add rows.",
                SmallSampleWarning,
                stacklevel=2,
            )
        count, width = table.predicted.shape
        rows, points = np.arange(count).repeat(width), np.tile(np.arange(width), count)
        samples = self.predicted.index[rows]
        levels = [samples.get_level_values(k) for k in range(samples.nlevels)]
        index = pd.MultiIndex.from_arrays([*levels, self.predicted.columns[points]])
        curves = {
            "predicted": table.predicted.ravel(),
            "obs_ci_lower": (table.predicted - table.half_widths).ravel(),
            "obs_ci_upper": (table.predicted + table.half_widths).ravel(),
        }
        trust = table.trust.iloc[rows].reset_index(drop=True)
        return pd.concat([pd.DataFrame(curves), trust], axis=1).set_axis(index)


class ClassPrediction(_JointPrediction):
    """Predicted classes, from `MultinomialResults.get_prediction`.

    Attributes
    ----------
    predicted : DataFrame
        On the index of the data, with a column of probabilities for each class.
    """

    def summary_frame(self) -> pd.DataFrame:
        """Each row's likeliest class, and whether to trust it.

        Returns
        -------
        DataFrame
            ``predicted``, the class; its ``probability``; and ``outlyingness``, ``trusted`` and
            ``reason``. A row that is like none of the classes is not trusted.
        """
        table = self._table(0.05)
        return likeliest_classes(table, self.predicted.columns).set_axis(self.predicted.index)


def likeliest_classes(table: JointTable, classes: pd.Index) -> pd.DataFrame:
    probability = table.predicted.max(axis=1)
    codes = np.where(np.isnan(probability), -1, table.predicted.argmax(axis=1))
    best = {"predicted": pd.Categorical.from_codes(codes, classes), "probability": probability}
    return pd.concat([pd.DataFrame(best), table.trust], axis=1)
