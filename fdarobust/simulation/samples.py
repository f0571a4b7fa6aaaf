"""Samples from a functional linear model with a known truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.exceptions import OptionError, require_choice
from fdarobust.options import require_count
from fdarobust.simulation.curves import CURVE_DAMAGE, damage_curves, draw_curves
from fdarobust.terms.basis import trapezoid_weights

Beta = Callable[[Floats], Floats]
ERROR_LAWS = ("normal", "t2", "t7")
RESPONSE_DAMAGE = (*ERROR_LAWS, "response", "swap")
DEFAULT_BETAS: tuple[Beta, ...] = (
    lambda u: 3 * np.sin(2 * np.pi * u) + 1,
    lambda u: 2 * np.cos(np.pi * u) + 1,
    lambda u: np.full_like(u, 1.5),
)


@dataclass(frozen=True)
class Simulated:
    """A simulated sample.

    Attributes
    ----------
    y, signal : ndarray
        The response, and its value without error.
    curves : dict of ndarray
        The observed curves ``x1``, ``x2``, ..., damage included.
    grid : ndarray
    betas : dict of ndarray
        The true coefficient functions on the grid.
    damaged, harmed : ndarray of bool
        The rows with any damage, and those with it in the response or in an active curve.
    """

    y: Floats
    signal: Floats
    curves: dict[str, Floats]
    grid: Floats
    betas: dict[str, Floats]
    damaged: Bools
    harmed: Bools

    @property
    def active(self) -> list[str]:
        """The curves whose coefficient function is not zero."""
        return [name for name, beta in self.betas.items() if beta.any()]

    @property
    def formula(self) -> str:
        """The formula with every curve."""
        return "y ~ " + " + ".join(f"f({name})" for name in self.curves)

    @property
    def data(self) -> dict[str, Any]:
        """The variables, for `FunctionalLinearModel.from_formula` and ``predict``."""
        frames = {k: pd.DataFrame(x, columns=self.grid, copy=False) for k, x in self.curves.items()}
        return {"y": self.y, **frames}


def simulate(
    n: int = 200,
    n_curves: int = 2,
    *,
    betas: int | Sequence[Beta] = 1,
    n_points: int = 50,
    length: float = 50.0,
    curves: str = "paper",
    shared: float = 0.0,
    errors: str = "normal",
    noise: float = 2.0,
    damage: str | Sequence[str] = (),
    share: float = 0.15,
    damaged_curves: int = 1,
    size: float = 10.0,
    shift: float = 40.0,
    y_from: str = "clean",
    seed: int | Sequence[int] = 0,
) -> Simulated:
    """Draw a sample. The defaults follow Pannu and Billor, on 50 points.

    Parameters
    ----------
    n, n_curves : int
        Numbers of rows and of predictors.
    betas : int or sequence of callables
        The coefficient functions of the first predictors, as functions on [0, 1]; the rest are
        zero. A number takes that many of ``3 sin(2 pi u) + 1``, ``2 cos(pi u) + 1`` and ``1.5``.
    n_points, length : int, float
        The grid has ``n_points`` points on [0, ``length``].
    curves : {"paper", "rough"}
        See `draw_curves`.
    shared : float
        The share of each predictor's variance that all of them have in common.
    errors, noise : {"normal", "t2", "t7"}, float
        The law of the errors, and its scale.
    damage : str or sequence of str
        Any kind that `damage_curves` takes; ``"normal"``, ``"t2"`` or ``"t7"``, which replace the
        error by a draw of scale 1; ``"response"``, which adds ``shift``; or ``"swap"``, which
        passes responses around among the damaged rows. Each kind picks its own rows.
    share : float
        Exactly this share of the rows, rounded, gets each kind of damage.
    damaged_curves : int
        How many predictors, from the first on, are damaged. Each picks its own rows.
    size, shift : float
        The sizes of the paper's damage to curves and of the shift of responses.
    y_from : {"clean", "damaged"}
        Which curves make the response. Only ``"clean"`` makes a bad curve harmful.
    seed : int or sequence of int

    Returns
    -------
    Simulated
    """
    kinds = [damage] if isinstance(damage, str) else list(damage)
    checks = [("errors", errors, ERROR_LAWS), ("y_from", y_from, ("clean", "damaged"))]
    for name, value, known in [
        *checks,
        *(("damage", k, CURVE_DAMAGE + RESPONSE_DAMAGE) for k in kinds),
    ]:
        require_choice(name, value, known)
    for name, count, least in (("n", n, 1), ("n_curves", n_curves, 1), ("n_points", n_points, 2)):
        require_count(name, count, least)
    if not (0 <= share <= 1 and 0 <= shared <= 1):
        raise OptionError(f"share and shared must lie from 0 to 1, not {share} and {shared}.")
    functions = [DEFAULT_BETAS[j % 3] for j in range(betas)] if isinstance(betas, int) else betas
    if max(len(functions), damaged_curves) > n_curves:
        raise OptionError(f"betas and damaged_curves cannot exceed n_curves={n_curves}.")

    rng, grid = np.random.default_rng(seed), np.linspace(0, length, n_points)
    clean = [draw_curves(n, grid, curves, rng) for _ in range(n_curves)]
    if shared:
        common = draw_curves(n, grid, curves, rng)
        clean = [np.sqrt(1 - shared) * own + np.sqrt(shared) * common for own in clean]
    truth = np.zeros((n_curves, n_points))
    for row, function in zip(truth, functions, strict=False):
        row[:] = function(grid / length)
    error = noise * _draw_errors(errors, n, rng)

    damaged, harmed = np.zeros((2, n), dtype=bool)

    def pick_rows(harmful: bool = True) -> Ints:
        rows = rng.choice(n, round(share * n), replace=False)
        damaged[rows] = True
        harmed[rows] |= harmful
        return rows

    observed = [x.copy() if kinds and j < damaged_curves else x for j, x in enumerate(clean)]
    for kind in filter(CURVE_DAMAGE.__contains__, kinds):
        for x, beta in zip(observed[:damaged_curves], truth, strict=False):
            rows = pick_rows(bool(beta.any()))
            x[rows] = damage_curves(x[rows], grid, kind, rng, size)
    drivers = zip(
        clean if y_from == "clean" else observed, truth * trapezoid_weights(grid), strict=True
    )
    signal = np.sum([x @ weights for x, weights in drivers], axis=0)
    y = signal + error
    for kind in filter(RESPONSE_DAMAGE.__contains__, kinds):
        rows = pick_rows()
        if kind in ERROR_LAWS:
            y[rows] = signal[rows] + _draw_errors(kind, len(rows), rng)
        else:
            y[rows] = y[rows] + shift if kind == "response" else y[np.roll(rows, 1)]
    names = [f"x{j + 1}" for j in range(n_curves)]
    return Simulated(
        y,
        signal,
        dict(zip(names, observed, strict=True)),
        grid,
        dict(zip(names, truth, strict=True)),
        damaged,
        harmed,
    )


def _draw_errors(law: str, n: int, rng: np.random.Generator) -> Floats:
    return rng.normal(size=n) if law == "normal" else rng.standard_t(int(law[1:]), n)
