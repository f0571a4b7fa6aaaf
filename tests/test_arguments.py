"""An argument is obeyed or refused: never ignored, and never guessed from its default value."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import FIXED, NM, model, spectra
from sklearn.model_selection import KFold, LeaveOneOut

import fdarobust as fr
from fdarobust.exceptions import DataError, FormulaError, OptionError

X, Y = spectra(NM[::3], n=48)
RNG = np.random.default_rng(0)
DATA = X.add_prefix("x_").assign(y=Y, z=RNG.normal(size=48), days=RNG.uniform(1, 9, 48))
DATA["count"] = RNG.poisson(DATA["days"] * np.exp(DATA["z"] / 2) * RNG.gamma(2, 0.5, 48))
DATA["w"] = 1 + DATA.index % 3


@pytest.fixture(scope="module")
def results():
    return model("y ~ f(x) + z", DATA[:30], weights="w").fit(**FIXED)


@pytest.mark.parametrize("alpha", [0.05, 1.0, 5.0])
def test_a_familys_alpha_stays_fixed(alpha, tmp_path):
    family = sm.families.NegativeBinomial(alpha=alpha)
    expected = sm.GLM.from_formula("count ~ z", DATA, family=family, exposure=DATA["days"]).fit()
    classical = model("count ~ z", DATA, family=family, exposure="days").fit("classical")
    np.testing.assert_allclose(classical.params, expected.params, atol=1e-4)
    assert (classical.llf, classical.aic) == pytest.approx((expected.llf, expected.aic))
    default = model("count ~ f(x) + z", DATA, family=family, exposure="days").fit()
    default.save(tmp_path / "model")
    for each in (default, fr.load(tmp_path / "model")):
        assert each._fit.outcome.family.alpha == alpha
        assert "Fixed alpha" in str(each.summary())


@pytest.mark.parametrize("given", [{"cv": 5}, {"criterion": "cv"}, {"penalty": "lasso"}])
def test_a_search_option_asks_for_a_search_even_at_its_usual_value(given):
    built = fr.FunctionalLinearModel(Y, X)
    assert built.fit()._fit.outcome.criterion == "rule"
    assert built.fit(**given)._fit.outcome.criterion == "cv"
    assert fr.FunctionalRegressor().fit(X, Y).results_._fit.outcome.criterion == "rule"
    assert fr.FunctionalRegressor(**given).fit(X, Y).results_._fit.outcome.criterion == "cv"


def test_a_test_set_has_its_weights(results, tmp_path):
    test = DATA[30:].copy()
    test.loc[30, ["y", "w"]] = 1000, 0
    squares = (results.predict(test) - test["y"]) ** 2
    weighted = np.sqrt(np.average(squares, weights=test["w"]))
    results.save(tmp_path / "model")
    for each in (results, fr.load(tmp_path / "model")):
        assert (each.validate(test).rmse, each.validate(test).nobs) == pytest.approx((weighted, 17))
    bare = test.drop(columns="w")
    assert results.validate(bare, weights=test["w"][::-1]).rmse == pytest.approx(weighted)
    for plain in (results.validate(bare), results.validate(test, weights=1)):
        assert plain.rmse == pytest.approx(np.sqrt(squares.mean()))


def test_one_number_serves_all_rows():
    counts = model("count ~ z", DATA, family="poisson", exposure="days", offset=2).fit("classical")
    expected = np.exp(counts.params["Intercept"] + counts.params["z"] * DATA["z"])
    np.testing.assert_allclose(counts.predict(DATA, exposure=1, offset=0), expected)
    np.testing.assert_allclose(counts.predict(DATA, offset=2), counts.fittedvalues)


def test_options_on_new_curves():
    fitted = fr.FunctionalLinearModel(Y, fr.f(X, deriv=1, smooth=90)).fit(**FIXED)
    backwards = fr.f(X.to_numpy()[:, ::-1], grid=X.columns[::-1], deriv=1, smooth=90)
    np.testing.assert_allclose(fitted.predict(backwards), fitted.fittedvalues)
    for option in ({"deriv": 0}, {"scatter": "snv"}):
        with pytest.raises(OptionError, match="treated as the fitted ones were"):
            fitted.predict(fr.f(X, **option))


def test_a_fold_of_dropped_rows_is_skipped():
    data = DATA[:12].assign(y=Y.mask(Y.index == 3))
    fitted = model("y ~ z", data).fit("classical", cv=LeaveOneOut())
    complete = model("y ~ z", data.dropna()).fit("classical")
    pd.testing.assert_series_equal(
        fitted.validate(cv=LeaveOneOut()).predicted, complete.validate(cv=LeaveOneOut()).predicted
    )


@pytest.mark.parametrize(("formula", "low", "high"), [("e ~ 1", 0.5, 0.5), ("e ~ z", 0.75, 1)])
def test_leaving_one_out_does_not_rank_events_last(formula, low, high):
    data = DATA[:24].assign(e=DATA["z"] + 0.5 * np.sin(DATA.index) > 0.3)
    fitted = model(formula, data, family="binomial").fit("classical")
    assert low - 1e-12 <= fitted.validate(cv=LeaveOneOut()).auc <= high + 1e-12


REFUSED = {
    "cv= and seed= are for cross-validation": [
        lambda fit: fit.validate(DATA, cv=5),
        lambda fit: fit.validate(DATA, seed=0),
        lambda fit: fr.compare({"a": fit}, data=DATA, cv=5),
    ],
    "random_state": [lambda fit: fit.validate(cv=KFold(3, shuffle=True), seed=0)],
    "are for a test set": [lambda fit: fit.validate(weights="w")],
    "True or False": [
        lambda fit: fit.conf_band("x", simultaneous="no"),
        lambda fit: fr.compare({"a": fit}, validate="no"),
        lambda fit: fr.Control(progress="no"),
        lambda fit: fr.load("model", unverified="no"),
    ],
    "contradicts penalty_weight": [
        lambda fit: fr.f(X, select=False, penalty_weight=1),
        lambda fit: fr.f(X, select=True, penalty_weight=0),
    ],
    "how to read weights=": [lambda fit: model("y ~ z", DATA, weight_type="relative")],
    "add up to only 4.8": [lambda fit: model("y ~ z", DATA, weights=0.1, weight_type="frequency")],
    "look like proportions": [
        lambda fit: model("I(0.6 + 0.2 * (z > 0)) ~ days", DATA, family="binomial"),
        lambda fit: model("I(0.5 * (z > 0)) ~ days", DATA, family="binomial", weights="w"),
    ],
    "has 1\\. Give every variable one row": [
        lambda fit: model("y ~ z", DATA, subjects=True),
        lambda fit: model("y ~ z", DATA, weights=True),
        lambda fit: fit.validate(DATA, endog=3),
    ],
    "options in the formula": [lambda fit: model("y ~ f(x)", {"y": Y, "x": fr.f(X, deriv=1)})],
    "Put them in data": [lambda fit: model("y ~ z", DATA).fit().predict(DATA, exog=DATA[["z"]])],
    "Pass offset=": [lambda fit: model("count ~ z + offset(np.log(days))", DATA, family="poisson")],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_obeyed_is_refused(results, cause):
    for call in REFUSED[cause]:
        with pytest.raises((DataError, FormulaError, OptionError), match=cause):
            call(results)
