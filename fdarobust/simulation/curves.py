"""Random curves, and the ways to damage them."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats
from fdarobust.exceptions import require_choice

CURVE_KINDS = ("paper", "rough")
PAPER_DAMAGE = ("asymmetric", "symmetric", "partial", "peak")
CURVE_DAMAGE = (*PAPER_DAMAGE, "ordinary", "gain", "shift", "flat", "noise")
PAPER_SD = 0.1
# The 1,000 nodes of a midpoint rule on the frequency parameter, for its exact moments.
_NODES = (np.arange(1000) + 0.5) / 200


def draw_curves(n: int, grid: Floats, kind: str, rng: np.random.Generator) -> Floats:
    """Curves with mean 0 and variance 0.01 at every point.

    Parameters
    ----------
    n : int
        Number of curves.
    grid : ndarray
        Where they are observed.
    kind : {"paper", "rough"}
        Pannu and Billor's sums of five sine waves, which are smooth and span few directions, or
        an Ornstein-Uhlenbeck process, which has full rank.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of shape (n, len(grid))
    """
    require_choice("curves", kind, CURVE_KINDS)
    if kind == "rough":
        curves = rng.normal(size=(len(grid), n))
        for k, link in enumerate(np.exp(-5 * np.diff(grid) / np.ptp(grid)), start=1):
            curves[k] = link * curves[k - 1] + np.sqrt(1 - link**2) * curves[k]
        return np.ascontiguousarray(PAPER_SD * curves.T)

    def wave(a: Floats) -> Floats:
        return a[:, None] * np.sin(np.outer(5 - a, np.pi * grid / 150))

    total = np.zeros((n, len(grid)))
    for _ in range(5):
        total += wave(rng.uniform(0, 5, n)) - rng.uniform(0, 2 * np.pi, (n, 1))
    waves = wave(_NODES)
    variance = 5 * (waves.var(axis=0) + np.pi**2 / 3)
    return PAPER_SD * (total - 5 * (waves.mean(axis=0) - np.pi)) / np.sqrt(variance)


def damage_curves(
    curves: Floats, grid: Floats, kind: str, rng: np.random.Generator, size: float = 10.0
) -> Floats:
    """A damaged copy of every one of ``curves``.

    Parameters
    ----------
    curves : ndarray of shape (n, len(grid))
    grid : ndarray
    kind : str
        The paper's ``"asymmetric"`` (plus ``size``), ``"symmetric"`` (plus or minus ``size``),
        ``"partial"`` (the same after a time drawn from 0 to 10) and ``"peak"`` (the same for 2
        time units from a time drawn from 0 to 8). Also ``"ordinary"`` (a wave about as large as
        the curves), ``"gain"`` (times 5), ``"shift"`` (the axis moved by a fifth), ``"flat"``
        (stuck from a third of the way) and ``"noise"`` (white noise added).
    rng : numpy.random.Generator
    size : float, default 10
        The paper's M.

    Returns
    -------
    ndarray
    """
    require_choice("damage", kind, CURVE_DAMAGE)
    n, m = curves.shape
    if kind in PAPER_DAMAGE:
        sign = 1.0 if kind == "asymmetric" else rng.choice([-1.0, 1.0], (n, 1))
        since = grid - rng.uniform(0, 10 if kind == "partial" else 8, (n, 1))
        where = {"partial": since > 0, "peak": (since >= 0) & (since <= 2)}.get(kind, True)
        return curves + sign * size * where
    if kind == "ordinary":
        return curves + 0.25 * np.sin(2 * np.pi * (grid - grid[0]) / np.ptp(grid)) + 0.1
    if kind == "gain":
        return 5 * curves
    if kind == "noise":
        return curves + rng.normal(0, 3 * PAPER_SD, (n, m))
    points = np.arange(m)
    return curves[
        :, np.maximum(points - m // 5, 0) if kind == "shift" else np.minimum(points, m // 3)
    ]
