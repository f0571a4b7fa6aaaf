"""The model as a scikit-learn regressor."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fdarobust._typing import Floats
from fdarobust.data.columns import is_scikit_fda
from fdarobust.data.labels import stem
from fdarobust.exceptions import OptionError
from fdarobust.fitting.options import require_count
from fdarobust.model import FunctionalLinearModel
from fdarobust.terms.options import f


class FunctionalRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`FunctionalLinearModel` for pipelines, grid searches and cross-validation.

    ``X`` is a matrix with a curve in each row, or a scikit-fda object. A DataFrame's column labels
    are the grid, unless most of them hold no number.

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
        curves, exog = self._split(X, labels)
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
        labels = getattr(X, "columns", None)
        if not is_scikit_fda(X):
            X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        curves, exog = self._split(X, labels)
        return self.results_.predict(curves, None if exog is None else exog.to_numpy()).to_numpy(
            copy=True
        )

    def _split(self, X: Any, labels: Any) -> tuple[dict[str, Any], pd.DataFrame | None]:
        if self.curves is not None and not (isinstance(self.curves, Mapping) and self.curves):
            raise OptionError(f"curves must map names to numbers of columns, not {self.curves!r}.")
        if is_scikit_fda(X):
            parts = [X] if X.dim_codomain == 1 else list(X.coordinates)
            names = self.curves or (
                ["x"] if len(parts) == 1 else [f"x{k + 1}" for k in range(len(parts))]
            )
            if len(names) != len(parts):
                raise OptionError(f"curves= names {len(names)} curves, and X has {len(parts)}.")
            return dict(zip(names, parts, strict=True)), None
        widths = dict(self.curves or {"x": X.shape[1]})
        for name, width in widths.items():
            require_count(f"curves[{name!r}]", width, 2)
        edges = np.cumsum([0, *widths.values()])
        if edges[-1] > X.shape[1]:
            raise OptionError(f"curves= asks for {edges[-1]} columns, and X has {X.shape[1]}.")
        table = pd.DataFrame(X, columns=labels, copy=False)
        parts = [table.iloc[:, a:b] for a, b in itertools.pairwise(edges)]
        curves = {
            name: part if labels is not None and _has_positions(part) else part.to_numpy()
            for name, part in zip(widths, parts, strict=True)
        }
        covariates = table.iloc[:, edges[-1] :]
        if labels is None:
            covariates = covariates.rename(columns=lambda k: f"z{k - edges[-1] + 1}")
        return curves, covariates


def _has_positions(frame: pd.DataFrame) -> bool:
    return 2 * sum(stem(label) is not None for label in frame.columns) > frame.shape[1]
