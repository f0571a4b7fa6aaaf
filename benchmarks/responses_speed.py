"""The time of a curve response beside R's pffr, and of several constituents beside one.

python benchmarks/responses_speed.py [--curves FOLDER]

The folder has a folder for each data set: ``response.csv`` and a CSV for each predictor curve, with
the grid as the header, and any covariates in ``scalars.csv``. Without it the sets are simulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import has_r_package, report, run_r, start
from responses import draw_curves

import fdarobust as fr

# A ratio counts if the peer takes more seconds than this.
SLOW = 1.0


def least_time(function):
    """In processor seconds, as for pffr."""
    times = []
    for _ in range(5):
        before = time.process_time()
        function()
        times.append(time.process_time() - before)
    return min(times)


def read_curve_sets(root):
    for folder in sorted(root.iterdir()):
        tables = {path.stem: pd.read_csv(path) for path in sorted(folder.glob("*.csv"))}
        y = tables.pop("response")
        scalars = tables.pop("scalars", y.iloc[:, :0]).drop(columns="subject", errors="ignore")
        yield folder.name, y, tables, scalars


def simulated_curve_sets():
    for n, count in ((50, 1), (200, 2), (200, 8)):
        data = draw_curves(np.random.default_rng(0), n)
        curves = {f"x{j + 1}": data[f"x{j + 1}"] for j in range(count)}
        yield f"{n} rows, {count} curves", data["y"], curves, data["active"].to_frame("active")


def curve_times(y, curves, scalars, with_pffr):
    rows = np.random.default_rng(0).permutation(np.flatnonzero(y.notna().any(axis=1)))
    rows = rows[: round(0.75 * len(rows))]
    y, scalars = y.iloc[rows], scalars.iloc[rows]
    curves = {
        k: x.iloc[rows].interpolate(axis=1, limit_direction="both") for k, x in curves.items()
    }
    ours = least_time(lambda: fr.FunctionalLinearModel(fr.f(y), curves or None, scalars).fit())
    if not with_pffr:
        return {"ours": ours}
    columns = pd.get_dummies(scalars, drop_first=True).T.to_numpy(float) if scalars.size else []
    matrices = {"y": y} | {f"x{k}": x for k, x in enumerate(curves.values())}
    peer = run_r("pffr.R", matrices | {f"z{k}": z for k, z in enumerate(columns)})[0]
    return {"ours": ours, "pffr": peer, "ratio": peer / ours, "counts": peer > SLOW}


def constituent_times(n, n_points):
    """Four mixtures of the same bands, with 2% of each one's values bad."""
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, n_points)
    amounts = rng.normal(size=(n, 12))
    bands = np.exp(-(((grid - rng.uniform(size=(12, 1))) / 0.06) ** 2))
    spectra = amounts @ bands + 0.01 * rng.normal(size=(n, n_points))
    y = amounts[:, :4] + 0.1 * rng.normal(size=(n, 4)) + 5 * (rng.uniform(size=(n, 4)) < 0.02)
    singles = [least_time(lambda c=c: fr.FunctionalLinearModel(c, spectra).fit()) for c in y.T]
    four = least_time(lambda: fr.FunctionalLinearModel(y, spectra).fit())
    return {"one": np.mean(singles), "four": four, "ratio": four / np.mean(singles), "counts": True}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=Path)
    folder = parser.parse_args().curves
    start()
    with_pffr = has_r_package("refund")
    sets = simulated_curve_sets() if folder is None else read_curve_sets(folder)
    report({name: curve_times(*parts, with_pffr) for name, *parts in sets})
    sizes = ((80, 700), (200, 100), (1000, 300))
    report({f"{n} rows, {m} points": constituent_times(n, m) for n, m in sizes})


if __name__ == "__main__":
    main()
