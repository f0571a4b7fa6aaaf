"""A quick look at whether a linear fit's residuals still depend on the curves."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import median, thin
from fdarobust._typing import Floats
from fdarobust.mixed.average import Average
from fdarobust.mixed.metric import views
from fdarobust.mixed.posterior import Spectrum
from fdarobust.problem import Block
from fdarobust.terms.kernel import Aspects, matern, squared_distances
from fdarobust.terms.linear import LinearTerm

MOST_ROWS = 500
LANDMARKS = 40
FLIPS = 999


@dataclass(frozen=True)
class Curvature:
    """The evidence against a linear model.

    Attributes
    ----------
    scores : (curves,)
        Each curve's statistic, in standard deviations above its mean under linearity.
    pvalue : float
        Of the largest of them.
    error_ratio : float
        A rough forecast of a nonlinear fit's error over the linear one's.
    """

    scores: Floats
    pvalue: float
    error_ratio: float


def measure_curvature(
    found: Average, terms: Sequence[LinearTerm], curves: Sequence[int]
) -> Curvature:
    """A score test of a fixed kernel on each curve, calibrated by flipping residuals' signs.

    A subject's signs flip together, and the flips need no common variance.
    """
    working = found.working.on(found.working.some_rows(MOST_ROWS))
    problem, posterior = working.problem, working.posterior(found.prior)
    resid = posterior.whiten(posterior.regression.y[:, None], power=1)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (problem.clusters.max() + 1, 1 + FLIPS))
    signs[:, 0] = 1
    flipped, scores, best = resid * signs[problem.clusters], [], resid[:, :0]
    for j, views_used in itertools.product(curves, (1, 6)):
        features, kernel = fixed_kernel(j, terms[j], problem.blocks[j], views_used)
        # What the linear term could follow is no sign of a bend, selected or not.
        kernel = posterior.whiten(kernel, power=1)
        lines = np.linalg.qr(posterior.regression.contrasts(features @ leading_axes(features)))[0]
        kernel -= lines @ (lines.T @ kernel)
        statistics = np.sqrt(np.sum((kernel.T @ flipped) ** 2, axis=0))
        scores.append((statistics - statistics.mean()) / (statistics.std() + 1e-300))
        best = kernel if scores[-1][0] >= max(each[0] for each in scores) else best
    table = np.array(scores).reshape(len(scores), 1 + FLIPS)
    largest = table.max(axis=0, initial=-np.inf)
    spectrum = Spectrum(np.hstack([best, resid]), np.ones(best.shape[1]), working.likelihood)
    left = spectrum.misfit(spectrum.multiples)[spectrum.deviances.argmin()]
    ratio = np.sqrt(left / max(spectrum.total, 1e-30))
    return Curvature(
        table[:, 0].reshape(-1, 2).max(axis=1),
        float(np.mean(largest >= largest[0])),
        float(min(ratio, 1)),
    )


def fixed_kernel(
    j: int, term: LinearTerm, block: Block, views_used: int = 6
) -> tuple[Floats, Floats]:
    """One curve's features, and the columns of a kernel on them that no response has tuned.

    The first view is the curve as given, which suits rough curves best.
    """
    aspects = Aspects.learn(j, term, block.columns).of(block.columns)
    aspects -= aspects.mean(axis=0)
    features = aspects * np.sqrt(views(block, aspects)[:views_used].mean(axis=0))
    marks = thin(len(features), LANDMARKS)
    squares = squared_distances(features, features[marks])
    kernel = matern(squares / (4 * float(median(squares.ravel())) + 1e-12))[0]
    strength, axes = np.linalg.eigh(kernel[marks])
    return features, kernel @ (axes / np.sqrt(np.maximum(strength, 1e-10)))


def leading_axes(features: Floats) -> Floats:
    """Roughly the first principal axes, by one pass of subspace iteration."""
    count = min(len(features) // 8, LANDMARKS // 2, features.shape[1] // 2)
    given = features[:, : features.shape[1] // 2]
    start = np.random.default_rng(0).normal(size=(given.shape[1], count))
    axes = np.linalg.qr(given.T @ (given @ start))[0]
    return np.vstack([axes, np.zeros_like(axes)])
