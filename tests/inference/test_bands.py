import numpy as np
import pandas as pd
import pytest
from helpers import NM, model, spectra

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError, OptionError
from fdarobust.inference import bands
from fdarobust.inference.mixture import Component
from fdarobust.simulation import simulate

ROUGH = {"curves": "rough", "noise": 1.0}


def holds(band, truth):
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def width(band):
    return np.mean(band["upper"] - band["lower"])


@pytest.mark.parametrize(
    "case", ["clean", "response", "gain", "lad", "binomial", "poisson", "subjects", "nonlinear"]
)
def test_coverage_and_width(case):
    found, scores = [], []
    for seed in range(10 if case == "nonlinear" else 20):
        damage = case if case in ("response", "gain") else ()
        sample = simulate(200, 1, **ROUGH, damage=damage, seed=seed)
        data, beta, rng, options = sample.data, sample.betas["x1"], np.random.default_rng(seed), {}
        linear = sample.signal / 10
        if case == "binomial":
            data["y"], beta = 1 * (rng.logistic(size=200) < 2 * linear), beta / 5
        if case == "poisson":
            data["y"], beta = rng.poisson(np.exp(1 + linear)), beta / 10
        if case in ("binomial", "poisson"):
            options = {"family": case}
        if case == "subjects":
            options = {"subjects": np.arange(200) // 4}
            data["y"] = sample.y + 2 * rng.normal(size=50).repeat(4)
        if case == "nonlinear":
            data["y"], beta = sample.y + 5 * linear**2, beta * (1 + linear.mean())
        results = model(sample.formula, data, **options).fit(
            "lad" if case == "lad" else "robust", nonlinear=case == "nonlinear"
        )
        band, wide = results.conf_band("x1"), results.conf_band("x1", simultaneous=True)
        assert (wide["upper"] > band["upper"]).all()
        for part in np.array_split(np.arange(len(beta)), 3):
            region = results.region_effect("x1", *sample.grid[part[[0, -1]]])
            miss = region["estimate"] - np.trapezoid(beta[part], sample.grid[part])
            scores.append(2 * 1.96 * miss / width(region))
        error = np.sqrt(np.mean((band["estimate"] - beta) ** 2))
        found.append([holds(band, beta), holds(wide, beta) == 1, width(band), error])
    pointwise, simultaneous, wideness, error = np.mean(found, axis=0)
    assert pointwise >= 0.92
    assert simultaneous >= 0.9
    # Misses over their standard errors have a spread of 1 at 95% coverage, and of 1.7 at 75%.
    assert np.sqrt(np.mean(np.square(scores))) < 1.25
    assert wideness < 2.2 * 2 * 1.96 * error


def test_band_does_not_pretend_where_the_curves_are_silent():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 60)
    curves = rng.normal(size=(300, 2)) @ np.array([np.ones(60), np.cos(np.pi * grid)])
    beta = 1 + np.cos(4 * np.pi * grid)
    y = np.trapezoid(curves * beta, grid) + rng.normal(0, 0.05, 300)
    results = fr.FunctionalLinearModel(y, curves).fit()
    assert holds(results.conf_band("x"), beta) == 1
    whole = results.region_effect("x")
    assert abs(whole["estimate"] - 1) < width(whole) < 0.02


def test_fine_modes_are_stored_apart_at_no_cost_in_accuracy(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 400)) + rng.normal(size=(150, 400)).cumsum(axis=1) / 5
    y = x[:, 100] - x[:, 103] + x[:, 250] + rng.normal(0, 0.3, 150)
    brief = fr.FunctionalLinearModel(y, x).fit()
    assert brief._fit.uncertainty.roots[0].size <= 128**2
    monkeypatch.setattr(bands, "JOINT_MODES", 400)
    whole = fr.FunctionalLinearModel(y, x).fit()
    assert width(brief.conf_band("x")) == pytest.approx(width(whole.conf_band("x")), rel=0.02)
    ours, exact = (width(each.region_effect("x", 0.2, 0.4)) for each in (brief, whole))
    assert ours == pytest.approx(exact, rel=0.1)


def test_the_kernels_mean_gradient():
    sample = simulate(120, 1, **ROUGH)
    data = sample.data | {"y": sample.y + sample.signal**2 / 10}
    fit = model(sample.formula, data).fit(nonlinear=True)._fit
    matrix = bands._mean_gradient_maps(fit.estimate)[0][len(fit.curves)]
    expected = fit.sensitivity.means[0] - fit.outcome.coefficients.blocks[0]
    np.testing.assert_allclose(matrix @ fit.outcome.coefficients.blocks[-1], expected, atol=1e-8)


@pytest.mark.parametrize("scatter", ["snv", "msc", "detrend"])
def test_what_scatter_correction_removes_is_not_in_the_band(scatter):
    x, y = spectra(n=100)
    results = model(f"y ~ f(x, scatter='{scatter}')", {"y": y, "x": x}).fit()
    whole, part = results.region_effect("x"), results.region_effect("x", 1050, 1150)
    assert whole.abs().max() < 1e-6 * width(part)
    beta = results.coef_values("x")
    assert abs(beta.mean()) < beta.std()


def test_stretches_add_up_and_are_checked():
    x, y = spectra()
    idle = 0 * x
    results = model("y ~ f(x) + f(idle)", {"y": y, "x": x, "idle": idle}).fit()
    whole = results.region_effect("x")["estimate"]
    assert whole == pytest.approx(
        (results.predict({"x": x + 1e-3, "idle": idle}) - results.fittedvalues).mean() * 1e3
    )
    parts = results.region_effect("x", end=1234.5), results.region_effect("x", NM[-1], 1234.5)
    assert sum(each["estimate"] for each in parts) == pytest.approx(whole)
    with pytest.raises(OptionError, match="start=0.5 is not on the grid.*1000.0 to 1590.0"):
        results.region_effect("x", 0.5)
    with pytest.raises(OptionError, match="nothing of 'x'"):
        results.region_effect("x", 1100, 1100)
    for method in results.region_effect, results.conf_band:
        with pytest.raises(NotAvailableError, match="'idle' was dropped.*conditional"):
            method("idle")


