"""Recognising new curves that are far from those that a model was fitted on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.methods import Fit
from fdarobust.robust.screen import Screen

LEAST_LIMIT = 8.0
MARGIN = 2.0


@dataclass(frozen=True)
class Fence:
    screen: Screen
    limit: float

    def beyond(self, curves: Floats) -> Bools:
        return self.screen.outlyingness(curves) > self.limit


def build_fences(fit: Fit) -> dict[str, Fence]:
    """By a term's name, one fence for each set of curves in use, well outside the rows kept."""
    flags, believed = fit.flags, fit.weights > 0
    # A screen learnt on few curves finds new ones more outlying than its own.
    least, kept = LEAST_LIMIT * (1 + 20 / believed.size), np.flatnonzero(fit.coefficients.kept)
    sources, first = np.unique(flags.source_of[kept], return_index=True)
    return {
        fit.terms[j].curve.name: Fence(
            flags.screens[k], max(least, MARGIN * flags.outlyingness[believed, k].max())
        )
        for k, j in zip(sources, kept[first], strict=True)
    }
