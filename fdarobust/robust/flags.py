"""What the screen found in a problem, and the problem without the flagged values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.fitting.problem import Problem
from fdarobust.robust.screen import (
    COVARIATE_FLAG_ABOVE,
    FLAG_ABOVE,
    Screen,
    covariate_outlyingness,
    learn_screen,
)


@dataclass(frozen=True)
class Flags:
    """A screen per curve variable, and each row's outlyingness per term and scalar column."""

    screens: list[Screen]
    term_outlyingness: Floats
    scalar_outlyingness: Floats

    @classmethod
    def none(cls, problem: Problem) -> Flags:
        return cls(
            [], np.zeros((len(problem), len(problem.columns))), np.zeros_like(problem.scalars)
        )

    @cached_property
    def terms(self) -> Bools:
        return self.term_outlyingness > FLAG_ABOVE

    @cached_property
    def scalars(self) -> Bools:
        return self.scalar_outlyingness > COVARIATE_FLAG_ABOVE

    def worst(self, terms: Ints) -> Floats:
        """Each row's largest outlyingness among the scalars and these terms."""
        scalars = np.where(self.scalars, self.scalar_outlyingness, -np.inf)
        return np.hstack([scalars, self.term_outlyingness[:, terms]]).max(axis=1, initial=-np.inf)

    def blanked(self, problem: Problem) -> Problem:
        """With the median in place of every flagged value. The row still informs the rest."""
        blocks = [
            replace(b, columns=b.columns * ~f[:, None])
            for b, f in zip(problem.blocks, self.terms.T, strict=True)
        ]
        return replace(problem, scalars=problem.scalars * ~self.scalars, blocks=blocks)


def screen_problem(problem: Problem) -> Flags:
    screens = [learn_screen(curves, problem.rows, problem.weights) for curves in problem.curves]
    pairs = zip(screens, problem.curves, strict=True)
    by_source = np.column_stack([screen.outlyingness(x)[problem.rows] for screen, x in pairs])
    return Flags(
        screens,
        by_source[:, problem.source_of],
        covariate_outlyingness(problem.scalars, problem.weights),
    )
