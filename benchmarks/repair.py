"""What repair=True gains on real curves with local faults, and what it costs in time."""

import argparse
import time
import timeit
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from common import geomean, start
from real import add_data_option, data_sets
from scipy.ndimage import gaussian_filter1d
from scipy.stats import median_abs_deviation

import fdarobust as fr

KINDS = ("spike", "bump", "step", "dropout", "stuck")
MOST_TRAINING, MOST_TEST = 150, 40


def damage(curves, share, count, rng):
    """This share of the curves get ``count`` faults each, of random kinds.

    A spike is one point, and other faults take 4% to 20% of the grid between them. Heights are 5 to
    20 robust standard deviations of the curves at that place.
    """
    values, size = curves.to_numpy(float, copy=True), curves.shape[1]
    spread = median_abs_deviation(values, scale="normal", nan_policy="omit")
    spread = np.maximum(spread, np.nanstd(values, axis=0) / 4)
    for row in np.repeat(rng.permutation(len(values))[: round(share * len(values))], count):
        kind = rng.choice(KINDS)
        width = 1 if kind == "spike" else max(round(rng.uniform(0.04, 0.2) * size / count), 1)
        first = rng.integers(size - width + 1)
        part = values[row, first : first + width]
        height = rng.choice([-1, 1]) * rng.uniform(5, 20) * spread[first : first + width]
        if kind == "bump":
            height *= np.sin(np.pi * (np.arange(width) + 0.5) / width) ** 2
        part[:] = {"dropout": 0.0, "stuck": part[0]}.get(kind, part + height)
    return pd.DataFrame(values, curves.index, curves.columns)


def fit(y, curves, repair):
    terms = {name: fr.f(x, repair=repair) for name, x in curves.items()}
    return fr.FunctionalLinearModel(y, terms).fit()


def one_trial(y, curves, subjects, share, count, rng):
    """Test errors over that of a plain fit to intact data, and counts of mended rows."""
    copies = pd.util.hash_pandas_object(next(iter(curves.values())), index=False)
    units = pd.factorize(copies if subjects is None else subjects)[0]
    is_test = rng.permutation(units.max() + 1)[units] < (units.max() + 1) / 4
    train = rng.permutation(np.flatnonzero(~is_test))[:MOST_TRAINING]
    test = rng.permutation(np.flatnonzero(is_test))[:MOST_TEST]
    old, new = ({name: x.iloc[rows] for name, x in curves.items()} for rows in (train, test))
    bad_old, bad_new = ({k: damage(x, share, count, rng) for k, x in d.items()} for d in (old, new))

    def error(results, given):
        misses = np.abs(results.predict(given).to_numpy() - y[test])
        return np.sqrt(np.nanmean(np.minimum(misses, 5 * y.std()) ** 2))

    errors = {}
    for repair in False, True:
        intact, hurt = fit(y[train], old, repair), fit(y[train], bad_old, repair)
        cases = {"none": (intact, new), "training": (hurt, new), "test": (intact, bad_new)}
        for name, case in (cases | {"both": (hurt, bad_new)}).items():
            errors[f"repair={repair}", name] = error(*case)
    frame = hurt.validate(bad_new, endog=y[test], alpha=0.1).frame.query("mended > 0")
    covered = frame["observed"].between(frame["obs_ci_lower"], frame["obs_ci_upper"])
    counts = covered.sum(), len(covered), intact.repairs(new).index.nunique(), len(test)
    return pd.Series(errors) / errors["repair=False", "none"], counts


def accuracy(sets, runs):
    for share, count in (0.3, 1), (1.0, 1), (0.3, 3):
        rng = np.random.default_rng([count, round(10 * share)])
        trials = [
            one_trial(*data, share, count, rng) for data in sets.values() for _ in range(runs)
        ]
        covered, mended, alarmed, tested = np.sum([counts for _, counts in trials], axis=0)
        print(f"{share:.0%} of the curves damaged, with {count} fault(s) each:")
        print(pd.DataFrame([each for each, _ in trials]).apply(geomean).unstack().round(2))
        print(f"90% intervals hold {covered / mended:.0%} of the mended rows.")
        print(f"{alarmed / tested:.0%} of the intact test rows were mended.\n", flush=True)


def cpu_time(function, *arguments):
    """The least of three calls."""
    return min(
        timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=3)
    )


def slowdown(y, curves):
    return cpu_time(fit, y, curves, True) / cpu_time(fit, y, curves, False)


def speed(sets):
    rng, rows = np.random.default_rng(0), {}
    for name, (y, curves, _) in sets.items():
        bad = {k: damage(x, 0.3, 1, rng) for k, x in curves.items()}
        rows[name] = {"intact": slowdown(y, curves), "30% damaged": slowdown(y, bad)}
    print("A fit's time with repair over that without:")
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg(["median", "max"])]).round(1), end="\n\n")


def scale():
    rng = np.random.default_rng(0)
    for rows, points in (1000, 500), (10000, 500), (200, 20000), (1000, 20000):
        curves = gaussian_filter1d(rng.normal(size=(rows, points)), points / 50) * points**0.5
        curves += 0.02 * rng.normal(size=curves.shape)
        y, bad = curves[:, points // 2], damage(pd.DataFrame(curves), 0.1, 1, rng)
        term = fr.f(bad, repair=True)
        seconds = cpu_time(fr.FunctionalLinearModel, y, term)
        tracemalloc.start()
        fr.FunctionalLinearModel(y, term)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{rows} curves of {points} points: {seconds:.1f} s and {peak / 1e6:.0f} MB to mend")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--runs", type=int, default=2, help="trials for each data set")
    parser.add_argument("--only", choices=["accuracy", "speed", "scale"])
    args = parser.parse_args()
    start()
    warnings.simplefilter("ignore", fr.exceptions.FdaRobustWarning)
    sets = data_sets(args.data)
    parts = {"accuracy": lambda: accuracy(sets, args.runs), "speed": lambda: speed(sets)}
    for name, run in (parts | {"scale": scale}).items():
        if args.only in (None, name):
            run()


if __name__ == "__main__":
    main()
