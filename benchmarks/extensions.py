"""Selection in simulation, by nonlinear fits and for 0/1 and count responses.

python benchmarks/extensions.py [--runs 100] [--jobs 2]

The rare class, whose results vary most, gets five times the runs.
"""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import geomean, start, study_parser
from joblib import Parallel, delayed
from scipy.special import expit

import fdarobust as fr
from fdarobust.simulation.curves import damage_curves

TEST_ROWS = 2000


def drawn(n, n_curves, active, run):
    """A generator, the grid, the curves, and each active one's standardised effect."""
    sample = fr.simulation.simulate(
        n + TEST_ROWS, n_curves, betas=active, curves="rough", n_points=40, seed=[5, run]
    )
    effects = [np.trapezoid(sample.curves[k] * sample.betas[k], sample.grid) for k in sample.active]
    effects = [(each - each.mean()) / each.std() for each in effects]
    return np.random.default_rng([6, run]), sample.grid, sample.curves, effects


def part(curves, rows):
    return {name: x[rows] for name, x in curves.items()}


def nonlinear(run, n=250):
    rng, _, curves, (first, second) = drawn(n, 6, 2, run)
    train, test, noise = part(curves, slice(n)), part(curves, slice(n, None)), rng.normal(size=n)
    squared = fr.FunctionalLinearModel((first + second**2)[:n] + noise / 2, train)
    straight = fr.FunctionalLinearModel((first + second)[:n] + noise / 2, train)
    line, bent = straight.fit(), straight.fit(nonlinear=True)
    truth = (first + second)[n:] + rng.normal(size=TEST_ROWS) / 2
    errors = [np.linalg.norm(fit.predict(test) - truth) for fit in (bent, line)]
    return {
        "exact set, one curve squared": squared.fit(nonlinear=True).selected == ["x1", "x2"],
        "linear truth: RMSE over the linear fit's": errors[0] / errors[1],
        "linear truth: rejected at 5%": line.linearity_test().pvalue < 0.05,
    }


def generalised(run, family, damage, rare=False, n=400):
    rng, grid, curves, effects = drawn(n, 10, 1 if rare else 3, run)
    if family == "binomial":
        y = rng.binomial(1, expit(1.5 * sum(effects) - 3.85 * rare))
    else:
        mean = np.exp(1.5 + 0.4 * sum(effects))
        y = rng.poisson(mean if family == "poisson" else rng.gamma(4, mean / 4))
    train, seen, bad = part(curves, np.arange(n)), y[:n].copy(), rng.choice(n, n // 10, False)
    if damage == "responses":
        seen[bad] = 1 - seen[bad] if family == "binomial" else seen[bad] + round(10 * seen.std())
    if damage == "curves":
        train["x1"][bad] = damage_curves(train["x1"][bad], grid, "peak", rng)
    results = fr.FunctionalLinearModel(seen, train, family=family).fit()
    linear = np.asarray(results.predict(part(curves, slice(n, None)), which="linear"))
    law = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    calibration = sm.GLM(y[n:], sm.add_constant(linear), law)
    slope = calibration.fit().params[1] if np.ptp(linear) else np.nan
    return {"exact set": results.selected == list(curves)[: len(effects)], "slope": slope}


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def main():
    arguments = study_parser(__doc__).parse_args()
    start()

    def repeat(function, *setting, times=1):
        runs = range(times * arguments.runs)
        calls = (delayed(quietly)(function, run, *setting) for run in runs)
        return pd.DataFrame(Parallel(arguments.jobs)(calls))

    print(repeat(nonlinear).mean().round(3), flush=True)
    settings = [
        (family, damage, False)
        for family in ("binomial", "poisson", "negative_binomial")
        for damage in ("clean", "responses", "curves")
    ]
    for setting in [*settings, ("binomial", "clean", True)]:
        table = repeat(generalised, *setting, times=5 if setting[2] else 1)
        print(
            f"{setting[0]}, {setting[1]}{', 5% positives' * setting[2]}: exact set "
            f"{table['exact set'].mean():.0%}, slope {geomean(table['slope'].dropna()):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
