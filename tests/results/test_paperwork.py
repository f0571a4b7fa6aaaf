"""A laboratory's figures, folds by batch, peers from scikit-learn, and the report."""

import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

import fdarobust as fr
from fdarobust.exceptions import DataError, OptionError

RNG = np.random.default_rng(0)
CURVES = RNG.normal(size=(90, 30)).cumsum(axis=1)
FRAME = pd.DataFrame(CURVES, [f"s{k}" for k in range(90)]).add_prefix("x_")
FRAME["batch"] = np.tile(["first lot", "second lot", "third lot"], 30)
FRAME["y"] = CURVES[:, 10] + 0.3 * RNG.normal(size=90)
TRAIN, TEST = FRAME[:60], FRAME[60:].assign(y=1.2 * FRAME.y[60:] + 0.3)


def fit(data=TRAIN, formula="y ~ f(x)", **options):
    return fr.FunctionalLinearModel.from_formula(formula, data, **options).fit()


@pytest.fixture(scope="module")
def results():
    return fit()


def test_the_figures_agree_with_scipy_and_statsmodels(results):
    found = results.validate(TEST)
    errors, line = found.predicted - TEST.y, sm.OLS(TEST.y, sm.add_constant(found.predicted)).fit()
    assert found.sep == pytest.approx(errors.std())
    assert found.rpd == pytest.approx(TEST.y.std() / errors.std())
    assert [found.intercept, found.slope] == pytest.approx(line.params.tolist())
    assert found.bias_pvalue == pytest.approx(stats.ttest_1samp(errors, 0).pvalue)
    assert found.slope_pvalue == pytest.approx(float(line.t_test("predicted = 1").pvalue))
    figure = found.plot()
    drawn = figure.axes[0].lines[-1]
    (measured, predicted), slope = drawn.get_xy1(), drawn.get_slope()
    assert [measured - predicted / slope, 1 / slope] == pytest.approx(line.params.tolist())


def test_whole_weights_count_as_repeats_and_one_row_gives_no_figure(results):
    counts = 1 + np.arange(30) % 3
    weighted = results.validate(TEST, weights=counts)
    repeated = results.validate(TEST.iloc[np.repeat(np.arange(30), counts)])
    assert weighted._figures() == pytest.approx(repeated._figures())
    assert np.isnan([results.validate(TEST[:1]).sep, results.validate(TEST[:2]).slope_pvalue]).all()


def test_groups_are_left_out_whole():
    data = TRAIN.assign(y=TRAIN.y.mask(np.arange(60) == 4))
    results = fit(data)
    found, is_first = results.validate(groups="batch"), data.batch == "first lot"
    expected = fit(data[~is_first]).predict(data[is_first])
    np.testing.assert_allclose(found.predicted[expected.index], expected)
    assert found.title == "3-fold cross-validation by groups"
    for options in (
        {"groups": data.batch.to_numpy()},
        {"groups": data.batch[::-1]},
        {"groups": "batch", "cv": GroupKFold(3)},
    ):
        np.testing.assert_allclose(results.validate(**options).predicted, found.predicted)
    assert b"second lot" not in pickle.dumps(results)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_groups_are_refused(results):
    for options, error, message in (
        ({"groups": "batch", "cv": KFold(3)}, OptionError, "both sides of a fold"),
        ({"groups": "batch", "cv": 4}, OptionError, "needs 4 groups"),
        ({"groups": "batch", "data": TEST}, OptionError, "for cross-validation"),
        ({"groups": [1, 2]}, DataError, "2 labels"),
        ({"groups": np.ones(60)}, DataError, "one group"),
        ({"groups": [None, *[1, 2] * 29, 1]}, DataError, "missing in row s0"),
        ({"groups": pd.Series([1, 2] * 30)}, DataError, "another index"),
    ):
        with pytest.raises(error, match=message):
            results.validate(**options)


def test_a_regressor_is_scored_on_the_same_rows(results):
    peer = PLSRegression(4)
    fits = {"pls": peer, "ours": results}
    folds = fr.compare(fits, groups="batch").loc["validation"]
    expected = cross_val_predict(peer, CURVES[:60], TRAIN.y, groups=TRAIN.batch, cv=GroupKFold(3))
    assert folds.pls["RMSE"] == pytest.approx(np.sqrt(np.mean((expected - TRAIN.y) ** 2)))
    assert folds.columns.tolist() == ["pls", "ours"]
    assert set(folds.loc["rank"]) == {1, 2}
    tested = fr.compare(fits, data=TEST).loc["validation"]
    assert not hasattr(peer, "coef_")
    errors = peer.fit(CURVES[:60], TRAIN.y).predict(CURVES[60:]) - TEST.y
    assert tested.pls["SEP"] == pytest.approx(errors.std())
    with pytest.raises(OptionError, match="takes results"):
        fr.compare({"pls": peer})
    with pytest.raises(OptionError, match="classifier"):
        fr.compare({"ours": results, "logit": LogisticRegression()})


def test_a_classifier_is_scored_by_its_probabilities():
    ours = fit(TRAIN.assign(y=TRAIN.y > 0), family="binomial")
    table = fr.compare({"ours": ours, "logit": LogisticRegression()}).loc["validation"]
    assert table.logit["AUC"] > 0.9
    assert 0 < table.logit["Brier score"] < 0.15


def test_a_compressed_axis_says_so(results):
    wild = fit(TRAIN.assign(y=TRAIN.y.mask(np.arange(60) == 0, 999)))
    for each in results, wild:
        for axes in [*each.plot_outliers().axes, *each.plot_diagnostics().axes]:
            for axis in axes.xaxis, axes.yaxis:
                assert ("compressed" in axis.get_label_text()) == (axis.get_scale() == "symlog")
    assert "compressed" in wild.plot_diagnostics().axes[0].get_ylabel()


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    data = TRAIN.rename(index={"s0": "<script>$", "s1": "<i>"}, columns={"y": "a<b"})
    data.loc["<script>$", "a<b"], data.loc["<i>", "x_7"] = 999, 500
    results = fit(data, "Q('a<b') ~ f(x, repair=True, smooth=4)")
    opened, path = plt.get_fignums(), tmp_path / "report.html"
    results.report(path, groups="batch")
    page = path.read_text("utf-8")
    assert plt.get_fignums() == opened
    assert re.findall("<h2>(.*)</h2>", page) == [
        *["Data", "Pre-treatment", "Model", "Validation", "Rows set aside", "Repairs", "Versions"]
    ]
    assert not re.search('<script>|<i>|a<b|href=|src="(?!data:)', page)
    for text in "&lt;script&gt;$", "&lt;i&gt;", "Savitzky-Golay", "by groups", np.__version__:
        assert text in page
    assert page.count("<img") == 4


def test_a_loaded_model_reports_what_it_has(results, tmp_path):
    results.save(tmp_path / "model.fdr")
    loaded, path = fr.load(tmp_path / "model.fdr"), tmp_path / "report.html"
    loaded.report(path)
    assert "no test set was given" in path.read_text("utf-8")
    loaded.report(path, TEST)
    assert f"{results.validate(TEST).sep:.4g}" in path.read_text("utf-8")
