"""Selection and prediction in simulation, beside an oracle.

python benchmarks/accuracy.py [--runs 100] [--jobs 2]
"""

import pandas as pd
from common import geomean, start, study_parser

import fdarobust as fr

TEN = {"n": 200, "n_curves": 10, "betas": 3}
TWO = {"n": 100, "n_curves": 2, "betas": 1, "share": 0.4}
ROUGH = {"n": 100, "n_curves": 2, "betas": 1, "curves": "rough", "noise": 0.5}
KINDS = {
    kind: {"damage": kind}
    for kind in ("response", "asymmetric", "symmetric", "partial", "peak", "ordinary")
}
FIFTEEN = {"none": {}, **KINDS, "every predictor": {"damage": "asymmetric", "damaged_curves": 10}}
GROUPS = {
    "15%, independent": {name: TEN | kind for name, kind in FIFTEEN.items()},
    "15%, correlated": {name: TEN | kind | {"shared": 0.3} for name, kind in FIFTEEN.items()},
    "40%": {name: TWO | kind for name, kind in KINDS.items()},
    "15%, other faults, rough curves": {
        k: ROUGH | {"damage": k} for k in ("shift", "flat", "swap", "gain", "noise", "ordinary")
    }
    | {"none": ROUGH},
    "other": {
        "t2 errors": TEN | {"errors": "t2"},
        "no active curve of 10": TEN | {"betas": 0},
        "no active curve of 2": TWO | {"betas": 0},
        "150 rows, 40 curves": {"n": 150, "n_curves": 40, "betas": 3},
    },
}


def summarise(study):
    by = study.groupby(["method", "scenario"], sort=False)
    errors = by["excess_error"].median().unstack("method")
    ours = by[["exact_set", "set_aside", "detected"]].mean().loc["robust"]
    return pd.concat([errors, ours], axis=1).assign(ratio=errors["robust"] / errors["oracle"])


def main():
    arguments = study_parser(__doc__).parse_args()
    start()
    for seed, (title, scenarios) in enumerate(GROUPS.items()):
        methods = ["robust", "oracle", *["lad"] * (title == "other")]
        study = fr.simulation.run_study(
            scenarios, methods, runs=arguments.runs, seed=seed, n_jobs=arguments.jobs
        )
        table = summarise(study)
        print(
            f"{title}\n{table.round(3)}\ngeometric mean ratio {geomean(table['ratio']):.2f}\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
