"""The options of a fit, checked in one place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from fdarobust._typing import Floats
from fdarobust.exceptions import OptionError, require_choice

CHOICES = {
    "method": ("robust", "lad", "classical", "huber"),
    "penalty": ("lasso", "adaptive", "scad", "mcp"),
    "criterion": ("cv", "cv-1se", "bic", "ebic"),
}


@dataclass(frozen=True)
class Control:
    """How the solver runs.

    Parameters
    ----------
    tol : float, default 1e-7
        Relative duality gap under which the final group-lasso fit counts as converged.
    search_tol : float, default 1e-3
        Estimated relative gap at which the fits of the search stop.
    max_iter : int, default 300
        Most IRLS passes for one fit.
    progress : bool, optional
        Whether long fits show a bar. By default they do in a terminal or notebook only.
    """

    tol: float = 1e-7
    search_tol: float = 1e-3
    max_iter: int = 300
    progress: bool | None = None

    def __post_init__(self) -> None:
        require_share("tol", self.tol)
        require_share("search_tol", self.search_tol)
        require_count("max_iter", self.max_iter, 1)
        if self.progress is not None:
            require_flag("progress", self.progress)


@dataclass(frozen=True, eq=False)
class FitOptions:
    """See `FunctionalLinearModel.fit`."""

    method: str = "robust"
    lam: Any = None
    phi: Any = None
    cv: Any = 5
    seed: int = 0
    standardize: bool = True
    criterion: str = "cv"
    penalty: str = "lasso"
    quantile: float | None = None
    huber_threshold: float | None = None
    control: Control = field(default_factory=Control)
    nonlinear: bool = False
    # Whether the caller passed cv, criterion or penalty, which their values alone cannot show.
    has_search_options: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        object.__setattr__(self, "lam", _read_grid("lam", self.lam))
        object.__setattr__(self, "phi", _read_grid("phi", self.phi))
        if isinstance(self.cv, Iterator):
            object.__setattr__(self, "cv", list(self.cv))
        if isinstance(self.cv, str) or not (
            hasattr(self.cv, "split") or isinstance(self.cv, (list, tuple))
        ):
            require_count("cv", self.cv, 2, ", a splitter or a list of splits")
        require_count("seed", self.seed, 0)
        for name in ("standardize", "nonlinear"):
            require_flag(name, getattr(self, name))
        if not isinstance(self.control, Control):
            raise OptionError(f"control must be a fdarobust.Control, not {self.control!r}.")
        if self.quantile is not None:
            require_share("quantile", self.quantile)
            self._require_method("quantile", "robust", "lad")
        if self.huber_threshold is not None:
            if not isinstance(self.huber_threshold, Real) or not self.huber_threshold > 0:
                raise OptionError(
                    f"huber_threshold must be positive, not {self.huber_threshold!r}."
                )
            self._require_method("huber_threshold", "huber")
        if self.criterion != "cv" and not self.searches:
            raise OptionError(
                f"criterion={self.criterion!r} has nothing to choose, since lam and phi are both "
                "fixed. Leave out the criterion or one of them."
            )

    @property
    def searches(self) -> bool:
        return any(grid is None or len(grid) > 1 for grid in (self.lam, self.phi))

    @property
    def asks_for_tuning(self) -> bool:
        """Whether the caller passed any option of the group lasso's search."""
        grids = any(grid is not None and len(grid) > 1 for grid in (self.lam, self.phi))
        return grids or self.has_search_options

    @property
    def chosen_by(self) -> str:
        if not self.searches:
            return "the caller"
        by_rule = self.method == "robust" and self.quantile is None and not self.asks_for_tuning
        return "rule" if by_rule else self.criterion

    def _require_method(self, option: str, *methods: str) -> None:
        if self.method not in methods:
            raise OptionError(
                f"{option}= does not go with method={self.method!r}. "
                f"Use method={' or '.join(map(repr, methods))}."
            )


def require_flag(name: str, value: Any) -> None:
    """Refuse anything but a boolean, since text such as "no" would count as True."""
    if not isinstance(value, (bool, np.bool_)):
        raise OptionError(f"{name} must be True or False, not {value!r}.")


def require_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OptionError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def require_count(name: str, value: Any, least: int, otherwise: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(
            f"{name} must be a whole number from {least} up{otherwise}, not {value!r}."
        )


def _read_grid(name: str, given: Any) -> Floats | None:
    if given is None:
        return None
    values = np.atleast_1d(given)
    usable = values.dtype.kind in "fiu" and values.ndim == 1 and values.size
    if not usable or not ((values >= 0) & (values < 1e150)).all():
        raise OptionError(
            f"{name} must be a finite number of 0 or more, a sequence of them, or None for an "
            f"automatic search, not {given!r:.60}."
        )
    return np.unique(values.astype(float))


def response_to_read(endog: Any) -> Any:
    """Return ``endog=`` as `Layout.read` takes it, where True asks for the fitted column."""
    if isinstance(endog, bool | np.bool_):
        raise OptionError(
            f"endog= takes the responses, or the name of their column, not {endog}. Leave it out "
            "to use the fitted column."
        )
    return True if endog is None else endog
