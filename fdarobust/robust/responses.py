"""Finding bad responses: a mixture of the family's error laws and a law for faults."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Bools, Floats
from fdarobust.robust.held_out import HeldOut, Refits
from fdarobust.tuning import TUNING

MOST_PASSES = 30
# The error law and the share of faults are estimated on at most this many rows.
MOST_ROWS = 2000
# The number of shares of faults that are tried, from half a row to half of the rows.
SHARES_TRIED = 6


@dataclass(frozen=True)
class Mixture:
    """What the mixture makes of one fit's held-out residuals.

    Attributes
    ----------
    faults : (n,)
        The rows whose response is more likely bad than sound.
    log_likelihood : float
        Of all the responses that were judged, less half the cost of the error law.
    standardised : (n,)
        The residuals in robust standard deviations.
    discounts : (n,) or None
        The weights of a t law, if the errors have symmetric heavy tails.
    """

    held_out: HeldOut
    faults: Bools
    log_likelihood: float
    standardised: Floats
    discounts: Floats | None
    converged: bool = True


def fit_mixture(held_out: HeldOut, judged: Bools, faults: Bools) -> Mixture:
    """Classify the ``judged`` rows, with the scales that they show without the earlier ``faults``.

    The error law and the share of faults are those of greatest penalised likelihood.
    """
    problem = held_out.fit.working.problem
    family, sound = problem.family, judged & ~faults
    laws = held_out.laws(sound)
    if_bad = family.fault_density(
        problem.y, held_out.linear, problem.weights * sound, faults, laws.scale
    )
    if_bad = np.maximum(if_bad, 1e-300)
    # Nothing can be said of a row that has no prediction.
    if_sound = np.where(held_out.alone, if_bad, laws.density)

    rows = np.flatnonzero(judged)
    rows = rows[thin(len(rows), MOST_ROWS)]
    shares = np.geomspace(0.5 / len(rows), 0.5, SHARES_TRIED)[:, None, None]
    densities = (1 - shares) * if_sound[:, rows] + shares * if_bad[rows]
    scores = np.log(densities) @ problem.weights[rows] - laws.cost / 2
    # The prior of the share is worth a few sound rows, lest half of a small sample pass for bad.
    scores += TUNING.fewest_rows * np.log1p(-shares[:, 0])
    scores[1:] -= family.cost_of_faults / 2
    best_share, best_law = np.unravel_index(scores.argmax(), scores.shape)

    share = shares[best_share, 0, 0]
    is_bad = share * if_bad > (1 - share) * if_sound[best_law]
    # A fault must also lie far out, or each row that left would shrink the scale and take the next.
    is_bad &= np.abs(laws.standardised) > (
        TUNING.unusual_beyond if family.has_additive_errors else 2
    )
    is_bad &= judged & ~problem.protected & family.may_be_fault(problem.y, problem.weights)
    discounts = laws.discounts.get(int(best_law))
    return Mixture(held_out, is_bad, float(scores.max()), laws.standardised, discounts)


def find_bad_responses(refits: Refits, judged: Bools, starts: Sequence[Bools]) -> Mixture:
    """Alternate fitting and classifying from each start's faults, and return the likeliest end.

    A start is abandoned if it calls half of the rows bad, or leaves responses that do not vary.
    """
    ends: list[Mixture] = []
    visited: set[bytes] = set()
    problem = refits.problem
    suspects = judged & problem.family.may_be_fault(problem.y, problem.weights)
    for faults in starts:
        end = _climb(refits, judged, faults & suspects, visited)
        if end is not None:
            ends.append(end)
    if ends:
        return max(ends, key=lambda end: end.log_likelihood)
    none = np.zeros_like(judged)
    return replace(fit_mixture(refits.on(judged), judged, none), faults=none, discounts=None)


def _climb(refits: Refits, judged: Bools, faults: Bools, visited: set[bytes]) -> Mixture | None:
    """Refit without the faults and classify again, while the likelihood rises or rows come back.

    Return the last pass that leaves a sound majority, or None if there is none. The passes stop
    where they join those of an earlier start.
    """
    best, likelihood = None, -np.inf
    for _ in range(MOST_PASSES):
        if faults.tobytes() in visited or not _can_be_fitted(refits, judged & ~faults):
            return best
        visited.add(faults.tobytes())
        mixture = fit_mixture(refits.on(judged & ~faults), judged, faults)
        if mixture.log_likelihood < likelihood and (mixture.faults & ~faults).any():
            return best
        likelihood, faults = mixture.log_likelihood, mixture.faults
        weights, sound = refits.problem.weights, judged & ~faults
        if weights @ sound > weights @ faults and _can_be_fitted(refits, sound):
            best = mixture
    return None if best is None else replace(best, converged=False)


def _can_be_fitted(refits: Refits, rows: Bools) -> bool:
    return bool(np.count_nonzero(rows) > 2 and np.ptp(refits.problem.y[rows]) > 0)
