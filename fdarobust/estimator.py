"""The model as a scikit-learn regressor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fdarobust._typing import Floats
from fdarobust.design.columns import is_scikit_fda
from fdarobust.design.labels import read_axis
from fdarobust.design.options import f
from fdarobust.exceptions import DataError, OptionError
from fdarobust.model import FunctionalLinearModel


class FunctionalRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`FunctionalLinearModel` for pipelines, grid searches and cross-validation.

    ``X`` is a matrix with a curve in each row, or a scikit-fda object. A DataFrame's column labels
    are the grid if they read as positions.

    Parameters
    ----------
    method, lam, phi, cv, criterion, penalty, quantile, standardize, seed
        As for `FunctionalLinearModel.fit`.
    curves : mapping, optional
        For several curves side by side in a matrix: each one's name and number of columns, in
        order. Columns after the last curve are scalar covariates.
    n_basis, deriv, grid
        As for `f`, and the same for each curve.

    Attributes
    ----------
    results_ : FunctionalLinearResults
    """

    def __init__(
        self,
        method: str = "robust",
        *,
        curves: Mapping[str, int] | None = None,
        n_basis: int | None = None,
        deriv: int = 0,
        grid: Sequence[float] | None = None,
        lam: Any = None,
        phi: Any = None,
        cv: Any = 5,
        criterion: str = "cv",
        penalty: str = "lasso",
        quantile: float | None = None,
        standardize: bool = True,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.curves = curves
        self.n_basis = n_basis
        self.deriv = deriv
        self.grid = grid
        self.lam = lam
        self.phi = phi
        self.cv = cv
        self.criterion = criterion
        self.penalty = penalty
        self.quantile = quantile
        self.standardize = standardize
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, subjects: Any = None
    ) -> FunctionalRegressor:
        """Fit the model.

        Parameters
        ----------
        X : array_like or FData
        y : array_like
        sample_weight, subjects : array_like, optional
            The model's ``weights`` and ``subjects``. Rows pair by position, as in scikit-learn.

        Returns
        -------
        FunctionalRegressor
        """
        labels = getattr(X, "columns", None)
        if not is_scikit_fda(X):
            X, y = validate_data(
                self,
                X,
                y,
                y_numeric=True,
                ensure_all_finite="allow-nan",
                ensure_min_samples=3,
                ensure_min_features=2,
            )
        self._labels = labels
        curves, exog = self._split(X)
        options = {"n_basis": self.n_basis, "deriv": self.deriv, "grid": self.grid}
        weights, subjects = (
            None if x is None else np.asarray(x) for x in (sample_weight, subjects)
        )
        terms = {name: f(values, **options) for name, values in curves.items()}
        model = FunctionalLinearModel(
            np.asarray(y), terms, exog, weights=weights, subjects=subjects
        )
        settings = self.get_params(deep=False)
        self.results_ = model.fit(
            **{k: v for k, v in settings.items() if k not in {"curves", *options}}
        )
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the response.

        Parameters
        ----------
        X : array_like or FData

        Returns
        -------
        ndarray
        """
        check_is_fitted(self, "results_")
        if not is_scikit_fda(X):
            labels = getattr(X, "columns", None)
            X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
            if (
                labels is not None
                and self._labels is not None
                and list(labels) != list(self._labels)
            ):
                raise DataError(
                    "The columns of X differ from those in fit. "
                    "Give them the same labels and order."
                )
        return self.results_.predict(*self._split(X)).to_numpy(copy=True)

    def _split(self, X: Any) -> tuple[dict[str, Any], pd.DataFrame | None]:
        if is_scikit_fda(X):
            parts = [X] if X.dim_codomain == 1 else list(X.coordinates)
            names = ["x"] if len(parts) == 1 else [f"x{k + 1}" for k in range(len(parts))]
            return dict(zip(self.curves or names, parts, strict=True)), None
        widths = dict(self.curves or {"x": X.shape[1]})
        edges = np.cumsum([0, *widths.values()])
        if edges[-1] > X.shape[1]:
            raise OptionError(f"curves= asks for {edges[-1]} columns, and X has {X.shape[1]}.")
        spans = zip(widths, edges, edges[1:], strict=False)
        curves = {name: self._labelled(X, slice(a, b)) for name, a, b in spans}
        covariates = pd.DataFrame(X[:, edges[-1] :]).rename(columns=lambda k: f"z{k + 1}")
        return curves, covariates

    def _labelled(self, X: Floats, columns: slice) -> Any:
        if self._labels is None:
            return X[:, columns]
        try:
            read_axis(self._labels[columns], "X")
        except DataError:
            return X[:, columns]
        return pd.DataFrame(X[:, columns], columns=self._labels[columns])
