"""Results about the curves: which were kept, and their coefficient functions."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from fdarobust.data.labels import show_axis
from fdarobust.exceptions import NotAvailableError, OptionError
from fdarobust.inference.stability import default_size, resample_selection
from fdarobust.options import require_count
from fdarobust.results import reports
from fdarobust.results.base import ResultsBase
from fdarobust.results.stability import Stability
from fdarobust.results.stretches import list_stretches
from fdarobust.terms.widening import on_domain

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from skfda import FDataBasis


class CurveResults(ResultsBase):
    @cached_property
    def coef_functions(self) -> dict[str, FDataBasis]:
        """Each curve's coefficient function in the user's units; zero if it was dropped.

        In a nonlinear fit it is the average sensitivity of the prediction to the curve.
        """
        from skfda.representation.basis import BSplineBasis, FDataBasis

        outcome, functions = self._fit.outcome, {}
        for j, term in enumerate(self._fit.curves):
            curve, coef = term.curve, self._fit.reported_coefficients[j]
            source = self._fit.layout.sources[curve.source]
            end = max(curve.start + curve.length, curve.grid[-1]) if curve.wraps else curve.grid[-1]
            domain = curve.start, end
            basis = BSplineBasis(domain, n_basis=term.basis.size, order=term.basis.degree + 1)
            suffix = "" if self._fit.nonlinear is None else " (average sensitivity)"
            functions[curve.name] = FDataBasis(
                basis,
                outcome.units.y_scale * term.spline_coefficients(coef),
                dataset_name=curve.name + suffix,
                extrapolation="periodic" if curve.options.periodic else None,
                argument_names=(source.axis_name or None,),
            )
            if not curve.options.periodic:
                functions[curve.name] = on_domain(functions[curve.name], source.domain)
        return functions

    def coef_values(self, name: str) -> pd.Series:
        """One coefficient function at the points of its curve's grid.

        Parameters
        ----------
        name : str

        Returns
        -------
        Series
            Indexed by the grid. The prediction integrates it against the curve, so these are not
            weights for a matrix product; `export_weights` gives those.
        """
        j, outcome = self._position(name), self._fit.outcome
        term = self._fit.curves[j]
        source = self._fit.layout.sources[term.curve.source]
        values = outcome.units.y_scale * term.evaluate(self._fit.reported_coefficients[j])
        index = show_axis(term.curve.grid, source.axis).rename(source.axis_name or None)
        return pd.Series(values, index=index, name=name)

    def selection_report(self) -> pd.DataFrame:
        """Which curves were kept, and on what evidence.

        Returns
        -------
        DataFrame
            A row per curve: ``selected``, ``effect``, ``edf``, ``entry_lam``, ``nearness``,
            ``penalty_weight``, ``dropped_at``, ``reason`` and, by the default method, ``evidence``.
        """
        return reports.selection_table(self._fit)

    def curve_tests(self) -> pd.DataFrame:
        """Test each curve for an effect, given the scalars and the other curves.

        The p-values hold whether or not the curve was selected. They are not adjusted for the
        number of curves.

        Returns
        -------
        DataFrame
            A row per curve: ``selected``, ``pvalue``, and ``nobs``, the rows behind the test.
        """
        fit = self._fit
        tests, count = fit.curve_tests, len(fit.curves)
        if tests is None:
            raise NotAvailableError(
                "This file is of an older version, and holds no tests. Refit the model."
            )
        kept = fit.kept_curves
        return pd.DataFrame(
            {"selected": kept, "pvalue": tests.pvalues[:count], "nobs": tests.counts[:count]},
            index=pd.Index(self._names, name="curve"),
        )

    def regions(self, name: str) -> pd.DataFrame:
        """The stretches of the grid where a coefficient function is not zero.

        Parameters
        ----------
        name : str
            A term with ``regions=True``.

        Returns
        -------
        DataFrame
            ``start`` and ``end``, a row per stretch; empty if the curve was dropped.
        """
        curve = self._fit.curves[self._position(name)].curve
        if not curve.options.regions:
            raise NotAvailableError(
                f"{name!r} was fitted as one smooth function. Refit with regions=True in its term."
            )
        return list_stretches(self.coef_values(name) != 0, curve.holes)

    @property
    def cv_results(self) -> pd.DataFrame:
        """A row per pair of ``lam`` and ``phi`` that the search tried; empty without a search."""
        return reports.search_table(self._fit)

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
        self._require_curves("stability_selection")
        estimate = self._fit.estimate
        size = default_size(estimate) if max_selected is None else max_selected
        require_count("n_subsamples", n_subsamples, 2)
        require_count("max_selected", size, 1)
        require_count("seed", seed, 0)
        if not 0.5 < threshold <= 1:
            raise OptionError(f"threshold must be over 0.5 and at most 1, not {threshold!r}.")
        choices, supports = resample_selection(estimate, n_subsamples, size, seed, n_jobs)
        shares = {
            self._names[j]: pd.Series(
                support.mean(axis=0), self.coef_values(self._names[j]).index, name="frequency"
            )
            for j, support in supports.items()
        }
        holes = {self._names[j]: self._fit.curves[j].curve.holes for j in supports}
        forced = tuple(term.name for term in self._fit.layout.inputs if term.penalty_weight == 0)
        table = pd.DataFrame(choices, columns=pd.Index(self._names, name="curve"))
        return Stability(table, threshold, forced, shares, holes)

    def plot_path(self) -> Figure:
        """Plot each curve's effect in the group lasso against ``lam``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_path

        self._require_curves("plot_path")
        return plot_path(self._fit, self._of_lasso(self._fit.path))

    def plot_cv(self) -> Figure:
        """Plot the held-out error of the fits among which the method chose.

        For the default method these are the fits that it averaged, against their effective degrees
        of freedom. For a group lasso they are `cv_results`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_averaging, plot_search

        self._require_curves("plot_cv")
        if self._fit.averaging is not None:
            return plot_averaging(self._fit, self._fit.averaging)
        if self._fit.search is None:
            raise NotAvailableError(
                "There was no search, since lam and phi were both given. Leave one out."
            )
        return plot_search(self._fit, self.cv_results)
