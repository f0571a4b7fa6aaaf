import cvxpy as cp
import numpy as np
import pytest
from helpers import Reference, integrals, model, splines
from scipy.optimize import linprog

import fdarobust as fr

SIZE = 7


def problem(seed, n=40, n_curves=3, tied=False):
    rng = np.random.default_rng(seed)
    terms = {}
    for j in range(n_curves):
        grid = rng.uniform(-5, 5) + np.cumsum(rng.uniform(0.1, 0.5, 15 + j))
        terms[f"x{j}"] = (
            rng.normal(size=(n, len(grid))).cumsum(axis=1) * rng.uniform(0.5, 2) + 3,
            grid,
        )
    y = terms["x0"][0][:, 4] - terms["x0"][0][:, 11] + rng.standard_t(3, n)
    return (np.round(y / 3) if tied else y), terms


def fit(y, terms, method="lad", exog=None, weights=None, options=None, **settings):
    curves = {
        name: fr.f(x, grid=grid, n_basis=SIZE, **(options or {}).get(name, {}))
        for name, (x, grid) in terms.items()
    }
    built = fr.FunctionalLinearModel(y, curves, exog, weights=weights)
    return built.fit(method, standardize=False, **settings)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("lam", "phi"), [(0.05, 0.1), (8.0, 0.0), (25.0, 2.0), (1e5, 1.0)])
@pytest.mark.parametrize("shape", [{}, {"n": 15, "n_curves": 12}, {"tied": True}])
def test_lad(seed, lam, phi, shape):
    y, terms = problem(seed, **shape)
    results = fit(y, terms, lam=lam, phi=phi)
    Reference(y, terms, SIZE, lam, phi).check(results)
    assert results.duality_gap < 1e-7


def test_no_penalty_is_plain_lad():
    y, terms = problem(4, n_curves=2)
    terms["copy"] = terms["x0"]
    design = np.hstack([np.ones((40, 1)), *(integrals(*term, SIZE) for term in terms.values())])
    dual = linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(-1, 1))
    assert np.abs(fit(y, terms, lam=0, phi=3).resid).sum() == pytest.approx(-dual.fun, rel=1e-7)


@pytest.mark.parametrize("shape", [{}, {"n": 15, "n_curves": 12}])
@pytest.mark.parametrize(
    ("settings", "loss"),
    [
        ({"method": "classical"}, lambda r: cp.square(r) / 2),
        ({"method": "huber", "huber_threshold": 0.7}, lambda r: cp.huber(r, 0.7) / 2),
        ({"quantile": 0.85}, lambda r: cp.abs(r) + 0.7 * r),
    ],
)
def test_other_losses_with_weights_and_a_covariate(settings, loss, shape):
    y, terms = problem(5, **shape)
    z, weights = np.random.default_rng(0).uniform(0.5, 3, (2, len(y)))
    weights /= weights.mean()
    results = fit(y, terms, exog=z, weights=weights, lam=9.0, phi=0.3, **settings)
    scalars = np.column_stack([np.ones(len(y)), z])
    Reference(y, terms, SIZE, 9.0, 0.3, loss, scalars, weights).check(results)


def test_term_weights_and_forced_curves():
    y, terms = problem(6)
    options = {"x0": {"penalty_weight": 0.2}, "x2": {"select": False}}
    results = fit(y, terms, options=options, lam=60.0, phi=0.1)
    Reference(y, terms, SIZE, 60.0, 0.1, factors={"x0": 0.2, "x2": 0}).check(results)
    assert results.selected == ["x0", "x2"]


def test_adaptive_penalty_is_a_weighted_lasso():
    y, terms = problem(7, n=80)
    results = fit(y, terms, penalty="adaptive", lam=3.0, phi=0.1)
    factors = results.selection_report()["penalty_weight"].to_dict()
    assert factors["x0"] == 1 < min(factors["x1"], factors["x2"])
    Reference(y, terms, SIZE, 3.0, 0.1, factors=factors).check(results)


@pytest.mark.parametrize("penalty", ["scad", "mcp"])
def test_concave_penalties_leave_a_strong_curve_nearly_unshrunk(penalty):
    y, terms = problem(8, n=150)
    results = fit(y, terms, penalty=penalty, lam=90.0, phi=0.0)
    Reference(y, terms, SIZE, 90.0, 0.0, factors={"x0": 0.01}).check(results, same_objective=False)
    assert results.selected == ["x0"]


def test_periodic_basis():
    y, terms = problem(9, n_curves=1)
    results = fit(y, terms, options={"x0": {"periodic": True}}, lam=2.0, phi=0.05)
    reference, grid = Reference(y, terms, SIZE, 2.0, 0.05), terms["x0"][1]
    jumps = np.array(
        [splines(grid, SIZE)(grid[0], k) - splines(grid, SIZE)(grid[-1], k) for k in range(3)]
    )
    reference.check(results, [jumps @ reference.coefs["x0"] == 0])


def test_effect_by_group():
    y, terms = problem(10, n=60, n_curves=1)
    (x, grid), g = terms["x0"], np.array(["a", "b"] * 30)
    data = {"y": y, "x": x, "g": g}
    results = model("y ~ f(x, grid=grid, n_basis=7):C(g)", data).fit(
        "lad", lam=2.0, phi=0.1, standardize=False
    )
    split = {f"x:C(g)[{level}]": (x * (g == level)[:, None], grid) for level in "ab"}
    scalars = np.column_stack([np.ones(60), g == "b"])
    Reference(y, split, SIZE, 2.0, 0.1, scalars=scalars).check(results)


def test_size_of_a_wild_response_does_not_matter():
    y, terms = problem(11)
    fits = [fit(y + size * (np.arange(40) < 3), terms, lam=8.0, phi=0.1) for size in (1e2, 1e13)]
    np.testing.assert_allclose(fits[0].fittedvalues, fits[1].fittedvalues, atol=1e-4)
