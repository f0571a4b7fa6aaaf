"""The statistical constants of the default method, each with the reason for it.

None depends on the data's units. Limits on work and guards against rounding are not statistical
choices, and stand beside the code that they serve. The manual's table is made from this class.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from math import inf
from typing import Any


def _constant(value: Any, meaning: str) -> Any:
    return field(default=value, metadata={"meaning": meaning})


@dataclass(frozen=True)
class _Constants:
    def as_markdown(self) -> str:
        """The manual's table of the constants."""
        lines = ["| Constant | Value | Meaning |", "|---|---|---|"]
        for constant in fields(self):
            value = getattr(self, constant.name)
            shown = ", ".join(map(str, value)) if isinstance(value, tuple) else f"{value:g}"
            lines.append(f"| `{constant.name}` | {shown} | {constant.metadata['meaning']} |")
        return "\n".join(lines)


@dataclass(frozen=True)
class Tuning(_Constants):
    """The constants of the linear default."""

    # Throughout
    unusual_beyond: float = _constant(
        3.0,
        "robust standard deviations beyond which a value is unusual: the three-sigma rule",
    )
    parameter_cost: float = _constant(
        4.0, "deviance that pays for one more parameter; twice AIC's, as few should come by chance"
    )

    # The screen
    screen_bins: int = _constant(64, "bins into which a curve is averaged, to damp its noise")
    screen_components: int = _constant(10, "most principal components that describe usual curves")
    fewest_rows: int = _constant(
        5, "rows that it takes to estimate one of them, and the worth of a prior guess in rows"
    )
    core_share: float = _constant(
        0.55, "share of the rows on which a robust start rests: just over half"
    )
    least_spread: float = _constant(
        0.1, "a spread counts as at least this share of its usual size, lest it divide by nothing"
    )
    faint: float = _constant(
        1e-3, "variation under this share of the largest is too faint to make a curve unusual"
    )
    masking_share: float = _constant(
        0.25, "far-out curves have no say in the usual spread once they are this share of all"
    )
    outside_weight: float = _constant(
        1.5, "weight of what lies outside the components, beside one of them, in the isolation"
    )
    isolation_ridge: float = _constant(
        0.125, "ridge penalty, for each bin, when one curve is made up from the others"
    )

    # The start
    start_penalty: float = _constant(
        0.1, "the lasso's λ over the score of pure noise; low, since the evidence prunes later"
    )
    start_penalty_growth: float = _constant(
        1.5, "the power of 1 + log p by which that λ grows with p curves"
    )
    fewest_modes: int = _constant(24, "cosines in that lasso, and the fewest under any shape")

    # The prior
    shapes: tuple[tuple[float, int], ...] = _constant(
        ((1, 0), (4, 0), (16, 0), (60, 0), (250, 0), (inf, 0), (20, 1), (20, 2), (60, 2)),
        "the shapes (κ, d): from a trend to white noise, and three for a wandering baseline",
    )
    window_parts: int = _constant(3, "windows into which the domain, or a window, is divided")
    first_cutoff: float = _constant(60, "κ under which the rows are first judged")
    reach: float = _constant(2.5, "a shape ends at this many κ, where it has fallen 50-fold")
    most_freedom: float = _constant(
        0.9, "share of the degrees of freedom that a fit may use, so that it cannot interpolate"
    )
    temperature: float = _constant(
        2.0, "divides the scores in the average of the priors, since neither is a true likelihood"
    )

    # Bad responses
    tail_freedom: float = _constant(4.0, "degrees of freedom of a heavy tail")
    widening: float = _constant(
        2.0, "how much wider one side of the errors may be, and the step by which the cut rises"
    )

    # Flagged rows
    isolation_power: float = _constant(
        3.0, "the power of its isolation by which the odds grow that a curve is bad"
    )
    far_out: float = _constant(
        7.0, "robust standard deviations beyond which a miss is gross, or a curve far out"
    )
    miss_cap: float = _constant(
        3.0, "a flagged row's loss counts for at most this many times that of no prediction"
    )
    plain_fault: float = _constant(
        0.2, "a flagged row under this probability of being sound does not stand for new rows"
    )
    future_like_all: tuple[float, float] = _constant(
        (0.5, 0.9), "least and most probability that new rows include some like the flagged ones"
    )

    # Labels and counts
    rare_class: float = _constant(0.1, "no label of a class with under this share is a fault")
    marginal_share_for_labels: float = _constant(
        0.2, "weight of D beside L for labels, whose linearised D favours too much shrinkage"
    )
    separation_ridge: float = _constant(
        0.01, "prior precision of a scalar's log odds, which keeps separated classes finite"
    )


@dataclass(frozen=True)
class JointTuning(_Constants):
    """The further constants for a curve or several classes as the response."""

    bad_curve_beyond: float = _constant(
        5.0, "robust standard deviations of the size of residual curves that make a bad response"
    )
    least_curve_spread: float = _constant(
        0.1, "that deviation is at least this share of the usual size, which noise makes uniform"
    )
    future_like_all: float = _constant(
        0.7, "probability that new rows include some like the flagged ones"
    )
    class_variance_floor: float = _constant(
        0.2, "over the number of rows, is added to the variance of the scores within a class"
    )


TUNING, JOINT_TUNING = Tuning(), JointTuning()
