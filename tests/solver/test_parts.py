from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import block_diag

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
from fdarobust.solver.negligible import strong_columns
from fdarobust.solver.penalties import CONCAVE
from fdarobust.solver.tall import by_strong_columns
from fdarobust.solver.wide import by_rows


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


def one_pass(problems):
    """Random row weights, ridges, axes and descents, and the penalties' matrices in full."""
    rng, groups = np.random.default_rng(4), problems.groups
    root = problems.weights * rng.uniform(0.5, 2, problems.weights.shape)
    ridge = rng.uniform(5, 20, problems.lam.shape)
    axis = rng.normal(size=(len(problems), groups.sizes.sum()))
    axis *= 0.9 / groups.spread(groups.norm(axis))
    penalties = []
    for strengths, own in zip(ridge, axis, strict=True):
        blocks = [np.eye(len(own[part])) - np.outer(own[part], own[part]) for part in groups.slices]
        penalties.append(block_diag(0, *map(np.multiply, strengths, blocks)))
    return root, ridge, axis, rng.normal(size=(len(problems), len(penalties[0]))), penalties


def test_weak_columns_are_solved_as_if_the_rows_did_not_curve_them():
    problems = batch(200, [6, 8, 5], count=3)
    columns, weak = problems.designs[0].columns, [4, 5, 6, 10, 14, 15, 16, 17, 18, 19]
    columns[weak] *= 1e-3
    root, ridge, axis, descent, penalties = one_pass(problems)
    assert np.flatnonzero(~strong_columns(problems, root, ridge, axis)[0]).tolist() == weak
    steps = by_strong_columns(problems, root, ridge, axis, descent)
    for b, step in enumerate(steps):
        weighted = columns * root[b]
        weighted[weak] = 0
        expected = np.linalg.solve(weighted @ weighted.T + penalties[b], descent[b])
        np.testing.assert_allclose(step, expected, atol=1e-6)


@pytest.mark.parametrize(("single", "atol"), [(False, 1e-10), (True, 1e-4)])
def test_the_solve_by_rows_is_the_solve_by_columns(single, atol):
    problems = batch(25, [9] * 8, count=3)
    root, ridge, axis, rest, penalties = one_pass(problems)
    response = root * problems.y
    steps, left = by_rows(problems, root, ridge, axis, rest, response, single)
    for b, step in enumerate(steps):
        weighted = problems.designs[0].columns * root[b]
        matrix = weighted @ weighted.T + penalties[b]
        expected = np.linalg.solve(matrix, rest[b] + weighted @ response[b])
        np.testing.assert_allclose(step, expected, atol=atol)
        np.testing.assert_allclose(left[b], response[b] - expected @ weighted, atol=atol)


def test_a_rough_fit_with_weak_columns_knows_which_groups_are_in_the_model():
    problems = batch(300, [12] * 5, count=7)
    problems.designs[0].columns[1:] *= np.tile(0.6 ** np.arange(12), 5)[:, None]
    rough = None
    for factor in 0.5 ** np.arange(1, 9):
        rough = solve_roughly(problems.at(factor), rough, 2e-2, 100)
        if factor < 0.1:
            exact = solve_exactly(problems.at(factor), 1e-7, 100)
            np.testing.assert_array_equal(rough.in_model, problems.norms(exact.point.coef) > 0)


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
