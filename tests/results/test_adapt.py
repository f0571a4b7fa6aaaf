"""``adapt`` on a simulated second instrument."""

import numpy as np
import pandas as pd
import pytest

import fdarobust as fr
from fdarobust.exceptions import DataError, NotAvailableError
from fdarobust.inference.transfer import Standards, _Mixture, _updated_covariance
from fdarobust.mixed.posterior import Covariance

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
GRID = np.linspace(0, 1, 80)


def measure(count, seed):
    """The same samples on both instruments. The second has its own baseline, gain and ripple."""
    rng = np.random.default_rng(seed)
    amounts = rng.normal(size=(count, 4))
    true = (3 + amounts) @ np.exp(-(((GRID - np.linspace(0.2, 0.8, 4)[:, None]) / 0.12) ** 2))
    ripple = np.outer(1 + 0.3 * rng.normal(size=count), 0.2 * np.sin(25 * GRID))
    y = amounts[:, 1] + 0.1 * rng.normal(size=count)
    noise = 0.01 * rng.normal(size=(2, *true.shape))
    return {"y": y, "x": true + noise[0]}, {"y": y, "x": 1.1 * true + GRID + ripple + noise[1]}


TRAIN, TEST = measure(100, 0)[0], measure(300, 1)[1]
FIRST, SECOND = measure(8, 2)


def fit(formula="y ~ f(x)", **options):
    return fr.FunctionalLinearModel.from_formula(formula, TRAIN).fit(**options)


@pytest.fixture(scope="module")
def results():
    return fit()


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("options", [{}, {"method": "lad"}, {"formula": "y ~ f(x, repair=True)"}])
def test_predictions_intervals_and_trust_hold_there(paired, options, tmp_path):
    fit(**options).save(tmp_path / "first.fdr")
    loaded, figures = fr.load(tmp_path / "first.fdr"), []
    before = loaded.validate(TEST)
    assert before.rmse > 0.4
    assert before.trusted.nobs < 30
    for seed in range(10, 22):
        first, second = measure(8, seed)
        adapted = loaded.adapt(second, paired=first if paired else None)
        after = adapted.validate(TEST, alpha=0.1)
        figures.append([after.rmse, after.coverage, after.trusted.nobs])
    rmse, coverage, trusted = np.mean(figures, axis=0)
    assert rmse < 0.17
    assert 0.85 < coverage < 0.98
    assert trusted > 270
    adapted.save(tmp_path / "second.fdr")
    again = fr.load(tmp_path / "second.fdr")
    pd.testing.assert_frame_equal(again.validate(TEST, alpha=0.1).frame, after.frame)
    assert "Adapted with 8 samples" in str(again.summary())


def test_a_pure_shift_is_undone_exactly_in_a_nonlinear_fit():
    model = fr.FunctionalLinearModel(np.sin(2 * TRAIN["y"]), TRAIN["x"])
    results, shift = model.fit(nonlinear=True), np.cos(9 * GRID)
    assert results._fit.nonlinear is not None
    adapted, new = results.adapt(FIRST["x"] + shift, paired=FIRST["x"]), measure(20, 3)[0]["x"]
    np.testing.assert_allclose(adapted.predict(new + shift), results.predict(new), atol=1e-8)


@pytest.mark.parametrize("fault", ["response", "curve", "first curve"])
def test_one_bad_standard_is_set_aside(results, fault):
    first, second = ({k: x.copy() for k, x in each.items()} for each in (FIRST, SECOND))
    if fault == "response":
        second["y"][5] += 4
    else:
        (second if fault == "curve" else first)["x"][5, 25:40] += 5
    adapted = results.adapt(second, paired=first if fault == "first curve" else None)
    assert adapted.validate(TEST).rmse < 0.2
    assert "5" in adapted._fit.adaptations[0].set_aside
    assert "Set aside as bad" in " ".join(str(adapted.summary()).split())


def test_a_faulty_curve_is_still_not_trusted(results):
    curves = TEST["x"][:20].copy()
    curves[:, 30:45] += 5
    assert not results.adapt(SECOND).get_prediction(curves).summary_frame().trusted.any()


