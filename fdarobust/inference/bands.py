"""The errors of the coefficient functions, given the curves kept.

They are those of the reported estimate under a posterior, so they hold its smoothing bias.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._typing import Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.inference.baseline_errors import measure_baseline_errors
from fdarobust.inference.leverage import leverage_factors, row_weights
from fdarobust.inference.mixture import STEEP, Errors, weigh_priors
from fdarobust.inference.sandwich import Sampling, error_variance, residual_freedom
from fdarobust.mixed.regression import compress
from fdarobust.problem import Problem
from fdarobust.regions.refit import with_regions
from fdarobust.robust.search import priors_around
from fdarobust.terms.linear import LinearTerm

DRAWS, POINTS_DRAWN = 4000, 500
# The errors of finer modes than these are all but independent, and are stored as such.
JOINT_MODES = 128
# But for this many directions in which the priors disagree, such as the height of a spike.
SHIFTS = 8
# For `weigh_priors`: where a band need only hold on average, and where it must hold everywhere.
PARSIMONY, CAUTIOUS_PARSIMONY = 2.0, 0.5
# The band allows for what the curves cannot show of this many modes. A direction counts as shown
# from a signal-to-noise ratio of one over VISIBILITY.
BROAD_MODES, VISIBILITY = 8, 10.0
ROWS_FOR_GRADIENT = 300


@dataclass(frozen=True)
class Uncertainty:
    """A term's coefficients err by ``roots[j] @ z`` in the leading ones, and by more in all.

    The rest is ``shifts[j] @ z + tails[j] * z``, each with its own standard normal ``z``.
    A term has no root if it was dropped, or is a function of other terms.
    """

    roots: list[Floats | None]
    shifts: list[Floats]
    tails: list[Floats]
    freedom: float

    def critical(self, alpha: float) -> float:
        return float(special.stdtrit(self.freedom, 1 - alpha / 2))

    def _errors(self, j: int, term: LinearTerm) -> Iterator[Floats]:
        """Independent errors of the function on its grid, a few columns at a time."""
        root, tail = self.roots[j], self.tails[j]
        assert root is not None
        root = np.pad(root, [(0, len(tail) - len(root)), (0, 0)])
        yield term.determined(term.evaluate(np.hstack([root, self.shifts[j]])))
        fine = np.flatnonzero(tail)
        for start in range(0, len(fine), JOINT_MODES):
            modes = np.arange(len(tail))[:, None] == fine[start : start + JOINT_MODES]
            yield term.determined(term.evaluate(modes * tail[:, None]))

    def std_error(self, j: int, term: LinearTerm, weights: Floats) -> float:
        """Return the standard error of a weighted sum of the function's values on its grid."""
        return float(np.hypot.reduce(np.hstack([weights @ each for each in self._errors(j, term)])))

    def std_errors(self, j: int, columns: Floats) -> Floats:
        """Return the standard error of term ``j``'s effect in rows with these columns."""
        root = self.roots[j]
        assert root is not None
        errors = [columns[:, : len(root)] @ root, columns @ self.shifts[j], columns * self.tails[j]]
        return np.hypot.reduce(np.hstack(errors), axis=1)

    def half_width(self, j: int, term: LinearTerm, alpha: float, simultaneous: bool) -> Floats:
        """Return half the band's width on the grid. A simultaneous band is found by simulation."""
        sd, parts = np.zeros(len(term.curve.grid)), []
        some = np.unique(np.linspace(0, len(sd) - 1, POINTS_DRAWN).astype(int))
        for errors in self._errors(j, term):
            size = np.abs(errors).max() or 1.0
            sd = np.hypot(sd, size * np.linalg.norm(errors / size, axis=1))
            parts.append(errors[some])
        if not simultaneous:
            return self.critical(alpha) * sd
        rng, root = np.random.default_rng(0), np.hstack(parts) / np.maximum(sd[some, None], 1e-300)
        if root.shape[1] > POINTS_DRAWN:
            root = compress(root @ root.T).T
        worst = np.abs(root @ rng.normal(size=(root.shape[1], DRAWS))).max(axis=0)
        worst /= np.sqrt(rng.chisquare(self.freedom, DRAWS) / self.freedom)
        return max(float(np.quantile(worst, 1 - alpha)), self.critical(alpha)) * sd


