"""What a joint fit needs to know about its kind of response."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.columns import ColumnsFit


@dataclass(frozen=True)
class Examination:
    """How each row fares in a fit without it.

    Attributes
    ----------
    loss, loss_of_guess : (n,)
        The squared error of its held-out prediction, and of a guess without predictors.
    standardised : (n,)
        How far it is missed, in robust standard deviations.
    faults : (n,)
        The rows whose response is taken to be wrong.
    predicted : (n,)
        The rows that are predicted as well as usual, with no allowance for odd predictors.
    discounts : (n,)
        Weights from 0 to 1, under 1 in a heavy tail.
    """

    loss: Floats
    loss_of_guess: Floats
    standardised: Floats
    faults: Bools
    predicted: Bools
    discounts: Floats


@dataclass(frozen=True)
class Components:
    """K columns that stand for a response. Its linear predictor is ``centre + scores @ loadings``.

    Attributes
    ----------
    scores : (n, K)
        The most important first.
    centre : (M,)
    loadings : (K, M)
    smoothing : (M,) or None
        For curves, the share of each cosine that smoothing left.
    """

    scores: Floats
    centre: Floats
    loadings: Floats
    smoothing: Floats | None = None


@dataclass(frozen=True)
class Response(ABC):
    """The responses of a problem's rows.

    Attributes
    ----------
    values : (n, M)
        What is predicted: curves on their grid, or a 0/1 column for each class.
    pools_components : bool
        Whether all components are smoothed alike.
    faults_show_anywhere : bool
        Whether a fault is as easy to see in any row, so that faults that gather are suspect.
    """

    values: Floats
    pools_components: ClassVar[bool]
    faults_show_anywhere: ClassVar[bool]

    @abstractmethod
    def columns(self, counts: Floats) -> Floats:
        """Return the columns to regress while the rows are judged."""

    @abstractmethod
    def first_core(self, counts: Floats) -> Bools:
        """Mark rows, of those that count, on which a fit can start without being misled."""

    @abstractmethod
    def examine(self, fit: ColumnsFit, judged: Bools) -> Examination:
        """Judge every row by a fit of `columns`. The ``judged`` rows show what is usual."""

    def judgeable(self, flagged: Bools, counts: Floats) -> Bools:
        """Return those of the ``flagged`` rows without which a fit still makes sense."""
        return flagged

    @abstractmethod
    def components(self, fit: ColumnsFit) -> Components:
        """Return the columns of the final fit, from a fit of `columns` to the rows kept."""

    def resid(self, components: Components, fitted: Floats) -> Floats:
        """Return what the ``fitted`` scores leave, on the scale of the linear predictor."""
        return (components.scores - fitted) @ components.loadings

    def calibrated(self, components: Components, fit: ColumnsFit, judged: Bools) -> Components:
        """Return the components with the loadings that suit ``fit``, a fit of their scores."""
        return components
