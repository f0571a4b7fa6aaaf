"""Completing a partly observed curve from its own values and from the other curves."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import median, thin, thin_by_value
from fdarobust._typing import Floats, Ints
from fdarobust.data.curves import Trace
from fdarobust.terms.basis import Basis

MOST_CURVES = 500
MOST_COMPONENTS = 30
MOST_TESTED = 40
SHRINKAGES = (0.0, 1e-3, 0.03, 0.2, 0.6, 1.0)
HUBER_LIMIT = 3.0
MOST_PASSES = 40
# A pass that lowers the deviance by less than this for each curve is the last.
DEVIANCE_TOL = 0.01
DRAWS = 64


@dataclass(frozen=True)
class CurveModel:
    """Curves as ``mean + scores @ loadings + remainder``, with standard normal scores.

    The remainder has standard deviation ``noise``, and a correlation that falls by a factor e
    over ``reach`` grid steps. A curve is completed by its conditional mean.
    """

    mean: Floats
    loadings: Floats
    noise: Floats
    reach: float

    def complete(self, steps: Floats, values: Floats) -> Floats:
        """The whole curve, from ``values`` at ascending, possibly fractional, grid ``steps``."""
        return self.mean + self._predict(steps, values[None] - _at(self.mean, steps))[0]

    def errors(self, steps: Floats, seed: int = 0) -> Floats:
        """Draw the errors of completing a curve from ``steps``, a row for each draw.

        They are the errors made on curves drawn from the model, which must have a ``reach``.
        """
        from scipy.signal import lfilter

        rng, link = np.random.default_rng(seed), np.exp(-1 / self.reach)
        shocks = rng.standard_normal((DRAWS, len(self.mean)))
        shocks[:, 1:] *= np.sqrt(1 - link**2)
        curves = rng.standard_normal((DRAWS, len(self.loadings))) @ self.loadings
        curves += self.noise * lfilter([1.0], [1.0, -link], shocks)
        return self.misses(steps, curves)

    def misses(self, steps: Floats, centred: Floats) -> Floats:
        """Return the errors of completing these centred curves from their values at ``steps``."""
        return centred - self._predict(steps, _at(centred, steps))

    def _predict(self, steps: Floats, centred: Floats) -> Floats:
        """Return the conditional mean on the whole grid, of centred values at ``steps``."""
        loadings, noise = _at(self.loadings, steps), _at(self.noise, steps)
        known = np.vstack([loadings, centred]) / noise
        if self.reach:
            link = np.exp(-np.diff(steps) / self.reach)
            known[:, 1:] = (known[:, 1:] - link * known[:, :-1]) / np.sqrt(1 - link**2)
        white, targets = known[: len(loadings)], known[len(loadings) :]
        scores = np.linalg.solve(white @ white.T + np.eye(len(white)), white @ targets.T).T
        curves = scores @ self.loadings
        if self.reach:
            curves += self.noise * self._bridge(steps, (centred - scores @ loadings) / noise)
        return curves

    def _bridge(self, steps: Floats, remainders: Floats) -> Floats:
        """The remainder's conditional mean, which depends on the two nearest known points."""
        grid = np.arange(len(self.mean))
        steps = np.concatenate([[-np.inf], steps, [np.inf]])
        after = np.searchsorted(steps, grid, side="right")
        left = np.exp((steps[after - 1] - grid) / self.reach)
        right = np.exp((grid - steps[after]) / self.reach)
        before, later = (remainders.take(k, axis=1, mode="clip") for k in (after - 2, after - 1))
        weighted = left * (1 - right**2) * before + right * (1 - left**2) * later
        return weighted / (1 - (left * right) ** 2)

    def fill(self, values: Floats) -> None:
        """Fill the gaps in each row, in place. Rows with the same gaps are done together."""
        gaps, alike = np.isnan(values), defaultdict(list)
        for row in np.flatnonzero(gaps.any(axis=1)):
            alike[gaps[row].tobytes()].append(row)
        for rows in alike.values():
            seen, given = ~gaps[rows[0]], values[rows]
            centred = self._predict(
                np.flatnonzero(seen).astype(float), (given - self.mean)[:, seen]
            )
            values[rows] = np.where(seen, given, self.mean + centred)


def _at(values: Floats, steps: Floats) -> Floats:
    """Interpolate linearly along the last axis."""
    low = np.minimum(steps.astype(int), values.shape[-1] - 2)
    share = steps - low
    return values[..., low] * (1 - share) + values[..., low + 1] * share


