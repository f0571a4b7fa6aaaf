"""The parts of a fit that outlive its data. None has a value per training row."""

from __future__ import annotations

from dataclasses import dataclass

from fdarobust._typing import Bools, Floats
from fdarobust.data.completion import CurveModel
from fdarobust.design.layout import Layout
from fdarobust.families import Family
from fdarobust.inference.bands import Uncertainty
from fdarobust.inference.conformal import Calibration
from fdarobust.inference.novelty import Fence
from fdarobust.inference.scalars import ScalarErrors
from fdarobust.inference.significance import CurveTests
from fdarobust.inference.statistics import Statistics
from fdarobust.lasso.path import Path
from fdarobust.lasso.search import Search
from fdarobust.problem import Coefficients, Units
from fdarobust.terms.kernel import KernelTerm
from fdarobust.terms.linear import LinearTerm


@dataclass(frozen=True)
class Outcome:
    """A fit's settings and headline figures. ``coefficients`` are on the scale of ``units``.

    Attributes
    ----------
    criterion : str
        How ``lam`` and ``phi`` were chosen: a criterion of the search, "rule" or "the caller".
    shared : (G,)
        The curves that were kept on their joint evidence.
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
    """

    scale: float
    effects: Floats
    freedom: Floats
    kernel_freedom: float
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
    """The random intercept: its variance, and each subject's effect by its label as text.

    ``reliability`` is the share of that variance that a subject's own rows removed.
    """

    variance: float
    labels: list[str]
    effects: Floats
    reliability: Floats


@dataclass(frozen=True)
class Nonlinear:
    """The smooth function of the curves, on the scale of the outcome's units.

    Attributes
    ----------
    coef : (k,)
        Of the kernel's columns.
    fallback : Coefficients
        The linear fit to the same rows, which takes over far from the training curves.
    fallback_variance : float
        Its held-out mean squared error over the whole fit's.
    """

    kernel: KernelTerm
    coef: Floats
    fallback: Coefficients
    fallback_variance: float


@dataclass(frozen=True)
class Sensitivity:
    """How a nonlinear fit depends on each of G curves.

    Attributes
    ----------
    means : list of (k,)
        The mean gradient of the prediction over the rows kept, as the term's coefficients.
    quantiles : list of (5, m) or None
        Its 5, 25, 50, 75 and 95% points on the grid, for a curve in the kernel.
    share : float
        Of the fitted values' variance, the part that the linear fit misses.
    shares : (G,)
        How that part is divided, by how much the gradient in each curve varies.
    """

    means: list[Floats]
    quantiles: list[Floats | None]
    share: float
    shares: Floats


@dataclass(frozen=True)
class SavedFit:
    """Everything that a file holds.

    ``linearity`` is the p-value and the forecast error ratio of a quick check on a linear fit.
    """

    layout: Layout
    terms: list[LinearTerm]
    outcome: Outcome
    optimum: Optimum
    search: Search | None
    assessment: Assessment
    subjects: Subjects | None
    nonlinear: Nonlinear | None
    sensitivity: Sensitivity | None
    linearity: Floats | None
    path: Path
    statistics: Statistics
    scalar_errors: ScalarErrors
    curve_tests: CurveTests | None
    uncertainty: Uncertainty
    cautious: Uncertainty
    calibration: Calibration
    fences: dict[str, Fence]
    ranges: Floats
    importance: list[Floats] | None
    curve_models: dict[str, CurveModel]

    def curve_model(self, name: str) -> CurveModel:
        return self.curve_models[name]
