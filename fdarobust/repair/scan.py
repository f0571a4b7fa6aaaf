"""From a curve's noise to an alarm, and from the alarm to the two ends of a damaged stretch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._numerics import MAD_TO_SD, median
from fdarobust._typing import Floats
from fdarobust.repair.estimation import CLIP
from fdarobust.repair.law import CurveLaw

# In noise variances, what a point must add to be part of an alarm, and of a damaged stretch.
ALARM_COST, POINT_COST = 4.0, 3.0
# A stretch ends once its score has fallen this far, so that it does not reach for the next fault.
MOST_FALL = 20.0
# The largest share of the grid in one stretch.
WIDEST = 0.25
# A scan first looks this many points ahead, and further only if its score has not yet fallen.
FIRST_LOOK = 30


def noise_variances(squares: Floats) -> Floats:
    """A robust variance for each row of squared noise."""
    most = (CLIP * MAD_TO_SD) ** 2 * median(squares.T)
    return np.minimum(squares, most[:, None]).mean(axis=1)


def alarms(squares: Floats, variances: Floats) -> Floats:
    """Page's cumulative sums (n, m + 1): the best score of a stretch that stops at each place."""
    sums = np.zeros((len(squares), squares.shape[1] + 1))
    np.cumsum(squares / variances[:, None] - ALARM_COST, axis=1, out=sums[:, 1:])
    return sums - np.minimum.accumulate(sums, axis=1)


def alarm_span(sums: Floats, sizes: Floats) -> tuple[int, int]:
    """The start and stop of the loud points around the peak of one curve's loudest alarm.

    ``sizes`` is the squared noise over its variance.
    """
    stop = int(sums.argmax())
    start = int(np.flatnonzero(sums[:stop] == 0)[-1])
    peak, reach = start + int(sizes[start:stop].argmax()), int(WIDEST / 2 * len(sizes))
    after, before = (
        _best_before_fall(np.cumsum(side[:reach] - ALARM_COST), 0)[0]
        for side in (sizes[peak:], sizes[peak::-1])
    )
    return peak - before, peak + after + 1


def _best_before_fall(scores: Floats, least: int) -> tuple[int, bool]:
    """Where the scores peak before they fall far, past the ``least`` first, and whether they do."""
    fallen = np.maximum.accumulate(scores) - scores > MOST_FALL
    fallen[:least] = False
    return int(scores[: fallen.argmax() or None].argmax()), bool(fallen.any())


@dataclass(frozen=True)
class Scan:
    """Of one curve, with its squared ``distance`` and the ``variance`` of its noise."""

    law: CurveLaw
    gradient: Floats
    distance: float
    variance: float
    usual: float

    def locate(self, start: int, stop: int) -> tuple[int, int]:
        """The likeliest stretch near an alarm, which may have been raised by either of its ends."""
        order = self.law.order
        left, right = max(start - 2, 0), min(stop, len(self.gradient) - 1)
        onwards, last = self._grow(left, +1, 3)
        backwards, first = self._grow(right, -1, order + 3)
        if onwards >= backwards:
            first = self._grow(last, -1, last - start)[1]
            if first < left:
                last = self._grow(first, +1, last - first)[1]
        else:
            last = self._grow(first, +1, right - first - order - 1)[1]
            if last > right:
                first = self._grow(last, -1, last - first)[1]
        return first, last + 1

    def _grow(self, anchor: int, direction: int, least: int) -> tuple[float, int]:
        """The score and the far end of the best stretch from ``anchor``.

        The search does not give up within the first ``least`` points.
        """
        size, usual = len(self.gradient), self.usual
        room = min(int(WIDEST * size), size - anchor if direction > 0 else anchor + 1)
        width = max(least, 0) + FIRST_LOOK
        while True:
            width = min(width, room)
            gains = self.law.gains(anchor, anchor + direction * width, self.gradient)
            # A large fault inflates the curve's variance, which the rest then shows to be lower.
            rest = max(self.distance - gains[-1], 1e-13 * self.distance) / (size - width)
            costs = POINT_COST * np.arange(1, width + 1)
            scores = gains / max(min(self.variance, rest), usual) - costs
            best, has_fallen = _best_before_fall(scores, max(least, 0))
            if has_fallen or width == room:
                break
            width *= 4
        return float(gains[best] - usual * costs[best]), anchor + direction * best
