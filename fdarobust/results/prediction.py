"""Predictions for new data, with their intervals."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Floats
from fdarobust.design.arrays import new_variables
from fdarobust.design.layout import Predictors
from fdarobust.exceptions import ExtrapolationWarning, SmallSampleWarning
from fdarobust.fitting.options import require_share
from fdarobust.record.fits import LiveFit, SavedFit

_FAR = "lie far outside those that the model was fitted on. Check them before you trust the result."
_PATCHY = "are observed on under half of the domain, so their intervals are too narrow."


def term_columns(fit: LiveFit | SavedFit, predictors: Predictors) -> list[Floats]:
    given = zip(fit.terms, predictors.treated, predictors.multipliers, strict=True)
    return [term.columns(values, multiplier) for term, values, multiplier in given]


def fitted_values(fit: LiveFit | SavedFit, predictors: Predictors) -> Floats:
    units, columns = fit.outcome.units, term_columns(fit, predictors)
    reduced = fit.outcome.coefficients.predict(units.reduce(predictors.scalars), columns)
    return units.y_centre + units.y_scale * reduced


class Prediction:
    """Predictions for some rows, from `FunctionalLinearResults.get_prediction`.

    Attributes
    ----------
    predicted : Series
        On the index of the data, with NaN for a row that lacks a predictor.
    """

    def __init__(self, fit: LiveFit | SavedFit, data: Any, exog: Any) -> None:
        self._fit = fit
        with one_blas_thread():
            variables = new_variables(fit.layout, data, exog)
            new = fit.layout.read(variables, fit.curve_model)
            index, self._complete, self._predictors = new.index, new.complete, new.predictors
            values = np.full(len(index), np.nan)
            values[self._complete] = fitted_values(fit, self._predictors)
            far = {
                name: fence.beyond(self._predictors.curves[name])
                for name, fence in fit.fences.items()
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
        calibration, outcome, predictors = (
            self._fit.calibration,
            self._fit.outcome,
            self._predictors,
        )
        low, high = calibration.offsets(alpha)
        if np.isinf(high - low):
            warnings.warn(
                f"{len(calibration.scores)} held-out residuals are too few to bound an interval at "
                f"alpha={alpha:g}, so it is infinite. Raise alpha, or add rows.",
                SmallSampleWarning,
                stacklevel=2,
            )
        columns = term_columns(self._fit, predictors)
        kept = [columns[j] for j in np.flatnonzero(outcome.coefficients.kept)]
        scalars, unit = (
            outcome.units.reduce(predictors.scalars),
            np.full(len(self.predicted), np.nan),
        )
        unit[self._complete] = outcome.units.y_scale * calibration.spread(
            scalars, np.hstack([scalars[:, :0], *kept])
        )
        values = self.predicted.to_numpy()
        ends = {"obs_ci_lower": values + low * unit, "obs_ci_upper": values + high * unit}
        return pd.DataFrame({"predicted": values, **ends}, index=self.predicted.index)
