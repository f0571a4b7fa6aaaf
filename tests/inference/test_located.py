"""``regions=True``, from the formula to the plot."""

import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError, OptionError
from fdarobust.simulation import simulate

FORMULA = "y ~ f(x1, regions=True) + f(x2) + f(x3, regions=True)"


def draw(n=300, **options):
    def hump(u):
        return 8 * np.sin(np.pi * np.clip((u - 0.3) / 0.3, 0, 1)).round(12) ** 2

    return simulate(n, 3, betas=[hump, np.ones_like], curves="rough", noise=1.0, **options)


@pytest.mark.parametrize(
    "case", ["clean", "response", "gain", "asymmetric", "subjects", "poisson", "binomial"]
)
def test_the_hump_is_found(case):
    damage = case if case in ("response", "gain", "asymmetric") else ()
    sample, rng = draw(1500 if case == "binomial" else 300, damage=damage), np.random.default_rng(0)
    data, options = sample.data, {"family": case} if case in ("poisson", "binomial") else {}
    if case == "subjects":
        options = {"subjects": np.arange(300) // 3}
        data["y"] = sample.y + 5 * rng.normal(size=100).repeat(3)
    if case == "poisson":
        data["y"] = rng.poisson(np.exp(3 + sample.signal / 6))
    if case == "binomial":
        data["y"] = 1 * (rng.logistic(size=1500) < sample.signal)
    results = model(FORMULA, data, **options).fit()
    ((start, end),) = results.regions("x1").to_numpy()
    assert (start, end) == pytest.approx((15, 30), abs=3.5)
    beta = results.coef_values("x1")
    assert ((beta != 0) == ((beta.index >= start) & (beta.index <= end))).all()
    assert results.selected == ["x1", "x2"]
    assert results.regions("x3").empty
    assert results.converged


@pytest.fixture(scope="module")
def fitted():
    sample = draw()
    return sample, model(FORMULA, sample.data).fit()


def test_everything_downstream(fitted, tmp_path):
    sample, results = fitted
    results.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.regions("x1"), results.regions("x1"))
    changed = sample.data | {"x1": sample.data["x1"] * np.where(sample.grid < 8, 1.2, 1)}
    np.testing.assert_allclose(loaded.predict(changed), results.fittedvalues, atol=1e-9)
    assert (loaded.conf_band("x1").loc[:8] == 0).all(axis=None)
    assert "Regions of x1: 1" in str(loaded.summary())
    (shade,) = loaded.plot_coef("x1").axes[0].patches
    assert shade.get_x() == results.regions("x1").loc[0, "start"]


def test_the_test_of_a_curve_does_not_use_its_regions(fitted):
    sample, results = fitted
    plain = model(sample.formula, sample.data).fit().curve_tests()["pvalue"]
    np.testing.assert_allclose(np.log(results.curve_tests()["pvalue"]), np.log(plain), 0.1, 0.3)


def test_stable_regions(fitted):
    found = fitted[1].stability_selection(12)
    np.testing.assert_allclose(found.regions("x1"), [[15, 30]], atol=3)
    assert found.regions("x3").empty
    assert found.region_frequencies["x1"].loc[40:].max() < 0.5
    assert "x1" in [axes.get_title() for axes in found.plot().axes]


def test_refusals(fitted):
    sample, results = fitted
    with pytest.raises(NotAvailableError, match="regions=True"):
        results.regions("x2")
    with pytest.raises(OptionError, match="regions=True does not go with periodic"):
        model("y ~ f(x1, regions=True, periodic=True)", sample.data).fit()
