"""Where a model of version 1 predicts by other rules than a new one, and must go on doing so."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.data.completion import DRAWS, CurveModel
from fdarobust.inference.novelty import Fence
from fdarobust.robust.screen import FLAG_ABOVE
from fdarobust.terms.inputs import CurveInput


class InputWithoutHoles(CurveInput):
    """Its integrals cross any hole in the grid."""

    @cached_property
    def holes(self) -> Ints:
        return np.zeros(0, dtype=int)

    @property
    def wraps_across_hole(self) -> bool:
        return False


class CurveModelWithoutErrors(CurveModel):
    """Its errors were never calibrated, so the gaps that it fills do not widen an interval."""

    def errors(self, steps: Floats, seed: int = 0) -> Floats:
        return np.zeros((DRAWS, len(self.mean)))


class ScreenFence(Fence):
    """It measures a curve by the screen's own outlyingness."""

    def novelty(self, curves: Floats) -> Floats:
        return FLAG_ABOVE / self.limit * self.screen.outlyingness(curves)
