"""The default is at ease with sound data."""

import re

import numpy as np
import pytest
import scenarios
from sklearn.linear_model import RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


@pytest.mark.parametrize("make", scenarios.SOUND, ids=lambda make: make.__name__)
def test_sound_data_stay_and_predict_as_well_as_ridge(make):
    figures = []
    for case in map(make, range(12)):
        results, flat, n = case.fit(), np.hstack(list(case.curves.values())), case.n
        ridge = RidgeCV(flat.var(axis=0).sum() * np.logspace(-8, 4, 30)).fit(flat[:n], case.y[:n])
        misses = case.misses(results)
        frame = results.get_prediction(case.part(slice(n, None))).summary_frame(0.1)
        figures.append(
            [
                np.linalg.norm(misses) / np.linalg.norm(ridge.predict(flat[n:]) - case.y[n:]),
                np.mean(results.robust_weights == 0),
                misses.mean() / np.abs(case.y - case.y.mean()).mean(),
                np.mean(
                    (frame["obs_ci_lower"] <= case.y[n:]) & (case.y[n:] <= frame["obs_ci_upper"])
                ),
            ]
        )
    ratio, set_aside, bias, covered = np.mean(figures, axis=0)
    assert ratio <= 1.15
    assert set_aside <= 0.03
    assert abs(bias) <= 0.12
    assert covered >= 0.86


def test_idle_curves_do_not_coarsen_the_basis():
    alone, crowded = (scenarios.line_spectra(0, idle) for idle in (0, 12))
    results = crowded.fit()
    assert results.selected == ["x"]
    assert np.std(crowded.misses(results)) < 1.02 * np.std(alone.misses(alone.fit())) < 0.1


def test_a_minority_that_stays_is_reported():
    results = scenarios.second_instrument(0).fit()
    count = (results.outlier_report()["verdict"] == "unusual curve").sum()
    assert count > 5
    assert re.search(rf"Flagged but kept: +{count} ", str(results.summary()))


@pytest.mark.parametrize(("count", "advised"), [(3, False), (60, True)])
def test_a_large_group_that_stays_is_put_to_the_user(count, advised):
    case = scenarios.simulated(0, 300, curves="rough")
    case.curves["x1"][:count, -1] += 100 * case.curves["x1"].std()
    assert ("flagged rows were kept" in str(case.fit().summary())) == advised
