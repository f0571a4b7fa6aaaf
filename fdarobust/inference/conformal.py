"""What held-out predictions say about the error of a new one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import quantile, thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.estimate import Estimate
from fdarobust.inference.baseline_errors import BaselineErrors, measure_baseline_errors
from fdarobust.inference.sandwich import Sampling, error_variance, residual_freedom
from fdarobust.mixed.posterior import Covariance
from fdarobust.problem import with_free_columns
from fdarobust.terms.base import is_derived
from fdarobust.tuning import TUNING

MOST_SCORES = 2000
POWERS = np.linspace(0, 2, 9)
# A score that was set aside is in the errors' own tail if kept ones reach this share of it.
TAIL_REACH = 1 / 3
# Bad curves give errors of any size, so such scores of unusual ones count for this share at most.
MOST_TAIL = 0.03


@dataclass(frozen=True)
class Calibration:
    """Sorted scores, with the share of a new row's rank that lies at or under each.

    Attributes
    ----------
    scores, ranks : (s,)
        Sizes of residuals or, around a quantile, ``signed`` residuals. If ``studentized``, they are
        in units of each row's prediction error. Only additive errors have any.
    covariance : Covariance or None
        It covers the leading ``sizes`` columns of each block, and ``n_free`` of them a second
        time among the unpenalised ones.
    between : float
        The variance of a subject's effect.
    usual_variance : float
        That of a held-out prediction, for nine rows in ten.
    dispersion : float
        From `Family.held_out_dispersion`.
    inflation : float
        The responses' variance over their family's. The variances here are relative to it.
    error_variance, freedom : float or None
        With additive errors, the factor that makes `variance` that of the estimated mean, and its
        degrees of freedom. None in an older file.
    outlying_power : float
        With additive errors, the power in `growth`.
    baseline : BaselineErrors or None
        Of a Cox model, whose linear predictor is relative to the average row.
    """

    scores: Floats
    ranks: Floats
    signed: bool
    covariance: Covariance | None
    sizes: Ints
    n_free: Ints
    between: float
    usual_variance: float
    dispersion: float
    inflation: float
    studentized: bool
    error_variance: float | None
    freedom: float | None
    baseline: BaselineErrors | None
    outlying_power: float = 0.0

    def offsets(self, alpha: float) -> tuple[float, float]:
        """Return the interval's two ends around zero; infinite if the scores are too few."""
        padded = np.concatenate([[-np.inf], self.scores, [np.inf]])
        level = 1 - alpha / 2 if self.signed else 1 - alpha
        high = padded[1 + np.searchsorted(self.ranks, level - 1e-12)]
        low = padded[np.searchsorted(self.ranks, alpha / 2 + 1e-12)] if self.signed else -high
        return float(low), float(high)

    def variance(self, scalars: Floats, blocks: list[Floats]) -> Floats:
        """Return the variance of the population's linear predictor, over that of a unit error."""
        if self.covariance is None:
            return np.zeros(len(scalars))
        # A block can be in the model with no effect at all, and then has no columns here.
        none = np.zeros((len(scalars), max([0, *self.sizes, *self.n_free])))
        blocks = [block if block.shape[1] else none for block in blocks]
        leading = (block[:, :size] for block, size in zip(blocks, self.sizes, strict=True))
        scalars = with_free_columns(scalars, blocks, self.n_free)
        columns = np.hstack([scalars[:, :0], *leading])
        if self.baseline is None:
            return self.covariance.variance(scalars, columns)
        scalars, columns = self.baseline.centred(scalars, columns)
        further = self.baseline.of(scalars, columns)
        return self.covariance.variance(scalars, columns) + np.vecdot(further, further)


def calibrate(fit: Estimate, sampling: Sampling, signed: bool) -> Calibration:
    """Learn from the held-out predictions. ``signed`` keeps the two sides of a quantile apart."""
    problem, tested = fit.problem, ~np.isnan(fit.held_out) & (fit.used > 0)
    mixed, additive = fit.mixed, problem.family.has_additive_errors
    sizes = [len(mixed.prior.variances.get(j, ())) for j in range(len(mixed.freedom))]
    studentized = fit.is_mixed_model or not additive
    variance = mixed.posterior.held_out()[1][0] if studentized else np.zeros(len(problem))
    scores: Floats = np.zeros(0)
    ranks, dispersion, inflation, power = scores, 0.0, 1.0, 0.0
    if problem.family.has_additive_errors:
        errors = (problem.y - fit.held_out) / np.sqrt(1 + variance)
        outlyingness = fit.flags.outlyingness[:, fit.flags.sources(fit.kept_terms)].max(
            axis=1, initial=0
        )
        if fit.is_mixed_model and tested.any():
            power = _likeliest_power(errors[tested], outlyingness[tested], fit.used[tested])
            # A likely fault that does no harm says nothing of a usual row's error.
            tested = tested & fit.sound if (tested & fit.sound).any() else tested
        scores, ranks = _ranked_scores(
            fit, errors / np.sqrt(growth(outlyingness, power)), tested, signed
        )
    elif not problem.family.has_known_scale and tested.any():
        inflation = fit.mixed.error_variance
        rows = np.flatnonzero(tested)[thin(int(tested.sum()), MOST_SCORES)]
        dispersion = problem.family.held_out_dispersion(
            problem.y[rows], fit.held_out[rows], inflation * variance[rows], fit.used[rows]
        )
    usual = float(quantile(variance[tested], 0.9)) if tested.any() else 0.0
    return Calibration(
        scores=scores,
        ranks=ranks,
        signed=signed,
        covariance=mixed.posterior.covariance(),
        sizes=np.array(sizes, dtype=int),
        n_free=mixed.working.problem.n_free,
        between=mixed.working.ratio,
        usual_variance=usual,
        dispersion=dispersion,
        inflation=inflation,
        studentized=studentized,
        error_variance=_variance_for_mean(fit, sampling) if additive else None,
        freedom=residual_freedom(mixed) if additive else None,
        baseline=measure_baseline_errors(mixed.working, mixed.posterior),
        outlying_power=power,
    )