def learn_from_gaps(values: Floats) -> CurveModel:
    """Principal components of curves on one grid, alternating with the filling of their gaps."""
    given = values[thin_by_value(values, MOST_CURVES)]
    gaps, steps = np.isnan(given), np.arange(given.shape[1])
    filled = np.array(
        [np.interp(steps, steps[~g], row[~g]) for row, g in zip(given, gaps, strict=True)]
    )
    shrinkage = _choose_shrinkage(given, filled)
    model = _Components(filled).model(shrinkage)
    n_rounds = 2 + round(20 * gaps.mean()) if gaps.any() else 0
    for turn in range(n_rounds):
        filled = given.copy()
        model.fill(filled)
        shrinkage = _choose_shrinkage(given, filled) if turn == 0 else shrinkage
        model = _Components(filled).model(shrinkage)
    # A common factor leaves every completion as it is, and makes its stated errors honest.
    factor = _error_inflation(filled, shrinkage)
    return replace(model, loadings=factor * model.loadings, noise=factor * model.noise)


def _error_inflation(curves: Floats, shrinkage: float) -> float:
    """Return the errors on held-out curves that lack a third, over the expected ones.

    Both are measured along the components, of which coefficient functions are made.
    """
    n, m = curves.shape
    if n < 6 or m < 4:
        return 1.0
    tested = thin(n, min(n // 3, MOST_TESTED))
    components = _Components(np.delete(curves, tested, axis=0))
    model, ratios = components.model(shrinkage), []
    directions = (components.loadings / components.unit).T
    for hidden in np.array_split(np.arange(m), 3):
        steps = np.delete(np.arange(m), hidden).astype(float)
        made = model.misses(steps, curves[tested] - model.mean) @ directions
        expected = np.sqrt(np.mean((model.errors(steps) @ directions) ** 2, axis=0))
        sizes = np.sqrt(np.mean((made / np.where(expected > 0, expected, np.inf)) ** 2, axis=1))
        ratios.append(np.mean((sizes * _huber_weights(sizes)) ** 2))
    return float(np.sqrt(np.mean(ratios)).clip(0.03, 30))


def _choose_shrinkage(given: Floats, filled: Floats) -> float:
    """Choose the shrinkage that best fills stretches hidden from some of the curves."""
    n, m = given.shape
    if n < 6 or m < 4:
        return 0.5
    tested = thin(n, min(n // 3, MOST_TESTED))
    components, width = _Components(np.delete(filled, tested, axis=0)), max(m // 8, 1)
    since = np.arange(m) - np.linspace(0, m - width, len(tested)).round()[:, None]
    hidden = (since >= 0) & (since < width)
    hidden &= ~(hidden | np.isnan(given[tested])).all(axis=1, keepdims=True)
    errors = []
    for shrinkage in SHRINKAGES:
        trial = np.where(hidden, np.nan, given[tested])
        components.model(shrinkage).fill(trial)
        errors.append(np.nansum(np.abs(trial - given[tested]), axis=1))
    typical = np.median(errors, axis=0)
    return SHRINKAGES[int(np.argmin(np.array(errors) @ _huber_weights(typical)))]


class _Components:
    """The principal components of curves that are scaled to unit variance at each point."""

    def __init__(self, curves: Floats) -> None:
        centre = median(curves)
        size = np.abs(curves - centre).max() or 1.0
        centred = (curves - centre) / size
        centred *= _huber_weights(np.linalg.norm(centred, axis=1))[:, None]
        sd = centred.std(axis=0)
        sd = np.maximum(sd, 1e-3 * (sd.max() or 1.0))
        self.mean, self.unit = centre + size * centred.mean(axis=0), size * sd
        standard = (centred - centred.mean(axis=0)) / sd / np.sqrt(len(curves))
        rank = max(1, min(MOST_COMPONENTS, len(curves) // 4, curves.shape[1] // 3))
        if standard.shape[1] < len(standard):
            standard = np.linalg.qr(standard, mode="r")
        scores = np.linalg.eigh(standard @ standard.T)[1][:, -rank:]
        self.loadings = scores.T @ standard
        # The components have absorbed part of what a new curve would leave over.
        self.remainder = _moments(
            (standard - scores @ self.loadings) / (1 - rank / max(len(curves), 2))
        )

    def model(self, shrinkage: float) -> CurveModel:
        """Build the model, moving the share ``shrinkage`` of the components to the remainder."""
        variance, neighbours = self.remainder + shrinkage * _moments(self.loadings)
        variance = max(variance, 1e-12)
        reach = -1 / np.log(np.clip(neighbours / variance, 0.01, 0.9999))
        return CurveModel(
            self.mean,
            np.sqrt(1 - shrinkage) * self.loadings * self.unit,
            self.unit * np.sqrt(variance),
            reach,
        )


def _moments(root: Floats) -> Floats:
    """The mean variance at a point, and the covariance of neighbours that goes with it."""
    variance = np.sum(root**2) / root.shape[1]
    return np.array([variance, variance - np.sum(np.diff(root) ** 2) / (2 * root.shape[1] - 2)])


def _huber_weights(sizes: Floats) -> Floats:
    """Return factors that scale down outlying curves, so that they cannot set the components."""
    limit = HUBER_LIMIT * float(median(sizes))
    return limit / np.maximum(sizes, limit) if limit else np.ones_like(sizes)


def learn_from_traces(traces: list[Trace], grid: Floats) -> CurveModel:
    """A spline mixed model for sparse, noisy curves, its size chosen by AIC."""
    means = np.array([[trace.values.mean()] for trace in traces])
    traces = [traces[row] for row in thin_by_value(means, MOST_CURVES)]
    times = np.concatenate([trace.times for trace in traces])
    pooled = np.concatenate([trace.values for trace in traces])
    owner = np.repeat(np.arange(len(traces)), [len(trace.times) for trace in traces])
    centre = float(median(pooled))
    unit = float(median(np.abs(pooled - centre))) or np.abs(pooled - centre).max() or 1.0
    pooled = (pooled - centre) / unit
    pooled *= _huber_weights(np.sqrt(np.bincount(owner, pooled**2) / np.bincount(owner)))[owner]
    to_unit = np.array([grid[0], grid[-1]]), np.array([0.0, 1.0])

    best: tuple[float, CurveModel] | None = None
    for size in (4, 6, 9, 13, 19, 28, 40):
        basis = Basis(size)
        score, mean, root, noise = _mixed_model(
            basis.evaluate(np.interp(times, *to_unit)), pooled, owner
        )
        if best is not None and score >= best[0]:
            break
        modes = unit * basis.evaluate(np.interp(grid, *to_unit))
        best = (
            score,
            CurveModel(
                centre + modes @ mean, (modes @ root).T, np.full(len(grid), unit * noise), 0.0
            ),
        )
    assert best is not None
    return best[1]


def _mixed_model(modes: Floats, values: Floats, owner: Ints) -> tuple[float, Floats, Floats, float]:
    """Normal spline coefficients: AIC, their mean, a root of their covariance, and the noise.

    Each pass scales the covariance by what the curves' scores hold over what they could hold (the
    update of Fellner and Schall), which takes a tenth of the passes that EM needs.
    """
    size, cuts = modes.shape[1], np.flatnonzero(np.diff(owner)) + 1
    grams = np.array([part.T @ part for part in np.split(modes, cuts)])
    moments = np.add.reduceat(modes * values[:, None], np.r_[0, cuts])
    total, count = grams.sum(axis=0) + 1e-6 * np.eye(size), len(grams)
    mean = np.linalg.solve(total, moments.sum(axis=0))
    root, variance = np.diag(1 / (1.0 + np.arange(size))), 0.1
    best = np.inf, mean, root, variance
    for _ in range(MOST_PASSES):
        rank, reach = root.shape[1], grams @ root
        precision = np.eye(rank) + root.T @ reach / variance
        spread = np.linalg.inv(precision)
        gradient = (moments - grams @ mean) @ root / variance
        scores, about_mean = np.einsum("nij,nj->ni", spread, gradient), values - modes @ mean
        deviance = len(values) * np.log(variance) + np.linalg.slogdet(precision)[1].sum()
        deviance += about_mean @ about_mean / variance - np.sum(scores * gradient)
        gain = best[0] - deviance
        best = (deviance, mean, root, variance) if gain > 0 else best
        if gain < DEVIANCE_TOL * count:
            break
        errors = about_mean - np.einsum("ij,ij->i", modes, (scores @ root.T)[owner])
        explained = np.tensordot(reach @ spread, reach, ([0, 2], [0, 2])) / variance
        mean = mean + np.linalg.solve(total - explained, modes.T @ errors)
        held, axes = np.linalg.eigh(np.eye(rank) - spread.mean(axis=0))
        variance = max(errors @ errors / max(len(values) - count * held.sum(), 1), 1e-8)
        used = held >= min(1e-3, held[-1])  # the others have no variance to speak of
        axes, scores = axes[:, used], scores - scores.mean(axis=0)
        ratios = scores @ axes / np.sqrt(count * np.maximum(held[used], 1e-12))
        growth, turn = np.linalg.eigh(ratios.T @ ratios)
        root = root @ axes @ turn * np.sqrt(growth.clip(0.1, 10))
    deviance, mean, root, variance = best
    # Few directions have any variance, so the count is that of a covariance of low rank.
    return deviance + 2 * size * (1 + min(size / 2, 5)), mean, root, float(np.sqrt(variance))
