"""A curve as the response: which curves are bad, and the components that are regressed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from fdarobust._numerics import MAD_TO_SD, median, principal_axes, quantile
from fdarobust._typing import Bools, Floats
from fdarobust.families.laws import untied
from fdarobust.joint.response import Components, Examination, Response
from fdarobust.mixed.average import ALONE
from fdarobust.mixed.columns import ColumnsFit
from fdarobust.tuning import JOINT_TUNING, TUNING

MOST_COMPONENTS = 30
# A residual curve is also measured by its means over this many stretches, to damp its noise.
STRETCHES = 8


@dataclass(frozen=True)
class CurveResponse(Response):
    """Complete curves. Every point of the grid counts alike."""

    pools_components = False
    faults_show_anywhere = True

    def _untied(self, counts: Floats) -> Floats:
        """Many equal curves, such as those of dry days, must not pass for a perfect fit."""
        return untied(self.values @ np.sqrt(2 + np.arange(self.values.shape[1])), counts)

    def columns(self, counts: Floats) -> Floats:
        counts = self._untied(counts)
        centred = self.values - median(self.values, counts)
        return centred / (float(median(np.abs(centred).max(axis=1), counts)) or 1.0)

    def first_core(self, counts: Floats) -> Bools:
        distances = np.sum(self.columns(counts) ** 2, axis=1)
        return (counts > 0) & (
            distances <= quantile(distances, TUNING.core_share, self._untied(counts))
        )

    def examine(self, fit: ColumnsFit, judged: Bools) -> Examination:
        counts, alone = fit.working.problem.weights, fit.variance > ALONE
        resid = np.where(alone[:, None], 0, fit.resid)
        raw = _mean_squares(resid)
        squares = raw / (1 + fit.variance[:, None])
        usual = counts * (judged & ~alone)
        usual = self._untied(usual if usual.any() else counts)
        # At this power a sum of squares is close to normal. Faults inflate the first estimate of
        # its spread, so the second leaves out the rows that the first finds.
        sizes = np.cbrt(squares)
        first = _outlyingness(sizes, sizes, usual)
        usual = usual * (first < JOINT_TUNING.bad_curve_beyond)
        standardised = _outlyingness(sizes, sizes, usual)
        predicted = _outlyingness(np.cbrt(raw), sizes, usual) < JOINT_TUNING.bad_curve_beyond
        typical = float(median(squares[:, 0], usual)) + 1e-20
        discounts = 1 / np.maximum(raw[:, 0] / (TUNING.unusual_beyond**2 * typical), 1)
        faults = standardised > JOINT_TUNING.bad_curve_beyond
        from_median = np.mean(fit.responses**2, axis=1)
        guessed = from_median + np.average(from_median, weights=usual)
        return Examination(raw[:, 0], guessed, standardised, faults, predicted, discounts)

    def components(self, fit: ColumnsFit) -> Components:
        """Return the principal components of the curves, once they are smoothed."""
        shares, smoothing = fit.working.counts / fit.working.counts.sum(), _best_filter(fit)
        mean, used = shares @ self.values, shares > 0
        unit = np.abs(self.values[used] - mean).max() or 1.0
        smoothed = apply_filter((self.values - mean) / unit, smoothing)
        variances, axes = principal_axes(smoothed[used] * np.sqrt(shares[used])[:, None])
        count = np.count_nonzero(variances > 1e-12 * variances[0])
        axes = axes[:, : np.clip(count, 1, MOST_COMPONENTS)]
        spread = np.sqrt(variances[0]) or 1.0
        return Components(smoothed @ axes / spread, mean, unit * spread * axes.T, smoothing)

    def resid(self, components: Components, fitted: Floats) -> Floats:
        """Of the curves as given: what no predictor explains may still be a subject's own."""
        return self.values - components.centre - fitted @ components.loadings


def _mean_squares(resid: Floats) -> Floats:
    """Of each residual curve, of its steps, which show spikes, and of its means over stretches."""
    stretches = np.array_split(resid, min(STRETCHES, resid.shape[1]), axis=1)
    means = np.column_stack([stretch.mean(axis=1) for stretch in stretches])
    return np.column_stack([np.mean(each**2, axis=1) for each in (resid, np.diff(resid), means)])


def _outlyingness(sizes: Floats, reference: Floats, counts: Floats) -> Floats:
    """Return each row's largest robust z-score, among the columns of the ``reference`` sizes."""
    typical = median(reference, counts)
    spread = MAD_TO_SD * median(np.abs(reference - typical), counts)
    floor = np.maximum(JOINT_TUNING.least_curve_spread * typical, np.cbrt(TUNING.faint**4))
    return ((sizes - typical) / np.maximum(spread, floor)).max(axis=1)


def _best_filter(fit: ColumnsFit) -> Floats:
    """Return the gain for each cosine of the low-pass filter that predicts held-out curves best."""
    counts, width = fit.working.counts * (fit.variance < ALONE), fit.responses.shape[1]
    if not counts.any():
        return np.ones(width)
    mean = np.average(fit.responses, axis=0, weights=counts)
    observed, predicted = (
        fft.dct(each - mean, norm="ortho") for each in (fit.responses, fit.held_out)
    )
    cutoffs = np.r_[np.inf, np.geomspace(2 * width, 1, 25)]
    gains = 1 / (1 + (np.arange(width) / cutoffs[:, None]) ** 4)
    losses = gains**2 @ (counts @ predicted**2) - 2 * gains @ (counts @ (observed * predicted))
    return gains[losses.argmin()]


def apply_filter(curves: Floats, gains: Floats) -> Floats:
    return fft.idct(fft.dct(curves, norm="ortho") * gains, norm="ortho")
