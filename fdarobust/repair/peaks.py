"""Telling a rare but real peak from damage: the responses follow a real one."""

from __future__ import annotations

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Floats

# Two things that were taken out of curves are one feature if their cosine is this high.
ALIKE = 0.9
# A feature must explain this share of the squared residuals of the rows that have it.
LEAST_SHARE = 0.75
# From this many rows, any feature is real at the first t statistic. In fewer rows it needs the
# second, and the shape of a peak: no step between neighbours of over this share of its height.
GROUP, T_OF_GROUP, T_OF_FEW, STEEPEST = 4, 4.5, 8.0, 0.6
RIDGES = np.geomspace(1e-5, 1e2, 12)


def find_real_peaks(removed: Floats, mended: Floats, responses: Floats) -> Floats:
    """Of the shapes ``removed`` from the curves, those that explain what the mended curves miss.

    ``responses`` has a column for each response, any of which can bear a peak out.
    """
    rows = np.flatnonzero(removed.any(axis=1))
    shapes = removed[rows]
    if not len(rows):
        return shapes
    lengths = np.linalg.norm(shapes, axis=1)
    projections = shapes @ shapes.T / lengths[:, None]
    alike = projections > ALIKE * lengths
    amounts = alike * projections
    steepest = np.abs(np.diff(shapes, prepend=0, append=0)).max(axis=1)
    is_peak = steepest < STEEPEST * np.abs(shapes).max(axis=1)
    needed = np.select([alike.sum(axis=1) >= GROUP, is_peak], [T_OF_GROUP, T_OF_FEW], np.inf)

    is_real = np.zeros(len(rows), dtype=bool)
    for residuals in _held_out_residuals(mended, responses):
        explained = (amounts @ residuals[rows]) ** 2 / np.vecdot(amounts, amounts)
        is_clear = np.sqrt(explained) / needed > robust_sd(residuals)
        is_real |= is_clear & (explained > LEAST_SHARE * (alike @ residuals[rows] ** 2))
    return shapes[is_real]


def _held_out_residuals(curves: Floats, responses: Floats) -> list[Floats]:
    """Of each response, from a ridge regression on the curves' slopes; about their median."""
    slopes = curves[:, 3:] - curves[:, :-3]
    slopes -= slopes.mean(axis=0)
    strength, vectors = np.linalg.eigh(slopes @ slopes.T)
    strength = strength.clip(0) / (strength.mean() or 1.0)
    shrinkage = strength / (strength + RIDGES[:, None])
    leverage = 1 / len(curves) + shrinkage @ (vectors**2).T
    found = []
    for response in (responses - responses.mean(axis=0)).T:
        residuals = (response - (shrinkage * (response @ vectors)) @ vectors.T) / (1 - leverage)
        best = residuals[np.abs(residuals).mean(axis=1).argmin()]
        found.append(best - median(best))
    return found
