"""Concave group penalties, which are fitted as a sequence of weighted group lassos.

Each is given by its slope relative to the lasso's, as a function of a group's size in units of
its threshold. The slope never falls under `FLOOR`, because the penalty also does the smoothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats

FLOOR = 0.01


@dataclass(frozen=True)
class Concave:
    """A slope of 1 up to ``start``, falling linearly to nothing at ``end``."""

    start: float
    end: float

    def slope(self, size: Floats) -> Floats:
        return np.clip((self.end - size) / (self.end - self.start), FLOOR, 1)

    def value(self, size: Floats) -> Floats:
        levels_off = self.end - FLOOR * (self.end - self.start)
        falling = np.clip(size, self.start, levels_off)
        return (
            np.minimum(size, self.start)
            + (falling - self.start) * (1 + self.slope(falling)) / 2
            + FLOOR * np.maximum(size - levels_off, 0)
        )


CONCAVE = {"scad": Concave(1.0, 3.7), "mcp": Concave(0.0, 3.0)}
