"""Carrying a fit over to a second instrument, or past a drift, with a few standards.

The result is a fit like any other. A shift takes the new curves to where the training curves lie,
so that they can be mended, filled and judged. The coefficients and their covariance are updated.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from fdarobust._numerics import median
from fdarobust._typing import Bools, Floats
from fdarobust.design.predictors import Predictors
from fdarobust.fit.fit import Fit
from fdarobust.fit.parts import Adaptation
from fdarobust.inference.novelty import TIMES_TYPICAL
from fdarobust.inference.transfer import MOST_BAD, Standards, Update, find_sound, update
from fdarobust.prediction.evaluate import Evaluation
from fdarobust.problem import Coefficients
from fdarobust.repair.learning import transfer_mender
from fdarobust.robust.screen import FLAG_ABOVE
from fdarobust.terms.base import is_derived

FEWEST_STANDARDS = 3
# A standard's curve is faulty if it is this many times as outlying as is typical of them.
FAULTY_BEYOND = 8.0
# A new curve may be the first times as outlying as any sound standard, but not over the second
# times as the typical one.
MARGIN, MOST_TIMES_TYPICAL = 1.5, 5.0
# The standards' mean may differ from the training mean by this many standard errors by chance.
BY_CHANCE = 1.5


@dataclass(frozen=True)
class Reference:
    """What is known of n standards.

    Attributes
    ----------
    labels : Index
    linear : (n,)
        The linear predictor that they should get: the response, or the first instrument's.
    curves : dict of (n, m), or None
        Their curves on the first instrument, if they were measured on both.
    """

    labels: pd.Index
    linear: Floats
    curves: dict[str, Floats] | None


def adapt(fit: Fit, read: Callable[[Fit], Predictors], reference: Reference) -> Fit:
    """``read`` gives the standards on the second instrument, as a fit takes them in."""
    first = fit.without_training()
    sound = np.ones(len(reference.linear), dtype=bool)
    # Until the shift is known, repair would take the instruments' differences for damage.
    curves = read(replace(first, layout=replace(first.layout, menders={}))).curves
    rough = _shifted(first, _shifts(first, curves, reference, sound, median), curves)
    rows = read(rough)
    sound = find_sound(_standards(rough, rows, reference), _has_sound_curves(rough, rows))

    shifted = _shifted(first, _shifts(first, rows.curves, reference, sound, _mean), curves)
    rows = read(shifted)
    standards = _standards(shifted, rows, reference).take(sound)
    found, unit = update(standards), _error_sd(fit)
    record = Adaptation(
        n_standards=len(sound),
        is_paired=reference.curves is not None,
        set_aside=tuple(str(label) for label in reference.labels[~sound]),
        rmse_before=_rms((reference.linear - Evaluation(first, read(first)).linear)[sound]),
        rmse_after=unit * _rms(found.held_out),
    )
    adapted = _with_update(_with_wider_fences(shifted, rows, sound), found)
    return adapted.with_parts(adaptations=[*fit.adaptations, record])


def _error_sd(fit: Fit) -> float:
    """The standard deviation that the fit's intervals take a unit error to have."""
    low, high = fit.calibration.offsets(0.1)
    if not 0 < high - low < np.inf:  # the family has no conformal scores, or they are too few
        return fit.assessment.scale
    return float(fit.outcome.units.y_scale * (high - low) / (2 * special.ndtri(0.95)))


def _mean(values: Floats) -> Floats:
    return values.mean(axis=0)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _shifts(
    fit: Fit,
    curves: dict[str, Floats],
    reference: Reference,
    sound: Bools,
    average: Callable[[Floats], Floats],
) -> dict[str, Floats]:
    """For each curve variable, what the second instrument adds to the first one's curves."""
    shifts = {}
    for name, values in curves.items():
        if reference.curves is not None:
            shifts[name] = average((values - reference.curves[name])[sound])
            continue
        # Part of the difference of the means is only the choice of the standards.
        model = fit.curve_model(name)
        difference = average(values[sound] - model.mean)
        scores = np.linalg.lstsq((model.loadings / model.noise).T, difference / model.noise)[0]
        chance = BY_CHANCE / np.sqrt(sound.sum())
        shifts[name] = difference - scores.clip(-chance, chance) @ model.loadings
    return shifts


def _shifted(fit: Fit, shifts: dict[str, Floats], standards: dict[str, Floats]) -> Fit:
    """The same fit for curves like the ``standards``, to which these shifts were added."""
    inputs = [each.shifted(shifts[each.source]) for each in fit.layout.inputs]
    curves = [replace(term, curve=each) for term, each in zip(fit.curves, inputs, strict=True)]
    menders = {
        name: transfer_mender(mender, shifts[name], standards[name])
        for name, mender in fit.layout.menders.items()
    }
    models = {
        name: replace(model, mean=model.mean + shifts[name])
        for name, model in fit.curve_models.items()
    }
    layout = replace(fit.layout, inputs=inputs, menders=menders)
    terms = [*curves, *fit.terms[len(curves) :]]
    return replace(fit, layout=layout, terms=terms).with_parts(curve_models=models)


