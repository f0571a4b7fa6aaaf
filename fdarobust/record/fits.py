"""What a results object knows: computed on demand after a fit, or read from a file."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.completion import CurveModel, learn_from_gaps
from fdarobust.design.layout import Layout, Sample
from fdarobust.fitting.options import FitOptions
from fdarobust.fitting.problem import Coefficients, Units
from fdarobust.inference.bands import Uncertainty, measure_uncertainty
from fdarobust.inference.conformal import Calibration, calibrate
from fdarobust.inference.novelty import Fence, build_fences
from fdarobust.lasso.path import Path, effect_size, trace_path
from fdarobust.lasso.search import Search
from fdarobust.robust.estimate import Estimate
from fdarobust.robust.prune import evidence_needed
from fdarobust.terms.linear import LinearTerm


@dataclass(frozen=True)
class Outcome:
    """A fit's settings and headline figures. ``coefficients`` are on the scale of ``units``."""

    method: str
    quantile: float | None
    penalty: str
    criterion: str
    standardize: bool
    huber_threshold: float | None
    lam: float
    phi: float
    objective: float
    duality_gap: float
    converged: bool
    n_iter: int
    nobs: int
    total_weight: float
    n_subjects: int | None
    n_dropped: int
    n_filled: dict[str, int]
    units: Units
    coefficients: Coefficients
    kept_by_lasso: Bools
    nearness: Floats
    penalty_weights: Floats
    evidence: Floats | None
    evidence_needed: float
    search: Search | None


@dataclass(frozen=True)
class Assessment:
    """Figures about the whole sample, in the response's units."""

    scale: float
    effects: Floats
    freedom: Floats
    n_set_aside: int
    n_blanked: int
    held_out_rmse: float
    held_out_mae: float
    held_out_check: float


@dataclass(frozen=True)
class SavedFit:
    """Everything that a file holds. None of it has a value per row."""

    layout: Layout
    terms: list[LinearTerm]
    outcome: Outcome
    assessment: Assessment
    path: Path
    uncertainty: Uncertainty
    calibration: Calibration
    fences: dict[str, Fence]
    curve_models: dict[str, CurveModel]

    def curve_model(self, name: str) -> CurveModel:
        return self.curve_models[name]


class LiveFit:
    """A fit with its data. It has the attributes of `SavedFit`, each computed when first read."""

    def __init__(
        self,
        layout: Layout,
        terms: list[LinearTerm],
        sample: Sample,
        place: Ints,
        estimate: Estimate,
        options: FitOptions,
    ) -> None:
        self.layout, self.sample, self.place, self.estimate = layout, sample, place, estimate
        self.terms = terms
        self._models = {name: s.model for name, s in layout.sources.items() if s.model is not None}
        selection, problem = estimate.selection, estimate.problem
        fit, final = selection.fit, getattr(estimate, "final", selection).fit
        threshold = selection.lasso.loss.box[1] * problem.units.y_scale
        self.outcome = Outcome(
            method=options.method,
            quantile=None if options.quantile is None else float(options.quantile),
            penalty=options.penalty,
            criterion=options.criterion,
            standardize=bool(options.standardize),
            huber_threshold=float(threshold) if options.method == "huber" else None,
            lam=fit.lam,
            phi=fit.phi,
            objective=fit.objective,
            duality_gap=fit.gap,
            converged=fit.converged and final.converged,
            n_iter=fit.n_iter,
            nobs=len(sample.y),
            total_weight=float(sample.weights.sum()),
            n_subjects=None if sample.subjects is None else int(sample.subjects.max()) + 1,
            n_dropped=int((~sample.kept).sum()),
            n_filled=sample.n_filled,
            units=problem.units,
            coefficients=estimate.coefficients,
            kept_by_lasso=fit.coefficients.kept,
            nearness=fit.nearness,
            penalty_weights=problem.penalty_weights * selection.lasso.adaptive,
            evidence=None if estimate.evidence is None else np.maximum(estimate.evidence, 0),
            evidence_needed=evidence_needed(problem),
            search=selection.search,
        )

    @cached_property
    @one_blas_thread()
    def assessment(self) -> Assessment:
        estimate, problem = self.estimate, self.estimate.problem
        unit, believed = problem.units.y_scale, (estimate.weights > 0) & ~estimate.doubted
        share = problem.weights * (believed if believed.any() else 1.0)
        pairs = zip(problem.columns, estimate.coefficients.blocks, strict=True)
        effects = np.array(
            [effect_size(block @ coef, share / share.sum()) for block, coef in pairs]
        )
        tested = ~np.isnan(estimate.held_out)
        resid, level = estimate.held_out[tested], self.outcome.quantile or 0.5

        def mean(losses: Floats) -> float:
            return (
                float(np.average(losses, weights=problem.weights[tested]))
                if tested.any()
                else np.nan
            )

        return Assessment(
            scale=estimate.scale * unit,
            effects=effects * unit,
            freedom=estimate.freedom,
            n_set_aside=int((estimate.weights[self.place] == 0).sum()),
            n_blanked=int(((estimate.weights > 0) & estimate.doubted)[self.place].sum()),
            held_out_rmse=unit * mean(resid**2) ** 0.5,
            held_out_mae=unit * mean(np.abs(resid)),
            held_out_check=unit * mean(resid * (level - (resid < 0))),
        )

    @cached_property
    @one_blas_thread()
    def path(self) -> Path:
        return trace_path(self.estimate.selection)

    @cached_property
    @one_blas_thread()
    def uncertainty(self) -> Uncertainty:
        return measure_uncertainty(self.estimate, *reported_scalars(self))

    @cached_property
    @one_blas_thread()
    def calibration(self) -> Calibration:
        return calibrate(self.estimate, signed=self.outcome.quantile not in (None, 0.5))

    @cached_property
    @one_blas_thread()
    def fences(self) -> dict[str, Fence]:
        names = list(self.layout.sources)
        return {names[source]: fence for source, fence in build_fences(self.estimate).items()}

    def curve_model(self, name: str) -> CurveModel:
        if name not in self._models:
            self._models[name] = learn_from_gaps(self.sample.predictors.curves[name])
        return self._models[name]

    @property
    def curve_models(self) -> dict[str, CurveModel]:
        return {name: self.curve_model(name) for name in self.layout.sources}


def snapshot(fit: LiveFit | SavedFit) -> SavedFit:
    parts: dict[str, Any] = {field.name: getattr(fit, field.name) for field in fields(SavedFit)}
    return SavedFit(**parts)


def reported_scalars(fit: LiveFit | SavedFit) -> tuple[Floats, list[Floats]]:
    """Matrices from a fit's coefficients to the scalar ones for uncentred, unscaled variables."""
    units = fit.outcome.units
    of_scalars = np.diag(1 / units.scalar_scale)
    of_scalars[0] -= units.scalar_centre / units.scalar_scale
    pairs = zip(fit.layout.carriers, fit.terms, strict=True)
    return of_scalars, [
        -np.outer(carrier, term.modes.from_integrals(term.centre) / term.scale)
        for carrier, term in pairs
    ]
