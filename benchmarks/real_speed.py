"""The default fit's time on real data, beside R's pfr or, if nonlinear, a tuned SVR.

python benchmarks/real_speed.py [--nonlinear] [--data FOLDER]

A response of zeros and ones is fitted as binomial. pfr runs on sets with one or two curves.
"""

import argparse

import numpy as np
from common import has_r_package, report, run_r, start, timed
from real import add_data_option, data_sets
from scipy.signal import savgol_filter
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import scale
from sklearn.svm import SVR

import fdarobust as fr

TREATMENTS = (
    lambda x: x,
    lambda x: scale(x, axis=1),
    lambda x: savgol_filter(x, 7, 2, deriv=1),
    lambda x: savgol_filter(x, 7, 2, deriv=2),
)
SVR_GRID = {"C": [1, 10, 100], "gamma": [0.01, 0.1, 1]}


def tuned_svr(y, curves):
    searches = []
    for treat in TREATMENTS:
        parts = [treat(x.to_numpy()) for x in curves.values()]
        x = np.hstack([part / np.sqrt(part.var(axis=0).sum() * len(parts)) for part in parts])
        folds = KFold(5, shuffle=True, random_state=0)
        searches.append(GridSearchCV(SVR(), SVR_GRID, cv=folds).fit(x, scale(y)))
    return max(searches, key=lambda search: search.best_score_)


def times(y, curves, nonlinear, with_pfr):
    train = np.random.default_rng(0).permutation(len(y))[: round(0.75 * len(y))]
    y = y[train]
    curves = {
        name: x.iloc[train].interpolate(axis=1, limit_direction="both")
        for name, x in curves.items()
    }
    family = "binomial" if set(y) == {0, 1} else None
    ours, _ = timed(
        lambda: fr.FunctionalLinearModel(y, curves, family=family).fit(nonlinear=nonlinear), 5
    )
    row = {"curves": len(curves), "ours": ours, "counts": False}
    if nonlinear:
        peer, _ = timed(lambda: tuned_svr(y, curves), 2)
    elif with_pfr and len(curves) <= 2:
        peer = run_r("pfr.R", {"y": y} | {f"x{k}": x for k, x in enumerate(curves.values())})[0]
    else:
        return row
    return row | {"peer": peer, "ratio": peer / ours, "counts": True}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nonlinear", action="store_true")
    add_data_option(parser)
    arguments = parser.parse_args()
    start()
    with_pfr = not arguments.nonlinear and has_r_package("refund")
    found = data_sets(arguments.data).items()
    report({name: times(y, x, arguments.nonlinear, with_pfr) for name, (y, x, _) in found})


if __name__ == "__main__":
    main()
