"""Random trials of the default: sound but awkward data, and the same with faults.

python benchmarks/trials.py [--runs 500] [--first 0] [--jobs 2] [--nonlinear]

Each seed draws the curves, a covariate or subjects, the truth, the family and the errors. A figure
is the test RMSE of fit() over that of fit(keep="all") on the undamaged rows alone.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from common import geomean, start, study_parser
from joblib import Parallel, delayed
from scipy.special import expit

import fdarobust as fr

SIZES, TEST_ROWS = (40, 80, 160, 300), 300
GRID = np.linspace(0, 1, 50)


def standard(values):
    return (values - values.mean()) / values.std()


def waves(rng, n):
    order = np.arange(16)
    sizes = (1.0 + order) ** -rng.uniform(0.6, 1.4)
    return rng.normal(size=(n, 16)) * sizes @ np.cos(np.pi * np.outer(order, GRID))


def band(rng):
    return np.exp(-(((GRID - rng.uniform(0.1, 0.9)) / 0.08) ** 2))


def a_minority(rng, n):
    return rng.random(n) < rng.uniform(0.1, 0.35)


CURVES = {
    "waves": waves,
    "random walks": lambda rng, n: rng.normal(size=(n, len(GRID))).cumsum(axis=1),
    "skewed": lambda rng, n: np.exp(0.7 * waves(rng, n)),
    "two products": lambda rng, n: waves(rng, n) + 12 * np.outer(a_minority(rng, n), band(rng)),
    "dry days": lambda rng, n: rng.exponential(size=(n, len(GRID))) * a_minority(rng, n)[:, None],
}
TRUTHS = {
    "line": lambda s: s,
    "saturating": lambda s: np.tanh(s + 1),
    "step": lambda s: 1.0 * (s > np.quantile(np.unique(s), 0.75)),
    "convex": lambda s: np.logaddexp(0, 2 * s - 1),
}
ERRORS = {
    "normal": lambda rng, mean: rng.normal(size=len(mean)),
    "heavy": lambda rng, mean: rng.standard_t(3, len(mean)),
    "skewed": lambda rng, mean: rng.exponential(size=len(mean)),
    "growing": lambda rng, mean: rng.normal(size=len(mean)) * np.exp(np.tanh(mean)) ** 1.5,
}


def scalar_part(kind, rng, signal):
    """The formula's further terms, their variable, and its part of the mean."""
    n = len(signal)
    z, group, dose = rng.normal(size=n), 1.0 * a_minority(rng, n), rng.lognormal(0, 1.2, n)
    subjects = np.arange(n) // rng.choice([4, 10])
    return {
        "none": ("", z, 0 * z),
        "linear": (" + z", z, z),
        "threshold": (" + z", z, 3.0 * (z > 1)),
        "skewed dose": (" + z", dose, 0.4 * dose),
        "saturating dose": (" + z", dose, 2 * np.log1p(dose)),
        "own slope": (" + z", group, -2 * group * signal),
        "responders": (" + z", 1.0 * (z > 0), 3.0 * (z > 0) * group),
        "subjects": (" + (1 | z)", subjects, rng.normal(size=n)[subjects]),
    }[kind]


SCALARS = (
    "none", "linear", "threshold", "own slope", "responders", "subjects", "skewed dose",
    "saturating dose",
)  # fmt: skip
FAMILIES = {"gaussian": 0.6, "binomial": 0.2, "negative_binomial": 0.2}


def responses(family, errors, rng, mean):
    if family == "binomial":
        return 1.0 * (rng.random(len(mean)) < expit(2.5 * mean - rng.choice([0, 4])))
    if family == "negative_binomial":
        rates = 5 * np.exp(0.7 * mean.clip(-3, 3)) * rng.gamma(2, 0.5, len(mean))
        return 1.0 * rng.poisson(rates) * (rng.random(len(mean)) > rng.choice([0, 0.5]))
    return mean + rng.choice([0.05, 0.2, 0.7]) * standard(ERRORS[errors](rng, mean))


def bad_responses(kind, family, rng, y):
    if family == "binomial":
        return 1 - y
    size = np.round(rng.uniform(6, 20) * y.std() + 0.5)
    signs = rng.choice([-1, 1], len(y)) if family == "gaussian" else rng.integers(1, 4, len(y))
    return {"shift": y + size, "scatter": y + size * signs, "swap": rng.permutation(y)}[kind]


def bad_curves(kind, rng, x):
    spread = x.std()
    spikes = np.abs(np.linspace(0, 1, x.shape[1]) - rng.random((len(x), 1))) < 0.05
    return {
        "gain": x + 4 * (x - np.median(x, axis=0)),
        "spike": x + 10 * spread * spikes,
        "noise": x + 3 * spread * rng.normal(size=x.shape),
        "offset": x + 10 * spread,
    }[kind]