def test_pairs_go_by_label_and_skip_missing_rows(results):
    first, second = (pd.DataFrame(x["x"], list("abcdefgh"), GRID) for x in (FIRST, SECOND))
    expected = results.adapt(second[1:], paired=first[1:]).predict(TEST)
    first.iloc[0] = np.nan
    np.testing.assert_allclose(results.adapt(second, paired=first[::-1]).predict(TEST), expected)


def test_adapting_again_follows_a_drift_and_changes_nothing_before_it(results):
    adapted = results.adapt(SECOND)
    before, later = adapted.predict(TEST), measure(4, 5)[1]
    again = adapted.adapt({"y": later["y"] + 1, "x": later["x"]})
    assert again.validate({"y": TEST["y"] + 1, "x": TEST["x"]}).rmse < 0.2
    pd.testing.assert_series_equal(adapted.predict(TEST), before)


def test_labels_need_paired_samples():
    results = fr.FunctionalLinearModel(TRAIN["y"] > 0, TRAIN["x"], family="binomial").fit()
    with pytest.raises(NotAvailableError, match="paired="):
        results.adapt(SECOND["x"], endog=SECOND["y"] > 0)
    first, second = measure(100, 4)
    chances = results.adapt(SECOND["x"], paired=FIRST["x"]).predict(second["x"])
    assert np.abs(chances - results.predict(first["x"])).mean() < 0.02


def test_refusals(results):
    with pytest.raises(DataError, match="paired="):
        results.adapt(SECOND["x"])
    with pytest.raises(DataError, match="needs 3 complete samples"):
        results.adapt(SECOND["x"][:2], paired=FIRST["x"][:2])
    with pytest.raises(DataError, match="same samples"):
        results.adapt(SECOND["x"], paired=FIRST["x"][:5])


def test_the_updated_covariance_is_that_of_a_ridge_regression_on_all_rows():
    rng = np.random.default_rng(0)
    old, standards, new = (
        rng.normal(size=(5, 12)),
        rng.normal(size=(6, 12)),
        rng.normal(size=(3, 12)),
    )
    _, sizes, axes = np.linalg.svd(old, full_matrices=False)
    settled = axes.T * sizes / np.sqrt(1 + sizes**2)
    prior = Covariance(np.full((1, 1), 0.5), np.zeros((1, 12)), np.ones(12), settled)
    given = Standards(standards, rng.normal(size=6), rng.normal(size=6), prior, False)
    found = _updated_covariance(given, _Mixture(given), factor=4.0, noise=2.0, left=0.75)
    centred, offsets = standards - standards.mean(axis=0), new - standards.mean(axis=0)
    precision = (np.eye(12) + old.T @ old) / 4 + centred.T @ centred / 2
    expected = 1 + np.diag(offsets @ np.linalg.solve(precision, offsets.T))
    np.testing.assert_allclose(found.variance(np.ones((3, 1)), new), expected)


def test_the_monitor_signals_a_drift_but_not_one_wrong_value(results):
    data = measure(60, 6)[0]
    data["y"][::2], data["y"][11] = np.nan, 50
    steady = results.plot_monitor(data)
    data["y"][40:] += 0.3
    drifting, bare = results.plot_monitor(data), results.plot_monitor(TEST["x"])
    assert "of 30 residuals" in steady.axes[1].get_title()
    assert "drift" not in steady.axes[1].get_title()
    assert 40 < int(drifting.axes[1].get_title().rpartition(" ")[2]) < 50
    assert [axes.get_title() for axes in bare.axes] == ["300 of 300 rows are not trusted"]


def test_a_change_of_gain_is_found(results):
    new = measure(300, 1)[0]
    adapted = results.adapt(1.5 * FIRST["x"], paired=FIRST["x"])
    assert adapted.validate(1.5 * new["x"], endog=new["y"]).rmse < 1.2 * results.validate(new).rmse


def test_repair_does_not_take_the_second_instrument_for_damage():
    meat = fr.datasets.load_tecator()
    first = meat["absorbance"].to_numpy()
    second = first + 0.3 * np.gradient(first, axis=1) + 0.05 * np.sin(np.arange(100) / 12)
    results = fr.FunctionalLinearModel(meat["fat"], fr.f(first, repair=True)).fit()
    adapted = results.adapt(second[::27], endog=meat["fat"].to_numpy()[::27])
    second[0, 40] += 1
    mended = adapted.repairs(second).index.unique()
    assert 0 in mended
    assert len(mended) < 12