def _novelty(fit: Fit, rows: Predictors) -> dict[str, Floats]:
    return {
        curve.name: fit.fences[curve.name].novelty(values)
        for curve, values in zip(fit.layout.inputs, rows.treated, strict=True)
        if curve.name in fit.fences
    }


def _has_sound_curves(fit: Fit, rows: Predictors) -> Bools:
    """All but the worst of the standards that lie far out, also beside the other standards."""
    excess: Floats = np.zeros(len(rows.scalars))
    for sizes in _novelty(fit, rows).values():
        excess = np.maximum(excess, sizes / max(FAULTY_BEYOND * float(median(sizes)), FLAG_ABOVE))
    ranks = np.argsort(np.argsort(-excess)) + 1
    return (excess <= 1) | (ranks > MOST_BAD * len(excess))


def _with_wider_fences(fit: Fit, rows: Predictors, sound: Bools) -> Fit:
    """Move each limit out, if need be, until the standards are as typical as training curves."""
    count, fences = sound.sum(), dict(fit.fences)
    for name, sizes in _novelty(fit, rows).items():
        # The standards gave the shift, so they lie nearer than new curves will.
        held_out = sizes[sound] * np.sqrt((count + 1) / (count - 1))
        least, most = float(median(held_out)) * np.array([TIMES_TYPICAL, MOST_TIMES_TYPICAL])
        limit = float(np.clip(MARGIN * held_out.max(), least, most))
        factor = max(limit / FLAG_ABOVE, 1.0)
        fences[name] = replace(fences[name], limit=factor * fences[name].limit, set_aside=None)
    return fit.with_parts(fences=fences)


def _standards(fit: Fit, rows: Predictors, reference: Reference) -> Standards:
    values, unit = Evaluation(fit, rows), _error_sd(fit)
    covariance, sizes = fit.calibration.covariance, fit.calibration.sizes
    assert covariance is not None
    columns = [
        block[:, :size] if block.shape[1] else np.zeros((len(block), size))
        for block, size in zip(values.columns, sizes, strict=True)
    ]
    steeper = _with_coefficients(fit, 0.0, [np.zeros(0)] * len(sizes), slope=1.0)
    return Standards(
        np.hstack(columns),
        (Evaluation(steeper, rows).linear - values.linear) / unit,
        (reference.linear - values.linear) / unit,
        covariance,
        is_paired=reference.curves is not None,
    )


def _with_update(fit: Fit, found: Update) -> Fit:
    sizes, unit = fit.calibration.sizes, _error_sd(fit) / fit.outcome.units.y_scale
    changes = np.split(unit * found.change, np.cumsum(sizes)[:-1])
    calibration = replace(
        fit.calibration,
        outlying_power=0.0,  # the screen is that of the first instrument
        covariance=found.covariance,
        studentized=True,
        usual_variance=max(found.usual_variance, fit.calibration.usual_variance),
    )
    moved = _with_coefficients(fit, unit * found.offset, changes, found.slope)
    return moved.with_parts(calibration=calibration)


def _with_coefficients(fit: Fit, offset: float, changes: list[Floats], slope: float) -> Fit:
    """Multiply the curves' effect by ``1 + slope``, then add to their leading coefficients."""
    on_curves = is_derived(fit.terms) | (np.arange(len(fit.terms)) < len(fit.curves))

    def move_blocks(blocks: list[Floats]) -> list[Floats]:
        moved = [coef * (1 + slope * on) for coef, on in zip(blocks, on_curves, strict=False)]
        for coef, change in zip(moved, changes, strict=False):
            if coef.any():
                coef[: len(change)] += change
        return moved

    def move(old: Coefficients) -> Coefficients:
        return Coefficients(
            np.r_[old.scalars[0] + offset, old.scalars[1:]], move_blocks(old.blocks)
        )

    parts: dict[str, object] = {}
    if fit.nonlinear is not None:
        parts["nonlinear"] = replace(fit.nonlinear, fallback=move(fit.nonlinear.fallback))
    if fit.sensitivity is not None:
        parts["sensitivity"] = replace(fit.sensitivity, means=move_blocks(fit.sensitivity.means))
    outcome = replace(fit.outcome, coefficients=move(fit.outcome.coefficients))
    return replace(fit, outcome=outcome).with_parts(**parts)
