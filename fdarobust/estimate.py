"""What a method of estimation makes of a `Problem`: coefficients, and a value for each row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fdarobust._numerics import thin
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.search import Search
from fdarobust.lasso.tuned import Penalised
from fdarobust.mixed.average import Average
from fdarobust.options import FitOptions
from fdarobust.problem import Coefficients, Problem
from fdarobust.robust.flags import Flags, screen_problem
from fdarobust.robust.rows import Verdicts
from fdarobust.robust.selection import Choice
from fdarobust.terms.base import Term
from fdarobust.terms.linear import LinearTerm, curve_terms

# Robust standard deviations beyond which a method without a model of the rows doubts one.
GROSS_MISS = 6.0


@dataclass(frozen=True)
class Setup:
    """What a method is given. ``place`` has each sample row's position in ``problem``."""

    problem: Problem
    terms: list[Term]
    place: Ints
    plan: FoldPlan
    options: FitOptions


@dataclass(frozen=True)
class LassoStep:
    """Where the group lasso stood. ``penalty_weights`` include any adaptive ones."""

    lam: float
    phi: float
    kept: Bools
    nearness: Floats
    penalty_weights: Floats


class Estimate(ABC):
    """The result of one method. Arrays have a value per row or block of ``problem``, on its scale.

    Attributes
    ----------
    setup : Setup
        What the method was given.
    problem : Problem
        With the family's dispersion as estimated, and a block for each of ``terms``.
    terms : list of Term
        Those of ``setup``, cut down to any regions, and any that the method added.
    whole_blocks : list of Block
        The problem's blocks, before any was cut down to its regions.
    coefficients : Coefficients
    choice : Choice or None
        The evidence for each curve, if the method weighs any.
    linear_fit : Average or None
        Of a nonlinear estimate, the linear fit to the same rows.
    row_verdicts : Verdicts or None
        The decisions on the rows, if the method judges them.
    is_mixed_model : bool
        Whether the coefficients are those of `mixed`, with rows weighted by a model of faults.
        Otherwise they minimise a penalised loss, and `mixed` only imitates them.
    """

    is_mixed_model: ClassVar[bool]
    coefficients: Coefficients
    step: LassoStep
    converged: bool
    choice: Choice | None = None
    linear_fit: Average | None = None
    row_verdicts: Verdicts | None = None

    def __init__(self, setup: Setup) -> None:
        self.setup, self.problem, self.terms = setup, setup.problem, setup.terms
        self.place, self.plan, self.options = setup.place, setup.plan, setup.options
        self.whole_blocks = setup.problem.blocks

    @property
    def curves(self) -> list[LinearTerm]:
        """The leading ``terms``, which are the curves."""
        return curve_terms(self.terms)

    @property
    def kept_terms(self) -> list[int]:
        return np.flatnonzero(self.coefficients.kept).tolist()

    @cached_property
    def flags(self) -> Flags:
        return screen_problem(self.problem)

    @property
    @abstractmethod
    def lasso(self) -> Penalised | None:
        """The exact group lasso at the ``lam`` and ``phi`` of ``step``, if the method has one."""

    @property
    def search(self) -> Search | None:
        """The held-out loss of the group lasso, at those and other values."""
        return None if self.lasso is None else self.lasso.search

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """From 0 for a row that was set aside to 1."""

    @property
    @abstractmethod
    def linear(self) -> Floats:
        """The fitted linear predictor of the population, with the offset."""

    @property
    @abstractmethod
    def held_out(self) -> Floats:
        """The same from fits without the row's subject; NaN if the other rows cannot give it."""

    @property
    @abstractmethod
    def standardised(self) -> Floats:
        """Residuals in robust standard deviations."""

    @property
    @abstractmethod
    def scale(self) -> float:
        """A robust standard deviation of the errors."""

    @property
    @abstractmethod
    def freedom(self) -> Floats:
        """Effective degrees of freedom of each term."""

    @property
    @abstractmethod
    def mixed(self) -> Average:
        """A mixed model of the curves kept, with this fit's sampling behaviour."""

    @property
    def subject_effects(self) -> Floats | None:
        """By ``problem.clusters``, if the fit has a random intercept."""
        return None

    @property
    def sound(self) -> Bools:
        """The rows kept that show no sign of a fault. The tail of a quantile is no such sign."""
        missed = (np.abs(self.standardised) > GROSS_MISS) & (self.options.quantile is None)
        return (self.weights > 0) & ~(missed & self.problem.family.has_additive_errors)

    @property
    def used(self) -> Floats:
        """The problem's weights, less those of the rows that were set aside."""
        return np.where(self.weights > 0, self.problem.weights, 0)

    def keeping_all(self) -> Estimate | None:
        """The same method with no row set aside or discounted, if it has such a form."""
        return None

    def some_used_rows(self, most: int) -> tuple[Ints, Floats, list[Floats]]:
        """Up to ``most`` of the `used` rows: their positions, shares of the weight and columns."""
        used = self.used
        rows = np.flatnonzero(used)
        rows = rows[thin(len(rows), most)]
        return rows, used[rows] / used[rows].sum(), [block[rows] for block in self.problem.columns]
