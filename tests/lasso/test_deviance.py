from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from block_problems import block_problem
from helpers import integrals

import fdarobust as fr
from fdarobust.exceptions import OptionError
from fdarobust.families import NegativeBinomial
from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.path import trace_path
from fdarobust.lasso.search import THOROUGH
from fdarobust.lasso.tuned import choose_loss, fit_penalised
from fdarobust.options import Control, FitOptions

FAMILIES = ["binomial", "poisson", "negative_binomial"]


def fit(problem, method="classical", **settings):
    plan, options = FoldPlan.random(problem, 5, 0), FitOptions(method, **settings)
    return fit_penalised(problem, plan, options, choose_loss(problem, plan, options), THOROUGH)


def glm(problem, family):
    theirs = {
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "negative_binomial": sm.families.NegativeBinomial(alpha=getattr(family, "alpha", 1)),
    }[family.name]
    design = np.hstack([problem.scalars, *problem.columns])
    return sm.GLM(problem.y, design, theirs, offset=problem.offset, freq_weights=problem.weights)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("lam", "phi"), [(0.3, 1e-3), (4.0, 0.0), (1e4, 1.0)])
@pytest.mark.parametrize(("n", "count"), [(80, 3), (25, 14)])
def test_the_optimum_is_the_conic_solvers(family, lam, phi, n, count):
    problem = block_problem(n, count, family)[0]
    problem = replace(problem, weights=1.0 + np.arange(n) % 3)
    if family == "negative_binomial":
        problem = replace(problem, family=NegativeBinomial(0.4))
    lasso, y = GroupLasso(problem, problem.family.loss(problem.y), FitOptions()), problem.y
    found = lasso.fit(lam, phi)
    scalars, coefs = cp.Variable(2), [cp.Variable(6) for _ in range(count)]
    eta = problem.offset + problem.scalars @ scalars
    eta += sum(columns @ coef for columns, coef in zip(problem.columns, coefs, strict=True))
    if family == "negative_binomial":
        size = 1 / problem.family.alpha
        partition = cp.multiply(y + size, cp.logistic(eta - np.log(size)))
    else:
        partition = cp.exp(eta) if family == "poisson" else cp.logistic(eta)
    root = np.sqrt(1 + phi * problem.roughness[0])
    penalty = lam * sum(cp.norm(cp.multiply(root, coef)) for coef in coefs)
    criterion = problem.weights @ (partition - cp.multiply(y, eta)) + penalty
    optimum = cp.Problem(cp.Minimize(criterion)).solve(cp.CLARABEL)
    kept = [np.linalg.norm(coef.value) > 1e-5 for coef in coefs]

    scalars.value = found.coefficients.scalars
    for coef, ours in zip(coefs, found.coefficients.blocks, strict=True):
        coef.value = ours
    assert found.converged
    assert abs(criterion.value - optimum) < 1e-6 * found.objective
    assert found.coefficients.kept.tolist() == kept
    np.testing.assert_allclose(found.linear, eta.value, atol=1e-9)
    deviance = problem.weights @ problem.family.deviance(y, eta.value)
    assert found.objective == pytest.approx(deviance / 2 + penalty.value)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("lam", [0, 1e-8])
