"""Reproduce the paper: its figures, a table of every run, and a summary."""

import argparse
from pathlib import Path

from fdarobust.simulation import Paper
from fdarobust.simulation.figures import paper_figures
from fdarobust.simulation.paper import summarise


def main() -> None:
    parser = argparse.ArgumentParser("python -m fdarobust.simulation", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("output/paper"))
    parser.add_argument("--jobs", type=int, default=-1)
    for name in ("n", "n_points", "runs", "amplitude", "cycles", "n_basis", "y_from", "seed"):
        default = getattr(Paper, name)
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    settings = vars(parser.parse_args())
    folder, jobs = settings.pop("out"), settings.pop("jobs")
    folder.mkdir(parents=True, exist_ok=True)
    paper = Paper(**settings)
    study = paper.run(jobs)
    study.to_csv(folder / "runs.csv", index=False)
    for name, figure in paper_figures(paper, study).items():
        figure.savefig(folder / f"{name}.png", dpi=100)
    print(summarise(study).round(2).to_string(), f"\nFigures and runs.csv are in {folder}")


if __name__ == "__main__":
    main()
