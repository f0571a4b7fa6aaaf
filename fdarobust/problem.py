"""A sample on the scale that fits work on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.families import Family, Gaussian
from fdarobust.families.risk_sets import FollowUp, RiskSets

# The source of a block that is not made from one curve variable.
NO_CURVES = -1
# A row that was censored before any event gets this share of the least hazard, for a finite log.
NO_HAZARD = 1e-10


@dataclass(frozen=True)
class Block:
    """Columns (n, k) that enter or leave a model together.

    Attributes
    ----------
    roughness : (k,)
        Of each column's mode, on the unit interval.
    penalty_weight : float
        Zero for a block that is never dropped.
    length, scale : float
        The sizes of its domain and its curves in the user's units.
    prior : (k,), optional
        The coefficients' prior variances, up to a factor. Without it, the mixed model chooses how
        fast they fall with the roughness.
    source : int
        The position in `Problem.curves` of the curves that are screened for it, or `NO_CURVES`.
    n_free : int
        How many leading columns the mixed model leaves unpenalised, like the scalar columns. Only
        a block that is never dropped has any.
    """

    columns: Floats
    roughness: Floats
    penalty_weight: float = 1.0
    length: float = 1.0
    scale: float = 1.0
    prior: Floats | None = None
    source: int = NO_CURVES
    n_free: int = 0

    @classmethod
    def exchangeable(cls, columns: Floats) -> Block:
        """A block that is never dropped, and whose coefficients have one prior variance."""
        width = columns.shape[1]
        return cls(columns, np.zeros(width), penalty_weight=0.0, prior=np.ones(width))

    @cached_property
    def frequencies(self) -> Floats:
        """About how many half-waves each column's mode has."""
        return np.sqrt(np.sqrt(self.roughness)) / np.pi

    @cached_property
    def is_cosine(self) -> bool:
        """Whether the modes are the cosines of 0, 1, 2, ... half-waves."""
        return self.prior is None and np.allclose(self.frequencies, np.arange(len(self.roughness)))

    @cached_property
    def shapes(self) -> dict[Hashable, Floats]:
        """The prior variances that have been worked out for this block, by their shape."""
        return {}

    @cached_property
    def energy(self) -> Floats:
        """Each column's mean square, with unusually large rows cut down to the usual size."""
        squares = self.columns[thin(len(self.columns), 1000)] ** 2
        return 1 / np.maximum(squares.sum(axis=1), 1) @ squares / len(squares)


@dataclass(frozen=True)
class Units:
    """The robust centre and spread that the response and the scalar columns are reduced by."""

    y_centre: float
    y_scale: float
    scalar_centre: Floats
    scalar_scale: Floats

    def reduce(self, scalars: Floats) -> Floats:
        return (scalars - self.scalar_centre) / self.scalar_scale