def test_stretches_of_dates_and_round_the_clock():
    sample = simulate(100, 1, n_points=24, **ROUGH)
    x, days = sample.curves["x1"], pd.date_range("2020-03-01", periods=24)
    dated = model("y ~ f(x)", {"y": sample.y, "x": pd.DataFrame(x, columns=days)}).fit()
    expected = np.trapezoid(dated.coef_values("x")["2020-03-05":"2020-03-10"])
    assert dated.region_effect("x", "2020-03-05", days[9])["estimate"] == pytest.approx(expected)
    data = {"y": sample.y, "x": pd.DataFrame(x, columns=np.arange(24.0))}
    daily = model("y ~ f(x, periodic=24)", data).fit()
    night = np.trapezoid(daily.coef_values("x").iloc[np.r_[22, 23, 0:7]])
    assert daily.region_effect("x", 22, 6)["estimate"] == pytest.approx(night)


@pytest.mark.parametrize("formula", ["y ~ f(x2, select=False)", "y ~ f(x1) + f(x2, select=False)"])
def test_no_sign_of_an_effect_is_no_proof_of_none(formula):
    ratios = []
    for seed in range(8):
        sample = simulate(150, **ROUGH, seed=seed)
        y = sample.y if "x1" in formula else sample.y - sample.signal
        ours = model(formula, sample.data | {"y": y}).fit().region_effect("x2")
        known = 2 * 1.96 / np.sqrt(150) / sample.curves["x2"].mean(axis=1).std()
        ratios.append(width(ours) / known)
    assert 0.8 < min(ratios) < max(ratios) < 1.6


def test_the_level_and_tilt_of_a_forced_curve_are_not_shrunk():
    found = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(100, 1)) + rng.normal(size=(100, 30)).cumsum(axis=1) / 10
        y = 0.2 * x.mean(axis=1) + rng.normal(size=100)
        ours = model("y ~ f(x, select=False)", {"y": y, "x": x}).fit().region_effect("x")
        found.append([ours["estimate"], np.polyfit(x.mean(axis=1), y, 1)[0]])
    ours, least_squares = np.transpose(found)
    assert ours.mean() == pytest.approx(least_squares.mean(), rel=0.07)


@pytest.mark.parametrize(
    "term", ["f(x, select=False, scatter='snv')", "f(x, select=False) + level"]
)
def test_a_level_that_cannot_be_estimated_is_not_freed(term):
    x, y = spectra(n=80)
    level = np.trapezoid(x, axis=1)
    results = model(f"y ~ {term}", {"y": y, "x": x, "level": level}).fit()
    assert results._fit.estimate.problem.n_free.tolist() == [0]
    assert np.isfinite(results.conf_band("x")).all(axis=None)


def test_the_errors_of_free_columns_against_the_dense_posterior():
    sample = simulate(60, 2, n_points=12, **ROUGH, betas=2)
    estimate = model("y ~ f(x1, select=False) + f(x2)", sample.data).fit()._fit.estimate
    working, prior = estimate.mixed.working, estimate.mixed.prior
    posterior, problem = working.posterior(prior), working.problem
    # Flat priors for the intercept and the two free columns, whose prior variances are zero.
    columns = np.hstack([problem.scalars, *(problem.columns[j] for j in prior.terms)])
    variances = np.r_[0, posterior.multiples[12] * prior.stacked]
    penalty = np.diag(1 / np.where(variances > 0, variances, np.inf))
    covariance = np.linalg.inv((columns.T * working.precision) @ columns + penalty)
    mean, own = covariance @ (working.precision * problem.y @ columns), slice(1, 13)

    component = Component(prior, posterior, np.eye(len(posterior.multiples))[12])
    errors = component.errors(0, mean[own], np.array([1, 2]), {}, variance=1.0)
    np.testing.assert_allclose(errors.shifts, 0, atol=1e-7)
    np.testing.assert_allclose(errors.covariance(12), covariance[own, own], atol=1e-8)


def test_the_band_does_not_follow_an_estimate_that_bent_to_faulty_curves():
    held = []
    for seed in range(12):
        sample = simulate(150, 1, **ROUGH, n_points=60, seed=seed)
        x = sample.curves["x1"].copy()
        # These faults are alike, so the fit keeps them, and makes β blind to them.
        x[:22, 26:34] += 10 * x.std()
        frame = pd.DataFrame(x, columns=sample.grid)
        band = fr.FunctionalLinearModel(sample.y, frame).fit().conf_band("x", simultaneous=True)
        held.append(holds(band, sample.betas["x1"]) == 1)
    assert np.mean(held) >= 0.9


def test_steep_priors_narrow_the_band_of_a_function_without_detail(monkeypatch):
    samples = [simulate(150, 1, **ROUGH, n_points=60, seed=seed) for seed in range(6)]

    def bands_of_samples():
        return [model(each.formula, each.data).fit().conf_band("x1") for each in samples]

    narrow = bands_of_samples()
    monkeypatch.setattr(bands, "STEEP", ())
    assert sum(map(width, narrow)) < 0.93 * sum(map(width, bands_of_samples()))
    assert np.mean([holds(band, samples[0].betas["x1"]) for band in narrow]) > 0.93
