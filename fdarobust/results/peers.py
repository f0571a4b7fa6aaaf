"""Validating a scikit-learn estimator on the rows and folds of one of our fits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats, Ints
from fdarobust.design.mending import unmended
from fdarobust.design.predictors import NewRows, Predictors
from fdarobust.exceptions import OptionError
from fdarobust.fit.fit import Fit
from fdarobust.prediction.held_out import Split


def is_estimator(given: object) -> bool:
    methods = all(hasattr(given, name) for name in ("fit", "predict", "get_params"))
    return methods and not isinstance(given, type)


def cross_predict(estimator: Any, fit: Fit, splits: list[Split]) -> Floats:
    """A prediction for each row of the fit's sample; NaN for one that is in no fold."""
    columns = _columns(fit.sample.predictors)
    predicted = np.full(len(columns), np.nan)
    for train, test in splits:
        predicted[test] = _fit_and_predict(estimator, fit, train, columns[test])
    return predicted


def predict_test_set(estimator: Any, fit: Fit, rows: NewRows) -> Floats:
    predicted = np.full(len(rows.index), np.nan)
    everyone = np.arange(len(fit.sample.y))
    predicted[rows.complete] = _fit_and_predict(estimator, fit, everyone, _columns(rows.predictors))
    return predicted


def with_predictions(frame: pd.DataFrame, predicted: Floats) -> pd.DataFrame:
    """A validation's frame for other predictions, which have no intervals."""
    return frame[["observed", "weight"]].assign(predicted=predicted)


def _columns(predictors: Predictors) -> Floats:
    """The curves as measured, with any gaps filled, and then the covariates' columns."""
    curves = [
        unmended((values, predictors.filled.get(name)))[0]
        for name, values in predictors.curves.items()
    ]
    return np.hstack([*curves, predictors.scalars[:, 1:], *predictors.arguments.values()])


def _fit_and_predict(estimator: Any, fit: Fit, train: Ints, new: Floats) -> Floats:
    from sklearn.base import clone, is_classifier
    from sklearn.utils.validation import has_fit_parameter

    sample, train = fit.sample, train[fit.rulings[train] >= 0]
    name, options = type(estimator).__name__, {}
    if sample.follow_up is not None:
        raise OptionError(f"{name} cannot take the censored times of family='cox'. Leave it out.")
    if sample.predictors.offset.any():
        raise OptionError(f"{name} cannot take the model's offset or exposure. Leave it out.")
    if fit.layout.weight_type is not None:
        if not has_fit_parameter(estimator, "sample_weight"):
            raise OptionError(f"The model has weights, and {name} takes none. Leave it out.")
        options["sample_weight"] = sample.weights[train]
    gives_chances = is_classifier(estimator)
    if gives_chances and not (fit.assessment.is_zero_one and hasattr(estimator, "predict_proba")):
        raise OptionError(f"{name} is a classifier, so it needs two classes and predict_proba.")
    fitted = clone(estimator).fit(_columns(sample.predictors)[train], sample.y[train], **options)
    return fitted.predict_proba(new)[:, 1] if gives_chances else np.ravel(fitted.predict(new))
