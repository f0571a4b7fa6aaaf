"""The posterior of the curves' coefficients, as a mixture over priors of every shape and scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior, Shape
from fdarobust.mixed.working import Working
from fdarobust.problem import Block

NEGLIGIBLE = 1e-4
# The least prior variance, over the sampling variance, of a block's best-measured direction.
# A weak effect must not be taken for a certainty that there is none.
LEAST_SIGNAL = 10.0


class Steep(Shape):
    """For functions with no fine detail at all, which predictions have no need to tell apart."""

    def variances(self, block: Block) -> Floats:
        size = len(super().variances(block))
        shape = 1 / (1 + (block.frequencies[:size] / self.cutoff) ** 6)
        return shape / max(shape @ block.energy[:size], 1e-12)


STEEP = tuple(map(Steep, (1, 2, 4, 8, 16)))


@dataclass(frozen=True)
class Errors:
    """Errors with the covariance ``diag(diagonal) + added @ added.T - removed @ removed.T``.

    The errors ``shifts``, of the estimate from each multiple's mean, come on top.
    """

    shifts: Floats
    diagonal: Floats
    added: Floats
    removed: Floats

    def covariance(self, size: int) -> Floats:
        """Return the covariance of the first ``size`` coefficients."""
        added, removed = self.added[:size], self.removed[:size]
        return np.diag(self.diagonal[:size]) + added @ added.T - removed @ removed.T

    @property
    def variances(self) -> Floats:
        return (
            self.diagonal
            + np.vecdot(self.added, self.added)
            - np.vecdot(self.removed, self.removed)
        )


@dataclass(frozen=True)
class Component:
    """One prior, with the probability of each of its multiples."""

    prior: Prior
    posterior: Posterior
    probabilities: Floats

    def errors(
        self, j: int, estimate: Floats, through: Mapping[int, Floats], variance: float
    ) -> Errors:
        """Return the errors of an ``estimate`` of block ``j``, weighted by the probabilities.

        ``through`` has matrices by which other blocks' coefficients add to the leading ones.
        """
        posterior, count = self.posterior, len(estimate)
        seen, diagonal = np.zeros((count, len(posterior.strength))), np.zeros(count)
        added: list[Floats] = [np.zeros((count, 0))]
        for k, part in zip(self.prior.terms, self.prior.groups.slices, strict=True):
            root, axes = posterior.root[part], posterior.axes[part]
            if k == j:
                seen[: len(root)] += root[:, None] * axes
                diagonal[: len(root)] = root**2
            elif k in through:
                matrix = through[k][:, : len(root)] * root
                added.append(np.pad(matrix, [(0, count - len(matrix)), (0, 0)]))
                seen += added[-1] @ axes
        multiples, gains = posterior.multiples, posterior.gains(posterior.multiples)
        scale = variance * float(self.probabilities @ multiples)
        settled = variance * (self.probabilities * multiples) @ (gains * posterior.strength)
        shifts = (seen @ (gains * posterior.moments).T - estimate[:, None]) * np.sqrt(
            self.probabilities
        )
        return Errors(
            shifts, scale * diagonal, np.sqrt(scale) * np.hstack(added), seen * np.sqrt(settled)
        )


def _log_posterior(posterior: Posterior) -> Floats:
    """Return the log probability of each multiple of the prior, up to a constant."""
    signals = posterior.multiples * posterior.strength.max(initial=1e-300) / LEAST_SIGNAL
    return 2 * np.log(signals.clip(1e-30, 1)) - posterior.deviances / 2


def _with_least_signal(working: Working, prior: Prior) -> Prior:
    """Raise the prior of any block that the fit has all but removed to `LEAST_SIGNAL`."""
    if len(prior.terms) < 2:
        return prior
    posterior = working.posterior(prior)
    columns = posterior.regression.compressed[:, :-1]
    signals = np.einsum("ij,ij->j", columns, columns) * prior.stacked
    signals *= posterior.multiples[posterior.deviances.argmin()]
    best = np.array([signals[part].max() for part in prior.groups.slices])
    return prior.scaled(np.maximum(LEAST_SIGNAL / np.where(best > 1e-200, best, np.inf), 1))


def _total_variance(posterior: Posterior) -> float:
    """The total variance of the coefficients, averaged over the prior's multiples."""
    probabilities = special.softmax(_log_posterior(posterior))
    squares, axes, multiples = posterior.root**2, posterior.axes, posterior.multiples
    unseen = squares @ np.maximum(1 - np.vecdot(axes, axes), 0) * multiples
    return (
        float(probabilities @ (posterior.gains(multiples) @ (squares @ axes**2) + unseen)) + 1e-300
    )


def weigh_priors(working: Working, priors: Sequence[Prior], parsimony: float) -> list[Component]:
    """Return the priors that are not negligible, each with its posterior probability.

    A shape's prior weight falls with the variance that it leaves, to the power ``parsimony``.

    Otherwise a rough shape that the data can neither use nor rule out would decide every width.
    """
    priors = [_with_least_signal(working, prior) for prior in priors]
    posteriors = [working.posterior(prior) for prior in priors]
    logs = [_log_posterior(each) - parsimony * np.log(_total_variance(each)) for each in posteriors]
    top = max(each.max() for each in logs)
    probabilities = [np.exp(each - top) for each in logs]
    total = sum(each.sum() for each in probabilities)
    return [
        Component(prior, posterior, each / total)
        for prior, posterior, each in zip(priors, posteriors, probabilities, strict=True)
        if each.sum() > NEGLIGIBLE * total
    ]
