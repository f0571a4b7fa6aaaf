"""Results about single observations: the fitted ones, and new ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.data.table import Table
from fdarobust.design.arrays import new_variables
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import OptionError
from fdarobust.options import require_share, response_to_read
from fdarobust.prediction.evaluate import Evaluation
from fdarobust.prediction.groups import split_by_groups
from fdarobust.prediction.held_out import Split, make_splits
from fdarobust.results.base import ResultsBase
from fdarobust.results.outliers import outlier_table
from fdarobust.results.prediction import Prediction
from fdarobust.results.validation import Validation, cross_validate, score

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RowResults(ResultsBase):
    @property
    def fittedvalues(self) -> pd.Series:
        """The mean response of each row that entered the fit, at the population level."""
        sample = self._fit.sample
        return pd.Series(Evaluation(self._fit, sample.predictors).mean, index=sample.index)

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`; a binomial one counts as 1 for the event.

        A Cox model has martingale residuals: the status less the cumulative hazard.
        """
        fit = self._fit
        if fit.outcome.family.has_baseline:
            expected = fit.outcome.family.mean(fit.estimate.linear)[fit.place]
            return pd.Series(fit.sample.y - expected, index=fit.sample.index)
        return self._fit.sample.y - self.fittedvalues

    @property
    def robust_weights(self) -> pd.Series:
        """How much each row counted, from 0 (set aside) to 1, apart from its frequency."""
        fit = self._fit
        return pd.Series(fit.estimate.weights[fit.place], index=fit.sample.index)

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
            ``std_resid``, ``curve_flagged``, ``outlyingness``; for a flagged row its ``predictor``
            and the ``start`` and ``end`` of the worst stretch; and ``ruling``, which is "keep" or
            "drop" where the caller decided. A binomial response adds ``label_probability``: that
            of the row's own label, from the other rows.
        """
        return outlier_table(self._fit)

    def predict(
        self,
        data: Any = None,
        exog: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        subjects: Any = False,
    ) -> pd.Series:
        """Predict the response.

        Parameters
        ----------
        data : DataFrame, mapping or curve variable, optional
            The predictors, in any form that the model takes. Without it, the rows of the fit.
        exog : array_like or DataFrame, optional
            The covariates of a model that was built without a formula.
        which : {"mean", "linear"}, default "mean"
            The response's mean, such as the event's probability, or the linear predictor. A Cox
            model gives the hazard ratio to the average training row, or its log.
        offset, exposure : array_like, number or str, optional
            For a model that has them: values, or a column's name. By default the fitted column.
        subjects : bool, array_like or str, default False
            Add the effect of each row's subject. True finds the labels in the fitted column; or
            give them, or their column's name. A subject that the fit has not seen has no effect.

        Returns
        -------
        Series
            In the order and on the index of ``data``, with NaN where a predictor is missing.

        Warns
        -----
        ExtrapolationWarning
            If a curve or covariate lies far outside those that the model was fitted on.
        """
        roles = {"offset": offset, "exposure": exposure, "subjects": subjects}
        return self._prediction(data, exog, which, roles).predicted

    def get_prediction(
        self,
        data: Any = None,
        exog: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        subjects: Any = False,
    ) -> Prediction:
        """Predict, with intervals and a verdict on each row to hand.

        Parameters
        ----------
        data, exog, which, offset, exposure, subjects
            As for `predict`.

        Returns
        -------
        Prediction
            Its ``summary_frame(alpha)`` gives the intervals, and says which rows to trust.
        """
        roles = {"offset": offset, "exposure": exposure, "subjects": subjects}
        return self._prediction(data, exog, which, roles)

    def _prediction(self, data: Any, exog: Any, which: str, roles: dict[str, Any]) -> Prediction:
        if data is None and exog is None:
            return Prediction(self._fit, self._own_rows(**roles), which)
        prediction = Prediction(self._fit, self._new_rows(data, exog, **roles), which)
        prediction._warn_of_far_rows()
        return prediction

    @one_blas_thread()
    def _new_rows(self, data: Any, exog: Any, **roles: Any) -> NewRows:
        layout = self._fit.layout
        return layout.read(new_variables(layout, data, exog), self._fit.curve_model, **roles)

    def _own_rows(self, offset: Any, exposure: Any, subjects: Any) -> NewRows:
        sample, labels = self._fit.sample, None
        if (
            offset is not None
            or exposure is not None
            or not isinstance(subjects, bool | np.bool_ | None)
        ):
            raise OptionError(
                "offset=, exposure= and subjects' labels are for new rows. Pass data."
            )
        if subjects:
            if sample.subject_labels is None or sample.subjects is None:
                raise OptionError("The model was fitted without subjects=. Leave it out.")
            labels = sample.subject_labels[sample.subjects]
        complete = np.ones(len(sample.y), bool)
        return NewRows(
            sample.index, complete, sample.predictors, None, labels, strata=sample.strata
        )

    def validate(
        self,
        data: Any = None,
        cv: Any = None,
        *,
        groups: Any = None,
        exog: Any = None,
        endog: Any = None,
        status: Any = None,
        strata: Any = None,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        alpha: float = 0.05,
        seed: int | None = None,
        n_jobs: int | None = None,
    ) -> Validation:
        """Measure the error on rows that had no part in the fit.

        Parameters
        ----------
        data : DataFrame, mapping or curve variable, optional
            A test set, with its response. Without it the whole fit, from the filling of gaps to
            the choice of rows and curves, is repeated in each fold.
        cv : int, scikit-learn splitter or list of (train, test) positions, optional
            The folds, if there is no test set; 5 by default. With a number, a subject's rows or
            copies of a curve stay together, and each fold has its share of the two classes. Rows
            in ``drop=`` are neither fitted nor scored.
        groups : array_like or str, optional
            Each row's batch, or the column of the formula's data that holds it. Folds then leave
            out whole groups, whatever the subjects: one at a time by default, if there are at most
            ten. The model does not change.
        exog, offset, exposure
            For a test set, as for `predict`.
        endog : array_like or str, optional
            The test set's response, if ``data`` does not hold it under its fitted name.
        status, strata : array_like or str, optional
            The same for a Cox model's status and strata.
        weights : array_like or str, optional
            How much each row of the test set counts. By default the fitted column of weights, if
            ``data`` has it.
        alpha : float, default 0.05
            The level of the intervals whose coverage is measured.
        seed : int, optional
            For a number of folds; 0 by default.
        n_jobs : int, optional
            Workers, as in joblib. The result does not depend on it.

        Returns
        -------
        Validation
        """
        require_share("alpha", alpha)
        if data is not None or exog is not None:
            if any(given is not None for given in (cv, seed, groups)):
                raise OptionError(
                    "groups=, cv= and seed= are for cross-validation. Leave out the test set."
                )
            response = response_to_read(endog)
            roles = {"offset": offset, "exposure": exposure, "weights": weights}
            roles |= {"status": status, "strata": strata}
            rows = self._new_rows(data, exog, response=response, **roles)
            with one_blas_thread():
                return score(self._fit, rows, alpha)
        if status is not None or strata is not None:
            raise OptionError("status= and strata= are for a test set. Pass data.")
        if any(given is not None for given in (endog, offset, exposure, weights)):
            raise OptionError(
                "endog=, offset=, exposure= and weights= are for a test set. Pass data."
            )
        splits = self._splits(cv, seed, groups)
        return cross_validate(self._fit, splits, alpha, n_jobs, by_groups=groups is not None)

    def _splits(self, cv: Any, seed: int | None, groups: Any) -> list[Split]:
        if groups is None:
            return make_splits(self._fit, cv, seed)
        if isinstance(groups, str):
            self._fit.require_training()
            data = getattr(getattr(self, "model", None), "_data", None)
            if data is None:
                raise OptionError(
                    f"The model does not have the table with the column {groups!r}. Pass the "
                    "labels themselves as groups=."
                )
            groups = Table(data).require(groups)
        return split_by_groups(self._fit, groups, cv, seed)

    def plot_outliers(self) -> Figure:
        """Plot up to five predictors' treated curves, and the residuals, naming the worst rows.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.diagnostics import plot_outliers

        return plot_outliers(self._fit, self.outlier_report())

    def plot_diagnostics(self) -> Figure:
        """Plot residuals against fitted values, and against normal quantiles.

        A binomial response or a count gets randomised quantile residuals, which are normal if the
        model is right.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.diagnostics import plot_diagnostics

        return plot_diagnostics(self._fit, self.outlier_report(), self.fittedvalues.to_numpy())
