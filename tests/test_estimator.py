import calendar

import numpy as np
import pandas as pd
import pytest
import xarray
from helpers import FIXED, NM, assert_same_fit, spectra
from scipy.special import expit
from skfda import FDataGrid
from skfda.preprocessing.smoothing import BasisSmoother
from skfda.representation.basis import BSplineBasis
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fdarobust as fr
from fdarobust.exceptions import DataError

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


@parametrize_with_checks(
    [
        fr.FunctionalRegressor(),
        fr.FunctionalRegressor("classical", lam=0.1, phi=0.0),
        fr.FunctionalClassifier(),
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_matches_the_model(sample):
    z = np.arange(60.0) % 5
    regressor = fr.FunctionalRegressor(curves={"x1": 20, "x2": 20})
    X = np.column_stack([*sample.curves.values(), z])
    expected = fr.FunctionalLinearModel(sample.y, sample.curves, z).fit().fittedvalues
    np.testing.assert_allclose(regressor.fit(X, sample.y).predict(X), expected)
    assert regressor.results_.selected == ["x1"]


def test_labels_are_the_grid(sample):
    frame = pd.DataFrame(sample.curves["x1"], columns=[f"nm{k * k}" for k in range(20)])
    assert fr.FunctionalRegressor().fit(frame, sample.y).results_.coef_values("x").index[-1] == 361


def test_in_pipelines(sample):
    x = sample.curves["x1"]
    assert (
        cross_val_score(
            make_pipeline(StandardScaler(), fr.FunctionalRegressor()), x, sample.y, cv=3
        ).min()
        > 0.9
    )
    smoother = BasisSmoother(BSplineBasis((0, 50), n_basis=10), return_basis=True)
    search = GridSearchCV(
        make_pipeline(smoother, fr.FunctionalRegressor()),
        {"functionalregressor__deriv": [0, 2]},
        cv=3,
    )
    search.fit(FDataGrid(x, sample.grid), sample.y)
    assert search.best_params_ == {"functionalregressor__deriv": 0}
    assert search.best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_table_after_an_array():
    x, y = spectra()
    regressor = fr.FunctionalRegressor(**FIXED).fit(x.to_numpy(), y)
    for table in (x, x.add_prefix("nir_")):
        np.testing.assert_allclose(regressor.predict(table), regressor.results_.fittedvalues)


@pytest.mark.parametrize(
    "labels", [NM[:12], [f"t{k}" for k in range(12)], calendar.month_abbr[1:]], ids=type
)
@pytest.mark.parametrize("curves", [None, {"a": 8, "b": 3}])
def test_columns_go_by_their_labels(labels, curves):
    x, y = spectra(NM[::5])
    x = x.set_axis(labels, axis=1)
    regressor = fr.FunctionalRegressor(curves=curves, **FIXED).fit(x, y)
    for table in (x.iloc[:, ::-1], xarray.DataArray(x.iloc[:, ::-1])):
        np.testing.assert_allclose(regressor.predict(table), regressor.results_.fittedvalues)


def test_row_labels_must_not_contradict_positions():
    x, y = spectra()
    regressor = fr.FunctionalRegressor(**FIXED).fit(x, y.set_axis(y.index + 100))
    named = FDataGrid(x.to_numpy(), NM, sample_names=list(y.index.map(str)))
    for use in (
        lambda: regressor.score(x, y[::-1]),
        lambda: regressor.fit(x, y[::-1]),
        lambda: regressor.fit(named, y[::-1]),
        lambda: regressor.fit(x, y, sample_weight=y[::-1].abs()),
    ):
        with pytest.raises(DataError, match="same row labels in different places"):
            use()


def test_pre_treatments_and_relative_weights_reach_the_model():
    x, y = spectra()
    options, weights = {"scatter": "snv", "smooth": 40, "within": (1050, 1500)}, 1 + y.index % 3
    regressor = fr.FunctionalRegressor(weight_type="relative", **options, **FIXED)
    expected = fr.FunctionalLinearModel(y, fr.f(x, **options), weights=weights / 7).fit(**FIXED)
    assert_same_fit(regressor.fit(x, y, sample_weight=1000 * weights).results_, expected)


def test_the_classifier_is_the_binomial_model():
    x, y = spectra(n=120)
    labels = np.where(y + np.random.default_rng(1).logistic(size=120) > 6, "high", "low")
    classifier = fr.FunctionalClassifier().fit(x, labels)
    low = fr.FunctionalLinearModel(labels, x, family="binomial").fit().predict(x)
    np.testing.assert_allclose(classifier.predict_proba(x), np.column_stack([1 - low, low]))
    np.testing.assert_allclose(expit(classifier.decision_function(x)), low)
    assert np.mean(classifier.predict(x) == np.where(y > 6, "high", "low")) > 0.9


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("form", ["array", "FDataGrid"])
def test_a_grid_that_came_without_labels_is_matched_to_new_ones(form):
    x, y = spectra()
    if form == "array":
        regressor = fr.FunctionalRegressor(grid=NM[::-1], **FIXED).fit(x.to_numpy()[:, ::-1], y)
    else:
        regressor = fr.FunctionalRegressor(**FIXED).fit(FDataGrid(x.to_numpy(), NM), y)
    for table in (x, x.iloc[:, ::-1], x.add_prefix("nir_").sample(frac=1, axis=1, random_state=0)):
        np.testing.assert_allclose(regressor.predict(table), regressor.results_.fittedvalues)
    with pytest.raises(DataError, match="must cover the fitted domain"):
        regressor.predict(x.set_axis(NM + 300, axis=1))
