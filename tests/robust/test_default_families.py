"""The default method on yes-or-no responses and counts."""

import extensions
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import fdarobust as fr
from fdarobust.exceptions import OptionError
from fdarobust.simulation import simulate

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
LAWS = {
    "binomial": lambda s, rng: 1 * (rng.random(len(s)) < expit(2.5 * s)),
    "poisson": lambda s, rng: rng.poisson(np.exp(1 + 0.7 * s)),
    "negative_binomial": lambda s, rng: rng.poisson(
        np.exp(1 + 0.7 * s) * rng.gamma(2, 0.5, len(s))
    ),
}


def draw(family, n, seed=0, **design):
    sample = simulate(n, 6, betas=2, curves="rough", seed=[seed, n], **design)
    signal = sample.signal / 7.5
    return sample, LAWS[family](signal, np.random.default_rng([seed, n, 1])), signal


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("damage", [(), "peak"])
def test_the_curves_are_found_and_the_fit_is_calibrated(family, damage):
    new, new_y, _ = draw(family, 4000)
    law, slopes = sm.families.Binomial() if family == "binomial" else sm.families.Poisson(), []
    for seed in range(4):
        sample, y, _ = draw(family, 400, seed, damage=damage, share=0.1)
        results = fr.FunctionalLinearModel(y, sample.curves, family=family).fit()
        linear = results.predict(new.curves, which="linear").to_numpy()
        assert results.selected == sample.active
        assert results.converged
        np.testing.assert_allclose(results.predict(new.curves), law.link.inverse(linear))
        slopes.append(sm.GLM(new_y, sm.add_constant(linear), law).fit().params[1])
    assert np.mean(slopes) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_wild_counts_are_set_aside(family):
    sample, y, signal = draw(family, 300)
    y[:30] += 200
    results = fr.FunctionalLinearModel(y, sample.curves, family=family).fit()
    assert (results.robust_weights[:30] == 0).all()
    assert (results.robust_weights[30:] == 0).mean() < 0.02
    assert np.mean(np.log(results.fittedvalues) - 1 - 0.7 * signal) == pytest.approx(0, abs=0.2)


def test_dispersion_is_estimated_and_does_not_fool_a_poisson_fit():
    sample, y, _ = draw("negative_binomial", 800)
    fits = [
        fr.FunctionalLinearModel(y, sample.curves, family=each).fit() for each in list(LAWS)[1:]
    ]
    assert fits[1]._fit.outcome.family.alpha == pytest.approx(0.5, abs=0.12)
    assert fits[0].selected == sample.active
    assert (fits[0].robust_weights == 0).mean() < 0.01


def test_exposure_is_a_factor_on_the_mean():
    (sample, _, signal), rng = draw("poisson", 300), np.random.default_rng(1)
    exposure = rng.uniform(1, 50, 300)
    y = rng.poisson(exposure * np.exp(signal / 2))
    results = fr.FunctionalLinearModel(y, sample.curves, family="poisson", exposure=exposure).fit()
    rate = results.predict(sample.curves, exposure=np.ones(300))
    assert np.std(np.log(rate) - signal / 2) < 0.06
    np.testing.assert_allclose(results.fittedvalues, rate * exposure)


def test_wrong_labels_between_clear_classes_are_found():
    rng, curves = np.random.default_rng(0), simulate(300, 1, curves="rough").curves["x1"]
    truth = rng.random(300) < 0.4
    y = truth ^ (np.arange(300) < 30)
    results = fr.FunctionalLinearModel(y, curves + 0.4 * truth[:, None], family="binomial").fit()
    assert (results.robust_weights[:30] == 0).mean() > 0.8
    assert np.mean(np.abs(results.fittedvalues - truth)) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_no_fault(seed):
    sample = simulate(400, 5, seed=seed)
    y = np.random.default_rng([seed, 1]).random(400) < expit(sample.signal / 3 - 4.6)
    results = fr.FunctionalLinearModel(y, sample.curves, family="binomial").fit()
    assert y.mean() < 0.1
    assert results.selected == ["x1"]
    assert (results.robust_weights[y] > 0).all()


@pytest.mark.parametrize("by", ["curve", "scalar"])
def test_separated_classes_give_finite_probabilities(sample, by):
    y = sample.signal > 0 if by == "curve" else np.arange(60) >= 30
    results = fr.FunctionalLinearModel(y, sample.curves, np.arange(60.0), family="binomial").fit()
    assert results.converged
    assert ((results.fittedvalues > 0.5) == y).mean() > 0.95
    assert np.isfinite(results.conf_int()).all(axis=None)
    assert 0.02 < np.abs(results.fittedvalues - y).max() < 0.9


@pytest.mark.parametrize("options", [{"method": "lad"}, {"method": "huber"}, {"quantile": 0.7}])
def test_methods_for_residuals_are_refused(sample, options):
    with pytest.raises(OptionError, match="does not go with family='binomial'"):
        fr.FunctionalLinearModel(sample.y > 0, sample.curves, family="binomial").fit(**options)


@pytest.mark.parametrize("run", [20, 21, 25, 30, 39])
def test_doubted_labels_give_idle_curves_no_evidence(run):
    """In these samples a first fit with every curve doubts many of the labels."""
    assert extensions.generalised(run, "binomial", "responses")["exact set"]
