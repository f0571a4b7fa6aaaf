"""Size and power of the tests, coverage and width of intervals, and the accuracy of regions.

python benchmarks/inference.py [--runs 1000] [--jobs 2] [--only size bands ...]

The tests' size gets all the runs, and every other setting a fifth of them.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from common import has_r_package, run_r, start, study_parser
from joblib import Parallel, delayed

import fdarobust as fr
from fdarobust.simulation.curves import damage_curves

GRID = np.linspace(0, 1, 60)
DAMAGE = ("clean", "responses", "curves")
SHAPES = {
    "rough": np.linalg.cholesky(np.exp(-5 * np.abs(GRID[:, None] - GRID))).T,
    "smooth": np.cos(np.pi * np.arange(20)[:, None] * GRID) / np.arange(1, 21)[:, None],
}


def hump(low, high):
    return np.sin(np.pi * np.clip((GRID - low) / (high - low), 0, 1)).round(12) ** 2


BETAS = {
    "line": 2 * GRID - 0.5,
    "sine": np.sin(2 * np.pi * GRID),
    "bump": np.exp(-(((GRID - 0.4) / 0.1) ** 2)),
    "three waves": np.cos(6 * np.pi * GRID),
}
LOCAL_BETAS = {
    "hump": hump(0.3, 0.6),
    "two humps": hump(0.1, 0.3) - hump(0.6, 0.82),
    "plateau": 1.0 * ((GRID > 0.55) & (GRID < 0.85)),
}


def draw(kind, n, rng):
    return rng.normal(size=(n, len(SHAPES[kind]))) @ SHAPES[kind]


def sized(beta, kind, sd):
    """The multiple of beta whose effect has this standard deviation."""
    return beta * sd / np.linalg.norm(np.trapezoid(SHAPES[kind] * beta, GRID))


def effect(x, beta):
    return np.trapezoid(x * beta, GRID)


def fit(formula, data, damage, rng, method="robust"):
    """After damage to 15% of the responses or, in three ways, of the curves ``x``."""
    y, x = np.array(data["y"]), data["x"].copy()
    bad = rng.choice(len(y), round(0.15 * len(y)), replace=False)
    if damage == "responses":
        y[bad] += 10 * y.std()
    if damage == "curves":
        kind = rng.choice(["gain", "peak", "asymmetric"])
        x[bad] = damage_curves(x[bad], 50 * GRID, kind, rng)
    data = data | {"y": y, "x": x}
    data = {k: pd.DataFrame(v, columns=GRID) if np.ndim(v) == 2 else v for k, v in data.items()}
    return fr.FunctionalLinearModel.from_formula(formula, data).fit(method)


def holds(interval, truth):
    return np.mean((interval["lower"] <= truth) & (truth <= interval["upper"]))


def size(setting, damage, run, n=150):
    rng = np.random.default_rng([1, run])
    x, other, y = draw("rough", n, rng), draw("rough", n, rng), rng.normal(size=n)
    formula, subject = "y ~ f(x) + z", np.arange(n) // 5
    if setting == "skewed":
        y = rng.exponential(size=n)
    if setting == "unequal variances":
        y *= np.exp(x.mean(axis=1))
    if setting == "subjects":
        x, y = 0.9 * x[subject] + 0.44 * other, y + 1.5 * rng.normal(size=n)[subject]
        formula += " + (1 | subject)"
    if setting == "correlated curve":
        x, y = 0.8 * other + 0.6 * x, y + effect(other, sized(BETAS["bump"], "rough", 1))
        formula += " + f(other)"
    z = x[:, 0] + rng.normal(size=n)
    data = {"y": y + z / 2, "x": x, "other": other, "z": z, "subject": subject}
    return {"rejected": fit(formula, data, damage, rng).curve_tests().loc["x", "pvalue"] < 0.05}


def one_curve(kind, beta, run, sd, n=150):
    rng = np.random.default_rng([2, run])
    x, beta = draw(kind, n, rng), sized(beta, kind, sd)
    return {"x": x, "y": effect(x, beta) + rng.normal(size=n)}, beta, rng


def power(kind, name, damage, run):
    data, _, rng = one_curve(kind, BETAS[name], run, 0.3)
    return {"power": fit("y ~ f(x)", data, damage, rng).curve_tests()["pvalue"].iloc[0] < 0.05}


def bands(kind, name, damage, run):
    data, beta, rng = one_curve(kind, BETAS[name], run, 2.0)
    results = fit("y ~ f(x, select=False)", data, damage, rng)
    band = results.conf_band("x")
    regions = [
        holds(results.region_effect("x", *GRID[[a, b]]), np.trapezoid(beta[a : b + 1], dx=GRID[1]))
        for a, b in ((0, 59), (18, 30), (40, 59))
    ]
    return {
        "pointwise": holds(band, beta),
        "simultaneous": holds(results.conf_band("x", simultaneous=True), beta) == 1,
        "region": np.mean(regions),
        "width": (band["upper"] - band["lower"]).mean(),
    }


def pfr(kind, name, sd, runs):
    """On the same samples, without their damage."""
    samples, betas, _ = zip(*(one_curve(kind, BETAS[name], run, sd) for run in runs), strict=True)
    y, x = np.column_stack([s["y"] for s in samples]), np.vstack([s["x"] for s in samples])
    found = run_r("pfr_inference.R", {"y": y, "x": x}).reshape(len(samples), -1)
    estimate, half = np.hsplit(found[:, 1:], 2) * np.array([1, 1.96])[:, None, None]
    return {
        "power": np.mean(found[:, 0] < 0.05),
        "pointwise": np.mean(np.abs(estimate - betas[0]) <= half),
        "width": 2 * half.mean(),
    }


def regions(kind, name, damage, run):
    found = []
    for term in ("x, regions=True", "x"):
        data, beta, rng = one_curve(kind, LOCAL_BETAS[name], run, 3.0, n=300)
        found.append(fit(f"y ~ f({term})", data, damage, rng).coef_values("x").to_numpy())
    return {
        "idle zero": np.mean(found[0][beta == 0] == 0),
        "active kept": np.mean(found[0][beta != 0] != 0),
        "error": np.mean((found[0] - beta) ** 2),
        "smooth error": np.mean((found[1] - beta) ** 2),
    }


def scalars(setting, method, damage, run, n=200):
    rng = np.random.default_rng([3, run])
    x, subject, noise = draw("rough", n, rng), np.arange(n) // 5, rng.normal(size=n)
    group, z, formula = 1.0 * (np.arange(n) < 0.15 * n), rng.normal(size=n), "y ~ f(x) + group + z"
    if setting == "noisy group":
        noise *= 1 + 2 * group
    else:
        group, noise = 1.0 * (subject % 2), noise + 2 * rng.normal(size=n)[subject]
        formula += " + (1 | subject)"
    signal = effect(x, sized(BETAS["bump"], "rough", 2))
    data = {"y": signal + group + z + noise, "group": group, "z": z, "subject": subject}
    ours = fit(formula, data | {"x": x}, damage, rng, method).conf_int()
    row = {name: holds(ours.loc[name], 1) for name in ("group", "z")}
    if setting == "subjects":
        told = pd.DataFrame(data).assign(y=data["y"] - signal)
        with warnings.catch_warnings(action="ignore"):
            theirs = smf.mixedlm("y ~ group + z", told, groups="subject").fit().conf_int()
        row["z's width over MixedLM's"] = np.ptp(ours.loc["z"]) / np.ptp(theirs.loc["z"])
    return row


def confounded(family, size, run, n=150):
    """A covariate that correlates at 0.8 with a curve's level, and has this size of effect."""
    rng = np.random.default_rng([6, run])
    x = draw("rough", n, rng)
    level = x.mean(axis=1) / x.mean(axis=1).std()
    z = 0.8 * level + 0.6 * rng.normal(size=n)
    linear = 0.3 * level + size * z
    y = {
        "gaussian": linear + rng.normal(size=n),
        "binomial": rng.logistic(size=n) < 2 * linear,
        "poisson": rng.poisson(np.exp(1 + linear / 2)),
    }[family]
    model = fr.FunctionalLinearModel(y, x, pd.DataFrame({"z": z}), family=family)
    return {"rejected": model.fit().pvalues["z"] < 0.05}


