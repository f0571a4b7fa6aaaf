"""Selection, tests and bands for a curve response, in simulation.

python benchmarks/responses.py [--runs 100] [--seed 0] [--jobs 2] [SETTING ...]

There are 200 rows and 8 curves, of which 2 explain half of the variance that the scalars leave. One
scalar has an effect; another has none, but goes with an active curve. Damage strikes 15% of rows.
"""

import warnings

import numpy as np
import pandas as pd
from common import start, study_parser
from joblib import Parallel, delayed

import fdarobust as fr

S, T = np.linspace(0, 1, 50), np.linspace(0, 1, 40)
CURVES, ACTIVE = [f"x{j + 1}" for j in range(8)], ["x1", "x2"]
SURFACES = [
    np.outer(np.sin(2 * np.pi * S), np.cos(np.pi * T)) + 0.5,
    3 * np.exp(-(((S[:, None] - T) / 0.2) ** 2)),
]
EFFECT = 0.5 * np.sin(2 * np.pi * T) + 0.3
DAMAGED_SHARE, VISITS = 0.15, 4
SETTINGS = [
    f"{damage}{subjects}"
    for subjects in ("", "+subjects")
    for damage in ("clean", "responses", "peaks")
] + ["gaps"]


def waves(rng, n, grid, count=10):
    """Curves of unit variance."""
    sds = 1 / (1 + np.arange(count))
    modes = (
        np.cos(np.pi * np.arange(count)[:, None] * grid) * np.r_[1, [2**0.5] * (count - 1)][:, None]
    )
    return rng.normal(size=(n, count)) * sds / np.linalg.norm(sds) @ modes


def signal(curves):
    return [
        np.trapezoid(x[:, :, None] * beta, S, axis=1)
        for x, beta in zip(curves, SURFACES, strict=False)
    ]


SIGNAL_SDS = [part.std() for part in signal([waves(np.random.default_rng(0), 5000, S)] * 2)]


def draw_curves(rng, n, with_subjects=False):
    subject = np.arange(n) // VISITS

    def draw(grid):
        own = waves(rng, n, grid)
        return (own + waves(rng, n, grid)[subject]) / 2**0.5 if with_subjects else own

    curves = [draw(S) for _ in CURVES]
    parts = [part / sd / 2**0.5 for part, sd in zip(signal(curves), SIGNAL_SDS, strict=True)]
    active = rng.integers(2, size=n)[subject if with_subjects else np.arange(n)]
    errors = 0.9**0.5 * draw(T) + 0.1**0.5 * rng.normal(size=(n, len(T)))
    return {
        "y": pd.DataFrame(sum(parts) + np.outer(active, EFFECT) + errors, columns=T),
        **{name: pd.DataFrame(x, columns=S) for name, x in zip(CURVES, curves, strict=True)},
        "active": pd.Series(active),
        "idle": pd.Series(curves[0].mean(axis=1) + 0.7 * rng.normal(size=n)),
        "subject": pd.Series(subject),
    }


def damage(data, setting, rng):
    n = len(data["y"])
    bad = rng.choice(n, round(DAMAGED_SHARE * n), replace=False)
    struck = {"responses": ["y"], "peaks": CURVES}.get(setting.partition("+")[0], [])
    for table in (data[name] for name in struck):
        width = table.shape[1] // 5
        for row, first in zip(
            bad, rng.integers(table.shape[1] - width, size=len(bad)), strict=True
        ):
            table.iloc[row, first : first + width] += 10
    if setting == "gaps":
        for row, first in enumerate(rng.integers(-10, len(T), size=n)):
            data["y"].iloc[row, max(first, 0) : first + 12] = np.nan
    return data


def run(setting, seed):
    rng, with_subjects = np.random.default_rng([seed, len(setting)]), "subjects" in setting
    data = damage(draw_curves(rng, 200, with_subjects), setting, rng)
    new = draw_curves(rng, 200, with_subjects)
    terms = [
        *(f"f({name})" for name in CURVES),
        "active",
        "idle",
        *["(1 | subject)"] * with_subjects,
    ]
    with warnings.catch_warnings(action="ignore"):
        results = fr.FunctionalLinearModel.from_formula(f"f(y) ~ {' + '.join(terms)}", data).fit()
        prediction = results.get_prediction(new)
    rejected = results.term_tests()["pvalue"] < 0.05
    found = {
        "exact set": results.selected == ACTIVE,
        "idle curves rejected": rejected[CURVES[2:]].mean(),
        "idle scalar rejected": rejected["idle"],
        "power": rejected[[*ACTIVE, "active"]].mean(),
    }
    observed = new["y"].to_numpy()
    for simultaneous, kind in ((False, "pointwise"), (True, "simultaneous")):
        covered = []
        for name, truth in (("active", EFFECT), ("idle", 0)):
            band = results.conf_band(name, simultaneous=simultaneous)
            covered.append((band["lower"] <= truth) & (truth <= band["upper"]))
        frame = prediction.summary_frame(simultaneous=simultaneous)
        low, high = (
            frame[f"obs_ci_{end}"].to_numpy().reshape(observed.shape) for end in ("lower", "upper")
        )
        for name, within in (
            ("band", covered),
            ("prediction", (low <= observed) & (observed <= high)),
        ):
            found[f"{kind} {name}"] = np.mean(np.all(within, axis=1) if simultaneous else within)
    return found


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", default=SETTINGS)
    arguments = parser.parse_args()
    start()
    seeds, table = range(arguments.seed, arguments.seed + arguments.runs), {}
    for setting in arguments.settings:
        runs = Parallel(arguments.jobs)(delayed(run)(setting, seed) for seed in seeds)
        table[setting] = 100 * pd.DataFrame(runs).mean()
    print(pd.DataFrame(table).round(1))


if __name__ == "__main__":
    main()
