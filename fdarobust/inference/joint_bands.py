"""The errors of the scalars' coefficient curves, for a response that is a curve."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fdarobust._numerics import principal_axes
from fdarobust._typing import Floats
from fdarobust.inference.bands import DRAWS
from fdarobust.inference.sandwich import Sampling
from fdarobust.inference.scalars import Reporting, on_regression, trace_influence
from fdarobust.joint.curves import apply_filter
from fdarobust.joint.estimate import JointEstimate

# The errors of a residual curve are followed along this many of their principal axes.
MOST_AXES = 40
# The errors are those of curves smoothed at twice the cutoff, which leaves them little bias.
UNDERSMOOTHING = 2**4


@dataclass(frozen=True)
class CurveErrors:
    """For each of Q scalar columns, the errors of its coefficient curve at M points.

    Attributes
    ----------
    std_errors : (Q, M)
    roots : list of (r, M)
        Roots of the errors' correlation along the curve.
    freedom : (Q,)
        Of the t distribution.
    """

    std_errors: Floats
    roots: list[Floats]
    freedom: Floats

    def half_width(self, k: int, alpha: float, simultaneous: bool) -> Floats:
        critical = float(special.stdtrit(self.freedom[k], 1 - alpha / 2))
        if simultaneous:
            rng = np.random.default_rng(0)
            worst = np.abs(rng.normal(size=(DRAWS, len(self.roots[k]))) @ self.roots[k]).max(axis=1)
            # Each point has a variance of its own to estimate, so the level goes over to t.
            level = special.ndtr(np.quantile(worst, 1 - alpha))
            critical = max(critical, float(special.stdtrit(self.freedom[k], level)))
        return critical * self.std_errors[k]


def measure_curve_errors(
    fit: JointEstimate,
    sampling: Sampling,
    reported: Floats,
    reporting: Reporting,
    observed_share: Floats,
) -> CurveErrors:
    """Add up a sandwich for the noise, the prior for shrinkage, and the distance from ``reported``.

    The first two are those of a fit with one prior, no discounts and less smoothing.
    ``reported`` is (Q, M).
    ``observed_share`` (M,) widens the errors where gaps are many.
    """
    components, prior = fit.components, fit.choice.prior
    assert components.smoothing is not None
    working = fit.mixed.working.reweighted(1.0 * (fit.weights > 0))
    posterior, unit = working.posterior(prior), np.abs(components.loadings).max() or 1.0
    size = np.abs(reporting.of_scalars).max(axis=1, keepdims=True)
    hat = posterior.hat_root()
    maps = on_regression(reporting.of_scalars, reporting.of_blocks, fit.problem.n_free, prior)
    influence, assumed = trace_influence(posterior, hat, maps[0] / size, maps[1] / size)
    shrinkage = np.maximum(assumed.diagonal() - np.sum(influence**2, axis=0), 0)

    curves = (fit.response.values - components.centre) / unit
    smoothing = 1 / (1 + (1 / components.smoothing - 1) / UNDERSMOOTHING)
    own = influence.T @ posterior.regression.whiten(curves)
    apart = reported / (size * unit) - apply_filter(own, smoothing)
    resid = apply_filter(posterior.whiten(curves, power=1), smoothing)
    axes = principal_axes(resid)[1][:, :MOST_AXES]
    left_out = np.sum(resid**2, axis=0) / (np.sum((resid @ axes @ axes.T) ** 2, axis=0) + 1e-300)
    resid = resid @ axes
    spare = max(working.likelihood.freedom - posterior.freedom().sum(), 1.0)
    sds = np.sqrt(np.sum(resid**2, axis=0) / spare)

    sampling = replace(sampling, slopes=np.ones(len(hat)))
    by_axis = [
        sampling.scores(influence, r, hat, sd**2) for r, sd in zip(resid.T, sds, strict=True)
    ]
    scores = np.transpose(by_axis, (2, 1, 0))
    std_errors, roots = np.empty_like(apart), []
    for k, unit_scores in enumerate(scores):
        covariance = unit_scores.T @ unit_scores + shrinkage[k] * np.diag(sds**2)
        strength, turn = np.linalg.eigh(covariance)
        root = (turn * np.sqrt(np.maximum(strength, 0))).T @ axes.T
        root = np.vstack([root * np.sqrt(left_out / observed_share), apart[k]])
        std_errors[k] = np.linalg.norm(root, axis=0)
        roots.append(root / np.maximum(std_errors[k], 1e-300))
    freedom = sampling.freedom(influence, hat, working.intercepts).clip(1, max(spare, 1))
    return CurveErrors(size * unit * std_errors, roots, freedom)
