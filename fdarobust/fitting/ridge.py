"""Weighted least squares with a normal prior on each curve's coefficients.

Prior variances are relative to the error variance. The scalar columns have a flat prior.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from fdarobust._typing import Floats, Ints

# Just enough of a prior to give a finite answer for a level that no weighted row has.
SCALAR_RIDGE = 1e-10


@dataclass(frozen=True)
class Regression:
    """``y`` on ``scalars`` and ``columns``, with an error precision for each row.

    ``freedom`` is the number of independent residuals that the error variance rests on.
    """

    y: Floats
    scalars: Floats
    columns: Floats
    precision: Floats
    freedom: float

    @cached_property
    def scalar_root(self) -> Floats:
        """A root of the scalar coefficients' covariance, were there no curves."""
        prior = np.sqrt(SCALAR_RIDGE) * np.eye(self.scalars.shape[1])
        weighted = np.sqrt(self.precision)[:, None] * self.scalars
        return np.linalg.inv(np.linalg.qr(np.vstack([weighted, prior]), mode="r"))

    @cached_property
    def scalar_scores(self) -> Floats:
        return self.scalars @ self.scalar_root

    @cached_property
    def on_scalars(self) -> Floats:
        weighted = self.scalar_scores.T * self.precision
        return np.column_stack([weighted @ self.columns, weighted @ self.y])

    @cached_property
    def adjusted(self) -> Floats:
        """The columns and, last, the response, less what the scalars explain."""
        adjusted = self.scalar_scores @ -self.on_scalars
        adjusted[:, :-1] += self.columns
        adjusted[:, -1] += self.y
        return adjusted

    @cached_property
    def compressed(self) -> Floats:
        """As few rows as have the same weighted cross-products as `adjusted`."""
        used = self.precision > 0
        weighted = self.adjusted[used]
        weighted *= np.sqrt(self.precision[used])[:, None]
        if len(weighted) <= weighted.shape[1]:
            return weighted
        gram = weighted.T @ weighted
        gram.flat[:: len(gram) + 1] += 1e-13 * np.diag(gram) + 1e-30
        return linalg.cholesky(gram, check_finite=False)

    def with_unweighted(self, y: Floats, scalars: Floats, columns: Floats) -> Regression:
        """The same fit, with further rows to predict."""
        return Regression(
            np.append(self.y, y),
            np.vstack([self.scalars, scalars]),
            np.vstack([self.columns, columns]),
            np.append(self.precision, np.zeros(len(y))),
            self.freedom,
        )

    def scalar_coefficients(self, coef: Floats) -> Floats:
        return self.scalar_root @ (self.on_scalars @ np.append(-coef, 1))


@dataclass(frozen=True)
class Covariance:
    """Of a fit's coefficients per unit error variance: the prior's, less what the data settled."""

    scalar_root: Floats
    on_scalars: Floats
    prior_root: Floats
    settled: Floats

    def _factors(self, scalars: Floats, columns: Floats) -> tuple[Floats, Floats, Floats]:
        of_scalars = scalars @ self.scalar_root
        of_prior = (columns - of_scalars @ self.on_scalars) * self.prior_root
        return of_scalars, of_prior, of_prior @ self.settled

    def variance(self, scalars: Floats, columns: Floats) -> Floats:
        """Of each row's combination of the coefficients."""
        of_scalars, of_prior, settled = (
            (x * x).sum(axis=1) for x in self._factors(scalars, columns)
        )
        return of_scalars + np.maximum(of_prior - settled, 0)

    def root_of(self, part: slice) -> Floats:
        """A root of the covariance of one curve's coefficients."""
        settled = self.settled[part]
        left, axes = np.linalg.eigh(np.eye(len(settled)) - settled @ settled.T)
        return self.prior_root[part, None] * axes * np.sqrt(np.maximum(left, 0))


