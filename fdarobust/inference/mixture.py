"""What the data leave open about the curves' coefficients, over priors of every shape and scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.fitting.problem import Block
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working

NEGLIGIBLE = 1e-4
# A shape's prior weight falls with this power of the variance that it leaves. Otherwise a rough
# shape that the data can neither use nor rule out would set the width of every band.
PARSIMONY = 2.0


class Steep(Shape):
    """For functions with no fine detail at all, which predictions have no need to tell apart."""

    def variances(self, block: Block) -> Floats:
        size = len(super().variances(block))
        shape = 1 / (1 + (block.frequencies[:size] / self.cutoff) ** 6)
        return shape / max(shape @ block.energy[:size], 1e-12)


STEEP = tuple(map(Steep, (1, 2, 4, 8, 16)))


@dataclass(frozen=True)
class Component:
    """One prior, with the probability of each of its multiples."""

    prior: Prior
    posterior: Posterior
    chances: Floats

    def _stacked(self, maps: Mapping[int, Floats]) -> Floats:
        """``maps`` as one matrix from the prior-scaled coefficients."""
        stacked = np.zeros((len(next(iter(maps.values()))), len(self.prior.stacked)))
        for j, part in zip(self.prior.terms, self.prior.groups.slices, strict=True):
            if j in maps:
                width = min(maps[j].shape[1], part.stop - part.start)
                stacked[:, part.start : part.start + width] = maps[j][:, :width]
        return stacked * self.posterior.root

    def second_moment(self, maps: Mapping[int, Floats], about: Floats, variance: float) -> Floats:
        """Of the sum of ``maps[j] @ coefficients[j]``, weighted by the chances."""
        posterior, stacked = self.posterior, self._stacked(maps)
        seen, gains = stacked @ posterior.axes, posterior.gains(posterior.multiples)
        unseen = stacked - seen @ posterior.axes.T
        apart = seen @ (gains * posterior.moments).T - about[:, None]
        within = (seen * (self.chances @ gains)) @ seen.T
        within += (self.chances @ posterior.multiples) * unseen @ unseen.T
        return variance * within + (apart * self.chances) @ apart.T

    def squares(self, j: int, about: Floats, variance: float) -> Floats:
        """The diagonal of `second_moment` for all of one block's own coefficients."""
        squares = self.chances.sum() * about**2
        if j in self.prior.terms:
            posterior, part = self.posterior, self.prior.groups.slices[self.prior.terms.index(j)]
            axes, root = posterior.axes[part], posterior.root[part]
            gains = posterior.gains(posterior.multiples)
            unseen = np.maximum(1 - np.vecdot(axes, axes), 0) * (self.chances @ posterior.multiples)
            apart = (
                root[:, None] * (axes @ (gains * posterior.moments).T) - about[: len(root), None]
            )
            within = root**2 * (axes**2 @ (self.chances @ gains) + unseen)
            squares[: len(root)] = variance * within + apart**2 @ self.chances
        return squares


def _spread(posterior: Posterior) -> float:
    """The total variance of the coefficients, averaged over the prior's multiples."""
    chances = special.softmax(-posterior.deviances / 2)
    squares, axes, multiples = posterior.root**2, posterior.axes, posterior.multiples
    unseen = squares @ np.maximum(1 - np.vecdot(axes, axes), 0) * multiples
    return float(chances @ (posterior.gains(multiples) @ (squares @ axes**2) + unseen)) + 1e-300


def weigh_priors(working: Working, priors: Sequence[Prior]) -> list[Component]:
    posteriors = [working.posterior(prior) for prior in priors]
    logs = [-each.deviances / 2 - PARSIMONY * np.log(_spread(each)) for each in posteriors]
    top = max(each.max() for each in logs)
    chances = [np.exp(each - top) for each in logs]
    total = sum(each.sum() for each in chances)
    return [
        Component(prior, posterior, each / total)
        for prior, posterior, each in zip(priors, posteriors, chances, strict=True)
        if each.sum() > NEGLIGIBLE * total
    ]


def second_moment(
    components: Sequence[Component], maps: Mapping[int, Floats], about: Floats, variance: float
) -> Floats:
    return np.sum([each.second_moment(maps, about, variance) for each in components], axis=0)
