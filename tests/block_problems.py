"""Problems made straight from columns, for tests of what lies under the model."""

import numpy as np

from fdarobust.families import get_family
from fdarobust.problem import Block, Problem, Units


def block_problem(n, count, family="gaussian", size=6, noise=0.5, seed=0):
    """A problem in which the first block and a scalar matter, and its linear predictor."""
    rng, order = np.random.default_rng(seed), np.arange(size)
    blocks = [
        Block(0.8 * rng.normal(size=(n, size)) / (1 + order), (np.pi * order) ** 4)
        for _ in range(count)
    ]
    scalars = np.column_stack([np.ones(n), rng.normal(size=n)])
    offset = None if family == "gaussian" else rng.uniform(0, 1, n)
    eta = blocks[0].columns[:, :3] @ [1, -1.5, 1] + 0.3 * scalars[:, 1]
    eta += 0 if offset is None else offset
    y = {
        "gaussian": eta + noise * rng.normal(size=n),
        "binomial": rng.logistic(size=n) < eta,
        "poisson": rng.poisson(np.exp(eta)),
        "negative_binomial": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
    }[family].astype(float)
    units = Units(0.0, 1.0, np.zeros(2), np.ones(2))
    problem = Problem(
        y, np.ones(n), None, scalars, blocks, [], np.arange(n), units,
        scalars[:, 1:], np.zeros(n, dtype=bool), family=get_family(family), offset=offset,
    )  # fmt: skip
    return problem, eta
