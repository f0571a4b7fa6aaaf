import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import assert_same_fit, integrals, model
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit

import fdarobust as fr
from fdarobust.design.standardize import make_problem
from fdarobust.exceptions import ConvergenceWarning, OptionError, TooLargeError
from fdarobust.lasso import search as tuning
from fdarobust.lasso.folds import random_folds
from fdarobust.simulation import simulate


@pytest.mark.parametrize(("method", "power"), [("lad", 1), ("classical", 2)])
def test_scores_are_those_of_separate_fold_fits(sample, method, power):
    curves = {name: fr.f(x, n_basis=8) for name, x in sample.curves.items()}
    options = {"phi": 1e-4, "standardize": False}
    table = (
        fr.FunctionalLinearModel(sample.y, curves)
        .fit(
            method, lam=[0, 0.05, 0.5], cv=KFold(3), control=fr.Control(search_tol=1e-7), **options
        )
        .cv_results
    )
    for lam, score in zip(table["lam"], table["score"], strict=True):
        errors = []
        for train, test in KFold(3).split(sample.y):
            part = {name: fr.f(x[train], n_basis=8) for name, x in sample.curves.items()}
            fit = fr.FunctionalLinearModel(sample.y[train], part).fit(
                method, lam=lam * 2 / 3, **options
            )
            errors += list(
                sample.y[test] - fit.predict({k: x[test] for k, x in sample.curves.items()})
            )
        assert score == pytest.approx(np.mean(np.abs(errors) ** power), rel=1e-3)


def test_a_given_grid_is_searched_in_full_and_chooses_as_exact_fits_do(sample):
    built, grid = (
        model(sample.formula, sample.data),
        {"lam": np.geomspace(30, 0.01, 20), "phi": [1e-6, 1e-4, 1e-2]},
    )
    table = built.fit("lad", **grid).cv_results
    exact = built.fit("lad", control=fr.Control(search_tol=1e-7), **grid).cv_results["score"]
    assert len(table) == 60
    assert exact[table["chosen"]].item() < 1.01 * exact.min()


def test_search_widens_past_its_edges(monkeypatch):
    sample = simulate(150, 1, curves="rough", noise=0.01, betas=[lambda u: np.cos(25 * u)])
    monkeypatch.setattr(tuning, "phi_grid", lambda lasso, count: np.array([1e-3, 1e-1]))
    results = model(sample.formula, sample.data).fit("lad")
    table = results.cv_results
    assert table["phi"].min() < results.phi <= 1e-3
    assert table["lam"][table["phi"] == results.phi].min() < results.lam


def test_one_standard_error():
    sample = simulate(100, 4, seed=2)
    built = model(sample.formula, sample.data)
    best, cautious = built.fit("lad"), built.fit("lad", criterion="cv-1se")
    table = best.cv_results
    near = table["score"] <= table.eval("score + std_error")[table["chosen"]].item()
    assert cautious.lam == table["lam"][near & (table["phi"] == best.phi)].max() > best.lam


@pytest.mark.parametrize("method", ["lad", "robust"])
@pytest.mark.parametrize("criterion", ["bic", "ebic"])
def test_information_criteria_find_the_set(method, criterion):
    sample = simulate(200, 6, betas=2, seed=3)
    results = model(sample.formula, sample.data).fit(
        method, criterion=criterion, penalty="adaptive"
    )
    assert results.selected == sample.active


def test_bic_is_that_of_least_squares_at_the_ends_of_the_path(sample):
    x = sample.curves["x1"]
    built = fr.FunctionalLinearModel(sample.y, fr.f(x, n_basis=6))
    scores = built.fit("classical", lam=[0, 1e9], phi=0, criterion="bic").cv_results["score"]
    full = sm.OLS(sample.y, sm.add_constant(integrals(x, sample.grid, 6))).fit()
    assert scores[0] - scores[1] == pytest.approx(
        sm.OLS(sample.y, np.ones(60)).fit().bic - full.bic
    )


