import numpy as np
import pytest

from fdarobust._numerics import quantile
from fdarobust.robust import screen
from fdarobust.robust.screen import FLAG_ABOVE, learn_screen, screen_covariates
from fdarobust.simulation import simulate


def screened(curves):
    return learn_screen(curves, np.arange(len(curves)), np.ones(len(curves)))


@pytest.mark.parametrize("most_rows", [80, 2000])
@pytest.mark.parametrize("damage", ["asymmetric", "peak", "partial", "ordinary", "noise"])
def test_screen_finds_damage_and_little_else(damage, most_rows, monkeypatch):
    monkeypatch.setattr(screen, "MOST_ROWS", most_rows)
    sample = simulate(200, 1, damage=damage)
    flagged = screened(sample.curves["x1"])[1] > FLAG_ABOVE
    assert flagged[sample.damaged].all()
    assert flagged[~sample.damaged].mean() < 0.1


def test_screen_locates_damage_where_all_other_curves_agree():
    curves = simulate(100, 1, curves="rough").curves["x1"]
    curves[:, :15] = 2.0
    curves[7, 5:10] += 3
    found, outlyingness, _ = screened(curves)
    assert (outlyingness > FLAG_ABOVE).mean() < 0.08
    assert outlyingness.argmax() == 7
    assert np.ravel(found.worst_stretch(curves[7:8])).tolist() == [5, 9]


def test_a_group_is_outlying_but_not_isolated():
    curves = simulate(150, 1, curves="rough").curves["x1"]
    curves[:20] += np.sin(np.arange(50.0))
    curves[20] += np.cos(2 * np.arange(50.0))
    _, outlyingness, isolation = screened(curves)
    assert (outlyingness[:21] > FLAG_ABOVE).all()
    assert isolation[:20].max() < 2 < 8 < isolation[20]


def test_the_median_curve_is_not_kept():
    curves = np.arange(11.0)[:, None] ** 2 + np.sin(np.arange(30.0))
    assert not np.isin(screened(curves)[0].centre, curves).any()


def test_indicators_are_never_outlying():
    columns = np.column_stack([np.arange(50) == 3, np.r_[np.linspace(-1, 1, 49), 99]])
    assert np.argwhere(screen_covariates(columns, np.ones(50))[0] > 3.5).tolist() == [[49, 1]]


@pytest.mark.parametrize("share", [0.25, 0.5, 0.55])
def test_weighted_quantile_counts_repeats(share):
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=(12, 3)), np.array([1, 2, 3, 2] * 3)
    repeated = values.repeat(counts, axis=0)
    expected = np.quantile(repeated, share, axis=0, method="averaged_inverted_cdf")
    np.testing.assert_allclose(quantile(values, share, 1.0 * counts), expected)
    np.testing.assert_allclose(quantile(repeated, share), expected)
