"""From a sample to the `Problem` that the numerical code solves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from fdarobust._numerics import canonical_order, median, robust_sd
from fdarobust._typing import Floats, Ints
from fdarobust.design.identify import with_estimable_free_columns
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
    every step, and no row is validated against its own copy. The rows are put in an order that
    depends on their values alone, so that the order given changes nothing. ``rulings`` is 1 for a
    row that the user keeps, and -1 for one that the user drops, which gets no weight.
    """
    rulings = np.zeros(len(sample.y), dtype=int) if rulings is None else rulings
    predictors, weights = sample.predictors, sample.weights * (rulings >= 0)
    first, place = _distinct_rows(sample, rulings)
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
        blocks.append(replace(term.block(columns[first]), source=list(distinct).index(id(values))))
    for call in layout.calls:
        values = predictors.arguments[call.label]
        scalar_term = scalar_terms()[call.kind].learn(call.label, values, weights, **call.options)
        terms.append(scalar_term)
        blocks.append(scalar_term.block(scalar_term.columns(values)[first]))
    covariates = np.column_stack([predictors.scalars[:, :0], *predictors.covariates.values()])
    scalars = units.reduce(predictors.scalars[first])
    counts = np.bincount(place, weights).astype(float)
    problem = Problem(
        response.y[first],
        counts,
        None if sample.clusters is None else pd.factorize(sample.clusters[first])[0],
        scalars,
        with_estimable_free_columns(blocks, scalars, counts),
        list(distinct.values()),
        first,
        units,
        covariates[first],
        rulings[first] > 0,
        layout.family,
        None if response.offset is None else response.offset[first],
    )
    if sample.replicates is not None:
        problem = replace(problem, replicates=sample.replicates.take(first).codes)
    if sample.follow_up is not None:
        copies = np.bincount(place, sample.follow_up.copies).astype(float)
        problem = replace(problem, follow_up=replace(sample.follow_up.take(first), copies=copies))
    return problem, terms, place


def _distinct_rows(sample: Sample, rulings: Ints) -> tuple[Ints, Ints]:
    """Return one position for each distinct row, in canonical order, and each row's place there."""
    predictors = sample.predictors
    values = [each[:, None] for each in (sample.y, predictors.offset, *predictors.scalars.T)]
    if sample.follow_up is not None:
        values.append(sample.follow_up.times[:, None])
    values += [*predictors.curves.values(), *predictors.arguments.values()]
    replicates = None if sample.replicates is None else sample.replicates.codes
    labels = [
        each[:, None].astype(float)
        for each in (sample.subjects, replicates, rulings)
        if each is not None
    ]
    if sample.follow_up is not None:
        labels.append(sample.follow_up.strata[:, None].astype(float))
    copy_of = _first_copies([*values, *labels])
    order = canonical_order(values, sample.weights)
    first = order[copy_of[order] == order]
    place = np.empty(len(order), dtype=int)
    place[first] = np.arange(len(first))
    return first, place[copy_of]


def _first_copies(parts: list[Floats]) -> Ints:
    """For each row of these arrays, the first row that is exactly like it in all of them."""
    own = np.arange(len(parts[0]))
    if len(np.unique(parts[0])) == len(own):
        return own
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
