"""Row weights from held-out residuals: a Student t fitted to the bulk, and nothing beyond it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from fdarobust._numerics import MAD_TO_SD, median
from fdarobust._typing import Floats, Ints

DEGREES = np.array([1e4, 12, 7, 4.5, 3, 2])
# Heavy tails cost efficiency where the errors are normal, so they must earn their place.
TAIL_EVIDENCE = 1.0
BULK_WITHIN = 3.0


@dataclass(frozen=True)
class Tails:
    """A t law with ``degrees`` of freedom and scale ``width``; ``sd`` is the bulk's MAD scale."""

    sd: float
    width: float
    degrees: float

    def weights(self, resid: Floats) -> Floats:
        return 1 / (1 + (resid / self.width) ** 2 / self.degrees)

    def inflation(self, resid: Floats, counts: Floats) -> float:
        """The M-estimate's variance over the one that weighted least squares would report."""
        weights = self.weights(resid)
        slope = max(float(counts @ (weights * (2 * weights - 1))), 0.2 * float(counts @ weights))
        spread = (counts @ (weights * resid) ** 2 + 1e-300) / (
            counts @ (weights * resid**2) + 1e-300
        )
        return float(max(spread * counts.sum() * (counts @ weights) / slope**2, 1))


def shortest_half(resid: Floats, counts: Floats) -> tuple[float, float]:
    """The ends of the shortest interval that holds over half of the weight."""
    order = np.argsort(resid)
    ordered, below = resid[order], np.cumsum(counts[order])
    ends = np.searchsorted(below, below - counts[order] + 0.5 * below[-1], side="right")
    starts = np.flatnonzero(ends < len(ordered))
    first = starts[np.argmin(ordered[ends[starts]] - ordered[starts])]
    return ordered[first], ordered[ends[first]]


def find_bulk(resid: Floats, counts: Floats, least_sd: float) -> tuple[float, float]:
    """Centre and spread of the main mass, grown from the shortest half of the residuals.

    Unlike the median and MAD, this holds when nearly half of the rows are shifted one way.
    """
    low, high = shortest_half(resid, counts)
    inside = (resid >= low) & (resid <= high)
    for _ in range(20):
        centre = float(median(resid[inside], counts[inside]))
        sd = max(
            MAD_TO_SD * float(median(np.abs(resid[inside] - centre), counts[inside])), least_sd
        )
        wider = inside | (np.abs(resid - centre) <= (BULK_WITHIN + 20 / inside.sum()) * sd)
        if (wider == inside).all():
            break
        inside = wider
    return centre, sd


def fit_tails(resid: Floats, counts: Floats, least_sd: float) -> Tails:
    """Maximum likelihood over a few degrees of freedom, for residuals that are not set aside."""
    sd = max(MAD_TO_SD * float(median(np.abs(resid), counts)), least_sd)
    degrees, squares, share = DEGREES[:, None], resid**2, counts / counts.sum()
    variance = np.full_like(degrees, sd**2)
    for _ in range(6):
        weights = (degrees + 1) / (degrees + squares / variance)
        variance = np.maximum((weights * squares) @ share / (weights @ share), least_sd**2)[:, None]
    fit = log_density(resid, np.sqrt(variance), degrees) @ counts
    fit[0] += TAIL_EVIDENCE
    belief = special.softmax(fit)
    width, chosen = float(belief @ np.sqrt(variance[:, 0])), float(1 / (belief @ (1 / DEGREES)))
    return Tails(
        max(width * MAD_TO_SD * float(special.stdtrit(chosen, 0.75)), least_sd), width, chosen
    )


def log_density(resid: Floats, width: Floats | float, degrees: Floats | float) -> Floats:
    constant = -special.betaln(0.5, degrees / 2) - np.log(width * np.sqrt(degrees))
    return constant - (degrees + 1) / 2 * np.log1p((resid / width) ** 2 / degrees)


def design_effect(scores: Floats, subjects: Ints | None) -> float:
    """How many rows count as one, through errors that a subject's rows share."""
    if subjects is None or not scores.any():
        return 1.0
    return float(max((np.bincount(subjects, scores) ** 2).sum() / (scores @ scores), 1))
