"""Whether the rows that a fit misses are spread at random, as faults are.

If they gather somewhere instead, it is the model that fails there.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import median, ranks
from fdarobust._typing import Bools, Floats
from fdarobust.mixed.average import Average
from fdarobust.robust.flags import Flags
from fdarobust.robust.held_out import HeldOut
from fdarobust.tuning import TUNING

# The tilts over which the likelihood is maximised: log odds from the lowest rank to the highest.
TILTS = np.geomspace(0.05, 500, 25)
# Ranks are pooled into this many bins, so that the cost does not grow with the rows.
RANK_BINS = 256


@dataclass(frozen=True)
class Place:
    """Where misses may gather.

    Attributes
    ----------
    along : {"fit", "fitted", "scalar", "covariate", "unused curve", "subject"}
        Where the fit with every row follows them; along the fitted values, a scalar column or a
        covariate; among the unusual values of a curve outside the model; or within subjects.
    position : int
        Of that column, covariate or curve variable.
    end : {"high", "low", "both", ""}
    """

    along: str
    position: int = 0
    end: str = ""


def find_pattern(
    missed: Floats,
    judged: Bools,
    robust: HeldOut,
    everyone: HeldOut,
    flags: Flags,
    size: float = 1.0,
) -> Place | None:
    """The place where the misses gather most, or None if they may be spread at random.

    ``missed`` is the weight that each row would lose. ``robust`` is the fit without the faults,
    and ``everyone`` that with all ``judged`` rows. The misses are ``size`` times as large as the
    least unusual ones, and the larger they are, the more it takes to blame them on the model.
    """
    # Replicates share their response, so a miss of all of them is one miss.
    evidence, rows = {}, robust.fit.working.problem.one_a_sample(judged)
    for place, values in _orderings(missed, robust, everyone, flags):
        found = tilt_evidence(values[rows], missed[rows])
        # Two misses in one subject each count the other.
        evidence[place] = found / 2 if place.along == "subject" else found
    needed = TUNING.parameter_cost + 2 * np.log(max(len(evidence), 1) * size)
    shown = [place for place in evidence if evidence[place] > needed]
    if shown and unusual_responses(robust.fit.working.problem.y[rows], missed[rows]) < 0:
        # Bad curves also gather along the fit, but it is their responses that are a random draw.
        shown = [place for place in shown if place.along not in ("fit", "fitted")]
    # The fit with every row follows any pattern, so it is named only if no plainer place is.
    return max(shown, key=lambda place: (place.along != "fit", evidence[place]), default=None)


def unusual_responses(y: Floats, marks: Floats) -> float:
    """The evidence, less what chance gives, that the marked responses are high, low or extreme."""
    orderings = y, -y, np.abs(y - median(y))
    evidence = max(tilt_evidence(values, marks) for values in orderings)
    return evidence - TUNING.parameter_cost - 2 * float(np.log(len(orderings)))


def tilt_evidence(values: Floats, missed: Floats) -> float:
    """The deviance by which the chance of a miss grows with the rank of ``values``.

    It is the likelihood ratio of an exponential tilt of the ranks. Under random misses it exceeds
    ``d`` with a probability of about ``exp(-d / 2)`` at most, even with few misses or many ties.
    """
    bins = (ranks(values) * (RANK_BINS / (len(values) + 1))).astype(int)
    scores = np.arange(RANK_BINS) / RANK_BINS
    shares = np.bincount(bins, minlength=RANK_BINS) / len(values)
    cumulants = np.log(_TILTED @ shares + 1e-300) + TILTS
    gains = TILTS * (missed @ scores[bins]) - missed.sum() * cumulants
    # The misses vary less than Poisson counts would, which narrows what chance can do.
    dispersion = missed.var() / (missed.mean() + 1e-300)
    return float(2 * max(gains.max(), 0) / (dispersion or 1.0))


_TILTED = np.exp(np.outer(TILTS, np.arange(RANK_BINS) / RANK_BINS - 1))


def _orderings(
    missed: Floats, robust: HeldOut, everyone: HeldOut, flags: Flags
) -> Iterator[tuple[Place, Floats]]:
    """Each place, with values that are high for the rows in it."""
    fit = robust.fit
    problem = fit.working.problem
    # A wrong label can show only where the fit is sure, so these say nothing about labels.
    if fit.prior.terms and not problem.family.has_classes:
        # With a link, a held-out prediction is one scoring step, and still follows a gross miss.
        if problem.family.has_additive_errors:
            shift = _shift(fit, everyone.fit)
            above = problem.y > robust.linear
            yield Place("fit"), np.where(above, 1, -1) * (shift - median(shift))
        yield Place("fitted", end="high"), fit.held_out
        yield Place("fitted", end="low"), -fit.held_out
    for k, column in enumerate(problem.scalars.T):
        if len(np.unique(column)) == 2:
            yield Place("scalar", k, "high"), column
            yield Place("scalar", k, "low"), -column
    for k, column in enumerate(problem.covariates.T):
        if len(np.unique(column)) > 2:
            yield Place("covariate", k, "high"), column
            yield Place("covariate", k, "low"), -column
            yield Place("covariate", k, "both"), np.abs(column - median(column))
    for k in np.setdiff1d(np.arange(len(flags.screens)), flags.sources(fit.prior.terms)):
        yield Place("unused curve", int(k)), flags.outlyingness[:, k]
    if problem.has_subject_effects:
        subjects = problem.clusters
        others = np.bincount(subjects)[subjects] - problem.sum_by_sample(np.ones(len(problem)))
        others_missed = np.bincount(subjects, missed)[subjects] - problem.sum_by_sample(missed)
        yield Place("subject"), others_missed / np.maximum(others, 1)


def _shift(robust: Average, everyone: Average) -> Floats:
    """How each prediction moves when all rows are fitted, but for a change of the overall slope.

    Responses that have nothing to do with their curves flatten the fit, and that is no pattern.
    """
    rows, shift = robust.working.counts > 0, everyone.held_out - robust.held_out
    centred = robust.held_out - robust.held_out[rows].mean()
    slope = centred[rows] @ shift[rows] / (centred[rows] @ centred[rows] + 1e-300)
    return shift - slope * centred
