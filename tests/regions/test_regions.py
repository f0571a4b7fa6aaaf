import numpy as np
import pytest

from fdarobust.regions.support import find_regions
from fdarobust.terms.basis import Basis, trapezoid_weights
from fdarobust.terms.linear import REGION_BASIS

GRID = np.linspace(0, 1, 100)
STEPS, SPLINES = trapezoid_weights(GRID), Basis(REGION_BASIS).bsplines(GRID)
N = 300
ONES = np.ones((N, 1))


def bump(start, end):
    return np.sin(np.pi * np.clip((GRID - start) / (end - start), 0, 1)).round(12) ** 2


BETAS = {
    "bump": bump(0.3, 0.6),
    "two bumps": bump(0.1, 0.3) - bump(0.6, 0.82),
    "ramp": np.maximum(GRID - 0.65, 0),
}


def draw(beta, rng, rough=True):
    """Integrals, the signal, and noise with a third of its spread."""
    if rough:
        shapes = np.linalg.cholesky(np.exp(-5 * np.abs(GRID[:, None] - GRID))).T
    else:
        shapes = np.cos(np.pi * np.arange(20)[:, None] * GRID) / np.arange(1, 21)[:, None]
    curves = rng.normal(size=(N, len(shapes))) @ shapes * STEPS
    signal = curves @ beta
    return curves @ SPLINES, signal, rng.normal(size=N) * signal.std() / 3


def smooth_fit(integrals, y):
    """A penalised spline, with the penalty that REML chooses."""
    x, y = integrals - integrals.mean(axis=0), y - y.mean()
    rough, fits = np.diff(np.eye(REGION_BASIS), 2, axis=0), {}
    for penalty in np.logspace(-6, 3, 19):
        matrix = x.T @ x + penalty * rough.T @ rough
        coef = np.linalg.solve(matrix, x.T @ y)
        complexity = np.linalg.slogdet(matrix)[1] - len(rough) * np.log(penalty)
        fits[(N - 3) * np.log(y @ (y - x @ coef)) + complexity] = coef
    return SPLINES @ fits[min(fits)]


@pytest.mark.parametrize("rough", [True, False])
@pytest.mark.parametrize("name", BETAS)
def test_zeros_are_found_and_the_error_falls(name, rough):
    beta, rng, figures = BETAS[name], np.random.default_rng(0), []
    for _ in range(20):
        x, signal, noise = draw(beta, rng, rough)
        found = SPLINES @ find_regions(signal + noise, np.ones(N), [x], ONES)[0].coef
        smooth = STEPS @ (smooth_fit(x, signal + noise) - beta) ** 2
        shares = np.mean(found[beta == 0] == 0), np.mean(found[beta != 0] != 0)
        figures.append([*shares, STEPS @ (found - beta) ** 2, smooth])
    idle, active, error, smooth = np.mean(figures, axis=0)
    assert min(idle, active) > 0.9
    # Smooth curves say little about a ramp's corner, which the smooth fit hardly misses anyway.
    assert error < (0.7 if rough or name != "ramp" else 1) * smooth


def test_a_function_without_zeros_keeps_its_domain():
    x, signal, noise = draw(1.5 + np.sin(6 * GRID), np.random.default_rng(1))
    assert find_regions(signal + noise / 3, np.ones(N), [x], ONES)[0].kept.all()


def test_terms_are_judged_given_the_rest_and_the_prior_gives_the_fit_back():
    rng = np.random.default_rng(2)
    (first, a, noise), (second, b, _) = draw(BETAS["bump"], rng), draw(BETAS["ramp"] * 3, rng)
    free = np.column_stack([ONES, first[:, 5]])
    random = 20 * rng.normal(size=(N, 15))
    y = a + b + 500 * free[:, 1] + random @ noise[:15] + noise
    weights = rng.uniform(0.5, 1.5, N) * (np.arange(N) > 9)
    y[:10] += 1e3
    found = find_regions(y, weights, [first, second], free, random)
    for each, beta in zip(found, (BETAS["bump"], BETAS["ramp"]), strict=True):
        assert np.mean((SPLINES @ each.coef == 0) == (beta == 0)) > 0.9

    columns = [each.modes.from_integrals(x) for each, x in zip(found, (first, second), strict=True)]
    design = np.hstack([free, random, *columns])
    ridge = np.hstack(
        [0, 0, np.ones(15), *(each.modes.roughness / each.variance for each in found)]
    )
    coef = np.linalg.solve(design.T * weights @ design + np.diag(ridge), design.T * weights @ y)
    last = found[1].modes.to_splines(coef[-columns[1].shape[1] :])
    np.testing.assert_allclose(last, found[1].coef, atol=1e-6)


def test_units_do_not_matter():
    x, signal, noise = draw(BETAS["bump"], np.random.default_rng(3))
    plain = find_regions(signal + noise, np.ones(N), [x], ONES)[0]
    scaled = find_regions(1e9 * (signal + noise + 5), np.full(N, 7.0), [1e-9 * x], ONES)[0]
    np.testing.assert_allclose(scaled.coef / 1e18, plain.coef, atol=1e-6)


@pytest.mark.parametrize("case", ["no noise", "no signal", "flat response", "flat curves", "few"])
def test_degenerate_data_gives_a_finite_fit(case):
    x, signal, noise = draw(BETAS["bump"], np.random.default_rng(4), rough=False)
    y = {"no noise": signal, "no signal": noise, "flat response": 0 * noise}.get(case, signal)
    weights = 1.0 * (np.arange(N) < (5 if case == "few" else N))
    found = find_regions(y, weights, [x * (case != "flat curves")], ONES)[0]
    assert found.kept.any()
    assert np.abs(SPLINES @ found.coef).max() < 2
