"""What the screen finds in a problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._numerics import any_in_row, median
from fdarobust._typing import Bools, Floats, Ints
from fdarobust.problem import NO_CURVES, Problem
from fdarobust.robust.screen import FLAG_ABOVE, Screen, learn_screen, screen_covariates


@dataclass(frozen=True)
class Flags:
    """A screen for each of the problem's ``curves``, and how each row fares.

    Attributes
    ----------
    outlyingness : (n, curves)
        How far the curve lies from the bulk.
    isolation : (n, curves)
        How badly the other rows' curves, unusual ones too, can make it up. 1 is typical.
    covariates, covariate_isolation : (n, covariates)
        Robust z-scores, and z-scores among all the other rows, unusual ones too.
    """

    screens: list[Screen]
    outlyingness: Floats
    isolation: Floats
    covariates: Floats
    covariate_isolation: Floats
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

    def of_no_block(self) -> Flags:
        """The same flags, under which only covariates can make a row unusual."""
        return replace(self, source_of=np.full_like(self.source_of, NO_CURVES))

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

    def worst_outlyingness(self, terms: Sequence[int]) -> Floats:
        """Each row's largest outlyingness over these blocks' curves and the covariates."""
        columns = np.hstack([self.outlyingness[:, self.sources(terms)], self.covariates])
        return columns.max(axis=1, initial=0)

    def most_outlying(self, terms: Sequence[int], weights: Floats) -> Bools:
        """The weighted rows with an unusual curve or covariate, up to half of the weight."""
        outlyingness = self.worst_outlyingness(terms)
        limit = max(FLAG_ABOVE, float(median(outlyingness, weights)))
        return (outlyingness > limit) & (weights > 0)

    def strangeness(self, terms: Sequence[int]) -> Floats:
        """Each row's largest isolation among its flagged values; 0 if it has none."""
        sources = self.sources(terms)
        of_curves = self.isolation[:, sources] * (self.outlyingness[:, sources] > FLAG_ABOVE)
        of_covariates = self.covariate_isolation * (self.covariates > FLAG_ABOVE)
        return np.hstack([of_curves, of_covariates]).max(axis=1, initial=0)

    def take(self, rows: Ints | Bools) -> Flags:
        of_curves = self.outlyingness[rows], self.isolation[rows]
        of_covariates = self.covariates[rows], self.covariate_isolation[rows]
        return Flags(self.screens, *of_curves, *of_covariates, self.source_of)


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
    covariates = screen_covariates(problem.covariates, problem.weights)
    return Flags(screens, outlyingness, isolation, *covariates, problem.source_of)
