import numpy as np
import pandas as pd
import pytest
from helpers import FIXED, NM, assert_same_fit, quick, spectra

import fdarobust as fr
from fdarobust.exceptions import OptionError

X, Y = spectra()
UNEVEN = 1e7 / np.linspace(10000, 6300, len(NM))


def built(x, **options):
    return fr.FunctionalLinearModel(Y, fr.f(x, **options))


def integrand(x, **options):
    model = built(x, **options)
    return model._layout.inputs[0].integrand(model._sample.predictors.treated[0])


def treated(x, **options):
    return built(x, **options)._sample.predictors.treated[0]


def test_scatter_corrections_by_their_definitions():
    x = spectra(UNEVEN)[0]
    snv = x.sub(x.mean(axis=1), axis=0).div(x.std(axis=1, ddof=0), axis=0).to_numpy()
    np.testing.assert_allclose(treated(x, scatter="snv"), snv)
    trends = [np.polynomial.Polynomial.fit(UNEVEN, row, 2)(UNEVEN) for row in snv]
    np.testing.assert_allclose(treated(x, scatter="detrend"), snv - trends, atol=1e-10)
    reference = built(x, scatter="msc")._layout.inputs[0].reference
    gain, level = np.polyfit(reference, x.T, 1)
    np.testing.assert_allclose(treated(x, scatter="msc"), ((x.T - level) / gain).T)


def test_wild_rows_do_not_move_the_reference():
    x = X.copy()
    x.iloc[:3, 20:25] += 1e4
    clean, dirty = (built(each, scatter="msc")._layout.inputs[0].reference for each in (X, x))
    assert np.abs(dirty - clean).max() < 0.1 * np.ptp(clean)


@pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
@pytest.mark.parametrize("scatter", ["snv", "msc", "detrend"])
def test_level_and_gain_do_not_count_and_a_row_stands_alone(scatter, tmp_path):
    options = {"scatter": scatter, "smooth": 50, "deriv": 1, "within": [(1000, 1200), (1400, 1590)]}
    results = built(X, **options).fit(**FIXED)
    results.save(tmp_path / "model")
    for each in (results, fr.load(tmp_path / "model")):
        alone = each.predict(1.02 * X[4:5] + 0.01)
        assert alone.item() == pytest.approx(results.fittedvalues[4], abs=1e-9)


@pytest.mark.parametrize("scatter", ["snv", "msc", "detrend"])
def test_a_constant_in_beta_has_nothing_to_stand_in_for(scatter):
    weights = built(X, scatter=scatter)._layout.inputs[0].weights
    np.testing.assert_allclose(integrand(X, scatter=scatter) @ weights, 0, atol=1e-12)
    assert np.isfinite(treated(X.mul(X.index > 0, axis=0) + 0.1, scatter=scatter)).all()


@pytest.mark.parametrize("grid", [NM, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize("deriv", [0, 1, 2, 3])
def test_smoothing_is_a_local_polynomial(grid, deriv):
    x = spectra(grid)[0]
    got = integrand(x, smooth=85, deriv=deriv)
    for point in (10, 31, 50):
        near = np.abs(grid - grid[point]) <= 42.5
        local = np.polynomial.Polynomial.fit(grid[near], x.iloc[0, near], max(deriv, 2))
        assert got[0, point] == pytest.approx(local.deriv(deriv)(grid[point]))


@pytest.mark.parametrize("window", [20, 45, 70, 100])
def test_a_nearly_even_grid_is_smoothed_as_an_even_one(window):
    x = X.set_axis(NM + 1e-6 * np.sin(NM), axis=1)
    np.testing.assert_allclose(treated(x, smooth=window), treated(X, smooth=window), atol=1e-6)


def test_stretches_are_treated_apart():
    within = [(1310, 1500), (1300, 1100)]
    x = X.add(10.0 * (NM > 1305))
    np.testing.assert_allclose(
        *(integrand(each, within=within, smooth=60, deriv=1) for each in (x, X)), atol=1e-12
    )


def test_nothing_outside_within_counts():
    x = X.copy()
    x.iloc[:, :3], x.iloc[:4, -5:] = np.inf, 1e3
    options = {"scatter": "msc", "smooth": 40}
    results = built(x, within=(1100, 1500), **options).fit()
    assert_same_fit(results, built(X.loc[:, 1100:1500], **options).fit())
    for new in (x.to_numpy(), X.loc[:, 1100:1500]):
        np.testing.assert_allclose(results.predict(new), results.fittedvalues)


def test_stretches_as_separate_terms():
    results = quick("y ~ f(x, within=(1000, 1200)) + f(x, within=(1400, 1590))", {"y": Y, "x": X})
    parts = {"x[1000:1200]": X.loc[:, :1200], "x[1400:1590]": X.loc[:, 1400:]}
    assert list(results.coef_functions) == list(parts)
    assert_same_fit(results, fr.FunctionalLinearModel(Y, parts).fit(**FIXED))


def test_dates_and_durations():
    x = X.set_axis(pd.date_range("2024-01-01", periods=len(NM)), axis=1)
    by_date = treated(x, within=("2024-01-11", "2024-01-31"), smooth=pd.Timedelta(days=6))
    np.testing.assert_allclose(by_date, treated(X, within=(1100, 1300), smooth=60))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scatter": "SNV"}, "is not known"),
        ({"smooth": 11}, "not a number of points"),
        ({"smooth": 5000}, "from 20 to 590"),
        ({"smooth": True}, "window's width"),
        ({"within": (0.1, 0.5)}, "grid runs from 1000.0 to 1590.0"),
        ({"within": (1000, 1100, 1200)}, r"must be \(start, end\)"),
        ({"within": [(1000, 1100), 1200]}, r"must be \(start, end\)"),
        ({"within": ("2024-01-11", "2024-01-31")}, "of kind 'date'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(OptionError, match=cause):
        built(X, **options)


@pytest.mark.parametrize("grid", [NM, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize("window", [None, 60, 500])
@pytest.mark.parametrize("deriv", [1, 2, 3, 4])
def test_derivatives_follow_the_grids_units_and_ignore_the_level(grid, window, deriv):
    x = np.round(spectra(grid)[0].to_numpy() * 2**20)  # so that a level adds without rounding
    expected = integrand(x, grid=grid, smooth=window, deriv=deriv)
    for unit, origin, level in [(1e-9, 0, 0), (86400, 0, 0), (1, 0, 2.0**48), (1e-3, 1.7e9, 0)]:
        smooth = None if window is None else unit * window
        got = integrand(x + level, grid=origin + unit * grid, smooth=smooth, deriv=deriv)
        tolerance = (1e-2 if origin else 1e-8) * np.abs(expected).max()
        np.testing.assert_allclose(got * unit**deriv, expected, rtol=0, atol=tolerance)


def test_a_wide_window_differentiates_a_polynomial_exactly():
    grid = np.linspace(-1, 1, 4001)
    x = np.outer(1 + np.arange(len(Y)), grid**4)
    got = integrand(x, grid=grid, smooth=1.9, deriv=4)
    np.testing.assert_allclose(got, np.broadcast_to(24 * x[:, -1:], x.shape), rtol=1e-9)
