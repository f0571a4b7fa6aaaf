"""Which curves a kernel needs and how it measures them, by marginal likelihood on a few rows.

    covariance = sum_j a_j linear_j + b matern(sum_v g_v distance_v) + errors

A view v is one aspect of one curve, as it is or through its first or second derivative.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.terms.kernel import Aspects, matern

DERIVATIVE_CUTOFF = 35
# The logs of the sum of g and of b have normal priors about these, as do those of each a about
# its start.
USUAL_METRIC, USUAL_HEIGHT, PRIOR_SD = 0.2, 30.0, 4.0
EVALUATIONS, FURTHER_EVALUATIONS = 20, 8


def views(block: Block, aspects: Floats) -> Floats:
    """Six sets of weights on a curve's aspects, each of which gives a total variance of 1."""
    squares = block.frequencies[: aspects.shape[1] // 2] ** 2
    smooth = 1 + squares / DERIVATIVE_CUTOFF**2
    filters = [np.ones_like(squares), *((1 + squares) ** d / smooth ** (2 + d) for d in (1, 2))]
    weights = np.kron(np.eye(2), filters)
    return weights / np.maximum(weights @ aspects.var(axis=0), 1e-20)[:, None]


@dataclass(frozen=True)
class Metric:
    """The kernel's curves, weights on their aspects, and its variance; the linear terms' prior."""

    parts: list[Aspects]
    weights: Floats
    height: float
    linear: Prior


@dataclass(frozen=True)
class _Process:
    """``linear`` (J, n, n) and ``distances`` (V, n, n), whose curves are ``owner`` (V,)."""

    working: Working
    linear: Floats
    distances: Floats
    owner: Ints
    usual: Floats

    def only(self, keep: Bools) -> tuple[_Process, Bools]:
        """Keep some of the views. Also return which of the parameters stay."""
        stays = np.r_[np.ones(len(self.linear), dtype=bool), keep, True]
        parts = self.distances[keep], self.owner[keep], self.usual[stays]
        return _Process(self.working, self.linear, *parts), stays

    def deviance(self, logs: Floats) -> tuple[float, Floats]:
        """Return the deviance, with the parameters' prior, and its gradient in their logs."""
        working, count = self.working, len(self.linear)
        scales, n = np.exp(logs), len(working.weights)
        a, g, b = scales[:count], scales[count:-1], scales[-1]
        kernel, slope = matern(np.tensordot(g, self.distances, 1))
        covariance = np.tensordot(a, self.linear, 1) + b * kernel
        if (shared := working.intercepts) is not None:
            covariance += shared.ratio * (shared.subjects[:, None] == shared.subjects)
        covariance.flat[:: n + 1] += 1 / working.precision + 1e-13 * covariance.diagonal()
        root = dpotrf(covariance.T, lower=1, overwrite_a=1)[0]
        log_determinant = 2 * np.log(np.abs(root.diagonal())).sum()
        inverse = dpotri(root, lower=1, overwrite_c=1)[0]
        inverse += np.tril(inverse, -1).T

        null = working.regression(Prior({}))
        weighted_scalars = inverse @ null.scalars
        information = null.scalars.T @ weighted_scalars
        information += 1e-10 * information[0, 0] * np.eye(len(information))
        inverse -= weighted_scalars @ np.linalg.solve(information, weighted_scalars.T)
        dual = inverse @ null.responses
        misfit = max(float(np.vdot(dual, null.responses)), 1e-30)
        log_determinant += np.linalg.slogdet(information)[1]
        copies = working.likelihood.copies
        inverse -= dual @ (dual.T / (working.likelihood.variance(misfit) * copies))
        gradient = np.r_[
            np.tensordot(self.linear, inverse, 2),
            b * np.tensordot(self.distances, inverse * slope, 2),
            np.vdot(kernel, inverse),
        ]
        away = (logs - self.usual) / PRIOR_SD
        deviance = working.likelihood.deviance(misfit, log_determinant + away @ away)
        return float(deviance), copies * (scales * gradient + 2 * away / PRIOR_SD)

    def tuned(self, logs: Floats, evaluations: int) -> tuple[Floats, float]:
        """Minimise the deviance in a fixed number of steps, since more predict no better."""
        from scipy.optimize import minimize

        bounds = np.column_stack([self.usual - 16, self.usual + 12])
        options = {"maxfun": evaluations, "ftol": 1e-5}
        found = minimize(self.deviance, logs, jac=True, bounds=bounds, options=options)
        return found.x, float(found.fun)


def learn_metric(
    working: Working, linear: Prior, parts: list[Aspects], needed: dict[int, float]
) -> Metric:
    """A curve stays if it lowers the deviance by what is ``needed`` of it, or is the last one."""
    blocks, n = working.problem.blocks, len(working.weights)
    weights, distances = [], np.empty((len(parts), 6, n, n))
    for part, own in zip(parts, distances, strict=True):
        aspects = part.of(blocks[part.position].columns)
        aspects -= aspects.mean(axis=0)
        weights.append(views(blocks[part.position], aspects))
        for view, squares in zip(weights[-1], own, strict=True):
            scaled = aspects[:, view > 0] * np.sqrt(view[view > 0])
            gram = scaled @ scaled.T
            np.subtract(gram.diagonal()[:, None] + gram.diagonal(), 2 * gram, out=squares)
    roots = [blocks[j].columns[:, : len(v)] * v**0.5 for j, v in linear.variances.items()]
    owner = np.arange(len(parts)).repeat(6)
    start = np.r_[np.full(len(roots), 1 / 3), np.full(len(owner), USUAL_METRIC / len(owner))]
    process = _Process(
        working,
        np.array([root @ root.T for root in roots]),
        distances.reshape(-1, n, n),
        owner,
        np.log(np.r_[start, USUAL_HEIGHT]),
    )
    logs, deviance = process.tuned(process.usual, EVALUATIONS)

    share = np.bincount(owner, np.exp(logs[len(roots) : -1]))
    for k in np.argsort(share):
        if (process.owner == k).all():
            break
        smaller, stays = process.only(process.owner != k)
        allowed = deviance + needed[parts[k].position]
        trial = logs[stays], smaller.deviance(logs[stays])[0]
        if trial[1] > allowed:
            trial = smaller.tuned(logs[stays], FURTHER_EVALUATIONS)
        if trial[1] <= allowed:
            process, (logs, deviance) = smaller, trial
    if len(process.owner) < len(owner):
        logs = process.tuned(logs, FURTHER_EVALUATIONS)[0]
    scales, kept = np.exp(logs), np.unique(process.owner)
    g = scales[len(roots) : -1].reshape(-1, 6)
    return Metric(
        [parts[k] for k in kept],
        np.concatenate([own @ weights[k] for own, k in zip(g, kept, strict=True)]),
        float(scales[-1]),
        linear.scaled(scales[: len(roots)]),
    )
