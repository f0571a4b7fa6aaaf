import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from fdarobust.exceptions import OptionError
from fdarobust.families import Binomial, Gaussian, NegativeBinomial, Poisson, get_family

CASES = [
    (Gaussian(), sm.families.Gaussian(), stats.norm),
    (Binomial(), sm.families.Binomial(), stats.bernoulli),
    (Poisson(), sm.families.Poisson(), stats.poisson),
    (
        NegativeBinomial(0.4),
        sm.families.NegativeBinomial(alpha=0.4),
        lambda mu: stats.nbinom(2.5, 2.5 / (2.5 + mu)),
    ),
]


@pytest.mark.parametrize(("ours", "theirs", "law"), CASES, ids=[case[0].name for case in CASES])
def test_a_family_agrees_with_statsmodels_and_scipy(ours, theirs, law):
    eta = np.random.default_rng(0).normal(size=60)
    mu = theirs.fitted(eta)
    y = law(mu).rvs(random_state=1).astype(float)
    z, weights = ours.working(y, eta)
    for found, expected in [
        (ours.mean(eta), mu),
        (ours.link(mu), eta),
        (ours.variance(mu), theirs.variance(mu)),
        (ours.log_density(y, eta), theirs.loglike_obs(y, mu)),
        (ours.deviance(y, eta), theirs.resid_dev(y, mu) ** 2),
        (z, eta + theirs.link.deriv(mu) * (y - mu)),
        (weights, theirs.weights(mu)),
        (ours.cdf(y, mu), law(mu).cdf(y)),
        (ours.probability_below(y, mu), law(mu).cdf(y - 1e-12)),
        (ours.quantile(0.8, mu), law(mu).ppf(0.8)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert get_family(theirs).name == ours.name
    np.testing.assert_allclose(get_family(theirs).variance(mu), theirs.variance(mu))
    extreme = np.array([[-1e5], [1e5]])
    assert np.isfinite([ours.log_density(y, extreme), ours.working(y, extreme)[0]]).all()


def test_dispersion_is_the_maximum_likelihood_one_and_weights_are_repeats():
    rng = np.random.default_rng(0)
    x, repeats = sm.add_constant(rng.normal(size=300)), rng.integers(1, 4, 300)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(x @ [1, 0.5]))).astype(float)
    params = sm.NegativeBinomial(y.repeat(repeats), x.repeat(repeats, 0)).fit(disp=0).params
    found = NegativeBinomial().fitted_to(y, x @ params[:2], repeats)
    assert found.alpha == pytest.approx(params[2], rel=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("poison", "Did you mean 'poisson'"),
        (sm.families.InverseGaussian(), "InverseGaussian family"),
        (sm.families.Gamma(), "inversepower link.*family='gamma'"),
        (sm.families.Tweedie(), "strictly between 1 and 2, not 1.0"),
        (sm.families.Binomial(sm.families.links.Probit()), "probit link"),
        (sm.families.Poisson, r"Poisson\(\)"),
        (3, "not 3"),
    ],
)
def test_other_families_and_links_are_refused_by_name(given, message):
    with pytest.raises(OptionError, match=message):
        get_family(given)
