"""Cox models, against statsmodels' PHReg, figures from R's survival, and a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fdarobust as fr
from fdarobust.exceptions import (
    ConvergenceWarning,
    DataError,
    ExtrapolationWarning,
    NotAvailableError,
    OptionError,
)
from fdarobust.families.risk_sets import FollowUp
from fdarobust.inference.concordance import concordance


def censored(rng, log_ratio, scale=1.0):
    """Times whose cumulative hazard is ``(t / scale)**2 * exp(log_ratio)``, and their status."""
    failure = scale * np.sqrt(rng.exponential(size=len(log_ratio)) / np.exp(log_ratio))
    censoring = rng.exponential(2, len(log_ratio))
    return {"time": np.minimum(failure, censoring), "event": 1 * (failure <= censoring)}


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x, idle = rng.normal(size=(2, n, 20)).cumsum(axis=2) / 3
    age, arm, site = rng.normal(60, 10, n), rng.integers(0, 2, n), rng.choice(list("abc"), n)
    truth = x.mean(axis=1) + 0.04 * (age - 60) - 0.5 * (arm - 0.5)
    data = {"x": x, "idle": idle, "age": age, "arm": arm, "site": site, "truth": truth}
    return data | censored(rng, truth)


def patients():
    """Tied times and three sites, by arithmetic that R repeats exactly."""
    k = np.arange(1, 121)
    age, arm = 40 + (k * 37) % 41, (k * 7) % 3 % 2
    time = np.ceil((1 + (k * 53) % 47) * (100 - age) / 100 / (1 + arm * (k % 2)))
    columns = {"age": age, "arm": arm, "site": k % 4, "event": 1 * (k % 5 > 0), "time": time}
    return pd.DataFrame(columns | {"weight": 0.5 + (k * 11) % 7 / 4, "shift": (k % 9) / 10})


TRAIN, TEST, PATIENTS = draw(300, 0), draw(1500, 1), patients()


def model(right="f(x) + f(idle) + age + arm", data=TRAIN, **options):
    options = {"family": "cox", "status": "event"} | options
    return fr.FunctionalLinearModel.from_formula(f"time ~ {right}", data, **options)


@pytest.fixture(scope="module")
def default():
    return model().fit()


@pytest.mark.parametrize("options", [{}, {"strata": "site"}, {"offset": "shift"}])
def test_without_curves_the_classical_fit_is_phreg_with_efrons_ties(options):
    data, given = PATIENTS, {name: PATIENTS[each].to_numpy() for name, each in options.items()}
    expected = sm.PHReg(data.time, data[["age", "arm"]], data.event, ties="efron", **given).fit()
    results = model("age + arm", data, **options).fit("classical")
    assert results.params.index.tolist() == ["age", "arm"]
    np.testing.assert_allclose(results.params, expected.params, atol=1e-7)
    np.testing.assert_allclose(results.cov_params(), expected.cov_params(), rtol=1e-5)
    np.testing.assert_allclose(results.pvalues, expected.pvalues, atol=1e-6)
    np.testing.assert_allclose(
        results.hazard_ratios()["upper"], np.exp(expected.conf_int()[:, 1]), 1e-6
    )
    assert results.llf == pytest.approx(expected.llf, abs=1e-8)
    assert results.aic == pytest.approx(4 - 2 * expected.llf)
    wald = expected.params @ np.linalg.solve(expected.cov_params(), expected.params)
    assert results.wald_test(np.eye(2), use_f=False).statistic == pytest.approx(wald, rel=1e-5)
    # The interval of a hazard ratio is that of the row's difference from the average row.
    centred = (data[["age", "arm"]] - data[["age", "arm"]].mean()).to_numpy()
    frame = results.get_prediction(data, which="linear").summary_frame()
    sd = np.sqrt(np.vecdot(centred @ expected.cov_params(), centred))
    np.testing.assert_allclose(frame["mean_ci_upper"] - frame["predicted"], 1.959964 * sd, 1e-4)
    ratios = np.exp(centred @ expected.params + given.get("offset", 0))
    np.testing.assert_allclose(results.predict(), ratios, rtol=1e-6)


def test_strong_effects_and_matched_pairs_settle():
    rng = np.random.default_rng(0)
    z = rng.normal(size=200)
    for size, strata in (4.0, None), (1.0, np.arange(200) // 2):
        data = {"z": z} | censored(rng, size * z)
        expected = sm.PHReg(data["time"], z, data["event"], strata=strata, ties="efron").fit()
        results = model("z", data, strata=strata).fit("classical")
        np.testing.assert_allclose(results.params, expected.params, atol=1e-6)


def test_figures_agree_with_rs_survival_package():
    """coxph(Surv(time, event) ~ age + arm + strata(site)), with cox.zph(transform="rank")."""
    results = model("age + arm", PATIENTS, strata="site").fit("classical")
    np.testing.assert_allclose(
        results.proportional_hazards_test()["statistic"], [2.1326679, 0.0097144], 1e-4
    )
    np.testing.assert_allclose(results.resid[:3], [0.9047505, 0.8060481, 0.3147311], atol=1e-5)
    assert results.validate(PATIENTS).concordance == pytest.approx(0.6721783, abs=1e-6)
    assert results.validate(PATIENTS).slope == pytest.approx(1)
    curve = results.survival_function(PATIENTS[:1], [0, 3, 8, 15])
    np.testing.assert_allclose(curve.iloc[0], [1, 0.8182997, 0.1069096, 0.0064355], atol=1e-5)
    weighted = model("age + arm", PATIENTS, weights="weight").fit("classical")
    np.testing.assert_allclose(weighted.params, [0.0541188, 0.6188767], atol=1e-6)


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_frequencies_are_repeated_rows_and_only_the_order_of_times_matters(method):
    repeats = 1 + np.arange(120) % 3
    repeated = PATIENTS.loc[PATIENTS.index.repeat(repeats)].sample(frac=1, random_state=0)
    expected = model("age + arm", repeated.assign(time=repeated.time**3)).fit(method)
    results = model("age + arm", PATIENTS, weights=repeats).fit(method)
    np.testing.assert_allclose(results.params, expected.params, atol=1e-4)
    if method == "classical":
        theirs = sm.PHReg(repeated.time, repeated[["age", "arm"]], repeated.event, ties="efron")
        np.testing.assert_allclose(results.params, theirs.fit().params, atol=1e-7)


@pytest.mark.parametrize("role", ["replicates", "subjects"])
def test_a_patient_with_several_rows_counts_once(role):
    rows = PATIENTS.loc[PATIENTS.index.repeat(1 + np.arange(120) % 3)].reset_index()
    once = model("age + arm", PATIENTS).fit("classical")
    results = model("age + arm", rows, **{role: "index"}).fit("classical")
    np.testing.assert_allclose(results.params, once.params, atol=1e-7)
    assert results.llf == pytest.approx(once.llf)
    assert results._fit.hazards.n_events == PATIENTS["event"].sum()


def test_a_shared_frailty_is_estimated():
    rng, clinics = np.random.default_rng(0), np.arange(1500) // 10
    data = TEST | censored(rng, TEST["truth"] + 0.8 * rng.normal(size=150)[clinics])
    results = model("f(x) + age + arm", data, subjects=clinics).fit()
    assert results._fit.subjects.variance == pytest.approx(0.64, rel=0.3)
    assert results.params["age"] == pytest.approx(0.04, abs=0.01)


def test_concordance_counts_every_comparable_pair():
    rng = np.random.default_rng(0)
    times, strata, status, risks = (rng.integers(0, k, 90) for k in (12, 3, 2, 20))
    weights = rng.random(90)
    outlasts = (times > times[:, None]) | ((times == times[:, None]) & (status == 0))
    pairs = np.outer(weights * status, weights) * outlasts * (strata == strata[:, None])
    expected = np.sum(pairs * (1 + np.sign(risks[:, None] - risks)) / 2) / pairs.sum()
    found = concordance(FollowUp(times, strata, np.ones(90)), status, weights, risks)
    assert found == pytest.approx(expected)


def test_the_default_finds_the_curve_and_the_survival(default):
    assert default.selected == ["x"]
    assert default.converged
    assert default.curve_tests().loc["x", "pvalue"] < 1e-6
    assert np.std(default.predict(TEST, which="linear") - TEST["truth"]) < 0.25
    curves = default.survival_function(TEST, [0, 0.5, 1.0])
    truth = np.exp(-np.outer(np.exp(TEST["truth"]), [0, 0.25, 1]))
    assert np.abs(curves - truth).mean().max() < 0.06
    assert (curves[0] == 1).all()
    tested, crossed = default.validate(TEST), default.validate(cv=3)
    assert tested.slope == pytest.approx(1, abs=0.15)
    assert crossed.concordance == pytest.approx(tested.concordance, abs=0.04)
    assert "Concordance" in str(crossed.summary())
    assert crossed.plot().axes
    with pytest.raises(NotAvailableError, match="concordance and slope"):
        _ = tested.rmse
    text = str(default.summary())
    assert "Hazard ratio" in text
    assert "Intercept" not in text
    assert "in doubt" not in text


def test_bad_curves_are_resisted():
    x = TRAIN["x"].copy()
    x[:30] *= 8
    results = model(data=TRAIN | {"x": x}).fit()
    assert results.selected == ["x"]
    assert np.std(results.predict(TEST, which="linear") - TEST["truth"]) < 0.3


def test_a_long_survivor_and_an_early_death_are_no_faults():
    time, event = TRAIN["time"].copy(), TRAIN["event"].copy()
    rows = np.argsort(TRAIN["truth"])[[-30, 30]]
    time[rows], event[rows] = [1000, 1e-6], [0, 1]
    results = model(data=TRAIN | {"time": time, "event": event}).fit()
    assert (results.robust_weights[rows] == 1).all()
    assert "bad response" not in set(results.outlier_report()["verdict"])


def test_the_summary_doubts_hazards_that_cross():
    rng = np.random.default_rng(0)
    time = np.where(TRAIN["arm"], rng.weibull(0.6, 300), rng.weibull(2.5, 300))
    results = model("age + arm", TRAIN | {"time": time}, status=1).fit()
    assert "in doubt: over time, the effect of arm" in " ".join(str(results.summary()).split())
    assert "in doubt" not in str(
        model("age", TRAIN | {"time": time}, status=1, strata="arm").fit().summary()
    )


@pytest.mark.parametrize(
    ("right", "options", "settings"),
    [
        ("f(x) + f(idle) + s(age) + C(arm)", {"strata": "site"}, {}),
        ("f(x, n_basis=6) + age", {}, {"method": "classical", "cv": 3}),
        ("f(x, repair=True)", {}, {}),
        ("f(x, regions=True) + age", {"subjects": np.arange(300) // 2}, {}),
    ],
)
def test_a_saved_model_gives_the_same_and_holds_no_time(right, options, settings, tmp_path):
    results = model(right, **options).fit(**settings)
    results.save(tmp_path / "model.fdr")
    loaded = fr.load(tmp_path / "model.fdr")
    assert loaded.selected == ["x"]
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.survival_function(TRAIN), results.survival_function())
    assert loaded.validate(TEST).concordance > 0.68
    assert not np.isclose(loaded._fit.hazards.grid[:, None], TRAIN["time"], rtol=1e-7, atol=0).any()
    band = loaded.conf_band("x")
    assert (band["upper"] > band["lower"]).any()
    for plot in loaded.plot_coef, results.plot_diagnostics, results.plot_outliers:
        assert plot().axes
    assert loaded.plot_survival(TRAIN).axes
    results.report(tmp_path / "report.html", TEST)


def test_a_nonlinear_effect_is_found():
    rng = np.random.default_rng(0)
    train, test = (1.2 * each["x"].mean(axis=1) ** 2 for each in (TRAIN, TEST))
    results = model("f(x)", TRAIN | censored(rng, train)).fit(nonlinear=True)
    assert results.nonlinear_curves == ["x"]
    assert results.validate(TEST | censored(rng, test)).concordance > 0.64
    assert np.corrcoef(results.predict(TEST, which="linear"), test)[0, 1] > 0.85


def test_exported_weights_and_compare_serve_a_cox_model(default):
    weights = default.export_weights()
    scalars = np.column_stack([TEST["age"], TEST["arm"]]) @ weights.covariates
    linear = weights.intercept + TEST["x"] @ weights.weights["x"] + scalars
    np.testing.assert_allclose(linear, default.predict(TEST, which="linear"), atol=1e-8)
    nothing = model("1").fit()
    table = fr.compare({"nothing": nothing, "all": default}, data=TEST).loc["validation"]
    assert table.loc["rank"].tolist() == [2, 1]
    assert table.loc["Concordance", "nothing"] == 0.5
    assert "Events" in str(nothing.summary())


@pytest.mark.parametrize("pair", [(False, True), ("censored", "relapse"), ("Alive", "Dead ")])
def test_a_status_may_be_typed_in_words(pair):
    status = np.array(pair)[PATIENTS["event"]]
    found = model("age", PATIENTS, status=status).fit("classical").params
    pd.testing.assert_series_equal(found, model("age", PATIENTS).fit("classical").params)


@pytest.mark.parametrize(
    ("changes", "options", "error", "message"),
    [
        ({"time": PATIENTS.time - 1}, {}, DataError, "'time' must be a positive time, but row"),
        ({"event": PATIENTS.event + 1}, {}, DataError, r"status 'event' must be 1.*\[2, 1\]"),
        ({"event": PATIENTS.site}, {}, DataError, "status 'event' must be 1 for an event"),
        ({"event": ["a", "b"] * 60}, {}, DataError, "status 'event'.*Say which is the event"),
        ({"event": 0}, {}, DataError, "'event' has no events"),
        ({}, {"status": None}, OptionError, "needs status="),
        ({}, {"family": "gamma"}, OptionError, "status= is for a time to an event"),
        ({}, {"exposure": "weight"}, OptionError, "exposure= is for counts"),
        ({}, {"strata": "arm"}, DataError, "strata account for the scalar column arm"),
        ({}, {"strata": np.arange(120)}, DataError, "nothing to compare"),
    ],
)
def test_bad_input_is_named(changes, options, error, message):
    with pytest.raises(error, match=message):
        model("age + arm", PATIENTS.assign(**changes), **options)


def test_what_cannot_be_answered_is_refused():
    stratified = model("age", PATIENTS, strata="site")
    for settings in {"method": "lad"}, {"quantile": 0.5}:
        with pytest.raises(OptionError, match="does not go with family='cox'"):
            stratified.fit(**settings)
    with pytest.raises(OptionError, match="'cox' does not go with FunctionalRegressor"):
        fr.FunctionalRegressor(family="cox").fit(TRAIN["x"], TRAIN["time"])
    with pytest.raises(OptionError, match="'cox' does not go with several responses"):
        fr.FunctionalLinearModel.from_formula("time + age ~ arm", PATIENTS, family="cox", status=1)
    results = stratified.fit()
    with pytest.raises(DataError, match="stratum 9 was not in the training data"):
        results.survival_function(PATIENTS.assign(site=9))
    with pytest.raises(DataError, match="Pass strata="):
        results.survival_function(PATIENTS[["age"]])
    with pytest.warns(ExtrapolationWarning, match="survival at 500 is unknown"):
        results.survival_function(PATIENTS, 500)
    with pytest.raises(NotAvailableError, match="family='cox'"):
        model("age", PATIENTS, family=None, status=None).fit().survival_function()
    with pytest.warns(ConvergenceWarning):
        model("I(-time)", PATIENTS.assign(time=np.arange(1, 121))).fit("classical")
