"""A covariate that goes with a curve gets none of the curve's effect."""

import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr

GRID = np.linspace(0, 1, 25)


def draw(seed, family="gaussian", effect=0.0, link=0.85, size=0.35, n=150):
    rng = np.random.default_rng(seed)
    level = rng.normal(size=n)
    x = 3 + level[:, None] + 0.1 * rng.normal(size=(n, 25)).cumsum(axis=1)
    z = link * level + np.sqrt(1 - link**2) * rng.normal(size=n)
    linear = size * level + effect * z
    responses = {
        "gaussian": linear + rng.normal(size=n),
        "binomial": rng.logistic(size=n) < 2 * linear,
        "poisson": rng.poisson(np.exp(1 + linear / 2)),
    }
    return {"y": responses[family], "x": pd.DataFrame(x, columns=GRID), "z": z}


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_an_idle_covariate_has_standard_normal_scores(family):
    fits = [model("y ~ f(x) + z", draw(seed, family), family=family).fit() for seed in range(40)]
    scores = np.array([each.tvalues["z"] for each in fits])
    assert abs(scores.mean()) < 0.4
    assert 0.7 < scores.std() < 1.3
    # The coefficients that predict do lean on the covariate.
    assert np.mean([each.prediction_params["z"] / each.bse["z"] for each in fits]) > 0.7


def test_the_estimates_are_near_those_of_least_squares_on_the_curves_level():
    for seed in range(5):
        data = draw(seed, effect=0.4)
        design = np.column_stack([np.ones(150), data["z"], data["x"].mean(axis=1)])
        expected = np.linalg.lstsq(design, data["y"], rcond=None)[0][:2]
        results = model("y ~ f(x) + z", data).fit()
        assert (np.abs(results.params - expected) < results.bse).all()


def test_prediction_params_give_the_predictions(tmp_path):
    data = draw(0, size=1.0)
    fitted = model("y ~ f(x) + z", data).fit()
    fitted.save(tmp_path / "model")
    results = fr.load(tmp_path / "model")
    pd.testing.assert_series_equal(results.params, fitted.params)
    intercept, slope = results.prediction_params
    of_curve = np.trapezoid(data["x"] * results.coef_values("x").to_numpy(), GRID)
    np.testing.assert_allclose(results.predict(data), intercept + slope * data["z"] + of_curve)
    assert "prediction_params" in str(results.summary())


def test_an_unrelated_covariate_is_not_adjusted():
    results = model("y ~ f(x) + z", draw(0, link=0.0)).fit()
    pd.testing.assert_series_equal(results.params, results.prediction_params, check_exact=True)
    assert "prediction_params" not in str(results.summary())


def test_a_lasso_keeps_its_solution_and_widens_its_interval():
    fits = [model("y ~ f(x) + z", draw(seed)).fit("lad", lam=1e3, phi=1e-4) for seed in range(12)]
    assert all(each.selected == [] and each.params.equals(each.prediction_params) for each in fits)
    assert np.mean([each.pvalues["z"] < 0.05 for each in fits]) < 0.2
