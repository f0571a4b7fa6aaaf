"""The walk down the ``lam`` path."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.lasso.design import GroupLasso
from fdarobust.solver import Batch, Iterate, Solution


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
        self._start: Iterate | None = None

    def to(self, lam: float, tol: float | Floats) -> tuple[Batch, Solution]:
        """The running problems at ``lam``, and their solution."""
        if lam == 0:
            batch = self._lasso.unpenalised.batch(self._phis, self._train).take(self.running)
            return batch, self._lasso.unpenalised.solve_roughly(batch, None, tol)[0]
        batch = self.unit.at(lam)
        solution, self._start = self._lasso.solve_roughly(batch, self._start, tol)
        return batch, solution

    def keep(self, stays: Bools) -> bool:
        """Go on with some of the running problems; return whether there are any."""
        if not stays.all():
            self.unit, self.running = self.unit.take(stays), self.running[stays]
            self._start = self._start and self._start.take(stays)
        return bool(stays.any())
