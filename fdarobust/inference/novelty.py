"""Recognising new curves that are far from those that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.robust.estimate import Estimate
from fdarobust.robust.screen import Screen

LEAST_LIMIT = 8.0
MARGIN = 2.0


@dataclass(frozen=True)
class Fence:
    screen: Screen
    limit: float

    def beyond(self, curves: Floats) -> Bools:
        return self.screen.outlyingness(curves) > self.limit


def build_fences(estimate: Estimate) -> dict[int, Fence]:
    """A fence for each curve variable in use, well outside the curves that the fit believed."""
    flags, believed = estimate.flags, (estimate.weights > 0) & ~estimate.doubted
    # A screen learnt on few curves finds new ones more outlying than its own.
    least, fences = LEAST_LIMIT * (1 + 20 / believed.size), {}
    for j in np.flatnonzero(estimate.coefficients.kept):
        source, farthest = (
            estimate.problem.source_of[j],
            flags.term_outlyingness[believed, j].max(initial=0),
        )
        fences[int(source)] = Fence(flags.screens[source], max(least, MARGIN * float(farthest)))
    return fences
