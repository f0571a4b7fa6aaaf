"""A row is set aside only when it is a fault."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import steps
import trials
from helpers import model
from scipy import stats

import fdarobust as fr
from fdarobust.exceptions import OptionError
from fdarobust.robust.randomness import tilt_evidence
from fdarobust.simulation import simulate
from fdarobust.tuning import JOINT_TUNING, TUNING

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
PLAIN = {"curves": "waves", "truth": "line", "errors": "normal", "scalar": "none", "count": 1}
PLAIN |= {"family": "gaussian", "rows": 160}


def said(results):
    return " ".join(str(results.summary()).split())


def plain(n=200, seed=0):
    """Curves, a response with errors of 0.5, and a generator."""
    sample = simulate(n, 1, curves="rough", noise=0.5, seed=seed)
    return sample.curves["x1"], sample.y, np.random.default_rng([seed, 5])


@pytest.mark.parametrize(
    "choice",
    [
        {"truth": "step"},
        {"truth": "convex"},
        {"errors": "growing"},
        {"scalar": "threshold"},
        {"scalar": "skewed dose"},
        {"scalar": "own slope"},
        {"scalar": "subjects"},
        {"curves": "dry days"},
        {"curves": "two products"},
        {"family": "binomial"},
        {"family": "negative_binomial"},
    ],
    ids=lambda choice: next(iter(choice.values())),
)
def test_sound_rows_stay_where_the_model_fails(choice):
    lost, ratios = [], []
    for seed in range(4):
        trial = trials.draw(seed, **PLAIN | choice)
        results = trial.fit()
        lost.append(np.mean(results.robust_weights == 0))
        ratios.append(trial.error(results) / trial.reference())
    assert np.mean(lost) < 0.03
    assert np.mean(ratios) < 1.05


def test_strong_responders_count_in_the_mean_effect_and_the_summary_says_where():
    x, y, rng = plain(300)
    treated = np.arange(300) % 2
    responds = treated * (rng.random(300) < 0.15)
    data = {"y": y + 10 * responds, "x": x, "treated": treated}
    results = model("y ~ f(x) + treated", data).fit()
    assert results.params["treated"] == pytest.approx(10 * responds.sum() / 150, abs=0.3)
    assert "these misses lie among the rows with treated" in said(results)


def test_the_summary_names_the_end_of_a_covariate(tmp_path):
    x, y, rng = plain(300)
    dose = rng.normal(size=300)
    results = model("y ~ f(x) + dose", {"y": y + 20 * (dose > 1.3), "x": x, "dose": dose}).fit()
    assert (results.robust_weights[dose > 1.3] == 1).all()
    assert "at the high end of dose. Try s(dose)" in said(results)
    results.save(tmp_path / "model")
    assert said(fr.load(tmp_path / "model")) == said(results)


def test_the_same_misses_at_random_are_faults():
    x, y, rng = plain(300)
    dose, bad = rng.normal(size=300), rng.random(300) < 0.1
    results = model("y ~ f(x) + dose", {"y": y + 20 * bad, "x": x, "dose": dose}).fit()
    assert np.array_equal(results.robust_weights == 0, bad)
    assert "The model misses" not in said(results)


def test_a_slip_within_a_subject_is_found_though_subjects_differ_more():
    x, y, rng = plain(160)
    subjects = np.arange(160) // 10
    y = y + 20 * rng.normal(size=16)[subjects] + 8 * (np.arange(160) == 33)
    results = fr.FunctionalLinearModel(y, x, subjects=subjects).fit()
    assert list(np.flatnonzero(results.robust_weights == 0)) == [33]


def test_a_code_in_a_third_of_the_responses_is_found():
    x, y, rng = plain()
    bad = rng.permutation(200) < 66
    results = fr.FunctionalLinearModel(np.where(bad, -999, y), x).fit()
    assert np.array_equal(results.robust_weights == 0, bad)


def test_zero_counts_and_rare_events_are_no_faults():
    x, y, rng = plain(300)
    counts = rng.poisson(20, 300) * (rng.random(300) < 0.3)
    results = fr.FunctionalLinearModel(counts, x, family="negative_binomial").fit()
    assert results.fittedvalues.mean() == pytest.approx(counts.mean(), rel=0.05)
    events = stats.rankdata(y + 5 * rng.normal(size=300)) > 297
    results = fr.FunctionalLinearModel(events, x, family="binomial").fit()
    assert results.fittedvalues.sum() == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize("values", [np.arange(200.0), np.arange(200) < 8], ids=["ranks", "rare"])
@pytest.mark.parametrize("count", [2, 30])
def test_random_misses_seldom_show_a_pattern(values, count):
    rng = np.random.default_rng(0)
    evidence = [tilt_evidence(values, 1.0 * (rng.permutation(200) < count)) for _ in range(2000)]
    assert np.mean(np.array(evidence) > 6) < np.exp(-6 / 2)


def test_misses_in_one_half_have_the_evidence_of_so_many_coin_tosses():
    half, missed = np.arange(10000) < 5000, 1.0 * (np.arange(10000) < 10)
    assert tilt_evidence(half, missed) == pytest.approx(-2 * np.log(0.5**10), rel=0.01)


def test_keeping_all_is_least_squares_and_the_summary_gives_both_estimates():
    rng = np.random.default_rng(1)
    z = rng.normal(size=80)
    y = z + 0.1 * rng.normal(size=80) + 30 * (np.arange(80) < 3)
    built = model("y ~ z", {"y": y, "z": z})
    everyone = built.fit(keep="all")
    assert (everyone.robust_weights == 1).all()
    np.testing.assert_allclose(everyone.params, np.polyfit(z, y, 1)[::-1])
    assert f'{everyone.params["z"]:.5g} with fit(keep="all")' in said(built.fit())
    dropped = built.fit(keep="all", drop=[0])
    np.testing.assert_allclose(dropped.params, np.polyfit(z[1:], y[1:], 1)[::-1])


def test_keep_all_is_refused_if_a_row_has_that_label():
    table = pd.DataFrame({"y": np.arange(6.0) ** 2, "z": np.arange(6.0)}, ["all", *"abcde"])
    with pytest.raises(OptionError, match="ambiguous"):
        model("y ~ z", table).fit(keep="all")


@pytest.mark.parametrize(
    "options", [{}, {"nonlinear": True}, {"quantile": 0.8}, {"method": "lad"}], ids=str
)
@pytest.mark.parametrize("with_subjects", [False, True])
def test_the_order_of_the_rows_changes_nothing(options, with_subjects):
    x, y, rng = plain(90)
    y = y + y**2 / 10 + 50 * (np.arange(90) < 4)
    gappy = np.where((rng.random((90, 1)) < 0.3) & (np.arange(50) // 10 == 2), np.nan, x)
    subjects, found = np.arange(90) // 3, []
    for rows in (np.arange(90), rng.permutation(90)):
        labels = subjects[rows] if with_subjects else None
        results = fr.FunctionalLinearModel(y[rows], gappy[rows], subjects=labels).fit(**options)
        found.append(results.get_prediction(x).summary_frame().iloc[:, :3])
    pd.testing.assert_frame_equal(*found, atol=1e-4)


def test_the_order_of_the_rows_does_not_change_a_validation():
    x, y, rng = plain(60)
    errors = [
        fr.FunctionalLinearModel(y[rows], x[rows]).fit().validate().rmse
        for rows in (np.arange(60), rng.permutation(60))
    ]
    assert errors[0] == pytest.approx(errors[1])


def test_curves_like_those_set_aside_are_not_trusted():
    (x, y, _), new = plain(), plain(seed=1)[0]
    x[:30] *= 4
    results = fr.FunctionalLinearModel(y, x).fit()
    report, frame = results.outlier_report(), results.get_prediction(x).summary_frame()
    assert (report["verdict"] == "bad curve").sum() > 20
    assert not frame["trusted"][report["verdict"] == "bad curve"].any()
    np.testing.assert_allclose(frame["outlyingness"], report["outlyingness"], atol=1e-8)
    assert results.get_prediction(4 * new).summary_frame()["trusted"].mean() < 0.1
    assert results.get_prediction(new).summary_frame()["trusted"].mean() > 0.95


def test_a_flagged_group_with_larger_errors_gets_wider_intervals():
    x, y, rng = plain(2400)
    other = rng.random(2400) < 0.15
    x, y = x + np.outer(other, np.sin(np.arange(50.0))), y + other * rng.normal(size=2400)
    results = fr.FunctionalLinearModel(y[:400], x[:400]).fit()
    frame = results.get_prediction(x[400:]).summary_frame(0.1)
    holds = (frame["obs_ci_lower"] <= y[400:]) & (y[400:] <= frame["obs_ci_upper"])
    assert holds.groupby(other[400:]).mean().between(0.83, 0.96).all()


def test_plot_cv_marks_the_fit_that_is_returned():
    x, y, _ = plain(100)
    results = fr.FunctionalLinearModel(y, x).fit()
    freedom, error = results.plot_cv().axes[0].collections[-1].get_offsets()[0]
    assert freedom == pytest.approx(results.selection_report()["edf"].iloc[0])
    assert f"CV RMSE*: {error:.4g}" in said(results)


def test_a_window_ignores_a_noisy_end():
    rng = np.random.default_rng(0)
    x = trials.waves(rng, 560)
    y = x[:, :15].sum(axis=1) + 0.1 * rng.normal(size=560)
    x[:, 30:] += 5 * rng.normal(size=(560, 20))
    trial = trials.Trial({"family": "gaussian"}, "y ~ f(x)", {"x": x, "y": y}, np.zeros(40, bool))
    assert steps.ratios(trial, ["the windows"])["the windows"] > 1.2


def test_the_manual_lists_the_constants_as_they_are():
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text("utf-8")
    assert TUNING.as_markdown() in manual
    assert JOINT_TUNING.as_markdown() in manual
    assert len(vars(TUNING)) <= 30


@pytest.mark.parametrize("count", [2, 15])
@pytest.mark.parametrize("levels", [2, 4, 1000])
def test_a_repeated_code_for_missing_does_not_excuse_itself(levels, count):
    x, y, rng = plain()
    z = rng.integers(levels, size=len(y)) / levels
    y = y + 4 * z
    z[:count] = -999
    results = model("y ~ f(x) + z", {"y": y, "x": x, "z": z}).fit()
    assert results.params["z"] == pytest.approx(4, abs=0.4)
    assert (results.robust_weights[:count] == 0).all()


def test_two_blank_records_do_not_vouch_for_each_other():
    x, y, _ = plain()
    x, y = x.copy(), y.copy()
    x[:2], y[:2] = -999, -999
    results = model("y ~ f(x)", {"y": y, "x": x}).fit()
    assert np.std((results.fittedvalues - y)[2:]) < 0.55


def test_a_code_is_a_bad_response_on_a_flagged_row_too():
    x, y, rng = plain(60)
    x = x + (np.arange(60) < 8)[:, None] * np.sin(np.arange(50.0))
    coded = np.isin(np.arange(60), [0, 1, 2, *rng.choice(np.arange(8, 60), 6, replace=False)])
    results = model("y ~ f(x)", {"y": np.where(coded, -999, y), "x": x}).fit()
    assert (results.robust_weights[coded] == 0).all()