def main():
    parts = ("size", "power", "bands", "regions", "scalars", "confounded")
    parser = study_parser(__doc__, 1000)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    start()
    fewer, workers = range(max(arguments.runs // 5, 1)), Parallel(arguments.jobs)

    def table(function, *settings, runs=fewer):
        cases = list(itertools.product(*settings, runs))
        rows = workers(delayed(function)(*case) for case in cases)
        found = pd.DataFrame(rows, pd.MultiIndex.from_tuples(cases), dtype=float)
        return found.groupby(level=list(range(len(settings))), sort=False).mean()

    def beside_pfr(found, sd, figure):
        if has_r_package("refund"):
            cases = list(itertools.product(SHAPES, BETAS))
            peer = pd.DataFrame(workers(delayed(pfr)(*case, sd, fewer) for case in cases))
            for name in peer.columns.intersection(found.columns):
                found[f"pfr's {name}"] = peer[name].repeat(len(DAMAGE)).to_numpy()
            found["over pfr's"] = found[figure] / found[f"pfr's {figure}"]
        return found

    def measure(part):
        if part == "size":
            nulls = ("normal", "skewed", "unequal variances", "subjects", "correlated curve")
            return table(size, nulls, DAMAGE, runs=range(arguments.runs))
        if part == "confounded":
            return table(confounded, ("gaussian", "binomial", "poisson"), (0, 0.4))
        if part == "power":
            return beside_pfr(table(power, SHAPES, BETAS, DAMAGE), 0.3, "power")
        if part == "bands":
            return beside_pfr(table(bands, SHAPES, BETAS, DAMAGE), 2.0, "width")
        if part == "regions":
            found = table(regions, SHAPES, LOCAL_BETAS, DAMAGE)
            return found.assign(ratio=found["error"] / found["smooth error"])
        settings = ("noisy group", "subjects")
        others = table(scalars, settings, ["lad", "huber", "classical"], ["clean"])
        return pd.concat([table(scalars, settings, ["robust"], DAMAGE), others])

    for part in arguments.only:
        found = measure(part)
        print(f"{part}\n{found.round(3)}\n")
        for level in (-2, -1) if part not in ("scalars", "confounded") else ():
            means = found.groupby(level=level, sort=False).mean()
            print(f"{part}, means\n{means.round(3)}\n", flush=True)


if __name__ == "__main__":
    main()
