"""What the benchmarks share: timing, the sizes, and the R peers."""

import argparse
import os
import platform
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import fdarobust as fr

SIZES = [(50, 2, 10), (1000, 2, 20), (300, 10, 15), (2000, 20, 15), (200, 60, 10), (20000, 10, 15)]
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def start():
    threadpool_limits(1)
    pd.set_option("display.width", 160, "display.max_columns", 30, "display.max_rows", 200)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")


def study_parser(description, runs=100):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--jobs", type=int, default=2)
    return parser


def timed(function, repeats=3, budget=5.0):
    """The least time of a few calls, and the result."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        before = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - before)
    return min(times), result


def geomean(values):
    return float(np.exp(np.log(np.asarray(values, dtype=float)).mean()))


def report(rows):
    """A table of times, and a summary of the ratios in the rows that count."""
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string(float_format="{:.3g}".format))
    if "ratio" in table and table["counts"].any():
        ratios = table["ratio"][table["counts"]]
        print(
            f"ratio: geometric mean {geomean(ratios):.2f}, least {ratios.min():.2f}\n", flush=True
        )


def draw(n, n_curves, curves, active=None, seed=0, **options):
    betas = active or min(3, max(n_curves - 1, 1))
    return fr.simulation.simulate(
        n, n_curves, betas=betas, curves=curves, errors="t7", seed=seed, **options
    )


def has_r_package(name):
    if shutil.which("Rscript"):
        check = subprocess.run(["Rscript", "-e", f"library({name})"], capture_output=True)
        if check.returncode == 0:
            return True
    print(f"R's {name} is not installed, so it is left out.\n")
    return False


def run_r(script, matrices):
    """The numbers printed by a script of this folder, which reads ``matrices`` by name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in matrices.items():
            matrix = np.atleast_2d(np.asarray(matrix, dtype=float).T)
            np.r_[matrix.shape[::-1], matrix.ravel()].tofile(Path(folder) / name)
        here = Path(__file__).parent
        command = ["Rscript", "-e", f"source('{here / 'read.R'}'); source('{here / script}')"]
        output = subprocess.check_output(command, cwd=folder, env=os.environ | ONE_THREAD)
    return np.array(output.split(), dtype=float)
