import numpy as np
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import ExtrapolationWarning, NotAvailableError, SmallSampleWarning
from fdarobust.simulation import simulate

ROUGH = {"curves": "rough", "noise": 1.0}


def holds(frame, values):
    return (frame.iloc[:, 1].to_numpy() <= values) & (values <= frame.iloc[:, 2].to_numpy())


@pytest.mark.parametrize(
    ("method", "damage"), [("robust", ()), ("robust", "response"), ("robust", "peak"), ("lad", ())]
)
def test_coverage(method, damage):
    found, test = [], simulate(500, **ROUGH, seed=99)
    for seed in range(10):
        train = simulate(150, **ROUGH, damage=damage, seed=seed)
        results = model(train.formula, train.data).fit(method)
        frame = results.get_prediction(test.data).summary_frame(0.1)
        width = np.mean(frame["obs_ci_upper"] - frame["obs_ci_lower"])
        found.append([holds(frame, test.y).mean(), width])
    prediction, width = np.mean(found, axis=0)
    assert 0.87 <= prediction <= 0.95
    assert width < 1.2 * 2 * 1.645


def test_interval_around_a_quantile_is_lopsided():
    train, test = simulate(400, seed=1), simulate(2000, seed=2)
    frame = (
        model(train.formula, train.data)
        .fit("lad", quantile=0.9)
        .get_prediction(test.data)
        .summary_frame(0.1)
    )
    assert np.mean(test.y < frame["obs_ci_lower"]) == pytest.approx(0.05, abs=0.03)
    assert np.mean(test.y > frame["obs_ci_upper"]) == pytest.approx(0.05, abs=0.03)


def test_what_cannot_be_given_says_why(sample):
    results = model(sample.formula, sample.data).fit()
    with pytest.raises(NotAvailableError, match="'x2' was dropped.*conditional"):
        results.conf_band("x2")
    with pytest.warns(SmallSampleWarning, match="too few"):
        assert np.isinf(
            results.get_prediction(sample.data).summary_frame(0.001)["obs_ci_upper"]
        ).all()


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_far_curves_warn(sample, method):
    results = fr.FunctionalLinearModel(sample.y, sample.curves).fit(method)
    new = simulate(200, curves="rough", n_points=20, seed=5).curves
    results.predict(new)
    new["x1"][3, 5:9] += 2
    with pytest.warns(ExtrapolationWarning, match=r"1 of the new curves of 'x1'.*\[3\]"):
        results.predict(new)
