"""Fitting a curve or several classes, and the parts of the record that only such a fit has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fdarobust._typing import Floats, Ints
from fdarobust.design.layout import Layout, Sample
from fdarobust.design.responses import completed
from fdarobust.design.standardize import make_problem
from fdarobust.estimate import Setup
from fdarobust.exceptions import OptionError
from fdarobust.fit.splitters import plan_folds
from fdarobust.fit.training import Training
from fdarobust.joint.classes import ClassResponse
from fdarobust.joint.curves import CurveResponse
from fdarobust.joint.estimate import JointEstimate
from fdarobust.joint.subjects import predict_subjects
from fdarobust.mixed.average import ALONE
from fdarobust.options import FitOptions
from fdarobust.problem import Coefficients

# Gaps are filled again from the fit, once for each such share of the points that is missing.
SHARE_FOR_REFILL = 0.1
ROWS_FOR_GRADIENT = 300


@dataclass(frozen=True)
class JointEffects:
    """The coefficients of K components, and how they make a response of M columns.

    The linear predictor is ``centre + scores @ loadings``: a curve, or each class's log odds.

    Attributes
    ----------
    coefficients, fallback : Coefficients
        With a column for each component. A nonlinear fit fades into ``fallback``.
    reported : list of (k, K)
        Each term's coefficients or, in a nonlinear fit, the mean gradient of the scores.
    subject_effects : (subjects, M) or None
    effects, freedom : (terms,)
        The root mean square of each term's part of the fit, and its degrees of freedom.
    figures : dict
        The held-out errors, by their labels in the summary.
    """

    centre: Floats
    loadings: Floats
    coefficients: Coefficients
    fallback: Coefficients | None
    reported: list[Floats]
    subject_effects: Floats | None
    effects: Floats
    freedom: Floats
    figures: dict[str, float]


def estimate_jointly(
    layout: Layout, sample: Sample, options: FitOptions, rulings: Ints
) -> JointEstimate:
    _refuse_options(layout, options)
    # Rows are copies of each other only if their whole responses agree.
    responses = np.nan_to_num(sample.y.reshape(len(sample.y), -1), nan=np.inf)
    coded = replace(sample, y=1.0 * np.unique(responses, axis=0, return_inverse=True)[1].ravel())
    problem, terms, place = make_problem(layout, coded, True, rulings)
    problem = replace(problem, units=replace(problem.units, y_centre=0.0, y_scale=1.0))
    setup = Setup(problem, terms, place, plan_folds(problem, coded, place, options), options)
    y = sample.y[problem.rows]
    if layout.response_source is None:
        assert layout.response_levels is not None
        indicators = np.eye(len(layout.response_levels))[y.astype(int)]
        return JointEstimate(setup, ClassResponse(indicators))

    estimate = JointEstimate(setup, CurveResponse(completed(layout.response_source, y)))
    # The first filling knows nothing of the predictors, and so weakens their effects in the gaps.
    for _ in range(int(np.isnan(y).mean() / SHARE_FOR_REFILL)):
        scores = estimate.columns_fit.coefficients.predict(
            problem.scalars, estimate.problem.columns
        )
        fitted = estimate.components.centre + scores @ estimate.components.loadings
        estimate = JointEstimate(setup, CurveResponse(completed(layout.response_source, y, fitted)))
    return estimate


def _refuse_options(layout: Layout, options: FitOptions) -> None:
    kind = "a curve as the response" if layout.response_source else "family='multinomial'"
    if options.method != "robust":
        raise OptionError(
            f"method={options.method!r} does not go with {kind}. Use the default method; "
            "keep='all' makes it set no row aside."
        )
    asked = {
        "quantile=": options.quantile is not None,
        "lam=": options.lam is not None,
        "phi=": options.phi is not None,
        "standardize=False": not options.standardize,
        "cv=, criterion= or penalty=": options.asks_for_tuning,
    }
    for option in (option for option, given in asked.items() if given):
        raise OptionError(
            f"{option} is for the group lasso, which a fit with {kind} does not use. Leave it out."
        )


def describe_joint(training: Training, estimate: JointEstimate) -> JointEffects:
    fit, components, problem = estimate.columns_fit, estimate.components, estimate.problem
    coefficients, linear = fit.coefficients, estimate.linear_columns_fit
    _, shares, columns = estimate.some_used_rows(ROWS_FOR_GRADIENT)
    reported = [coef.copy() if linear else coef for coef in coefficients.blocks]
    for term, coef in zip(estimate.terms, coefficients.blocks, strict=True):
        for parent, matrix in term.mean_gradient_maps(columns, shares).items():
            reported[parent][: len(matrix)] += matrix @ coef

    unit = np.abs(components.loadings).max() or 1.0
    loadings = components.loadings / unit
    effects = []
    for block, coef in zip(columns, reported, strict=True):
        part = block @ coef @ loadings
        effects.append(unit * np.sqrt(np.mean(shares @ (part - shares @ part) ** 2)))
    subject_effects = None
    if problem.has_subject_effects:
        fitted = coefficients.predict(problem.scalars, problem.columns)
        resid = estimate.response.resid(components, fitted) / unit
        subject_effects = unit * predict_subjects(resid, problem.clusters, fit.working.counts)
        subject_effects = subject_effects[training.subject_clusters]
    return JointEffects(
        components.centre,
        components.loadings,
        coefficients,
        None if linear is None else linear.coefficients,
        reported,
        subject_effects,
        np.array(effects),
        fit.freedom,
        _figures(training, estimate),
    )


def held_out_linear(estimate: JointEstimate) -> Floats:
    """Return each row's linear predictor (n, M) from a fit without its subject."""
    components, fit = estimate.components, estimate.columns_fit
    # A row that no other can predict gets the mean.
    scores = np.where(fit.variance[:, None] > ALONE, 0, fit.held_out)
    return components.centre + scores @ components.loadings


