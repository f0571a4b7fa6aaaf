"""The fit of a regression under a normal prior on its blocks, and every multiple of that prior.

Prior variances are relative to the error variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.mixed.regression import CHUNK_CELLS, Likelihood, Regression
from fdarobust.mixed.window import Window
from fdarobust.tuning import TUNING

# The prior variance of the strongest direction over its sampling variance: from nothing to
# the most that rounding allows. The deviance can have two minima in it, so all are tried.
SIGNALS = np.geomspace(1e-3, 1e11, 29)
ONE = np.ones(1)


def smaller_gram(columns: Floats, root: Floats) -> Floats:
    """The smaller Gram matrix of ``columns * root``, which is never formed whole if it is wide."""
    if len(root) <= len(columns):
        scaled = columns * root
        return scaled.T @ scaled
    return row_gram(columns, root)


def row_gram(columns: Floats, root: Floats) -> Floats:
    gram, stride = np.zeros((len(columns),) * 2), max(CHUNK_CELLS // len(columns), 1000)
    for start in range(0, len(root), stride):
        scaled = columns[:, start : start + stride] * root[start : start + stride]
        gram += scaled @ scaled.T
    return gram


class Spectrum:
    """Whitened columns times ``root``, and the response that ends ``data``, on principal axes.

    Of several responses, ``moments`` has the root of their sum of squares along each axis. That
    gives their joint deviance, but no coefficients.
    """

    def __init__(self, data: Floats, root: Floats, likelihood: Likelihood) -> None:
        self.root, self.likelihood = root, likelihood
        columns, y = data[:, : len(root)], data[:, -likelihood.columns :].T
        self._data, self._is_wide = data, len(root) > len(data)
        strength, axes = np.linalg.eigh(smaller_gram(columns, root))
        first = strength.searchsorted(max(1e-14 * strength.max(initial=0), 1e-24))
        self.strength, self._vectors = strength[first:], axes[:, first:]
        if self._is_wide:
            moments = (y @ self._vectors) * np.sqrt(self.strength)
        else:
            moments = (y @ columns * root) @ self._vectors
        self.moments = moments[0] if len(y) == 1 else np.linalg.norm(moments, axis=0)
        self.total = float(np.vdot(y, y))

    @property
    def _columns(self) -> Floats:
        return self._data[:, : len(self.root)]

    @cached_property
    def axes(self) -> Floats:
        """Orthonormal directions among the prior-scaled coefficients."""
        if not self._is_wide:
            return self._vectors
        return self.root[:, None] * (self._columns.T @ (self._vectors / np.sqrt(self.strength)))

    @cached_property
    def multiples(self) -> Floats:
        """The multiples of the prior that leave the errors some degrees of freedom."""
        if not len(self.strength):
            return ONE
        multiples = SIGNALS / self.strength[-1]
        freedom = self.gains(multiples) @ self.strength
        most_freedom = TUNING.most_freedom * self.likelihood.freedom / self.likelihood.copies
        return multiples[: max(1, freedom.searchsorted(most_freedom))]

    @cached_property
    def deviances(self) -> Floats:
        return self.deviance(self.multiples)

    @property
    def likeliest(self) -> float:
        """The multiple of least deviance."""
        return float(self.multiples[self.deviances.argmin()])

    def gains(self, multiples: Floats) -> Floats:
        """The posterior variance along each axis (columns) at each multiple (rows)."""
        return multiples[:, None] / (1 + multiples[:, None] * self.strength)

    def misfit(self, multiples: Floats = ONE) -> Floats:
        """The penalised sum of squares."""
        left = self.total - self.gains(multiples) @ self.moments**2
        return np.maximum(left, max(1e-13 * self.total, 1e-30))

    def deviance(self, multiples: Floats = ONE) -> Floats:
        complexity = np.log1p(multiples[:, None] * self.strength).sum(axis=1)
        return self.likelihood.deviance(self.misfit(multiples), complexity)

    def coef(self, gain: Floats | None = None) -> Floats:
        """Return the posterior mean at a row of `gains` or a mix; by default at the prior."""
        gain = self.gains(ONE)[0] if gain is None else gain
        if not self._is_wide:
            return self.root * (self._vectors @ (gain * self.moments))
        dual = self._vectors @ (gain * self.moments / np.sqrt(self.strength))
        return self.root**2 * (dual @ self._columns)

    def freedom(self, gain: Floats | None = None) -> Floats:
        """Effective degrees of freedom of each column."""
        return self.axes**2 @ ((self.gains(ONE)[0] if gain is None else gain) * self.strength)


@dataclass(frozen=True)
class Covariance:
    """The coefficients' posterior covariance, as the prior's less a part of low rank.

    It is relative to the errors' variance.
    """

    scalar_root: Floats
    on_scalars: Floats
    prior_root: Floats
    settled: Floats

    def variance(self, scalars: Floats, columns: Floats) -> Floats:
        """Return the variance of each row's linear predictor."""
        of_scalars = scalars @ self.scalar_root
        of_prior = (columns - of_scalars @ self.on_scalars) * self.prior_root
        first, second, third = (
            np.vecdot(each, each) for each in (of_scalars, of_prior, of_prior @ self.settled)
        )
        return first + np.maximum(second - third, 0)


