"""Several curves that share one response count as one sample."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_fit, model

import fdarobust as fr
from fdarobust.exceptions import DataError, NotAvailableError


def draw(seed, n=50, scans=3, noise=0.02, points=80):
    """Rough curves, which a fit can use to recognise a sample."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, points)).cumsum(axis=1) / 5
    y, sample = x.mean(axis=1) + rng.normal(size=n), np.arange(n).repeat(scans)
    x = x[sample] + noise * rng.normal(size=(len(sample), points))
    return {"y": y[sample], "x": x, "sample": sample, "z": rng.normal(size=n)[sample]}


WAYS = {
    "given": ("y ~ f(x) + z", {"replicates": "sample"}),
    "subjects": ("y ~ f(x) + z + (1 | sample)", {}),
    "found": ("y ~ f(x) + z", {}),
}


@pytest.mark.parametrize("way", WAYS)
def test_intervals_and_validation_are_honest(way):
    formula, options = WAYS[way]
    coverage, ratios = [], []
    for seed in range(5):
        results = model(formula, draw(seed), **options).fit()
        tested = results.validate(draw(100 + seed, 200, 1), alpha=0.1)
        coverage.append(tested.coverage)
        ratios.append(results.validate().rmse / tested.rmse)
        assert results.selected == ["x"]
    assert 0.85 < np.mean(coverage) < 0.96
    assert 0.85 < np.mean(ratios) < 1.15


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_identical_scans_are_one_sample(method):
    scans = draw(0, noise=0)
    once = {name: values[::3] for name, values in scans.items()}
    ours = model("y ~ f(x) + z", scans, replicates=scans["sample"]).fit(method)
    single = model("y ~ f(x) + z", once).fit(method)
    np.testing.assert_allclose(ours.fittedvalues[::3], single.fittedvalues, atol=0.02)
    np.testing.assert_allclose(ours.bse, single.bse, rtol=0.03)


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_nearly_identical_scans_add_no_certainty(method):
    scans = draw(1, noise=1e-4)
    once = {name: values[::3] for name, values in scans.items()}
    ours, single = (model("y ~ f(x) + z", data).fit(method) for data in (scans, once))
    np.testing.assert_allclose(ours.bse["z"], single.bse["z"], rtol=0.1)
    widths = [np.ptp(each.region_effect("x")) for each in (ours, single)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    assert ours.df_resid == pytest.approx(single.df_resid, abs=3)


def test_the_three_ways_agree_and_say_so(tmp_path):
    data, notes = (
        draw(0),
        {"given": "replicates=", "subjects": "constant within", "found": "nearly"},
    )
    fits = {way: model(formula, data, **options).fit() for way, (formula, options) in WAYS.items()}
    for way, results in fits.items():
        assert_same_fit(results, fits["given"])
        results.save(tmp_path / way)
        summary = " ".join(str(fr.load(tmp_path / way).summary()).split())
        assert "Samples: 50" in summary
        assert notes[way] in summary
    by_subject = fits["subjects"]
    pd.testing.assert_series_equal(
        by_subject.predict(data, subjects=True), by_subject.predict(data)
    )
    with pytest.raises(NotAvailableError, match="varies within subjects"):
        _ = by_subject.random_effects


def test_replicates_within_subjects_keep_the_random_intercept():
    data = draw(0, n=120)
    data["subject"] = data["sample"] // 4
    data["y"] += 2 * np.random.default_rng(1).normal(size=30)[data["subject"]]
    results = model("y ~ f(x) + (1 | subject)", data, replicates="sample").fit()
    assert 1.2 < pd.DataFrame(results.random_effects).iloc[0].std() < 2.5
    assert 0.7 < results.scale < 1.3


def test_a_bad_response_is_set_aside_with_all_its_scans():
    data = draw(0, n=80)
    bad = data["sample"] % 10 == 0
    results = model("y ~ f(x)", data | {"y": data["y"] + 15 * bad}).fit()
    assert (results.robust_weights[bad] == 0).all()
    assert (results.robust_weights[~bad] == 0).mean() < 0.03


def test_new_samples_are_trusted():
    results = model("y ~ f(x)", draw(0)).fit()
    assert results.get_prediction(draw(1, 200, 1)).summary_frame()["trusted"].mean() > 0.9


@pytest.mark.parametrize("formula", ["f(w) ~ f(x)", "y + z ~ f(x)"])
def test_other_kinds_of_response(formula):
    data = draw(0)
    data["w"] = np.outer(data["y"], np.ones(12)) + np.outer(data["z"], np.linspace(0, 1, 12))
    results = model(formula, data, replicates="sample").fit()
    assert "Samples: 50" in " ".join(str(results.summary()).split())


def test_labels_are_grouped_too():
    data = draw(0, n=80)
    results = model("y ~ f(x)", data | {"y": data["y"] > 0}, family="binomial").fit()
    assert np.array_equal(results._fit.sample.replicates.codes, data["sample"])


@pytest.mark.parametrize("response", [np.sign, np.round, lambda y: y.round(1)])
@pytest.mark.parametrize("points", [3, 80])
def test_ties_alone_are_no_replicates(response, points):
    data = draw(0, n=600, scans=1, points=points)
    y = response(10 * data["x"].mean(axis=1) + data["z"])
    assert fr.FunctionalLinearModel(y, data["x"].repeat(2, axis=1))._sample.replicates is None


def test_replicates_must_share_their_response_and_subject():
    data = draw(0)
    with pytest.raises(DataError, match="Rows 0 and 3 .* response 'y' differs.*subjects="):
        model("y ~ f(x)", data, replicates=data["sample"] // 2)
    with pytest.raises(DataError, match="Rows 0 and 1 .* the subject differs"):
        model("y ~ f(x)", data, replicates="sample", subjects=np.arange(150) % 2)
