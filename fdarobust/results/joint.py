"""What the results of a curve response and of several classes have in common."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.data.labels import show_axis
from fdarobust.design.predictors import NewRows
from fdarobust.exceptions import DataError, OptionError, suggest
from fdarobust.fit.fit import Fit
from fdarobust.fit.joint import JointEffects
from fdarobust.options import require_share, response_to_read
from fdarobust.prediction.joint import JointForecast, JointTable, predict_jointly_held_out
from fdarobust.results import reports
from fdarobust.results.base import ResultsBase
from fdarobust.results.joint_prediction import response_columns
from fdarobust.results.joint_validation import JointValidation
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.results.term_effects import POINTS
from fdarobust.storage import saving

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary


class JointResults(ResultsBase, ABC):
    _prediction_class: ClassVar[Any]
    _validation_class: ClassVar[type[JointValidation]]
    _kind: ClassVar[str]

    def __init__(self, fit: Fit, model: Any = None) -> None:
        super().__init__(fit)
        # The first component is a fit like any other, whose results read and judge rows for all.
        self._leading = FunctionalLinearResults(fit, model)
        outcome, self.model = fit.outcome, model
        self.method, self.nobs, self.converged = outcome.method, outcome.nobs, outcome.converged

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.nobs} rows, selected {self.selected}>"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(FunctionalLinearResults, name):
            raise AttributeError(f"{name} is for a single response, and not for {self._kind}.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _joint(self) -> JointEffects:
        assert self._fit.joint is not None
        return self._fit.joint

    @property
    def _columns(self) -> pd.Index:
        return response_columns(self._fit.layout)

    # Effects

    @property
    def params(self) -> pd.DataFrame:
        """The intercept and the scalar coefficients, for uncentred curves, in a column each.

        There is a row for each point of the response's grid, or for each class.
        """
        values = self._fit.reported_joint_scalars()
        values[0] += self._joint.centre
        return pd.DataFrame(values.T, self._columns, list(self._fit.layout.coding.names))

    def coef_values(self, name: str) -> pd.DataFrame | pd.Series:
        """One term's effect on each point of the response's grid, or on each class's log odds.

        Parameters
        ----------
        name : str
            A curve, a smooth such as ``"s(age)"``, or a column of `params`.

        Returns
        -------
        DataFrame or Series
            For a curve or a smooth, a row for each point of its own grid. For a column of
            `params`, that column. In a nonlinear fit a curve's is the average sensitivity.
        """
        fit, joint = self._fit, self._joint
        if name in self._names:
            j = self._position(name)
            term = fit.curves[j]
            source = fit.layout.sources[term.curve.source]
            index = show_axis(term.curve.grid, source.axis).rename(source.axis_name or None)
            values = term.evaluate(joint.reported[j]) @ joint.loadings
            return pd.DataFrame(values, index, self._columns)
        for smooth, coef in zip(fit.terms, joint.reported, strict=True):
            along = smooth.along_variable(POINTS)
            if smooth.label == name and along is not None:
                return pd.DataFrame(along[1] @ coef @ joint.loadings, along[0], self._columns)
        if name not in fit.layout.coding.names:
            known = [*self._names, *self._smooths, *fit.layout.coding.names]
            raise OptionError(f"The model has no term {name!r}. {suggest(name, known)}")
        return self.params[name]

    @property
    def _smooths(self) -> list[str]:
        return [term.label for term in self._fit.terms if term.along_variable(2) is not None]

    def _names_to_plot(self, names: str | Sequence[str] | None, usual: list[str]) -> list[str]:
        if names is None:
            return [*self.selected, *self._smooths, *usual] or ["Intercept"]
        return [names] if isinstance(names, str) else list(names)

    def term_tests(self) -> pd.DataFrame:
        """Test each term for any effect on the response, given the other terms.

        A category is tested as a whole. A curve's p-value holds whether or not it was selected.
        None is adjusted for the number of terms.

        Returns
        -------
        DataFrame
            A row for each scalar term, curve and smooth: ``selected`` and ``pvalue``.
        """
        fit, tests = self._fit, self._fit.joint_tests
        assert tests is not None
        scalars = list(fit.layout.coding.term_columns)[1:]
        own = [j for j, term in enumerate(fit.terms) if not term.parents]
        columns = {
            "selected": np.r_[[True] * len(scalars), fit.outcome.coefficients.kept[own]] > 0,
            "pvalue": np.r_[tests.scalars, tests.terms[own]],
        }
        labels = [*scalars, *(fit.terms[j].label for j in own)]
        return pd.DataFrame(columns, pd.Index(labels, name="term"))

    def curve_tests(self) -> pd.DataFrame:
        """The rows of `term_tests` that are curves.

        Returns
        -------
        DataFrame
        """
        first = len(self._fit.layout.coding.term_columns) - 1
        return self.term_tests().iloc[first : first + len(self._names)].rename_axis("curve")

    def selection_report(self) -> pd.DataFrame:
        """Which curves were kept, and on what evidence.

        Returns
        -------
        DataFrame
            A row per curve: ``selected``, ``effect``, ``edf``, ``evidence`` and ``reason``.
        """
        count, outcome = len(self._names), self._fit.outcome
        columns = {
            "selected": self._fit.kept_curves,
            "effect": self._joint.effects[:count],
            "edf": self._joint.freedom[:count],
            "evidence": outcome.evidence,
            "reason": reports.reasons(outcome),
        }
        return pd.DataFrame(columns, pd.Index(self._names, name="curve"))

    def summary(self) -> Summary:
        """The fit on one page.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_html``, ``as_latex`` or ``as_csv``.
        """
        from fdarobust.results.joint_summary import summarise_joint

        return summarise_joint(self._fit, self.term_tests())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically, without pickle and without the training data.

        Parameters
        ----------
        path : str or path-like
        """
        saving.write([self._fit], path)

    # Rows

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The prediction for each row that entered the fit, at the population level."""
        return self.predict()

    @property
    def robust_weights(self) -> pd.Series:
        """How much each row counted, from 0 (set aside) to 1, apart from its frequency."""
        return self._leading.robust_weights

    @abstractmethod
    def outlier_report(self) -> pd.DataFrame:
        """A verdict on each row."""

    @abstractmethod
    def plot_outliers(self) -> Figure:
        """Show the rows that were set aside."""

    def repairs(self, data: Any = None, exog: Any = None) -> pd.DataFrame:
        """List what was mended in the predictors. See `FunctionalLinearResults.repairs`."""
        return self._leading.repairs(data, exog)

    def plot_repairs(self, data: Any = None, exog: Any = None) -> Figure:
        """Plot the predictors' curves that were mended most."""
        return self._leading.plot_repairs(data, exog)

    def _verdicts(self) -> pd.DataFrame:
        """Return the usual report, in which the response's verdict is that on all its columns."""
        report, estimate = self._leading.outlier_report(), self._fit.require_joint_estimate()
        bad = report["outlier"].to_numpy() & (report["ruling"] == "").to_numpy()
        report.loc[bad & estimate.verdicts.judged[self._fit.place], "verdict"] = "bad response"
        return report

    def predict(
        self, data: Any = None, exog: Any = None, *, which: str = "mean", subjects: Any = False
    ) -> pd.DataFrame:
        """Predict the response's curves, or the probability of each class.

        Parameters
        ----------
        data, exog, subjects
            As for `FunctionalLinearResults.predict`.
        which : {"mean", "linear"}, default "mean"
            For classes, ``"linear"`` gives the log odds against the mean of all classes.

        Returns
        -------
        DataFrame
            On the index of ``data``, with a column for each point of the grid or for each class.

        Warns
        -----
        ExtrapolationWarning
            If a curve or covariate lies far outside those that the model was fitted on.
        """
        return self._prediction(data, exog, which, subjects).predicted

    def get_prediction(self, data: Any = None, exog: Any = None, *, subjects: Any = False) -> Any:
        """Predict, with any bands and a verdict on each row to hand.

        Parameters
        ----------
        data, exog, subjects
            As for `predict`.

        Returns
        -------
        CurvePrediction or ClassPrediction
        """
        return self._prediction(data, exog, "mean", subjects)

    def _prediction(self, data: Any, exog: Any, which: str, subjects: Any) -> Any:
        if data is None and exog is None:
            rows = self._leading._own_rows(None, None, subjects)
            return self._prediction_class(self._fit, rows, which)
        rows = self._leading._new_rows(data, exog, subjects=subjects)
        prediction = self._prediction_class(self._fit, rows, which)
        prediction._warn_of_far_rows()
        return prediction

    def validate(
        self,
        data: Any = None,
        cv: Any = None,
        *,
        groups: Any = None,
        exog: Any = None,
        endog: Any = None,
        weights: Any = None,
        alpha: float = 0.05,
        seed: int | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Measure the error on rows that had no part in the fit.

        Parameters
        ----------
        data, cv, groups, exog, endog, weights, alpha, seed, n_jobs
            As for `FunctionalLinearResults.validate`.

        Returns
        -------
        CurveValidation or ClassValidation
        """
        require_share("alpha", alpha)
        fit = self._fit
        if data is not None or exog is not None:
            if any(given is not None for given in (cv, seed, groups)):
                raise OptionError(
                    "groups=, cv= and seed= are for cross-validation. Leave out the test set."
                )
            response = response_to_read(endog)
            return self._score(
                self._leading._new_rows(data, exog, response=response, weights=weights), alpha
            )
        if endog is not None or weights is not None:
            raise OptionError("endog= and weights= are for a test set. Pass data.")
        splits, sample = self._leading._splits(cv, seed, groups), fit.sample
        table = predict_jointly_held_out(fit, splits, alpha, n_jobs)
        columns = {"weight": sample.weights, "outlier": self.robust_weights.to_numpy() == 0}
        rows, title = pd.DataFrame(columns, sample.index), f"{len(splits)}-fold cross-validation"
        return self._validation_class(fit.layout, sample.y, table, rows, alpha, title)

    @one_blas_thread()
    def _score(self, rows: NewRows, alpha: float) -> JointValidation:
        assert rows.y is not None
        if not len(rows.y):
            raise DataError("No row has both the response and every predictor. Give complete rows.")
        part = JointForecast(self._fit, rows.predictors).joint_table(alpha)
        count, places = len(rows.index), np.flatnonzero(rows.complete)
        table = JointTable.of_parts([(places, part)], count, "a value is missing")
        observed, weights = np.full((count, *rows.y.shape[1:]), np.nan), np.zeros(count)
        observed[places], weights[places] = rows.y, 1 if rows.weights is None else rows.weights
        frame = pd.DataFrame({"weight": weights}, rows.index)
        return self._validation_class(self._fit.layout, observed, table, frame, alpha, "Test set")
