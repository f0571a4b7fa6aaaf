"""The reported scalar coefficients, and their errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import median
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.inference.baseline_errors import measure_baseline_errors
from fdarobust.inference.confounding import control_for_curves
from fdarobust.inference.sandwich import Sampling
from fdarobust.mixed.average import Average
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior
from fdarobust.problem import Coefficients, with_free_columns
from fdarobust.robust.rows import BULK

# Rows whose scalars go with this many times the usual spread are a noisier group.
NOISIER = 1.5


@dataclass(frozen=True)
class ScalarErrors:
    """Standard errors and correlations, and the degrees of freedom of each t distribution.

    ``adjustments`` is what allowing for the curves adds to the coefficients that predict. It is
    None in an older file.
    """

    std_errors: Floats
    correlation: Floats
    freedom: Floats
    adjustments: Floats | None


@dataclass(frozen=True)
class Reporting:
    """How the reported scalars follow from the coefficients of a problem.

    Attributes
    ----------
    of_scalars : (q, q)
    of_blocks, of_whole_blocks : list of (q, k)
        For each block, and for the same before it was cut down to any regions.
    """

    of_scalars: Floats
    of_blocks: list[Floats]
    of_whole_blocks: list[Floats]

    def of(self, coefficients: Coefficients) -> Floats:
        return coefficients.predict(self.of_scalars, self.of_blocks)

    def with_controls(self, controls: list[list[Floats]]) -> Reporting:
        """Add further scalar columns, each a combination of the whole blocks' columns."""
        none = np.zeros(self.of_scalars.shape[1])
        columns = [
            Coefficients(none, blocks).predict(self.of_scalars, self.of_whole_blocks)
            for blocks in controls
        ]
        return replace(self, of_scalars=np.column_stack([self.of_scalars, *columns]))


def _noisier_group(fit: Estimate) -> Bools:
    """Mark the rows that were discounted only because their group has a larger variance.

    The errors are those of the fit that counts them in full, plus its distance from this one.
    """
    problem, mixed = fit.problem, fit.mixed
    if not fit.is_mixed_model or problem.family.has_classes or (fit.weights == 1).all():
        return np.zeros(1, dtype=bool)
    plain = problem.weights * (fit.flags.strangeness(mixed.prior.terms) == 0)
    if not plain.any():
        return np.zeros(1, dtype=bool)
    # Residuals near zero would make the logarithms erratic.
    sizes, root = np.abs(fit.standardised).clip(0.2, 1e3), np.sqrt(plain)
    trend = np.linalg.lstsq(problem.scalars * root[:, None], np.log(sizes) * root, rcond=None)[0]
    logs = problem.scalars @ trend
    spread = np.exp((logs - median(logs, plain)).clip(-10, 10))
    return (plain > 0) & (spread > NOISIER) & ((sizes < BULK * spread) | (fit.weights > 0))


def measure_scalars(fit: Estimate, sampling: Sampling, reporting: Reporting) -> ScalarErrors:
    """Adjust the scalar coefficients for every candidate curve, and estimate their covariance.

    A lasso's coefficients are the solution of its criterion, and stay so. Their errors grow by
    their distance from the adjusted ones instead.
    """
    mixed, fitted = fit.mixed, reporting.of(fit.coefficients)
    estimate = fitted
    controlled = control_for_curves(fit, sampling)
    if controlled is not None:
        mixed, reporting = controlled.mixed, reporting.with_controls(controlled.controls)
        if fit.is_mixed_model:
            estimate = reporting.of(mixed.coefficients)
    errors = _errors_of(estimate, fit, mixed, sampling, reporting)
    return ScalarErrors(*errors, adjustments=estimate - fitted)