def measure_uncertainty(
    fit: Estimate, sampling: Sampling, reported: list[Floats], cautious: bool
) -> Uncertainty:
    """Measure the error of the ``reported`` coefficients of each term.

    A ``cautious`` one is for a whole function or a stretch, where one missed feature is a miss.
    """
    mixed, working = fit.mixed, fit.mixed.working
    priors = mixed.even_priors
    if not fit.is_mixed_model:
        priors = priors_around(working, mixed.prior)
    with_support = with_regions(fit.terms)
    is_nonlinear = fit.linear_fit is not None
    if mixed.prior.terms and not (
        cautious or is_nonlinear or with_support.keys() & mixed.prior.terms
    ):
        priors += [mixed.prior.reshaped(working.problem.blocks, shape) for shape in STEEP]
    if fit.is_mixed_model and not with_support:
        # The estimate may have bent to make faulty curves harmless; the band must not follow it.
        working = working.reweighted(
            working.weights * row_weights(leverage_factors(fit)[:, mixed.prior.terms])
        )
    components = weigh_priors(working, priors, CAUTIOUS_PARSIMONY if cautious else PARSIMONY)
    variance = error_variance(fit, sampling)

    baseline = measure_baseline_errors(mixed.working, mixed.posterior)
    gradients = _mean_gradient_maps(fit)
    roots: list[Floats | None] = [None] * len(reported)
    tails: list[Floats] = [np.zeros(len(coef)) for coef in reported]
    shifts: list[Floats] = [np.zeros((len(coef), 0)) for coef in reported]
    for j in fit.kept_terms:
        if fit.terms[j].parents:
            continue
        through = gradients.get(j, {})
        free = _free_positions(working.problem, j)
        errors = [each.errors(j, reported[j], free, through, variance) for each in components]
        n_broad = 0 if j in with_support else BROAD_MODES
        n_free = working.problem.blocks[j].n_free
        broad = working.problem.columns[j][:, n_free:n_broad]
        white = components[0].posterior.regression.contrasts(broad) / np.sqrt(variance)
        further = [np.pad(_unidentified_covariance(white, reported[j]), (n_free, 0))]
        if baseline is not None and j in mixed.prior.terms:
            root = mixed.prior.split(baseline.blocks)[j][:JOINT_MODES]
            root = np.vstack([baseline.scalars[free], root[n_free:]])
            further.append(variance * root @ root.T)
        roots[j], shifts[j], tails[j] = _condensed(errors, further)
    return Uncertainty(roots, shifts, tails, residual_freedom(mixed))


def _free_positions(problem: Problem, j: int) -> Ints:
    """Return the positions of block ``j``'s free columns among the problem's unpenalised ones."""
    return problem.scalars.shape[1] + problem.n_free[:j].sum() + np.arange(problem.n_free[j])


def _condensed(errors: list[Errors], further: list[Floats]) -> tuple[Floats, Floats, Floats]:
    """Add up the errors, and return one term's root, shifts and tails for `Uncertainty`.

    ``further`` has covariances of its leading coefficients.
    """
    axes, sizes, _ = np.linalg.svd(np.hstack([each.shifts for each in errors]), full_matrices=False)
    size = min(len(axes), JOINT_MODES)
    n_shifts = SHIFTS if size < len(axes) else 0
    shifts, rest = np.hsplit(axes * sizes, [n_shifts])
    joint = sum((each.covariance(size) for each in errors), rest[:size] @ rest[:size].T)
    for covariance in further:
        joint[: len(covariance), : len(covariance)] += covariance
    strength, vectors = np.linalg.eigh(joint)
    seen = strength >= 1e-15 * strength[-1]
    squares = sum((each.variances for each in errors), np.vecdot(rest, rest))
    squares[:size] = 0
    return vectors[:, seen] * np.sqrt(np.abs(strength[seen])), shifts, np.sqrt(squares.clip(0))


def _unidentified_covariance(white: Floats, coef: Floats) -> Floats:
    """Return a covariance for the directions in which the curves hardly vary.

    The data say little there, so the function may be as large along them as it is elsewhere.
    """
    each = coef @ coef / BROAD_MODES
    strength, axes = np.linalg.eigh(white.T @ white)
    return (axes * each / (1 + VISIBILITY * each * np.abs(strength)) ** 2) @ axes.T


def _mean_gradient_maps(fit: Estimate) -> dict[int, dict[int, Floats]]:
    """For each curve, the matrices from other terms' coefficients to its mean gradient."""
    share, columns = fit.some_used_rows(ROWS_FOR_GRADIENT)[1:]
    maps: dict[int, dict[int, Floats]] = {}
    for position, term in enumerate(fit.terms):
        for parent, matrix in term.mean_gradient_maps(columns, share).items():
            maps.setdefault(parent, {})[position] = matrix
    return maps
