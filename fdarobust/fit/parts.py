"""The parts of a fit that outlive its data. None has a value per training row."""

from __future__ import annotations

from dataclasses import dataclass

from fdarobust._typing import Bools, Floats
from fdarobust.families import Family
from fdarobust.problem import Coefficients, Units


@dataclass(frozen=True)
class Outcome:
    """A fit's settings and headline figures. ``coefficients`` are on the scale of ``units``.

    They cover every term. The arrays about the selection have an entry for each of the G curves.

    Attributes
    ----------
    criterion : str
        How ``lam`` and ``phi`` were chosen: a criterion of the search, "rule" or "the caller".
    shared : (G,)
        The curves that were kept on their joint evidence.
    replicates, n_samples
        If rows measure samples again: the `Replicates.origin` of that, and the number of samples.
    n_ruled_in, n_ruled_out : int
        The rows in ``keep=`` and in ``drop=``.
    family : Family
        With any parameters as estimated.
    """

    method: str
    quantile: float | None
    penalty: str
    criterion: str
    standardize: bool
    asked_nonlinear: bool
    huber_threshold: float | None
    family: Family
    lam: float
    phi: float
    converged: bool
    nobs: int
    total_weight: float
    n_subjects: int | None
    replicates: str | None
    n_samples: int | None
    n_dropped: int
    n_ruled_in: int
    n_ruled_out: int
    n_filled: dict[str, int]
    units: Units
    coefficients: Coefficients
    kept_by_lasso: Bools
    nearness: Floats
    penalty_weights: Floats
    evidence: Floats | None
    evidence_needed: float
    shared: Bools


@dataclass(frozen=True)
class Optimum:
    """Of the group lasso at the fit's ``lam`` and ``phi``."""

    objective: float
    duality_gap: float
    n_iter: int


@dataclass(frozen=True)
class Assessment:
    """Figures about the whole sample, in the units of the response or its linear predictor.

    The held-out errors are over the rows kept, except for those that end in ``all``.
    ``effects`` and ``freedom`` have an entry for each term.
    """

    scale: float
    effects: Floats
    freedom: Floats
    is_zero_one: bool
    n_set_aside: int
    n_unusual: int | None
    held_out_rmse: float
    held_out_rmse_all: float
    held_out_rsquared: float
    held_out_rsquared_all: float
    held_out_mae: float
    held_out_check: float


@dataclass(frozen=True)
class Subjects:
    """The random intercept: its variance, and each subject's effect by its id.

    ``reliability`` is the share of that variance that a subject's own rows removed.
    """

    variance: float
    labels: list[str | int | float]
    effects: Floats
    reliability: Floats


@dataclass(frozen=True)
class Adaptation:
    """One call of ``adapt``. The errors are those of the linear predictor on the sound standards.

    Attributes
    ----------
    is_paired : bool
        The standards were measured on both instruments, so errors are from the first's predictions.
    set_aside : tuple of str
        The labels of the bad standards.
    rmse_after : float
        With each standard left out in turn.
    """

    n_standards: int
    is_paired: bool
    set_aside: tuple[str, ...]
    rmse_before: float
    rmse_after: float


@dataclass(frozen=True)
class KeptMisses:
    """Rows that the model misses badly, but that were kept since they gather in one place.

    ``along`` and ``end`` are those of the `Place`, and ``variable`` is its name, if it has one.
    """

    n_rows: int
    along: str
    variable: str
    end: str
