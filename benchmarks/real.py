"""Real data for the benchmarks."""

from pathlib import Path

import pandas as pd

import fdarobust

BUNDLED = Path(fdarobust.__file__).parent / "datasets" / "data"


def add_data_option(parser):
    parser.add_argument(
        "--data",
        type=Path,
        default=BUNDLED,
        help="a folder of data sets, each a folder with scalars.csv (the response first, and "
        "perhaps a subject column) and a CSV per curve; by default the two that ship",
    )


def data_sets(root):
    """By name: the response, the curves, and the subjects or None."""
    found = {}
    for path in sorted(root.glob("*/scalars.csv")):
        scalars = pd.read_csv(path)
        files = sorted(set(path.parent.glob("*.csv")) - {path})
        curves = {file.stem: pd.read_csv(file, dtype=float).rename(columns=float) for file in files}
        subjects = scalars["subject"].to_numpy() if "subject" in scalars else None
        found[path.parent.name] = scalars.iloc[:, 0].to_numpy(dtype=float), curves, subjects
    return found
