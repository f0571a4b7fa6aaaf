"""Coverage of intervals, bands and quantiles by each method, and what they cost.

python benchmarks/uncertainty.py [--runs 100] [--jobs 2]
"""

import warnings

import numpy as np
import pandas as pd
from common import draw, start, study_parser, timed
from joblib import Parallel, delayed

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
    ends = ["lower", "upper"] if "lower" in frame else ["obs_ci_lower", "obs_ci_upper"]
    low, high = frame[ends].to_numpy().T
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
        "tests, in fits": timed(fit.curve_tests, 1)[0] / one,
        "100 subsamples, in fits": halves / one,
    }


def main():
    arguments = study_parser(__doc__).parse_args()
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