@dataclass(frozen=True)
class Problem:
    """A sample's distinct rows, as arrays on a standard scale. See `Family.standardize`.

    Attributes
    ----------
    scalars : (n, q)
        The intercept comes first.
    blocks : list of Block
        One for each of the model's terms.
    curves : list of (N, m)
        The distinct curve variables, as their terms get them.
    rows : (n,)
        Each row's position in the matrices of ``curves``, which are never copied.
    covariates : (n, c)
        The numeric variables behind the scalar columns.
    protected : (n,)
        Rows that are never set aside.
    offset : (n,), optional
        Added to the linear predictor. None if it was subtracted from the response instead.
    follow_up : FollowUp, optional
        The times and strata, if the family `has_baseline`. Then ``y`` is the status.
    baseline : (n,), optional
        The part of ``offset`` that is the log of the cumulative baseline hazard.
    replicates : (n,), optional
        Codes of the rows that measure one sample. They share its response and its weight, and are
        in one of the ``subjects``, which may be just these samples.
    """

    y: Floats
    weights: Floats
    subjects: Ints | None
    scalars: Floats
    blocks: list[Block]
    curves: list[Floats]
    rows: Ints
    units: Units
    covariates: Floats
    protected: Bools
    family: Family = field(default_factory=Gaussian)
    offset: Floats | None = None
    follow_up: FollowUp | None = None
    baseline: Floats | None = None
    replicates: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def columns(self) -> list[Floats]:
        return [block.columns for block in self.blocks]

    @property
    def n_free(self) -> Ints:
        return np.array([block.n_free for block in self.blocks], dtype=int)

    @cached_property
    def unpenalised(self) -> Floats:
        """The scalar columns, and then each block's free ones."""
        return with_free_columns(self.scalars, self.columns, self.n_free)

    @property
    def roughness(self) -> list[Floats]:
        return [block.roughness for block in self.blocks]

    @property
    def source_of(self) -> Ints:
        return np.array([block.source for block in self.blocks], dtype=int)

    @property
    def penalty_weights(self) -> Floats:
        return np.array([block.penalty_weight for block in self.blocks])

    @cached_property
    def has_repeats(self) -> bool:
        """Whether some subject has several rows."""
        return self.subjects is not None and bool(self.clusters.max() + 1 < len(self))

    @cached_property
    def has_subject_effects(self) -> bool:
        """Whether some subject has several samples, so that a random intercept can be fitted."""
        everyone = np.ones(len(self), dtype=bool)
        return self.has_repeats and bool(self.clusters.max() + 1 < len(self.one_a_sample(everyone)))

    def one_a_sample(self, rows: Bools) -> Ints:
        """Return the positions of these rows, less all but one of any replicates among them."""
        places = np.flatnonzero(rows)
        if self.replicates is None:
            return places
        return places[np.sort(np.unique(self.replicates[places], return_index=True)[1])]

    def sum_by_sample(self, values: Floats) -> Floats:
        """Add to each row's value those of its replicates."""
        if self.replicates is None:
            return values
        return np.bincount(self.replicates, values).astype(float)[self.replicates]

    @cached_property
    def clusters(self) -> Ints:
        """Codes from 0 up of the sets of rows that are left out together."""
        if self.subjects is None:
            return np.arange(len(self))
        return np.unique(self.subjects, return_inverse=True)[1]

    def take(self, rows: Ints | Bools) -> Problem:
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows],
            subjects=None if self.subjects is None else self.subjects[rows],
            scalars=self.scalars[rows],
            blocks=[replace(block, columns=block.columns[rows]) for block in self.blocks],
            rows=self.rows[rows],
            covariates=self.covariates[rows],
            protected=self.protected[rows],
            offset=None if self.offset is None else self.offset[rows],
            follow_up=None if self.follow_up is None else self.follow_up.take(rows),
            baseline=None if self.baseline is None else self.baseline[rows],
            replicates=None if self.replicates is None else self.replicates[rows],
        )

    def started(self) -> Problem:
        """Return the problem with first values for the family's parameters and any baseline."""
        problem = replace(self, family=self.family.started(self.y, self.weights))
        if self.follow_up is None or self.offset is None:
            return problem
        return replace(problem, baseline=np.zeros(len(self))).with_baseline(
            self.offset, self.weights
        )

    def with_nuisance_of(self, other: Problem) -> Problem:
        """Take the family's parameters and any baseline from a problem of the same rows."""
        return replace(self, family=other.family, offset=other.offset, baseline=other.baseline)

    def risk_sets(self, linear: Floats, weights: Floats) -> RiskSets:
        """Return those of a time to an event. ``linear`` includes the whole offset."""
        assert self.follow_up is not None
        assert self.baseline is not None
        return RiskSets(self.follow_up, self.y, weights, linear - self.baseline)

    def with_baseline(self, log_ratios: Floats, weights: Floats) -> Problem:
        """Return the problem with the baseline that is likeliest for these log hazard ratios."""
        assert self.offset is not None
        assert self.baseline is not None
        hazard = self.risk_sets(log_ratios + self.baseline, weights).exposure()
        # An event that was set aside may precede all the others. It gets half of a usual step.
        hazard = np.where((hazard == 0) & (self.y > 0), 0.5 / weights.sum(), hazard)
        baseline = np.log(np.where(hazard > 0, hazard, NO_HAZARD * hazard[hazard > 0].min()))
        return replace(self, offset=self.offset - self.baseline + baseline, baseline=baseline)


def with_free_columns(scalars: Floats, blocks: list[Floats], n_free: Ints) -> Floats:
    """Append the leading ``n_free`` columns of each block to the scalar ones."""
    if not n_free.any():
        return scalars
    free = (block[:, :count] for block, count in zip(blocks, n_free, strict=True))
    return np.hstack([scalars, *free])


@dataclass(frozen=True)
class Coefficients:
    """The coefficients of a `Problem`'s scalar columns and of each of its blocks."""

    scalars: Floats
    blocks: list[Floats]

    @property
    def kept(self) -> Bools:
        return np.array([coef.any() for coef in self.blocks], dtype=bool)

    def predict(self, scalars: Floats, blocks: list[Floats]) -> Floats:
        linear = scalars @ self.scalars
        for block, coef in zip(blocks, self.blocks, strict=True):
            if coef.any():  # a dropped term's columns need not have been made
                linear = linear + block @ coef
        return linear
