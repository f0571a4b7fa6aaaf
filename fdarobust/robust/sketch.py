"""A smaller problem on which the rows can be judged quickly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import principal_axes
from fdarobust._typing import Floats
from fdarobust.mixed.prior import Prior
from fdarobust.problem import Block, Problem

SKETCH_COLUMNS = 64


def sketch(problem: Problem, prior: Prior) -> tuple[Problem, Prior]:
    """Replace each wide block in the prior by its leading principal components under that prior."""
    blocks, variances = list(problem.blocks), dict(prior.variances)
    for j, own in prior.variances.items():
        if min(len(problem), len(own)) > 1.3 * SKETCH_COLUMNS:
            blocks[j], variances[j] = _leading_components(blocks[j], own), np.ones(SKETCH_COLUMNS)
    return replace(problem, blocks=blocks), Prior(variances)


def _leading_components(block: Block, variances: Floats) -> Block:
    scaled = block.columns[:, : len(variances)] * np.sqrt(variances)
    # Wild rows are cut down to the usual size, so that they do not take over the components.
    tamed = scaled / np.sqrt(np.maximum(np.vecdot(scaled, scaled), 1))[:, None]
    columns = scaled @ principal_axes(tamed)[1][:, :SKETCH_COLUMNS]
    return replace(block, columns=columns, roughness=np.zeros(SKETCH_COLUMNS), prior=None, n_free=0)
