"""A fit as plain weights, for an instrument's firmware or a spreadsheet."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fdarobust._typing import Floats, Ints
from fdarobust.data.labels import show_axis
from fdarobust.design.source import Source
from fdarobust.exceptions import NotAvailableError
from fdarobust.fit.fit import Fit
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.linear import LinearTerm
from fdarobust.terms.pretreatment import correct_scatter

CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, repr=False, eq=False)
class Weights:
    """From `FunctionalLinearResults.export_weights`.

    The linear predictor is ``intercept``, plus ``x @ weights[name]`` for each curve's matrix ``x``,
    plus ``covariates`` times their columns, plus any offset and the log of any exposure.

    Attributes
    ----------
    intercept : float
    weights : dict of Series
        For each curve in the model, a weight for each of its columns, in their fitted order.
    covariates : Series
        The coefficient of each scalar column, as the formula codes it.
    steps : dict of str
        For each curve with a step that is not linear, the NumPy code that turns ``x`` into what
        the weights apply to. It is empty if there is none.
    constants : dict of dict
        For each of the ``steps``, the arrays that its code names.
    link : str
        The function of the mean response that the linear predictor is, such as "logit".
    """

    intercept: float
    weights: dict[str, pd.Series]
    covariates: pd.Series
    steps: dict[str, str]
    constants: dict[str, dict[str, np.ndarray]]
    link: str

    def __repr__(self) -> str:
        terms = [f"{self.intercept:.6g}", *(f"{name} @ weights[{name!r}]" for name in self.weights)]
        terms += [f"{coef:.6g} * {name}" for name, coef in self.covariates.items()]
        response = "prediction" if self.link == "identity" else f"{self.link}(prediction)"
        lines = [f"{response} = {' + '.join(terms)}"]
        for name, code in self.steps.items():
            lines += [f"First, with {name} as x:", *(f"    {line}" for line in code.splitlines())]
        return "\n".join(lines)


def export(fit: Fit, params: pd.Series, without_repair: bool) -> Weights:
    """``params`` has the scalar coefficients for uncentred curves, with the intercept first."""
    kept = np.flatnonzero(fit.kept_curves)
    _require_plain_form(fit, [fit.curves[j].curve for j in kept], without_repair)
    intercept, scale = float(params.iloc[0]), fit.outcome.units.y_scale
    weights: dict[str, pd.Series] = {}
    steps, constants = {}, {}
    corrected = {fit.curves[j].curve.source for j in kept if fit.curves[j].curve.options.scatter}
    sources = [fit.curves[j].curve.source for j in kept]
    for j in kept:
        curve = fit.curves[j].curve
        source = fit.layout.sources[curve.source]
        own = scale * _point_weights(fit.curves[j], fit.outcome.coefficients.blocks[j])
        places = _places(source, curve)
        # The terms of one curve add up, unless one of them has a step of its own.
        apart = source.name in corrected and sources.count(source.name) > 1
        name = curve.name if apart else source.name
        index = show_axis(source.positions, source.axis)
        series = pd.Series(_spread(own, places, source), index, name=name)
        weights[name] = weights[name] + series.to_numpy() if name in weights else series
        if curve.options.scatter is not None:
            steps[name], constants[name] = _scatter_step(curve, places, source)
        elif curve.shift is not None:
            intercept -= float(curve.shift @ own)
    link = fit.outcome.family.link_name
    return Weights(intercept, weights, params.iloc[1:].copy(), steps, constants, link)


def _require_plain_form(fit: Fit, curves: list[CurveInput], without_repair: bool) -> None:
    kept = fit.outcome.coefficients.kept
    causes = [
        f"the term {term.label} is not linear. Fit the model without it"
        for term, is_kept in zip(fit.terms[len(fit.curves) :], kept[len(fit.curves) :], strict=True)
        if is_kept
    ]
    for curve in curves:
        if curve.multiplier is not None:
            causes.append(
                f"the weights of {curve.name} depend on a covariate. Fit each group apart"
            )
        if fit.layout.sources[curve.source].sparse:
            causes.append(f"each curve of {curve.source} has its own points. Put them on one grid")
        if curve.source in fit.layout.menders and not without_repair:
            causes.append(
                f"{curve.source} is repaired first. Pass without_repair=True for weights that "
                "hold for undamaged curves"
            )
    if causes:
        raise NotAvailableError(
            f"The model has no form as plain weights: {causes[0]}, or save() it."
        )


def _point_weights(term: LinearTerm, coef: Floats) -> Floats:
    """What a unit at each of the term's points adds, through all steps that are linear."""
    curve, size = term.curve, len(term.curve.grid)
    weights = term.evaluate(coef) * curve.weights * curve.length
    options = curve.options
    if options.scatter is None and options.smooth is None and not options.deriv:
        return weights
    smoother = replace(curve, options=replace(options, scatter=None), columns=None, shift=None)
    stride, found = max(CELLS_AT_ONCE // size, 1), []
    for first in range(0, size, stride):
        units = np.eye(min(stride, size - first), size, first)
        if options.scatter == "detrend":
            # The step is linear but for its division, which this undoes.
            units = units[0].std() * correct_scatter(units, "detrend", curve.grid, None)
        found.append(curve.integrand(smoother.treat(units)) @ weights)
    return np.concatenate(found)


def _places(source: Source, curve: CurveInput) -> Ints:
    """Where each of the term's points is among the columns that the user gave."""
    order = np.argsort(source.positions)
    return order[np.searchsorted(source.positions[order], curve.grid)]


def _spread(values: Floats, places: Ints, source: Source) -> Floats:
    spread = np.zeros(len(source.positions))
    spread[places] = values
    return spread


def _scatter_step(
    curve: CurveInput, places: Ints, source: Source
) -> tuple[str, dict[str, np.ndarray]]:
    """The code of a scatter correction, and its constants."""
    lines, constants, part = [], {}, "x"
    if curve.shift is not None:
        constants["shift"] = _spread(curve.shift, places, source)
        lines.append("x = x - shift")
    if len(places) < len(source.positions):
        constants["used"], part = np.sort(places), "x[:, used]"
    lines.append(f"x = x - {part}.mean(axis=1, keepdims=True)")
    if curve.reference is None:
        lines.append(f"x = x / {part}.std(axis=1, keepdims=True)")
    else:
        level = float(curve.reference.mean())
        constants["shape"] = _spread(curve.reference - level, places, source)
        lines.append(f"x = x / (x @ shape / (shape @ shape))[:, None] + {level!r}")
    return "\n".join(lines), constants
