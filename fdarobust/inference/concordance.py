"""Harrell's concordance: how often the earlier of two failures had the higher risk."""

from __future__ import annotations

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.families.risk_sets import FollowUp


def concordance(follow_up: FollowUp, status: Floats, weights: Floats, risks: Floats) -> float:
    """Compare each event with the rows of its stratum that outlasted it. Equal risks count half.

    A row that was censored at the time of an event outlasted it. NaN if no pair can be compared.
    """
    order = 2 * follow_up.moment_of + (status == 0)
    ranks = np.unique(risks, return_inverse=True)[1]
    events, strata = weights * status, follow_up.strata * len(ranks)
    pairs = events @ _outlasting(strata, order, weights)
    agreeing = events @ _outlasting(strata + ranks, order, weights) / 2
    # Two different ranks share their leading bits, and the higher has a 1 in the next.
    for bit in range(int(ranks.max(initial=0)).bit_length()):
        higher = (ranks >> bit) & 1
        lower_ones = _outlasting(strata + (ranks >> (bit + 1)), order, weights * (1 - higher))
        agreeing += (events * higher) @ lower_ones
    return float(agreeing / pairs) if pairs > 0 else np.nan


def _outlasting(groups: Ints, order: Ints, weights: Floats) -> Floats:
    """Return for each row the weight of the rows of its group that come later in the order."""
    span = order.max(initial=0) + 1
    groups = np.unique(groups, return_inverse=True)[1]
    keys = groups * span + order
    sorting = keys.argsort()
    running = np.append(0, weights[sorting].cumsum())
    ends, starts = keys[sorting].searchsorted([(groups + 1) * span, keys + 1])
    return running[ends] - running[starts]
