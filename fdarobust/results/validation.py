"""How well a fit predicts rows that had no part in it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import DataError, NotAvailableError
from fdarobust.families.risk_sets import FollowUp, RiskSets
from fdarobust.fit.fit import Fit
from fdarobust.inference.concordance import concordance
from fdarobust.inference.hazards import calibration_slope
from fdarobust.prediction.forecast import Forecast
from fdarobust.prediction.held_out import Split, predict_held_out
from fdarobust.results.agreement import Agreement, measure_agreement
from fdarobust.results.prediction import on_all_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """From `FunctionalLinearResults.validate`. Its figures are over all rows with a prediction.

    Attributes
    ----------
    frame : DataFrame
        On the data's index: ``observed``, ``weight``, and the columns of
        `Prediction.summary_frame`. After cross-validation, ``outlier`` marks the rows that the fit
        to all rows set aside. If no fold holds both classes of a 0/1 response, `auc` ranks the rows
        by ``above_average``: the linear predictor less its mean in that fold's training rows.
        A Cox model adds ``event`` and any ``stratum``, and has only `concordance` and `slope`.
    alpha : float
        The share of rows that the intervals should miss.
    title, response : str
    is_zero_one : bool
        Whether the response says if an event happened.
    """

    frame: pd.DataFrame
    alpha: float
    title: str
    response: str
    is_zero_one: bool

    @property
    def predicted(self) -> pd.Series:
        """Each row's prediction; NaN if it was not tested."""
        return self.frame["predicted"]

    @cached_property
    def _scored(self) -> pd.DataFrame:
        return self.frame[self.predicted.notna().to_numpy()]

    def _mean(self, values: pd.Series) -> float:
        weights = self._scored["weight"].to_numpy()
        return float(np.average(values.to_numpy(), weights=weights)) if len(weights) else np.nan

    @property
    def _errors(self) -> pd.Series:
        return self._scored["predicted"] - self._scored["observed"]

    def _of(self, rows: Bools) -> Validation:
        return replace(self, frame=self.frame[rows])

    @property
    def trusted(self) -> Validation:
        """The same over the rows whose predictions were trusted."""
        return self._of(self.frame["trusted"].to_numpy())

    @property
    def nobs(self) -> int:
        """The rows that were scored."""
        return len(self._scored)

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return float(np.sqrt(self._mean(self._errors**2)))

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        return self._mean(self._errors.abs())

    @property
    def bias(self) -> float:
        """The mean of predicted less observed."""
        return self._mean(self._errors)

    @property
    def rsquared(self) -> float:
        """One less the mean squared error over the variance of the observed responses."""
        observed = self._scored["observed"]
        if observed.nunique() < 2:
            return np.nan
        return 1 - self.rmse**2 / self._mean((observed - self._mean(observed)) ** 2)

    @property
    def coverage(self) -> float:
        """The share of responses within their intervals, which should be ``1 - alpha``."""
        rows = self._scored
        if "obs_ci_lower" not in rows:
            return np.nan
        return self._mean(rows["observed"].between(rows["obs_ci_lower"], rows["obs_ci_upper"]))

    @cached_property
    def _agreement(self) -> Agreement:
        columns = self._scored[["observed", "predicted", "weight"]]
        return measure_agreement(*columns.to_numpy(dtype=float).T)

    @property
    def sep(self) -> float:
        """The standard error of prediction: the standard deviation of the errors about the bias."""
        return self._agreement.sep

    @property
    def rpd(self) -> float:
        """The ratio of performance to deviation: the responses' standard deviation over `sep`."""
        return self._agreement.rpd

    @property
    def slope(self) -> float:
        """Of the least-squares line of observed on predicted, which should be 1."""
        return self._agreement.slope

    @property
    def intercept(self) -> float:
        """Of the same line."""
        return self._agreement.intercept

    @property
    def bias_pvalue(self) -> float:
        """Of the t test that the bias is 0. It takes the rows as independent."""
        return self._agreement.bias_pvalue

    @property
    def slope_pvalue(self) -> float:
        """Of the t test that the slope is 1. It takes the rows as independent."""
        return self._agreement.slope_pvalue

    @property
    def concordance(self) -> float:
        """Of a Cox model, the chance that the earlier of two failures has the higher risk."""
        raise NotAvailableError(
            f"concordance is for family='cox', and {self.response!r} is no time to an event."
        )

    @property
    def _loss(self) -> float:
        """What `compare` ranks by."""
        return self.rmse

    @property
    def _legend(self) -> str:
        line = "" if self.is_zero_one else " Slope and intercept are of observed on predicted."
        return f"Bias is predicted less observed.{line}"

    @property
    def brier(self) -> float:
        """For a 0/1 response, the mean squared error of the probabilities."""
        self._require_zero_one("brier")
        return self.rmse**2

    @property
    def auc(self) -> float:
        """For a 0/1 response, the chance that an event is ranked above a non-event."""
        self._require_zero_one("auc")
        if self._scored["observed"].nunique() < 2:
            return np.nan
        false, true = self._roc()
        return float(np.trapezoid(true, false))

    def _roc(self) -> tuple[Floats, Floats]:
        from sklearn.metrics import roc_curve

        rows = self._scored
        ranking = rows.get("above_average", rows["predicted"])
        return roc_curve(rows["observed"], ranking, sample_weight=rows["weight"])[:2]  # type: ignore[no-any-return]

    def _require_zero_one(self, name: str) -> None:
        if not self.is_zero_one:
            raise NotAvailableError(f"{name} is for a 0/1 response, and {self.response!r} is not.")

    def _figures(self) -> dict[str, float]:
        figures = {
            "RMSE": self.rmse,
            "MAE": self.mae,
            "Bias": self.bias,
            "R-squared": self.rsquared,
        }
        if self.is_zero_one:
            return {"AUC": self.auc, "Brier score": self.brier} | figures
        return figures | {
            f"Coverage of {100 * (1 - self.alpha):g}% intervals": self.coverage,
            "SEP": self.sep,
            "RPD": self.rpd,
            "Slope": self.slope,
            "Intercept": self.intercept,
            "P-value of no bias": self.bias_pvalue,
            "P-value of slope 1": self.slope_pvalue,
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {x:.4g}" for name, x in list(self._figures().items())[:4])
        return f"<Validation: {self.nobs} rows, {shown}>"

    def summary(self) -> Summary:
        """The figures over all rows, beside those over the trusted rows and the rows kept.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from fdarobust.results.tables import Grid, Page, number

        parts, notes = {"All rows": self, "Trusted": self.trusted}, []
        if "outlier" in self.frame and self._scored["outlier"].any():
            parts["Kept"] = self._of(~self.frame["outlier"].to_numpy())
            notes.append("Kept leaves out rows that the fit set aside, so it is optimistic.")
        unscored = len(self.frame) - self.nobs
        if unscored:
            notes.append(f"Rows not scored (incomplete, in drop= or in no fold): {unscored}.")
        figures = [each._figures() for each in parts.values()]
        rows = [["Rows", *(str(each.nobs) for each in parts.values())]]
        rows += [[name, *(number(each[name]) for each in figures)] for name in figures[0]]
        widths = [78 - 14 * len(parts), *[13] * len(parts)]
        grid = Grid(rows, widths, "l" + "r" * len(parts), [self.response, *parts], self.title)
        return Page([grid], [self._legend, *notes])

    def plot(self) -> Figure:
        """Plot predicted against measured or, for a 0/1 response, calibration and the ROC curve.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.validation import plot_agreement, plot_classes

        if self.is_zero_one and not np.isnan(self.auc):
            return plot_classes(self._scored, self._roc(), self.auc, self.brier)
        title = f"{self.title}: RMSE {self.rmse:.3g}, R² {self.rsquared:.3f}"
        return plot_agreement(self._scored, self.response, title, self.slope, self.intercept)


class SurvivalValidation(Validation):
    """Of a Cox model. Its frame has the time in ``observed``, beside ``event`` and ``stratum``."""

    @cached_property
    def _risk_sets(self) -> RiskSets:
        rows = self._scored
        times, status, weights, ratios = (
            rows[name].to_numpy(dtype=float)
            for name in ("observed", "event", "weight", "predicted")
        )
        strata = pd.factorize(rows["stratum"])[0] if "stratum" in rows else np.zeros(len(rows), int)
        copies = weights if (weights == weights.round()).all() else np.ones(len(rows))
        return RiskSets(FollowUp(times, strata, copies), status, weights, np.log(ratios))

    @property
    def concordance(self) -> float:
        if not self.nobs:
            return np.nan
        at = self._risk_sets
        # Rounded, so that a model that has learnt nothing ties all its rows.
        return concordance(at.follow_up, at.status, at.weights, at.linear.round(6))

    @property
    def slope(self) -> float:
        """The coefficient of the log hazard ratio in a Cox model of it, which should be 1."""
        varies = self.nobs and np.ptp(self._risk_sets.linear.round(6))
        return calibration_slope(self._risk_sets) if varies else np.nan

    def _refuse(self) -> NoReturn:
        raise NotAvailableError(
            f"A hazard ratio is no prediction of {self.response!r}, so it has no errors. "
            "Read concordance and slope."
        )

    _errors = _agreement = coverage = property(_refuse)  # type: ignore[assignment]

    @property
    def _loss(self) -> float:
        return -self.concordance

    @property
    def _legend(self) -> str:
        return "A slope under 1 means that the hazard ratios are too extreme."

    def _figures(self) -> dict[str, float]:
        events = float(self._scored["event"].sum())
        return {"Events": events, "Concordance": self.concordance, "Slope": self.slope}

    def plot(self) -> Figure:
        from fdarobust.plots.survival import plot_risk_groups

        title = f"{self.title}: concordance {self.concordance:.3f}"
        return plot_risk_groups(self._scored, self.response, title)


def _add_follow_up(table: pd.DataFrame, status: Floats, strata: pd.Index | None) -> None:
    table.insert(1, "event", status)
    if strata is not None:
        table.insert(2, "stratum", strata.array)


def cross_validate(
    fit: Fit, splits: list[Split], alpha: float, n_jobs: int | None, by_groups: bool = False
) -> Validation:
    sample, table = fit.sample, predict_held_out(fit, splits, alpha, n_jobs)
    frame = on_all_rows(table, sample.index, table.index.to_numpy(), "not tested")
    frame.insert(0, "observed", sample.observed)
    frame = frame.assign(weight=sample.weights, outlier=fit.estimate.weights[fit.place] == 0)
    # Holding out events lowers the fit's level, and holding out the others raises it. Where no
    # fold has both, that alone would rank every event last, so the AUC goes by above_average.
    if any(np.ptp(sample.y[test]) for _, test in splits):
        frame = frame.drop(columns="above_average", errors="ignore")
    title = f"{len(splits)}-fold cross-validation" + " by groups" * by_groups
    if sample.follow_up is not None:
        _add_follow_up(frame, sample.y, sample.strata)
        return SurvivalValidation(frame, alpha, title, fit.layout.response, False)
    return Validation(frame, alpha, title, fit.layout.response, fit.assessment.is_zero_one)


def score(fit: Fit, rows: NewRows, alpha: float) -> Validation:
    assert rows.y is not None
    if not len(rows.y):
        raise DataError("No row has both the response and every predictor. Give complete rows.")
    table = Forecast(fit, rows.predictors).table(alpha)
    table.insert(0, "observed", rows.y if rows.times is None else rows.times)
    if rows.times is not None:
        _add_follow_up(table, rows.y, rows.strata)
    table["weight"] = 1.0 if rows.weights is None else rows.weights
    reason = "a value is missing" if rows.weights is None else "a value is missing, or no weight"
    frame = on_all_rows(table, rows.index, np.flatnonzero(rows.complete), reason)
    frame = frame.assign(weight=frame.pop("weight").fillna(0.0))
    is_zero_one = fit.assessment.is_zero_one and bool(np.isin(rows.y, (0, 1)).all())
    title = "Test set" if rows.weights is None else "Weighted test set"
    kind = Validation if rows.times is None else SurvivalValidation
    return kind(frame, alpha, title, fit.layout.response, is_zero_one)