def test_a_vanishing_penalty_gives_the_glm(family, lam):
    problem = block_problem(300, 2, family)[0]
    found = fit(problem, lam=lam, phi=1e-4)
    expected, ours = glm(problem, found.family).fit(tol=1e-12), found.fit.coefficients
    np.testing.assert_allclose(np.hstack([ours.scalars, *ours.blocks]), expected.params, atol=1e-5)
    np.testing.assert_allclose(found.freedom, 6, atol=1e-3)
    working = found.working_problem[0]
    least_squares = sm.WLS(working.y, expected.model.exog, working.weights).fit()
    np.testing.assert_allclose(least_squares.params, expected.params, atol=1e-5)
    np.testing.assert_allclose(
        least_squares.normalized_cov_params, expected.cov_params(), rtol=1e-3, atol=1e-7
    )
    if family == "negative_binomial":
        joint = sm.NegativeBinomial(problem.y, expected.model.exog, offset=problem.offset)
        best = joint.fit([*expected.params, 1], disp=0, maxiter=200).params[-1]
        assert found.family.alpha == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_scores_are_the_held_out_deviance_and_the_bic_of_the_glm(family):
    problem = block_problem(200, 1, family)[0]
    grid = {"lam": [0, 1e6], "phi": 0, "control": Control(search_tol=1e-8)}
    found, linear = fit(problem, **grid), np.empty(200)
    for test in found.plan.folds.test > 0:
        params = glm(problem.take(~test), problem.family).fit().params
        linear[test] = glm(problem, problem.family).exog[test] @ params + problem.offset[test]
    np.testing.assert_allclose(found.held_out_linear, linear, atol=1e-3)
    np.testing.assert_allclose(found.held_out, problem.y - problem.family.mean(linear), atol=1e-2)
    score = problem.family.deviance(problem.y, linear).mean()
    assert found.search.score[1] == pytest.approx(score, rel=1e-4)
    null, full = (
        glm(each, problem.family).fit() for each in (replace(problem, blocks=[]), problem)
    )
    bic = fit(problem, criterion="bic", **grid).search.score
    assert bic[0] - bic[1] == pytest.approx(null.bic_llf - full.bic_llf, rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tuned_fit_finds_the_signal_and_repeats_from_its_lam_and_phi(family):
    problem, truth = block_problem(300, 4, family)
    found = fit(problem)
    assert np.std(found.fit.linear - truth) < 0.4 * truth.std()
    assert trace_path(found).entry[0] == np.nanmax(trace_path(found).entry)
    again = fit(problem, lam=found.fit.lam, phi=found.fit.phi)
    np.testing.assert_allclose(again.fit.linear, found.fit.linear, atol=1e-10)
    if isinstance(found.family, NegativeBinomial):
        assert found.family.alpha == pytest.approx(0.5, rel=0.35)


@pytest.mark.parametrize("settings", [{}, {"lam": 0, "phi": 0}, {"lam": 1e-6, "phi": 0}])
@pytest.mark.parametrize("by", ["curve", "scalar", "level"])
def test_perfect_separation_stays_finite(by, settings):
    problem = block_problem(90, 2, "binomial")[0]
    x = problem.columns[0][:, 0] if by == "curve" else problem.scalars[:, 1]
    problem = replace(problem, y=1.0 * (x > 0) * (problem.y if by == "level" else 1))
    if by == "level":
        problem = replace(problem, scalars=np.column_stack([np.ones(90), x > 0]))
    found = fit(problem, **settings).fit
    assert found.converged
    assert np.isfinite(found.linear).all()
    assert np.abs(found.resid[x < 0]).max() < 0.5


@pytest.mark.parametrize("family", ["gaussian", *FAMILIES])
@pytest.mark.parametrize("settings", [{}, {"criterion": "ebic"}, {"penalty": "adaptive"}])
def test_a_problem_without_blocks(family, settings):
    problem = replace(block_problem(80, 1, family)[0], blocks=[])
    found = fit(problem, **settings)
    model = sm.OLS(problem.y, problem.scalars) if family == "gaussian" else None
    expected = (model or glm(problem, found.family)).fit().params
    np.testing.assert_allclose(found.fit.coefficients.scalars, expected, atol=1e-5)
    assert found.freedom.size == trace_path(found).effects.size == 0
    assert np.isfinite([found.held_out, found.working_problem[0].y]).all()


def test_a_method_for_residuals_is_refused():
    with pytest.raises(OptionError, match="'lad' does not go with family='poisson'"):
        fit(block_problem(30, 1, "poisson")[0], "lad")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_models_offset_reaches_the_fit_and_tells_copies_apart(family):
    rng = np.random.default_rng(0)
    x, offset = np.tile(rng.normal(size=(40, 12)), (2, 1)), rng.uniform(0, 1, 80)
    y = np.tile(rng.poisson(3, 40), 2)
    built = fr.FunctionalLinearModel(y, fr.f(x, n_basis=5), family=family, offset=offset)
    design = sm.add_constant(integrals(x, np.linspace(0, 1, 12), 5))
    theirs = sm.families.Poisson() if family == "poisson" else sm.families.Gaussian()
    expected = sm.GLM(y, design, theirs, offset=offset).fit().fittedvalues
    found = built.fit("classical", lam=0, phi=0).fittedvalues
    np.testing.assert_allclose(found, expected, atol=1e-5)
