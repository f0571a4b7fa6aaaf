import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import NM, model, spectra

import fdarobust as fr
from fdarobust.exceptions import ExtrapolationWarning
from fdarobust.simulation import simulate

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


def frame_of(results, data, **options):
    return results.get_prediction(data, **options).summary_frame(0.1)


@pytest.fixture(scope="module")
def calibration():
    x, y = spectra(n=600)
    return fr.FunctionalLinearModel(y[:100], x[:100]).fit(), x[100:]


FAULTS = {
    "peak": lambda x: x + 0.1 * (np.abs(NM - 1200) < 30),
    "gain": lambda x: 5 * x - 4 * x.median(),
    "shift": lambda x: x.shift(1, axis=1).bfill(axis=1),
}


def test_clean_rows_are_trusted_in_silence(calibration):
    results, new = calibration
    with warnings.catch_warnings(action="error"):
        frame = frame_of(results, new)
    assert frame["trusted"].mean() > 0.97
    assert frame["trusted"].equals(frame["novelty"] <= 3)
    assert frame["trusted"].equals(frame["reason"] == "")


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_not(calibration, fault):
    results, new = calibration
    with pytest.warns(ExtrapolationWarning, match="new curves of 'x'"):
        frame = frame_of(results, FAULTS[fault](new))
    assert frame["trusted"].mean() < 0.05
    assert frame["reason"].mode().item() == "x is unlike the training rows"


def test_a_verdict_does_not_depend_on_the_batch(calibration):
    results, new = calibration
    batch = pd.concat([new[:2], FAULTS["gain"](new)[2:4], new[4:6]])
    batch.iloc[4, 10:30], batch.iloc[5] = np.nan, np.nan
    whole = frame_of(results, batch)
    alone = pd.concat([frame_of(results, batch[k : k + 1]) for k in range(5)])
    pd.testing.assert_frame_equal(whole[:5], alone, rtol=1e-8)
    assert whole.iloc[5][["trusted", "reason"]].tolist() == [False, "a value is missing"]


def test_a_minority_that_training_kept_is_trusted():
    x, y = spectra(n=600)
    other = np.arange(600) % 4 == 0
    x += 0.3 * np.outer(other, np.sin(NM / 15))
    results = fr.FunctionalLinearModel(y[:200], x[:200]).fit()
    assert results.outlier_report()["curve_flagged"][other[:200]].all()
    assert frame_of(results, x[200:][other[200:]])["trusted"].mean() > 0.95
    without = fr.FunctionalLinearModel(y[:200][~other[:200]], x[:200][~other[:200]]).fit()
    assert not frame_of(without, x[200:][other[200:]])["trusted"].any()


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_faults_in_training_do_not_vouch_for_new_ones(method):
    x, y = spectra(n=300)
    train = pd.concat([FAULTS["gain"](x)[:20], x[20:150]])
    results = fr.FunctionalLinearModel(y[:150], train).fit(method)
    assert frame_of(results, FAULTS["gain"](x)[150:])["trusted"].mean() < 0.1


def test_only_what_the_model_uses_counts():
    sample = simulate(100, 2, curves="rough", noise=0.5)
    data = sample.data | {"age": np.random.default_rng(0).normal(50, 10, 100)}
    results = model("y ~ f(x1) + f(x2) + age", data).fit()
    assert results.selected == ["x1"]
    wild = data | {"x2": 100 * sample.curves["x2"]}
    pd.testing.assert_frame_equal(frame_of(results, wild), frame_of(results, data))
    with pytest.warns(ExtrapolationWarning, match="new values of 'age'"):
        frame = frame_of(results, data | {"age": 12 * data["age"]})
    assert set(frame["reason"]) == {"age is unlike the training rows"}


def test_an_unseen_combination_is_an_extrapolation():
    a, noise, errors = np.random.default_rng(0).normal(size=(3, 80))
    results = model("y ~ a + b", {"y": a + errors, "a": a, "b": a + 0.01 * noise}).fit()
    frame = frame_of(results, {"a": [1.0, 1.0], "b": [1.0, -1.0]})
    assert frame["reason"].tolist() == ["", "the model extrapolates"]


def test_gaps_widen_intervals_by_their_own_error():
    train, test = (simulate(n, 1, curves="rough", noise=0.1, seed=n) for n in (200, 300))
    results = fr.FunctionalLinearModel(train.y, train.curves).fit()
    gappy = pd.DataFrame(test.curves["x1"], copy=True)
    gappy.iloc[:, 15:35] = np.nan
    whole, filled = (frame_of(results, x) for x in (test.curves, gappy.to_numpy()))
    widths = [(each["obs_ci_upper"] - each["obs_ci_lower"]).mean() for each in (whole, filled)]
    errors = [np.std(each["predicted"] - test.y) for each in (whole, filled)]
    assert errors[1] > 3 * errors[0]
    assert widths[1] / widths[0] == pytest.approx(errors[1] / errors[0], rel=0.35)
    assert filled["reason"].mode().item() == "gaps hide too much"


def test_gaps_are_not_filled_from_rows_that_were_set_aside():
    x, y = spectra(n=120)
    new, spoilt = x[100:].copy(), x[:100].copy()
    new.iloc[:, 15:35] = np.nan
    spoilt.iloc[:5, 20:30] += 1
    clean, dirty = (fr.FunctionalLinearModel(y[:100], each) for each in (x[:100], spoilt))
    widths = [
        frame_of(built.fit(drop=range(5)), new).eval("obs_ci_upper - obs_ci_lower").mean()
        for built in (clean, dirty)
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.05)


def test_every_pretreatment_predicts_one_row_alike_in_a_new_process(tmp_path):
    data = fr.datasets.load_tecator()
    formula = "fat ~ f(absorbance, scatter='msc', smooth=20, deriv=1, within=(870, 1030))"
    results = model(formula, data[:150]).fit()
    results.save(tmp_path / "m")
    code = (
        "import sys, fdarobust as fr; row = fr.datasets.load_tecator()[170:171];"
        "print(*fr.load(sys.argv[1]).get_prediction(row).summary_frame(0.1).iloc[0, :4])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True)
    expected = frame_of(results, data[150:]).iloc[20, :4].astype(float)
    np.testing.assert_allclose(np.array(printed.split(), float), expected, rtol=1e-9)
