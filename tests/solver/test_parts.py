from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad

from fdarobust.solver import (
    Batch,
    CheckLoss,
    Design,
    Groups,
    HuberLoss,
    LogisticLoss,
    PoissonLoss,
    interpolate,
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


@pytest.mark.parametrize(("n", "sizes"), [(400, [20, 20, 20]), (90, [10] * 30)])
@pytest.mark.parametrize("spread", [1.0, 1e-5])
def test_single_precision_does_not_cost_accuracy(n, sizes, spread):
    """With nearly equal columns it has too few digits, and double precision must take over."""
    problems = batch(n, sizes, count=2).at(spread)
    columns = problems.designs[0].columns
    columns[2:] = columns[1] + spread * (columns[2:] - columns[1])
    rough = solve_roughly(problems, None, 1e-3, 100)
    exact = solve_exactly(problems, 1e-7, 100)
    found, least = (problems.objective(each.point.coef, each.resid) for each in (rough, exact))
    assert exact.converged.all()
    assert (found < 1.003 * least).all()
    np.testing.assert_allclose(
        rough.resid, problems.y - problems.predict(rough.point.coef), atol=1e-7
    )


def test_the_gap_of_an_interpolated_solution_bounds_its_excess():
    problems = batch(60, [3, 4, 5])
    ends = [(factor, solve_exactly(problems.at(factor), 1e-9, 100)) for factor in (1.6, 0.5)]
    blend, exact = interpolate(problems, *ends, np.array([1e-4])), solve_exactly(problems, 1e-9, 99)
    found, least = (problems.objective(each.point.coef, each.resid) for each in (blend, exact))
    assert 1e-4 < 1 - least / found < blend.gap < 0.2
    assert not blend.converged
    np.testing.assert_allclose(blend.resid, problems.y - problems.predict(blend.point.coef))


@pytest.mark.parametrize("kind", ["binomial", "poisson", "negative binomial"])
def test_a_deviances_gap_bounds_the_excess_of_any_point(kind):
    one, rng = batch(50, [3, 4]), np.random.default_rng(3)
    y = 1.0 * rng.poisson(np.exp(one.y / 2))
    loss = {
        "binomial": LogisticLoss(np.sign(y)),
        "poisson": PoissonLoss(y),
        "negative binomial": LogisticLoss(y, y + 2, -np.log(2)),
    }[kind]
    one = replace(one, y=np.zeros(50), loss=loss).at(0.3)
    exact = solve_exactly(one, 1e-9, 100)
    optimum = one.objective(exact.point.coef, exact.resid)
    for size in (1e-3, 1e-1, 3.0):
        coef, dual = (
            x + size * rng.normal(size=x.shape) for x in (exact.point.coef, exact.point.dual)
        )
        coef, gap = certify(one, coef, dual)
        assert gap >= 1 - optimum / one.objective(coef, -one.predict(coef)) > 0
        move = size * rng.normal(size=exact.resid.shape)
        rise = loss.value(exact.resid + move) - loss.value(exact.resid)
        np.testing.assert_allclose(loss.change(exact.resid, move, move), rise, atol=1e-9)
