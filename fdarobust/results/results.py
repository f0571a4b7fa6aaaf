"""The results of a fit."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust.data.labels import show_axis
from fdarobust.exceptions import NotAvailableError, OptionError, suggest
from fdarobust.fitting.options import require_count, require_share
from fdarobust.inference.stability import default_size, resample_selection
from fdarobust.record.fits import LiveFit, SavedFit, reported_scalars
from fdarobust.results import reports
from fdarobust.results.prediction import Prediction, fitted_values
from fdarobust.results.stability import Stability
from fdarobust.storage import saving

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from skfda import FDataBasis
    from statsmodels.iolib.summary import Summary

ALL_PANELS_UP_TO = 6


class FunctionalLinearResults:
    """What `FunctionalLinearModel.fit` and `load` return.

    Attributes
    ----------
    method : str
    selected : list of str
        The curves kept, in formula order.
    nobs : int
        Rows that entered the fit, those set aside by it included.
    lam, phi : float
        Of the group-lasso fit. Passing them back gives the same fit.
    objective, duality_gap : float
        The group lasso's criterion, and a proven bound on its relative distance from the optimum.
    converged : bool
    n_iter : int
    huber_threshold : float or None
        In the response's units.
    """

    def __init__(self, fit: LiveFit | SavedFit) -> None:
        self._fit, outcome = fit, fit.outcome
        self._names = [term.name for term in fit.layout.inputs]
        self.selected = [self._names[j] for j in np.flatnonzero(outcome.coefficients.kept)]
        self.method, self.nobs, self.huber_threshold = (
            outcome.method,
            outcome.nobs,
            outcome.huber_threshold,
        )
        self.lam, self.phi, self.objective = outcome.lam, outcome.phi, outcome.objective
        self.duality_gap, self.converged, self.n_iter = (
            outcome.duality_gap,
            outcome.converged,
            outcome.n_iter,
        )

    def __repr__(self) -> str:
        return (
            f"<FunctionalLinearResults: {self.method}, {self.nobs} rows, selected {self.selected}>"
        )

    @property
    def _live(self) -> LiveFit:
        if isinstance(self._fit, SavedFit):
            raise NotAvailableError(
                "A loaded model holds nothing about single rows of its training data. Use "
                "predict(), or refit; pickle keeps the data, for files that you trust."
            )
        return self._fit

    def _position(self, name: str) -> int:
        if name not in self._names:
            raise OptionError(f"The model has no curve {name!r}. {suggest(name, self._names)}")
        return self._names.index(name)

    @cached_property
    def coef_functions(self) -> dict[str, FDataBasis]:
        """Each curve's coefficient function in the user's units; zero if it was dropped."""
        from skfda.representation.basis import BSplineBasis, FDataBasis

        outcome, functions = self._fit.outcome, {}
        for term, coef in zip(self._fit.terms, outcome.coefficients.blocks, strict=True):
            curve = term.curve
            source = self._fit.layout.sources[curve.source]
            domain = curve.start, max(curve.start + curve.length * curve.wraps, curve.grid[-1])
            basis = BSplineBasis(domain, n_basis=term.basis.size, order=term.basis.degree + 1)
            functions[curve.name] = FDataBasis(
                basis,
                outcome.units.y_scale * term.spline_coefficients(coef),
                dataset_name=curve.name,
                argument_names=(source.axis_name or None,),
            )
        return functions

    def coef_values(self, name: str) -> pd.Series:
        """One coefficient function at the points of its curve's grid.

        Parameters
        ----------
        name : str

        Returns
        -------
        Series
            Indexed by the grid.
        """
        j, outcome = self._position(name), self._fit.outcome
        term = self._fit.terms[j]
        source = self._fit.layout.sources[term.curve.source]
        values = outcome.units.y_scale * term.evaluate(outcome.coefficients.blocks[j])
        index = show_axis(term.curve.grid, source.axis).rename(source.axis_name or None)
        return pd.Series(values, index=index, name=name)

    @property
    def params(self) -> pd.Series:
        """The intercept and the scalar coefficients, for uncentred curves."""
        units, coefficients = self._fit.outcome.units, self._fit.outcome.coefficients
        values = units.y_scale * coefficients.predict(*reported_scalars(self._fit))
        values[0] += units.y_centre
        return pd.Series(values, index=list(self._fit.layout.coding.names))

    @property
    def fittedvalues(self) -> pd.Series:
        """The model's value for each row that entered the fit."""
        sample = self._live.sample
        return pd.Series(fitted_values(self._fit, sample.predictors), index=sample.index)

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

    @property
    def cv_results(self) -> pd.DataFrame:
        """A row per pair of ``lam`` and ``phi`` that the search tried; empty without a search."""
        return reports.search_table(self._fit.outcome)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit on one page.

        Parameters
        ----------
        alpha : float, default 0.05
            Significance level of the scalar coefficients' intervals.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_html`` or ``as_latex``.
        """
        from fdarobust.results.summary import summarise

        return summarise(self._fit, self.params, self.conf_int(alpha), alpha)

    def selection_report(self) -> pd.DataFrame:
        """Which curves were kept, and on what evidence.

        Returns
        -------
        DataFrame
            A row per curve: ``selected``, ``effect``, ``edf``, ``entry_lam``, ``nearness``,
            ``penalty_weight``, ``dropped_at``, ``reason`` and, by the default method, ``evidence``.
        """
        return reports.selection_table(self._fit)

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

    def predict(self, data: Any = None, exog: Any = None) -> pd.Series:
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
        return Prediction(self._fit, data, exog).predicted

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

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, conditional on the curves kept.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``lower`` and ``upper``, a row per coefficient.
        """
        require_share("alpha", alpha)
        uncertainty, params = self._fit.uncertainty, self.params
        half = (
            uncertainty.critical(alpha) * uncertainty.std_errors * self._fit.outcome.units.y_scale
        )
        return pd.DataFrame({"lower": params - half, "upper": params + half})

    @one_blas_thread()
    def conf_band(self, name: str, alpha: float = 0.05, simultaneous: bool = False) -> pd.DataFrame:
        """A band for one coefficient function, conditional on the curves kept.

        Parameters
        ----------
        name : str
            One of `selected`.
        alpha : float, default 0.05
        simultaneous : bool, default False
            Whether the band should hold the whole function, or each point on average.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``, indexed by the grid.
        """
        require_share("alpha", alpha)
        j, fit = self._position(name), self._fit
        if (root := fit.uncertainty.roots[j]) is None:
            raise NotAvailableError(
                f"{name!r} was dropped, and bands are conditional on the curves kept: its "
                "coefficient is zero by selection, not by measurement. Refit with select=False in "
                "its term for a band, or see stability_selection()."
            )
        term, estimate = fit.terms[j], self.coef_values(name)
        errors = fit.outcome.units.y_scale * term.evaluate(root)
        half = fit.uncertainty.half_width(errors, alpha, simultaneous)
        return pd.DataFrame(
            {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
        )

    def stability_selection(
        self,
        n_subsamples: int = 100,
        *,
        threshold: float = 0.75,
        max_selected: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> Stability:
        """Repeat the choice of curves on random halves of the rows, or of the subjects.

        Parameters
        ----------
        n_subsamples : int, default 100
        threshold : float, default 0.75
            The frequency, above a half, from which a curve counts as stable.
        max_selected : int, optional
            A half takes at most this many curves: the first to enter its path.
        seed : int, default 0
        n_jobs : int, optional
            Workers, as in joblib. The result does not depend on it.

        Returns
        -------
        Stability
        """
        estimate = self._live.estimate
        size = default_size(estimate) if max_selected is None else max_selected
        require_count("n_subsamples", n_subsamples, 2)
        require_count("max_selected", size, 1)
        require_count("seed", seed, 0)
        if not 0.5 < threshold <= 1:
            raise OptionError(f"threshold must be over 0.5 and at most 1, not {threshold!r}.")
        choices = resample_selection(estimate, n_subsamples, size, seed, n_jobs)
        forced = tuple(term.name for term in self._fit.layout.inputs if term.penalty_weight == 0)
        return Stability(
            pd.DataFrame(choices, columns=pd.Index(self._names, name="curve")), threshold, forced
        )

    def plot_coef(
        self,
        names: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> Figure:
        """Plot coefficient functions with their bands.

        Parameters
        ----------
        names : str or sequence of str, optional
            By default every curve or, of more than six, those kept.
        alpha, simultaneous
            As for `conf_band`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_coefficients

        if not names:
            few = len(self._names) <= ALL_PANELS_UP_TO or not self.selected
            names = self._names[:ALL_PANELS_UP_TO] if few else self.selected
        chosen = [
            self._names[self._position(name)]
            for name in ([names] if isinstance(names, str) else names)
        ]
        bands = {
            n: self.conf_band(n, alpha, simultaneous) if n in self.selected else None
            for n in chosen
        }
        kind = "simultaneous" if simultaneous else "pointwise"
        return plot_coefficients(self._fit, bands, f"{100 * (1 - alpha):g}% {kind} band")

    def plot_path(self) -> Figure:
        """Plot each curve's effect in the group lasso against ``lam``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_path

        return plot_path(self._fit)

    def plot_cv(self) -> Figure:
        """Plot `cv_results`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_search

        if self._fit.outcome.search is None:
            raise NotAvailableError(
                "There was no search, since lam and phi were both given. Leave one out."
            )
        return plot_search(self._fit, self.cv_results)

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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically, without pickle and without the training data.

        Parameters
        ----------
        path : str or path-like
        """
        saving.write(self._fit, path)


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> FunctionalLinearResults:
    """Open a model that `FunctionalLinearResults.save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
    functions : mapping, optional
        The caller's own functions that the formula uses, by their names in it.

    Returns
    -------
    FunctionalLinearResults
        With everything but the output about single training rows and stability selection.
    """
    return FunctionalLinearResults(saving.read(path, functions or {}))
