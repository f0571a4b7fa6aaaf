import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, model, quick
from scipy.integrate import simpson

from fdarobust.terms.basis import Basis, derivative_matrix, trapezoid_weights


@pytest.mark.parametrize("points", [2, 5, 6, 101, 200])
def test_integral_of_one_is_one(points):
    grid = np.linspace(0, 1, points)
    assert trapezoid_weights(grid) @ Basis(6).bsplines(grid) @ np.ones(6) == pytest.approx(1)


@pytest.mark.parametrize("points", [11, 12])
def test_constant_curves_recover_a_unit_integral(points):
    level = np.arange(12.0)
    results = model("y ~ f(x)", {"y": level, "x": np.outer(level, np.ones(points))}).fit(
        "lad", lam=0.01, phi=0.01
    )
    assert results.coef_functions["x"].integrate().item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("basis", [Basis(9), Basis(60), Basis(8, 2), Basis(12, 3, True)])
def test_modes_diagonalise_both_norms(basis):
    fine = np.linspace(0, 1, 200 * (len(basis.breaks) - 1) + 1)
    values, bends = basis.evaluate(fine), basis.bsplines(fine, 2) @ basis.modes
    gram = simpson(values[:, :, None] * values[:, None, :], x=fine, axis=0)
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-6)
    np.testing.assert_allclose(
        simpson(bends**2, x=fine, axis=0), basis.roughness, rtol=1e-2, atol=1e-6
    )


@pytest.mark.parametrize("deriv", [1, 2])
def test_derivatives_are_exact_for_quadratics_on_uneven_grids(deriv):
    grid = np.cumsum(np.random.default_rng(0).uniform(0.1, 1, 15))
    found = derivative_matrix(grid, deriv) @ (3 * grid**2 - grid)
    np.testing.assert_allclose(found, 6 * grid - 1 if deriv == 1 else 6.0)


def test_derivative_term_equals_a_term_on_the_derivative(sample):
    x, grid = sample.curves["x1"], sample.grid
    slope = pd.DataFrame(np.gradient(x, grid, axis=1, edge_order=2), columns=grid)
    results = quick("y ~ f(x1, deriv=1)", sample.data)
    assert results.selected == ["x1'"]
    assert_same_fit(results, quick("y ~ f(s)", {"y": sample.y, "s": slope}))


def test_a_period_joins_the_function_one_step_past_the_grid(sample):
    data = {"y": sample.y, "x": sample.curves["x1"]}
    beta = quick("y ~ f(x, grid=range(20), periodic=20)", data).coef_functions["x"]
    assert beta.domain_range == ((0, 20),)
    assert beta(0.0).item() == pytest.approx(beta(20.0).item())
    assert beta(0.0).item() != pytest.approx(beta(19.0).item())
