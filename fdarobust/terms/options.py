"""The options of a functional term."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.exceptions import OptionError, require_choice, suggest
from fdarobust.options import require_flag
from fdarobust.terms.pretreatment import SCATTER

Stretches = tuple[tuple[Any, Any], ...]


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
    scatter: str | None = None
    smooth: Any = None
    within: Stretches | None = None
    rescale: bool = False
    extend: bool = False
    repair: bool = False

    def __post_init__(self) -> None:
        _check_whole("degree", self.degree, 2, 7)
        _check_whole("deriv", self.deriv, 0, 4)
        if self.n_basis is not None:
            _check_whole("n_basis", self.n_basis, self.smallest_basis, np.inf)
        for name in ("select", "regions", "rescale", "extend", "repair"):
            require_flag(name, getattr(self, name))
        if self.rescale and self.extend:
            raise OptionError("rescale=True leaves nothing for extend=True to fill. Choose one.")
        for name in ("penalty_weight", "periodic"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise OptionError(f"{name} must be a finite number, 0 or more, not {value!r}.")
        if self.scatter is not None:
            require_choice("scatter", self.scatter, SCATTER)
        if self.smooth is not None and not isinstance(self.smooth, (timedelta, np.timedelta64)):
            number = isinstance(self.smooth, Real) and not isinstance(self.smooth, bool)
            if not number or not 0 < self.smooth < np.inf:
                raise OptionError(
                    f"smooth must be a window's width in the grid's units, not {self.smooth!r}."
                )
        if self.within is not None:
            object.__setattr__(self, "within", _as_stretches(self.within))
            if self.periodic is True:
                raise OptionError(
                    "within= moves the ends of the grid, so give periodic= the period."
                )

    @property
    def smallest_basis(self) -> int:
        return 2 * self.degree + 1 if self.periodic else self.degree + 1

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> TermOptions:
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - set(known):
            raise OptionError(f"f() has no option {name!r}. {suggest(name, known)}")
        options = cls(**keywords)
        both_given = {"select", "penalty_weight"} <= keywords.keys()
        if both_given and bool(options.select) != (options.penalty_weight > 0):
            raise OptionError(
                f"select={options.select} contradicts penalty_weight={options.penalty_weight}, "
                "since a curve is always kept just if it has no penalty. Leave one out."
            )
        return options


def lies_within(points: Floats, stretches: Stretches) -> Bools:
    """Ends count, also where rounding has moved a point just past one."""
    low, high = np.array(stretches, dtype=float).T
    slack = 1e-7 * np.nan_to_num(np.minimum(high - low, np.ptp(points) if len(points) else 0))
    return ((points[:, None] >= low - slack) & (points[:, None] <= high + slack)).any(axis=1)


def _as_stretches(given: Any) -> Stretches:
    ends = np.array(given, dtype=object)
    if (
        ends.ndim not in (1, 2)
        or ends.shape[-1] != 2
        or not ends.size
        or any(end is None or np.ndim(end) or end != end for end in ends.flat)
    ):
        raise OptionError(
            f"within must be (start, end) on the grid, or a list of such, not {given!r:.60}."
        )
    return tuple((low, high) for low, high in ends.reshape(-1, 2).tolist())


def _check_whole(name: str, value: object, low: int, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if np.isinf(high) else f"from {low} to {high}"
        raise OptionError(f"{name} must be a whole number {limits}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class CurveWithOptions:
    """What `f` returns. ``given`` names the options that the caller passed."""

    data: Any
    options: TermOptions
    given: tuple[str, ...] = ()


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
    rescale : bool, default False
        For curves of very unequal lengths: map each one, from its first value to its last, to
        [0, 1]. It comes first, so ``within``, ``smooth`` and ``periodic`` are on that scale.
    extend : bool, default False
        Fill such curves to the length of the longest instead. Without either, they are refused.
    within : (start, end) or list of them, optional
        Use only these stretches of the grid, ends included. Nothing outside them has any effect.
    repair : bool, default False
        Find damaged stretches, such as spikes, steps or dropouts, and fill them as gaps, in
        training and new curves alike. It comes before ``scatter`` and ``smooth``.
    scatter : {"snv", "msc", "detrend"}, optional
        Take out each curve's own level and gain: by its mean and standard deviation, by its
        regression on the median training curve, or by the first and then a parabola.
    smooth : float or timedelta, optional
        The width of a Savitzky-Golay window, in the grid's units, which also takes ``deriv``. Its
        polynomial is quadratic, or of degree ``deriv`` if that is higher. It comes last.

    Returns
    -------
    object
        To pass as, or in, the ``curves`` of `FunctionalLinearModel`.
    """
    return CurveWithOptions(curves, TermOptions.from_keywords(options), tuple(options))
