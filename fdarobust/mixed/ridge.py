"""Weighted least squares with a normal prior on each curve's coefficients.

Prior variances are relative to the error variance. The scalar columns have a flat prior.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from fdarobust._typing import Bools, Floats, Ints

# Just enough of a prior to give a finite answer for a level that no weighted row has.
SCALAR_RIDGE = 1e-10
CHUNK_CELLS = 2**18


@dataclass(frozen=True)
class Regression:
    """``y`` on ``scalars`` and ``blocks``, with an error precision for each row.

    The columns are put together a few rows at a time, so that a fit holds no copy of them.

    Attributes
    ----------
    rows : (n,)
        Where each row lies in the blocks.
    blanks : (n, blocks)
        The curves that count as zero.
    freedom : float
        The number of independent residuals that the error variance rests on.
    """

    y: Floats
    scalars: Floats
    blocks: list[Floats]
    rows: Ints
    blanks: Bools
    precision: Floats
    freedom: float

    @cached_property
    def width(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @cached_property
    def chunks(self) -> list[slice]:
        stride = max(CHUNK_CELLS // (self.width + 1), 4 * self.width)
        return [slice(start, start + stride) for start in range(0, len(self.y), stride)]

    def _gather(self, part: slice | Ints) -> Floats:
        rows, start = self.rows[part], 0
        data = np.empty((len(rows), self.width + 1))
        for block, blank in zip(self.blocks, self.blanks[part].T, strict=True):
            data[:, start : (end := start + block.shape[1])] = block[rows]
            data[blank, start:end], start = 0, end
        data[:, -1] = self.y[part]
        return data

    @cached_property
    def _whole(self) -> Floats:
        return self._gather(slice(None))

    def _data(self, part: slice | Ints) -> Floats:
        return self._whole[part] if len(self.chunks) == 1 else self._gather(part)

    @cached_property
    def scalar_root(self) -> Floats:
        """A root of the scalar coefficients' covariance, were there no curves."""
        prior = np.sqrt(SCALAR_RIDGE) * np.eye(self.scalars.shape[1])
        weighted = np.sqrt(self.precision)[:, None] * self.scalars
        if len(prior) == 1:
            return 1 / np.sqrt(weighted.T @ weighted + SCALAR_RIDGE)
        return np.linalg.inv(np.linalg.qr(np.vstack([weighted, prior]), mode="r"))

    @cached_property
    def scalar_scores(self) -> Floats:
        return self.scalars @ self.scalar_root

    @cached_property
    def on_scalars(self) -> Floats:
        weighted = self.scalar_scores.T * self.precision
        return np.sum([weighted[:, part] @ self._data(part) for part in self.chunks], axis=0)

    def adjusted(self, part: slice | Ints) -> Floats:
        """The columns and, last, the response, less what the scalars explain."""
        return self._data(part) - np.dot(self.scalar_scores[part], self.on_scalars)

    @cached_property
    def compressed(self) -> Floats:
        """As few rows as have the same weighted cross-products as `adjusted`."""
        root = np.sqrt(self.precision)[:, None]
        if len(used := np.flatnonzero(self.precision)) <= self.width + 1:
            return self.adjusted(used) * root[used]
        gram = np.zeros((self.width + 1, self.width + 1))
        for part in self.chunks:
            weighted = self.adjusted(part) * root[part]
            gram += weighted.T @ weighted
        gram.flat[:: len(gram) + 1] += 1e-13 * gram.diagonal() * len(gram) ** 0.5 + 1e-30
        return linalg.cholesky(gram, check_finite=False)

    def with_unweighted(self, rows: Ints, scalars: Floats) -> Regression:
        """The same fit, with ``rows`` once more to predict: unblanked, and with these scalars."""
        wider = Regression(
            np.append(self.y, self.y[rows]),
            np.vstack([self.scalars, scalars]),
            self.blocks,
            np.append(self.rows, self.rows[rows]),
            np.vstack([self.blanks, np.zeros_like(self.blanks[rows])]),
            np.append(self.precision, np.zeros(len(rows))),
            self.freedom,
        )
        for name in ("scalar_root", "on_scalars", "compressed"):
            vars(wider)[name] = getattr(self, name)
        return wider

    def scalar_coefficients(self, coef: Floats) -> Floats:
        return self.scalar_root @ (self.on_scalars @ np.append(-coef, 1))

    def resid(self, coef: Floats) -> Floats:
        return np.concatenate([self.adjusted(part) @ np.append(-coef, 1) for part in self.chunks])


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

    def held_out(self, multiples: Floats, subjects: Ints | None) -> tuple[Floats, Floats]:
        """Residuals and variances of the fit, per multiple and row, without that row's subject."""
        regression, shrunk = (
            self.regression,
            multiples[:, None] / (1 + multiples[:, None] * self.strength),
        )
        resid, variance = np.empty((2, len(multiples), len(regression.y)))
        to_scores = self.root[:, None] * self.axes
        for group in (
            regression.chunks if subjects is None else _by_size(subjects, regression.chunks[0].stop)
        ):
            rows = group if isinstance(group, slice) else group.ravel()
            adjusted, precision = regression.adjusted(rows), regression.precision[rows]
            scores, of_scalars = adjusted[:, :-1] @ to_scores, regression.scalar_scores[rows]
            errors = adjusted[:, -1] - (shrunk * self.moments) @ scores.T
            if isinstance(group, slice):
                spread = shrunk @ (scores**2).T + np.vecdot(of_scalars, of_scalars)
                left = np.maximum(1 - precision * spread, 1e-12)
                errors, spread = errors / left, spread / left
            else:
                spread = np.empty_like(errors)
                for k, weights in enumerate(np.sqrt(shrunk)):
                    factor = np.hstack([of_scalars, scores * weights]).reshape(*group.shape, -1)
                    errors[k], spread[k] = _leave_out(
                        factor, precision.reshape(group.shape), errors[k].reshape(group.shape)
                    )
            # An unweighted row may also point along directions that the fit has not seen.
            out = precision == 0
            unseen = adjusted[out, :-1] ** 2 @ self.root**2 - np.vecdot(scores[out], scores[out])
            spread[:, out] += multiples[:, None] * np.maximum(unseen, 0)
            resid[:, rows], variance[:, rows] = errors, spread
        return resid, variance


def _by_size(subjects: Ints, most_rows: int) -> Iterator[Ints]:
    """Row positions as (subjects, rows) matrices, each for one size of subject."""
    sizes = np.bincount(subjects)[subjects]
    order = np.lexsort((subjects, sizes))
    for size in np.unique(sizes):
        alike = order[sizes[order] == size].reshape(-1, size)
        yield from np.array_split(alike, min(len(alike), 1 + alike.size // most_rows))


def _leave_out(factor: Floats, precision: Floats, resid: Floats) -> tuple[Floats, Floats]:
    """Downdate each subject's fit, whose covariance is ``factor @ factor.T``."""
    if factor.shape[1] < factor.shape[2]:
        factor = np.swapaxes(np.linalg.qr(factor.swapaxes(1, 2), mode="r"), 1, 2)
    weighted = factor.swapaxes(1, 2) * precision[:, None, :]
    gain = factor @ np.linalg.inv((1 + 1e-12) * np.eye(factor.shape[2]) - weighted @ factor)
    shift = gain @ (weighted @ resid[:, :, None])
    return (resid + shift[:, :, 0]).ravel(), np.abs(np.vecdot(gain, factor)).ravel()
