"""Priors whose size varies along the grid, for a narrow band or a noisy end."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from fdarobust._typing import Floats
from fdarobust.tuning import TUNING


@dataclass(frozen=True)
class Window:
    """A bell on the unit interval, by which a coefficient function of the even prior is multiplied.

    The default is a bell as wide as the whole domain, whose `parts` are the widest ones in use.
    """

    centre: float = 0.5
    width: float = 1.0

    @property
    def parts(self) -> list[Window]:
        """The narrower windows that tile this one."""
        count = TUNING.window_parts
        places = (np.arange(count) + 0.5) / count - 0.5
        return [Window(self.centre + self.width * place, self.width / count) for place in places]

    @property
    def cost(self) -> float:
        """The deviance that pays for picking one of all the windows of this width."""
        return float(-2 * np.log(self.width))

    def apply(self, cosines: Floats) -> Floats:
        """Multiply functions by the window, given their cosine coefficients on the last axis.

        The map is symmetric, so it serves for a curve's columns and for coefficients alike.
        """
        count = cosines.shape[-1]
        points = (np.arange(count) + 0.5) / count
        bell = np.exp(-(((points - self.centre) / self.width) ** 2))
        return fft.dct(fft.idct(cosines, norm="ortho") * bell, norm="ortho", overwrite_x=True)
