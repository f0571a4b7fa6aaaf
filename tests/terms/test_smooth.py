import numpy as np
import pandas as pd
import pytest
from helpers import model
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import minimize_scalar

import fdarobust as fr
from fdarobust.exceptions import DataError, FormulaError, OptionError
from fdarobust.inference.mixture import STEEP


def draw(seed, n=200, truth=lambda age: np.sin(age / 8)):
    rng = np.random.default_rng(seed)
    age, x = rng.uniform(20, 80, n), rng.normal(size=(n, 20)).cumsum(axis=1) / 3
    return {"age": age, "x": x, "y": truth(age) + x.mean(axis=1) + 0.5 * rng.normal(size=n)}


def test_with_a_knot_at_each_value_it_is_a_smoothing_spline():
    rng = np.random.default_rng(0)
    age = np.sort(rng.uniform(0, 1, 40))
    y = np.sin(6 * age) + rng.uniform(-0.4, 0.4, 40)
    ours = model("y ~ s(age, n_basis=40)", {"y": y, "age": age}).fit().fittedvalues

    def distance(log_lam):
        return np.abs(make_smoothing_spline(age, y, lam=10**log_lam)(age) - ours).max()

    assert minimize_scalar(distance, bounds=(-6, 0)).fun < 0.02


def test_the_band_holds_the_truth_and_is_no_wider_than_needed():
    held, errors, widths = [], [], []
    for seed in range(20):
        data = draw(seed)
        band = model("y ~ f(x) + s(age)", data).fit().term_effect("s(age)")
        truth = np.sin(band.index / 8) - np.sin(data["age"] / 8).mean()
        held.append((band["lower"] < truth) & (truth < band["upper"]))
        errors.append((band["estimate"] - truth) ** 2)
        widths.append(band["upper"] - band["lower"])
    assert np.mean(held) > 0.92
    assert np.sqrt(np.mean(errors)) < 0.12
    assert np.mean(widths) < 1.4 * 2 * 1.96 * np.sqrt(np.mean(errors))


def test_its_test_finds_a_bend_and_is_uniform_without_one():
    def pvalue(seed, truth):
        results = model("y ~ f(x) + s(age)", draw(seed, 100, truth)).fit()
        return results.wald_test_terms().table.loc["s(age)", "pvalue"]

    assert pvalue(0, lambda age: (age - 50) ** 2 / 500) < 1e-4
    idle = np.array([pvalue(seed, np.zeros_like) for seed in range(30)])
    assert np.mean(idle < 0.05) < 0.15
    assert 0.35 < idle.mean() < 0.7


def test_units_do_not_matter_and_it_goes_on_as_a_line(tmp_path):
    data = draw(0)
    results = model("y ~ s(age)", data).fit()
    rescaled = model("y ~ s(1e6 - age * 365)", data).fit()
    np.testing.assert_allclose(rescaled.fittedvalues, results.fittedvalues, atol=1e-6)
    results.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.term_effect("s(age)"), results.term_effect("s(age)"))
    assert np.diff(loaded.predict({"age": [81, 83, 85]}), 2) == pytest.approx(0, abs=1e-9)
    assert loaded.plot_terms().axes[0].get_xlabel() == "age"


def test_a_line_beside_its_smooth_takes_the_straight_part():
    data = draw(0, truth=lambda age: age / 20 + np.cos((age - 50) / 6))
    both, alone = (model(f"y ~ f(x) + {t}s(age)", data).fit() for t in ("age + ", ""))
    np.testing.assert_allclose(both.fittedvalues, alone.fittedvalues, atol=0.02)
    assert abs(both.params["age"] - 0.05) < 3 * both.bse["age"] < 0.015


def test_a_wild_value_does_not_stretch_the_smooth():
    data = draw(0)
    wild = model("y ~ f(x) + s(age)", data | {"age": np.r_[9999, data["age"][1:]]}).fit()
    clean = model("y ~ f(x) + s(age)", data).fit()
    wild, clean = (each.term_effect("s(age)")["estimate"] for each in (wild, clean))
    assert wild.index.max() < 80
    # If the fit keeps the wild row, that flattens the very end of the smooth, but no more.
    np.testing.assert_allclose(wild.iloc[:170], clean.iloc[:170], atol=0.1)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families(family):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 800)
    linear = 1.5 * np.sin(age / 8)
    y = rng.poisson(np.exp(linear)) if family == "poisson" else rng.logistic(size=800) < linear
    results = model("y ~ s(age)", {"y": y, "age": age}, family=family).fit()
    assert np.std(results.predict(which="linear") - linear) < 0.3


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("s(age, y)", FormulaError, "one numeric variable"),
        ("s(C(age > 50))", FormulaError, "one numeric variable"),
        ("s(np.sign(age - 50))", DataError, "at least 3 different values"),
        ("s(age, n_basis=2.5)", OptionError, "whole number from 3"),
    ],
)
def test_misuse(term, error, message):
    with pytest.raises(error, match=message):
        model(f"y ~ {term}", draw(0)).fit()


def test_the_bands_priors_keep_a_smooth_smooth():
    """A flat prior on its bends would give the band a scallop at every knot."""
    block = model("y ~ f(x) + s(age)", draw(0)).fit()._fit.estimate.problem.blocks[1]
    for shape in STEEP:
        bends = shape.variances(block)[1:]
        np.testing.assert_allclose(bends / bends[0], block.prior[1:])
