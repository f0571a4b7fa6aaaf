"""Coverage of intervals, bands and quantiles, and what they cost.

python benchmarks/uncertainty.py [--runs 100] [--jobs 2] [--data FOLDER]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import draw, geomean, start, timed
from joblib import Parallel, delayed
from real import add_data_option, data_sets

import fdarobust as fr
from fdarobust.simulation import simulate
from fdarobust.simulation.study import model_of

BETAS = {
    "sine": lambda u: 3 * np.sin(2 * np.pi * u) + 1,
    "line": lambda u: 4 * u - 1,
    "bump": lambda u: 5 * np.exp(-(((u - 0.4) / 0.1) ** 2)),
    "three waves": lambda u: 3 * np.cos(6 * np.pi * u),
}
DAMAGE = {"clean": (), "responses": "response", "curves": "peak"}


def holds(frame, values):
    low, high = frame.iloc[:, -2].to_numpy(), frame.iloc[:, -1].to_numpy()
    return (low <= values) & (values <= high)


def simulated(method, damage, beta, curves, run):
    design = {"n_curves": 3, "betas": [BETAS[beta]], "curves": curves, "noise": 1.0}
    train = simulate(200, **design, damage=DAMAGE[damage], seed=[run, 0])
    test = simulate(500, **design, seed=[run, 1])
    z, new_z = np.split(np.random.default_rng([run, 2]).normal(size=700), [200])
    data = train.data | {"y": train.y + 2 * z, "z": z}
    fit = fr.FunctionalLinearModel.from_formula(train.formula + " + z", data).fit(method)
    with warnings.catch_warnings(action="ignore", category=fr.exceptions.ExtrapolationWarning):
        frame = fit.get_prediction(test.data | {"z": new_z}).summary_frame(0.1)
    row = {"method": method, "damage": damage, "curves": curves, "beta": beta}
    row["90% prediction"] = holds(frame, test.y + 2 * new_z).mean()
    row["width"] = (frame["obs_ci_upper"] - frame["obs_ci_lower"]).mean()
    row["intercept"], row["slope"] = holds(fit.conf_int(), np.array([0, 2]))
    if "x1" in fit.selected:
        row["pointwise"] = holds(fit.conf_band("x1"), train.betas["x1"]).mean()
        row["simultaneous"] = holds(fit.conf_band("x1", simultaneous=True), train.betas["x1"]).all()
    return row


def real(name, y, curves, subjects, damage, run):
    rng = np.random.default_rng(run)
    units = (
        pd.factorize(next(iter(curves.values())).sum(axis=1))[0] if subjects is None else subjects
    )
    distinct = rng.permutation(np.unique(units))
    test = np.isin(units, distinct[: len(distinct) // 4])
    response, train = y[~test], {key: x[~test].copy() for key, x in curves.items()}
    bad = rng.choice(len(response), round(0.15 * len(response)), replace=False)
    if damage == "responses":
        response[bad] += 10 * response.std()
    for x in train.values() if damage == "curves" else ():
        x.iloc[bad] = x.median().to_numpy() + 5 * (x.iloc[bad] - x.median())
    groups = None if subjects is None else subjects[~test]
    fit = fr.FunctionalLinearModel(response, train, subjects=groups).fit()
    with warnings.catch_warnings(action="ignore", category=fr.exceptions.ExtrapolationWarning):
        frame = fit.get_prediction({key: x[test] for key, x in curves.items()}).summary_frame(0.1)
    width = (frame["obs_ci_upper"] - frame["obs_ci_lower"]).median()
    return {
        "data": name,
        "damage": damage,
        "held": holds(frame, y[test]).sum(),
        "rows": test.sum(),
        "width": width,
    }


def upper_quantile(method, damage, run):
    """The spread of the errors grows with the second curve, which has no effect on the mean."""
    samples = [
        simulate(n, 3, damage=d, seed=[run, n]) for n, d in ((500, DAMAGE[damage]), (3000, ()))
    ]
    y, new_y = (
        s.signal + (s.y - s.signal) * np.maximum(1 + 3 * s.curves["x2"].mean(axis=1), 0.1)
        for s in samples
    )
    fit = fr.FunctionalLinearModel(y, samples[0].curves).fit(method, quantile=0.9)
    with warnings.catch_warnings(action="ignore", category=fr.exceptions.ExtrapolationWarning):
        fitted = fit.predict(samples[1].curves).to_numpy()
    thirds = np.array_split((new_y <= fitted)[np.argsort(fitted)], 3)
    shares = dict(zip(("low", "middle", "high"), map(np.mean, thirds), strict=True))
    return {"method": method, "damage": damage, **shares, "exact set": fit.selected == ["x1", "x2"]}


def costs(n, n_curves, method):
    sample = draw(n, n_curves, "rough")
    one, fit = timed(lambda: model_of(sample).fit(method), 1)

    def intervals():
        fit.get_prediction({k: x[:100] for k, x in sample.curves.items()}).summary_frame()
        return [fit.conf_band(name) for name in fit.selected]

    both, halves = timed(intervals, 1)[0], timed(fit.stability_selection, 1)[0]
    return {
        "fit, s": one,
        "intervals, in fits": both / one,
        "100 subsamples, in fits": halves / one,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    add_data_option(parser)
    arguments = parser.parse_args()
    start()
    runs = range(arguments.runs)

    def table(function, cases):
        return pd.DataFrame(Parallel(arguments.jobs)(delayed(function)(*case) for case in cases))

    settings = [("robust", damage, "rough") for damage in DAMAGE]
    settings += [
        ("robust", "clean", "paper"),
        ("lad", "clean", "rough"),
        ("classical", "clean", "rough"),
    ]
    cases = [(m, d, beta, c, run) for m, d, c in settings for beta in BETAS for run in runs]
    found = table(simulated, cases).set_index(["method", "damage", "curves", "beta"]).astype(float)
    by_beta = (
        found.groupby(level=[0, 1, 2, 3], sort=False).mean().groupby(level=[0, 1, 2], sort=False)
    )
    print(f"mean over the betas\n{by_beta.mean().round(3)}\n\nleast\n{by_beta.min().round(3)}\n")

    sets = data_sets(arguments.data).items()
    found = table(
        real, [(k, *v, damage, run) for k, v in sets for damage in DAMAGE for run in runs[:10]]
    )
    totals, widths = (
        found.groupby("damage")[["held", "rows"]].sum(),
        found.groupby(["damage", "data"])["width"].mean(),
    )
    for damage in DAMAGE:
        ratios = widths[damage] / widths["clean"]
        print(
            f"real, {damage}: 90% intervals hold {totals.eval('held / rows')[damage]:.3f}; "
            f"width over clean {geomean(ratios):.2f}, "
            f"at most {ratios.max():.2f} ({ratios.idxmax()})"
        )

    cases = [
        (m, d, run)
        for m, d in (("robust", "clean"), ("robust", "curves"), ("lad", "clean"))
        for run in runs
    ]
    print(f"\n{table(upper_quantile, cases).groupby(['method', 'damage']).mean().round(3)}\n")
    sizes = [(n, g, m) for n, g in ((100, 3), (300, 20), (10_000, 5)) for m in ("robust", "lad")]
    print(pd.DataFrame({size: costs(*size) for size in sizes}).T.round(2))


if __name__ == "__main__":
    main()
