import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.inference.significance import flip_pvalue
from fdarobust.simulation import simulate

ROUGH = {"curves": "rough", "noise": 1.0, "n_points": 30}


def pvalues(formula, data, fit=None, **options):
    return model(formula, data, **options).fit(**fit or {}).curve_tests()["pvalue"]


def test_tail_against_every_flip():
    scores = np.random.default_rng(0).normal(size=(16, 4)) * [1, 0.7, 0.5, 0.2]
    signs = np.array(list(itertools.product([-1, 1], repeat=16)))
    flipped = np.sum((signs @ scores) ** 2, axis=1)
    for level in 0.2, 0.05, 0.01:
        found = flip_pvalue(np.quantile(flipped, 1 - level), scores, np.ones(16))
        assert found == pytest.approx(level, rel=0.15)


@pytest.mark.parametrize("case", ["gaussian", "binomial", "poisson", "subjects", "lad"])
def test_active_curves_are_found_and_idle_ones_are_uniform(case):
    found = []
    for seed in range(8):
        sample, rng = simulate(200, 6, **ROUGH, shared=0.4, seed=seed), np.random.default_rng(seed)
        data, options, linear = sample.data, {}, sample.signal / sample.signal.std()
        if case == "binomial":
            data["y"], options = 1 * (rng.logistic(size=200) < 2 * linear), {"family": case}
        if case == "poisson":
            data["y"], options = rng.poisson(np.exp(1 + linear / 2)), {"family": case}
        if case == "subjects":
            first = np.arange(200) // 4 * 4
            data |= {name: x[first] for name, x in sample.curves.items() if name != "x1"}
            data["y"], options = sample.y + 3 * rng.normal(size=200)[first], {"subjects": first}
        fit = {"method": "lad"} if case == "lad" else {}
        found.append(pvalues(sample.formula, data, fit, **options))
    active, idle = np.hsplit(np.array(found), [1])
    assert active.max() < 0.01
    assert np.mean(idle < 0.05) <= 0.125
    assert 0.35 < idle.mean() < 0.7


def test_the_rows_are_those_of_the_fit_and_extreme_patients_count():
    rng = np.random.default_rng(0)
    level = np.r_[rng.normal(size=140), rng.normal(-5, 0.5, 10)]
    x = level[:, None] + rng.normal(size=(150, 30)).cumsum(axis=1) / 10
    results = model("y ~ f(x)", {"y": 0.25 * level + rng.normal(size=150), "x": x}).fit()
    assert results.outlier_report()["curve_flagged"].sum() >= 4
    tests = results.curve_tests().loc["x"]
    assert tests["nobs"] == (results.robust_weights > 0).sum() >= 148
    assert tests["pvalue"] < 0.01


def test_a_few_grossly_faulty_rows_cannot_buy_an_effect():
    found = []
    for seed in range(6):
        sample = simulate(150, 1, betas=0, **ROUGH, seed=seed)
        x, y = sample.curves["x1"], sample.y
        x[:8], y[:8] = x[:8] + 20 * x.std(), y[:8] + 3
        found.append(pvalues("y ~ f(x, select=False)", {"y": y, "x": x})["x"])
    assert np.median(found) > 0.15


@pytest.mark.parametrize("damage", ["response", "peak", "gain"])
def test_bad_rows_cannot_hide_one(damage):
    samples = [simulate(150, **ROUGH | {"noise": 6.0}, damage=damage, seed=k) for k in range(5)]
    found = [pvalues(sample.formula, sample.data)["x1"] for sample in samples]
    assert max(found) < 0.05
    assert np.median(found) < 1e-5


def test_a_curve_that_acts_only_through_a_bend():
    sample = simulate(200, 2, **ROUGH)
    bend = (sample.signal / sample.signal.std()) ** 2
    data = sample.data | {"y": bend + 0.3 * (sample.y - sample.signal)}
    found = pvalues(sample.formula, data, {"nonlinear": True})
    assert found["x1"] < 1e-3 < 0.02 < found["x2"]


def test_a_weight_is_a_repeat():
    sample = simulate(80, **ROUGH | {"noise": 8.0})
    counts = np.arange(80) % 3 + 1
    data = {
        name: pd.DataFrame(x).iloc[np.arange(80).repeat(counts)] for name, x in sample.data.items()
    }
    data = {name: x.to_numpy().squeeze() for name, x in data.items()}
    np.testing.assert_allclose(
        pvalues(sample.formula, sample.data, weights=counts), pvalues(sample.formula, data), 1e-4
    )


def test_curves_with_nothing_of_their_own():
    sample = simulate(60, 1, **ROUGH)
    z = np.random.default_rng(0).normal(size=60)
    data = sample.data | {"z": z, "level": np.outer(z, np.ones(9))}
    assert pvalues("y ~ f(x1) + f(level) + z", data)["level"] == 1
    assert pvalues("y ~ z", data).empty


@pytest.mark.parametrize("count", [2, 13])
def test_after_loading(tmp_path, count):
    sample = simulate(60, count, **ROUGH)
    results = model(sample.formula, sample.data).fit()
    results.save(tmp_path / "model")
    pd.testing.assert_frame_equal(fr.load(tmp_path / "model").curve_tests(), results.curve_tests())


def test_an_idle_curve_beside_strong_ones():
    found = []
    for seed in range(12):
        sample = simulate(100, 8, betas=3, **ROUGH | {"noise": 0.5}, seed=seed)
        found.extend(pvalues(sample.formula, sample.data).iloc[3:])
    assert np.mean(np.array(found) < 0.05) <= 0.12
    assert np.mean(found) > 0.44


def test_the_discount_of_heavy_tails_buys_no_effect():
    found = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        data = {"x": rng.normal(size=(100, 10)).cumsum(axis=1), "y": rng.standard_t(2, 100)}
        found.append(pvalues("y ~ f(x, select=False)", data)["x"])
    assert np.mean(np.array(found) < 0.2) < 0.25
    assert np.mean(found) > 0.47