def growth(outlyingness: Floats, power: Floats | float) -> Floats:
    """The factor by which the variance of a flagged curve's error exceeds that of the others."""
    return np.clip(outlyingness / TUNING.unusual_beyond, 1, 1e6) ** power


def _likeliest_power(errors: Floats, outlyingness: Floats, weights: Floats) -> float:
    """The power in `growth` under which these errors are likeliest."""
    factors = growth(outlyingness, POWERS[:, None])
    misfit = weights.sum() * np.log(errors**2 / factors @ weights + 1e-300)
    deviance = misfit + np.log(factors) @ weights
    return float(POWERS[deviance.argmin()])


def _variance_for_mean(fit: Estimate, sampling: Sampling) -> float:
    """Return the errors' variance, plus what a lasso adds by straying from the mixed model."""
    mixed = fit.mixed
    strayed = mixed.working.precision @ (fit.linear[sampling.rows] - mixed.population) ** 2
    n_coefficients = mixed.freedom.sum() + fit.problem.scalars.shape[1]
    return float(error_variance(fit, sampling) + strayed / n_coefficients)


def _ranked_scores(
    fit: Estimate, scores: Floats, tested: Bools, signed: bool
) -> tuple[Floats, Floats]:
    """Return the sorted conformal scores, and the share of a new row's rank up to each."""
    counts = fit.problem.weights * np.where(tested, 1, _tail_shares(fit, np.abs(scores), tested))
    counted = counts > 0
    scores, counts = (scores if signed else np.abs(scores))[counted], counts[counted]
    if fit.is_mixed_model:
        scores = scores * _optimism(fit, max(len(fit.problem.one_a_sample(counted)), 1))
    order, size = np.argsort(scores), len(fit.problem.one_a_sample(tested))
    ranks = np.cumsum(counts[order]) / counts.sum() * size / (size + 1)
    kept = np.linspace(0, len(scores) - 1, min(len(scores), MOST_SCORES)).round().astype(int)
    return scores[order][kept], ranks[kept]


def _optimism(fit: Estimate, count: int) -> float:
    """Return the factor by which the held-out residuals understate a new row's error.

    They are held out from the fit, but not from its tuning.

    Tuning spends two degrees of freedom on each prior scale. Its choices of rows, shapes and
    metric flatter a flexible fit most.
    """
    shared = 0 if fit.choice is None else max(len(fit.choice.shared) - 1, 0)
    derived = is_derived(fit.terms)
    linear = 1 + 2 * (len(fit.mixed.prior.terms) - shared) + fit.freedom[~derived].sum() / 2
    kernel = fit.freedom[derived].sum()
    return float(np.sqrt(1 + 2 * min(linear / count, 0.2) + 2 * min(kernel / count, 0.5)))


def _tail_shares(fit: Estimate, sizes: Floats, tested: Bools) -> Floats:
    """How far each row that was set aside continues the tail of those kept, from 0 to 1.

    New rows will have that tail too. Faults stand apart from it, or outnumber it.
    """
    weights, edge = fit.problem.weights, quantile(sizes[tested], 0.9) if tested.any() else np.inf
    aside = (fit.used == 0) & (weights > 0) & (sizes > edge)

    def count_reaching(rows: Bools) -> Ints:
        return rows.sum() - np.sort(sizes[rows]).searchsorted(TAIL_REACH * sizes)

    kept, others = count_reaching(tested), count_reaching(aside)
    shares = aside * np.minimum(kept / np.maximum(others, 1), 1)
    unusual = fit.flags.strangeness(fit.kept_terms) > 0
    shares[unusual] *= min(1, MOST_TAIL * weights.sum() / (shares[unusual] @ weights[unusual] or 1))
    return shares
