"""The statsmodels attributes, against statsmodels and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import model
from scipy.signal import lfilter

import fdarobust as fr
from fdarobust.simulation import simulate

FIGURES = ("rsquared", "llf", "aic", "bic", "df_model", "df_resid")


def table(seed=0, n=120):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"z": rng.normal(5, 2, n), "g": np.arange(n) % 3, "id": np.arange(n) // 4})
    return data.assign(y=30 + 2 * data["z"] + rng.uniform(-6, 6, n)), rng


def assert_same(ours, theirs, names, rtol=1e-5):
    for name in names:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol, err_msg=name)


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_least_squares(method):
    data = table()[0]
    ours = model("y ~ z + C(g)", data).fit(method)
    theirs = smf.ols("y ~ z + C(g)", data).fit(cov_type="HC2")
    assert_same(ours, theirs, (*FIGURES, "params", "bse", "tvalues"))
    np.testing.assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-4)
    np.testing.assert_allclose(ours.pvalues, theirs.pvalues, atol=0.01)
    edge = ours.conf_int(ours.pvalues["C(g)[T.1]"]).loc["C(g)[T.1]"]
    assert edge.abs().min() < 1e-6


def test_a_mean_has_students_interval():
    data = table(n=8)[0]
    ours = model("y ~ 1", data).fit("classical").conf_int()
    np.testing.assert_allclose(ours, smf.ols("y ~ 1", data).fit().conf_int(), rtol=1e-6)


def test_weights():
    data, rng = table()
    counts, sizes = rng.integers(1, 4, 120), rng.uniform(0.5, 2, 120)
    ours = model("y ~ z", data, weights=counts).fit("classical")
    theirs = smf.ols("y ~ z", data.loc[data.index.repeat(counts)]).fit(cov_type="HC2")
    assert_same(ours, theirs, (*FIGURES, "bse"))
    ours = model("y ~ z", data, weights=sizes).fit("classical")
    assert_same(ours, smf.wls("y ~ z", data, weights=sizes).fit(cov_type="HC2"), (*FIGURES, "bse"))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_generalised_linear_models(family):
    data, rng = table(n=400)
    offset = rng.normal(0, 0.3, 400)
    linear = 0.3 * (data["z"] - 5) + offset
    is_count = family == "poisson"
    data["y"] = (
        rng.poisson(np.exp(1 + linear)) if is_count else 1 * (rng.logistic(size=400) < linear)
    )
    law = sm.families.Poisson() if is_count else sm.families.Binomial()
    ours = model("y ~ z", data, family=family, offset=offset).fit("classical")
    theirs = smf.glm("y ~ z", data, family=law, offset=offset).fit()
    assert_same(ours, theirs, ("llf", "aic", "df_model", "df_resid"))
    assert_same(ours, theirs, ["bse"], 0.1 if is_count else 1e-3)
    assert ours.bic == pytest.approx(theirs.bic_llf)
    assert ours.rsquared == pytest.approx(1 - theirs.deviance / theirs.null_deviance, rel=1e-4)


def test_mixed_model():
    data, rng = table(n=400)
    data["y"] += rng.uniform(-8, 8, 100)[data["id"]]
    ours = model("y ~ z + (1 | id)", data).fit()
    theirs = smf.mixedlm("y ~ z", data, groups="id").fit(reml=False)
    assert_same(ours, theirs, ("llf", "aic", "bic"), 1e-4)
    np.testing.assert_allclose(ours.bse, theirs.bse_fe, rtol=0.15)


def test_a_level_with_one_row_borrows_the_others_variance():
    data = table()[0].assign(g=np.arange(120) == 7)
    ours, theirs = model("y ~ g", data).fit("classical"), smf.ols("y ~ g", data).fit()
    assert_same(ours, theirs, ["bse"], 1e-3)


@pytest.mark.parametrize("method", ["robust", "classical", "huber", "lad"])
@pytest.mark.parametrize("trouble", ["noisy group", "subjects", "few subjects"])
def test_coverage(method, trouble):
    held = []
    for seed in range(40):
        rng, subject = np.random.default_rng(seed), None
        group, y = np.arange(160) < 24, rng.normal(size=160)
        if trouble == "noisy group":
            y *= 1 + 3 * group
        else:
            subject = np.arange(160) // (4 if trouble == "subjects" else 16)
            group, y = subject % 2 == 0, y + 2 * rng.normal(size=40)[subject]
        results = model("y ~ group", {"y": y, "group": group}, subjects=subject).fit(method)
        held.append(results.pvalues.iloc[1] > 0.05)
    assert np.mean(held) >= 0.85


def test_all_is_there_after_loading(tmp_path):
    sample = simulate(80, curves="rough")
    results = model(sample.formula + " + z", sample.data | {"z": np.arange(80) % 7}).fit()
    results.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert_same(loaded, results, (*FIGURES, "bse", "pvalues"), 0)
    pd.testing.assert_frame_equal(loaded.cov_params(), results.cov_params())
    assert results.df_model == pytest.approx(1 + results.selection_report()["edf"].sum())


def test_serial_correlation_is_reported_until_it_is_remedied():
    data, rng = table(n=400)
    drift = data.assign(y=data["y"] + 4 * lfilter([1], [1, -0.7], rng.normal(size=400)))

    def warns(frame, **options):
        return "serial correlation" in str(model("y ~ z", frame, **options).fit().summary())

    assert warns(drift)
    assert not warns(drift, subjects=np.arange(400) // 20)
    assert not warns(data)
    assert not warns(data.sort_values("y"))
