"""Finding and filling the damaged stretches of curves, given the law of sound ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.repair.bins import bin_medians, points_of_bins
from fdarobust.repair.law import CurveLaw, apply_filters, touched_innovations
from fdarobust.repair.runs import list_runs, max_over_runs
from fdarobust.repair.scan import Scan, alarm_span, alarms, noise_variances
from fdarobust.repair.stuck import find_stuck

# A fault on more than this share of the grid is not a local one.
MOST_UNKNOWN = 0.5
MOST_STRETCHES = 25
# A fault is gross if it multiplies the variance of the whole curve's noise by this much.
GROSS = 10.0
# A point is clearly damaged if it is off by this share of the largest fault in its stretch.
CLEAR = 0.1
# A fault whose ends are under this share of its height fades into the noise, so its stretch is
# widened by this share at each end.
SOFT_END, MARGIN = 0.4, 0.15
CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Mender:
    """Mends each curve by itself.

    Attributes
    ----------
    usual : float
        The variance of a typical sound curve's noise.
    limit : float
        A curve is searched while its `alarms` exceed this.
    tie_surprise : (m - 1,)
        From `learn_tie_surprise`.
    coarse : Mender or None
        On a fine grid, it finds wide faults among the `bin_medians`.
    """

    law: CurveLaw
    usual: float
    limit: float
    tie_surprise: Floats
    coarse: Mender | None

    def mend(self, curves: Floats, gaps: Bools | None = None) -> tuple[Floats, Bools]:
        """The curves with their damage filled, and the points that were damaged.

        ``gaps`` marks points that were never observed, and hold a filling already. They are filled
        again only in a curve that has damage, since that damage was part of the first filling.
        """
        gaps = np.zeros(curves.shape, dtype=bool) if gaps is None else gaps
        mended, damaged = curves.copy(), np.zeros_like(gaps)
        stride = max(CELLS_AT_ONCE // curves.shape[1], 1)
        for first in range(0, len(curves), stride):
            part = slice(first, first + stride)
            filled, unknown = self._search(curves[part], gaps[part])
            damaged[part] = unknown & ~gaps[part]
            np.copyto(mended[part], filled, where=damaged[part].any(axis=1, keepdims=True))
        return mended, damaged

    def _search(self, curves: Floats, gaps: Bools) -> tuple[Floats, Bools]:
        """The filled curves, and their unknown points."""
        given = gaps | find_stuck(curves, self.tie_surprise) | find_wide(curves, gaps, self.coarse)
        is_local = given.mean(axis=1) <= MOST_UNKNOWN
        given &= is_local[:, None]
        filled, unknown = curves.copy(), given.copy()
        counts = self._add_stretches(filled, unknown, np.flatnonzero(is_local))

        # An early stretch, placed while other faults were still there, may have taken in sound
        # points. So start again from the points that turned out to be far off.
        rows = np.flatnonzero(counts > 1)
        faults, found = np.abs(curves[rows] - filled[rows]), (unknown & ~given)[rows]
        clear = given[rows] | (found & (faults > CLEAR * max_over_runs(found, faults)))
        is_trimmed = (clear != unknown[rows]).any(axis=1)
        rows = rows[is_trimmed]
        filled[rows], unknown[rows] = curves[rows], clear[is_trimmed]
        self._add_stretches(filled, unknown, rows)

        margins = _margins(curves - filled, unknown & ~given) & ~unknown
        unknown |= margins
        self._fill(filled, unknown, np.flatnonzero(margins.any(axis=1)))
        return filled, unknown

    def _add_stretches(self, curves: Floats, unknown: Bools, rows: Ints) -> Ints:
        """Fill the worst stretch of each of these rows, in place, while it raises an alarm.

        Returns how many stretches each row gained.
        """
        counts, most = np.zeros(len(curves), dtype=int), MOST_UNKNOWN * curves.shape[1]
        self._fill(curves, unknown, rows[unknown[rows].any(axis=1)])
        while len(rows):
            grown = []
            for k, start, stop in self._worst_stretches(curves[rows], unknown[rows]):
                own = unknown[rows[k]]
                added = stop - start - np.count_nonzero(own[start:stop])
                if 0 < added <= most - np.count_nonzero(own):
                    own[start:stop] = True
                    grown.append(k)
            rows = rows[grown]
            self._fill(curves, unknown, rows)
            counts[rows] += 1
            rows = rows[counts[rows] < MOST_STRETCHES]
        return counts

    def _fill(self, curves: Floats, unknown: Bools, rows: Ints) -> None:
        """Put the conditional mean at the unknown points of these rows, in place."""
        if not len(rows):
            return
        law, points = self.law, [np.flatnonzero(unknown[row]) for row in rows]
        for row, own in zip(rows, points, strict=True):
            # Any start gives the same mean, but a code such as 1e30 would cost all its digits.
            known = np.flatnonzero(~unknown[row])
            curves[row, own] = np.interp(own, known, curves[row, known])
        gradients = law.gradient(law.noise(law.innovations(curves[rows])))
        for row, own, gradient in zip(rows, points, gradients, strict=True):
            curves[row, own] -= law.excess(own, gradient)

    def _worst_stretches(self, curves: Floats, unknown: Bools) -> list[tuple[int, int, int]]:
        """The row, start and stop of one stretch in each curve that raises an alarm."""
        innovations = self.law.innovations(curves)
        noise = self.law.noise(innovations)
        variances = noise_variances(np.where(unknown, self.usual, noise**2))
        is_gross = self._hold_scores(innovations, noise, variances, unknown)
        squares, variances = noise**2 * ~unknown, np.maximum(variances, self.usual)
        sums = alarms(squares, variances)
        rows, stretches = np.flatnonzero(sums.max(axis=1) > self.limit), []
        for row, gradient in zip(rows.tolist(), self.law.gradient(noise[rows]), strict=True):
            law = self.law.without_components if is_gross[row] else self.law
            alone = gradient**2 / law.diagonal * ~unknown[row]
            if alone.max() > variances[row] * sums[row].max():  # one point explains it all
                stretches.append((row, int(alone.argmax()), int(alone.argmax()) + 1))
                continue
            distance = noise[row] @ (noise if is_gross[row] else innovations)[row]
            scan = Scan(law, gradient, distance, variances[row], self.usual)
            span = alarm_span(sums[row], squares[row] / variances[row])
            stretches.append((row, *scan.locate(*span)))
        return stretches

    def _hold_scores(
        self, innovations: Floats, noise: Floats, variances: Floats, unknown: Bools
    ) -> Bools:
        """Mark the rows with a gross fault, and correct their noise and its variance in place.

        Such a fault drags the components' scores with it, and so shows all along the curve. With
        the scores held at a robust estimate, it shows only where it is.
        """
        law, is_gross = self.law, np.zeros(len(noise), dtype=bool)
        rows = np.flatnonzero(variances > GROSS * self.usual)
        if not len(rows):
            return is_gross
        touched = touched_innovations(unknown[rows], law.order)
        held = law.robust_noise(innovations[rows], touched)
        own = noise_variances(np.where(touched, self.usual, held**2))
        is_gross[rows] = is_lower = GROSS * own < variances[rows]
        rows, held = rows[is_lower], held[is_lower]
        # The fillings so far followed the dragged scores.
        changes = np.zeros_like(held)
        for change, marks, gradient in zip(changes, unknown[rows], law.gradient(held), strict=True):
            if marks.any():
                change[marks] = law.without_components.excess(np.flatnonzero(marks), gradient)
        noise[rows], variances[rows] = held - apply_filters(law.filters, changes), own[is_lower]
        return is_gross


def find_wide(curves: Floats, gaps: Bools, coarse: Mender | None) -> Bools:
    if coarse is None:
        return np.zeros_like(gaps)
    damaged = coarse.mend(bin_medians(curves), bin_medians(gaps) > 0)[1]
    return points_of_bins(damaged, curves.shape[1])


def _margins(faults: Floats, found: Bools) -> Bools:
    """The stretches of faults that fade out at both ends, with a margin for their tails."""
    margins = np.zeros_like(found)
    for row, start, stop in zip(*list_runs(found), strict=True):
        heights = np.abs(faults[row, start:stop])
        if max(heights[0], heights[-1]) < SOFT_END * heights.max():
            margin = round(MARGIN * len(heights))
            margins[row, max(start - margin, 0) : stop + margin] = True
    return margins
