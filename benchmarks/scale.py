"""Growth, large inputs, start-up and threads, for the default fit. Each case has its own process.

python benchmarks/scale.py
"""

import os
import subprocess
import sys
import tracemalloc

import pandas as pd
from common import draw, start, timed

from fdarobust.simulation.study import model_of

GROWTH = {
    "rows": [(3000, 5, 100), (30000, 5, 100)],
    "points": [(400, 3, 700), (400, 3, 7000)],
    "curves": [(250, 25, 60), (250, 250, 60)],
    "active curves": [(1000, 10, 30, 10), (1000, 100, 30, 100)],
}
LARGE = [(100_000, 5, 100), (20_000, 4, 100), (200, 500, 50), (500, 1, 20_000)]
FIRST_FIT = """
import sys, time
times = [time.perf_counter()]
import fdarobust as fr
times.append(time.perf_counter())
fr.FunctionalLinearModel.from_formula("fat ~ f(absorbance)", fr.datasets.load_tecator()).fit()
times.append(time.perf_counter())
heavy = {"skfda", "sklearn", "matplotlib", "statsmodels", "joblib"} & set(sys.modules)
print(f"import {times[1] - times[0]:.3f} s, first fit {times[2] - times[1]:.2f} s; loaded:", heavy)
"""


def one_case(size, curves, memory, nonlinear):
    n, n_curves, n_points, *active = size
    sample = draw(n, n_curves, curves, *active, n_points=n_points)
    if nonlinear:
        sample.y[:] += 2 * (sample.signal / sample.signal.std()) ** 2
    seconds, results = timed(lambda: model_of(sample).fit(nonlinear=nonlinear))
    peak = float("nan")
    if memory:
        tracemalloc.start()
        model_of(sample).fit()
        peak = 1 + tracemalloc.get_traced_memory()[1] / (8 * n * n_curves * n_points)
    print(seconds, peak, float(results.selected == sample.active))


def in_process(size, curves, memory=False, threads=1, nonlinear=False):
    code = f"from scale import one_case; one_case({size}, {curves!r}, {memory}, {nonlinear})"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads)}
    folder = os.path.dirname(os.path.abspath(__file__))
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment)
    return dict(
        zip(("seconds", "peak / input", "exact set"), map(float, output.split()), strict=True)
    )


def main():
    start()
    subprocess.run([sys.executable, "-c", FIRST_FIT], check=True)
    for curves in ("paper", "rough"):
        print(f"\n{curves} curves; sizes are (rows, curves, points); the peak includes the input")
        for name, sizes in GROWTH.items():
            small, large = (in_process(size, curves)["seconds"] for size in sizes)
            print(f"10 times the {name}: {small:.2f} s to {large:.2f} s, {large / small:.1f} times")
        print(
            pd.DataFrame({size: in_process(size, curves, memory=True) for size in LARGE}).T.round(2)
        )
        for size in ((200, 3, 100), (20_000, 5, 100)):
            one, two = (in_process(size, curves, threads=k)["seconds"] for k in (1, 2))
            print(f"two threads over one at {size}: {two / one:.2f}", flush=True)
    for n in (10_000, 100_000):
        print(f"nonlinear, {n} rows:", in_process((n, 5, 100), "rough", nonlinear=True))


if __name__ == "__main__":
    main()
