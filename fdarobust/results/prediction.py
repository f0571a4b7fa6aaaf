"""Predictions for new data, with their intervals."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.design.arrays import new_variables
from fdarobust.exceptions import ExtrapolationWarning, SmallSampleWarning, require_choice
from fdarobust.fitting.options import require_share
from fdarobust.record.evaluate import Evaluation
from fdarobust.record.live import AnyFit

_FAR = "lie far outside those that the model was fitted on. Check them before you trust the result."
_PATCHY = "are observed on under half of the domain, so their intervals are too narrow."


class Prediction:
    """Predictions for some rows, from `FunctionalLinearResults.get_prediction`.

    Attributes
    ----------
    predicted : Series
        On the index of the data, with NaN for a row that lacks a predictor.
    """

    def __init__(
        self, fit: AnyFit, data: Any, exog: Any, which: str = "mean", **roles: Any
    ) -> None:
        require_choice("which", which, ("mean", "linear"))
        self._fit = fit
        with one_blas_thread():
            variables = new_variables(fit.layout, data, exog)
            new = fit.layout.read(variables, fit.curve_model, **roles)
            index, self._complete, self._predictors = new.index, new.complete, new.predictors
            values = np.full(len(index), np.nan)
            self._values = Evaluation(fit, self._predictors)
            values[self._complete] = getattr(self._values, which)
            far = {
                curve.source: fit.fences[curve.name].beyond(curves)
                for curve, curves in zip(fit.layout.inputs, self._predictors.treated, strict=True)
                if curve.name in fit.fences
            }
        self.predicted = pd.Series(values, index=index, name="predicted")
        patchy = {name: self._predictors.patchy[name] for name in far}
        for cause, marks in ((_FAR, far), (_PATCHY, patchy)):
            for name, marked in marks.items():
                if len(rows := index[self._complete][marked]):
                    message = f"{len(rows)} of the new curves of {name!r} {cause}"
                    warnings.warn(
                        f"{message} The first are in rows {rows[:5].tolist()}.",
                        ExtrapolationWarning,
                        stacklevel=3,
                    )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Predictions with conformal intervals for a new response.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals should miss this share of new, undamaged rows. Once rows have been set
            aside, that coverage is measured in simulation, not guaranteed.

        Returns
        -------
        DataFrame
            ``predicted``, ``obs_ci_lower`` and ``obs_ci_upper``.
        """
        require_share("alpha", alpha)
        calibration = self._fit.calibration
        low, high = calibration.offsets(alpha)
        if np.isinf(high - low):
            warnings.warn(
                f"{len(calibration.scores)} held-out residuals are too few to bound an interval at "
                f"alpha={alpha:g}, so it is infinite. Raise alpha, or add rows.",
                SmallSampleWarning,
                stacklevel=2,
            )
        unit = np.full(len(self.predicted), np.nan)
        unit[self._complete] = self._fit.outcome.units.y_scale * np.sqrt(1 + self._values.variance)
        values = self.predicted.to_numpy()
        ends = {"obs_ci_lower": values + low * unit, "obs_ci_upper": values + high * unit}
        return pd.DataFrame({"predicted": values, **ends}, index=self.predicted.index)
