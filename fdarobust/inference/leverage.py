"""Bounding the leverage of rows whose curves lie far out, without leaving any row out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.estimate import Estimate
from fdarobust.problem import Block
from fdarobust.robust.screen import FLAG_ABOVE

# A flagged curve is drawn in by this power of its outlyingness over the flag's limit. So a patient
# just past the limit counts nearly in full, and a gross fault hardly at all.
POWER = 3.0


def leverage_factors(fit: Estimate) -> Floats:
    """Return, for each row and block, the factor from 0 to 1 that draws its curve in."""
    far = np.maximum(fit.flags.outlyingness_by_block / FLAG_ABOVE, 1)
    return np.where(fit.problem.protected[:, None], 1, far**-POWER)


def row_weights(factors: Floats) -> Floats:
    """Return the weights that give whole rows the leverage of their most drawn-in curve."""
    return factors.min(axis=1, initial=1) ** 2


def with_bounded_leverage(blocks: list[Block], factors: Floats) -> list[Block]:
    """Multiply each block's rows by their ``factors``. A row of zeros is the usual curve."""
    return [
        block if (own == 1).all() else replace(block, columns=block.columns * own[:, None])
        for block, own in zip(blocks, factors.T, strict=True)
    ]
