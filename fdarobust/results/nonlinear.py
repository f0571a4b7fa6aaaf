"""Results about linearity, and a fit's departure from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fdarobust._resources import one_blas_thread
from fdarobust.exceptions import NotAvailableError
from fdarobust.fit.run import fit_model
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.regions.refit import with_regions
from fdarobust.results.base import ResultsBase
from fdarobust.terms.base import nonlinear_parents
from fdarobust.terms.linear import plain_curves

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
        return [self._names[j] for j in nonlinear_parents(self._fit.terms)]

    @one_blas_thread()
    def linearity_test(self) -> LinearityTest:
        """Test the linear model against a smooth function of any one curve, and fit the latter.

        Returns
        -------
        LinearityTest
        """
        fit, own = self._fit, self._fit.estimate
        curves = plain_curves(own.curves)
        if not (own.is_mixed_model and curves) or with_regions(own.terms):
            raise NotAvailableError(
                "linearity_test() needs a curve, and a fit of the mean by the default method, "
                "without regions=True."
            )
        options = replace(own.options, nonlinear=not own.options.nonlinear)
        other = fit_model(fit.layout, fit.sample, options, fit.rulings).estimate
        linear, nonlinear_fit = (other, own) if own.options.nonlinear else (own, other)
        problem = linear.problem
        resid = problem.y - problem.family.mean(np.array([nonlinear_fit.held_out, linear.held_out]))
        rows = (linear.weights > 0) & (nonlinear_fit.weights > 0) & ~np.isnan(resid).any(axis=0)
        errors = np.sqrt(resid[:, rows] ** 2 @ problem.weights[rows]) + 1e-300
        pvalue = measure_curvature(linear.mixed, linear.curves, curves).pvalue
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
