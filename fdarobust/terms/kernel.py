"""A smooth function of several curves, as columns: a Matern kernel on synthetic landmarks.

It works on the columns of the curves' linear terms, so it needs no grid of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import median, principal_axes, thin
from fdarobust._typing import Floats
from fdarobust.problem import Block
from fdarobust.terms.base import Term, TermData
from fdarobust.terms.linear import LinearTerm

MOST_MODES = 400
MOST_FEATURES = 120
MOST_LANDMARKS = 300
# A landmark is a random blend of a curve and two of its nearest neighbours, never a curve itself.
BLENDED, NEIGHBOURS = 3, 6
# The function fades beyond this many times the reach of the training curves.
FADES_BEYOND = 1.5
CHUNK_ROWS = 2048


def matern(squares: Floats) -> tuple[Floats, Floats]:
    """The Matern 5/2 correlation at these squared distances, and its slope in them."""
    reach = np.sqrt(5 * np.maximum(squares, 0))
    decay = np.exp(-reach)
    slope = (1 + reach) * decay
    return slope + reach * reach * decay / 3, slope * (-5 / 6)


def squared_distances(left: Floats, right: Floats) -> Floats:
    return np.vecdot(left, left)[:, None] + np.vecdot(right, right) - 2 * left @ right.T


@dataclass(frozen=True)
class Aspects:
    """One curve as the kernel sees it: as given, and as a shape without level or gain.

    Attributes
    ----------
    position : int
        Of the curve's linear term.
    origin, level : (k,)
        The term's leading columns for its central curve, and for a constant with a first of 1.
    floor : float
        Keeps the shape of a flat curve finite.
    reach : float
        The largest norm of a training row's columns.
    """

    position: int
    origin: Floats
    level: Floats
    floor: float
    reach: float

    @classmethod
    def learn(cls, position: int, term: LinearTerm, columns: Floats) -> Aspects:
        origin, level = term.origin[:MOST_MODES], term.constant[:MOST_MODES]
        aspects = cls(position, origin, level / level[0], 0.0, 0.0)
        floor = 1e-3 * float(median(aspects._levelled(columns)[1][:, 0])) or 1e-3
        return cls(position, origin, aspects.level, floor, float(_norms(columns).max()) or 1.0)

    def _levelled(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the uncentred columns less the curve's level, and their norms."""
        whole = columns[:, : len(self.origin)] + self.origin
        whole -= whole[:, :1] * self.level
        return whole, np.hypot(_norms(whole), self.floor)[:, None]

    def of(self, columns: Floats) -> Floats:
        """Both aspects side by side, (n, 2k)."""
        levelled, size = self._levelled(columns)
        return np.hstack([columns[:, : len(self.origin)], levelled / size])

    def chain_rule(self, columns: Floats, slopes: Floats) -> Floats:
        """Convert each row's gradient in the aspects to its gradient in the leading columns."""
        (levelled, size), (direct, of_shape) = self._levelled(columns), np.hsplit(slopes, 2)
        shape = levelled / size
        of_shape = (of_shape - shape * np.vecdot(shape, of_shape)[:, None]) / size
        of_shape[:, 0] -= of_shape @ self.level
        return direct + of_shape


