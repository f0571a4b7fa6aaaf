"""A new family and a new term need one class each, and its registration."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import fdarobust as fr
from fdarobust.exceptions import (
    DataError,
    FormulaError,
    ModelFileError,
    NotAvailableError,
    OptionError,
)
from fdarobust.families import FAMILIES
from fdarobust.families.base import LogLinkFamily
from fdarobust.solver import LogisticLoss, TweedieLoss
from fdarobust.terms.base import ScalarTerm
from fdarobust.terms.registry import TERMS


@dataclass(frozen=True)
class Failures(LogLinkFamily):
    """The number of failures before so many successes."""

    name = "failures"
    successes: int = 1

    def _law(self, mu):
        return stats.nbinom(self.successes, self.successes / (self.successes + mu))

    def variance(self, mu):
        return mu + mu**2 / self.successes

    def log_density(self, y, eta):
        return self._law(self.mean(eta)).logpmf(y)

    def cdf(self, y, mu):
        return self._law(mu).cdf(y)

    def quantile(self, level, mu):
        return self._law(mu).ppf(level)

    def loss(self, y):
        return LogisticLoss(y, y + self.successes, -np.log(self.successes))

    def read(self, y, name, row_labels):
        self.refuse(y < 0, y, name, row_labels, "0 or more", "Correct it.")
        return y


@dataclass(frozen=True, eq=False)
class Waves(ScalarTerm):
    """A periodic function of a phase."""

    kind = "waves"
    count: int
    centre: np.ndarray

    @classmethod
    def learn(cls, call, values, weights, count=3):
        uncentred = cls(call, count, np.zeros(2 * count)).columns(values)
        return cls(call, count, np.average(uncentred, axis=0, weights=weights))

    def columns(self, values):
        angles = 2 * np.pi * values * np.arange(1, self.count + 1)
        return np.hstack([np.sin(angles), np.cos(angles)]) - self.centre


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, Failures.name, Failures)
    monkeypatch.setitem(TERMS, Waves.kind, Waves)


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x, idle = rng.normal(size=(2, n, 20)).cumsum(axis=2) / 3
    phase, z, signal = rng.random(n), rng.normal(size=n), x.mean(axis=1)
    wave = np.sin(4 * np.pi * phase)
    mean = np.exp(1 + 0.7 * signal + 0.3 * z)
    data = {"x": x, "idle": idle, "phase": phase, "z": z, "mean": mean}
    data["tries"] = rng.negative_binomial(5, 5 / (5 + mean))
    data["y"] = signal + wave + 0.2 * rng.normal(size=n)
    data["bent"] = data["y"] + signal**2
    return data


TRAIN, TEST = draw(200, 0), draw(200, 1)


def fit(formula, data=TRAIN, family=None, **settings):
    return fr.FunctionalLinearModel.from_formula(formula, data, family=family).fit(**settings)


def use_everything(results, path):
    """Call what a user would, and return the model after saving and loading it."""
    results.save(path)
    loaded = fr.load(path)
    assert str(loaded.summary()) == str(results.summary())
    frames = (each.get_prediction(TEST).summary_frame() for each in (loaded, results))
    pd.testing.assert_frame_equal(*frames)
    curves = list(results.coef_functions)
    assert results.curve_tests().index.tolist() == curves
    assert results.selection_report().index.tolist() == curves
    assert len(results.outlier_report()) == results.nobs
    assert results.validate(cv=2).rsquared > 0.2
    assert results.plot_outliers().axes
    assert results.plot_diagnostics().axes
    if curves:
        assert results.curve_tests().loc["x", "pvalue"] < 0.01
        for plot in results.plot_coef, results.plot_path, results.plot_importance:
            assert plot().axes
    return loaded


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_a_new_family_works_throughout(method, tmp_path):
    results = fit("tries ~ f(x) + f(idle) + z", family=Failures(successes=5), method=method)
    loaded = use_everything(results, tmp_path / "model.fdr")
    assert loaded._fit.outcome.family == Failures(successes=5)
    assert "failures" in str(loaded.summary())
    truth = np.log(TEST["mean"])
    assert np.mean((np.log(loaded.predict(TEST)) - truth) ** 2) < truth.var() / 10
    # The interval is the family's own, and not the one that counts get.
    frame = loaded.get_prediction(TEST).summary_frame(alpha=0.2)
    assert frame["obs_ci_upper"].tolist() == Failures(5).quantile(0.9, frame["predicted"]).tolist()


def test_a_new_family_gives_its_glm_and_checks_its_response():
    results = fit("tries ~ z", family="failures", method="classical")
    family = sm.families.NegativeBinomial(alpha=1.0)
    expected = sm.GLM(TRAIN["tries"], sm.add_constant(TRAIN["z"]), family).fit(tol=1e-12)
    np.testing.assert_allclose(results.params, expected.params, atol=1e-5)
    assert results.llf == pytest.approx(expected.llf)
    with pytest.raises(DataError, match="'failures' the response 'z' must be 0 or more"):
        fit("z ~ phase", family="failures")
    with pytest.raises(OptionError, match="exposure= is for counts"):
        fr.FunctionalLinearModel(TRAIN["tries"], family="failures", exposure=TRAIN["mean"])


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ waves(phase) + f(x) + f(idle)", {}),
        ("y ~ waves(phase / 2, count=4) + f(x, regions=True)", {}),
        ("y ~ waves(phase) + f(x)", {"method": "lad", "lam": 1.0, "phi": 1e-4}),
        ("y ~ waves(phase) + f(x, n_basis=6)", {"quantile": 0.5, "cv": 2}),
        ("bent ~ waves(phase) + f(x)", {"nonlinear": True}),
    ],
)
def test_a_new_term_works_throughout(formula, settings, tmp_path):
    results = fit(formula, **settings)
    loaded = use_everything(results, tmp_path / "model.fdr")
    assert loaded.selected == ["x"]
    assert "waves(phase" in str(loaded.summary())
    # The wave has a standard deviation of 0.7, and the errors one of 0.2.
    assert loaded.validate(TEST).rmse < 0.3
    assert loaded._fit.curve_tests.pvalues[len(loaded._fit.curves)] < 1e-6
    if "nonlinear" in settings:
        assert loaded.nonlinear_curves == ["x"]
    else:
        assert results.stability_selection(4).selected == ["x"]


def test_a_new_term_needs_no_curve_and_drops_incomplete_rows(tmp_path):
    data = TRAIN | {"phase": np.r_[np.nan, TRAIN["phase"][1:]]}
    results = fit("y ~ waves(phase)", data)
    assert results.nobs == 199
    assert results.selected == []
    use_everything(results, tmp_path / "model.fdr")


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ waves(phase, cont=2)", OptionError, "no option 'cont'. Did you mean 'count'"),
        ("y ~ waves(phase) * z", FormulaError, "cannot be in an interaction"),
        ("y ~ waves(count=2)", FormulaError, "variables first"),
        ("waves(y) ~ z", FormulaError, "right of the ~"),
    ],
)
def test_a_misused_term_is_refused(formula, error, message):
    with pytest.raises(error, match=message):
        fit(formula)


def test_a_term_that_cannot_be_shown_names_the_method_that_it_lacks():
    results = fit("y ~ waves(phase)")
    with pytest.raises(NotAvailableError, match="along_variable"):
        results.term_effect("waves(phase)")
    with pytest.raises(NotAvailableError, match="along_variable"):
        results.plot_terms()
    with pytest.raises(OptionError, match="none to choose from"):
        results.term_effect("z")


def test_a_loss_that_is_not_convex_is_refused():
    with pytest.raises(ValueError, match="not convex"):
        TweedieLoss(TRAIN["mean"], 3)


def test_a_file_names_the_term_that_this_installation_lacks(tmp_path, monkeypatch):
    fit("y ~ waves(phase)").save(tmp_path / "model.fdr")
    monkeypatch.delitem(TERMS, "waves")
    with pytest.raises(ModelFileError, match="the term 'waves' is unknown"):
        fr.load(tmp_path / "model.fdr")
