"""Pannu and Billor's numerical study, with what it leaves open as arguments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.simulation.curves import PAPER_DAMAGE
from fdarobust.simulation.samples import Simulated, simulate
from fdarobust.simulation.study import run_study

METHODS = ("classical", "lad", "robust")
LEVELS = (0.05, 0.10, 0.15, 0.20, 0.40)


@dataclass(frozen=True)
class Paper:
    """The study's settings. The defaults are the paper's sizes.

    Parameters
    ----------
    n, n_points, runs : int
        Samples, points on [0, 1000] and repetitions.
    amplitude, cycles : float
        The first coefficient function is ``amplitude * 50 / L * sin(2 pi cycles t / L)`` on
        [0, L]. With a whole number of cycles, a shifted curve would do no harm.
    n_basis : int
    y_from : {"clean", "damaged"}
        Which curves make the response.
    levels : tuple of float
        Shares of bad curves to try, besides none. The figures need 0.15 among them.
    seed : int
    """

    n: int = 1000
    n_points: int = 1000
    runs: int = 50
    amplitude: float = 3.0
    cycles: float = 1.5
    n_basis: int = 20
    y_from: str = "clean"
    levels: tuple[float, ...] = LEVELS
    seed: int = 0

    def _design(self, n: int, n_points: int, length: float) -> dict[str, Any]:
        def beta(u: Floats) -> Floats:
            return self.amplitude * 50 / length * np.sin(2 * np.pi * self.cycles * u)

        return {
            "n": n,
            "n_points": n_points,
            "length": length,
            "betas": [beta],
            "y_from": self.y_from,
        }

    def toy(self, damage: str | tuple[str, ...] = ()) -> Simulated:
        """The toy example: 50 samples at 50 points on [0, 50], 15% of them with ``damage``."""
        return simulate(**self._design(50, 50, 50.0), damage=damage, seed=self.seed)

    def scenarios(self) -> dict[tuple[str, str, float], dict[str, Any]]:
        """Arguments of `simulate`, by case, kind of damage and share of the rows."""
        cases: dict[tuple[str, str, float], dict[str, Any]] = {("clean", "none", 0.0): {}}
        for law in ("normal", "t2", "t7", "response"):
            cases["i", law, 0.15] = {"damage": law}
        for law in ("t2", "t7"):
            cases["i", law, 1.0] = {"errors": law}
        for kind in PAPER_DAMAGE:
            cases["ii", f"{kind} + t2", 0.15] = {"damage": (kind, "t2")}
        cases["ii", "asymmetric + response", 0.15] = {"damage": ("asymmetric", "response")}
        for kind in PAPER_DAMAGE:
            cases |= {
                ("iii", kind, level): {"damage": kind, "share": level} for level in self.levels
            }
        design = self._design(self.n, self.n_points, 1000.0)
        return {key: design | case for key, case in cases.items()}

    def run(self, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Run every scenario with the default, and with LAD and least squares cross-validated.

        Parameters
        ----------
        n_jobs, progress
            As for `run_study`.

        Returns
        -------
        DataFrame
            That of `run_study`, with ``case``, ``damage`` and ``share`` for the scenario.
        """
        scenarios = self.scenarios()
        keys = pd.DataFrame(
            list(scenarios), index=list(map(str, scenarios)), columns=["case", "damage", "share"]
        )
        named = {str(key): scenario for key, scenario in scenarios.items()}
        study = run_study(
            named,
            METHODS,
            runs=self.runs,
            n_test=self.n,
            n_basis=self.n_basis,
            seed=self.seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        return keys.loc[study.pop("scenario")].reset_index(drop=True).join(study)


def summarise(study: pd.DataFrame) -> pd.DataFrame:
    """The median test error and the share of exact sets, from `Paper.run`.

    Parameters
    ----------
    study : DataFrame

    Returns
    -------
    DataFrame
        A row per scenario, and a column per figure and method.
    """
    by = study.groupby(["case", "damage", "share", "method"], sort=False)
    return by.agg({"mspe": "median", "exact_set": "mean"}).unstack("method", sort=False)
