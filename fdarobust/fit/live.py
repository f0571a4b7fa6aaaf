"""A fit with its data, which computes each part of its record when it is first read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fdarobust._numerics import thin
from fdarobust._resources import one_blas_thread
from fdarobust._typing import Floats, Ints
from fdarobust.data.completion import MOST_CURVES, CurveModel, learn_from_gaps
from fdarobust.design.layout import Layout, Sample
from fdarobust.estimate import Estimate
from fdarobust.fit.nonlinear import describe_kernel, measure_sensitivity
from fdarobust.fit.parts import (
    Assessment,
    Nonlinear,
    Optimum,
    Outcome,
    SavedFit,
    Sensitivity,
    Subjects,
)
from fdarobust.inference.bands import Uncertainty, measure_uncertainty
from fdarobust.inference.conformal import Calibration, calibrate
from fdarobust.inference.importance import measure_importance
from fdarobust.inference.novelty import Fence, build_fences, covariate_ranges
from fdarobust.inference.sandwich import Sampling
from fdarobust.inference.scalars import ScalarErrors, measure_scalars
from fdarobust.inference.significance import CurveTests, measure_significance
from fdarobust.inference.statistics import Statistics, measure_statistics
from fdarobust.lasso.path import Path, effect_size, trace_path
from fdarobust.lasso.search import Search
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.problem import Units
from fdarobust.robust.selection import evidence_needed

T = TypeVar("T")
# The summary's check of linearity looks at no more curves than this, the strongest first.
MOST_CHECKED = 12
# A file gets the curves' tests unasked only if they are quick: up to so many curves and rows.
QUICK_TESTS = 12, 5000


def on_demand(compute: Callable[[Any], T]) -> cached_property[T]:
    return cached_property(one_blas_thread()(compute))


class LiveFit:
    """It has the attributes of `SavedFit`. ``rulings`` is 1 for keep= and -1 for drop=."""

    def __init__(self, layout: Layout, sample: Sample, estimate: Estimate, rulings: Ints) -> None:
        self.layout, self.sample, self.estimate, self.rulings = layout, sample, estimate, rulings
        self.terms, self.place = estimate.terms, estimate.place
        self._models = {name: s.model for name, s in layout.sources.items() if s.model is not None}
        options, problem, step = estimate.options, estimate.problem, estimate.step
        choice, threshold = estimate.choice, None
        if options.method == "huber":
            threshold = float(estimate.lasso.lasso.loss.box[1] * problem.units.y_scale)
        self.outcome = Outcome(
            method=options.method,
            quantile=None if options.quantile is None else float(options.quantile),
            penalty=options.penalty,
            criterion=options.chosen_by,
            standardize=bool(options.standardize),
            asked_nonlinear=bool(options.nonlinear),
            huber_threshold=threshold,
            family=problem.family,
            lam=step.lam,
            phi=step.phi,
            converged=bool(estimate.converged),
            nobs=len(sample.y),
            total_weight=float(sample.weights.sum()),
            n_subjects=None if sample.subjects is None else int(sample.subjects.max()) + 1,
            n_dropped=int((~sample.kept).sum()),
            n_ruled_in=int((rulings > 0).sum()),
            n_ruled_out=int((rulings < 0).sum()),
            n_filled=sample.n_filled,
            units=problem.units,
            coefficients=estimate.coefficients,
            kept_by_lasso=step.kept,
            nearness=step.nearness,
            penalty_weights=step.penalty_weights,
            evidence=None if choice is None else np.maximum(choice.evidence, 0),
            evidence_needed=evidence_needed(problem),
            shared=np.isin(np.arange(len(self.terms)), [] if choice is None else choice.shared),
        )

    @on_demand
    def optimum(self) -> Optimum:
        fit = self.estimate.lasso.fit
        return Optimum(fit.objective, fit.gap, fit.n_iter)

    @on_demand
    def search(self) -> Search | None:
        return self.estimate.search

    @on_demand
    def assessment(self) -> Assessment:
        estimate, problem = self.estimate, self.estimate.problem
        unit, used = problem.units.y_scale, estimate.used
        pairs = zip(problem.columns, reported_coefficients(self), strict=True)
        effects = np.array([effect_size(block @ coef, used / used.sum()) for block, coef in pairs])
        resid, level = (
            problem.y - problem.family.mean(estimate.held_out),
            self.outcome.quantile or 0.5,
        )

        def mean(losses: Floats, weights: Floats) -> float:
            tested = ~np.isnan(losses) & (weights > 0)
            return (
                float(np.average(losses[tested], weights=weights[tested]))
                if tested.any()
                else np.nan
            )

        def rsquared(weights: Floats) -> float:
            y = np.where(np.isnan(resid), np.nan, problem.y)
            return 1 - mean(resid**2, weights) / (
                mean((y - mean(y, weights)) ** 2, weights) or np.nan
            )

        unusual = (
            estimate.flags.strangeness(np.flatnonzero(estimate.coefficients.kept).tolist()) > 0
        )
        return Assessment(
            scale=estimate.scale * unit,
            effects=effects * unit,
            freedom=estimate.freedom,
            kernel_freedom=0.0 if estimate.bent is None else float(estimate.mixed.freedom[-1]),
            is_zero_one=np.array_equal(np.unique(self.sample.y), [0, 1]),
            n_set_aside=int((estimate.weights[self.place] == 0).sum()),
            n_unusual=int((unusual & (estimate.weights > 0))[self.place].sum()),
            held_out_rmse=unit * mean(resid**2, used) ** 0.5,
            held_out_rmse_all=unit * mean(resid**2, problem.weights) ** 0.5,
            held_out_rsquared=rsquared(used),
            held_out_rsquared_all=rsquared(problem.weights),
            held_out_mae=unit * mean(np.abs(resid), used),
            held_out_check=unit * mean(resid * (level - (resid < 0)), used),
        )

    @on_demand
    def subjects(self) -> Subjects | None:
        estimate, labels = self.estimate, self.sample.subject_labels
        if (effects := estimate.subject_effects) is None or labels is None:
            return None
        mixed, unit = estimate.mixed, self.outcome.units.y_scale
        variance = mixed.working.ratio * mixed.error_variance * unit**2
        shared, names = mixed.working.intercepts, [str(label) for label in labels]
        assert shared is not None
        return Subjects(float(variance), names, effects * unit, shared.reliability)

    @on_demand
    def nonlinear(self) -> Nonlinear | None:
        return None if (bent := self.estimate.bent) is None else describe_kernel(bent)

    @on_demand
    def sensitivity(self) -> Sensitivity | None:
        bent = self.estimate.bent
        return None if bent is None else measure_sensitivity(self.estimate, bent)

    @on_demand
    def linearity(self) -> Floats | None:
        outcome = self.outcome
        if outcome.asked_nonlinear or outcome.quantile is not None or outcome.method != "robust":
            return None
        order = np.lexsort((-outcome.nearness, -self.assessment.effects))
        curves = [int(j) for j in order if self.terms[j].curve.multiplier is None][:MOST_CHECKED]
        if not curves:
            return None
        found = measure_curvature(self.estimate.mixed, self.terms, curves)
        return np.array([found.pvalue, found.error_ratio])

    @on_demand
    def path(self) -> Path:
        return trace_path(self.estimate.lasso)

    @cached_property
    def _copies(self) -> Floats:
        """How many observations each of the problem's rows stands for."""
        relative = self.layout.weight_type == "relative"
        return 1.0 * np.bincount(self.place) if relative else self.estimate.problem.weights

    @on_demand
    def sampling(self) -> Sampling:
        return Sampling.of(self.estimate, self._copies)

    @on_demand
    def statistics(self) -> Statistics:
        return measure_statistics(self.estimate, self._copies)

    @on_demand
    def scalar_errors(self) -> ScalarErrors:
        return measure_scalars(self.estimate, self.sampling, *reported_scalars(self))

    @on_demand
    def significance(self) -> CurveTests:
        return measure_significance(self.estimate, self.sampling)

    @property
    def curve_tests(self) -> CurveTests | None:
        quick = len(self.terms) <= QUICK_TESTS[0] and self.outcome.nobs <= QUICK_TESTS[1]
        return self.significance if quick or "significance" in vars(self) else None

    @on_demand
    def uncertainty(self) -> Uncertainty:
        return measure_uncertainty(self.estimate, self.sampling, reported_coefficients(self), False)

    @on_demand
    def cautious(self) -> Uncertainty:
        return measure_uncertainty(self.estimate, self.sampling, reported_coefficients(self), True)

    @on_demand
    def calibration(self) -> Calibration:
        return calibrate(self.estimate, signed=self.outcome.quantile not in (None, 0.5))

    @on_demand
    def fences(self) -> dict[str, Fence]:
        return build_fences(self.estimate)

    @on_demand
    def ranges(self) -> Floats:
        return covariate_ranges(self.estimate)

    @on_demand
    def importance(self) -> list[Floats] | None:
        return measure_importance(self.estimate, self.sample.predictors.curves)

    def curve_model(self, name: str) -> CurveModel:
        if name not in self._models:
            # A fault that was set aside must not be filled into new curves.
            rows = np.flatnonzero(self.estimate.weights[self.place])
            curves = self.sample.predictors.curves[name][rows[thin(len(rows), MOST_CURVES)]]
            self._models[name] = learn_from_gaps(curves)
        return self._models[name]

    @property
    def curve_models(self) -> dict[str, CurveModel]:
        return {name: self.curve_model(name) for name in self.layout.sources}


AnyFit = LiveFit | SavedFit


def snapshot(fit: AnyFit) -> SavedFit:
    return SavedFit(**{field.name: getattr(fit, field.name) for field in fields(SavedFit)})


def reported_coefficients(fit: AnyFit) -> list[Floats]:
    """Each term's coefficients or, in a nonlinear fit, the mean gradient of the prediction."""
    return fit.outcome.coefficients.blocks if fit.sensitivity is None else fit.sensitivity.means


def reported_scalars(fit: AnyFit) -> tuple[Floats, list[Floats]]:
    """Matrices from a fit's coefficients to the scalar ones for uncentred, unscaled variables."""
    units: Units = fit.outcome.units
    of_scalars = np.diag(1 / units.scalar_scale)
    of_scalars[0] -= units.scalar_centre / units.scalar_scale
    pairs = zip(fit.layout.carriers, fit.terms, strict=True)
    return of_scalars, [-np.outer(carrier, term.origin) for carrier, term in pairs]
