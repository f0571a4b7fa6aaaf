"""Several response columns, against the single-response model and dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from block_problems import block_problem

from fdarobust.mixed import reml
from fdarobust.mixed.columns import ColumnPosterior, ColumnsWorking, average_columns
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working

SIZES = pytest.mark.parametrize(("n", "subject_size"), [(14, 0), (14, 2), (120, 0), (120, 4)])


def setting(n, subject_size):
    problem, rng = block_problem(n, 2)[0], np.random.default_rng(1)
    problem = replace(problem, subjects=np.arange(n) // subject_size if subject_size else None)
    responses = np.outer(problem.y, [1, -0.5, 0.1]) + rng.normal(size=(n, 3))
    weights = rng.uniform(0.3, 1, n) * (np.arange(n) > 0)
    size = problem.columns[0].shape[1]
    prior = Prior({j: scale / (1 + np.arange(size)) for j, scale in enumerate((1.0, 0.3))})
    return Working.initial(problem, weights), responses, prior


@SIZES
def test_each_column_is_held_out_and_fitted_as_it_would_be_alone(n, subject_size):
    working, responses, prior = setting(n, subject_size)
    posterior = working.posterior(prior)
    several, gain = ColumnPosterior(posterior, responses), posterior.gains(np.ones(1))[0]
    resid = several.held_out(gain, np.arange(3))[0]
    for k, y in enumerate(responses.T):
        alone = replace(working, problem=replace(working.problem, y=y)).posterior(prior)
        np.testing.assert_allclose(resid[:, k], alone.held_out()[0][0], atol=1e-6)
        np.testing.assert_allclose(several.coef(gain[:, None])[:, k], alone.coef(), atol=1e-6)
        assert several.deviances(np.ones(1))[0, k] == pytest.approx(alone.deviance()[0])


def test_a_column_of_noise_is_shrunk_although_its_neighbour_is_not():
    working, responses, prior = setting(120, 0)
    signal = working.problem.columns[0][:, 0]
    responses = np.column_stack([signal, np.zeros(120)]) + 0.01 * responses[:, 2:]
    fit = average_columns(working, responses, [prior])
    fitted = fit.coefficients.predict(working.problem.scalars, working.problem.columns)
    assert np.std(fitted[:, 0] - signal) < 0.02
    assert np.std(fitted[:, 1]) < 0.005


@SIZES
def test_the_joint_evidence_is_that_of_independent_columns_with_one_covariance(n, subject_size):
    single, responses, prior = setting(n, subject_size)
    problem, rows = single.problem, single.weights > 0
    working = ColumnsWorking.initial(replace(problem, y=responses), single.weights)

    def deviance(prior):
        parts = (problem.columns[j] * v @ problem.columns[j].T for j, v in prior.variances.items())
        total = sum(parts, working.ratio * (problem.clusters[:, None] == problem.clusters))
        total = total[np.ix_(rows, rows)] + np.diag(1 / single.weights[rows])
        contrasts = np.linalg.svd(problem.scalars[rows])[0][:, 2:]
        total, y = contrasts.T @ total @ contrasts, contrasts.T @ responses[rows]
        misfit = np.vdot(y, np.linalg.solve(total, y))
        return 3 * (len(y) * np.log(misfit) + np.linalg.slogdet(total)[1])

    expected = [deviance(prior.without([j])) - deviance(prior) for j in (0, 1)]
    np.testing.assert_allclose(reml.evidence(working, prior)[1], expected, atol=1e-5)
    variances, gain = reml.additions(working, prior.without([1]), [1])[1]
    added = prior.joined(Prior({1: variances}))
    assert gain == pytest.approx(deviance(prior.without([1])) - deviance(added), abs=1e-5)
    assert deviance(reml.tune_scales(working, prior)[0]) < deviance(prior)
