import io

import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr


@pytest.mark.parametrize(
    ("options", "nonlinear"),
    [("", False), ("", True), (", scatter='snv', smooth=20, deriv=1", False)],
)
def test_the_fat_band_shows_in_either_half_of_tecator(options, nonlinear):
    data, found = fr.datasets.load_tecator(), []
    for half in data[::2], data[1::2]:
        results = model(f"fat ~ f(absorbance{options})", half).fit(nonlinear=nonlinear)
        found.append(results.importance(results.selected[0]))
        assert 922 <= found[-1].idxmax() <= 938
    assert found[0].corr(found[1]) > 0.95


def test_independent_points_share_the_variance_that_they_explain():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 21)
    sd, beta = 1 + grid, np.sin(np.pi * grid)
    x = sd * rng.normal(size=(1000, 21))
    results = fr.FunctionalLinearModel(x @ beta + 0.1 * rng.normal(size=1000), x).fit()
    expected = (sd * beta) ** 2 / np.trapezoid((sd * beta) ** 2, grid)
    np.testing.assert_allclose(results.importance("x"), expected, rtol=0.25, atol=0.05)


def test_a_square_shows_although_its_mean_slope_is_zero(tmp_path):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 40)
    amounts = rng.normal(size=(200, 3))
    x = amounts @ np.exp(-(((grid - np.array([[0.2], [0.5], [0.8]])) / 0.07) ** 2))
    curves = {"x": x, "idle": rng.normal(size=(200, 40))}
    y = amounts[:, 2] ** 2 + 0.1 * rng.normal(size=200)
    results = fr.FunctionalLinearModel(y, curves).fit(nonlinear=True)
    found = results.importance("x")
    assert found[found.index > 0.65].sum() > 0.95 * found.sum()
    assert not results.importance("idle").any()
    results.save(tmp_path / "m")
    pd.testing.assert_series_equal(fr.load(tmp_path / "m").importance("x"), found)
    figure = fr.load(tmp_path / "m").plot_importance()
    figure.savefig(io.BytesIO())
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), x.mean(axis=0), atol=0.02)
