"""The one record of a fitted model, whether it was just fitted or loaded from a file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.completion import CurveModel
from fdarobust.design.layout import Layout, Sample
from fdarobust.estimate import Estimate
from fdarobust.exceptions import NotAvailableError
from fdarobust.fit.damage import count_mended, find_mendable
from fdarobust.fit.joint import JointEffects, describe_joint, held_out_resid
from fdarobust.fit.parts import Adaptation, Assessment, KeptMisses, Optimum, Outcome, Subjects
from fdarobust.fit.training import (
    Training,
    assess,
    check_linearity,
    describe_hazards,
    describe_misfit,
    describe_outcome,
    describe_subjects,
)
from fdarobust.inference.averaging import Averaging, describe_averaging
from fdarobust.inference.bands import Uncertainty, measure_uncertainty
from fdarobust.inference.conformal import Calibration, calibrate
from fdarobust.inference.hazards import Hazards
from fdarobust.inference.importance import measure_importance
from fdarobust.inference.joint_bands import CurveErrors, measure_curve_errors
from fdarobust.inference.joint_limits import (
    ClassLimits,
    CurveLimits,
    calibrate_classes,
    calibrate_curves,
)
from fdarobust.inference.joint_tests import JointTests, measure_joint_tests
from fdarobust.inference.novelty import Fence, build_fences, covariate_ranges
from fdarobust.inference.scalars import Reporting, ScalarErrors, measure_scalars
from fdarobust.inference.sensitivity import (
    Nonlinear,
    Sensitivity,
    measure_fallback,
    measure_sensitivity,
)
from fdarobust.inference.significance import CurveTests, measure_significance
from fdarobust.inference.statistics import Statistics, measure_statistics
from fdarobust.joint.estimate import JointEstimate
from fdarobust.lasso.path import Path, trace_path
from fdarobust.lasso.search import Search
from fdarobust.terms.base import Term
from fdarobust.terms.linear import LinearTerm, curve_terms

T = TypeVar("T")


class Part(Generic[T]):
    """A property of `Fit` that a file holds. With training rows it is computed when first read."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, fit: Fit, owner: type) -> T:
        if self.name not in fit.known:
            with one_blas_thread():
                fit.known[self.name] = self.compute(fit)
        return fit.known[self.name]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Everything that is known of a fitted model.

    Attributes
    ----------
    layout : Layout
        How data become the terms' variables.
    terms : list of Term
        In the order of the outcome's blocks of coefficients. The `curves` come first.
    outcome : Outcome
    training : Training or None
        None for a model from a file.
    known : dict
        The value of each `Part` that has been computed or loaded.
    """

    layout: Layout
    terms: list[Term]
    outcome: Outcome
    training: Training | None = None
    known: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, training: Training) -> Fit:
        return cls(training.layout, training.estimate.terms, describe_outcome(training), training)

    @classmethod
    def from_parts(cls, layout: Layout, terms: list[Term], outcome: Outcome, **parts: Any) -> Fit:
        """A fit without training rows. It needs a value for each of `PARTS`."""
        return cls(layout, terms, outcome, None, parts)

    def with_parts(self, **parts: Any) -> Fit:
        """A copy in which some parts have other values."""
        return replace(self, known=self.known | parts)

    def without_training(self) -> Fit:
        """The fit as a file holds it, with every part computed."""
        parts = {name: getattr(self, name) for name in PARTS}
        return Fit.from_parts(self.layout, self.terms, self.outcome, **parts)

    # The terms

    @property
    def curves(self) -> list[LinearTerm]:
        """The leading ``terms``, one for each of the layout's inputs."""
        return curve_terms(self.terms)

    @property
    def kept_curves(self) -> Bools:
        return self.outcome.coefficients.kept[: len(self.layout.inputs)]

    @property
    def reported_coefficients(self) -> list[Floats]:
        """Each term's coefficients or, in a nonlinear fit, the mean gradient of the prediction."""
        if self.sensitivity is None:
            return self.outcome.coefficients.blocks
        return self.sensitivity.means

    @property
    def reporting(self) -> Reporting:
        """The way from the coefficients to the scalar ones for uncentred, unscaled variables."""
        units = self.outcome.units
        of_scalars = np.diag(1 / units.scalar_scale)
        of_scalars[0] -= units.scalar_centre / units.scalar_scale
        uncut = self.curves if self.training is None else curve_terms(self.estimate.setup.terms)
        return Reporting(of_scalars, self._uncentring(self.curves), self._uncentring(uncut))

    @property
    def prediction_params(self) -> Floats:
        """The scalar coefficients that give the predictions, in the user's units."""
        units = self.outcome.units
        values = units.y_scale * self.reporting.of(self.outcome.coefficients)
        values[0] += units.y_centre
        return values

    @property
    def params(self) -> Floats:
        """The same, adjusted for the curves that go with a covariate."""
        adjustments = self.scalar_errors.adjustments if self._has_covariates else None
        if adjustments is None:
            return self.prediction_params
        return self.prediction_params + self.outcome.units.y_scale * adjustments

    @property
    def _has_covariates(self) -> bool:
        return len(self.layout.coding.names) > 1

    def _uncentring(self, curves: list[LinearTerm]) -> list[Floats]:
        """For each term, what its coefficients add to the scalar ones if curves are not centred."""
        carriers, others = self.layout.carriers, self.outcome.coefficients.blocks[len(curves) :]
        pairs = zip(carriers, curves, strict=True)
        of_curves = [-np.outer(carrier, term.origin) for carrier, term in pairs]
        return of_curves + [np.zeros((carriers.shape[1], len(coef))) for coef in others]

    # The training rows. For a loaded model, each of these raises NotAvailableError.

    def require_training(self) -> Training:
        if self.training is None:
            raise NotAvailableError(
                "A loaded model holds nothing about single rows of its training data, nor does an "
                "adapted one. Use predict(), or refit; pickle keeps the data, for files that you "
                "trust."
            )
        return self.training

    @property
    def sample(self) -> Sample:
        return self.require_training().sample

    @property
    def estimate(self) -> Estimate:
        return self.require_training().estimate

    @property
    def rulings(self) -> Ints:
        return self.require_training().rulings

    @property
    def place(self) -> Ints:
        """The position of each of the sample's rows in the estimate's problem."""
        return self.estimate.place

    # The group lasso's diagnostics: None for a method that has no lasso.

    @Part
    def optimum(self) -> Optimum | None:
        lasso = self.estimate.lasso
        if lasso is None:
            return None
        return Optimum(lasso.fit.objective, lasso.fit.gap, lasso.fit.n_iter)

    @Part
    def search(self) -> Search | None:
        """None also if ``lam`` and ``phi`` were given."""
        return self.estimate.search

    @Part
    def path(self) -> Path | None:
        lasso = self.estimate.lasso
        return None if lasso is None else trace_path(lasso).of_leading(len(self.curves))

    # What results report

    @Part
    def assessment(self) -> Assessment:
        return assess(self.require_training(), self.reported_coefficients)

    @Part
    def subjects(self) -> Subjects | None:
        return describe_subjects(self.require_training())

    @Part
    def hazards(self) -> Hazards | None:
        return describe_hazards(self.require_training())

    @Part
    def sensitivity(self) -> Sensitivity | None:
        return measure_sensitivity(self.estimate)

    @Part
    def linearity(self) -> Floats | None:
        return check_linearity(self.estimate, self.assessment.effects)

    @Part
    def misfit(self) -> KeptMisses | None:
        return describe_misfit(self.require_training())

    @Part
    def all_rows_params(self) -> Floats | None:
        """`params` under ``keep="all"``; None if there is no covariate, or no row lost weight."""
        training = self.require_training()
        estimate = training.estimate
        has_lost_weight = (estimate.weights < 1)[estimate.problem.weights > 0].any()
        other = estimate.keeping_all() if has_lost_weight and self._has_covariates else None
        return None if other is None else Fit.of(replace(training, estimate=other)).params

    @Part
    def averaging(self) -> Averaging | None:
        return describe_averaging(self.estimate)

    @Part
    def statistics(self) -> Statistics:
        return measure_statistics(self.estimate, self.require_training().copies)

    @Part
    def scalar_errors(self) -> ScalarErrors:
        sampling = self.require_training().sampling
        return measure_scalars(self.estimate, sampling, self.reporting)

    @Part
    def curve_tests(self) -> CurveTests | None:
        """None if an older file lacks them."""
        return measure_significance(self.estimate, self.require_training().sampling)

    @property
    def term_pvalues(self) -> Floats:
        """The p-value of each term's test; NaN for a term or an older file that has none."""
        tests = self.curve_tests
        return np.full(len(self.terms), np.nan) if tests is None else tests.pvalues

    @Part
    def spans(self) -> Floats | None:
        """Each covariate's 1% and 99% points, for plots. None in an older file."""
        estimate = self.estimate
        return np.quantile(estimate.problem.covariates[estimate.used > 0], [0.01, 0.99], axis=0).T

    @Part
    def uncertainty(self) -> Uncertainty:
        """For pointwise bands."""
        return self._uncertainty(cautious=False)

    @Part
    def cautious(self) -> Uncertainty:
        """For simultaneous bands and the effects of stretches."""
        return self._uncertainty(cautious=True)

    def _uncertainty(self, cautious: bool) -> Uncertainty:
        sampling = self.require_training().sampling
        return measure_uncertainty(self.estimate, sampling, self.reported_coefficients, cautious)

    @Part
    def importance(self) -> list[Floats] | None:
        """None if the model was saved without it."""
        return measure_importance(self.estimate, self.sample.predictors.curves)

    @Part
    def n_mended(self) -> dict[str, int]:
        return count_mended(self.require_training())

    @Part
    def mendable(self) -> list[str]:
        """The curve variables for which the summary advises ``repair=True``."""
        return find_mendable(self.require_training())

    @Part
    def adaptations(self) -> list[Adaptation]:
        """Earliest first. A fit has none until ``adapt`` gives it one."""
        return []

    # A response of several columns. For any other, each of these parts is None.

    def require_joint_estimate(self) -> JointEstimate:
        assert isinstance(self.estimate, JointEstimate)
        return self.estimate

    @Part
    def joint(self) -> JointEffects | None:
        """The other parts of such a fit describe its first component."""
        if not self.layout.is_joint:
            return None
        return describe_joint(self.require_training(), self.require_joint_estimate())

    def reported_joint_scalars(self) -> Floats:
        """Return the scalars' coefficients (Q, M) for uncentred variables, less the centre."""
        assert self.joint is not None
        return self.reporting.of(self.joint.coefficients) @ self.joint.loadings

    @Part
    def joint_tests(self) -> JointTests | None:
        if not self.layout.is_joint:
            return None
        scalar_terms = list(self.layout.coding.term_columns.values())[1:]
        sampling = self.require_training().sampling
        return measure_joint_tests(self.require_joint_estimate(), sampling, scalar_terms)

    @Part
    def curve_errors(self) -> CurveErrors | None:
        if self.layout.response_source is None:
            return None
        estimate, sampling = self.require_joint_estimate(), self.require_training().sampling
        observed = np.maximum(np.mean(~np.isnan(self.sample.y), axis=0), 1 / len(self.sample.y))
        reported = self.reported_joint_scalars()
        return measure_curve_errors(estimate, sampling, reported, self.reporting, observed)

    @Part
    def curve_limits(self) -> CurveLimits | None:
        if self.layout.response_source is None:
            return None
        estimate = self.require_joint_estimate()
        return calibrate_curves(estimate, held_out_resid(self.require_training(), estimate))

    @Part
    def class_limits(self) -> ClassLimits | None:
        if not self.layout.family.has_many_classes:
            return None
        return calibrate_classes(self.require_joint_estimate())

    # What predictions need

    @Part
    def nonlinear(self) -> Nonlinear | None:
        return measure_fallback(self.estimate)

    @Part
    def calibration(self) -> Calibration:
        signed = self.outcome.quantile not in (None, 0.5)
        return calibrate(self.estimate, self.require_training().sampling, signed)

    @Part
    def fences(self) -> dict[str, Fence]:
        return build_fences(self.estimate)

    @Part
    def ranges(self) -> Floats:
        return covariate_ranges(self.estimate)

    @Part
    def curve_models(self) -> dict[str, CurveModel]:
        return {name: self.require_training().curve_model(name) for name in self.layout.sources}

    def curve_model(self, name: str) -> CurveModel:
        """One of `curve_models`, without learning the others."""
        if "curve_models" in self.known:
            return self.curve_models[name]
        return self.require_training().curve_model(name)


PARTS = [name for name, attribute in vars(Fit).items() if isinstance(attribute, Part)]
