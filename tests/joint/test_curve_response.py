"""A curve as the response, against a known truth, least squares and invariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import model
from skfda import FDataGrid

import fdarobust as fr
from fdarobust.exceptions import (
    DataError,
    FormulaError,
    ModelFileError,
    NotAvailableError,
    OptionError,
    SmallSampleWarning,
)
from fdarobust.storage import archive

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")

S, T = np.linspace(0, 2, 25), np.linspace(10, 20, 30)
SEX = np.sin(np.pi * (T - 10) / 10)
SURFACE = np.outer(np.cos(np.pi * S / 2), (T - 10) / 5) + 0.5
FORMULA = "f(knee) ~ f(hip) + f(idle) + sex + age"


def waves(rng, n, grid, count=6):
    modes = np.cos(np.pi * np.arange(count)[:, None] * (grid - grid[0]) / np.ptp(grid))
    return rng.normal(size=(n, count)) / np.sqrt(1 + np.arange(count)) @ modes


def gait(n=120, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    hip, sex = waves(rng, n, S), np.arange(n) % 2
    truth = 3 + np.trapezoid(hip[:, :, None] * SURFACE, S, axis=1) + np.outer(sex, SEX)
    knee = truth + noise * (waves(rng, n, T) + 0.3 * rng.normal(size=truth.shape))
    curves = {
        "knee": (knee, T),
        "truth": (truth, T),
        "hip": (hip, S),
        "idle": (waves(rng, n, S), S),
    }
    data = {name: pd.DataFrame(values, columns=grid) for name, (values, grid) in curves.items()}
    return data | {"sex": pd.Series(sex), "age": pd.Series(rng.normal(50, 10, n))}


def error(results, seed=99):
    new = gait(300, seed)
    return np.sqrt(np.mean((results.predict(new) - new["truth"]).to_numpy() ** 2))


@pytest.fixture(scope="module")
def fitted():
    return model(FORMULA, gait()).fit()


def test_it_finds_the_surface_and_the_coefficient_curve(fitted):
    assert isinstance(fitted, fr.CurveResponseResults)
    assert fitted.selected == ["hip"]
    surface = fitted.coef_values("hip")
    np.testing.assert_allclose(surface.index, S)
    np.testing.assert_allclose(surface.columns, T)
    assert np.sqrt(np.mean((surface.to_numpy() - SURFACE) ** 2)) < 0.25
    assert np.abs(fitted.coef_values("sex") - SEX).max() < 0.25
    assert not fitted.coef_values("idle").to_numpy().any()
    assert error(fitted) < 0.13


def test_the_coefficients_give_the_predictions(fitted):
    new, params = gait(5, 1), fitted.params
    of_hip = new["hip"].to_numpy()[:, :, None] * fitted.coef_values("hip").to_numpy()
    scalars = np.column_stack([np.ones(5), new["sex"], new["age"]]) @ params.to_numpy().T
    np.testing.assert_allclose(fitted.predict(new), scalars + np.trapezoid(of_hip, S, axis=1))


def test_each_term_has_a_test(fitted):
    pvalues = fitted.term_tests()["pvalue"]
    assert list(pvalues.index) == ["sex", "age", "hip", "idle"]
    assert pvalues[["sex", "hip"]].max() < 1e-4
    assert pvalues[["age", "idle"]].min() > 0.02
    assert list(fitted.curve_tests().index) == ["hip", "idle"]


def test_with_scalars_alone_the_band_is_that_of_pointwise_least_squares():
    rng, group = np.random.default_rng(0), np.arange(200) % 2
    # Every cosine has signal, so nothing is smoothed away.
    y = np.outer(group, rng.normal(size=12)) + 0.1 * (1 + group[:, None]) * rng.normal(
        size=(200, 12)
    )
    results = fr.FunctionalLinearModel(fr.f(y), exog=pd.DataFrame({"g": group})).fit(
        keep=range(200)
    )
    fits = [sm.OLS(column, sm.add_constant(group)).fit(cov_type="HC2") for column in y.T]
    np.testing.assert_allclose(results.params["g"], [fit.params[1] for fit in fits], atol=0.01)
    np.testing.assert_allclose(results.bse["g"], [fit.bse[1] for fit in fits], rtol=0.1)
    pointwise, whole = (results.conf_band("g", simultaneous=flag) for flag in (False, True))
    ratio = (whole["upper"] - whole["lower"]) / (pointwise["upper"] - pointwise["lower"])
    # Sidak's critical value for twelve independent points, over that for one.
    np.testing.assert_allclose(ratio, 2.858 / 1.96, rtol=0.05)


@pytest.mark.parametrize("fault", ["shift", "spike", "peak in the predictor"])
def test_bad_curves_are_found_and_do_no_harm(fitted, fault):
    data, bad = gait(), np.arange(0, 120, 7)
    if fault == "shift":
        data["knee"].iloc[bad] += 6
    elif fault == "spike":
        data["knee"].iloc[bad, 11] += 3
    else:
        for row in bad:
            data["hip"].iloc[row, row % 20 : row % 20 + 5] += 15
    results = model(FORMULA, data).fit()
    report = results.outlier_report()
    expected = "bad curve" if "predictor" in fault else "bad response"
    assert (report["verdict"][bad] == expected).all()
    assert report["outlier"].sum() <= len(bad) + 2
    assert error(results) < 1.25 * error(fitted)
    if fault == "spike":
        assert (report["worst_at"][bad] == T[11]).all()
    else:
        assert error(model(FORMULA, data).fit(keep=range(120))) > 2 * error(fitted)


def test_a_small_group_with_another_mean_or_more_noise_is_not_set_aside():
    data, rare = gait(), np.arange(120) < 14
    data["knee"][rare] += 20 + 2 * np.random.default_rng(0).normal(size=(14, 1))
    results = model("f(knee) ~ f(hip) + sex + rare", data | {"rare": rare}).fit()
    assert results.outlier_report()["outlier"][rare].sum() <= 1


def test_many_equal_curves_do_not_make_the_others_bad():
    data = gait()
    data["knee"].iloc[:80] = 0
    assert model(FORMULA, data).fit().outlier_report()["outlier"].sum() <= 2


def test_rulings_are_obeyed():
    data = gait()
    data["knee"].iloc[3] += 9
    weights = model(FORMULA, data).fit(keep=[3], drop=[4]).robust_weights
    assert (weights[3], weights[4]) == (1, 0)


def test_gaps_do_not_weaken_the_effects(fitted):
    data = gait()
    data["knee"].iloc[::3, 10:] = np.nan
    data["knee"].iloc[1] = np.nan
    results = model(FORMULA, data).fit()
    assert results.nobs == 119
    assert results.resid.isna().to_numpy().sum() == 40 * 20
    assert error(results) < 1.4 * error(fitted)


def test_prediction_bands_cover_points_or_whole_curves(fitted):
    new = gait(600, 5)
    prediction, observed = fitted.get_prediction(new), new["knee"].to_numpy().ravel()
    for simultaneous in (False, True):
        frame = prediction.summary_frame(0.1, simultaneous)
        within = (frame["obs_ci_lower"] <= observed) & (observed <= frame["obs_ci_upper"])
        covered = within.groupby(level=0).all() if simultaneous else within
        assert 0.85 < covered.mean() < 0.96
    np.testing.assert_allclose(frame.loc[7, "predicted"], prediction.predicted.loc[7])
    with pytest.warns(SmallSampleWarning):
        prediction.summary_frame(0.001, simultaneous=True)


def test_a_strange_or_missing_predictor_is_not_trusted(fitted):
    new = gait(4, 2)
    new["hip"].iloc[1, 5:9] += 30
    new["hip"].iloc[2] = np.nan
    frame = fitted.get_prediction(new).summary_frame().groupby(level=0).first()
    assert frame["trusted"].tolist() == [True, False, False, True]
    assert np.isnan(frame["predicted"][2])


def test_subjects_have_curves_of_their_own():
    data, subject = gait(), np.arange(120) // 4
    own = waves(np.random.default_rng(1), 30, T)[subject]
    data |= {"knee": data["knee"] + own, "id": [f"s{k}" for k in subject[::-1]]}
    results = model(FORMULA + " + (1 | id)", data).fit()
    assert results.selected == ["hip"]
    with_own = results.predict(data, subjects=True) - data["truth"] - own
    assert np.std(with_own.to_numpy()) < 0.3 * np.std(own)


def test_nonlinear_finds_a_bend_and_only_then():
    def bent(data):
        return data["knee"] + np.outer(data["hip"].mean(axis=1) ** 2, 1 + SEX)

    data, new = gait(150), gait(200, 3)
    built = model(FORMULA, data | {"knee": bent(data)})
    errors = [
        np.std((built.fit(nonlinear=flag).predict(new) - bent(new)).to_numpy())
        for flag in (False, True)
    ]
    assert errors[1] < 0.45 * errors[0]
    assert "no support" in str(model(FORMULA, data).fit(nonlinear=True).summary())


def test_a_smooth_of_a_scalar_gets_a_surface():
    data = gait()
    data["knee"] += np.outer(((data["age"] - 50) / 10) ** 2 + data["age"] / 10, SEX)
    results = model("f(knee) ~ f(hip) + sex + s(age)", data).fit()
    effect = results.coef_values("s(age)").loc[40:60, T[15]]
    truth = (((effect.index - 50) / 10) ** 2 + effect.index / 10) * SEX[15]
    assert np.std(effect - truth) < 0.1
    assert results.term_tests().loc["s(age)", "pvalue"] < 1e-3


def test_validation_agrees_with_refits_and_with_a_test_set(fitted):
    data, new = gait(), gait(50, 4)
    new["knee"].iloc[0, :5] = np.nan
    tested = fitted.validate(new)
    misses = (fitted.predict(new) - new["knee"]).to_numpy()
    assert tested.rmse == pytest.approx(np.sqrt(np.nanmean(misses**2)))
    others = {name: values for name, values in new.items() if name != "knee"}
    assert fitted.validate(others, endog=new["knee"]).rmse == tested.rmse
    crossed = fitted.validate(cv=[(np.arange(90), np.arange(90, 120))])
    part = model(FORMULA, {name: values[:90] for name, values in data.items()}).fit()
    np.testing.assert_allclose(crossed.predicted[90:], part.predict(data)[90:], atol=1e-8)
    assert crossed.nobs == 30
    assert 0.85 < crossed.coverage <= 1
    assert "Coverage" in str(crossed.summary())


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_the_order_of_rows_change_nothing(fitted, unit):
    data = {name: values[::-1] for name, values in gait().items()}
    results = model(FORMULA, data | {"knee": unit * (data["knee"] + 7)}).fit()
    np.testing.assert_allclose(
        results.fittedvalues[::-1] / unit - 7, fitted.fittedvalues, atol=1e-6
    )
    np.testing.assert_allclose(results.bse / unit, fitted.bse, rtol=1e-4)


def test_a_weight_of_two_is_a_repeated_row():
    data, weights = gait(60), 1 + np.arange(60) % 2
    repeated = {k: v.loc[v.index.repeat(weights)].reset_index(drop=True) for k, v in data.items()}
    fits = model(FORMULA, data, weights=weights).fit(), model(FORMULA, repeated).fit()
    np.testing.assert_allclose(fits[0].predict(data), fits[1].predict(data), atol=1e-8)


def test_every_form_of_the_response_gives_the_same_fit(fitted):
    data = gait()
    curves, exog = (
        {k: data[k] for k in ("hip", "idle")},
        pd.DataFrame({k: data[k] for k in ("sex", "age")}),
    )
    values = data["knee"].to_numpy()
    for endog in (fr.f(data["knee"]), fr.f(values[:, ::-1], grid=T[::-1]), FDataGrid(values, T)):
        results = fr.FunctionalLinearModel(endog, curves, exog).fit()
        np.testing.assert_allclose(results.fittedvalues, fitted.fittedvalues, atol=1e-8)


def test_curves_on_their_own_times_are_joined_unless_they_are_sparse():
    rng, data = np.random.default_rng(0), gait(60)

    def observed(count):
        times = [np.sort(rng.uniform(10, 20, count)) for _ in range(60)]
        rows = zip(times, data["knee"].to_numpy(), strict=True)
        long = pd.concat(
            pd.DataFrame({"id": k, "t": t, "knee": np.interp(t, T, row)})
            for k, (t, row) in enumerate(rows)
        )
        return data | {"knee": fr.curves_from_long(long, "id", "t", "knee")}

    effect = model(FORMULA, observed(40)).fit().coef_values("sex")
    on_grid = model(FORMULA, data).fit().coef_values("sex")
    assert np.abs(effect - np.interp(effect.index, T, on_grid)).mean() < 0.08
    with pytest.raises(DataError, match="about 4 points"):
        model(FORMULA, observed(4))


def test_one_stretch_of_a_curve_can_predict_another():
    data = gait()
    results = model("f(knee, within=(15, 20)) ~ f(knee, within=(10, 15))", data).fit()
    assert results.predict(data["knee"].loc[:, :15]).columns.min() > 15
    assert results.validate(data).rsquared > 0.5


@pytest.mark.parametrize("nonlinear", [False, True])
def test_a_saved_model_gives_the_same_answers(tmp_path, nonlinear):
    data, new = gait() | {"id": np.arange(120) // 3}, gait(9, 1) | {"id": np.arange(9)}
    data["knee"] += nonlinear * np.outer(data["hip"].mean(axis=1) ** 2, SEX)
    results = model("f(np.log(knee + 20)) ~ f(hip) + sex + (1 | id)", data).fit(nonlinear=nonlinear)
    results.save(tmp_path / "m.fdr")
    for loaded in (fr.load(tmp_path / "m.fdr"), pickle.loads(pickle.dumps(results))):
        frames = [
            each.get_prediction(new, subjects=True).summary_frame() for each in (loaded, results)
        ]
        pd.testing.assert_frame_equal(*frames)
        pd.testing.assert_frame_equal(
            loaded.conf_band("sex", 0.1, True), results.conf_band("sex", 0.1, True)
        )
        assert str(loaded.summary()) == str(results.summary())
        assert loaded.validate(new).rmse == pytest.approx(results.validate(new).rmse)
    with pytest.raises(NotAvailableError):
        fr.load(tmp_path / "m.fdr").outlier_report()


def test_a_response_whose_code_no_file_may_hold_is_saved_without_it(tmp_path):
    data = gait(40)
    results = model("f(knee.mul(2)) ~ sex", data).fit()
    results.save(tmp_path / "m.fdr")
    loaded = fr.load(tmp_path / "m.fdr")
    assert loaded.validate(data, endog=2 * data["knee"]).rmse == results.validate(data).rmse


def test_a_file_without_its_joint_part_is_refused(fitted, tmp_path):
    fitted.save(tmp_path / "m.fdr")
    with (tmp_path / "m.fdr").open("rb") as file:
        header = archive.read(file)[0]
    header["model"]["joint"] = None
    archive.write(header, tmp_path / "m.fdr")
    with pytest.raises(ModelFileError, match="joint"):
        fr.load(tmp_path / "m.fdr")


def test_the_plots_show_the_estimates(fitted):
    surface, sex = fitted.plot_coef().axes[:2]
    np.testing.assert_allclose(surface.collections[0].get_array(), fitted.coef_values("hip"))
    np.testing.assert_allclose(sex.lines[-1].get_ydata(), fitted.coef_values("sex"))
    assert len(fitted.plot_outliers().axes[0].lines) == 120
    assert len(fitted.validate(gait(20, 1)).plot().axes) == 3


def test_a_constant_response_is_predicted_as_it_is():
    data = gait(30)
    results = model(FORMULA, data | {"knee": 0 * data["knee"] + SEX}).fit()
    np.testing.assert_allclose(results.predict(data), np.tile(SEX, (30, 1)), atol=1e-9)
    assert results.selected == []
    assert "knee" in str(results.summary())


@pytest.mark.parametrize(
    ("formula", "given", "options", "message"),
    [
        (FORMULA, {}, {"method": "lad"}, "method='lad' does not go with a curve"),
        (FORMULA, {}, {"method": "classical"}, "method='classical'"),
        (FORMULA, {}, {"quantile": 0.9}, "quantile="),
        (FORMULA, {}, {"lam": 1}, "lam="),
        (FORMULA, {"family": "poisson"}, {}, "family='poisson'"),
        (FORMULA, {"offset": "age"}, {}, "offset="),
        ("f(knee) ~ f(hip, regions=True)", {}, {}, "regions=True"),
        ("f(knee, deriv=1) ~ sex", {}, {}, "deriv= is for a predictor"),
        ("f(knee) + age ~ sex", {}, {}, "only response"),
        ("f(knee) ~ f(knee)", {}, {}, "both the response and a predictor"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(formula, given, options, message):
    with pytest.raises((OptionError, FormulaError), match=message):
        model(formula, gait(30), **given).fit(**options)


def test_what_is_for_one_response_says_so(fitted):
    with pytest.raises(AttributeError, match="single response"):
        fitted.stability_selection()
    with pytest.raises(NotAvailableError, match="surface"):
        fitted.conf_band("hip")
    with pytest.raises(OptionError, match="Did you mean 'hip'"):
        fitted.coef_values("hips")
    with pytest.raises(OptionError):
        fr.compare({"a": fitted, "b": fitted})
