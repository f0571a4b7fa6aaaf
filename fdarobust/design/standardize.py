"""From a sample to the `Problem` that the numerical code solves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._numerics import median, robust_sd
from fdarobust._typing import Ints
from fdarobust.design.layout import Layout, Sample
from fdarobust.problem import Problem, Units
from fdarobust.terms.base import Term
from fdarobust.terms.linear import learn_term
from fdarobust.terms.registry import scalar_terms


def make_problem(
    layout: Layout, sample: Sample, fine: bool = False, rulings: Ints | None = None
) -> tuple[Problem, list[Term], Ints]:
    """Return the problem, its terms, and the place of each of the sample's rows in it.

    Exact copies become one row with their total weight. So a weight of 2 is a repeated row in
    every step, and no row is validated against its own copy. ``rulings`` is 1 for a row that the
    user keeps, and -1 for one that the user drops, which gets no weight.
    """
    rulings = np.zeros(len(sample.y), dtype=int) if rulings is None else rulings
    first, place = np.unique(_first_copies(sample, rulings), return_inverse=True)
    predictors, weights = sample.predictors, sample.weights * (rulings >= 0)
    response = layout.family.standardize(sample.y, predictors.offset, weights)
    centre = median(predictors.scalars, weights)
    centre[0] = 0
    spread = np.array([robust_sd(column, weights) for column in (predictors.scalars - centre).T])
    spread[0] = 1
    units = Units(response.centre, response.scale, centre, spread)
    # Terms that get the very same array share its screen.
    distinct = {id(values): values for values in predictors.treated}
    terms: list[Term] = []
    blocks = []
    for curve, values, multiplier in zip(
        layout.inputs, predictors.treated, predictors.multipliers, strict=True
    ):
        term, columns = learn_term(curve, values, multiplier, weights, fine)
        terms.append(term)
        blocks.append(replace(term.block(columns), source=list(distinct).index(id(values))))
    for call in layout.calls:
        values = predictors.arguments[call.label]
        scalar_term = scalar_terms()[call.kind].learn(call.label, values, weights, **call.options)
        terms.append(scalar_term)
        blocks.append(scalar_term.block(scalar_term.columns(values)))
    problem = Problem(
        response.y,
        weights,
        sample.subjects,
        units.reduce(predictors.scalars),
        blocks,
        list(distinct.values()),
        np.arange(len(weights)),
        units,
        np.column_stack([predictors.scalars[:, :0], *predictors.covariates.values()]),
        rulings > 0,
        layout.family,
        response.offset,
    )
    if len(first) < len(weights):
        problem = replace(problem.take(first), weights=np.bincount(place, weights).astype(float))
    return problem, terms, place


def _first_copies(sample: Sample, rulings: Ints) -> Ints:
    """For each row, the first row that is exactly like it."""
    own = np.arange(len(sample.y))
    if len(np.unique(sample.y)) == len(own):
        return own
    parts = [sample.y[:, None], sample.predictors.scalars, *sample.predictors.curves.values()]
    parts += sample.predictors.arguments.values()
    for column in sample.subjects, sample.predictors.offset, rulings:
        if column is not None:
            parts.append(column[:, None].astype(float))
    key = np.column_stack(
        [(part * np.sqrt(np.arange(2, part.shape[1] + 2))).sum(axis=1) for part in parts]
    )
    _, first, place = np.unique(key, axis=0, return_index=True, return_inverse=True)
    first = first[place.ravel()]
    later = own[first != own]
    for part in parts:
        differs = later[(part[later] != part[first[later]]).any(axis=1)]
        first[differs] = differs
    return first
