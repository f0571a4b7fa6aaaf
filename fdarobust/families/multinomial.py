"""A response that is one of several classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fdarobust._typing import Floats
from fdarobust.families.gaussian import Gaussian


@dataclass(frozen=True)
class Multinomial(Gaussian):
    """The classes are coded 0, 1, ..., and fitted jointly.

    That fit regresses contrasts of their indicators by least squares, so the law that it needs for
    a single column is the normal one.
    """

    name = "multinomial"
    has_many_classes = True

    def can_fit_fold(self, y: Floats) -> bool:
        return bool(np.ptp(y))
