import numpy as np
import pytest
from scipy.integrate import quad

from fdarobust.solver import (
    Batch,
    CheckLoss,
    Design,
    Groups,
    HuberLoss,
    solve_exactly,
    solve_roughly,
)
from fdarobust.solver.certificate import certify
from fdarobust.solver.penalties import CONCAVE


def batch(n, sizes, count=1):
    rng = np.random.default_rng(0)
    columns = np.vstack([np.ones(n), rng.normal(size=(sum(sizes), n))])
    y = columns[1] + rng.normal(size=n)
    weights = 1.0 * (np.arange(n) % 7 != np.arange(count)[:, None])
    lam = np.full((count, len(sizes)), np.sqrt(n))
    return Batch(
        y,
        [Design(columns)],
        1,
        Groups(np.array(sizes)),
        np.zeros(count, int),
        weights,
        lam,
        CheckLoss(),
    )


@pytest.mark.parametrize(("n", "sizes"), [(30, [3, 5]), (30, [9] * 12), (2000, [12, 9, 14])])
def test_rough_batch_is_near_each_exact_fit(n, sizes):
    problems = batch(n, sizes, count=3)
    rough = solve_roughly(problems, None, 1e-3, 100)
    found = problems.objective(rough.point.coef, rough.resid)
    for b in range(3):
        one = problems.take(np.array([b]))
        exact = solve_exactly(one, 1e-7, 100)
        assert 0 <= found[b] / one.objective(exact.point.coef, exact.resid)[0] - 1 < 3e-3


def test_gap_bounds_the_excess_of_any_point():
    one, rng = batch(40, [3, 4]), np.random.default_rng(1)
    exact = solve_exactly(one, 1e-7, 100)
    optimum = one.objective(exact.point.coef, exact.resid)
    for size in (1e-4, 1e-2, 1.0):
        coef, dual = (
            x + size * rng.normal(size=x.shape) for x in (exact.point.coef, exact.point.dual)
        )
        coef, gap = certify(one, coef, dual)
        assert gap >= 1 - optimum / one.objective(coef, one.y - one.predict(coef)) > 0


def test_huber_change_is_the_difference_of_values():
    resid, move = np.random.default_rng(2).normal(size=(2, 200)) * 2
    loss = HuberLoss(0.8)
    np.testing.assert_allclose(
        loss.change(resid, move, resid), loss.value(resid + move) - loss.value(resid), atol=1e-12
    )


@pytest.mark.parametrize("penalty", CONCAVE.values())
@pytest.mark.parametrize("size", [0.5, 2.0, 9.0])
def test_penalty_is_the_integral_of_its_slope(penalty, size):
    assert penalty.value(size) == pytest.approx(
        quad(penalty.slope, 0, size, limit=200)[0], rel=1e-6
    )
