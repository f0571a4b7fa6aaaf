"""The error of s() beside that of mgcv, the coverage of its band, and the size of its test.

python benchmarks/smooths.py [--runs 100] [--jobs 2]

The test's size gets five times the runs.
"""

import itertools

import numpy as np
import pandas as pd
from common import geomean, has_r_package, run_r, start, study_parser
from joblib import Parallel, delayed

import fdarobust as fr

TRUTHS = {
    "line": lambda x: 2 * x,
    "parabola": lambda x: 8 * (x - 0.5) ** 2,
    "sine": lambda x: np.sin(2 * np.pi * x),
    "plateau": lambda x: 2 * (1 - np.exp(-6 * x)),
    "bump": lambda x: 2 * np.exp(-(((x - 0.4) / 0.12) ** 2)),
}
NULLS = ("normal", "skewed", "unequal variances", "correlated curve", "binomial", "poisson")


def fit(formula, data, **options):
    return fr.FunctionalLinearModel.from_formula(formula, data, **options).fit()


def accuracy(name, n, runs, with_mgcv):
    rng, truth = np.random.default_rng([4, n]), TRUTHS[name]
    x = rng.beta(1.2, 1.6, (runs, n))
    y, fitted, held = truth(x) + 0.5 * rng.normal(size=x.shape), [], []
    for own_x, own_y in zip(x, y, strict=True):
        results = fit("y ~ s(x)", {"y": own_y, "x": own_x})
        band = results.term_effect("s(x)")
        centred = truth(band.index) - truth(own_x).mean()
        fitted.append(results.fittedvalues)
        held.append(np.mean((band["lower"] < centred) & (centred < band["upper"])))
    row = {"error": np.sqrt(np.mean((fitted - truth(x)) ** 2)), "coverage": np.mean(held)}
    if with_mgcv:
        theirs = run_r("gam.R", {"y": y.T, "x": x.T}).reshape(x.shape)
        row["over mgcv's"] = row["error"] / np.sqrt(np.mean((theirs - truth(x)) ** 2))
    return row


def rejects(setting, run, n=150):
    rng = np.random.default_rng([5, run])
    curves, x = rng.normal(size=(n, 30)).cumsum(axis=1) / 3, rng.normal(size=n)
    level, noise, family = curves.mean(axis=1), rng.normal(size=n), None
    if setting == "correlated curve":
        x = 0.8 * level + 0.6 * x
    if setting == "skewed":
        noise = rng.exponential(size=n)
    if setting == "unequal variances":
        noise *= np.exp(x / 2)
    y = 0.35 * level + noise
    if setting == "binomial":
        y, family = rng.logistic(size=n) < level, setting
    if setting == "poisson":
        y, family = rng.poisson(np.exp(1 + level / 3)), setting
    results = fit("y ~ f(curves) + s(x)", {"y": y, "x": x, "curves": curves}, family=family)
    return results.wald_test_terms().table.loc["s(x)", "pvalue"] < 0.05


def main():
    arguments = study_parser(__doc__).parse_args()
    start()
    workers, with_mgcv = Parallel(arguments.jobs), has_r_package("mgcv")
    cases = list(itertools.product(TRUTHS, (60, 200, 800)))
    rows = workers(delayed(accuracy)(*case, arguments.runs, with_mgcv) for case in cases)
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(cases))
    print(f"{table.round(3)}\n\nmeans\n{table.apply(geomean).round(3)}\n", flush=True)
    for setting in NULLS:
        found = workers(delayed(rejects)(setting, run) for run in range(5 * arguments.runs))
        print(f"nulls rejected, {setting}: {np.mean(found):.3f}", flush=True)


if __name__ == "__main__":
    main()
