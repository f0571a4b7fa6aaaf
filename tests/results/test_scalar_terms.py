"""Wald tests, random effects, the mean's interval and the plots of terms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import model, spectra

import fdarobust as fr
from fdarobust.exceptions import DataError, NotAvailableError, OptionError
from fdarobust.simulation import simulate


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.uniform(20, 80, n), "z": rng.normal(size=n)})
    data = data.assign(arm=np.tile(list("abc"), n // 3), sex=rng.integers(0, 2, n))
    y = 0.01 * data["age"] + 0.3 * (data["arm"] == "b") + rng.uniform(-2, 2, n)
    return data.assign(y=y, id=[f"s{k}" for k in np.arange(n) // 4])


def both(formula):
    theirs = smf.ols(formula, table()).fit(cov_type="HC2", use_t=True)
    return model(formula, table()).fit(), theirs


@pytest.mark.parametrize(
    "hypothesis",
    ["arm[T.b] = arm[T.c]", "age = 0.02, arm[T.b]", np.eye(4)[1:], ([0, 1, -1, 0], 0.5)],
)
def test_contrasts_against_statsmodels(hypothesis):
    ours, theirs = both("y ~ arm + age")
    found, expected = ours.t_test(hypothesis), theirs.t_test(hypothesis)
    np.testing.assert_allclose(found.summary_frame(), expected.summary_frame(), 1e-2, 5e-3)
    assert "Test for Constraints" in str(found)
    for use_f in True, False:
        found = ours.wald_test(hypothesis, use_f=use_f)
        expected = theirs.wald_test(hypothesis, use_f=use_f, scalar=True)
        assert found.statistic == pytest.approx(expected.statistic, rel=1e-4)
        assert found.pvalue == pytest.approx(expected.pvalue, abs=5e-3)


@pytest.mark.parametrize("formula", ["y ~ arm * age", "y ~ arm:C(sex) + bs(age, df=4)"])
def test_whole_terms_against_statsmodels(formula):
    ours, theirs = (each.wald_test_terms(scalar=True).table for each in both(formula))
    assert ours.index.tolist() == theirs.index.tolist()
    columns = ["statistic", "df_constraint"]
    np.testing.assert_allclose(ours[columns], theirs[columns].astype(float), rtol=1e-4)


def test_one_coefficient_has_one_pvalue_and_repeats_add_nothing():
    results = both("y ~ arm + age")[0]
    np.testing.assert_allclose(results.t_test(np.eye(4)).pvalue, results.pvalues)
    assert results.wald_test("age, 2 * age").pvalue == pytest.approx(results.pvalues["age"])
    assert results.wald_test_terms(skip_single=True).table.index.tolist() == ["arm"]
    for bad in "weight = 0", np.ones(3):
        with pytest.raises(OptionError, match="Cannot read the hypothesis.*'age'"):
            results.t_test(bad)


def test_random_effects_against_statsmodels():
    data = table()
    data["y"] += np.random.default_rng(1).uniform(-3, 3, 60).repeat(4)
    ours = pd.DataFrame(model("y ~ age + (1 | id)", data).fit().random_effects)
    theirs = pd.DataFrame(smf.mixedlm("y ~ age", data, groups=data["id"]).fit().random_effects)
    pd.testing.assert_frame_equal(ours, theirs, check_like=True, atol=0.01, rtol=0)
    with pytest.raises(NotAvailableError, match="no random intercept"):
        _ = model("y ~ age", data).fit().random_effects


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_the_means_interval_is_that_of_least_squares(method):
    data, columns = table(30), ["mean_ci_lower", "mean_ci_upper"]
    ours = model("y ~ arm + age", data).fit(method).get_prediction(data).summary_frame(0.1)
    theirs = smf.ols("y ~ arm + age", data).fit().get_prediction(data).summary_frame(0.1)
    np.testing.assert_allclose(ours[columns], theirs[columns], atol=1e-4)


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_the_means_interval_holds_the_signal(method):
    held = []
    for seed in range(12):
        sample = simulate(300, 1, curves="rough", n_points=30, seed=seed)
        train = {name: values[:120] for name, values in sample.data.items()}
        frame = model(sample.formula, train).fit(method).get_prediction(sample.data).summary_frame()
        signal = sample.signal
        held.append((frame["mean_ci_lower"] < signal) & (signal < frame["mean_ci_upper"]))
    assert 0.9 < np.mean(held) < 0.995


def test_the_summary_and_the_table_of_terms_show_each_curves_test():
    sample = simulate(80, 2, curves="rough", n_points=30)
    results = model(sample.formula, sample.data).fit()
    pvalue = results.curve_tests().loc["x2", "pvalue"]
    row = next(line for line in str(results.summary()).splitlines() if line.startswith("x2"))
    assert f"{pvalue:.3f}" in row
    assert results.wald_test_terms().table.loc["f(x2)", "pvalue"] == pvalue


def test_the_effects_of_terms_and_their_plot(tmp_path):
    fitted = model("y ~ arm + np.log(age) + z:sex", table()).fit()
    fitted.save(tmp_path / "model")
    for results in fitted, fr.load(tmp_path / "model"):
        arms, ages = results.term_effect("arm"), results.term_effect("np.log(age)")
        assert (arms.loc["a"] == 0).all()
        np.testing.assert_allclose(arms.loc["b"].iloc[1:], results.conf_int().loc["arm[T.b]"])
        slopes = np.diff(ages["estimate"]) / np.diff(np.log(ages.index))
        np.testing.assert_allclose(slopes, results.params["np.log(age)"])
        titles = [axes.get_title() for axes in results.plot_terms().axes]
        assert titles == ["arm", "np.log(age)", "z:sex"]
    with pytest.raises(OptionError, match="no scalar term 'arms'. Did you mean 'arm'"):
        fitted.plot_terms("arms")


@pytest.mark.parametrize("term", ["cr(age, df=4)", "cc(age, df=4)"])
def test_an_uncentred_spline_gets_a_remedy_that_works(term):
    remedy = term[:-1] + ", constraints='center')"
    with pytest.raises(DataError, match="add up to the intercept") as error:
        model(f"y ~ {term}", table())
    assert remedy in str(error.value)
    assert len(model(f"y ~ {remedy}", table()).fit().params) == 5


def test_filled_values_are_drawn_apart_from_the_observed():
    x, y = spectra()
    x.iloc[3, 10:20] = np.nan
    axes = model("y ~ f(x)", {"y": y, "x": x}).fit().plot_outliers().axes[0]
    assert " filled in (1)" in [text.get_text() for text in axes.get_legend().get_texts()]
    *observed, filled = (
        np.concatenate([path.vertices[:, 1] for path in each.get_paths()])
        for each in axes.collections
    )
    assert np.isnan(np.concatenate(observed)).sum() == 10
    assert np.isfinite(filled).sum() == 12