def _errors_of(
    estimate: Floats, fit: Estimate, mixed: Average, sampling: Sampling, reporting: Reporting
) -> tuple[Floats, Floats, Floats]:
    """Return the standard errors, correlations and degrees of freedom of an estimate.

    The covariance is a sandwich estimate of the noise, plus the bias that smoothing the curves
    leaves under the prior of ``mixed``.
    """
    of_scalars, of_blocks = reporting.of_scalars, reporting.of_blocks
    size = np.abs(of_scalars[:, : len(estimate)]).max(axis=1, keepdims=True)
    working, variance = mixed.working, mixed.error_variance
    noisy = _noisier_group(fit)
    if noisy.any():
        working = working.reweighted(np.where(noisy, 1, working.weights))
        sampling = replace(sampling, slopes=np.where(noisy, 1, sampling.slopes))
    posterior = working.posterior(mixed.prior)
    regression, prior = posterior.regression, mixed.prior
    of_scalars, of_columns = on_regression(of_scalars, of_blocks, working.problem.n_free, prior)
    of_scalars, of_columns = of_scalars / size, of_columns / size
    hat = posterior.hat_root()
    influence, assumed = trace_influence(posterior, hat, of_scalars, of_columns)
    assumed = variance * assumed

    # The reported estimate is an average, or a lasso's, and not quite this posterior's mean.
    coef = posterior.coef()
    posterior_mean = of_scalars @ regression.scalar_coefficients(coef) + of_columns @ coef
    discrepancy = estimate / size[:, 0] - posterior_mean
    bias = assumed - variance * influence.T @ influence + np.outer(discrepancy, discrepancy)

    influence, resid = (
        sampling.reweighted_influence(influence),
        posterior.whiten(regression.y[:, None], power=1),
    )
    scores = sampling.scores(influence, resid[:, 0], hat, variance)
    noise = scores.T @ scores
    covariance = noise + bias
    total = np.maximum(covariance.diagonal(), noise.diagonal()) + 1e-300
    freedom = sampling.freedom(influence, hat, working.intercepts)
    freedom /= np.maximum(noise.diagonal() / total, 1e-3) ** 2
    if not fit.problem.family.has_additive_errors:
        # Residuals vanish where classes separate or counts are all zero, so the family's variance
        # is a floor. Independent yes-or-no responses can have no other.
        counted = np.array_equal(working.counts > 0, working.weights == 1) and np.allclose(
            working.counts, sampling.copies * working.weights
        )
        exact = fit.problem.family.has_known_scale and not fit.problem.has_repeats and counted
        floor = assumed.diagonal() + discrepancy**2
        low = exact | (total < floor)
        if low.any():
            covariance = assumed + np.outer(discrepancy, discrepancy)
        total = np.where(low, floor, total)
        freedom = np.where(low & (not fit.problem.has_repeats), np.inf, freedom)
        baseline = measure_baseline_errors(working, posterior)
        if baseline is not None:
            # It grows with whatever made the sandwich larger than the model's own variance.
            further = baseline.of(of_scalars, of_columns) * np.sqrt(total / floor)[:, None]
            covariance, total = (
                covariance + further @ further.T,
                total + np.vecdot(further, further),
            )
    else:
        residual_freedom = (
            (sampling.copies @ (working.counts > 0)) - mixed.freedom.sum() - len(size)
        )
        freedom = np.minimum(freedom, residual_freedom)
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = (covariance / sd / sd[:, None]).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return size[:, 0] * np.sqrt(total), correlation, freedom.clip(1, 1e12)


def on_regression(
    of_scalars: Floats, of_blocks: list[Floats], n_free: Ints, prior: Prior
) -> tuple[Floats, Floats]:
    """Return combinations of a problem's coefficients as those of its regression under a prior.

    The first matrix is for the unpenalised columns, and the second for those of the prior.
    """
    leading = (of_blocks[j][:, : len(variances)] for j, variances in prior.variances.items())
    of_columns = np.hstack([of_scalars[:, :0], *leading])
    return with_free_columns(of_scalars, of_blocks, n_free), of_columns


def trace_influence(
    posterior: Posterior, hat: Floats, of_scalars: Floats, of_columns: Floats
) -> tuple[Floats, Floats]:
    """Return each row's influence (n, q) on q combinations, and their posterior covariance.

    The covariance is relative to the errors' variance. ``hat`` is the posterior's `hat_root`.
    """
    regression = posterior.regression
    direct = of_scalars @ regression.scalar_root
    through_blocks = (of_columns - direct @ regression.on_scalars[:, :-1]) * posterior.root
    seen = through_blocks @ posterior.axes
    unseen = through_blocks - seen @ posterior.axes.T
    measured = np.hstack([direct, seen / np.sqrt(1 + posterior.strength)])
    return hat @ measured.T, measured @ measured.T + unseen @ unseen.T
