import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.inference import stability
from fdarobust.simulation import simulate


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_active_curves_are_stable(method):
    sample = simulate(200, 10, betas=3, damage="response")
    found = model(sample.formula, sample.data).fit(method).stability_selection(40)
    assert found.selected == sample.active
    assert found.frequencies.drop(sample.active).max() < 0.4
    assert found.false_selection_bound == pytest.approx(found.choices.sum(axis=1).mean() ** 2 / 5)


def test_twins_are_interchangeable():
    sample, rng = simulate(200, 3), np.random.default_rng(0)
    twins = {name: sample.curves["x1"] + rng.normal(0, 0.005, (200, 50)) for name in ("x1", "twin")}
    found = fr.FunctionalLinearModel(sample.y, sample.curves | twins).fit().stability_selection(60)
    pair = found.interchangeable().iloc[0]
    assert (pair["first"], pair["second"], pair["either"]) == ("x1", "twin", 1)


def test_halves_hold_whole_subjects(sample, monkeypatch):
    seen, subjects, original = [], np.arange(60) % 20, stability.first_to_enter
    monkeypatch.setattr(
        stability, "first_to_enter", lambda *given: seen.append(given[2]) or original(*given)
    )
    results = model(sample.formula, sample.data, subjects=subjects).fit("lad")
    results.stability_selection(4)
    per_subject = pd.DataFrame(seen[0].T[results._fit.place]).groupby(subjects).sum()
    assert per_subject.isin([0, 3]).all(axis=None)
    assert (per_subject[0] + per_subject[1] == 3).all()


@pytest.fixture
def weak():
    sample = simulate(60, 4, noise=6)
    return model(sample.formula, sample.data).fit("lad")


def test_any_number_of_workers(weak):
    serial = weak.stability_selection(30).choices
    assert len(serial.drop_duplicates()) > 1
    pd.testing.assert_frame_equal(serial, weak.stability_selection(30, n_jobs=2).choices)


def test_on_dask(weak):
    distributed = pytest.importorskip("dask.distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with (
        cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
        distributed.get_task_stream() as stream,
    ):
        remote = weak.stability_selection(30, n_jobs=-1).choices
    assert stream.data
    pd.testing.assert_frame_equal(remote, weak.stability_selection(30).choices)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
@pytest.mark.parametrize("method", ["robust", "classical"])
def test_families_and_subjects(family, method):
    sample, rng = simulate(240, 5, curves="rough"), np.random.default_rng(0)
    linear = sample.signal / sample.signal.std() + 0.3 * rng.normal(size=80).repeat(3)
    y = rng.logistic(size=240) < 2 * linear if family == "binomial" else rng.poisson(np.exp(linear))
    options = {"family": family, "subjects": np.arange(240) // 3}
    results = model(sample.formula, sample.data | {"y": 1 * y}, **options).fit(method)
    assert results.stability_selection(20, threshold=0.9).selected == ["x1"]


def test_a_bent_fit_is_refused():
    sample = simulate(120, curves="rough")
    results = model(sample.formula, sample.data | {"y": sample.y + sample.signal**2})
    with pytest.raises(fr.exceptions.NotAvailableError, match="nonlinear=True"):
        results.fit(nonlinear=True).stability_selection()
