"""Small array helpers, shared by every layer. A weight counts as so many repeats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fdarobust._typing import Bools, Floats, Ints

MAD_TO_SD = 1.482602218505602
MEAN_DEVIATION_TO_SD = 1.2533141373155001


def quantile(values: Floats, share: float, weights: Floats | None = None) -> Floats:
    """Return the weighted quantile along the first axis, midway between any tied candidates."""
    if weights is None or (weights == weights[0]).all():
        position, last = share * len(values), len(values) - 1
        low, high = max(int(np.ceil(position - 1e-9)) - 1, 0), min(int(position + 1e-9), last)
        ordered = values.T.copy()
        ordered.sort()
        return (ordered[..., low] + ordered[..., high]) / 2
    order = np.argsort(values, axis=0)
    below = np.cumsum(weights[order], axis=0) / weights.sum()
    ranks = np.stack([(below < share - 1e-12).sum(axis=0), (below <= share + 1e-12).sum(axis=0)])
    rows = np.take_along_axis(order, np.minimum(ranks, len(values) - 1), axis=0)
    return np.take_along_axis(values, rows, axis=0).mean(axis=0)


def median(values: Floats, weights: Floats | None = None) -> Floats:
    return quantile(values, 0.5, weights)


def robust_sd(deviations: Floats, weights: Floats | None = None) -> float:
    """Normal-consistent median size of ``deviations``; of the nonzero ones if most are zero."""
    sizes = np.abs(deviations)
    typical = float(median(sizes, weights))
    if typical > 0:
        return MAD_TO_SD * typical
    weights = np.ones(len(sizes)) if weights is None else weights
    nonzero = (sizes > 0) & (weights > 0)
    if not nonzero.any():
        return 0.0
    share = weights[nonzero].sum() / weights.sum()
    return MEAN_DEVIATION_TO_SD * float(share * median(sizes[nonzero], weights[nonzero]))


def ranks(values: Floats) -> Floats:
    """From 1 up. Tied values share the mean of their ranks."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, side="right") + 1) / 2


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Sums of squares and their orthonormal axes, largest first, by the smaller Gram matrix."""
    wide = rows.shape[1] > len(rows)
    squares, axes = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    squares, axes = np.maximum(squares[::-1], 0), axes[:, ::-1]
    if wide:
        axes = rows.T @ axes / np.sqrt(np.maximum(squares, 1e-14 * squares[0]) + 1e-300)
    return squares, axes


def thin(count: int, most: int) -> Ints:
    """Return a fixed pseudo-random subset of at most ``most`` of ``count`` positions."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def canonical_order(parts: Sequence[Floats], weights: Floats | None = None) -> Ints:
    """An order of the rows of these (n, k) arrays that depends on their values alone.

    Work on some of the rows, such as a fold or `thin`, is then the same however they were given.
    Each array is one variable. The order is by distance from the mean, so that units and signs do
    not matter. NaN is allowed.
    """
    weights = np.ones(len(parts[0])) if weights is None else weights
    distance, tie_breaks = np.zeros(len(weights)), []
    for part in parts:
        # The same from either end, so that the direction of a grid does not matter.
        uneven = np.sqrt(2 + np.abs(np.linspace(-1, 1, part.shape[1])) * part.shape[1])
        fingerprint = part @ uneven
        for row in np.flatnonzero(np.isnan(fingerprint)):
            fingerprint[row] = np.nansum(part[row] * uneven)
        fingerprint /= np.abs(fingerprint).max() or 1.0
        centred = fingerprint - np.average(fingerprint, weights=weights)
        centred /= np.sqrt(np.average(centred**2, weights=weights)) or 1.0
        distance += centred**2
        tie_breaks.append(centred.round(9))
    return np.lexsort([weights, *tie_breaks, distance.round(9)])


def thin_by_value(rows: Floats, most: int) -> Ints:
    """Like `thin`, but the rows chosen and their order do not depend on the order given."""
    return canonical_order([rows])[thin(len(rows), most)]


def any_in_row(mask: Bools) -> Bools:
    return np.logical_or.reduce(mask, axis=1)
