"""Intervals and validation on real data when each sample was scanned three times.

python benchmarks/replicates.py [--data FOLDER] [--runs 2] [--jobs 2]

Every scan, of a training or a test sample, gets noise of 1% of its curves' spread.
"""

import warnings

import numpy as np
import pandas as pd
from common import geomean, start, study_parser
from joblib import Parallel, delayed
from real import add_data_option, data_sets

import fdarobust as fr

SCANS, NOISE = 3, 0.01


def one_split(y, curves, subjects, seed):
    rng = np.random.default_rng(seed)
    copies = pd.util.hash_pandas_object(next(iter(curves.values())), index=False)
    units = pd.factorize(copies if subjects is None else subjects)[0]
    # One row of each subject, since this measures replicates and nothing else.
    samples = rng.permutation(np.unique(units, return_index=True)[1])
    test, train = (part.repeat(SCANS) for part in np.split(samples, [len(samples) // 4]))

    def scan(rows):
        scans = {}
        for name, x in curves.items():
            noise = NOISE * x.std().mean() * rng.normal(size=(len(rows), x.shape[1]))
            scans[name] = x.iloc[rows].reset_index(drop=True) + noise
        return scans

    fitted, new, found = scan(train), scan(test), {}
    for label, replicates in (("given", train), ("unasked", None)):
        with warnings.catch_warnings(action="ignore"):
            results = fr.FunctionalLinearModel(y[train], fitted, replicates=replicates).fit()
            tested = results.validate(new, endog=y[test], alpha=0.1)
            found[label, "coverage"] = tested.coverage
            found[label, "validated"] = results.validate().rmse ** 2
            found[label, "tested"] = tested.rmse**2
    return found


def main():
    parser = study_parser(__doc__, 2)
    add_data_option(parser)
    arguments = parser.parse_args()
    start()
    sets, workers = data_sets(arguments.data), Parallel(arguments.jobs)
    means = {}
    for name, data in sets.items():
        rows = workers(delayed(one_split)(*data, seed) for seed in range(arguments.runs))
        means[name] = pd.DataFrame(rows).mean()
    table = pd.DataFrame(means).T
    for label in ("given", "unasked"):
        part = pd.DataFrame({"coverage": table[label, "coverage"]})
        part["ratio"] = np.sqrt(table[label, "validated"] / table[label, "tested"])
        print(f"replicates {label}\n{part.round(2)}\ncoverage {part['coverage'].mean():.3f}")
        print(f"validate() over the test error: {geomean(part['ratio']):.3f}\n")


if __name__ == "__main__":
    main()
