"""The data of a weighted regression, with its unpenalised columns projected out."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf

from fdarobust._typing import Floats, Ints
from fdarobust.mixed.intercepts import Intercepts
from fdarobust.tuning import TUNING

# The scalars' prior precision: just enough for a finite answer at a level that no weighted row
# has.
SCALAR_RIDGE = 1e-10
CHUNK_CELLS = 2**18


@dataclass(frozen=True)
class Likelihood:
    """How a penalised sum of squares becomes a deviance.

    The error variance is estimated from ``freedom`` independent residuals, or is known to be 1.
    Each distinct row counts ``copies`` times on average. Copies sharpen the likelihood, but do not
    move its peak: their agreement would otherwise pass for proof that there are no errors.
    Several response ``columns`` with one prior and one error variance count as copies too.
    """

    freedom: float
    known_scale: bool = False
    copies: float = 1.0
    columns: int = 1

    def variance(self, misfit: float) -> float:
        return 1.0 if self.known_scale else misfit / self.freedom

    def deviance(self, misfit: Floats | float, log_determinant: Floats | float) -> Floats:
        """Minus twice the restricted log marginal likelihood, up to a constant."""
        fit = misfit if self.known_scale else self.freedom * np.log(misfit)
        return np.add(fit, self.copies * log_determinant)


@dataclass(frozen=True)
class Regression:
    """``y`` on ``scalars`` and ``blocks``, with an error precision for each row.

    The columns are put together a few rows at a time, so that a fit holds no copy of them.
    ``y`` may be (n, K) where only the marginal likelihood is needed.
    """

    y: Floats
    scalars: Floats
    blocks: list[Floats]
    precision: Floats
    likelihood: Likelihood
    intercepts: Intercepts | None = None

    @cached_property
    def width(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @cached_property
    def chunks(self) -> list[slice]:
        stride = max(CHUNK_CELLS // (self.width + 1), 4 * self.width)
        return [slice(start, start + stride) for start in range(0, len(self.y), stride)]

    @property
    def _is_small(self) -> bool:
        return len(self.y) * self.width <= CHUNK_CELLS

    @property
    def responses(self) -> Floats:
        """``y`` as a matrix."""
        return self.y.reshape(len(self.y), -1)

    @cached_property
    def _parts(self) -> list[Floats]:
        return [*self.blocks, self.responses]

    @cached_property
    def scalar_root(self) -> Floats:
        """A root of the scalar coefficients' covariance, were there no blocks."""
        weighted = self.whiten(self.scalars)
        if weighted.shape[1] == 1:
            return 1 / np.sqrt(weighted.T @ weighted + SCALAR_RIDGE)
        ridge = np.full(weighted.shape[1], SCALAR_RIDGE)
        ridge[1:] = TUNING.separation_ridge if self.likelihood.known_scale else SCALAR_RIDGE
        return np.linalg.inv(np.linalg.qr(np.vstack([weighted, np.diag(ridge**0.5)]), mode="r"))

    @cached_property
    def scalar_scores(self) -> Floats:
        return self.scalars @ self.scalar_root

    @cached_property
    def _scalar_duals(self) -> Floats:
        """The scores times the errors' precision matrix, transposed."""
        scores = self.scalar_scores
        if (shared := self.intercepts) is not None:
            scores = scores - shared.effects(scores)[shared.subjects]
        return scores.T * self.precision

    @cached_property
    def on_scalars(self) -> Floats:
        return np.concatenate([self._scalar_duals @ part for part in self._parts], axis=1)

    @cached_property
    def log_determinant(self) -> float:
        """The part of the deviance that depends on the errors' structure alone."""
        shared = 0.0 if self.intercepts is None else self.intercepts.log_determinant
        return float(shared - 2 * np.log(np.abs(self.scalar_root.diagonal())).sum())

    def _adjusted(self, rows: slice | Ints) -> Floats:
        scores = self.scalar_scores[rows]
        data, start = np.dot(scores, -self.on_scalars), 0
        for part in self._parts:
            stop = start + part.shape[1]
            data[:, start:stop] += part[rows]
            start = stop
        return data

    @cached_property
    def _whole(self) -> Floats:
        return self._adjusted(slice(None))

    def adjusted(self, rows: slice | Ints) -> Floats:
        """The columns and, last, the response, less what the scalars explain."""
        return self._whole[rows] if self._is_small else self._adjusted(rows)

    def whiten(self, columns: Floats) -> Floats:
        """Columns (n, k) on the scale where the errors are independent, with one variance."""
        if (shared := self.intercepts) is not None:
            columns = columns - shared.shifts(columns)[shared.subjects]
        return columns * np.sqrt(self.precision)[:, None]

    def contrasts(self, columns: Floats) -> Floats:
        """Any columns (n, k), less what the scalars explain, and whitened."""
        return self.whiten(columns - np.dot(self.scalar_scores, self._scalar_duals @ columns))

    @cached_property
    def _shifts(self) -> Floats:
        assert self.intercepts is not None
        shifts = np.hstack([self.intercepts.shifts(part) for part in self._parts])
        return shifts - self.intercepts.shifts(self.scalar_scores) @ self.on_scalars

    def white(self, rows: slice | Ints) -> Floats:
        """`contrasts` of these rows of the regression's own columns and response."""
        data = self.adjusted(rows).copy() if self._is_small else self._adjusted(rows)
        if self.intercepts is not None:
            data -= self._shifts[self.intercepts.subjects[rows]]
        data *= np.sqrt(self.precision[rows])[:, None]
        return data

    @property
    def compressed(self) -> Floats:
        """As few rows as have the same cross-products as `white`. Large ones are made afresh."""
        if self._is_wide and not self._is_small:
            return self.white(np.flatnonzero(self.precision))
        return self._compressed

    @cached_property
    def _is_wide(self) -> bool:
        return bool(np.count_nonzero(self.precision) <= 1.3 * (self.width + 1))

    @cached_property
    def _compressed(self) -> Floats:
        if self._is_wide:
            return self.white(np.flatnonzero(self.precision))
        gram = np.zeros((self.width + self.likelihood.columns,) * 2)
        for part in map(self.white, self.chunks):
            gram += part.T @ part
        return compress(gram)

    def scalar_coefficients(self, coef: Floats) -> Floats:
        return self.scalar_root @ (self.on_scalars @ np.append(-coef, 1))

    def resid(self, coef: Floats) -> Floats:
        """Return the residuals from the population's mean, without the subjects' effects."""
        contrast = np.append(-coef, 1)
        return np.concatenate([self.adjusted(part) @ contrast for part in self.chunks])


def compress(gram: Floats) -> Floats:
    """A square root of a Gram matrix, which is overwritten."""
    gram.flat[:: len(gram) + 1] += 1e-14 * gram.diagonal() * len(gram) + 1e-30
    return dpotrf(gram.T, lower=1, overwrite_a=1)[0].T
