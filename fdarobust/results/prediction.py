"""Predictions for new data, with their intervals."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import ExtrapolationWarning, SmallSampleWarning, require_choice
from fdarobust.fit.fit import Fit
from fdarobust.options import require_share
from fdarobust.prediction.forecast import Forecast

_FAR = "lie far outside those that the model was fitted on."
_PATCHY = "are observed on under half of the domain."


class Prediction:
    """Predictions for some rows, from `FunctionalLinearResults.get_prediction`.

    Attributes
    ----------
    predicted : Series
        On the index of the data, with NaN for a row that lacks a predictor.
    """

    def __init__(self, fit: Fit, rows: NewRows, which: str = "mean") -> None:
        require_choice("which", which, ("mean", "linear"))
        self._rows, self._which = rows, which
        self._forecast = Forecast(fit, rows.predictors, rows.subjects)
        values = np.full(len(rows.index), np.nan)
        with one_blas_thread():
            values[rows.complete] = getattr(self._forecast, which)
        self.predicted = pd.Series(values, index=rows.index, name="predicted")

    def _warn_of_far_rows(self) -> None:
        warn_of_far_rows(self._forecast, self._rows)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Predictions with their intervals, and whether to trust them.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals should miss this share of new, undamaged rows. Once rows have been set
            aside, that coverage is measured in simulation, not guaranteed.

        Returns
        -------
        DataFrame
            ``predicted``; ``obs_ci_lower`` and ``obs_ci_upper``, for a new response;
            ``mean_ci_lower`` and ``mean_ci_upper``, for its mean, which are the only interval of
            a linear predictor on another scale; ``outlyingness``, as in ``outlier_report``;
            ``novelty``, which is about 1 for a row like those kept; ``trusted``, which is False
            from a novelty of 3, for a curve like those set aside, or where gaps hide too much; and
            the ``reason`` for that. With ``repair=True``, ``mended`` counts the points that were
            replaced.
        """
        require_share("alpha", alpha)
        fit = self._forecast.fit
        with one_blas_thread():
            table = self._forecast.table(alpha, self._which)
        if fit.layout.family.has_additive_errors and np.isinf(fit.calibration.offsets(alpha)).any():
            warnings.warn(
                f"{len(fit.calibration.scores)} held-out residuals are too few to bound an "
                f"interval at alpha={alpha:g}, so it is infinite. Raise alpha, or add rows.",
                SmallSampleWarning,
                stacklevel=2,
            )
        return on_all_rows(table, self._rows.index, np.flatnonzero(self._rows.complete))


def on_all_rows(
    table: pd.DataFrame, index: pd.Index, places: np.ndarray, reason: str = "a value is missing"
) -> pd.DataFrame:
    """Put a forecast's table at these ``places`` of an index. The other rows are not trusted."""
    table = table.set_axis(places).reindex(range(len(index)))
    table = table.assign(trusted=table["trusted"].eq(True), reason=table["reason"].fillna(reason))
    return table.set_axis(index)


def warn_of_far_rows(forecast: Forecast, new: NewRows) -> None:
    with one_blas_thread():
        far = forecast.far
    for cause, marks in ((_FAR, far), (_PATCHY, forecast.patchy)):
        for name, marked in marks.items():
            if marked.any():
                rows = new.index[new.complete][marked]
                kind = "curves" if name in forecast.fit.layout.sources else "values"
                warnings.warn(
                    f"{len(rows)} of the new {kind} of {name!r} {cause} The first are in rows "
                    f"{rows[:5].tolist()}; get_prediction(data).summary_frame() marks every "
                    "row that is not to be trusted.",
                    ExtrapolationWarning,
                    stacklevel=5,
                )
