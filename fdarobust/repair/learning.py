"""Learning to mend curves from the training curves, damaged as they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import median, quantile
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.repair.bins import FINE_BEYOND, bin_medians
from fdarobust.repair.estimation import estimate_law, find_suspects
from fdarobust.repair.law import apply_filters
from fdarobust.repair.peaks import find_real_peaks
from fdarobust.repair.scan import WIDEST, alarms, noise_variances
from fdarobust.repair.search import CELLS_AT_ONCE, Mender, find_wide
from fdarobust.repair.stuck import find_stuck, learn_tie_surprise

FEWEST_CURVES, FEWEST_POINTS = 8, 12
# The law is learnt from at most the first number of curves, and real peaks from the second.
CURVES_FOR_LAW, CURVES_FOR_PEAKS = 80, 200
# An alarm is at least this, which normal noise all but never reaches. Where sound curves have
# sharp features of their own, it is this many times what most of them reach.
LEAST_LIMIT, TIMES_USUAL = 40.0, 10.0
# Damage is gross if its alarm is this many times the limit.
TIMES_GROSS = 5.0
# Noiseless curves are taken to have this much noise, as a share of their innovations' variance.
LEAST_NOISE = 1e-6


def can_learn(curves: Floats) -> bool:
    return curves.shape[1] >= FEWEST_POINTS and len(distinct_rows(curves)) >= FEWEST_CURVES


def learn_to_mend(curves: Floats, gaps: Bools, responses: Floats) -> tuple[Mender, Floats, Bools]:
    """A mender, and what its ``mend`` returns for these curves.

    ``responses`` has a column for each response. A peak that they bear out is left alone.
    """
    shuffled = distinct_rows(curves)
    some = shuffled[:CURVES_FOR_LAW]
    coarse = None
    if curves.shape[1] > FINE_BEYOND:
        rows = shuffled[:CURVES_FOR_PEAKS]
        binned = bin_medians(curves[rows]), bin_medians(gaps[rows]) > 0
        coarse = learn_to_mend(*binned, responses[rows])[0] if can_learn(binned[0]) else None
    mender, mended_some, damaged_some = _alternate(curves[some], gaps[some], coarse)
    mended, damaged = curves.copy(), np.zeros_like(gaps)
    mended[some], damaged[some] = mended_some, damaged_some
    for rows in _in_parts(np.delete(np.arange(len(curves)), some), curves):
        mended[rows], damaged[rows] = mender.mend(curves[rows], gaps[rows])

    # Rare peaks are in the mended rows, so up to half of the places go to those.
    is_damaged = damaged[shuffled].any(axis=1)
    first = is_damaged & (is_damaged.cumsum() <= CURVES_FOR_PEAKS // 2)
    tested = np.r_[shuffled[first], shuffled[~first]][:CURVES_FOR_PEAKS]
    removed = (curves[tested] - mended[tested]) * damaged[tested]
    peaks = find_real_peaks(removed, mended[tested], responses[tested])
    if len(peaks):
        mender = replace(mender, law=mender.law.allowing(peaks))
        mended, damaged = mender.mend(curves, gaps)
    return mender, mended, damaged


def find_gross_damage(curves: Floats, gaps: Bools, responses: Floats) -> Bools:
    """The rows with a local fault that is beyond doubt, for advice to a user who did not ask."""
    mender, _, damaged = learn_to_mend(curves, gaps, responses)
    rows = np.flatnonzero(damaged.any(axis=1))
    strict = replace(mender, limit=TIMES_GROSS * mender.limit)
    shares = np.zeros(len(curves))
    shares[rows] = strict.mend(curves[rows], gaps[rows])[1].mean(axis=1)
    return (shares > 0) & (shares <= WIDEST)


def transfer_mender(mender: Mender, shift: Floats, standards: Floats) -> Mender:
    """The mender for an instrument that adds ``shift``, and on which ``standards`` are typical."""
    if mender.coarse is not None:
        binned = bin_medians(shift[None])[0], bin_medians(standards)
        mender = replace(mender, coarse=transfer_mender(mender.coarse, *binned))
    law = mender.law
    law = replace(law, centre=law.centre + apply_filters(law.filters, shift[None])[0])
    noise = law.noise(law.innovations(standards))
    # What the standards' noise still has in common is the instrument's, as far as it beats chance.
    common = median(noise)
    by_chance = np.pi / 2 * median(noise_variances((noise - common) ** 2)) / (len(noise) - 1)
    common *= max(1 - by_chance / (np.mean(common**2) or 1.0), 0)
    limit = max(mender.limit, _limit((noise - common) ** 2, mender.usual))
    return replace(mender, law=replace(law, centre=law.centre + common), limit=limit)


def _limit(squares: Floats, usual: float) -> float:
    """The alarm that sound curves with such squared noise seldom reach."""
    worst = alarms(squares, np.maximum(noise_variances(squares), usual)).max(axis=1)
    return max(LEAST_LIMIT, TIMES_USUAL * float(quantile(worst, 0.6)))


def distinct_rows(curves: Floats) -> Ints:
    """One row of each distinct curve, in a random order that does not depend on the rows' own."""
    rng = np.random.default_rng(0)
    weights, parts = rng.random(curves.shape[1]), _in_parts(np.arange(len(curves)), curves)
    keys = np.concatenate([(curves[rows] * weights).sum(axis=1) for rows in parts])
    return rng.permutation(np.unique(keys, return_index=True)[1])


def _in_parts(rows: Ints, curves: Floats) -> list[Ints]:
    """So that no step needs a further copy of all the curves."""
    return np.array_split(rows, 1 + len(rows) * curves.shape[1] // CELLS_AT_ONCE)


def _alternate(curves: Floats, gaps: Bools, coarse: Mender | None) -> tuple[Mender, Floats, Bools]:
    """Estimate the law, mend the curves by it, and do both again on the mended curves."""
    tie_surprise = learn_tie_surprise(curves)
    unit = float(median(np.abs(curves - median(curves)).mean(axis=1))) or 1.0
    mended, damaged = curves, find_suspects(curves / unit) | find_stuck(curves, tie_surprise)
    damaged |= find_wide(curves, gaps, coarse)
    for is_filled in False, True:
        unknown = damaged | gaps
        law, held_out = estimate_law(mended / unit, unknown, is_filled)
        usual = max(float(median(noise_variances(held_out**2))), LEAST_NOISE)
        limit = _limit(np.where(unknown, usual, held_out**2), usual)
        mender = Mender(
            replace(law, filters=law.filters / unit), usual, limit, tie_surprise, coarse
        )
        mended, damaged = mender.mend(curves, gaps)
        if not damaged.any():
            break
    return mender, mended, damaged
