"""Priors on the blocks: a shape that says how smooth, and a scale that says how large."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Floats
from fdarobust.mixed.window import Window
from fdarobust.problem import Block
from fdarobust.solver import Groups
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class Shape:
    """Variance by frequency: level up to ``cutoff`` half-waves or, with ``slope``, rising to it.

    The second kind is the first for a derivative of the curve, and suits curves with a baseline.
    """

    cutoff: float
    slope: int = 0

    def variances(self, block: Block) -> Floats:
        """Of the block's leading coefficients, such that a typical row's effect has variance 1."""
        if (known := block.shapes.get(self)) is not None:
            return known
        if block.prior is None:
            within_reach = block.frequencies.searchsorted(TUNING.reach * self.cutoff)
            size = max(TUNING.fewest_modes, within_reach)
            squares = block.frequencies[:size] ** 2
            shape = (1 + squares) ** self.slope / (1 + squares / self.cutoff**2) ** (2 + self.slope)
        else:
            shape = block.prior
        shape = shape * (np.arange(len(shape)) >= block.n_free)  # free columns need no prior
        shape = shape / max(shape @ block.energy[: len(shape)], 1e-12 * shape.max())
        return block.shapes.setdefault(self, shape)


SHAPES = tuple(Shape(*each) for each in TUNING.shapes)
LEVEL = tuple(shape for shape in SHAPES if not shape.slope)
SLOPED = tuple(shape for shape in SHAPES if shape.slope)


def ladder(blocks: Iterable[Block], shapes: tuple[Shape, ...] = LEVEL) -> list[Shape]:
    """Those of ``shapes`` that these blocks are fine enough to tell apart."""
    finest = max((block.frequencies[-1] for block in blocks), default=0)
    return [shape for shape in shapes if np.isinf(shape.cutoff) or 2 * shape.cutoff < finest]


@dataclass(frozen=True)
class Prior:
    """Variances of the leading coefficients of some blocks, by position. The rest are zero.

    A ``window`` multiplies the function of each block of cosines. Only the final average has such
    priors; the methods below that make a new prior return an even one.
    """

    variances: Mapping[int, Floats]
    window: Window | None = None

    @classmethod
    def shared(cls, blocks: list[Block], terms: Iterable[int], shape: Shape) -> Prior:
        """One shape and one scale for all of ``terms``."""
        return cls({int(j): shape.variances(blocks[j]) for j in sorted(terms)})

    @property
    def terms(self) -> list[int]:
        return list(self.variances)

    @cached_property
    def stacked(self) -> Floats:
        return np.concatenate([np.zeros(0), *self.variances.values()])

    @cached_property
    def groups(self) -> Groups:
        return Groups(np.array([len(each) for each in self.variances.values()], dtype=int))

    def split(self, stacked: Floats) -> dict[int, Floats]:
        return {
            j: stacked[part] for j, part in zip(self.variances, self.groups.slices, strict=True)
        }

    def scaled(self, factors: Floats | float) -> Prior:
        """With each block's variances multiplied."""
        pairs = zip(self.variances.items(), factors * np.ones(len(self.variances)), strict=True)
        return Prior({j: each * factor for (j, each), factor in pairs})

    def reshaped(self, blocks: list[Block], shape: Shape) -> Prior:
        """Another shape, with the blocks' effects in the same proportions."""
        if len(self.variances) == 1:
            return Prior.shared(blocks, self.terms, shape)
        sizes = np.array([v @ blocks[j].energy[: len(v)] for j, v in self.variances.items()])
        return Prior.shared(blocks, self.terms, shape).scaled(
            (sizes + 1e-300) / (sizes.max() + 1e-300)
        )

    def joined(self, other: Prior) -> Prior:
        """With the blocks of ``other``, whose variances win."""
        return Prior(dict(sorted({**self.variances, **other.variances}.items())))

    def without(self, terms: Iterable[int]) -> Prior:
        leaving = set(terms)
        return Prior({j: each for j, each in self.variances.items() if j not in leaving})
