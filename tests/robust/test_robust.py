"""A quick subset of benchmarks/accuracy.py, and the default's behaviour on single samples."""

import numpy as np
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import ConvergenceWarning
from fdarobust.mixed import reml
from fdarobust.robust import responses
from fdarobust.simulation import run_study, simulate
from fdarobust.simulation.study import model_of

TEN = {"n": 200, "n_curves": 10, "betas": 3}
FORTY = {"n": 100, "share": 0.4}
ROUGH = {"n": 100, "curves": "rough", "noise": 0.5}
SCENARIOS = {
    "clean": TEN,
    "responses": TEN | {"damage": "response"},
    "peak, correlated": TEN | {"damage": "peak", "shared": 0.3},
    "ordinary": TEN | {"damage": "ordinary"},
    "every predictor": TEN | {"damage": "asymmetric", "damaged_curves": 10},
    "40% responses": FORTY | {"damage": "response"},
    "40% curves": FORTY | {"damage": "symmetric"},
    "many": {"n": 150, "n_curves": 40, "betas": 3},
    **{f"rough {kind}": ROUGH | {"damage": kind} for kind in ("flat", "swap")},
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_near_the_oracle(name):
    study = run_study({name: SCENARIOS[name]}, ["robust", "oracle"], runs=6, n_test=300)
    ours, errors = (
        study[study["method"] == "robust"],
        study.groupby("method")["excess_error"].mean(),
    )
    assert ours["exact_set"].sum() >= 5
    assert errors["robust"] < 2 * errors["oracle"]
    assert ours["set_aside"].mean() <= 0.02
    if "damage" in SCENARIOS[name] and not name.startswith("rough"):
        assert ours["detected"].mean() >= 0.95


def test_beats_lad_under_heavy_tails():
    study = run_study({"t2": TEN | {"errors": "t2"}}, ["robust", "lad"], runs=5, n_test=300)
    errors = study.groupby("method")["excess_error"].median()
    assert errors["robust"] < errors["lad"]


def test_seldom_selects_anything_from_noise():
    study = run_study({"null": TEN | {"betas": 0}}, ["robust"], runs=100, n_test=5)
    assert study["exact_set"].mean() >= 0.95


def test_verdicts():
    sample, z = (
        simulate(120, 2, curves="rough", noise=0.5),
        np.random.default_rng(1).normal(size=120),  # seed 0 would give the first point of x1
    )
    y, x = sample.y + 2 * z, sample.curves["x1"]
    y[0] += 50
    x[1, 10:15] += 3
    y[2] += 4 * sample.signal[2]
    x[2] *= 5
    z[3] = 400
    results = model("y ~ f(x1) + f(x2) + z", sample.data | {"y": y, "z": z}).fit()
    report = results.outlier_report()
    assert list(report["verdict"][:4]) == [
        "bad response",
        "bad curve",
        "unusual curve",
        "bad covariate",
    ]
    assert list(np.flatnonzero(report["outlier"])) == [0, 1, 3]
    assert list(report["predictor"][:4]) == ["", "x1", "x1", "z"]
    assert [report["start"][1], report["end"][1]] == list(sample.grid[[10, 14]])
    assert results.params["z"] == pytest.approx(2, abs=0.15)
    assert (results.robust_weights == 0).equals(report["outlier"].rename(None))


def test_the_ends_of_a_bent_relation_are_not_faults():
    data = fr.datasets.load_tecator()
    for fold in range(4):
        report = model("fat ~ f(absorbance)", data[data.index % 4 != fold]).fit().outlier_report()
        assert report["outlier"].mean() < 0.03
        assert report["verdict"].str.startswith("bad").equals(report["outlier"])


def test_a_bad_curve_in_most_rows():
    design = {"n_curves": 8, "betas": 8, "noise": 1.0}
    sample, test = (
        simulate(400, **design, damage="asymmetric", damaged_curves=8),
        simulate(300, **design, seed=1),
    )
    results = model(sample.formula, sample.data).fit()
    assert sample.damaged.mean() > 0.7
    assert results.selected == sample.active
    assert np.mean((results.predict(test.data) - test.signal) ** 2) < 0.5


def test_a_fresh_fit_gives_the_same_numbers():
    """Not a truth: a change of the model must show here, and be made on purpose."""
    results = model("fat ~ f(absorbance)", fr.datasets.load_tecator()).fit()
    np.testing.assert_allclose(results.fittedvalues[:3], [19.57943, 38.22437, 9.35302], rtol=1e-5)
    assert results.scale == pytest.approx(1.71966, rel=1e-4)


@pytest.mark.parametrize("n_basis", [20, None])
def test_many_bad_curves_in_a_large_sample_do_no_harm(n_basis):
    sample = simulate(**fr.simulation.Paper().scenarios()["iii", "asymmetric", 0.4])
    misses = model_of(sample, n_basis).fit().fittedvalues - sample.signal
    assert np.mean(misses[~sample.damaged] ** 2) < 0.2  # the errors' variance is 4


def test_beta_does_not_end_in_spikes():
    beta = model("fat ~ f(absorbance)", fr.datasets.load_tecator()).fit().coef_values("absorbance")
    assert beta.iloc[[0, 1, -2, -1]].abs().max() < beta.iloc[2:-2].abs().max()


@pytest.mark.parametrize("seed", range(5))
def test_a_lone_gross_response_is_set_aside(seed):
    sample = simulate(60, 1, noise=1, seed=seed)
    results = fr.FunctionalLinearModel(sample.y + 15 * (np.arange(60) == 9), sample.curves).fit()
    assert list(np.flatnonzero(results.robust_weights == 0)) == [9]


def test_a_covariate_is_screened_and_not_its_spline_columns(sample):
    visit = np.r_[np.ones(25), np.full(15, 2), np.arange(20) % 5 + 3]
    plain, spline = (
        model(f"y ~ f(x1) + {term}", sample.data | {"visit": visit}).fit().outlier_report()
        for term in ("visit", "bs(visit, df=4)")
    )
    assert spline["verdict"].equals(plain["verdict"])
    assert not spline["outlier"].any()


@pytest.mark.parametrize(
    ("module", "limit", "count"),
    [(responses, "MOST_PASSES", 1), (reml, "MOST_STEPS", 6)],
)
def test_a_loop_that_is_cut_short_says_so(module, limit, count, monkeypatch):
    sample = simulate(
        100, count, betas=min(count, 3), damage=["response", "peak"], errors="t2", shift=15
    )
    monkeypatch.setattr(module, limit, 1)
    with pytest.warns(ConvergenceWarning, match="had not settled"):
        assert not model(sample.formula, sample.data).fit().converged


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_a_forced_curve_stays(sample, method):
    built = model("y ~ f(x1) + f(x2, select=False)", sample.data)
    assert built.fit(method).selected == ["x1", "x2"]
    assert built.fit(method, lam=1e6).selected == ["x2"]


def test_default_quantile_keeps_the_tail_and_drops_bad_curves():
    train, test = simulate(600, 3, damage="partial", seed=1), simulate(4000, 3, seed=2)
    y, new_y = (
        s.signal + (s.y - s.signal) * np.maximum(1 + 3 * s.curves["x2"].mean(axis=1), 0.1)
        for s in (train, test)
    )
    y[np.flatnonzero(~train.damaged)[:3]] += 60
    results = fr.FunctionalLinearModel(y, train.curves).fit(quantile=0.9)
    report = results.outlier_report()
    assert results.selected == ["x1", "x2"]
    assert report["curve_flagged"][train.damaged].all()
    assert report["outlier"][train.damaged].mean() > 0.9
    assert report["curve_flagged"][report["outlier"]].all()
    fitted = results.predict(test.curves).to_numpy()
    for third in np.array_split((new_y <= fitted)[np.argsort(fitted)], 3):
        assert third.mean() == pytest.approx(0.9, abs=0.04)
