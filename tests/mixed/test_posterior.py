"""The mixed model against dense linear algebra that shares no code with it."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from block_problems import block_problem
from scipy import optimize

import fdarobust as fr
from fdarobust.mixed import regression, reml
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.simulation import simulate


def working(n, subject_size=None, ratio=0.7):
    problem, rng = block_problem(n, 2)[0], np.random.default_rng(1)
    subjects = subject_size and np.arange(n) // min(subject_size, n // 3)
    weights = rng.uniform(0.3, 1, n) * (np.arange(n) > 1)
    weights[2] = 1e-9
    problem = replace(problem, subjects=subjects)
    return Working(problem, weights, problem.y, ratio * bool(subject_size))


def prior_of(data, scales=(1.0, 0.3)):
    size = data.problem.columns[0].shape[1]
    return Prior({j: scale / (1 + np.arange(size)) for j, scale in enumerate(scales)})


def covariance(data, prior):
    problem, groups = data.problem, data.problem.clusters
    parts = (problem.columns[j] * v @ problem.columns[j].T for j, v in prior.variances.items())
    return sum(parts, data.ratio * (groups[:, None] == groups))


def deviance(data, prior):
    rows = data.weights > 1e-6
    total = covariance(data, prior)[np.ix_(rows, rows)] + np.diag(1 / data.weights[rows])
    contrasts = np.linalg.svd(data.problem.scalars[rows])[0][:, 2:]
    total, y = contrasts.T @ total @ contrasts, contrasts.T @ data.problem.y[rows]
    misfit = y @ np.linalg.solve(total, y)
    return data.likelihood.freedom * np.log(misfit) + np.linalg.slogdet(total)[1]


@pytest.mark.parametrize("n", [12, 120])
@pytest.mark.parametrize("subject_size", [None, 3, 40])
@pytest.mark.parametrize("cells", [100, 10**6])
def test_held_out_equals_kriging_from_the_other_subjects(n, subject_size, cells, monkeypatch):
    monkeypatch.setattr(regression, "CHUNK_CELLS", cells)
    data = working(n, subject_size)
    prior, problem = prior_of(data), data.problem
    resid, variance = data.posterior(prior).held_out(np.array([3.0]))
    total = covariance(data, prior.scaled(3)) + 1e7 * problem.scalars @ problem.scalars.T
    for group in range(3):
        out = problem.clusters == group
        known = ~out & (data.weights > 0)
        gain = np.linalg.solve(
            total[np.ix_(known, known)] + np.diag(1 / data.weights[known]),
            total[np.ix_(known, out)],
        )
        expected = np.diag(total[np.ix_(out, out)] - total[np.ix_(out, known)] @ gain)
        np.testing.assert_allclose(
            resid[0, out], problem.y[out] - problem.y[known] @ gain, atol=1e-4
        )
        np.testing.assert_allclose(variance[0, out], expected, rtol=1e-3)


@pytest.mark.parametrize(("n", "subject_size"), [(15, None), (80, None), (80, 4)])
def test_evidence_is_the_rise_in_the_marginal_deviance(n, subject_size):
    data = working(n, subject_size)
    prior = prior_of(data)
    rises = [deviance(data, prior.without([j])) - deviance(data, prior) for j in (0, 1)]
    np.testing.assert_allclose(reml.evidence(data, prior)[1], rises, atol=1e-5)
    variances, gain = reml.additions(data, prior.without([0]), [0])[0]
    joined = prior.joined(Prior({0: variances}))
    assert gain == pytest.approx(
        deviance(data, prior.without([0])) - deviance(data, joined), abs=1e-5
    )


def test_scales_reach_the_optimum_of_the_marginal_likelihood():
    data = working(80)
    tuned, settled = reml.tune_scales(data, prior_of(data, (0.01, 30)))
    best = optimize.minimize(lambda logs: deviance(data, prior_of(data, np.exp(logs))), [0, 0])
    assert settled
    assert deviance(data, tuned) < best.fun + 0.5


@pytest.mark.parametrize("tied", [[0], [0, 1]])
def test_tied_scales_reach_their_optimum_too(tied):
    data = working(80)
    tuned = reml.tune_scales(data, start := prior_of(data, (1, 30)), tied)[0]
    best = optimize.minimize(
        lambda logs: deviance(data, start.scaled(np.exp(logs))), np.zeros(3 - len(tied))
    )
    assert best.fun - 0.01 < deviance(data, tuned) < best.fun + 0.5


def test_the_random_intercept_is_that_of_mixedlm():
    rng, subjects = np.random.default_rng(0), np.arange(150) % 30
    z = rng.normal(size=150)
    y = z + 1.5 * rng.normal(size=30)[subjects] + rng.uniform(-1, 1, 150)
    ours = fr.FunctionalLinearModel(y, None, z, subjects=subjects).fit()
    theirs = sm.MixedLM(y, sm.add_constant(z), subjects).fit()
    np.testing.assert_allclose(ours.params, theirs.fe_params, atol=1e-3)
    assert ours._fit.subjects.variance == pytest.approx(theirs.cov_re.item(), rel=0.03)


def test_errors_that_a_subject_shares_do_not_select_noise():
    wrong = 0
    for seed in range(8):
        between, within = (
            simulate(n, 4, curves="rough", noise=0.5, seed=[seed, n]) for n in (30, 240)
        )
        visits = np.arange(30).repeat(8)
        curves = {k: x[visits] + 0.1 * within.curves[k] for k, x in between.curves.items()}
        y = 4 * between.y[visits] - 3 * between.signal[visits] + 0.1 * within.signal
        y += np.random.default_rng(seed).normal(0, 0.5, 240)
        wrong += fr.FunctionalLinearModel(y, curves, subjects=visits).fit().selected != ["x1"]
    assert wrong <= 1
