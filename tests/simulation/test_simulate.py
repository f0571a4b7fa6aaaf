import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fdarobust.simulation import run_study, simulate


@pytest.mark.parametrize("options", [{}, {"curves": "rough"}, {"shared": 0.3}, {"length": 1000}])
def test_moments(options):
    sample = simulate(20_000, n_points=12, **options)
    first, second = sample.curves.values()
    np.testing.assert_allclose(first.mean(axis=0), 0, atol=0.003)
    np.testing.assert_allclose(first.var(axis=0), 0.01, rtol=0.05)
    assert np.corrcoef(first[:, 5], second[:, 5])[0, 1] == pytest.approx(
        options.get("shared", 0), abs=0.03
    )
    assert np.std(sample.y - sample.signal) == pytest.approx(2, rel=0.03)
    np.testing.assert_allclose(
        sample.signal, np.trapezoid(first * sample.betas["x1"], sample.grid), atol=1e-9
    )


@pytest.mark.parametrize(
    ("kind", "sizes", "points"),
    [
        ("asymmetric", {10}, {51}),
        ("symmetric", {-10, 10}, {51}),
        ("partial", {-10, 10}, set(range(41, 51))),
        ("peak", {-10, 10}, {2}),
    ],
)
def test_the_papers_damage(kind, sizes, points):
    clean, dirty = simulate(n_points=51), simulate(n_points=51, damage=kind)
    change = np.round(dirty.curves["x1"] - clean.curves["x1"], 9)
    assert dirty.damaged.sum() == 30
    assert not change[~dirty.damaged].any()
    assert set(change[change != 0]) == sizes
    assert set(np.count_nonzero(change[dirty.damaged], axis=1)) <= points
    np.testing.assert_array_equal(dirty.y, clean.y)
    assert (simulate(n_points=51, damage=kind, y_from="damaged").y != clean.y).sum() == 30


def test_study_is_tidy_and_independent_of_workers():
    arguments = (
        {"small": {"n": 40}, "shifted": {"n": 40, "damage": "response"}},
        ["classical", "robust"],
    )
    serial, parallel = (
        run_study(*arguments, runs=2, n_jobs=jobs).drop(columns="seconds") for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    assert len(serial.drop_duplicates(["scenario", "run", "method"])) == len(serial) == 8


def test_one_command_makes_the_figures(tmp_path):
    sizes = ["--n", "30", "--n-points", "20", "--runs", "1", "--n-basis", "6", "--jobs", "1"]
    subprocess.run(
        [sys.executable, "-m", "fdarobust.simulation", "--out", tmp_path, *sizes], check=True
    )
    assert len(list(tmp_path.glob("*.png"))) == 6
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert set(runs["case"]) == {"clean", "i", "ii", "iii"}
    assert set(runs["method"]) == {"classical", "lad", "robust"}
