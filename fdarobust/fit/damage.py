"""How many training curves were mended, or would gain by it."""

from __future__ import annotations

import numpy as np

from fdarobust.design.mending import damage_marks, gap_marks, response_scores
from fdarobust.fit.training import Training
from fdarobust.repair.learning import CURVES_FOR_LAW, can_learn, distinct_rows, find_gross_damage

# Without repair=True, so many curve variables are examined, in so many of the rows set aside.
MOST_SOURCES, MOST_SET_ASIDE = 3, 40
# Faults in this share of the curves harm the fit even if no row is set aside.
WIDESPREAD = 0.15


def count_mended(training: Training) -> dict[str, int]:
    """For each curve variable with ``repair=True``, the curves that were changed."""
    given = training.sample.predictors
    return {
        name: int(damage_marks(given.filled.get(name), given.curves[name].shape).any(axis=1).sum())
        for name in training.layout.menders
    }


def find_mendable(training: Training) -> list[str]:
    """The curve variables whose local faults cost the fit rows, or are widespread."""
    layout, sample, estimate = training.layout, training.sample, training.estimate
    kept_first = np.argsort(~estimate.coefficients.kept[: len(layout.inputs)], kind="stable")
    names = dict.fromkeys(layout.inputs[j].source for j in kept_first)
    examined = [x for x in names if x not in layout.menders and not layout.sources[x].sparse]
    set_aside = (estimate.weights[estimate.place] == 0) & (training.rulings >= 0)
    found = []
    for name in examined[:MOST_SOURCES]:
        curves = sample.predictors.curves[name]
        if not can_learn(curves):
            continue
        shuffled = distinct_rows(curves)
        some, others = shuffled[:CURVES_FOR_LAW], shuffled[CURVES_FOR_LAW:]
        rows = np.r_[some, others[set_aside[others]][:MOST_SET_ASIDE]]
        gaps = gap_marks((curves, sample.predictors.filled.get(name)))
        damaged = find_gross_damage(
            curves[rows], gaps[rows], response_scores(sample.y[rows], layout.family)
        )
        if damaged[set_aside[rows]].any() or damaged[: len(some)].mean() >= WIDESPREAD:
            found.append(name)
    return found
