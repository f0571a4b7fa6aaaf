"""Rows that measure one sample again, and share its response."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fdarobust._numerics import thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.design.predictors import Predictors, Replicates, Sample
from fdarobust.exceptions import DataError

# The search for replicates looks at this many nearest curves, first for only so many rows.
NEIGHBOURS, PROBES = 40, 200
# A response that at most this many rows share is seldom shared by chance with the nearest curve.
RARE_TIE = 12
# Where ties are common, as with labels, replicates must be this much nearer than any other curve,
# and this much nearer than the curves are on average.
GAP, TIGHT = 3.0, 8.0
# Pairs that look like replicates must be this many times as common as chance makes them.
OVER_CHANCE = 4
# Once replicates are known to exist, they may be this many times as far apart as is typical.
REACH = 1.5
# Clusters that leave a class fewer samples than this are the class itself, and no replicates.
FEWEST_IN_CLASS = 3
CHUNK_CELLS = 2**21


def with_replicates(
    sample: Sample, given: Ints | None, response: str, are_labels: bool = False
) -> Sample:
    """Group the rows by the samples that they measure, and let each sample count once.

    ``given`` are the codes of ``replicates=``. Without them, subjects whose response never varies
    are read as samples; and without subjects, rows with equal responses and nearly equal curves.
    """
    responses = _response_codes(sample)
    counted: Floats = np.ones(len(sample.y))
    if given is not None:
        _require_shared(given, responses, sample, f"the response {response!r}", "subjects=")
        if sample.subjects is not None:
            _require_shared(given, sample.subjects, sample, "the subject", "other labels")
        codes, origin = given, "given"
    elif sample.subjects is not None:
        if _first_conflict(sample.subjects, responses) is not None:
            return sample
        codes, origin = sample.subjects, "subjects"
    else:
        found = find_replicates(sample.predictors, responses, are_labels)
        if found is None:
            return sample
        # An exact copy remains a repeated row, as it is without replicates.
        codes, counted, origin = found[0], 1.0 * found[1], "found"
    sizes = np.bincount(codes, counted)[codes].astype(float)
    if (sizes == 1).all():
        return sample
    if sample.follow_up is not None:  # a patient's event does not tie with itself
        once = replace(sample.follow_up, copies=sample.follow_up.copies / sizes)
        sample = replace(sample, follow_up=once)
    replicates = Replicates(codes, sizes, origin)
    return replace(sample, weights=sample.weights / sizes, replicates=replicates)


def _response_codes(sample: Sample) -> Ints:
    """Number the distinct responses in ascending order, be they numbers, curves or follow-ups."""
    columns = sample.y if sample.follow_up is None else np.column_stack([sample.observed, sample.y])
    # A gap in a response curve must equal another gap.
    columns = np.where(np.isnan(columns), np.inf, columns)
    axis = None if columns.ndim == 1 else 0
    return np.unique(columns, axis=axis, return_inverse=True)[1].ravel()


def _first_conflict(codes: Ints, values: Ints) -> tuple[int, int] | None:
    """Return two rows that have one code but different values, if there are any."""
    first = np.unique(codes, return_index=True)[1][codes]
    rows = np.flatnonzero(values != values[first])
    return (int(first[rows[0]]), int(rows[0])) if len(rows) else None


def _require_shared(codes: Ints, values: Ints, sample: Sample, what: str, remedy: str) -> None:
    conflict = _first_conflict(codes, values)
    if conflict is not None:
        first, second = sample.index[list(conflict)]
        raise DataError(
            f"Rows {first} and {second} are replicates of one sample, but {what} differs between "
            f"them. Correct that or, if they are separate observations, use {remedy}."
        )


def find_replicates(
    predictors: Predictors, responses: Ints, are_labels: bool = False
) -> tuple[Ints, Bools] | None:
    """Find rows with equal responses and scalars, and nearly equal curves.

    Returns each row's sample and whether it is the first of its exact copies, or None if such rows
    are no more common than chance makes them. Near curves with one label are what a class is, so
    labels need tight clusters, and several of those in each class.
    """
    if not predictors.curves or responses.max() + 1 == len(responses):
        return None
    scalars = [responses, predictors.scalars, predictors.offset, *predictors.arguments.values()]
    ties = np.unique(np.column_stack(scalars), axis=0, return_inverse=True)[1].ravel()
    if ties.max() + 1 == len(ties):
        return None
    curves = list(predictors.curves.values())
    sums = [(each * np.sqrt(np.arange(2, each.shape[1] + 2))).sum(axis=1) for each in curves]
    keys = np.column_stack([ties, *sums])
    _, distinct, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if len(distinct) < 2 * OVER_CHANCE:
        return None

    search = _Neighbours(curves, distinct, ties[distinct])
    tied = np.flatnonzero(search.tie_sizes > 1)
    if not len(tied):
        return None
    by_tie, by_cluster = search.rules_that_beat_chance(tied[thin(len(tied), PROBES)])
    rules = by_tie and not are_labels, by_cluster
    if not any(rules):
        return None
    pairs = search.pairs(tied, *rules)
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(distinct),) * 2)
    groups = connected_components(links, directed=False)[1]
    codes = pd.factorize(groups[place.ravel()])[0]
    if are_labels:
        samples = np.bincount(responses[np.unique(codes, return_index=True)[1]])
        if (samples < np.minimum(np.bincount(responses[distinct]), FEWEST_IN_CLASS)).any():
            return None
    return codes, np.isin(np.arange(len(ties)), distinct)


class _Neighbours:
    """Distinct rows, with all their curves as one point, and a code for their other values."""

    def __init__(self, curves: list[Floats], rows: Ints, ties: Ints) -> None:
        self.ties, self.tie_sizes = ties, np.bincount(ties)[ties]
        self.is_rare = self.tie_sizes <= min(RARE_TIE, len(ties) / 4)
        parts = []
        for values in curves:
            part = values[rows]
            part -= part.mean(axis=0)
            part /= max(part.max(), -part.min()) or 1.0  # so that squares stay finite
            part /= np.sqrt(np.median(np.vecdot(part, part)) * len(curves)) or 1.0
            parts.append(part)
        self.parts = parts
        self.squares = np.sum([np.vecdot(part, part) for part in parts], axis=0)

    def nearest(self, rows: Ints) -> tuple[Ints, Floats]:
        """Return the nearest other rows in order, and their distances; the usual one is about 1."""
        count, places, distances = min(NEIGHBOURS, len(self.ties) - 1), [], []
        for some in np.array_split(rows, 1 + len(rows) * len(self.ties) // CHUNK_CELLS):
            products = sum(part[some] @ part.T for part in self.parts)
            squares = (self.squares[some, None] + self.squares) / 2 - products
            squares[np.arange(len(some)), some] = np.inf
            near = np.argpartition(squares, count - 1, axis=1)[:, :count]
            squares = np.take_along_axis(squares, near, axis=1)
            order = squares.argsort(axis=1)
            places.append(np.take_along_axis(near, order, axis=1))
            distances.append(np.sqrt(np.take_along_axis(squares, order, axis=1).clip(0)))
        return np.vstack(places), np.vstack(distances)

    def rules_that_beat_chance(self, rows: Ints) -> tuple[bool, bool]:
        """Say whether to trust rare ties between near curves, and any ties in tight clusters."""
        near, distances = self.nearest(rows)
        steps = self.ties[near] - self.ties[rows, None]
        # Chance is measured by how often the nearest curve has the next response up or down.
        nearest = steps[self.is_rare[rows], 0]
        by_tie = _beats_chance(np.sum(nearest == 0), np.sum(np.abs(nearest) == 1) / 2)
        # And by how often a tight cluster has different responses.
        tight = _in_tight_cluster(distances)
        mixed = (tight & (steps != 0)).any(axis=1)
        return by_tie, _beats_chance(np.sum(tight[:, 0] & ~mixed), mixed.sum())

    def pairs(self, rows: Ints, by_tie: bool, by_cluster: bool) -> Ints:
        """Return the pairs of replicates, (2, pairs), that these rules give."""
        near, distances = self.nearest(rows)
        # Other samples may lie between a row's replicates, so it looks twice as far as it must.
        within_reach = np.arange(near.shape[1]) < 2 * self.tie_sizes[rows, None]
        linked = by_tie & self.is_rare[rows, None] & within_reach
        linked |= by_cluster & _in_tight_cluster(distances)
        tied = self.ties[near] == self.ties[rows, None]
        linked &= tied
        # Those links show how many replicates a row has, and how near. That finds the others.
        shown = linked.any(axis=1)
        count, reach = np.median(linked[shown].sum(axis=1)), np.median(distances[linked])
        linked |= tied & (np.arange(near.shape[1]) < count) & (distances < REACH * reach)
        return np.array([rows[np.nonzero(linked)[0]], near[linked]])


def _in_tight_cluster(distances: Floats) -> Bools:
    """Mark the neighbours that come before a wide gap in each row's sorted distances."""
    before_gap = GAP * distances[:, :-1] < distances[:, 1:]
    before_gap &= TIGHT * distances[:, :-1] < 1
    inside = np.logical_or.accumulate(before_gap[:, ::-1], axis=1)[:, ::-1]
    return np.pad(inside, [(0, 0), (0, 1)])


def _beats_chance(count: float, by_chance: float) -> bool:
    return bool(count >= OVER_CHANCE * (by_chance + 2))
