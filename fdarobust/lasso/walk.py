"""The walk down the ``lam`` path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.lasso.design import GroupLasso
from fdarobust.solver import Batch, Solution, interpolate, interpolation_gap

# As a ratio of lam: a longer leap takes as many passes as the steps that it skips.
LONGEST_LEAP = 3.5


@dataclass(frozen=True)
class _Stop:
    """The solution at one ``lam``, and the plain lasso's, from which the next one starts."""

    lam: float
    solution: Solution
    start: Solution

    def relative_to(self, lam: float) -> tuple[float, Solution]:
        return self.lam / lam, self.solution

    def take(self, which: Bools) -> _Stop:
        return _Stop(self.lam, self.solution.take(which), self.start.take(which))


class Walk:
    """Rough fits of each ``phi`` with each row of weights, every one started from the last.

    ``running`` holds the positions, among those it began with, of the problems that go on.
    """

    def __init__(
        self,
        lasso: GroupLasso,
        phis: Sequence[float],
        train: Floats,
        adaptive: Floats | None = None,
    ) -> None:
        self._lasso, self._phis, self._train = lasso, phis, train
        self.unit = lasso.batch(phis, train, adaptive)
        self.running: Ints = np.arange(len(self.unit))
        self._stops: list[_Stop] = []

    def to(
        self, lam: float, tol: float | Floats, later: Floats | None = None
    ) -> tuple[Batch, Solution]:
        """The running problems at ``lam``, and their solution.

        Told the ``later`` values, it leaps ahead where the path is straight enough to interpolate.
        """
        lasso = self._lasso
        if lam == 0:
            batch = lasso.unpenalised.batch(self._phis, self._train).take(self.running)
            return batch, lasso.unpenalised.solve_roughly(batch, None, tol)[0]
        batch, last = self.unit.at(lam), self._stops[-1] if self._stops else None
        if last is None or lam < last.lam:
            target = lam if later is None else self._farthest(batch, lam, tol, later)
            found = lasso.solve_roughly(self.unit.at(target), last.start if last else None, tol)
            self._stops = [*self._stops[-1:], _Stop(target, *found)]
            if target == lam:
                return batch, found[0]
        return batch, self._between(batch, lam, np.broadcast_to(tol, len(batch)))

    def _farthest(self, batch: Batch, lam: float, tol: float | Floats, later: Floats) -> float:
        """Return the least ``lam`` to leap to, such that interpolating still meets ``tol``.

        The error is forecast from the last stretch, and grows as the square of a stretch's length.
        """
        if len(self._stops) < 2 or self._lasso.concave:
            return lam
        above, below = self._stops
        later = later[later > below.lam / LONGEST_LEAP]
        if len(later) < 2:
            return lam
        used = (
            np.max(interpolation_gap(batch, above.relative_to(lam), below.relative_to(lam)) / tol)
            + 1e-12
        )
        fits = np.log(below.lam / later) * np.sqrt(used) < np.log(above.lam / below.lam)
        return later[fits].min(initial=lam)

    def _between(self, batch: Batch, lam: float, tol: Floats) -> Solution:
        """Interpolate between the last two stops, and solve where that is not accurate enough."""
        above, below = self._stops
        solution = interpolate(batch, above.relative_to(lam), below.relative_to(lam), tol)
        missed = ~solution.converged
        if missed.any():
            start = solution.take(missed)
            solution.put(
                missed, self._lasso.solve_roughly(batch.take(missed), start, tol[missed])[0]
            )
            self._stops[int(lam == below.lam)] = _Stop(lam, solution, solution)
        return solution

    def keep(self, stays: Bools) -> bool:
        """Go on with some of the running problems; return whether there are any."""
        if not stays.all():
            self.unit, self.running = self.unit.take(stays), self.running[stays]
            self._stops = [stop.take(stays) for stop in self._stops]
        return bool(stays.any())
