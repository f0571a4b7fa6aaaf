"""What every part of the results starts from."""

from __future__ import annotations

import numpy as np

from fdarobust.exceptions import NotAvailableError, OptionError, suggest
from fdarobust.fit.live import AnyFit, LiveFit
from fdarobust.fit.parts import SavedFit


class ResultsBase:
    def __init__(self, fit: AnyFit) -> None:
        self._fit = fit
        self._names = [curve.name for curve in fit.layout.inputs]
        self.selected = [self._names[j] for j in np.flatnonzero(fit.outcome.coefficients.kept)]

    @property
    def _live(self) -> LiveFit:
        if isinstance(self._fit, SavedFit):
            raise NotAvailableError(
                "A loaded model holds nothing about single rows of its training data. Use "
                "predict(), or refit; pickle keeps the data, for files that you trust."
            )
        return self._fit

    def _require_curves(self, call: str) -> None:
        if not self._names:
            raise NotAvailableError(f"{call}() needs a curve, and the model has none. Add f(...).")

    def _position(self, name: str) -> int:
        if name not in self._names:
            raise OptionError(f"The model has no curve {name!r}. {suggest(name, self._names)}")
        return self._names.index(name)
