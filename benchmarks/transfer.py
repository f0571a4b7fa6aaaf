"""adapt() with eight standards, on real samples that were measured on several instruments."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import geomean, start
from real import data_sets
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold

import fdarobust as fr

STANDARDS = 8


def one_trial(y, first, second, rng):
    """By method: the RMSE over the first instrument's, the coverage, and the share trusted."""
    test, train = np.split(rng.permutation(len(y)), [len(y) // 4])
    some, results = train[:STANDARDS], fr.FunctionalLinearModel(y[train], first[train]).fit()
    wrong = y[some] + 3 * y.std() * (np.arange(STANDARDS) == 0)
    fits = {
        "not adapted": results,
        "lab values": results.adapt(second[some], endog=y[some]),
        "lab values, one wrong": results.adapt(second[some], endog=wrong),
        "paired": results.adapt(second[some], paired=first[some]),
    }
    rows = {}
    for name, each in fits.items():
        found = each.validate(second[test], endog=y[test], alpha=0.1)
        rows[name] = found.rmse, found.coverage, found.frame["trusted"].mean()

    line = np.polyfit(results.predict(second[some]), y[some], 1)
    search = GridSearchCV(
        PLSRegression(scale=False),
        {"n_components": range(1, 16)},
        scoring="neg_mean_squared_error",
        cv=KFold(5, shuffle=True, random_state=0),
    ).fit(np.vstack([first[train], second[some]]), np.r_[y[train], y[some]])
    peers = {
        "slope and bias": np.polyval(line, results.predict(second[test])),
        "PLS, refitted with the standards": search.predict(second[test]),
    }
    for name, predicted in peers.items():
        rows[name] = np.sqrt(np.mean((predicted - y[test]) ** 2)), np.nan, np.nan
    table = pd.DataFrame(rows, ["rmse", "covered", "trusted"]).T
    return table.assign(rmse=table["rmse"] / results.validate(first[test], endog=y[test]).rmse)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help="a folder of data sets, each a folder with scalars.csv (the responses) and a CSV of "
        "curves for each instrument",
    )
    parser.add_argument("--runs", type=int, default=36)
    args = parser.parse_args()
    start()
    warnings.simplefilter("ignore", fr.exceptions.FdaRobustWarning)
    for name, (_, curves, _) in data_sets(args.data).items():
        responses = pd.read_csv(args.data / name / "scalars.csv").to_numpy(float).T
        rng, instruments, trials = np.random.default_rng(0), np.array([*curves.values()]), []
        for run in range(args.runs):
            pair = rng.choice(instruments, 2, replace=False)
            trials.append(one_trial(responses[run % len(responses)], *pair, rng))
        by_method = pd.concat(trials).groupby(level=0, sort=False)
        table = by_method.agg({"rmse": geomean, "covered": "mean", "trusted": "mean"})
        print(name, table.round(2), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
