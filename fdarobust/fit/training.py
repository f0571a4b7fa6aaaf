"""The training rows of a fit, and the parts of its record that are measured on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Floats, Ints
from fdarobust.data.completion import MOST_CURVES, CurveModel, learn_from_gaps
from fdarobust.data.identifiers import plain_ids
from fdarobust.design.layout import Layout, Sample
from fdarobust.estimate import Estimate
from fdarobust.fit.parts import Assessment, KeptMisses, Outcome, Subjects
from fdarobust.inference.hazards import Hazards, measure_hazards
from fdarobust.inference.sandwich import Sampling
from fdarobust.lasso.path import effect_size
from fdarobust.mixed.curvature import measure_curvature
from fdarobust.problem import Problem
from fdarobust.robust.selection import Choice, evidence_needed
from fdarobust.terms.linear import plain_curves

# The summary's check of linearity looks at no more curves than this, the strongest first.
MOST_CHECKED = 12


@dataclass(frozen=True, eq=False)
class Training:
    """A sample with its estimate. No model file holds any of this.

    ``rulings`` is 1 for each row in ``keep=``, -1 for each in ``drop=``, and 0 for the others.
    """

    layout: Layout
    sample: Sample
    estimate: Estimate
    rulings: Ints
    _curve_models: dict[str, CurveModel] = field(default_factory=dict, init=False)

    @cached_property
    def copies(self) -> Floats:
        """How many observations each of the problem's rows stands for."""
        if self.layout.weight_type == "relative":
            return np.bincount(self.estimate.place, self.sample.shares).astype(float)
        return self.estimate.problem.weights

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self.estimate, self.copies)

    @property
    def subject_clusters(self) -> Ints:
        """Each subject's number in the problem, which has an order of its own."""
        assert self.sample.subjects is not None
        clusters = np.empty(self.sample.subjects.max() + 1, dtype=int)
        clusters[self.sample.subjects] = self.estimate.problem.clusters[self.estimate.place]
        return clusters

    def curve_model(self, name: str) -> CurveModel:
        """The model that fills gaps in new curves of one variable."""
        known = self.layout.sources[name].model
        if known is not None:
            return known
        if name not in self._curve_models:
            # A fault that was set aside must not be filled into new curves.
            rows = np.flatnonzero(self.estimate.weights[self.estimate.place])
            rows = rows[np.argsort(self.estimate.place[rows], kind="stable")]
            curves = self.sample.predictors.curves[name][rows[thin(len(rows), MOST_CURVES)]]
            self._curve_models[name] = learn_from_gaps(curves)
        return self._curve_models[name]


def describe_outcome(training: Training) -> Outcome:
    sample, estimate, rulings = training.sample, training.estimate, training.rulings
    options, problem = estimate.options, estimate.problem
    step, choice = estimate.step, estimate.choice
    curves = np.arange(len(estimate.curves))
    threshold = None
    if options.method == "huber" and estimate.lasso is not None:
        threshold = float(estimate.lasso.lasso.loss.box[1] * problem.units.y_scale)
    return Outcome(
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
        total_weight=float((sample.weights / sample.shares).sum()),
        n_subjects=None if sample.subjects is None else int(sample.subjects.max()) + 1,
        replicates=None if sample.replicates is None else sample.replicates.origin,
        n_samples=None if sample.replicates is None else int(sample.replicates.codes.max()) + 1,
        n_dropped=int((~sample.kept).sum()),
        n_ruled_in=int((rulings > 0).sum()),
        n_ruled_out=int((rulings < 0).sum()),
        n_filled=sample.n_filled,
        units=problem.units,
        coefficients=estimate.coefficients,
        kept_by_lasso=step.kept[curves],
        nearness=step.nearness[curves],
        penalty_weights=step.penalty_weights[curves],
        evidence=None if choice is None else _evidence(choice, problem)[curves],
        evidence_needed=evidence_needed(problem),
        shared=np.isin(curves, [] if choice is None else choice.shared),
    )


def _evidence(choice: Choice, problem: Problem) -> Floats:
    """A restricted likelihood cannot weigh unpenalised columns, so their blocks get NaN."""
    return np.where(problem.n_free > 0, np.nan, np.maximum(choice.evidence, 0))


