import io

import numpy as np
import pandas as pd
import pytest
from helpers import model, spectra
from sklearn import metrics
from sklearn.model_selection import KFold, RepeatedKFold

import fdarobust as fr
from fdarobust.exceptions import DataError, NotAvailableError, OptionError
from fdarobust.prediction.held_out import make_splits
from fdarobust.simulation import simulate

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


def fit_spectra(x, y, **options):
    return fr.FunctionalLinearModel(y, fr.f(x, scatter="msc")).fit(**options)


@pytest.mark.parametrize(
    "options", [{}, {"method": "lad", "cv": 3}, {"nonlinear": True}, {"keep": [4], "drop": [7]}]
)
def test_each_fold_repeats_the_whole_procedure(options):
    x, y = spectra(n=60)
    x.iloc[::9, 20:25], y[[4, 7]] = np.nan, 50
    found = fit_spectra(x, y, **options).validate(cv=KFold(3)).predicted
    for train, test in KFold(3).split(x):
        own = options | {k: np.intersect1d(options.get(k, []), train) for k in ("keep", "drop")}
        expected = fit_spectra(x.iloc[train], y[train], **own).predict(x.iloc[test])
        scored = np.setdiff1d(test, options.get("drop", []))
        np.testing.assert_allclose(found[scored], expected[scored], rtol=1e-6)
    assert found.index[found.isna()].tolist() == options.get("drop", [])


def test_a_test_set_is_scored_also_after_loading(tmp_path):
    data = fr.datasets.load_tecator()
    model("fat ~ f(absorbance)", data[:150]).fit().save(tmp_path / "m")
    results, new = fr.load(tmp_path / "m"), data[150:]
    found, frame = results.validate(new, alpha=0.2), results.get_prediction(new).summary_frame(0.2)
    y, predicted, trusted = new["fat"], frame["predicted"], frame["trusted"]
    assert isinstance(found, fr.Validation)
    assert found.rmse == pytest.approx(metrics.mean_squared_error(y, predicted) ** 0.5)
    assert found.mae == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert found.rsquared == pytest.approx(metrics.r2_score(y, predicted))
    assert found.bias == pytest.approx((predicted - y).mean())
    assert found.coverage == y.between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean()
    assert found.trusted.mae == pytest.approx((predicted - y)[trusted].abs().mean())
    assert f"{found.trusted.rmse:.4g}" in str(found.summary())
    found.plot().savefig(io.BytesIO())
    with pytest.raises(NotAvailableError, match="0/1"):
        _ = found.auc
    with pytest.raises(NotAvailableError, match="loaded"):
        results.validate()
    with pytest.raises(DataError, match="lack the response"):
        results.validate(new["absorbance"])


def test_a_rare_class_is_spread_over_the_folds():
    sample = simulate(100, 1, curves="rough", noise=1)
    y = sample.y > np.quantile(sample.y, 0.9)
    results = fr.FunctionalLinearModel(y, sample.curves, family="binomial").fit()
    assert [y[test].sum() for _, test in make_splits(results._fit, 5, 0)] == [2] * 5
    found = results.validate()
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, found.predicted))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, found.predicted))
    assert [axes.get_title()[:3] for axes in found.plot().axes] == ["Cal", "ROC"]


@pytest.mark.parametrize("together", ["subjects", "copies"])
def test_no_row_is_predicted_from_its_twin(together):
    rng, unit = np.random.default_rng(0), np.arange(90) // 3
    x, y = rng.normal(size=(30, 60))[unit], rng.normal(size=30)[unit] + 0.01 * rng.normal(size=90)
    if together == "subjects":
        built = fr.FunctionalLinearModel(y, x + 0.01 * rng.normal(size=x.shape), subjects=unit)
    else:
        built = fr.FunctionalLinearModel(y, x)
    results = built.fit()
    assert results.validate().rsquared < 0.3
    assert (
        together == "subjects"
        or results.validate(cv=KFold(5, shuffle=True, random_state=0)).rsquared > 0.8
    )


def test_a_frequency_counts_as_repeats_and_workers_change_nothing():
    x, y = spectra()
    counts = 1 + np.arange(len(y)) % 3
    weighted = fr.FunctionalLinearModel(y, x, weights=counts).fit()
    repeated = fr.FunctionalLinearModel(y.repeat(counts), x.loc[x.index.repeat(counts)]).fit()
    assert weighted.validate(n_jobs=2).rmse == pytest.approx(repeated.validate().rmse, rel=0.02)
    pd.testing.assert_frame_equal(weighted.validate(n_jobs=2).frame, weighted.validate().frame)


def test_a_fit_with_folds_of_its_own_can_be_validated():
    x, y = spectra()
    results = fr.FunctionalLinearModel(y, x).fit("lad", cv=list(KFold(3).split(x)))
    assert results.validate(cv=3).rsquared > 0.99


@pytest.mark.parametrize(
    ("cv", "message"), [(1, "from 2 up"), (99, "needs 99"), (RepeatedKFold(), "twice")]
)
def test_folds_that_cannot_work_are_refused(cv, message):
    with pytest.raises(OptionError, match=message):
        fit_spectra(*spectra()).validate(cv=cv)


def test_compare_ranks_on_the_same_folds_and_rows(sample):
    right, wrong = (model(f"y ~ f({name})", sample.data) for name in ("x1", "x2"))
    fits = {"wrong": wrong.fit(drop=[0]), "right": right.fit()}
    table = fr.compare(fits, validate=True).loc["validation"]
    assert table.loc["rank"].tolist() == [2, 1]
    errors = (fits["right"].validate().predicted - sample.y)[1:]
    assert table.loc["RMSE", "right"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    with pytest.raises(OptionError, match="different responses"):
        fr.compare(fits | {"twice": model("I(2 * y) ~ f(x1)", sample.data).fit()}, cv=3)
    with pytest.raises(OptionError, match="different rows"):
        fr.compare(fits | {"other": fit_spectra(*spectra())}, validate=True)
