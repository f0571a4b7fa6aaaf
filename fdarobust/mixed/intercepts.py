"""A random intercept for each subject, as a structure in the errors.

Its columns are never formed, so the cost does not grow with the number of subjects.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fdarobust._typing import Floats, Ints


@dataclass(frozen=True)
class Intercepts:
    """Rows with these precisions share an effect of ``ratio`` times a unit error's variance."""

    subjects: Ints
    precision: Floats
    ratio: float

    @cached_property
    def totals(self) -> Floats:
        """Each subject's precision."""
        return np.bincount(self.subjects, self.precision).astype(float)

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        shares = self.precision / np.maximum(self.totals, 1e-300)[self.subjects]
        return sparse.csr_array((shares, (self.subjects, np.arange(len(shares)))))

    @cached_property
    def reliability(self) -> Floats:
        """The share of a subject's mean residual that is put down to its effect."""
        return self.ratio * self.totals / (1 + self.ratio * self.totals)

    @property
    def log_determinant(self) -> float:
        return float(np.log1p(self.ratio * self.totals).sum())

    def effects(self, resid: Floats) -> Floats:
        """Each subject's posterior mean, for each column of ``resid``."""
        return ((self._averaging @ resid).T * self.reliability).T

    def shifts(self, columns: Floats) -> Floats:
        """What to take from each subject's rows to leave their errors independent."""
        return (self._averaging @ columns) * (1 - np.sqrt(1 - self.reliability))[:, None]

    def by_size(self, most_rows: int) -> Iterator[Ints]:
        """Row positions as (subjects, rows) matrices, each for one size of subject."""
        sizes = np.bincount(self.subjects)[self.subjects]
        order = np.lexsort((self.subjects, sizes))
        for size in np.unique(sizes):
            alike = order[sizes[order] == size].reshape(-1, size)
            yield from np.array_split(alike, min(len(alike), 1 + alike.size // most_rows))

    def leave_out(self, rows: Ints, factor: Floats, resid: Floats) -> tuple[Floats, Floats]:
        """Residuals and their excess variances, had each subject of ``rows`` not been fitted.

        The fit's covariance for a subject is ``factor @ factor.T``. ``resid`` may have a last
        axis for several responses.
        """
        if factor.shape[1] < factor.shape[2]:
            factor = np.linalg.cholesky(_with_jitter(factor @ factor.swapaxes(1, 2)))
        subjects, precision = self.subjects[rows[:, :1, None]], self.precision[rows][:, None, :]
        weighted = factor.swapaxes(1, 2) * precision
        shared = self.ratio * (1 - self.reliability[subjects])
        weighted -= shared * weighted.sum(axis=2, keepdims=True) * precision
        gain = factor @ np.linalg.inv((1 + 1e-12) * np.eye(factor.shape[2]) - weighted @ factor)
        shift = gain @ (weighted @ resid.reshape(*rows.shape, -1))
        held_out = (resid + shift.reshape(resid.shape)).reshape(rows.size, *resid.shape[2:])
        return held_out, np.abs(np.vecdot(gain, factor)).ravel() + self.ratio


def _with_jitter(covariances: Floats) -> Floats:
    """Add jitter to the diagonal, since visits with the same curve make a covariance singular."""
    diagonal = np.einsum("ijj->ij", covariances)
    diagonal *= 1 + 1e-13 * diagonal.shape[1]
    return covariances
