"""What every part of the results starts from."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from fdarobust.exceptions import NotAvailableError, OptionError, suggest
from fdarobust.fit.fit import Fit

T = TypeVar("T")


class ResultsBase:
    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._names = [curve.name for curve in fit.layout.inputs]
        self.selected = [self._names[j] for j in np.flatnonzero(fit.kept_curves)]

    def _require_curves(self, call: str) -> None:
        if not self._names:
            raise NotAvailableError(f"{call}() needs a curve, and the model has none. Add f(...).")

    @staticmethod
    def _of_lasso(diagnostic: T | None) -> T:
        if diagnostic is None:
            raise NotAvailableError("This describes the group lasso, and this fit has none.")
        return diagnostic

    def _position(self, name: str) -> int:
        if name not in self._names:
            raise OptionError(f"The model has no curve {name!r}. {suggest(name, self._names)}")
        return self._names.index(name)
