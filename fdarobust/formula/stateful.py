"""patsy's stateful transforms, split into what they learn and what they then do with it.

Only patsy's public functions are called, so what is learnt means the same in any release of it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import patsy

from fdarobust._typing import Floats
from fdarobust.formula.expressions import PATSY_NAMES, parse


@dataclass(frozen=True)
class Learnt:
    """What one call of a stateful transform has learnt; None where that does not apply.

    Attributes
    ----------
    mean, sd : (columns,)
        Over ``count`` rows, which is the divisor of both.
    knots : (knots,)
        The lower bound, the inner knots and the upper bound.
    constraints : (constraints, columns)
        Combinations of a spline's coefficients that are held at zero.
    attributes : dict
        Of a stateful transform that the caller wrote.
    """

    mean: Floats | None = None
    sd: Floats | None = None
    count: int | None = None
    knots: Floats | None = None
    constraints: Floats | None = None
    attributes: dict[str, Any] | None = None


def run(
    code: str, names: Mapping[str, Any], learnt: tuple[Learnt, ...] | None = None
) -> tuple[Any, tuple[Learnt, ...]]:
    """Evaluate ``code``. Return its value, and what each stateful call has learnt.

    Without ``learnt`` they learn from the data in ``names``.
    """
    names, tree = {**PATSY_NAMES, **names}, parse(code)
    states = dict(enumerate(learnt or ()))

    def call(place: int, function: Any, /, *args: Any, **options: Any) -> Any:
        own = partial(_learn_own, function), partial(_apply_own, function)
        learn, apply = _STEPS.get(function, own)
        if learnt is None:
            states[place] = learn(*args, **options)
        return apply(states[place], *args, **options)

    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    stateful = [f for f in called if isinstance(f, ast.Name) and is_stateful(names.get(f.id))]
    for place, name in enumerate(sorted(stateful, key=lambda name: name.col_offset)):
        function, name.id = names[name.id], f"_stateful{place}"
        names[name.id] = partial(call, place, function)
    value = eval(compile(ast.Expression(tree), "<formula>", "eval"), names)
    return value, tuple(states.get(place, Learnt()) for place in range(len(stateful)))


def is_stateful(function: object) -> bool:
    return hasattr(function, "__patsy_stateful_transform__")


def _learn_moments(x: Any, *_: Any, **__: Any) -> Learnt:
    columns = np.asarray(x, dtype=float).reshape(len(x), -1)
    seen = np.ma.masked_invalid(columns)  # a gap in one curve must not blank the others
    return Learnt(seen.mean(axis=0).filled(np.nan), seen.std(axis=0).filled(np.nan), len(columns))


def _standardize(
    state: Learnt, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Any:
    assert state.mean is not None
    x = x if hasattr(x, "iloc") else np.asarray(x)
    if (width := np.shape(x)[1] if np.ndim(x) > 1 else 1) != len(state.mean):
        raise ValueError(f"it was fitted on {len(state.mean)} columns, and is now given {width}.")
    x = x - state.mean.squeeze() * bool(center)
    if not rescale:
        return x
    assert state.sd is not None
    assert state.count is not None
    return x / (state.sd.squeeze() * np.sqrt(state.count / np.float64(state.count - ddof)))


def _knots(x: Any, count: int, inner: Any, lower: float | None, upper: float | None) -> Floats:
    """``count`` inner knots at the quantiles of ``x``, unless they are given."""
    if inner is None:
        inner = np.quantile(x, np.linspace(0, 1, count + 2)[1:-1]) if count else []
    ends = np.min(x) if lower is None else lower, np.max(x) if upper is None else upper
    return np.array([ends[0], *np.sort(inner), ends[1]], dtype=float)


def _knot_options(knots: Floats | None) -> dict[str, Any]:
    assert knots is not None
    return {"knots": knots[1:-1], "lower_bound": knots[0], "upper_bound": knots[-1]}


def _learn_bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Learnt:
    width = patsy.bs(x, df, knots, degree, include_intercept, lower_bound, upper_bound).shape[1]
    count = width - int(degree) - bool(include_intercept)
    return Learnt(knots=_knots(np.asarray(x, dtype=float), count, knots, lower_bound, upper_bound))


def _bs(
    state: Learnt,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    *_: Any,
    **__: Any,
) -> Any:
    return patsy.bs(
        x, degree=degree, include_intercept=include_intercept, **_knot_options(state.knots)
    )


def _learn_cubic(
    spline: Callable[..., Any],
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> Learnt:
    width = spline(x, df, knots, lower_bound, upper_bound, constraints).shape[1]
    width += 0 if constraints is None else len(np.atleast_2d(constraints))
    # Unlike bs, these take quantiles of the distinct values within the bounds.
    points = np.unique(np.asarray(x, dtype=float))
    lower = points[0] if lower_bound is None else lower_bound
    upper = points[-1] if upper_bound is None else upper_bound
    inside = points[(lower <= points) & (points <= upper)]
    inner = None if knots is None else np.unique(knots)
    placed = _knots(inside, width - 2 + (spline is patsy.cc), inner, lower, upper)
    return Learnt(
        knots=placed,
        constraints=_constraint_matrix(spline(x, **_knot_options(placed)), constraints),
    )


def _cubic(spline: Callable[..., Any], state: Learnt, x: Any, *_: Any, **__: Any) -> Any:
    return spline(x, constraints=state.constraints, **_knot_options(state.knots))


def _learn_te(*bases: Any, constraints: Any = None) -> Learnt:
    return Learnt(constraints=_constraint_matrix(patsy.te(*bases), constraints))


def _constraint_matrix(free: Any, constraints: Any) -> Floats | None:
    """Return the constraints as a matrix, working out the one that "center" stands for."""
    if isinstance(constraints, str) and constraints == "center":
        constraints = np.asarray(free).mean(axis=0)
    return None if constraints is None else np.atleast_2d(constraints).astype(float)


def _learn_own(function: Any, /, *args: Any, **options: Any) -> Learnt:
    transform = function.__patsy_stateful_transform__()
    transform.memorize_chunk(*args, **options)
    transform.memorize_finish()
    return Learnt(attributes=vars(transform))


def _apply_own(function: Any, state: Learnt, /, *args: Any, **options: Any) -> Any:
    transform = function.__patsy_stateful_transform__()
    vars(transform).update(state.attributes)
    return transform.transform(*args, **options)


_STEPS: dict[Any, tuple[Callable[..., Learnt], Callable[..., Any]]] = {
    patsy.center: (_learn_moments, lambda state, x: _standardize(state, x, rescale=False)),
    patsy.standardize: (_learn_moments, _standardize),
    patsy.bs: (_learn_bs, _bs),
    patsy.cr: (partial(_learn_cubic, patsy.cr), partial(_cubic, patsy.cr)),
    patsy.cc: (partial(_learn_cubic, patsy.cc), partial(_cubic, patsy.cc)),
    patsy.te: (_learn_te, lambda state, *x, **_: patsy.te(*x, constraints=state.constraints)),
}
