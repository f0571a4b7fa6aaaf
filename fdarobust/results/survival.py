"""Results for a time to an event: hazard ratios, survival curves and the check of the model."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats, Ints
from fdarobust.data.identifiers import find_ids
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import DataError, ExtrapolationWarning, NotAvailableError, OptionError
from fdarobust.inference.hazards import Hazards
from fdarobust.results.effects import EffectResults
from fdarobust.results.observations import RowResults
from fdarobust.results.prediction import Prediction
from fdarobust.results.proportionality import drift_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_TIMES = 101


class SurvivalResults(EffectResults, RowResults):
    def _hazards(self, call: str) -> Hazards:
        if self._fit.hazards is None:
            raise NotAvailableError(
                f"{call}() is for a time to an event, and the family is "
                f"{self._fit.outcome.family.name!r}. Fit with family='cox' and status=."
            )
        return self._fit.hazards

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The factor by which one unit of each scalar column multiplies a Cox model's hazard.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``: the exponentials of `params` and `conf_int`.
        """
        self._hazards("hazard_ratios")
        table = pd.concat([self.params.rename("estimate"), self.conf_int(alpha)], axis=1)
        with np.errstate(over="ignore"):
            return np.exp(table)

    def proportional_hazards_test(self) -> pd.DataFrame:
        """Test whether each effect of a Cox model changes over time, as R's ``cox.zph`` does.

        A curve or a smooth is tested through its part of the linear predictor.

        Returns
        -------
        DataFrame
            A row for each scalar column and each term that was kept: ``statistic`` (chi-squared,
            on one degree of freedom), ``pvalue``, and whether the effect ``fades`` or grows.
        """
        return drift_table(self._fit, self._hazards("proportional_hazards_test"))

    def survival_function(
        self,
        data: Any = None,
        times: Any = None,
        *,
        exog: Any = None,
        strata: Any = None,
        offset: Any = None,
        subjects: Any = False,
    ) -> pd.DataFrame:
        """Each row's probability of being without the event after each time.

        Parameters
        ----------
        data, exog, offset, subjects
            As for `predict`.
        times : float or sequence of float, optional
            By default 101 evenly spaced times, from 0 to a round number past the last follow-up.
        strata : array_like or str, optional
            For a model that has them: labels, or a column's name. By default the fitted column.

        Returns
        -------
        DataFrame
            On the index of ``data``, with a column for each time. NaN where a predictor is missing.

        Warns
        -----
        ExtrapolationWarning
            For a time after the follow-up, where the curves stay at their last value.
        """
        hazards = self._hazards("survival_function")
        times = _read_times(times, hazards.grid[-1])
        if data is None and exog is None:
            if strata is not None:
                raise OptionError("strata= is for new rows. Pass data.")
            rows = self._own_rows(offset, None, subjects)
            prediction = Prediction(self._fit, rows)
        else:
            rows = self._new_rows(data, exog, offset=offset, subjects=subjects, strata=strata)
            prediction = Prediction(self._fit, rows)
            prediction._warn_of_far_rows()
        cumulative = np.full((len(rows.index), len(times)), np.nan)
        cumulative[rows.complete] = hazards.at(times, _known_strata(hazards, rows))
        survival = np.exp(-cumulative * prediction.predicted.to_numpy()[:, None])
        return pd.DataFrame(survival, rows.index, pd.Index(times, name=self._fit.layout.response))

    def plot_survival(self, data: Any = None, **options: Any) -> Figure:
        """Plot survival curves. A few rows are named; of many, three quantiles stand out.

        Parameters
        ----------
        data, **options
            As for `survival_function`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.survival import plot_survival

        options.setdefault("times", np.append(0, self._hazards("plot_survival").grid))
        curves = self.survival_function(data, **options).dropna()
        if curves.empty:
            raise DataError("No row has every predictor. Give complete rows.")
        return plot_survival(curves)


def _read_times(given: Any, last: float) -> Floats:
    if given is None:
        return np.array([float(f"{time:.6g}") for time in np.linspace(0, last, DEFAULT_TIMES)])
    times = np.atleast_1d(given)
    if times.ndim > 1 or times.dtype.kind not in "fiu" or not (times >= 0).all():
        raise OptionError(
            f"times must be numbers of 0 or more, in the response's unit, not {given!r:.60}."
        )
    if (times > last * (1 + 1e-9)).any():
        warnings.warn(
            f"No row was followed as long as {last:g}, so survival at {times.max():g} is unknown. "
            "The curves stay at their last value, which is an upper bound.",
            ExtrapolationWarning,
            stacklevel=3,
        )
    return times


def _known_strata(hazards: Hazards, rows: NewRows) -> Ints:
    if rows.strata is None:
        return np.zeros(rows.complete.sum(), dtype=int)
    places = find_ids(hazards.strata, rows.strata, "strata")
    if (places < 0).any():
        raise DataError(
            f"The stratum {rows.strata[places < 0].tolist()[0]!r} was not in the training data, so "
            "its baseline hazard is unknown. predict() still gives its rows' hazard ratios."
        )
    return places
