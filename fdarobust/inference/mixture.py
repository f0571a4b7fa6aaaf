"""The posterior of the curves' coefficients, as a mixture over priors of every shape and scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats, Ints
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
        if block.prior is not None:  # such as a smooth, which has a shape of its own
            return super().variances(block)
        size = len(super().variances(block))
        shape = 1 / (1 + (block.frequencies[:size] / self.cutoff) ** 6)
        shape[: block.n_free] = 0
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
        self, j: int, estimate: Floats, free: Ints, through: Mapping[int, Floats], variance: float
    ) -> Errors:
        """Return the errors of an ``estimate`` of block ``j``, weighted by the probabilities.

        ``free`` has the positions of its leading coefficients among the unpenalised ones.
        ``through`` has matrices by which other blocks' coefficients add to the leading ones.
        """
        posterior, regression = self.posterior, self.posterior.regression
        parts = dict(zip(self.prior.terms, self.prior.groups.slices, strict=True))
        own = parts.get(j, slice(0, 0))

        def padded(leading: Floats) -> Floats:
            return np.pad(leading, [(0, len(estimate) - len(leading)), (0, 0)])

        # The block's coefficients are its own under the prior, plus `indirect` times everyone's.
        # An unpenalised one is what the response leaves after the penalised effects.
        of_free = regression.scalar_root[free]
        indirect = np.zeros((max([len(free), *map(len, through.values())]), len(posterior.root)))
        indirect[: len(free)] = -of_free @ regression.on_scalars[:, :-1]
        for k in through.keys() & parts.keys():
            indirect[: len(through[k]), parts[k]] += through[k][:, : len(self.prior.variances[k])]
        indirect *= posterior.root
        root = posterior.root[own, None]
        seen = padded(root * posterior.axes[own]) + padded(indirect @ posterior.axes)
        # The prior covariance is diagonal except along the few directions that `indirect` uses.
        directions = np.linalg.qr(indirect.T)[0]
        alone = padded(root * directions[own])
        together = alone + padded(indirect @ directions)

        multiples, gains = posterior.multiples, posterior.gains(posterior.multiples)
        scale = np.sqrt(variance * self.probabilities @ multiples)
        settled = variance * (self.probabilities * multiples) @ (gains * posterior.strength)
        means = seen @ (gains * posterior.moments).T
        means += padded(of_free @ regression.on_scalars[:, -1:])
        noise = np.sqrt(variance * self.probabilities.sum()) * padded(of_free)
        return Errors(
            shifts=(means - estimate[:, None]) * np.sqrt(self.probabilities),
            diagonal=padded(scale * root)[:, 0] ** 2,
            added=np.hstack([scale * together, noise]),
            removed=np.hstack([scale * alone, seen * np.sqrt(settled)]),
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


def _total_variance(posterior: Posterior, n_scalars: int) -> float:
    """The total variance of the blocks' coefficients, averaged over the prior's multiples."""
    probabilities = special.softmax(_log_posterior(posterior))
    squares, axes, multiples = posterior.root**2, posterior.axes, posterior.multiples
    unseen = squares @ np.maximum(1 - np.vecdot(axes, axes), 0) * multiples
    seen = posterior.gains(multiples) @ (squares @ axes**2)
    of_free = np.sum(posterior.regression.scalar_root[n_scalars:] ** 2)
    return float(probabilities @ (seen + unseen) + of_free) + 1e-300


def weigh_priors(working: Working, priors: Sequence[Prior], parsimony: float) -> list[Component]:
    """Return the priors that are not negligible, each with its posterior probability.

    A shape's prior weight falls with the variance that it leaves, to the power ``parsimony``.

    Otherwise a rough shape that the data can neither use nor rule out would decide every width.
    """
    priors = [_with_least_signal(working, prior) for prior in priors]
    posteriors = [working.posterior(prior) for prior in priors]
    n_scalars = working.problem.scalars.shape[1]
    logs = [
        _log_posterior(each) - parsimony * np.log(_total_variance(each, n_scalars))
        for each in posteriors
    ]
    top = max(each.max() for each in logs)
    probabilities = [np.exp(each - top) for each in logs]
    total = sum(each.sum() for each in probabilities)
    return [
        Component(prior, posterior, each / total)
        for prior, posterior, each in zip(priors, posteriors, probabilities, strict=True)
        if each.sum() > NEGLIGIBLE * total
    ]
