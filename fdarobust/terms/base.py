"""The interface between the kinds of term and the rest of the package."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from fdarobust._typing import Floats
from fdarobust.problem import Block


@dataclass(frozen=True)
class TermData:
    """The variables of n rows, by the label of the term that reads them.

    Attributes
    ----------
    curves : dict of (n, m)
        Curves on the term's grid, after any pre-treatment.
    multipliers : dict of (n,) or None
        The column that multiplies a curve in an interaction.
    arguments : dict of (n, k)
        The arguments of a `ScalarTerm` in the formula.
    """

    curves: Mapping[str, Floats]
    multipliers: Mapping[str, Floats | None]
    arguments: Mapping[str, Floats]


class Term(ABC):
    """A part of the linear predictor: it turns rows into one `Block` of columns.

    A model's terms, its problem's blocks and its coefficients are in the same order: the curves,
    then the scalar terms, then any term that is a function of those. A term is a frozen dataclass
    that holds what it has learnt, and no training row.

    Attributes
    ----------
    kind : str
        The term's name in a model file and, for a `ScalarTerm`, in a formula.
    """

    kind: ClassVar[str]

    @property
    @abstractmethod
    def label(self) -> str:
        """The name that results show."""

    @abstractmethod
    def block_columns(self, data: TermData, earlier: Sequence[Floats]) -> Floats:
        """Return the (n, k) columns of any rows. ``earlier`` has those of the terms before."""

    @abstractmethod
    def block(self, columns: Floats) -> Block:
        """Wrap the training columns with their roughness or prior, and their penalty weight."""

    @property
    def parents(self) -> list[int]:
        """The positions of the terms that this one is a function of.

        A term with parents is tested and reported through them, and has no band of its own.
        """
        return []

    def gradients(self, columns: Sequence[Floats], coef: Floats) -> dict[int, Floats]:
        """For each parent, each row's gradient of this term's effect in its leading columns.

        ``columns`` has the columns of every term, and ``coef`` this term's coefficients.
        """
        return {}

    def mean_gradient_maps(self, columns: Sequence[Floats], share: Floats) -> dict[int, Floats]:
        """For each parent, the matrix that takes ``coef`` to ``share @ gradients``."""
        return {}

    def remoteness(self, columns: Sequence[Floats]) -> Floats | float:
        """How far each row lies beyond where a nonlinear term was learnt; 0 inside."""
        return 0.0

    def along_variable(self, n_points: int) -> tuple[Floats, Floats] | None:
        """For a function of one scalar, the points at which to plot it, and its columns there."""
        return None

    @property
    def state(self) -> dict[str, Any]:
        """The arguments that build this term again. A model file holds them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class ScalarTerm(Term):
    """A penalised function of scalar variables, written ``kind(x, ..., option=...)`` in a formula.

    A subclass gives ``kind``, `learn` and `columns`. Its fields are saved with the model, so they
    must be numbers, text, arrays, or lists of these.

    Attributes
    ----------
    call : str
        The term as the formula has it.
    """

    call: str

    @classmethod
    @abstractmethod
    def learn(cls, call: str, values: Floats, weights: Floats) -> Self:
        """Learn the term from the training rows' arguments (n, k) and weights (n,).

        Any further keyword parameters are the term's options in a formula.
        """

    @classmethod
    def option_names(cls) -> list[str]:
        parameters = inspect.signature(cls.learn).parameters
        return [name for name in parameters if name not in ("call", "values", "weights")]

    @abstractmethod
    def columns(self, values: Floats) -> Floats:
        """Return the columns for any rows' arguments: centred, and of a size near 1."""

    @property
    def label(self) -> str:
        return self.call

    def block_columns(self, data: TermData, earlier: Sequence[Floats]) -> Floats:
        return self.columns(data.arguments[self.call])

    def block(self, columns: Floats) -> Block:
        """By default the term is never dropped, and its coefficients have one prior variance."""
        return Block.exchangeable(columns)


def nonlinear_parents(terms: Sequence[Term]) -> list[int]:
    """The positions of the terms on which the model depends through another term."""
    return sorted({parent for term in terms for parent in term.parents})


def is_derived(terms: Sequence[Term]) -> np.ndarray:
    """Mark the terms that are functions of other terms."""
    return np.array([bool(term.parents) for term in terms], dtype=bool)


def total_gradients(
    terms: Sequence[Term], columns: Sequence[Floats], coefs: Sequence[Floats]
) -> dict[int, Floats]:
    """For each of the `nonlinear_parents`, the gradient (n, k) that other terms add to its own."""
    totals: dict[int, Floats] = {}
    for term, coef in zip(terms, coefs, strict=True):
        for j, slopes in term.gradients(columns, coef).items():
            total = totals.setdefault(j, np.zeros((len(slopes), len(coefs[j]))))
            total[:, : slopes.shape[1]] += slopes
    return totals
