"""The default method's steps, each against a closed form or a known truth."""

import numpy as np
import pytest
from scipy import optimize, stats

from fdarobust._numerics import quantile
from fdarobust.fitting.tails import find_bulk, fit_tails
from fdarobust.mixed import ridge
from fdarobust.mixed.reml import Prior, evidence, fit_prior
from fdarobust.mixed.ridge import Posterior, Regression
from fdarobust.robust.screen import FLAG_ABOVE, covariate_outlyingness, learn_screen
from fdarobust.robust.trust import believed
from fdarobust.simulation import simulate


def regression(n, precision=None):
    rng = np.random.default_rng(0)
    blocks, scalars = (
        list(rng.normal(size=(2, n, 8))),
        np.column_stack([np.ones(n), rng.normal(size=n)]),
    )
    y = blocks[0] @ (1 / np.arange(1, 9)) + blocks[1] @ rng.normal(0, 0.4, 8) + rng.normal(size=n)
    precision = rng.uniform(0.3, 2, n) * (np.arange(n) > 1) if precision is None else precision
    return Regression(y, scalars, blocks, np.arange(n), np.zeros((n, 2), bool), precision, n - 2.0)


@pytest.mark.parametrize("n", [14, 200])
@pytest.mark.parametrize("subject_size", [None, 3, 50])
def test_held_out_equals_refitting(n, subject_size, monkeypatch):
    monkeypatch.setattr(ridge, "CHUNK_CELLS", 100)
    data, variances = regression(n), np.linspace(0.1, 2, 16)
    groups = np.arange(n) // min(subject_size or 1, n // 3)
    resid, variance = Posterior(data, variances).held_out(np.array([3.0]), subject_size and groups)
    design = np.hstack([data.scalars, *data.blocks])
    for group in np.unique(groups)[:5]:
        out = groups == group
        weighted = design.T * (data.precision * ~out)
        covariance = np.linalg.inv(weighted @ design + np.diag(np.r_[0, 0, 1 / (3 * variances)]))
        np.testing.assert_allclose(
            resid[0, out], (data.y - design @ covariance @ weighted @ data.y)[out], atol=1e-6
        )
        np.testing.assert_allclose(
            variance[0, out], np.diag(design @ covariance @ design.T)[out], rtol=1e-6
        )


def test_reml_and_evidence_match_the_marginal_likelihood():
    data, roughness = regression(60, np.ones(60)), np.arange(8.0) ** 4

    def deviance(logs, terms=(0, 1)):
        covariance = np.eye(60)
        for j in terms:
            precision = np.exp(logs[j]) + np.exp(logs[2 + j]) * roughness
            covariance += data.blocks[j] / precision @ data.blocks[j].T
        contrasts = np.linalg.svd(data.scalars)[0][:, 2:]
        covariance, y = contrasts.T @ covariance @ contrasts, contrasts.T @ data.y
        return 58 * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    prior = fit_prior(data, Prior.initial([roughness] * 2), 100)
    logs = np.log(np.r_[prior.ridge, prior.smoothing])
    found, rises = evidence(data, prior)
    assert found == pytest.approx(deviance(logs))
    assert found < optimize.minimize(deviance, [1, 1, -5, -5]).fun + 1
    np.testing.assert_allclose(found + rises, [deviance(logs, [1]), deviance(logs, [0])])


@pytest.mark.parametrize("damage", ["asymmetric", "peak", "partial", "ordinary", "noise"])
def test_screen_finds_damage_and_little_else(damage):
    sample = simulate(200, 1, damage=damage)
    curves = sample.curves["x1"]
    flagged = learn_screen(curves, np.arange(200), np.ones(200)).outlyingness(curves) > FLAG_ABOVE
    assert flagged[sample.damaged].all()
    assert flagged[~sample.damaged].mean() < 0.08


def test_screen_locates_damage_where_all_other_curves_agree():
    curves = simulate(100, 1, curves="rough").curves["x1"]
    curves[:, :15] = 2.0
    curves[7, 5:10] += 3
    screen = learn_screen(curves, np.arange(100), np.ones(100))
    assert (screen.outlyingness(curves) > FLAG_ABOVE).mean() < 0.08
    assert screen.outlyingness(curves).argmax() == 7
    assert np.ravel(screen.worst_stretch(curves[7:8])).tolist() == [5, 9]


def test_indicators_are_never_outlying():
    columns = np.column_stack([np.arange(50) == 3, np.r_[np.linspace(-1, 1, 49), 99]])
    assert np.argwhere(covariate_outlyingness(columns, np.ones(50)) > 3.5).tolist() == [[49, 1]]


def test_bulk_ignores_a_large_one_sided_share():
    resid = stats.norm.ppf(np.linspace(0.001, 0.999, 100))[
        np.random.default_rng(0).permutation(100)
    ]
    resid[:45] += 20
    assert find_bulk(resid, np.ones(100), 0) == pytest.approx((0, 1), abs=0.3)


def test_tails_follow_the_errors():
    levels = (np.arange(500) + 0.5) / 500
    assert fit_tails(stats.t.ppf(levels, 3), np.ones(500), 0).degrees == pytest.approx(3, abs=0.3)
    assert fit_tails(stats.norm.ppf(levels), np.ones(500), 0).degrees > 50


def test_a_doubtful_row_is_judged_by_its_company():
    outlyingness, counts = np.full(20, 9.0), np.ones(20)
    assert believed(np.r_[0, np.full(19, 5.0)], outlyingness, counts)[0]
    assert not believed(np.r_[0, np.full(19, -5.0)], outlyingness, counts)[0]


@pytest.mark.parametrize("share", [0.25, 0.5, 0.55])
def test_weighted_quantile_counts_repeats(share):
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=(12, 3)), np.array([1, 2, 3, 2] * 3)
    expected = np.quantile(
        values.repeat(counts, axis=0), share, axis=0, method="averaged_inverted_cdf"
    )
    np.testing.assert_allclose(quantile(values, share, 1.0 * counts), expected)
    np.testing.assert_allclose(quantile(values.repeat(counts, axis=0), share), expected)
