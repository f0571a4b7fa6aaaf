"""What the screen finds in a problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import any_in_row
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.problem import NO_CURVES, Problem
from fdarobust.robust.screen import FLAG_ABOVE, Screen, covariate_outlyingness, learn_screen

# The outlyingness that is as strange as one unit of isolation.
DISTANT = 7.0


@dataclass(frozen=True)
class Flags:
    """A screen for each of the problem's ``curves``, and how each row fares.

    Attributes
    ----------
    outlyingness : (n, curves)
        How far the curve lies from the bulk.
    isolation : (n, curves)
        How badly the other rows' curves, unusual ones too, can make it up. 1 is typical.
    covariates : (n, covariates)
        Robust z-scores.
    """

    screens: list[Screen]
    outlyingness: Floats
    isolation: Floats
    covariates: Floats
    source_of: Ints

    @cached_property
    def terms(self) -> Bools:
        """Which rows have an unusual curve, for each block."""
        return self.outlyingness_by_block > FLAG_ABOVE

    @property
    def outlyingness_by_block(self) -> Floats:
        """Minus infinity for a block without curves."""
        has_curves = self.source_of != NO_CURVES
        table = np.full((len(self.outlyingness), len(has_curves)), -np.inf)
        table[:, has_curves] = self.outlyingness[:, self.source_of[has_curves]]
        return table

    def sources(self, terms: Sequence[int]) -> Ints:
        """The screens of those of these blocks that have curves."""
        sources = self.source_of[list(terms)]
        return sources[sources != NO_CURVES]

    def for_blocks(self, problem: Problem) -> Flags:
        """The same flags for a problem of the same rows and curves, but other blocks."""
        return replace(self, source_of=problem.source_of)

    @cached_property
    def odd_covariate(self) -> Bools:
        return any_in_row(self.covariates > FLAG_ABOVE)

    def unusual(self, terms: Sequence[int]) -> Bools:
        """The rows with an unusual curve in any of these blocks, unless most rows have one."""
        rows = any_in_row(self.terms[:, list(terms)])
        return rows & (rows.mean() < 0.5)

    def strangeness(self, terms: Sequence[int], company: bool = False) -> Floats:
        """Each row's largest isolation among its unusual values; 0 if it has none.

        A curve that lies far out counts as isolated, whatever its ``company``, unless that is set.
        """
        curves, covariates = self._strangeness
        own = curves[int(company)][self.sources(terms)]
        return np.maximum(own.max(axis=0, initial=0), covariates)

    @cached_property
    def _strangeness(self) -> tuple[Floats, Floats]:
        """Of each curve, (2, curves, n) without and with company, and of the worst covariate."""
        curves = np.array(
            [np.maximum(self.isolation, self.outlyingness / DISTANT).T, self.isolation.T]
        )
        covariates = self.covariates * (self.covariates > FLAG_ABOVE)
        return curves * (self.outlyingness.T > FLAG_ABOVE), covariates.max(axis=1, initial=0)

    def take(self, rows: Ints | Bools) -> Flags:
        parts = self.outlyingness[rows], self.isolation[rows], self.covariates[rows]
        return Flags(self.screens, *parts, self.source_of)


def blanked(problem: Problem, cells: Bools, most_columns: int | None = None) -> Problem:
    """With the median curve in the marked (row, block) cells. Such a row still informs the rest."""
    blocks = [
        replace(
            block,
            columns=block.columns[:, :most_columns] * ~marks[:, None],
            roughness=block.roughness[:most_columns],
            prior=None if block.prior is None else block.prior[:most_columns],
        )
        for block, marks in zip(problem.blocks, cells.T, strict=True)
    ]
    return replace(problem, blocks=blocks)


def screen_problem(problem: Problem) -> Flags:
    screens, (outlyingness, isolation) = [], np.empty((2, len(problem), len(problem.curves)))
    for k, curves in enumerate(problem.curves):
        screen, outlyingness[:, k], isolation[:, k] = learn_screen(
            curves, problem.rows, problem.weights
        )
        screens.append(screen)
    covariates = covariate_outlyingness(problem.covariates, problem.weights)
    return Flags(screens, outlyingness, isolation, covariates, problem.source_of)
