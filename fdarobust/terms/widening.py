"""A coefficient function on the domain of the scikit-fda curves that it was fitted on."""

from __future__ import annotations

from typing import Any

import numpy as np

# In steps between knots. scikit-fda's Gram matrices are wrong if a knot is repeated outright.
DROP_WITHIN = 1e-7


def on_domain(function: Any, domain: tuple[float, float] | None) -> Any:
    """A B-spline FDataBasis on the wider ``domain``, and zero where it was not defined."""
    if domain is None:
        return function
    basis, knots = function.basis, np.array(function.basis.knots)
    drop = DROP_WITHIN * (knots[1] - knots[0]) * np.arange(1, basis.order)
    before = np.r_[domain[0], knots[0] - drop[::-1]] if domain[0] < knots[0] - drop[-1] else []
    after = np.r_[knots[-1] + drop, domain[1]] if domain[1] > knots[-1] + drop[-1] else []
    knots = np.r_[before, knots, after]
    knots[[0, -1]] = domain
    return function.copy(
        basis=type(basis)(knots=knots, order=basis.order),
        coefficients=np.pad(function.coefficients, [(0, 0), (len(before), len(after))]),
    )
