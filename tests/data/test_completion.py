import numpy as np
import pandas as pd
import pytest
from helpers import FIXED

import fdarobust as fr
from fdarobust.data.completion import CurveModel, learn_from_gaps
from fdarobust.simulation import simulate


def with_gaps(curves):
    gappy = curves.copy()
    for row, first in enumerate(np.random.default_rng(0).choice([0, 15, 30, 42], 30)):
        gappy[row, first : first + 8] = np.nan
    return gappy


def test_completion_is_the_normal_conditional_mean():
    rng, steps = np.random.default_rng(0), np.arange(12)
    model = CurveModel(rng.normal(size=12), rng.normal(size=(2, 12)), np.full(12, 0.5), 3.0)
    covariance = model.loadings.T @ model.loadings + 0.25 * np.exp(
        -np.abs(steps[:, None] - steps) / 3
    )
    seen, values = np.array([2, 3, 7, 9]), rng.normal(size=4)
    pull = np.linalg.solve(covariance[np.ix_(seen, seen)], values - model.mean[seen])
    np.testing.assert_allclose(
        model.complete(1.0 * seen, values), model.mean + covariance[:, seen] @ pull
    )


@pytest.mark.parametrize(("kind", "ratio"), [("paper", 0.1), ("rough", 1.0)])
def test_filling_beats_straight_lines_even_beside_a_wild_curve(kind, ratio):
    curves = simulate(120, 1, curves=kind).curves["x1"] + np.sin(np.arange(50) / 3) / 5
    curves[-1, 20:25] += 1e6
    gappy = with_gaps(curves)
    linear = pd.DataFrame(gappy).interpolate(axis=1, limit_direction="both").to_numpy()
    learn_from_gaps(gappy).fill(gappy)
    assert np.linalg.norm(gappy - curves) < ratio * np.linalg.norm(linear - curves)


def test_rows_with_gaps_stay_and_predict_alone_as_in_a_batch():
    sample = simulate(80, 1)
    gappy = with_gaps(sample.curves["x1"])
    results = fr.FunctionalLinearModel(sample.y, gappy).fit(**FIXED)
    assert results.nobs == 80
    assert "Gaps were filled in 30 curves of x" in str(results.summary())
    assert results.predict(gappy[:1]).item() == pytest.approx(results.fittedvalues[0])
    whole = fr.FunctionalLinearModel(sample.y, sample.curves["x1"]).fit(**FIXED)
    np.testing.assert_allclose(whole.predict(gappy), whole.fittedvalues, atol=0.02)


def test_sparse_noisy_curves_at_their_own_times():
    rng = np.random.default_rng(0)
    scores, times = rng.normal(size=(300, 2)), rng.uniform(0, 1, (300, 6))
    values = (
        scores[:, :1] + scores[:, 1:] * np.sin(2 * np.pi * times) + rng.normal(0, 0.3, times.shape)
    )
    table = pd.DataFrame({"id": np.arange(300).repeat(6), "t": times.ravel(), "v": values.ravel()})
    data = pd.DataFrame({"y": scores[:, 1] + rng.normal(0, 0.1, 300)})
    data["x"] = fr.curves_from_long(table.sample(frac=1, random_state=0), "id", "t", "v")
    results = fr.FunctionalLinearModel.from_formula("y ~ f(x)", data[:200]).fit()
    predicted = results.predict(data[200:])
    # The best possible predictor, which knows the curves' law.
    design = np.stack([np.ones_like(times), np.sin(2 * np.pi * times)], axis=1)
    best = np.linalg.solve(
        design @ design.swapaxes(1, 2) + 0.09 * np.eye(2), design @ values[:, :, None]
    )
    assert np.std(predicted - scores[200:, 1]) < 1.25 * np.std(best[200:, 1, 0] - scores[200:, 1])
    assert results.predict(data[205:206]).item() == pytest.approx(predicted[205])
