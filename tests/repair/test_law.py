"""The banded algebra against dense matrices."""

import numpy as np
import pytest

from fdarobust.repair.estimation import estimate_law
from fdarobust.repair.law import BLOCK, apply_filters
from fdarobust.repair.runs import list_runs, sum_over_runs
from fdarobust.repair.stuck import find_stuck, learn_tie_surprise

POINTS = 3 * BLOCK


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(61, 4)) @ rng.normal(size=(4, POINTS))
    curves += rng.normal(size=curves.shape).cumsum(axis=1)
    law = estimate_law(curves[1:], np.zeros((60, POINTS), bool), is_filled=True)[0]
    filters = apply_filters(law.filters, np.eye(POINTS))
    precision = filters @ (np.eye(POINTS) - law.components.T @ law.components) @ filters.T
    centred = curves[0] - np.linalg.solve(filters.T, law.centre)
    return law, precision, centred, law.gradient(law.noise(law.innovations(curves[:1])))[0]


@pytest.mark.parametrize("points", [[0], [5, 6, 7, 9, 14, 60, POINTS - 1], range(20, 90)])
def test_the_filling_is_the_conditional_mean(case, points):
    law, precision, centred, gradient = case
    points, covariance = np.array(points), np.linalg.inv(precision)
    known = np.delete(np.arange(POINTS), points)
    weights = np.linalg.solve(covariance[np.ix_(known, known)], centred[known])
    expected = centred[points] - covariance[np.ix_(points, known)] @ weights
    np.testing.assert_allclose(law.excess(points, gradient), expected, atol=1e-6)


@pytest.mark.parametrize(("start", "stop"), [(3, 120), (POINTS - 1, 30), (9, -1)])
def test_gains_are_falls_in_the_mahalanobis_distance(case, start, stop):
    law, precision, centred, gradient = case
    points, covariance = np.arange(start, stop, np.sign(stop - start)), np.linalg.inv(precision)
    gains = law.gains(start, stop, gradient)
    for width in 1, len(points) // 2, len(points):
        known = np.delete(np.arange(POINTS), points[:width])
        left = centred[known] @ np.linalg.solve(covariance[np.ix_(known, known)], centred[known])
        assert gains[width - 1] == pytest.approx(centred @ precision @ centred - left, abs=1e-5)


def test_an_allowed_shape_leaves_no_noise(case):
    law, shape = case[0], np.exp(-((np.arange(POINTS)[None] - 50.0) ** 2) / 8)
    filtered = apply_filters(law.filters, shape)
    assert np.abs(law.allowing(shape).noise(filtered)).max() < 1e-6 * np.abs(filtered).max()


def test_runs_do_not_cross_rows():
    marks = np.array([[0, 1, 1], [1, 0, 1]], bool)
    assert np.array(list_runs(marks)).T.tolist() == [[0, 1, 3], [1, 0, 1], [1, 2, 3]]
    assert sum_over_runs(marks, np.array([1.0, 2, 4])).tolist() == [[0, 6, 6], [1, 0, 4]]


def test_ties_are_a_fault_only_where_sound_curves_have_none():
    rng = np.random.default_rng(1)
    smooth, rain = rng.normal(size=(50, 80)), rng.poisson(0.3, (50, 80)).astype(float)
    smooth[3, 10:18] = smooth[3, 10]
    assert np.argwhere(find_stuck(smooth, learn_tie_surprise(smooth))).tolist() == [
        [3, point] for point in range(10, 18)
    ]
    assert not find_stuck(rain, learn_tie_surprise(rain)).any()
