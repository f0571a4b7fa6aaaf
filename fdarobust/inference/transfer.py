"""Updating a calibration from its misses on a few standards.

The misses are an offset, plus a change of the coefficients, plus noise. The change has the fit's
own posterior covariance, times an unknown factor. So it lies in the directions that the training
curves left open, which is where a second instrument differs. The slope may change as well.
The factor, the noise and the choice of a slope are averaged out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.posterior import Covariance

# Candidates for the variance that the change adds to a standard's miss, over that of the noise.
SIGNALS = np.geomspace(1, 1e3, 7)
# The prior odds that the slope changes too. A few standards must show that clearly.
SLOPE_ODDS = 0.1
# The first calibration's error counts as this many standards in the estimate of the noise.
PRIOR_FREEDOM = 2
# The chance that any sound standard is taken for a bad one, and the largest share of bad ones.
FALSE_ALARM, MOST_BAD = 0.05, 0.25


@dataclass(frozen=True)
class Update:
    """The correction of a row is ``offset + columns @ change + slope * effect``.

    Attributes
    ----------
    covariance : Covariance
        Of the corrected prediction. It includes the noise that the correction leaves.
    usual_variance : float
        The variance of a standard's held-out correction.
    held_out : (n,)
        Each standard's miss after a correction that the others gave.
    """

    offset: float
    change: Floats
    slope: float
    covariance: Covariance
    usual_variance: float
    held_out: Floats


@dataclass(frozen=True)
class Standards:
    """Of n standards. Misses and effects are in units of the first calibration's error.

    Attributes
    ----------
    columns : (n, w)
        Those that ``covariance`` covers.
    effects : (n,)
        The curves' part of each prediction.
    misses : (n,)
        The reference value less the prediction.
    is_paired : bool
        The reference is the first instrument's prediction, so the misses hold no error of the lab.
    """

    columns: Floats
    effects: Floats
    misses: Floats
    covariance: Covariance
    is_paired: bool

    def take(self, rows: Bools) -> Standards:
        parts = self.columns[rows], self.effects[rows], self.misses[rows]
        return Standards(*parts, self.covariance, self.is_paired)


def find_sound(standards: Standards, sound: Bools) -> Bools:
    """Of the ``sound`` standards, leave out one by one those that the others cannot predict."""
    sound = sound.copy()
    while (~sound).sum() + 1 <= MOST_BAD * len(sound):
        pvalues = _Mixture(standards.take(sound)).held_out()[1]
        if pvalues.min() > FALSE_ALARM / len(pvalues):
            break
        sound[np.flatnonzero(sound)[pvalues.argmin()]] = False
    return sound


def update(standards: Standards) -> Update:
    mixture, count = _Mixture(standards), len(standards.misses)
    weights = special.softmax(mixture.log_likelihoods)
    change = mixture.directions.T @ ((weights * mixture.factors) @ mixture.duals)
    slope = float((weights * mixture.slope_factors) @ mixture.duals @ mixture.effects)
    offset = np.mean(standards.misses - standards.columns @ change - slope * standards.effects)

    # One normal law stands for the mixture of Student laws, at about their 90% points.
    noises = mixture.squares / mixture.freedom
    noises *= (special.stdtrit(mixture.freedom, 0.95) / special.ndtri(0.95)) ** 2
    noise = float(weights @ noises)
    factor = max(float(weights @ (noises * mixture.factors)), 1.0)
    left = noise * (1 + 1 / count)
    left = left if standards.is_paired else max(left - 1, 1 / count)
    covariance = _updated_covariance(standards, mixture, factor, noise, left)
    variances = weights @ (noises[:, None] / mixture.precisions)
    usual = float(np.mean(variances)) - (0 if standards.is_paired else 1)
    return Update(float(offset), change, slope, covariance, max(usual, left), mixture.held_out()[0])


class _Mixture:
    """Gaussian processes for the misses, one for each factor, without and with a slope."""

    def __init__(self, standards: Standards) -> None:
        covariance, misses, count = standards.covariance, standards.misses, len(standards.misses)
        self.white = (standards.columns - standards.columns.mean(axis=0)) * covariance.prior_root
        self.open = self.white - self.white @ covariance.settled @ covariance.settled.T
        self.directions = self.open * covariance.prior_root
        self.kernel = self.open @ self.white.T
        self.effects = standards.effects - standards.effects.mean()

        signals, has_slope = np.tile(SIGNALS, 2), np.repeat([0, 1], len(SIGNALS))
        self.factors = signals / (np.trace(self.kernel) / count or np.inf)
        self.slope_factors = signals * has_slope / (np.mean(self.effects**2) or np.inf)
        # The offset is free, so only contrasts between the standards count.
        contrasts, of_slope = linalg.helmert(count), np.outer(self.effects, self.effects)
        duals, precisions, determinants = [], [], []
        for factor, slope_factor in zip(self.factors, self.slope_factors, strict=True):
            total = np.eye(count) + factor * self.kernel + slope_factor * of_slope
            root = np.linalg.cholesky(contrasts @ total @ contrasts.T)
            half = linalg.solve_triangular(root, contrasts, lower=True)
            duals.append(half @ misses @ half)
            precisions.append((half**2).sum(axis=0))
            determinants.append(2 * np.log(root.diagonal()).sum())
        self.duals, self.precisions = np.array(duals), np.array(precisions)
        self.penalties = np.array(determinants) - 2 * np.log(SLOPE_ODDS) * has_slope
        self.freedom = count - 1 + PRIOR_FREEDOM
        self.squares = np.maximum(self.duals @ (misses - misses.mean()), 0) + PRIOR_FREEDOM
        self.log_likelihoods = -(self.penalties + self.freedom * np.log(self.squares)) / 2

    def held_out(self) -> tuple[Floats, Floats]:
        """Each standard's miss and its p-value, under the mixture that the others give."""
        misses, own = self.duals / self.precisions, self.duals**2 / self.precisions
        squares, freedom = np.maximum(self.squares[:, None] - own, PRIOR_FREEDOM), self.freedom - 1
        deviances = self.penalties[:, None] + np.log(self.precisions) + freedom * np.log(squares)
        weights = special.softmax(-deviances / 2, axis=0)
        tails = 2 * special.stdtr(freedom, -np.sqrt(own / squares * freedom))
        return (weights * misses).sum(axis=0), (weights * tails).sum(axis=0)


def _updated_covariance(
    standards: Standards, mixture: _Mixture, factor: float, noise: float, left: float
) -> Covariance:
    """``factor`` times the old one, given the standards, about their mean, and plus ``left``."""
    old = standards.covariance
    strength, vectors = np.linalg.eigh(mixture.kernel)
    settled = mixture.open.T @ vectors / np.sqrt(np.maximum(strength, 0) + noise / factor)
    of_scalars = old.scalar_root @ old.scalar_root.T
    of_scalars[0, 0] += left
    strength, vectors = np.linalg.eigh(of_scalars)
    root = vectors * np.sqrt(np.maximum(strength, 0))
    # The intercept's column is 1, so through it the standards' mean comes off the columns.
    on_scalars = np.outer(np.linalg.pinv(root)[:, 0], standards.columns.mean(axis=0))
    prior_root = np.sqrt(factor) * old.prior_root
    return Covariance(root, on_scalars, prior_root, np.hstack([old.settled, settled]))