class Posterior:
    """The fits for one prior shape and every multiple of it, from one eigendecomposition."""

    def __init__(self, regression: Regression, variances: Floats) -> None:
        self.regression, self.root = regression, np.sqrt(variances)
        scaled, y = regression.compressed[:, :-1] * self.root, regression.compressed[:, -1]
        wide = scaled.shape[1] > len(scaled)
        strength, axes = np.linalg.eigh(scaled @ scaled.T if wide else scaled.T @ scaled)
        seen = strength > max(1e-14 * strength.max(initial=0), 1e-12)
        self.strength, axes = strength[seen], axes[:, seen]
        self.axes = scaled.T @ axes / np.sqrt(self.strength) if wide else axes
        self.moments = (y @ scaled) @ self.axes
        self.total = float(y @ y)

    def _shrunk(self, multiple: float) -> Floats:
        return multiple / (1 + multiple * self.strength)

    def coef(self, multiple: float = 1.0) -> Floats:
        return self.root * (self.axes @ (self._shrunk(multiple) * self.moments))

    def freedom(self, multiple: float = 1.0) -> Floats:
        """Effective degrees of freedom of each column."""
        return self.axes**2 @ (self._shrunk(multiple) * self.strength)

    def misfit(self, multiple: float = 1.0) -> float:
        """The penalised sum of squares."""
        explained = self._shrunk(multiple) @ self.moments**2
        return float(max(self.total - explained, 1e-13 * self.total, 1e-30))

    def deviance(self, multiple: float = 1.0) -> float:
        """Minus twice the log marginal likelihood, up to a constant."""
        complexity = np.log1p(multiple * self.strength).sum()
        return float(self.regression.freedom * np.log(self.misfit(multiple)) + complexity)

    def covariance(self) -> Covariance:
        settled = self.axes * np.sqrt(self.strength / (1 + self.strength))
        regression = self.regression
        return Covariance(regression.scalar_root, regression.on_scalars[:, :-1], self.root, settled)

    @cached_property
    def _scores(self) -> Floats:
        return self.regression.adjusted[:, :-1] @ (self.root[:, None] * self.axes)

    @cached_property
    def _unseen(self) -> Floats:
        """Prior variance of each unweighted row along directions that the fit has not seen."""
        columns = self.regression.adjusted[:, :-1]
        total = np.einsum("ij,ij,j->i", columns, columns, self.root**2)
        seen = np.einsum("ij,ij->i", self._scores, self._scores)
        return np.maximum(total - seen, 0) * (self.regression.precision == 0)

    def held_out(self, multiples: Floats, subjects: Ints | None) -> tuple[Floats, Floats]:
        """Residuals and variances of the fit, per multiple and row, without that row's subject."""
        regression, scores = self.regression, self._scores
        shrunk = np.array([self._shrunk(multiple) for multiple in multiples])
        resid = regression.adjusted[:, -1] - (shrunk * self.moments) @ scores.T
        unseen = np.outer(multiples, self._unseen)
        if subjects is None:
            variance = shrunk @ (scores**2).T + (regression.scalar_scores**2).sum(axis=1)
            left = np.maximum(1 - regression.precision * variance, 1e-12)
            return resid / left, variance / left + unseen
        variance = np.empty_like(resid)
        for rows in _by_size(subjects):
            for k, weights in enumerate(np.sqrt(shrunk)):
                factor = np.concatenate(
                    [regression.scalar_scores[rows], scores[rows] * weights], axis=2
                )
                resid[k, rows], variance[k, rows] = _leave_out(
                    factor, regression.precision[rows], resid[k, rows]
                )
        return resid, variance + unseen


def _by_size(subjects: Ints) -> list[Ints]:
    """Row positions as one (subjects, rows) matrix for each size of subject."""
    sizes = np.bincount(subjects)[subjects]
    order = np.lexsort((subjects, sizes))
    return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]


def _leave_out(factor: Floats, precision: Floats, resid: Floats) -> tuple[Floats, Floats]:
    """Downdate each subject's fit, whose covariance is ``factor @ factor.T``."""
    if factor.shape[1] < factor.shape[2]:
        factor = np.swapaxes(np.linalg.qr(factor.swapaxes(1, 2), mode="r"), 1, 2)
    weighted = factor.swapaxes(1, 2) * precision[:, None, :]
    gain = factor @ np.linalg.inv((1 + 1e-12) * np.eye(factor.shape[2]) - weighted @ factor)
    shift = gain @ (weighted @ resid[:, :, None])
    return resid + shift[:, :, 0], np.abs((gain * factor).sum(axis=2))