def test_degrees_of_freedom_are_the_divergence_of_the_fit(sample):
    def fit(y):
        return fr.FunctionalLinearModel(y, sample.curves).fit(
            "classical", lam=0.2, phi=1e-4, standardize=False, control=fr.Control(tol=1e-11)
        )

    results, step = fit(sample.y), 1e-2
    moved = [fit(sample.y + step * unit).fittedvalues[k] for k, unit in enumerate(np.eye(60))]
    divergence = np.sum(moved - results.fittedvalues) / step
    assert 1 + results.selection_report()["edf"].sum() == pytest.approx(divergence, rel=0.01)


def test_failed_folds_are_recorded_and_cannot_win(sample):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        results = model(sample.formula, sample.data).fit(
            "lad", lam=[1e3, 1e2, 0.1], phi=1e-4, control=fr.Control(max_iter=3)
        )
    table = results.cv_results
    assert not table["converged"][table["score"].idxmin()]
    assert table["converged"][table["chosen"]].item()
    assert not results.converged
    assert "did not converge" in str(results.summary())


def test_subjects_stay_together(sample):
    subjects = np.arange(60) % 12
    built = model(sample.formula, sample.data, subjects=subjects)
    problem, _, place = make_problem(built._layout, built._sample)
    tested = random_folds(problem, 5, 0).test.argmax(axis=0)[place]
    assert (pd.Series(tested).groupby(subjects).nunique() == 1).all()
    assert built.fit(cv=GroupKFold(3)).selected == ["x1"]
    with pytest.raises(OptionError, match="both sides"):
        built.fit(cv=KFold(3))


def test_splits_refer_to_the_rows_as_given(sample):
    fold, keep = np.arange(60) % 3, np.arange(60) != 4
    holed = fr.FunctionalLinearModel(np.where(keep, sample.y, np.nan), sample.curves)
    cut = fr.FunctionalLinearModel(sample.y[keep], {k: x[keep] for k, x in sample.curves.items()})
    expected = cut.fit("lad", cv=PredefinedSplit(fold[keep])).cv_results
    pd.testing.assert_frame_equal(holed.fit("lad", cv=PredefinedSplit(fold)).cv_results, expected)


def test_a_splitter_that_leaves_rows_untested(sample):
    results = model(sample.formula, sample.data).fit(
        cv=ShuffleSplit(2, test_size=0.2, random_state=0)
    )
    assert results.selected == ["x1"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "lad"},
        {"method": "huber"},
        {"quantile": 0.8},
        {"method": "lad", "penalty": "adaptive"},
    ],
)
def test_passing_lam_and_phi_back(sample, settings):
    built = model(sample.formula, sample.data)
    first = built.fit(**settings)
    assert_same_fit(first, built.fit(**settings), atol=0)
    assert_same_fit(first, built.fit(lam=first.lam, phi=first.phi, **settings), atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "LAD2"}, "method='LAD2'"),
        ({"penalty": "sacd"}, "Did you mean 'scad'"),
        ({"lam": -1}, "lam must be"),
        ({"phi": [1, np.nan]}, "phi must be"),
        ({"cv": 1}, "cv must be"),
        ({"cv": 61}, "there are 60"),
        ({"method": "classical", "quantile": 0.9}, "quantile= does not go with method='classical'"),
        ({"huber_threshold": 1}, "huber_threshold= does not go with"),
        ({"lam": 1, "phi": 1, "criterion": "bic"}, "nothing to choose"),
    ],
)
def test_bad_options(sample, settings, cause):
    with pytest.raises(OptionError, match=cause):
        model(sample.formula, sample.data).fit(**settings)


def test_an_impossible_size_is_refused_at_once(sample):
    with pytest.raises(TooLargeError, match="GB.*Lower n_basis"):
        model("y ~ f(x1, n_basis=5000000)", sample.data)
    with pytest.raises(TooLargeError, match="GB.*fewer rows"):
        fr.FunctionalLinearModel(np.zeros(10**6), np.broadcast_to(1.0, (10**6, 10**7)))
