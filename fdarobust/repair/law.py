"""The normal law of sound curves, in a form whose cost is linear in the number of points.

An autoregression along the grid turns a curve into *innovations*, which are white noise plus a few
principal components. So the precision matrix P is a band less a matrix of low rank. With the
gradient ``r = P (curve - mean)``, treating a set S of points as unknown lowers the squared
Mahalanobis distance by ``r[S] @ inv(P[S, S]) @ r[S]``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from fdarobust._numerics import median, principal_axes
from fdarobust._typing import Bools, Floats, Ints

# Relative to the diagonal, so that the band of very smooth curves stays positive definite.
NUGGET = 1e-12
# Innovations are cut off here, so that even their fourth powers are finite.
LARGEST = 1e30
# A long stretch is scanned in blocks of this many points.
BLOCK = 48
# The standard deviation, in innovations, of a component that may take any size.
UNLIMITED = 1e4
# Robust scores take this many reweightings. Noise of this many times the median size gets a
# quarter of the weight.
ROBUST_PASSES, ROBUST_REACH = 2, 6.0


@dataclass(frozen=True, eq=False)
class CurveLaw:
    """For curves of m points.

    Attributes
    ----------
    filters : (order + 1, m)
        ``filters[lag, j]`` multiplies point ``j - lag`` in the innovation of point ``j``.
    centre : (m,)
        The mean of the filtered curves.
    components : (k, m)
        Orthogonal. Each one's squared length is the share of the variance along it that is not
        noise.
    """

    filters: Floats
    centre: Floats
    components: Floats

    @property
    def order(self) -> int:
        return len(self.filters) - 1

    def innovations(self, curves: Floats) -> Floats:
        return (apply_filters(self.filters, curves) - self.centre).clip(-LARGEST, LARGEST)

    def noise(self, innovations: Floats) -> Floats:
        """What the components leave unexplained."""
        return innovations - (innovations @ self.components.T) @ self.components

    def robust_noise(self, innovations: Floats, ignored: Bools) -> Floats:
        """The same with scores that neither large nor ``ignored`` innovations can move."""
        components, noise = self.components, innovations
        prior = np.diag(np.maximum(1 - np.vecdot(components, components), NUGGET))
        for _ in range(ROBUST_PASSES):
            squares = noise**2
            reach = ROBUST_REACH**2 * median(squares.T) + 1e-30
            weights = ~ignored / (1 + squares / reach[:, None]) ** 2
            weighted = components * weights[:, None, :]
            scores = np.linalg.solve(
                prior + weighted @ components.T, weighted @ innovations[..., None]
            )
            noise = innovations - scores[..., 0] @ components
        return noise

    @cached_property
    def without_components(self) -> CurveLaw:
        """For curves whose scores are known."""
        return replace(self, components=np.zeros((1, len(self.centre))))

    def gradient(self, noise: Floats) -> Floats:
        """Of half the squared distance in the curves' values: the filters, transposed."""
        gradient = noise * self.filters[0]
        for lag in range(1, self.order + 1):
            gradient[:, :-lag] += noise[:, lag:] * self.filters[lag, lag:]
        return gradient

    def allowing(self, shapes: Floats) -> CurveLaw:
        """The law under which a curve may also hold any multiple of each of these shapes."""
        added = apply_filters(self.filters, shapes)
        added *= UNLIMITED / np.linalg.norm(added, axis=1, keepdims=True)
        noise_share = 1 - np.vecdot(self.components, self.components)
        present = self.components / np.sqrt(noise_share)[:, None]
        variances, axes = principal_axes(np.vstack([present, added]))
        return replace(self, components=(axes * np.sqrt(variances / (variances + 1))).T)

    def excess(self, points: Ints, gradient: Floats) -> Floats:
        """One curve's values at ascending ``points``, less their mean given its other values."""
        # Entry (i, j) of the band for any such points is zero if they lie over `order` apart.
        below = np.arange(len(points)) + np.arange(self.order + 1)[:, None]
        lags = points.take(below, mode="clip") - points
        band = self._band[np.minimum(lags, self.order + 1), points]
        root, low_rank, white = self._whiten(band, points, gradient)
        inner = np.eye(low_rank.shape[1]) - low_rank.T @ low_rank
        white = white + low_rank @ np.linalg.solve(inner, white @ low_rank)
        return lapack.dtbtrs(root, white, uplo="L", trans="T")[0]

    def gains(self, start: int, stop: int, gradient: Floats) -> Floats:
        """The fall in one curve's squared distance as ever more points become unknown.

        They run from ``start`` to just short of ``stop``, in either direction.
        """
        points = np.arange(start, stop, 1 if stop > start else -1)
        band = self._band[:-1, start:stop] if stop > start else self._band_above[:, points]
        _, low_rank, white = self._whiten(band, points, gradient)
        # A Cholesky factorisation of I - low_rank @ low_rank.T, a block at a time.
        metric, carried = np.eye(low_rank.shape[1]), np.zeros(low_rank.shape[1])
        steps = np.zeros(len(points))
        for first in range(0, len(points), BLOCK):
            block = slice(first, first + BLOCK)
            part = low_rank[block]
            mixed = part @ metric
            root, failed = lapack.dpotrf(np.eye(len(part)) - mixed @ part.T, lower=1)
            if failed:  # the known points no longer determine these, to rounding
                break
            steps[block] = lapack.dtrtrs(root, white[block] + part @ carried, lower=1)[0]
            if first + BLOCK < len(points):
                update = lapack.dtrtrs(root, mixed, lower=1)[0]
                metric += update.T @ update
                carried += steps[block] @ update
        return np.cumsum(steps**2)

    def _whiten(self, band: Floats, points: Ints, gradient: Floats) -> tuple[Floats, ...]:
        """The band's Cholesky factor, and the low-rank part and the gradient divided by it."""
        root = lapack.dpbtrf(band, lower=1)[0]
        sides = np.concatenate([self._low_rank[points], gradient[points, None]], axis=1)
        solved = lapack.dtbtrs(root, sides, uplo="L")[0]
        return root, solved[:, :-1], solved[:, -1]

    @cached_property
    def diagonal(self) -> Floats:
        """Of the precision matrix."""
        diagonal = self._band[0] - np.vecdot(self._low_rank, self._low_rank)
        return np.maximum(diagonal, NUGGET * self._band[0])

    @cached_property
    def _low_rank(self) -> Floats:
        return self.gradient(self.components).T.copy()

    @cached_property
    def _band(self) -> Floats:
        """Entry ``(j + lag, j)`` of the band is at ``[lag, j]``. A last row of zeros follows."""
        filters, size = self.filters, len(self.centre)
        band = np.zeros((self.order + 2, size))
        for lag in range(self.order + 1):
            for far in range(lag, self.order + 1):
                band[lag, : size - far] += filters[far, far:] * filters[far - lag, far:]
        band[0] *= 1 + NUGGET
        return band

    @cached_property
    def _band_above(self) -> Floats:
        """Entry ``(j - lag, j)`` is at ``[lag, j]``."""
        return np.array([np.roll(row, lag) for lag, row in enumerate(self._band[:-1])])


def apply_filters(filters: Floats, curves: Floats) -> Floats:
    filtered = curves * filters[0]
    for lag in range(1, len(filters)):
        filtered[:, lag:] += curves[:, :-lag] * filters[lag, lag:]
    return filtered


def touched_innovations(points: Bools, order: int) -> Bools:
    """Mark the innovations that depend on any of the marked points."""
    return ndimage.maximum_filter1d(points, order + 1, axis=1, origin=order // 2, mode="constant")
