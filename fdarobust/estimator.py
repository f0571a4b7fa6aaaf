"""The model as a scikit-learn regressor and classifier."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fdarobust._typing import Floats
from fdarobust.data.columns import as_series
from fdarobust.data.containers import (
    as_pandas,
    column_labels,
    dimension_of,
    is_default,
    is_scikit_fda,
    row_labels,
    with_rows_along,
)
from fdarobust.data.labels import are_positions, stem
from fdarobust.data.pairing import find_labels, refuse_other_order
from fdarobust.exceptions import DataError, OptionError
from fdarobust.families import get_family
from fdarobust.model import FunctionalLinearModel
from fdarobust.options import require_count
from fdarobust.terms.options import TermOptions, f


@dataclass(eq=False, repr=False)
class _FunctionalEstimator(BaseEstimator):  # type: ignore[misc]
    """Reads ``X``, and hands each parameter to the term, the model or the fit that takes it."""

    method: str = "robust"
    _: KW_ONLY
    curves: Mapping[str, int] | None = None
    weight_type: str | None = None
    n_basis: int | None = None
    deriv: int = 0
    grid: Sequence[float] | None = None
    within: Any = None
    scatter: str | None = None
    smooth: float | None = None
    rescale: bool = False
    extend: bool = False
    nonlinear: bool = False
    lam: Any = None
    phi: Any = None
    cv: Any = None
    criterion: str | None = None
    penalty: str | None = None
    standardize: bool = True
    seed: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, subjects: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or FData
        y : array_like
        sample_weight, subjects : array_like, optional
            The model's ``weights`` and ``subjects``. Rows pair by position, as in scikit-learn;
            row labels that say otherwise are an error.

        Returns
        -------
        self
        """
        self._row_dimension = dimension_of(y)
        X, y, sample_weight, subjects = _paired(
            X=X, y=y, sample_weight=sample_weight, subjects=subjects
        )
        self._columns = _columns_of(X)
        self._knows_grid = self._columns is not None or self.grid is not None or is_scikit_fda(X)
        if not is_scikit_fda(X):
            least = {"ensure_min_samples": 3, "ensure_min_features": 2}
            several = self.__sklearn_tags__().target_tags.multi_output
            X, y = validate_data(
                self, X, y, ensure_all_finite="allow-nan", multi_output=several, **least
            )
        curves, exog = self._split(X, self._columns)
        settings = self.get_params(deep=False)
        del settings["curves"]
        weight_type = settings.pop("weight_type")
        options = {x.name: settings.pop(x.name) for x in fields(TermOptions) if x.name in settings}
        response, family = self._response(y)
        settings.pop("family", None)
        if get_family(family).has_many_classes:
            del settings[
                "cv"
            ]  # scikit-learn's tools set it, and that model has no search to use it
        if get_family(family).has_baseline:
            raise OptionError(
                f"family={get_family(family).name!r} does not go with {type(self).__name__}, which "
                "takes no status. Use FunctionalLinearModel."
            )
        model = FunctionalLinearModel(
            response,
            {name: f(values, **options) for name, values in curves.items()},
            exog,
            family=family,
            weights=None if sample_weight is None else np.asarray(sample_weight),
            weight_type=None if sample_weight is None else weight_type,
            subjects=None if subjects is None else as_series(subjects, "subjects").array,
        )
        self.results_ = model.fit(**settings)
        return self

    def _response(self, y: Any) -> tuple[Any, Any]:
        """Return the model's response and its family."""
        raise NotImplementedError

    def _predict(self, X: Any, **options: Any) -> Floats:
        check_is_fitted(self, "results_")
        X = as_pandas(with_rows_along(X, self._row_dimension))
        labels, fitted = _columns_of(X), self._columns
        if labels is not None and fitted is not None and not labels.equals(fitted):
            X, labels = self._in_fitted_order(X, labels, fitted)
        if not is_scikit_fda(X):
            X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        # After a fit to a plain array, no labels could say which column is which.
        curves, exog = self._split(X, labels if self._knows_grid else None)
        covariates = None if exog is None else exog.to_numpy()
        return self.results_.predict(curves, covariates, **options).to_numpy(copy=True)

    def _in_fitted_order(self, X: Any, labels: pd.Index, fitted: pd.Index) -> tuple[Any, pd.Index]:
        places = find_labels(labels, fitted) if len(labels) == len(fitted) else None
        if places is not None:
            return X.iloc[:, places], fitted
        if is_default(labels) or (self.curves is None and _is_grid(fitted)):
            return X, labels  # the model itself reads these, or refuses them
        raise DataError(
            f"X has the columns {labels[:3].tolist()} ..., and the estimator was fitted on "
            f"{fitted[:3].tolist()} .... Give it the same columns."
        )

    def _split(self, X: Any, labels: pd.Index | None) -> tuple[dict[str, Any], pd.DataFrame | None]:
        if self.curves is not None and not (isinstance(self.curves, Mapping) and self.curves):
            raise OptionError(f"curves must map names to numbers of columns, not {self.curves!r}.")
        if is_scikit_fda(X):
            X = X.copy(sample_names=(None,) * len(X))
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
        curves = {}
        for name, (a, b) in zip(widths, itertools.pairwise(edges), strict=True):
            curves[name] = X[:, a:b]
            if labels is not None and _is_grid(labels[a:b]):
                curves[name] = pd.DataFrame(curves[name], columns=labels[a:b], copy=False)
        if edges[-1] == X.shape[1]:
            return curves, None
        others = [f"z{k + 1}" for k in range(X.shape[1] - edges[-1])]
        names = others if labels is None else labels[edges[-1] :].to_flat_index()
        return curves, pd.DataFrame(X[:, edges[-1] :], columns=names)


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionalRegressor(RegressorMixin, _FunctionalEstimator):  # type: ignore[misc]
    """`FunctionalLinearModel` for pipelines, grid searches and cross-validation.

    ``X`` is a matrix with a curve in each row, or a scikit-fda object. A table's column labels
    are the grid, unless most of them hold no number. ``y`` may have a column for each output.

    Parameters
    ----------
    method, nonlinear, lam, phi, cv, criterion, penalty, quantile, standardize, seed
        As for `FunctionalLinearModel.fit`.
    curves : mapping, optional
        For several curves side by side in a matrix: each one's name and number of columns, in
        order. Columns after the last curve are scalar covariates. For the coordinates of a
        scikit-fda object it only gives the names.
    family, weight_type
        As for `FunctionalLinearModel`.
    n_basis, deriv, grid, within, scatter, smooth, rescale, extend
        As for `f`, and the same for each curve.

    Attributes
    ----------
    results_ : FunctionalLinearResults
        For several outputs `SeveralResults`, in which they are named ``y1``, ``y2``, ...
    """

    family: Any = None
    quantile: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _response(self, y: Any) -> tuple[Any, Any]:
        y = np.asarray(y)
        self._is_column = y.shape[1:] == (1,)
        if y.ndim == 2 and not self._is_column:
            return {f"y{k + 1}": column for k, column in enumerate(y.T)}, self.family
        return y.ravel(), self.family

    def predict(self, X: Any) -> Floats:
        """Predict the response.

        Parameters
        ----------
        X : array_like or FData

        Returns
        -------
        ndarray
            With a column for each output, if ``y`` had columns.
        """
        predicted = self._predict(X)
        return predicted[:, None] if self._is_column else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the predictions."""
        return super().score(*_paired(X=X, y=y, sample_weight=sample_weight))


class FunctionalClassifier(ClassifierMixin, _FunctionalEstimator):  # type: ignore[misc]
    """The binomial or the multinomial model, as a scikit-learn classifier.

    It takes the data and the parameters of `FunctionalRegressor`, but for ``family`` and
    ``quantile``. More than two classes need the default ``method``, and make no use of ``cv``.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in sort order. Of two, the second is the event.
    results_ : FunctionalLinearResults or MultinomialResults
    """

    def _response(self, y: Any) -> tuple[Any, Any]:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise DataError("y has only one class, which leaves nothing to tell apart.")
        if len(self.classes_) == 2:
            return codes, "binomial"
        return pd.Categorical.from_codes(codes, self.classes_), "multinomial"

    def _by_class(self, X: Any, which: str, if_absent: float) -> Floats:
        """A class of which no row could be fitted gets ``if_absent``."""
        values = self._predict(X, which=which)
        table = np.full((len(values), len(self.classes_)), if_absent)
        table[:, pd.Index(self.classes_).get_indexer(self.results_.classes)] = values
        return table

    def decision_function(self, X: Any) -> Floats:
        """Of two classes the second one's log odds; of more, each one's against their mean."""
        check_is_fitted(self, "results_")
        if len(self.classes_) > 2:
            return self._by_class(X, "linear", -np.inf)
        return self._predict(X, which="linear")

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, with a row for each row of ``X``."""
        check_is_fitted(self, "results_")
        if len(self.classes_) > 2:
            return self._by_class(X, "mean", 0.0)
        event = self._predict(X)
        return np.column_stack([1 - event, event])

    def predict(self, X: Any) -> Any:
        """The likeliest class, for each row of ``X``."""
        odds = self.decision_function(X)
        for row in np.flatnonzero(np.isnan(odds.reshape(len(odds), -1)).any(axis=1)):
            raise DataError(
                f"Row {row} of X lacks a curve or a covariate, so it has no class. Drop or fill it."
            )
        return self.classes_[odds.argmax(axis=1) if odds.ndim == 2 else (odds > 0).astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        return super().score(*_paired(X=X, y=y, sample_weight=sample_weight))


def _paired(**given: Any) -> list[Any]:
    """Convert the variables to pandas, and check that their rows may be paired by position."""
    dimension = dimension_of(given["y"])
    given = {name: as_pandas(with_rows_along(each, dimension)) for name, each in given.items()}
    refuse_other_order({name: row_labels(values) for name, values in given.items()})
    return list(given.values())


def _columns_of(X: Any) -> pd.Index | None:
    if not isinstance(X, pd.DataFrame):
        return None
    return X.columns if X.columns.nlevels > 1 else column_labels(X.columns, "X")


def _is_grid(labels: pd.Index) -> bool:
    inner = column_labels(labels, "X")
    assert inner is not None
    return are_positions(inner) or 2 * sum(stem(label) is not None for label in inner) > len(inner)
