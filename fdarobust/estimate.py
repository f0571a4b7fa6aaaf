"""What a fit found, whatever its method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.lasso.folds import FoldPlan
from fdarobust.lasso.search import Search
from fdarobust.lasso.tuned import Penalised
from fdarobust.mixed.average import Average
from fdarobust.options import FitOptions
from fdarobust.problem import Coefficients, Problem
from fdarobust.robust.flags import Flags, screen_problem
from fdarobust.robust.nonlinear import Bent
from fdarobust.robust.selection import Choice
from fdarobust.terms.linear import LinearTerm

# Robust standard deviations beyond which a method without a model of the rows doubts one.
GROSS_MISS = 6.0


@dataclass(frozen=True)
class Setup:
    """What a method is given. ``place`` has each sample row's position in ``problem``."""

    problem: Problem
    terms: list[LinearTerm]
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
    """Arrays have a value per row or block of ``problem``, on its scale.

    Attributes
    ----------
    problem : Problem
        With the family's dispersion as estimated.
    whole_terms, whole_blocks : list
        The terms and the problem's blocks, before any was cut down to its regions.
    coefficients : Coefficients
        Of the scalars and the linear terms.
    choice : Choice or None
        The evidence for each curve, if the method weighs any.
    bent : Bent or None
        The nonlinear part, if there is one.
    """

    coefficients: Coefficients
    step: LassoStep
    converged: bool
    choice: Choice | None = None
    bent: Bent | None = None

    def __init__(self, setup: Setup) -> None:
        self.problem, self.terms, self.place = setup.problem, setup.terms, setup.place
        self.plan, self.options = setup.plan, setup.options
        self.whole_terms, self.whole_blocks = setup.terms, setup.problem.blocks

    @cached_property
    def flags(self) -> Flags:
        return screen_problem(self.problem)

    @property
    @abstractmethod
    def lasso(self) -> Penalised:
        """The exact group lasso at the ``lam`` and ``phi`` of ``step``."""

    @property
    def search(self) -> Search | None:
        """The held-out loss of the group lasso, at those and other values."""
        return self.lasso.search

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
    def variance(self) -> Floats | None:
        """Of `held_out` around the subject's own mean, over the errors', if the method knows it."""
        return None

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
        """Effective degrees of freedom of each linear term."""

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
