"""The results of a fit whose response is one of several classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from fdarobust._resources import one_blas_thread
from fdarobust.fit.joint import held_out_linear
from fdarobust.results.joint import JointResults
from fdarobust.results.joint_prediction import ClassPrediction
from fdarobust.results.joint_validation import ClassValidation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MultinomialResults(JointResults):
    """What `FunctionalLinearModel.fit` and `load` return for ``family="multinomial"``.

    Coefficients are effects on each class's log odds against the mean of all classes.

    Attributes
    ----------
    selected : list of str
        The curves kept, in formula order.
    nobs : int
        Rows that entered the fit, those set aside by it included.
    converged : bool
    model : FunctionalLinearModel or None
        None after `load`.
    """

    _prediction_class = ClassPrediction
    _validation_class = ClassValidation
    _kind = "family='multinomial'"

    @property
    def classes(self) -> pd.Index:
        """The labels, in sort order or in that of a categorical response."""
        return self._columns

    def plot_coef(self, names: str | Sequence[str] | None = None) -> Figure:
        """Plot coefficient functions, with a line for each class.

        Parameters
        ----------
        names : str or sequence of str, optional
            As for `coef_values`. By default the curves kept and any smooths.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_class_effects

        chosen = self._names_to_plot(names, [])
        return plot_class_effects(self._fit, {name: self.coef_values(name) for name in chosen})

    @one_blas_thread()
    def outlier_report(self) -> pd.DataFrame:
        """A verdict on each row. A label that is taken to be wrong is a ``"bad response"``.

        Returns
        -------
        DataFrame
            The columns of `FunctionalLinearResults.outlier_report`, with ``label``, its
            ``label_probability`` from the other rows, and the ``likeliest`` class by them.
        """
        fit = self._fit
        linear = held_out_linear(fit.require_joint_estimate())[fit.place]
        codes = fit.sample.y.astype(int)
        return self._verdicts().assign(
            label=pd.Categorical.from_codes(codes, self.classes),
            label_probability=special.softmax(linear, axis=1)[np.arange(len(codes)), codes],
            likeliest=pd.Categorical.from_codes(linear.argmax(axis=1), self.classes),
        )

    def plot_outliers(self) -> Figure:
        """Plot the rows among their classes, and the predictors' curves, naming the worst rows.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_label_outliers

        return plot_label_outliers(self._fit, self.outlier_report())