@dataclass(frozen=True)
class KernelTerm(Term):
    """A Matern kernel, with the columns ``matern(distances to the landmarks) @ root - mean``.

    Attributes
    ----------
    centre : (p,)
    axes : (p, r)
        From the centred aspects of all ``parts`` to the space in which distances are taken.
    landmarks : (M, r)
    root : (M, k)
    mean : (k,)
    reach : float
        The largest norm of a training row in that space.
    """

    kind = "kernel"

    parts: list[Aspects]
    centre: Floats
    axes: Floats
    landmarks: Floats
    root: Floats
    mean: Floats
    reach: float

    @property
    def label(self) -> str:
        return "(nonlinear part)"

    @property
    def parents(self) -> list[int]:
        return [part.position for part in self.parts]

    def block_columns(self, data: TermData, earlier: Sequence[Floats]) -> Floats:
        return self.columns(earlier)

    def block(self, columns: Floats) -> Block:
        return Block.exchangeable(columns)

    def features(self, linear: Sequence[Floats], rows: slice = slice(None)) -> Floats:
        """Map rows to the space of the landmarks. ``linear`` has the columns of every curve."""
        return (_aspects(self.parts, linear, rows) - self.centre) @ self.axes

    def columns(self, linear: Sequence[Floats]) -> Floats:
        result = np.empty((len(linear[self.parents[0]]), len(self.mean)))
        for start in range(0, len(result), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            squares = squared_distances(self.features(linear, rows), self.landmarks)
            result[rows] = matern(squares)[0] @ self.root - self.mean
        return result

    def remoteness(self, columns: Sequence[Floats]) -> Floats:
        ratios = [_norms(columns[part.position]) / part.reach for part in self.parts]
        ratios.append(_norms(self.features(columns)) / self.reach)
        return np.maximum(np.max(ratios, axis=0) - FADES_BEYOND, 0)

    def gradients(self, columns: Sequence[Floats], coef: Floats) -> dict[int, Floats]:
        features = self.features(columns)
        slopes = self._radial_slopes(features) * (self.root @ coef)
        in_features = slopes.sum(axis=1)[:, None] * features - slopes @ self.landmarks
        return self._chain_to_curves(columns, in_features @ self.axes.T)

    def mean_gradient_maps(self, columns: Sequence[Floats], share: Floats) -> dict[int, Floats]:
        features = self.features(columns)
        slopes = share[:, None] * self._radial_slopes(features)
        totals = {p.position: np.zeros((len(p.origin), len(self.landmarks))) for p in self.parts}
        # One feature at a time, so that no array has rows, landmarks and features at once.
        for axis, feature, marks in zip(self.axes.T, features.T, self.landmarks.T, strict=True):
            along_feature = slopes * (feature[:, None] - marks)
            directions = self._chain_to_curves(columns, np.tile(axis, (len(share), 1)))
            for j, direction in directions.items():
                totals[j] += direction.T @ along_feature
        return {j: total @ self.root for j, total in totals.items()}

    def _radial_slopes(self, features: Floats) -> Floats:
        """Times ``features - landmark``, the gradient of each row's correlation with a landmark."""
        return 2 * matern(squared_distances(features, self.landmarks))[1]

    def _chain_to_curves(self, columns: Sequence[Floats], in_aspects: Floats) -> dict[int, Floats]:
        """Apply the chain rule, from gradients in all aspects to those in each curve's columns."""
        edges = np.cumsum([2 * len(part.origin) for part in self.parts])[:-1]
        return {
            part.position: part.chain_rule(columns[part.position], own)
            for part, own in zip(self.parts, np.hsplit(in_aspects, edges), strict=True)
        }


def make_kernel(parts: list[Aspects], metric: Floats, linear: Sequence[Floats]) -> KernelTerm:
    """Place the landmarks among the training rows.

    The squared distance between two rows is that of their aspects, weighted by ``metric``.
    """
    aspects = _aspects(parts, linear, slice(None))
    centre = aspects.mean(axis=0)
    scaled = (aspects - centre) * np.sqrt(metric)
    strength, axes = principal_axes(scaled)
    seen = min(np.count_nonzero(strength >= 1e-12 * strength[0]), MOST_FEATURES)
    axes = np.sqrt(metric)[:, None] * axes[:, :seen]
    features = (aspects - centre) @ axes

    rng, seeds = np.random.default_rng(0), thin(len(features), MOST_LANDMARKS)
    nearest = squared_distances(features[seeds], features).argsort(axis=1)[:, : 1 + NEIGHBOURS]
    nearest[:, 1:] = rng.permuted(nearest[:, 1:], axis=1)
    blended = features[nearest[:, :BLENDED]]
    landmarks = np.einsum(
        "mk,mkr->mr", rng.dirichlet([8.0] * blended.shape[1], len(seeds)), blended
    )
    strength, vectors = np.linalg.eigh(matern(squared_distances(landmarks, landmarks))[0])
    usable = strength > 1e-12 * strength[-1]
    root = (vectors[:, usable] / np.sqrt(strength[usable]))[:, ::-1].copy()
    mean = matern(squared_distances(features, landmarks))[0].mean(axis=0) @ root
    return KernelTerm(
        parts, centre, axes, landmarks, root, mean, float(_norms(features).max()) or 1.0
    )


def _aspects(parts: list[Aspects], linear: Sequence[Floats], rows: slice) -> Floats:
    return np.hstack([part.of(linear[part.position][rows]) for part in parts])


def _norms(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))