def assess(training: Training, reported: list[Floats]) -> Assessment:
    """Measure the held-out errors, and the effects of the ``reported`` coefficients."""
    estimate = training.estimate
    problem, used, place = estimate.problem, estimate.used, estimate.place
    unit, share = problem.units.y_scale, used / used.sum()
    pairs = zip(problem.columns, reported, strict=True)
    effects = np.array([effect_size(block @ coef, share) for block, coef in pairs])
    resid = problem.y - problem.family.mean(estimate.held_out)
    level = estimate.options.quantile or 0.5
    unusual = estimate.flags.strangeness(estimate.kept_terms) > 0
    return Assessment(
        scale=estimate.scale * unit,
        effects=effects * unit,
        freedom=estimate.freedom,
        is_zero_one=problem.follow_up is None
        and np.array_equal(np.unique(training.sample.y), [0, 1]),
        n_set_aside=int((estimate.weights[place] == 0).sum()),
        n_unusual=int((unusual & (estimate.weights > 0))[place].sum()),
        held_out_rmse=unit * _tested_mean(resid**2, used) ** 0.5,
        held_out_rmse_all=unit * _tested_mean(resid**2, problem.weights) ** 0.5,
        held_out_rsquared=_rsquared(problem.y, resid, used),
        held_out_rsquared_all=_rsquared(problem.y, resid, problem.weights),
        held_out_mae=unit * _tested_mean(np.abs(resid), used),
        held_out_check=unit * _tested_mean(resid * (level - (resid < 0)), used),
    )


def _tested_mean(values: Floats, weights: Floats) -> float:
    """The weighted mean over the rows that have a held-out value; NaN if none has."""
    tested = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[tested], weights=weights[tested])) if tested.any() else np.nan


def _rsquared(y: Floats, resid: Floats, weights: Floats) -> float:
    y = np.where(np.isnan(resid), np.nan, y)
    variance = _tested_mean((y - _tested_mean(y, weights)) ** 2, weights)
    return 1 - _tested_mean(resid**2, weights) / (variance or np.nan)


def describe_subjects(training: Training) -> Subjects | None:
    """Return None if the fit has no random intercept."""
    estimate, labels = training.estimate, training.sample.subject_labels
    effects = estimate.subject_effects
    if effects is None or labels is None:
        return None
    mixed, unit = estimate.mixed, estimate.problem.units.y_scale
    variance = mixed.working.ratio * mixed.error_variance * unit**2
    intercepts, names = mixed.working.intercepts, plain_ids(labels, "subjects")
    assert intercepts is not None
    clusters = training.subject_clusters
    reliability = intercepts.reliability[clusters]
    return Subjects(float(variance), names, effects[clusters] * unit, reliability)


def describe_hazards(training: Training) -> Hazards | None:
    """Return None unless the response is a time to an event."""
    sample, labels = training.sample, training.sample.strata_labels
    if sample.follow_up is None:
        return None
    strata = () if labels is None else tuple(plain_ids(labels, "strata"))
    return measure_hazards(
        training.estimate, strata, round(float(sample.y @ sample.follow_up.copies))
    )


def describe_misfit(training: Training) -> KeptMisses | None:
    estimate, layout = training.estimate, training.layout
    misfit = None if estimate.row_verdicts is None else estimate.row_verdicts.misfit
    if misfit is None:
        return None
    place = misfit.place
    screened = zip(estimate.problem.source_of, layout.inputs, strict=False)
    names = {
        "scalar": dict(enumerate(layout.coding.names)),
        "covariate": dict(enumerate(layout.covariates)),
        "unused curve": {int(source): curve.name for source, curve in screened},
    }
    variable = names[place.along][place.position] if place.along in names else ""
    return KeptMisses(int(misfit.rows[estimate.place].sum()), place.along, variable, place.end)


def check_linearity(estimate: Estimate, effects: Floats) -> Floats | None:
    """Return a quick test's p-value and forecast error ratio, for a linear default fit."""
    if estimate.options.nonlinear or not estimate.is_mixed_model:
        return None
    plain = plain_curves(estimate.curves)
    strongest_first = np.lexsort((-estimate.step.nearness, -effects)).tolist()
    checked = [j for j in strongest_first if j in plain][:MOST_CHECKED]
    if not checked:
        return None
    found = measure_curvature(estimate.mixed, estimate.curves, checked)
    return np.array([found.pvalue, found.error_ratio])
