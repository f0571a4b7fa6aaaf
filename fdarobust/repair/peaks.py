"""Telling a rare but real peak from damage: the responses follow a real one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Floats

# Two things that were taken out of curves are one feature if their cosine is this high.
ALIKE = 0.9
# A feature must explain this share of the squared residuals of the rows that have it.
LEAST_SHARE = 0.75
# In a group of this many rows, a feature is real from this t statistic.
GROUP, T_OF_GROUP = 4, 4.5
# In fewer rows it needs this one. In under FEW it must also have the shape of a peak, with no step
# between neighbours of over this share of its height.
FEW, T_OF_FEW, STEEPEST = 3, 8.0, 0.6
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
    steepest = np.abs(np.diff(shapes, prepend=0, append=0)).max(axis=1)
    is_peak = steepest < STEEPEST * np.abs(shapes).max(axis=1)
    counts = alike.sum(axis=1)
    needed = np.select([counts >= GROUP, is_peak | (counts >= FEW)], [T_OF_GROUP, T_OF_FEW], np.inf)

    is_real = np.zeros(len(rows), dtype=bool)
    for residuals, unexplained in _ridge_fits(mended, responses):
        held_out = residuals / unexplained.diagonal()
        centre = median(held_out)
        sd = robust_sd(held_out - centre)
        for k in np.flatnonzero(np.isfinite(needed)):
            # Rows with one feature are left out together, or its traces would let them predict
            # each other.
            group, amounts = rows[alike[k]], projections[k, alike[k]]
            block = unexplained[np.ix_(group, group)] + 1e-9 * np.eye(len(group))
            misses = np.linalg.solve(block, residuals[group]) - centre
            explained = (amounts @ misses) ** 2 / (amounts @ amounts)
            is_real[k] |= explained > max((needed[k] * sd) ** 2, LEAST_SHARE * misses @ misses)
    return shapes[is_real]


def _ridge_fits(curves: Floats, responses: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Of each response on the curves' slopes: the residuals, and the identity less the hat matrix.

    The ridge is the one with the least absolute errors when each row is left out.
    """
    slopes = curves[:, 3:] - curves[:, :-3]
    slopes -= slopes.mean(axis=0)
    strength, vectors = np.linalg.eigh(slopes @ slopes.T)
    strength = strength.clip(0) / (strength.mean() or 1.0)
    shrinkage = strength / (strength + RIDGES[:, None])
    leverage = 1 / len(curves) + shrinkage @ (vectors**2).T
    for response in (responses - responses.mean(axis=0)).T:
        residuals = response - (shrinkage * (response @ vectors)) @ vectors.T
        best = np.abs(residuals / (1 - leverage)).mean(axis=1).argmin()
        hat = 1 / len(curves) + (vectors * shrinkage[best]) @ vectors.T
        yield residuals[best], np.eye(len(curves)) - hat
