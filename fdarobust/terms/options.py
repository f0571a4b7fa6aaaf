"""The options of a functional term."""

from __future__ import annotations

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from fdarobust.exceptions import OptionError, suggest


@dataclass(frozen=True, eq=False)
class TermOptions:
    """See `f`."""

    n_basis: int | None = None
    degree: int = 3
    grid: Any = None
    deriv: int = 0
    select: bool = True
    penalty_weight: float = 1.0
    periodic: bool | float = False
    regions: bool = False

    def __post_init__(self) -> None:
        _check_whole("degree", self.degree, 2, 7)
        _check_whole("deriv", self.deriv, 0, 4)
        if self.n_basis is not None:
            _check_whole("n_basis", self.n_basis, self.smallest_basis, np.inf)
        for name in ("select", "regions"):
            if not isinstance(value := getattr(self, name), (bool, np.bool_)):
                raise OptionError(f"{name} must be True or False, not {value!r}.")
        for name in ("penalty_weight", "periodic"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise OptionError(f"{name} must be a finite number, 0 or more, not {value!r}.")
        if not self.select and self.penalty_weight not in (0, 1):
            raise OptionError("select=False lifts the penalty, so leave penalty_weight out.")

    @property
    def smallest_basis(self) -> int:
        return 2 * self.degree + 1 if self.periodic else self.degree + 1

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> TermOptions:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - set(known):
            raise OptionError(f"f() has no option {name!r}. {suggest(name, known)}")
        return cls(**keywords)


def _check_whole(name: str, value: object, low: int, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if np.isinf(high) else f"from {low} to {high}"
        raise OptionError(f"{name} must be a whole number {limits}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class CurveWithOptions:
    data: Any
    options: TermOptions


def f(curves: Any, **options: Any) -> CurveWithOptions:
    """A functional term: ``f(x, ...)`` in a formula, or ``fr.f(x, ...)`` without one.

    Parameters
    ----------
    curves : curve variable
        An ``FDataGrid``, ``FDataBasis``, ``FDataIrregular``, 2-D array or DataFrame.
    n_basis : int, optional
        Number of B-splines for the coefficient function. The default suits the grid and sample.
    degree : int, default 3
        Their degree, from 2 to 7.
    grid : array_like, optional
        The position of each column. By default these are the labels, or evenly spaced on [0, 1].
    deriv : int, default 0
        Use this derivative of the curves.
    select : bool, default True
        False keeps the curve in the model, by leaving it out of the group-lasso penalty.
    penalty_weight : float, default 1
        Multiplies this term's penalty. Zero is the same as ``select=False``.
    periodic : bool or float, default False
        True joins the coefficient function smoothly at the two ends of the grid. A number is the
        period, for a grid that stops short of it, such as 24 for the hours 0 to 23.
    regions : bool, default False
        True makes the coefficient function exactly zero where the curve does not matter.

    Returns
    -------
    object
        To pass as, or in, the ``curves`` of `FunctionalLinearModel`.
    """
    return CurveWithOptions(curves, TermOptions.from_keywords(options))
