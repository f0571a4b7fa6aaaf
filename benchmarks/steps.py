"""What each step of the default buys: the test error with it and without, on a case that needs it.

python benchmarks/steps.py [--runs 20]
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import scenarios
from common import start

from fdarobust.robust import errors, flags, passes, rows, search, selection, starts

ROUGH = partial(scenarios.simulated, n=100, curves="rough", noise=0.5)
FROM = starts._from


def without_lasso_start(passes, start, eligible, best=starts._best_start):
    return best(passes, replace(start, linear=passes.problem.y, kept=start.kept & False), eligible)


def without_plain_start(passes, rows, terms, rival=None):
    return rival or FROM(passes, rows, terms)


def sound_rows_only(self, rows, benefit=None):
    return passes.fit(rows.working.reweighted(1.0 * rows.judgement.sound), [rows.prior])


def no_cluster(self, laws, eligible):
    return [(self.anywhere(laws), 0.0)]


def one_tail(n_rows, laws=errors._t_laws):
    return tuple(each[:1] for each in laws(n_rows))


# By the step's name: what to patch to remove it, and the case.
STEPS = {
    "bad-curve class": (
        (
            flags.Flags,
            "strangeness",
            lambda self, terms, company=False: np.zeros(len(self.covariates)),
        ),
        partial(ROUGH, damage="peak"),
    ),
    "doubt of far-out groups": (
        (flags, "DISTANT", np.inf),
        partial(ROUGH, damage="peak", noise=1, n=150),
    ),
    "heavy and lopsided tails": ((errors, "_t_laws", one_tail), scenarios.skewed),
    "cluster of bad responses": (
        (rows.RowModel, "_bad_responses", no_cluster),
        scenarios.skewed_and_shifted,
    ),
    "floor under tied responses": ((rows.RowModel, "least_scale", 1e-6), scenarios.mostly_zero),
    "start from the LAD lasso": (
        (starts, "_best_start", without_lasso_start),
        partial(
            scenarios.simulated,
            n=100,
            n_curves=30,
            betas=2,
            damage="partial",
            damaged_curves=30,
            n_points=20,
        ),
    ),
    "that start leaves out flagged curves": ((starts, "UNHEARD", 1.0), scenarios.offset_curves),
    "start from all rows": ((starts, "_from", without_plain_start), scenarios.adulterant),
    "start from the best half": ((starts, "PROMISING", 0), partial(ROUGH, damage="ordinary")),
    "predicted extremes refute a start": (
        (starts, "_refutes", lambda *given: False),
        scenarios.adulterant,
    ),
    "harmless faults come back": (
        (passes.Passes, "readmit", sound_rows_only),
        scenarios.rare_extremes,
    ),
    "faults judged under the final priors": (
        (search, "BULK", np.inf),
        partial(ROUGH, damage="peak", noise=1, n=150),
    ),
    "discount of heavy tails": (
        (passes.Passes, "discount_tails", lambda self, rows, equal: equal.working),
        partial(ROUGH, damage="shift"),
    ),
    "scale shared by the rest": (
        (selection, "_with_the_rest", lambda working, choice, *_: choice),
        scenarios.many_modest_curves,
    ),
    "rows judged again": ((search, "FAR_BETTER", np.inf), scenarios.line_spectra_with_slips),
    "average over shapes": (
        (search, "priors_around", lambda working, prior: [prior]),
        scenarios.wandering_baseline,
    ),
    "held-out evidence against an empty model": (
        (search, "PLAINLY", np.inf),
        lambda seed: replace(scenarios.minor_constituent(seed), n=25),
    ),
}


def error(make, seeds):
    """The root mean square over the samples' test rows."""
    samples = map(make, seeds)
    with warnings.catch_warnings(action="ignore"):
        return np.sqrt(np.mean([np.mean(case.misses(case.fit()) ** 2) for case in samples]))


def cost_of_removing(name, seeds):
    removal, make = STEPS[name]
    with patch.object(*removal):
        without = error(make, seeds)
    return without / error(make, seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    seeds = range(parser.parse_args().runs)
    start()
    print(pd.Series({name: cost_of_removing(name, seeds) for name in STEPS}).round(2))


if __name__ == "__main__":
    main()
