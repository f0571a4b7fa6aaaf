"""Results about linearity, and a fit's departure from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fdarobust._resources import one_blas_thread
from fdarobust.exceptions import NotAvailableError
from fdarobust.fit.run import estimate
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.results.base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class LinearityTest:
    """From `FunctionalLinearResults.linearity_test`.

    Attributes
    ----------
    pvalue : float
        Of the hypothesis that the model is linear in every curve; at least 0.001.
    error_ratio : float
        The held-out RMSE of ``fit(nonlinear=True)`` over the linear default's, on the rows that
        both keep. It is 1 if that fit stays linear.
    """

    pvalue: float
    error_ratio: float


class NonlinearResults(ResultsBase):
    @property
    def nonlinear_curves(self) -> list[str]:
        """The curves on which the fit depends nonlinearly."""
        nonlinear = self._fit.nonlinear
        return [] if nonlinear is None else [self._names[j] for j in nonlinear.kernel.positions]

    @one_blas_thread()
    def linearity_test(self) -> LinearityTest:
        """Test the linear model against a smooth function of any one curve, and fit the latter.

        Returns
        -------
        LinearityTest
        """
        live = self._live
        own = live.estimate
        curves = [j for j, term in enumerate(own.terms) if term.curve.multiplier is None]
        is_default = own.options.method == "robust" and own.options.quantile is None
        if not (is_default and curves) or any(term.curve.options.regions for term in own.terms):
            raise NotAvailableError(
                "linearity_test() needs a curve, and a fit of the mean by the default method, "
                "without regions=True."
            )
        line, bent = (
            own
            if own.options.nonlinear == wanted
            else estimate(
                live.layout, live.sample, replace(own.options, nonlinear=wanted), live.rulings
            )
            for wanted in (False, True)
        )
        problem = line.problem
        resid = problem.y - problem.family.mean(np.array([bent.held_out, line.held_out]))
        rows = (line.weights > 0) & (bent.weights > 0) & ~np.isnan(resid).any(axis=0)
        errors = np.sqrt(resid[:, rows] ** 2 @ problem.weights[rows]) + 1e-300
        pvalue = measure_curvature(line.mixed, line.terms, curves).pvalue
        return LinearityTest(pvalue, float(errors[0] / errors[1]))

    def plot_sensitivity(self) -> Figure:
        """Plot how the sensitivity of a nonlinear fit to each curve varies over the samples.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.sensitivity import plot_sensitivity

        if self._fit.sensitivity is None:
            raise NotAvailableError(
                "This fit is linear, so every sample has the sensitivity that plot_coef() shows."
            )
        return plot_sensitivity(self._fit, self._fit.sensitivity)