def held_out_resid(training: Training, estimate: JointEstimate) -> Floats:
    """Return the held-out residual curves, with NaN where a curve was not observed."""
    return training.sample.y[estimate.problem.rows] - held_out_linear(estimate)


def _figures(training: Training, estimate: JointEstimate) -> dict[str, float]:
    """Measure the held-out errors over the rows kept."""
    weights = estimate.used * (estimate.columns_fit.variance < ALONE)
    if not weights.any():
        return {}
    y = training.sample.y[estimate.problem.rows]
    linear = held_out_linear(estimate)
    if training.layout.response_source is None:
        return class_figures(y.astype(int), special.softmax(linear, axis=1), weights)
    return curve_figures(y, linear, weights)


def curve_figures(observed: Floats, predicted: Floats, weights: Floats) -> dict[str, float]:
    """Over the observed points. R-squared is against the mean curve of these rows."""
    seen = weights[:, None] * ~np.isnan(observed)
    observed = np.where(seen > 0, observed, 0)
    errors = np.where(seen > 0, predicted - observed, 0)
    unit = np.abs(errors).max() or 1.0
    mean = np.sum(seen * observed, axis=0) / np.maximum(seen.sum(axis=0), 1e-300)
    squared_error = np.average((errors / unit) ** 2, weights=seen)
    variance = np.average(((observed - mean) / unit) ** 2, weights=seen)
    return {
        "R-squared": float(1 - squared_error / (variance or np.nan)),
        "RMSE": float(unit * np.sqrt(squared_error)),
        "MAE": float(np.average(np.abs(errors), weights=seen)),
    }


def class_figures(codes: Ints, probabilities: Floats, weights: Floats) -> dict[str, float]:
    """The Brier score is halved, so that for two classes it is the usual one."""
    own = probabilities[np.arange(len(codes)), codes]
    squares = np.sum(probabilities**2, axis=1) - 2 * own + 1
    return {
        "Accuracy": float(np.average(probabilities.argmax(axis=1) == codes, weights=weights)),
        "Brier score": float(np.average(squares, weights=weights) / 2),
        "Log loss": float(np.average(-np.log(np.maximum(own, 1e-15)), weights=weights)),
    }
