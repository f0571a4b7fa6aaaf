"""What each step of the default buys, over the random trials and any real data sets.

python benchmarks/steps.py [--runs 300] [--jobs 2] [--data FOLDER] [STEP ...]

Each figure is the geometric mean of the test RMSE without the step, over that with it.
"""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import trials
from common import geomean, start, study_parser
from joblib import Parallel, delayed
from real import add_data_option, data_sets

from fdarobust.families import laws
from fdarobust.robust import regret, rows, search, selection


def no_bad_responses(refits, judged, starts, find=rows.find_bad_responses):
    return find(refits, judged, [])


def plain_start_only(refits, judged, starts, find=rows.find_bad_responses):
    return find(refits, judged, starts[:1])


def one_symmetric_law(n_rows, halves=laws._half_laws):
    freedom, width, cost = halves(n_rows)
    return freedom, width, np.where(cost > 0, np.inf, 0)


def no_discount(*given, judge=rows.judge_rows):
    verdicts = judge(*given)
    return replace(verdicts, discounts=np.ones(len(verdicts.discounts)))


# By the step's name, what to patch to remove it.
STEPS = {
    "bad responses are set aside": (rows, "find_bad_responses", no_bad_responses),
    "the lasso gives further starts": (rows, "find_bad_responses", plain_start_only),
    "errors may be skewed or heavy": (laws, "_half_laws", one_symmetric_law),
    "misses with a pattern stay": (rows, "find_pattern", lambda *given: None),
    "heavy tails are discounted": (search, "judge_rows", no_discount),
    "flagged rows may go": (regret.FlaggedRows, "kept", property(lambda self: self.flagged)),
    "flagged rows may stay": (
        regret.FlaggedRows,
        "kept",
        property(lambda self: self.flagged & False),
    ),
    "rows are judged again": (search, "_is_confirmed", lambda verdicts, choice, *_: True),
    "the other curves may share a scale": (
        selection,
        "_with_the_rest",
        lambda working, choice, *_: choice,
    ),
    "the average over shapes": (search, "priors_around", lambda working, prior: [prior]),
    "the windows": (search, "WINDOW_LEVELS", 0),
}


def real_trial(y, curves, seed):
    """A random three quarters of a data set for training, with a random fault unless seed is 0."""
    rng = np.random.default_rng(seed)
    order, n = rng.permutation(len(y)), round(0.75 * len(y))
    filled = (x.interpolate(axis=1, limit_direction="both").to_numpy() for x in curves.values())
    data = {f"x{j}": x[order] for j, x in enumerate(filled)}
    formula = "y ~ " + " + ".join(f"f({name})" for name in data)
    trial = trials.Trial({"family": "gaussian"}, formula, data | {"y": y[order]}, np.zeros(n, bool))
    return trials.damage(trial, rng) if seed else trial


def ratios(trial, names):
    """For each of these steps, the error without it over the error with it."""
    errors = {}
    for name in [None, *names]:
        removal = patch.object(*STEPS[name]) if name else nullcontext()
        with removal, warnings.catch_warnings(action="ignore"):
            errors[name] = trial.error(trial.fit())
    return {name: errors[name] / errors[None] for name in names}


def main():
    parser = study_parser(__doc__, runs=300)
    parser.add_argument("steps", nargs="*", default=list(STEPS))
    add_data_option(parser)
    arguments = parser.parse_args()
    start()
    seeds, real = range(arguments.runs), data_sets(arguments.data).values()
    groups = {
        "sound": [trials.draw(seed) for seed in seeds],
        "faults": [trials.draw(seed, faulty=True) for seed in seeds],
        "real": [real_trial(y, x, seed) for y, x, _ in real for seed in range(2)],
    }
    table = {}
    for name, group in groups.items():
        tasks = (delayed(ratios)(trial, arguments.steps) for trial in group if trial.can_be_fitted)
        table[name] = pd.DataFrame(Parallel(arguments.jobs)(tasks)).apply(geomean)
    print(pd.DataFrame(table).round(3))


if __name__ == "__main__":
    main()