RESPONSE_FAULTS, CURVE_FAULTS = ("shift", "scatter", "swap"), ("gain", "spike", "noise", "offset")


@dataclass(frozen=True)
class Trial:
    """``data`` holds the training rows, of which ``damaged`` marks some, and then the test rows."""

    about: dict
    formula: str
    data: dict
    damaged: np.ndarray

    @property
    def can_be_fitted(self):
        """Whether the undamaged training responses vary."""
        return np.ptp(self.data["y"][: len(self.damaged)][~self.damaged]) > 0

    def rows(self, rows):
        return {name: values[rows] for name, values in self.data.items()}

    def fit(self, rows=None, **options):
        rows = np.arange(len(self.damaged)) if rows is None else rows
        family = self.about["family"]
        model = fr.FunctionalLinearModel.from_formula(self.formula, self.rows(rows), family=family)
        return model.fit(**options)

    def error(self, results):
        """Each miss is capped, so that one wild test row does not decide a trial."""
        test = self.rows(slice(len(self.damaged), None))
        misses = np.abs(results.predict(test).to_numpy() - test["y"])
        return np.sqrt(np.mean(np.minimum(misses, 5 * test["y"].std()) ** 2))

    def reference(self, **options):
        return self.error(self.fit(np.flatnonzero(~self.damaged), keep="all", **options))


def draw(seed, faulty=False, **fixed):
    """``fixed`` sets any of the choices that are otherwise drawn."""
    rng = np.random.default_rng([seed, faulty])
    about = {
        "curves": rng.choice(list(CURVES)),
        "truth": rng.choice(list(TRUTHS), p=[0.55, 0.15, 0.15, 0.15]),
        "errors": rng.choice(list(ERRORS)),
        "scalar": rng.choice(SCALARS),
        "family": str(rng.choice(list(FAMILIES), p=list(FAMILIES.values()))),
        "rows": rng.choice(SIZES),
        "count": rng.choice([1, 2, 4]),
    } | fixed
    n, total = about["rows"], about["rows"] + TEST_ROWS
    curves = {f"x{j}": CURVES[about["curves"]](rng, total) for j in range(about["count"])}
    betas = waves(rng, 2)
    signal = standard(sum(standard(x @ b) for x, b in zip(curves.values(), betas, strict=False)))
    signal = standard(TRUTHS[about["truth"]](signal))
    terms, z, effect = scalar_part(about["scalar"], rng, signal)
    y = responses(about["family"], about["errors"], rng, standard(signal + effect))
    formula = "y ~ " + " + ".join(f"f({name})" for name in curves) + terms
    trial = Trial(about, formula, curves | {"y": y, "z": z}, np.zeros(n, dtype=bool))
    return damage(trial, rng) if faulty else trial


def damage(trial, rng):
    n, kind = len(trial.damaged), rng.choice(RESPONSE_FAULTS + CURVE_FAULTS)
    damaged = rng.permutation(n) < rng.choice([0.05, 0.1, 0.2]) * n
    name = "y" if kind in RESPONSE_FAULTS else "x0"
    values = trial.data[name].copy()
    if name == "y":
        values[:n][damaged] = bad_responses(kind, trial.about["family"], rng, values[:n])[damaged]
    else:
        values[:n][damaged] = bad_curves(kind, rng, values[:n])[damaged]
    about = trial.about | {"fault": kind}
    return replace(trial, about=about, data=trial.data | {name: values}, damaged=damaged)


def run(seed, faulty, **options):
    trial = draw(seed, faulty)
    if not trial.can_be_fitted:
        return None
    with warnings.catch_warnings(action="ignore"):
        results = trial.fit(**options)
        ratio = trial.error(results) / trial.reference(**options)
    lost = np.mean(results.robust_weights.to_numpy()[~trial.damaged] == 0)
    return trial.about | {"seed": seed, "ratio": ratio, "lost": lost}


def figures(table):
    ratios = table["ratio"]
    shares = {"over 1.5": ratios > 1.5, "over 3": ratios > 3, "over 10% lost": table["lost"] > 0.1}
    percentages = {f"{name}, %": 100 * each.mean() for name, each in shares.items()}
    return pd.Series({"mean": geomean(ratios)} | percentages)


def main():
    parser = study_parser(__doc__, runs=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--nonlinear", action="store_true")
    arguments = parser.parse_args()
    start()
    seeds = range(arguments.first, arguments.first + arguments.runs)
    for faulty in (False, True):
        tasks = (delayed(run)(seed, faulty, nonlinear=arguments.nonlinear) for seed in seeds)
        table = pd.DataFrame(filter(None, Parallel(arguments.jobs)(tasks))).assign(all="all")
        by = ("fault" if faulty else "scalar", "curves", "family", "all")
        print("With faults" if faulty else "Sound data")
        print(pd.concat([table.groupby(each).apply(figures) for each in by]).round(2))
        print(table.nlargest(8, "ratio").round(2).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()
