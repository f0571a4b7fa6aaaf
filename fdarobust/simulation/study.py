"""Running methods side by side on simulated samples."""

from __future__ import annotations

import time
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread, parallel_map
from fdarobust._typing import Floats
from fdarobust.model import FunctionalLinearModel
from fdarobust.options import Control, require_count
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.simulation.samples import Simulated, simulate
from fdarobust.terms.basis import trapezoid_weights
from fdarobust.terms.options import f

ORACLE = "oracle"
MOST_ORACLE_COMPONENTS = 10


def run_study(
    scenarios: Mapping[str, Mapping[str, Any]],
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = ("classical", "lad", "robust"),
    *,
    runs: int = 50,
    n_test: int = 1000,
    n_basis: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Fit every method to the same samples of every scenario, and test on new clean rows.

    Parameters
    ----------
    scenarios : mapping
        Arguments of `simulate`, by the scenario's name.
    methods : sequence of str or mapping
        Methods of `FunctionalLinearModel.fit`, or its arguments by a name. ``"oracle"`` is least
        squares on the true curves and the rows that are undamaged in them, in whichever number of
        principal components tests best.
    runs, n_test : int
        Samples per scenario, and test rows per sample.
    n_basis : int, optional
        For every curve; by default the model chooses.
    seed : int, default 0
        A sample depends on this, the scenario's name and the run, and on nothing else.
    n_jobs : int, optional
        Workers, as in joblib.
    progress : bool, optional
        Whether to show a bar. By default, in a terminal or notebook only.

    Returns
    -------
    DataFrame
        A row per ``scenario``, ``run`` and ``method``: ``mspe`` and ``excess_error`` (mean squared
        distance from the new responses and from their signal), ``train_mspe``, ``exact_set``,
        ``missed`` and ``false`` (numbers of curves), ``set_aside`` (share of the undamaged rows),
        ``detected`` (share of the damaged rows set aside or flagged) and ``seconds``.
    """
    require_count("runs", runs, 1)
    settings = (
        methods if isinstance(methods, Mapping) else {name: {"method": name} for name in methods}
    )
    tasks = [
        (name, dict(scenario), settings, run, n_test, n_basis, seed)
        for name, scenario in scenarios.items()
        for run in range(runs)
    ]
    results = parallel_map(_one_run, tasks, n_jobs, "Study", progress)
    return pd.DataFrame([row for rows in results for row in rows])


def model_of(sample: Simulated, n_basis: int | None = None) -> FunctionalLinearModel:
    terms = {name: f(x, grid=sample.grid, n_basis=n_basis) for name, x in sample.curves.items()}
    return FunctionalLinearModel(sample.y, terms)


@one_blas_thread()
def _one_run(
    name: str,
    scenario: dict[str, Any],
    methods: Mapping[str, Any],
    run: int,
    n_test: int,
    n_basis: int | None,
    seed: int,
) -> list[dict[str, Any]]:
    key = [seed, zlib.crc32(name.encode()), run]
    train = simulate(**scenario, seed=[*key, 0])
    clean: dict[str, Any] = scenario | {"n": n_test, "damage": ()}
    test = simulate(**clean, seed=[*key, 1])
    model = model_of(train, n_basis)
    rows = []
    for label, settings in methods.items():
        start = time.perf_counter()
        if settings.get("method") == ORACLE:
            predicted, figures = _oracle(train, test), {}
        else:
            results = model.fit(**{"control": Control(progress=False), **settings})
            figures = {"seconds": time.perf_counter() - start, **_assess(results, train)}
            predicted = _predict(results, test)
        errors = {
            "mspe": np.mean((predicted - test.y) ** 2),
            "excess_error": np.mean((predicted - test.signal) ** 2),
        }
        rows.append({"scenario": name, "run": run, "method": label, **errors, **figures})
    return rows


def _predict(results: FunctionalLinearResults, test: Simulated) -> Floats:
    """From the coefficient functions: test rows are clean, so there is nothing to warn of."""
    weights = trapezoid_weights(test.grid)
    parts = (
        test.curves[n] @ (weights * results.coef_values(n).to_numpy()) for n in results.selected
    )
    return sum(parts, np.full(len(test.y), results.prediction_params["Intercept"]))


def _assess(results: FunctionalLinearResults, train: Simulated) -> dict[str, Any]:
    report, chosen, active = results.outlier_report(), set(results.selected), set(train.active)
    return {
        "train_mspe": np.mean(results.resid**2),
        "exact_set": float(chosen == active),
        "missed": len(active - chosen),
        "false": len(chosen - active),
        "set_aside": report["outlier"][~train.damaged].mean(),
        "detected": (report["outlier"] | report["curve_flagged"])[train.damaged].mean(),
    }


def _oracle(train: Simulated, test: Simulated) -> Floats:
    rows = ~train.harmed
    scores = []
    for name in train.active:
        centre = train.curves[name][rows].mean(axis=0)
        axes = np.linalg.svd(train.curves[name][rows] - centre, full_matrices=False)[2]
        scores.append(
            (np.vstack([train.curves[name][rows], test.curves[name]]) - centre)
            @ axes[:MOST_ORACLE_COMPONENTS].T
        )
    fits = []
    for count in range(1, MOST_ORACLE_COMPONENTS + 1):
        design = np.hstack(
            [np.ones((rows.sum() + len(test.y), 1)), *(each[:, :count] for each in scores)]
        )
        known, new = np.split(design, [rows.sum()])
        fits.append(new @ np.linalg.lstsq(known, train.y[rows], rcond=None)[0])
    return min(fits, key=lambda predicted: np.mean((predicted - test.signal) ** 2))
