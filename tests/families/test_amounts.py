"""The gamma and Tweedie families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import fdarobust as fr
from fdarobust.exceptions import DataError, OptionError
from fdarobust.families import Gamma, Tweedie
from fdarobust.solver import TweedieLoss

LOG = sm.families.links.Log()


def tweedie(rng, mean, dispersion, power):
    count = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * mean ** (power - 1)
    return rng.gamma(count * (2 - power) / (power - 1), scale)


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x, idle = rng.normal(size=(2, n, 20)).cumsum(axis=2) / 3
    z, days = rng.normal(size=n), rng.uniform(1, 3, n)
    mean = np.exp(0.7 * x.mean(axis=1) + 0.3 * z)
    responses = {"gamma": rng.gamma(3, mean / 3), "tweedie": tweedie(rng, mean, 1.2, 1.4)}
    return {"x": x, "idle": idle, "z": z, "days": days, "mean": mean, **responses}


TRAIN, TEST = draw(300, 0), draw(2000, 1)


def fit(family, right="f(x) + f(idle) + z", data=TRAIN, **settings):
    model = fr.FunctionalLinearModel.from_formula(f"{family} ~ {right}", data, family=family)
    return model.fit(**settings)


def test_the_gamma_law_is_scipys():
    y, mu = np.geomspace(0.01, 50, 9), np.linspace(0.5, 4, 9)
    ours, theirs = Gamma(0.4), stats.gamma(2.5, scale=0.4 * mu)
    np.testing.assert_allclose(ours.log_density(y, np.log(mu)), theirs.logpdf(y))
    np.testing.assert_allclose(ours.cdf(y, mu), theirs.cdf(y))
    np.testing.assert_allclose(ours.quantile(0.9, mu), theirs.ppf(0.9))


@pytest.mark.parametrize(("dispersion", "power"), [(1, 1.5), (0.5, 1.2), (0.01, 1.3), (0.3, 1.9)])
def test_the_tweedie_law_has_its_mass_mean_and_variance(dispersion, power):
    law, mu = Tweedie(dispersion, power), np.array(2.0)
    y = np.geomspace(1e-9, 80, 20001)
    density = np.exp(law.log_density(y, np.log(mu)))
    zero = np.exp(law.log_density(np.array(0.0), np.log(mu)))
    mass, mean, square = (integrate.simpson(density * y**k, x=y) for k in range(3))
    np.testing.assert_allclose([zero + mass, mean, square - 4], [1, 2, law.variance(mu)], 1e-5)
    below = zero + integrate.cumulative_simpson(density, x=y, initial=0)
    np.testing.assert_allclose(law.cdf(y[::50], mu), below[::50], atol=1e-5)
    assert law.cdf(law.quantile(0.9, mu), mu) == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9, 2.0])
def test_the_loss_meets_its_conjugate_at_its_slope(power):
    rng = np.random.default_rng(0)
    y = rng.lognormal(3, 2, 50) * (rng.random(50) > 0.3 * (power < 2))
    loss, resid, move = TweedieLoss(y, power), rng.normal(-3, 3, 50), rng.normal(size=50)
    slope = loss.linearize(resid, resid, resid)[0]
    np.testing.assert_allclose(loss.value(resid) + loss.conjugate(slope), slope * resid, atol=1e-7)
    rise = loss.value(resid + move) - loss.value(resid)
    np.testing.assert_allclose(loss.change(resid, move, resid), rise, atol=1e-9)


@pytest.mark.parametrize(
    ("response", "family"),
    [("gamma", sm.families.Gamma(LOG))]
    + [("tweedie", sm.families.Tweedie(var_power=power)) for power in (1.1, 1.5, 1.9)],
)
def test_without_curves_the_classical_fit_is_statsmodels_glm(response, family):
    data = pd.DataFrame({name: TRAIN[name] for name in (response, "z", "days")})
    formula = f"{response} ~ z + I(z**2)"
    glm = sm.GLM.from_formula(formula, data, family=family, exposure=data["days"]).fit(tol=1e-14)
    model = fr.FunctionalLinearModel.from_formula(formula, data, family=family, exposure="days")
    results = model.fit("classical")
    np.testing.assert_allclose(results.params, glm.params, atol=1e-6)
    np.testing.assert_allclose(results.fittedvalues, glm.fittedvalues, rtol=1e-6)
    assert results.rsquared == pytest.approx(1 - glm.deviance / glm.null_deviance)


@pytest.mark.parametrize("method", ["robust", "classical"])
@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_a_fit_finds_the_truth_and_keeps_it_in_a_file(family, method, tmp_path):
    results = fit(family, method=method)
    assert results.converged
    assert results.selected == ["x"] or (method == "classical" and "x" in results.selected)
    assert "bad response" not in set(results.outlier_report()["verdict"])
    assert results.curve_tests().loc["x", "pvalue"] < 1e-6
    results.save(tmp_path / "model.fdr")
    loaded = fr.load(tmp_path / "model.fdr")
    assert str(loaded.summary()) == str(results.summary())
    frame = loaded.get_prediction(TEST).summary_frame(alpha=0.2)
    assert np.std(np.log(frame["predicted"] / TEST["mean"])) < np.std(np.log(TEST["mean"])) / 2
    assert np.mean(TEST[family] > frame["obs_ci_upper"]) == pytest.approx(0.1, abs=0.03)
    assert results.plot_diagnostics().axes


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_amounts_in_the_wrong_unit_are_set_aside(family):
    slipped = (np.arange(300) < 30) & (TRAIN[family] > 0.05)
    results = fit(family, data=TRAIN | {family: TRAIN[family] * np.where(slipped, 1000, 1)})
    aside = results.robust_weights == 0
    assert aside[slipped].all()
    assert results.selected == ["x"]
    assert abs(np.mean(np.log(results.predict(TEST) / TEST["mean"]))) < 0.15


def test_extra_zeros_and_a_log_normal_tail_are_no_faults():
    rng = np.random.default_rng(2)
    skewed = TRAIN["mean"] * rng.lognormal(0, 1.2, 300)
    for family, y in ("tweedie", TRAIN["tweedie"] * (rng.random(300) > 0.4)), ("gamma", skewed):
        verdicts = fit(family, data=TRAIN | {family: y}).outlier_report()["verdict"]
        assert "bad response" not in set(verdicts)


def test_the_power_and_the_dispersion_are_estimated():
    family = fit("tweedie", "np.log(mean)", TEST, method="classical")._fit.outcome.family
    assert family.variance_power == pytest.approx(1.4, abs=0.03)
    assert family.dispersion == pytest.approx(1.2, rel=0.06)


@pytest.mark.parametrize("method", ["robust", "classical"])
@pytest.mark.parametrize(("family", "unit"), [("gamma", 1e-14), ("tweedie", 1e9)])
def test_the_units_of_the_response_do_not_matter(family, unit, method):
    usual = fit(family, "f(x, n_basis=6) + z", method=method)
    other = fit(
        family, "f(x, n_basis=6) + z", TRAIN | {family: TRAIN[family] * unit}, method=method
    )
    frames = [each.get_prediction(TEST).summary_frame() for each in (usual, other)]
    for column in "predicted", "obs_ci_upper", "mean_ci_lower":
        np.testing.assert_allclose(frames[1][column] / unit, frames[0][column], rtol=2e-3)
    np.testing.assert_allclose(other.bse, usual.bse, rtol=2e-3)


@pytest.mark.parametrize(
    ("family", "values", "message"),
    [
        ("gamma", TRAIN["tweedie"], "'cost' must be positive, but row .* has 0.0.*'tweedie'"),
        ("tweedie", TRAIN["z"], "'cost' must be 0 or more, but row"),
        ("tweedie", np.zeros(300), "'cost' is zero in every row"),
    ],
)
def test_a_response_outside_the_family_is_named(family, values, message):
    with pytest.raises(DataError, match=message):
        fr.FunctionalLinearModel.from_formula("cost ~ z", TRAIN | {"cost": values}, family=family)


@pytest.mark.parametrize("settings", [{"method": "lad"}, {"method": "huber"}, {"quantile": 0.5}])
def test_losses_of_additive_errors_are_refused(settings):
    with pytest.raises(OptionError, match="does not go with family='gamma'"):
        fit("gamma", **settings)
