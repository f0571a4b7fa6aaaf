"""``f(x, repair=True)`` as users meet it, on curves whose damage is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import fdarobust as fr
from fdarobust.design.split import split
from fdarobust.exceptions import NotAvailableError, OptionError

GRID = np.linspace(1000, 1396, 100)


def spectra(count, seed=0):
    rng = np.random.default_rng(seed)
    bands = np.exp(-(((GRID - np.linspace(1020, 1380, 6)[:, None]) / 45) ** 2))
    amounts = rng.normal(size=(count, 6))
    curves = (5 + amounts) @ bands + 0.01 * rng.normal(size=(count, len(GRID)))
    return curves, amounts[:, 2] - amounts[:, 4] + 0.1 * rng.normal(size=count)


def damaged(curves, kind, seed=0):
    """One fault in each curve, and where it is."""
    rng, curves = np.random.default_rng(seed), curves.copy()
    marks = np.zeros(curves.shape, bool)
    for curve, mark in zip(curves, marks, strict=True):
        width = 1 if kind == "spike" else rng.integers(6, 15)
        part = slice(start := rng.integers(0, len(GRID) - width), start + width)
        height = rng.choice([-1, 1]) * rng.uniform(3, 10)
        bump = height * np.sin(np.pi * (np.arange(width) + 0.5) / width) ** 2
        changed = {"bump": curve[part] + bump, "dropout": 0, "stuck": curve[start]}
        curve[part], mark[part] = changed.get(kind, curve[part] + height), True
    return curves, marks


def fit(curves, y, method="robust", family=None, **options):
    term = fr.f(curves, grid=GRID, **{"repair": True} | options)
    return fr.FunctionalLinearModel(y, term, family=family).fit(method)


def rmse(results, curves, y):
    return np.sqrt(np.mean((results.predict(curves) - y) ** 2))


X, Y = spectra(80)
NEW, NEW_Y = spectra(60, seed=1)


@pytest.fixture(scope="module")
def results():
    return fit(X, Y)


def test_sound_curves_are_left_alone(results):
    assert results.repairs().empty
    assert results.repairs(NEW).empty
    np.testing.assert_allclose(results.predict(NEW), fit(X, Y, repair=False).predict(NEW))
    assert "No curve of x needed repair" in str(results.summary())


@pytest.mark.parametrize("kind", ["spike", "bump", "step", "dropout", "stuck"])
def test_a_fault_in_every_curve_costs_little(results, kind):
    new, marks = damaged(NEW, kind, seed=1)
    given, intact = new.copy(), rmse(results, NEW, NEW_Y)
    assert rmse(results, new, NEW_Y) < 1.1 * intact
    assert rmse(fit(damaged(X, kind)[0], Y), new, NEW_Y) < 1.2 * intact
    frame = results.get_prediction(new).summary_frame(0.1)
    assert frame["mended"].min() > 0
    assert frame["mended"].sum() < marks.sum() + 6 * len(new)
    assert 0.8 < np.mean((frame.obs_ci_lower < NEW_Y) & (frame.obs_ci_upper > NEW_Y)) < 0.99
    assert np.array_equal(new, given)


def test_several_faults_in_a_curve_are_listed_apart(results):
    new = pd.DataFrame(NEW[:3], ["a", "b", "c"], GRID)
    new.iloc[1, [10, 30, 50]] += [4, -0.5, 1e30]
    new.iloc[1, 70:80] += 3
    found = results.repairs(new)
    assert found.index.tolist() == ["b"] * 4
    assert set(found.curve) == {"x"}
    assert found.start.tolist() == GRID[[10, 30, 50, 70]].tolist()
    assert found.end.tolist() == GRID[[10, 30, 50, 79]].tolist()
    np.testing.assert_allclose(found.fault, [4, -0.5, 1e30, 3], rtol=0.1)
    assert results.predict(new)["b"] == pytest.approx(results.predict(NEW[:3])[1], abs=0.05)
    figure = results.plot_repairs(new)
    assert figure.axes[0].get_title() == "Row b"


def test_a_mended_stretch_widens_the_interval_as_a_gap_does(results):
    new = NEW[[0, 0, 0]]
    new[1, 25:65], new[2, 25:65] = 0, np.nan
    frame = results.get_prediction(new).summary_frame()
    whole, mended, gappy = frame.obs_ci_upper - frame.obs_ci_lower
    assert mended > 1.2 * whole
    assert mended == pytest.approx(gappy, rel=0.05)
    assert frame["mended"].tolist() == [0, 40, 0]


def test_gaps_beside_damage():
    curves = X.copy()
    curves[::4] = damaged(X[::4], "spike")[0]
    curves[:10, 40:46] = np.nan
    results = fit(curves, Y)
    assert rmse(results, NEW, NEW_Y) < 0.13
    assert "Gaps were filled in 10 curves" in str(results.summary())
    assert set(results.repairs().index) <= set(range(0, 80, 4))
    np.testing.assert_allclose(results.predict(curves), results.fittedvalues, atol=1e-8)


def test_a_fault_of_the_whole_curve_is_not_hidden(results):
    noise = np.random.default_rng(0).normal(size=100)
    new = np.array([np.full(100, -9.0), 1000 * NEW[0], NEW[0] + noise, NEW[0] + 9 * (GRID > 1100)])
    with pytest.warns(fr.exceptions.ExtrapolationWarning):
        assert not results.get_prediction(new).summary_frame().trusted.any()


@pytest.mark.parametrize("effect", [0, 1])
def test_a_rare_peak_stays_if_the_response_follows_it(effect):
    peak, rng = np.exp(-(((GRID - 1200) / 8) ** 2)), np.random.default_rng(2)
    amounts = (np.arange(80) < 3) * rng.uniform(2, 5, 80)
    results = fit(X + np.outer(amounts, peak), Y + effect * amounts)
    assert results.repairs().index.tolist() == ([] if effect else [0, 1, 2])
    if effect:
        assert results.repairs(NEW + 8 * peak).empty


def test_neither_order_nor_units_nor_the_batch_matter():
    curves = np.vstack([damaged(X[:30], "step")[0], X[30:]])
    order, new = np.random.default_rng(0).permutation(80), damaged(NEW[:8], "bump")[0]
    first, second = fit(curves, Y), fit(1e-6 * curves[order] + 1e-5, Y[order])
    np.testing.assert_allclose(first.predict(new), second.predict(1e-6 * new + 1e-5), atol=1e-4)
    assert first.predict(new[3:4])[0] == pytest.approx(first.predict(new)[3], abs=1e-9)
    pd.testing.assert_frame_equal(first.repairs(), first.repairs(curves))


@pytest.mark.parametrize(
    "options", [{"method": "lad"}, {"family": "binomial"}, {"scatter": "snv", "smooth": 20}]
)
def test_it_comes_first_in_any_model_and_travels_in_the_file(options, tmp_path):
    results = fit(X, Y > 0 if "family" in options else Y, **options)
    new = damaged(NEW[:10], "step")[0]
    assert np.abs(results.predict(new) - results.predict(NEW[:10])).mean() < 0.05
    results.save(tmp_path / "model.fdr")
    loaded = fr.load(tmp_path / "model.fdr")
    frames = (each.get_prediction(new).summary_frame() for each in (results, loaded))
    pd.testing.assert_frame_equal(*frames)
    pd.testing.assert_frame_equal(results.repairs(new), loaded.repairs(new))


def test_a_fold_learns_repair_from_its_own_rows():
    curves = damaged(X, "spike")[0]
    model = fit(curves, Y).model
    held_out = split(model._layout, model._sample, np.arange(60), np.arange(60, 80))[2]
    alone = fit(curves[:60], Y[:60])._new_rows(curves[60:], None).predictors
    np.testing.assert_allclose(held_out.curves["x"], alone.curves["x"])
    assert model.fit().validate().rmse < 0.14


@pytest.mark.parametrize("count", [0, 16, 80])
def test_the_summary_says_when_repair_would_help(count):
    curves = np.vstack([damaged(X[:count], "step")[0], X[count:]])
    text = " ".join(str(fit(curves, Y, repair=False).summary()).split())
    assert ("f(x, repair=True)" in text) == bool(count)


def test_refusals():
    with pytest.raises(OptionError, match="8 different curves"):
        fit(X[:6], Y[:6])
    with pytest.raises(OptionError, match="True or False"):
        fit(X, Y, repair="yes")
    with pytest.raises(NotAvailableError, match="repair=True"):
        fit(X, Y, repair=False).repairs()
    with pytest.raises(OptionError, match="to all or to none"):
        fr.FunctionalLinearModel.from_formula(
            "y ~ f(x, repair=True) + f(x, deriv=1)", {"y": Y, "x": X}
        )


def test_mostly_flat_curves_keep_their_jumps_and_lose_a_code():
    rain = np.random.default_rng(0).poisson(0.2, (60, 100)).astype(float)
    y = rain.sum(axis=1)
    rain[4, 50] = -9999
    assert fit(rain, y).repairs().index.tolist() == [4]


def test_several_gross_faults_in_smooth_spectra_are_told_apart():
    meat = fr.datasets.load_tecator()
    results = fr.FunctionalLinearModel.from_formula("fat ~ f(absorbance, repair=True)", meat).fit()
    intact = meat["absorbance"][:30]
    new = intact.copy()
    new.iloc[:, [8, 35, 90]] += [3, -2, 1]
    new.iloc[:, 55:67] += 2
    assert results.repairs(new).points.sum() < 30 * 20
    assert np.abs(results.predict(new) - results.predict(intact)).mean() < 0.5


@pytest.mark.parametrize("kind", ["classes", "curve"])
def test_several_classes_and_a_curve_response_have_it_too(kind, tmp_path):
    curves = fr.f(np.vstack([damaged(X[:20], "step")[0], X[20:]]), repair=True)
    if kind == "classes":
        model = fr.FunctionalLinearModel(np.digitize(Y, [-0.5, 0.5]), curves, family="multinomial")
    else:
        responses = np.outer(Y, np.linspace(1, 2, 15)) + 0.1 * X[:, :15]
        responses[::9, 3] = np.nan
        model = fr.FunctionalLinearModel(fr.f(responses), curves)
    results, new = model.fit(), damaged(NEW, "dropout")[0]
    assert results.repairs().index.unique().tolist() == list(range(20))
    assert "20 of the curves of x had damage" in str(results.summary())
    results.save(tmp_path / "model.fdr")
    changes = fr.load(tmp_path / "model.fdr").predict(new) - results.predict(NEW)
    assert np.abs(changes.to_numpy()).mean() < 0.03
    assert results.validate(cv=2).nobs == 80


def test_wide_and_narrow_faults_on_a_fine_grid(tmp_path):
    rng = np.random.default_rng(0)
    curves = 10 * gaussian_filter1d(rng.normal(size=(70, 4001)), 30)
    curves += 0.02 * rng.normal(size=curves.shape)
    results = fr.FunctionalLinearModel(curves[:60, 50], fr.f(curves[:60], repair=True)).fit()
    results.save(tmp_path / "model.fdr")
    new = curves[60:].copy()
    new[0, 1000:1600] += 6
    new[1, 2000:2400] += 10 * np.hanning(400)
    new[2, 3000] += 1
    found = fr.load(tmp_path / "model.fdr").repairs(new)
    assert found.index.tolist() == [0, 1, 2]
    assert (4000 * found.start <= [1000, 2020, 3000]).all()
    assert (4000 * found.end >= [1599, 2380, 3000]).all()
    assert (found.points <= [700, 1000, 1]).all()
