"""Shortcuts, and a conic reference that shares no code with the package."""

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.integrate import simpson, trapezoid
from scipy.interpolate import BSpline

import fdarobust as fr

FIXED = {"method": "lad", "lam": 1.0, "phi": 1e-4}


def model(formula, data, **options):
    return fr.FunctionalLinearModel.from_formula(formula, data, eval_env=1, **options)


def quick(formula, data, **options):
    return fr.FunctionalLinearModel.from_formula(formula, data, eval_env=1, **options).fit(**FIXED)


def assert_same_fit(left, right, atol=1e-5):
    np.testing.assert_allclose(left.fittedvalues, right.fittedvalues, atol=atol, rtol=0)


def splines(grid, size):
    knots = np.r_[[grid[0]] * 3, np.linspace(grid[0], grid[-1], size - 2), [grid[-1]] * 3]
    return BSpline(knots, np.eye(size), 3)


def penalty_root(grid, size, phi):
    fine, basis = np.linspace(grid[0], grid[-1], 200 * (size - 3) + 1), splines(grid, size)
    gram, rough = (
        simpson(np.einsum("ti,tj->tij", b, b), x=fine, axis=0)
        for b in (basis(fine), basis(fine, 2))
    )
    return np.linalg.cholesky(gram + phi * rough).T


def integrals(curves, grid, size):
    return trapezoid(curves[:, :, None] * splines(grid, size)(grid), grid, axis=1)


class Reference:
    """The paper's criterion in B-spline coefficients. ``terms`` maps names to (curves, grid)."""

    def __init__(
        self, y, terms, size, lam, phi, loss=cp.abs, scalars=None, weights=1, factors=None
    ):
        scalars = np.ones((len(y), 1)) if scalars is None else scalars
        self.params = cp.Variable(scalars.shape[1])
        self.coefs = {name: cp.Variable(size) for name in terms}
        self.norms, fit = {}, scalars @ self.params
        for name, (curves, grid) in terms.items():
            fit += integrals(curves, grid, size) @ self.coefs[name]
            self.norms[name] = cp.norm(penalty_root(grid, size, phi) @ self.coefs[name])
        self.fit = fit
        penalty = sum((factors or {}).get(name, 1) * norm for name, norm in self.norms.items())
        self.criterion = cp.sum(cp.multiply(weights, loss(y - fit))) + lam * penalty

    def check(self, results, constraints=(), same_objective=True):
        optimum = cp.Problem(cp.Minimize(self.criterion), list(constraints)).solve(cp.CLARABEL)
        kept = [name for name, norm in self.norms.items() if norm.value > 1e-5]
        self.params.value = results.params.to_numpy()
        for name, coef in self.coefs.items():
            coef.value = results.coef_functions[name].coefficients[0]
        assert results.converged
        np.testing.assert_allclose(self.criterion.value, optimum, rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(self.fit.value, results.fittedvalues, atol=1e-6)
        if same_objective:
            np.testing.assert_allclose(results.objective, optimum, rtol=1e-6, atol=1e-7)
        assert results.selected == kept


NM = np.arange(1000.0, 1600.0, 10.0)


def spectra(grid=NM, n=41, seed=0):
    """Three bands on a baseline, and a response that depends on two of them."""
    rng = np.random.default_rng(seed)
    amounts = rng.random((n, 3))
    bands = np.exp(-(((grid - np.array([[1100], [1300], [1480]])) / 60) ** 2))
    y = pd.Series(amounts @ [10, 0, 3] + 0.1 * rng.normal(size=n))
    values = 1 + amounts @ bands + 0.002 * rng.normal(size=(n, len(grid)))
    return pd.DataFrame(values, columns=grid), y
