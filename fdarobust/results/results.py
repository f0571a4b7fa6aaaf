"""The results of a fit."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pandas as pd

from fdarobust.fit.fit import Fit
from fdarobust.storage import saving

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

from fdarobust.results.importance import ImportanceResults
from fdarobust.results.nonlinear import NonlinearResults
from fdarobust.results.service import ServiceResults
from fdarobust.results.survival import SurvivalResults
from fdarobust.results.term_effects import TermResults


class FunctionalLinearResults(
    TermResults, SurvivalResults, ImportanceResults, ServiceResults, NonlinearResults
):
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
    converged : bool
        Whether every loop of the fit settled.
    huber_threshold : float or None
        In the response's units.
    model : FunctionalLinearModel or None
        None after `load` or `adapt`.
    """

    def __init__(self, fit: Fit, model: Any = None) -> None:
        super().__init__(fit)
        outcome, self.model = fit.outcome, model
        self.method, self.nobs, self.converged = outcome.method, outcome.nobs, outcome.converged
        self.lam, self.phi, self.huber_threshold = outcome.lam, outcome.phi, outcome.huber_threshold

    @property
    def objective(self) -> float:
        """The group lasso's criterion at ``lam`` and ``phi``."""
        return self._of_lasso(self._fit.optimum).objective

    @property
    def duality_gap(self) -> float:
        """A proven bound on the relative distance of `objective` from the optimum."""
        return self._of_lasso(self._fit.optimum).duality_gap

    @property
    def n_iter(self) -> int:
        """The passes that the group lasso took."""
        return self._of_lasso(self._fit.optimum).n_iter

    def __repr__(self) -> str:
        return (
            f"<FunctionalLinearResults: {self.method}, {self.nobs} rows, selected {self.selected}>"
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit on one page.

        Parameters
        ----------
        alpha : float, default 0.05
            Significance level of the scalar coefficients' intervals.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_html``, ``as_latex`` or ``as_csv``.
        """
        from fdarobust.results.summary import summarise

        scalars = pd.concat([self.params, self.bse, self.pvalues, self.conf_int(alpha)], axis=1)
        return summarise(self._fit, scalars, alpha)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically, without pickle and without the training data.

        Parameters
        ----------
        path : str or path-like
        """
        saving.write([self._fit], path)
