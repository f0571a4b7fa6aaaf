"""Trust, coverage and validation on real data, each set split into 75% to fit and 25% to test."""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import geomean, start
from real import add_data_option, data_sets
from scipy.stats import median_abs_deviation

import fdarobust as fr

SPECTRA = (
    "cassava_pigment coal_incombustible fuel_heat gasoline glass_na2o glass_pbo mixture_ethanediol "
    "octane_alcohol peach_brix pork_fat soil_carbon sugar tecator"
)
FAULTS = ("peak", "gain", "shift", "gap")


def spoil(curves, train, fault, rng):
    """A peak of 10 MADs on a fifth of the grid; five times the distance from the median curve; a
    shift by one point; or a third of the grid missing."""
    values, size = curves.to_numpy(float, copy=True), curves.shape[1]
    width = size // (5 if fault == "peak" else 3)
    since = np.arange(size) - rng.integers(size - width + 1, size=(len(values), 1))
    window = (since >= 0) & (since < width)
    if fault == "peak":
        values += 10 * window * median_abs_deviation(train, scale="normal", nan_policy="omit")
    elif fault == "gain":
        values = 5 * values - 4 * train.median().to_numpy()
    elif fault == "shift":
        values = np.c_[values[:, :1], values[:, :-1]]
    else:
        values[window] = np.nan
    return pd.DataFrame(values, curves.index, curves.columns)


def one_split(y, curves, subjects, seed, nonlinear):
    """A table of the test rows, and the cross-validated and the test error."""
    rng = np.random.default_rng(seed)
    copies = pd.util.hash_pandas_object(next(iter(curves.values())), index=False)
    units = pd.factorize(copies if subjects is None else subjects)[0]
    test = rng.permutation(units.max() + 1)[units] < (units.max() + 1) / 4
    train, new = ({name: x[rows] for name, x in curves.items()} for rows in (~test, test))
    groups = None if subjects is None else subjects[~test]
    results = fr.FunctionalLinearModel(y[~test], train, subjects=groups).fit(nonlinear=nonlinear)

    def judge(given):
        frame = results.validate(given, endog=y[test], alpha=0.1).frame
        return frame["trusted"], frame["observed"].between(frame.obs_ci_lower, frame.obs_ci_upper)

    rows = dict(zip(("trusted", "covered"), judge(new), strict=True))
    for fault in FAULTS:
        trusted, covered = judge({k: spoil(x, train[k], fault, rng) for k, x in new.items()})
        rows[fault] = ~trusted | (covered & (fault in ("shift", "gap")))
    return pd.DataFrame(rows), (results.validate().rmse, results.validate(new, endog=y[test]).rmse)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--nonlinear", action="store_true")
    parser.add_argument("--only", nargs="+", help="the sets to use")
    parser.add_argument("--spectra", nargs="+", default=SPECTRA.split(), help="those of spectra")
    args = parser.parse_args()
    start()
    warnings.simplefilter("ignore", fr.exceptions.FdaRobustWarning)
    rows, ratios = {}, {}
    for name, data in data_sets(args.data).items():
        if args.only is None or name in args.only:
            found = [one_split(*data, seed, args.nonlinear) for seed in range(args.splits)]
            rows[name] = pd.concat([table for table, _ in found])
            validated, tested = np.linalg.norm([errors for _, errors in found], axis=0)
            ratios[name] = validated / tested
    table = pd.DataFrame({name: each.mean() for name, each in rows.items()}).T
    table["validate / test"] = pd.Series(ratios)
    table["rows"] = [len(each) for each in rows.values()]
    for label, names in ("spectra", [k for k in rows if k in args.spectra]), ("all", list(rows)):
        if names:
            pooled = pd.concat([rows[name] for name in names])
            ratio = geomean([ratios[name] for name in names])
            table.loc[f"pooled, {label}"] = [*pooled.mean(), ratio, len(pooled)]
    print("Clean test rows: the share trusted, and the share within their 90% intervals.")
    print("peak, gain: the share not trusted. shift, gap: the share not trusted, or covered.\n")
    print(table.round(3))


if __name__ == "__main__":
    main()
