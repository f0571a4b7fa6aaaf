"""Error of filled gaps, over that of linear filling, on stretches hidden from complete curves.

python benchmarks/gaps.py [--data FOLDER]
"""

import argparse

import numpy as np
import pandas as pd
from common import draw, start
from real import add_data_option, data_sets

from fdarobust.data.completion import learn_from_gaps


def error_ratio(curves, at_end):
    """A stretch of an eighth of the grid is hidden in a third of the curves."""
    rng, (n, m) = np.random.default_rng(0), curves.shape
    hidden = curves.copy()
    for row in rng.choice(n, n // 3, replace=False):
        first = rng.choice([0, m - m // 8]) if at_end else rng.integers(1, m - m // 8)
        hidden[row, first : first + m // 8] = np.nan
    scored = np.isnan(hidden) & ~np.isnan(curves)
    linear = pd.DataFrame(hidden).interpolate(axis=1, limit_direction="both").to_numpy()
    learn_from_gaps(hidden).fill(hidden)
    return np.linalg.norm((hidden - curves)[scored]) / np.linalg.norm((linear - curves)[scored])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    start()
    sets = {f"simulated, {kind}": draw(150, 1, kind).curves["x1"] for kind in ("paper", "rough")}
    for name, (_, curves, _) in data_sets(parser.parse_args().data).items():
        sets |= {f"{name}, {key}": x.to_numpy() for key, x in list(curves.items())[:2]}
    ratios = {
        k: {"inside": error_ratio(x, False), "at an end": error_ratio(x, True)}
        for k, x in sets.items()
    }
    print(pd.DataFrame(ratios).T.round(3))


if __name__ == "__main__":
    main()
