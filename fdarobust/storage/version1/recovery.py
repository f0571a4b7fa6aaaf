"""Establishing the modes that a version 1 file was written in.

They came from an SVD, so the saving processor chose each one's sign, and the rotation of each
pair of equal roughness. Signs can be read off the evidence exactly. Rotations cannot, so for them
the saving processor has to be found among those that can be imitated here.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from fdarobust._typing import Floats
from fdarobust.storage.version1.evidence import Evidence
from fdarobust.storage.version1.kernels import modes_elsewhere
from fdarobust.terms.basis import Basis

# Log likelihood ratios: to settle a sign, to prefer one processor, and to rule one out.
SETTLES, PREFERS, RULES_OUT = 15.0, 5.0, 10.0
# `Evidence.mismatch` up to which a processor may be the saving one, and from which it is not.
POSSIBLE, OTHER = 8.0, 20.0
# The saving processor's mismatch is at least this many times under another's.
STANDS_OUT = 10.0
# Values of `Evidence.change` that are rounding, and that are too small to matter.
ROUNDING, HARMLESS = 1e-8, 1e-4
# Made-up processors: how many, and how far their roughness differs.
STRANGERS, LAST_BITS = 20, 1e-15
# Two processors can find the same roughness, to the last bit, for fewer modes.
FEWEST_MODES = 12
ANGLES = np.pi * np.r_[1 / 64, -1 / 64, 1 / 16, -1 / 16, np.arange(1, 12) / 6]


def recover_modes(basis: Basis, terms: list[Evidence]) -> Floats | None:
    """The modes that the ``terms`` with this basis share; None if they are in doubt."""
    case = _Case(basis, terms)
    if case.vouches_for(basis.roughness):
        return basis.modes
    turn = case.by_signs() if case.play <= HARMLESS else None
    if turn is not None and case.play <= ROUNDING:
        return basis.modes @ turn
    modes = case.by_processor([(basis.modes, basis.roughness), *modes_elsewhere(basis)])
    if modes is None and turn is not None:
        return basis.modes @ turn
    return modes


def likeliest_modes(basis: Basis, terms: list[Evidence]) -> Floats:
    """Return the recovered modes or, if in doubt, those of the likeliest known processor."""
    recovered = recover_modes(basis, terms)
    if recovered is not None:
        return recovered
    case = _Case(basis, terms)
    candidates = [basis.modes, *(modes for modes, _ in modes_elsewhere(basis))]
    turns = [np.linalg.lstsq(basis.modes, modes, rcond=None)[0] for modes in candidates]
    return candidates[int(np.argmax([case.support(turn) for turn in turns]))]


class _Case:
    def __init__(self, basis: Basis, terms: list[Evidence]) -> None:
        self.terms, self.modes, self.size = terms, basis.modes, len(basis.roughness)
        self.first = int((basis.roughness == 0).sum())  # the straight lines were fixed
        gaps = 1 - basis.roughness[self.first : -1] / basis.roughness[self.first + 1 :]
        self.pairs = self.first + np.flatnonzero(gaps < 1e-6)
        # Rounding rotates two modes by an angle of up to this.
        shapes = np.abs(basis.modes) / np.linalg.norm(basis.modes, axis=0)
        overlaps = (shapes[:, self.first : -1] * shapes[:, self.first + 1 :]).sum(axis=0)
        self.play = float(np.max(1e-15 * overlaps / np.maximum(gaps, 1e-16), initial=0))

    def support(self, turn: Floats) -> float:
        return sum(term.support(turn) for term in self.terms)

    def change(self, turn: Floats, other: Floats) -> float:
        return max(term.change(turn, other) for term in self.terms)

    def mismatch(self, roughness: Floats) -> float:
        return float(np.mean([term.mismatch(roughness) for term in self.terms]))

    def vouches_for(self, roughness: Floats) -> bool:
        """Whether the last bits match, and are enough to have shown up another processor."""
        if self.size < FEWEST_MODES:
            return False
        bar = max(OTHER, STANDS_OUT * self.mismatch(roughness))
        jitter = np.random.default_rng(0).normal(scale=LAST_BITS, size=(3, self.size))
        return all(self.mismatch(other) > bar for other in roughness * (1 + jitter))

    def flipped(self, turn: Floats) -> Iterator[Floats]:
        """With one mode flipped, or all the later ones, or every other one of those."""
        for start in range(self.first, self.size):
            for step in (self.size, 1, 2):
                other = turn.copy()
                other[:, start::step] *= -1
                yield other

    def rotated(self, turn: Floats) -> Iterator[Floats]:
        for start in self.pairs:
            for cos, sin in zip(np.cos(ANGLES), np.sin(ANGLES), strict=True):
                for side in (1, -1):
                    other, pair = turn.copy(), slice(start, start + 2)
                    other[:, pair] = turn[:, pair] @ [[cos, -side * sin], [sin, side * cos]]
                    yield other

    def climb(self, turn: Floats) -> Floats:
        """Flip signs for as long as that raises the support, and return the result."""
        while True:
            best = max(self.flipped(turn), key=self.support)
            if not self.support(best) > self.support(turn):
                return turn
            turn = best

    def leads(self, turn: Floats, rivals: Iterable[Floats], by: float, unless: float) -> bool:
        """Whether ``turn`` is ahead of each rival that changes results by over ``unless``."""
        bar = self.support(turn) - by
        return all(self.support(x) <= bar or self.change(turn, x) <= unless for x in rivals)

    def resembles_most(self, turn: Floats, rivals: Iterable[Floats]) -> bool:
        """A second opinion, since `support` can mislead where there are few modes."""
        return all(
            sum(term.resemblance(turn) - term.resemblance(x) for term in self.terms) >= 0
            or self.change(turn, x) <= HARMLESS
            for x in rivals
        )

    def by_signs(self) -> Floats | None:
        later = np.arange(self.size) >= self.first
        peaks = [self.climb(np.diag(np.where(later, sign, 1.0))) for sign in (1, -1)]
        best = max(peaks, key=self.support)
        settled = (
            self.change(*peaks) <= ROUNDING
            and self.leads(best, self.flipped(best), SETTLES, ROUNDING)
            and self.leads(best, self.rotated(best), -RULES_OUT, ROUNDING)
        )
        return best if settled else None

    def by_processor(self, candidates: list[tuple[Floats, Floats]]) -> Floats | None:
        """The candidate that is ahead of the others, and of processors that we do not know."""
        possible = []
        for modes, roughness in sorted(candidates, key=lambda each: self.mismatch(each[1])):
            if self.vouches_for(roughness):
                return modes
            if self.play <= ROUNDING or self.mismatch(roughness) < POSSIBLE:
                possible.append(modes)
        turns = [np.linalg.lstsq(self.modes, modes, rcond=None)[0] for modes in possible]
        for turn, modes in zip(turns, possible, strict=True):
            if (
                self.leads(turn, [*turns, *self.strangers(turn)], PREFERS, HARMLESS)
                and self.resembles_most(turn, [*turns, *self.strangers(turn)])
                and self.leads(turn, self.flipped(turn), -RULES_OUT, HARMLESS)
                and self.leads(turn, self.rotated(turn), -RULES_OUT, HARMLESS)
            ):
                return modes
        return None

    def strangers(self, turn: Floats) -> Iterator[Floats]:
        """Turns that differ from this as one processor's do from another's."""
        rng, later = np.random.default_rng(0), np.arange(self.size) >= self.first
        yield turn * np.where(later, -1, 1)
        for _ in range(STRANGERS if self.play > ROUNDING else 0):
            other = turn.copy()
            for pair in (slice(start, start + 2) for start in self.pairs):
                other[:, pair] = other[:, pair] @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
            yield other