class Posterior(Spectrum):
    """A `Spectrum` with its regression, from which it gives results for single rows."""

    def __init__(self, regression: Regression, variances: Floats) -> None:
        self.regression = regression
        super().__init__(self._compressed(), np.sqrt(variances), regression.likelihood)
        del self._data  # an average has many posteriors, and each would hold a copy of the curves

    @property
    def _columns(self) -> Floats:
        return self._compressed()[:, : len(self.root)]

    def _compressed(self) -> Floats:
        return self.regression.compressed

    def _adjusted(self, rows: slice | Ints) -> Floats:
        return self.regression.adjusted(rows)

    def covariance(self) -> Covariance:
        settled = self.axes * np.sqrt(self.strength / (1 + self.strength))
        regression = self.regression
        return Covariance(regression.scalar_root, regression.on_scalars[:, :-1], self.root, settled)

    @cached_property
    def row_axes(self) -> Floats:
        to_rows, regression = self.root[:, None] * self.axes / self.strength**0.5, self.regression
        parts = (regression.white(part)[:, : len(self.root)] for part in regression.chunks)
        return np.vstack([part @ to_rows for part in parts])

    def hat_root(self) -> Floats:
        """A root of the hat matrix, on the errors' white scale. The scalars' columns are first."""
        of_blocks = self.row_axes * np.sqrt(self.strength / (1 + self.strength))
        return np.hstack([self.regression.whiten(self.regression.scalar_scores), of_blocks])

    def whiten(self, columns: Floats, multiple: float = 1.0, power: float = 0.5) -> Floats:
        """Columns (n, k) on the scale where the errors and the blocks' effects together are white.

        With ``power=1`` it gives what the fit leaves of them, on the errors' white scale.
        """
        columns = self.regression.contrasts(columns)
        taken = 1 - (1 + multiple * self.strength) ** -power
        columns -= self.row_axes @ (taken[:, None] * (self.row_axes.T @ columns))
        return columns

    def _scores(self, adjusted: Floats, rows: slice | Ints) -> Floats:
        """These rows on the axes."""
        regression, root = self.regression, np.sqrt(self.strength)
        if not self._is_wide or regression.intercepts or len(regression.chunks) > 1:
            return adjusted[:, :-1] @ (self.root[:, None] * self.axes)
        # A wide fit's eigenvectors are already the scores of the rows that have enough weight.
        precision, scores = regression.precision, np.empty((len(adjusted), len(root)))
        scores[precision > 0] = self._vectors * root / np.sqrt(precision[precision > 0])[:, None]
        if (faint := precision < 1e-4 * precision.max()).any():
            products = (adjusted[faint, :-1] * self.root**2) @ adjusted[:, :-1].T
            products = (products * np.sqrt(precision))[:, precision > 0]
            scores[faint] = products @ self._vectors / root
        return scores

    def leading_scores(self, count: int) -> Floats:
        """Every row on the strongest axes."""
        parts = (self._scores(self._adjusted(k), k) for k in self.regression.chunks)
        return np.vstack([part[:, : -count - 1 : -1].copy() for part in parts])

    def held_out(self, multiples: Floats = ONE) -> tuple[Floats, Floats]:
        """Residuals and excess variances, per multiple and row, without the row's subject."""
        regression, gains = self.regression, self.gains(multiples)
        resid, variance = np.empty((2, len(multiples), len(regression.y)))
        shared, chunks = regression.intercepts, regression.chunks
        for group in chunks if shared is None else shared.by_size(chunks[0].stop):
            rows = group if isinstance(group, slice) else group.ravel()
            adjusted, precision = self._adjusted(rows), regression.precision[rows]
            scores, of_scalars = self._scores(adjusted, rows), regression.scalar_scores[rows]
            errors = adjusted[:, -1] - (gains * self.moments) @ scores.T
            if shared is None or isinstance(group, slice):
                spread = gains @ (scores**2).T + np.vecdot(of_scalars, of_scalars)
                left = np.maximum(1 - precision * spread, 1e-12)
                errors, spread = errors / left, spread / left
            else:
                spread = np.empty_like(errors)
                for k, gain in enumerate(np.sqrt(gains)):
                    factor = np.hstack([of_scalars, scores * gain]).reshape(*group.shape, -1)
                    errors[k], spread[k] = shared.leave_out(
                        group, factor, errors[k].reshape(group.shape)
                    )
            # An unweighted row may also point along directions that the fit has not seen.
            if len(self.strength) < len(self.root) and (out := precision == 0).any():
                unseen = adjusted[out, :-1] ** 2 @ self.root**2 - np.sum(scores[out] ** 2, axis=1)
                spread[:, out] += multiples[:, None] * np.maximum(unseen, 0)
            resid[:, rows], variance[:, rows] = errors, spread
        return resid, variance


class WindowedPosterior(Posterior):
    """The posterior when a window multiplies the functions of some ``parts`` of the columns.

    It gives estimates and held-out residuals. Inference rests on the even priors.
    """

    def __init__(
        self, regression: Regression, variances: Floats, window: Window, parts: list[slice]
    ) -> None:
        self._window, self._parts = window, parts
        super().__init__(regression, variances)

    def _windowed(self, values: Floats) -> Floats:
        values = values.copy()
        for part in self._parts:
            values[..., part] = self._window.apply(values[..., part])
        return values

    def _compressed(self) -> Floats:
        return self._windowed(super()._compressed())

    def _adjusted(self, rows: slice | Ints) -> Floats:
        return self._windowed(super()._adjusted(rows))

    def coef(self, gain: Floats | None = None) -> Floats:
        return self._windowed(super().coef(gain))
