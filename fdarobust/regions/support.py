"""Where in its domain a coefficient function is not zero.

An adaptive lasso on the B-splines, on top of a smoothness penalty, proposes supports. Each is
scored by its restricted likelihood under a smooth prior, and a B-spline is kept if enough of the
posterior has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg

from fdarobust._typing import Bools, Floats
from fdarobust.solver import Batch, Design, Groups, HuberLoss, solve_roughly
from fdarobust.terms.basis import Basis
from fdarobust.terms.modes import Modes

# Minus the log prior: of each edge, of covering the whole domain, and of edges that are jumps.
EDGE_COST, WIDTH_COST, JUMP_COST = 3.0, 5.0, 4.0
# Under a half, since cutting off a real effect costs more error than keeping an idle stretch.
KEEP_ABOVE = 0.4
LAMS = np.geomspace(0.3, 1e-4, 10)[:, None]
CUTS = np.array([0.1, 0.2, 0.3, 0.45])[:, None]
EROSIONS = 5
# The prior variance of the best-measured direction, over its sampling variance.
STRENGTHS = 10 ** np.arange(-2, 12, 0.2)[:, None]


@dataclass(frozen=True)
class Regions:
    """One term's support, and the smooth fit on it.

    Attributes
    ----------
    kept : (K,)
        The B-splines that are not zero. There is at least one.
    modes : Modes
        Of the kept B-splines. Their prior variances are ``variance / roughness`` times the noise's.
    coef : (K,)
        The posterior mean of the B-splines' coefficients.
    """

    kept: Bools
    modes: Modes
    variance: float
    coef: Floats


def find_regions(
    y: Floats,
    weights: Floats,
    integrals: Sequence[Floats],
    free: Floats,
    random: Floats | None = None,
    n_rows: float | None = None,
) -> list[Regions]:
    """The support of each term, by weighted least squares with an unknown noise variance.

    Parameters
    ----------
    integrals : list of (n, K)
        Each term's curves against the B-splines of a cubic `Basis`, at best `REGION_BASIS` of them.
    free : (n, q)
        Unpenalised columns, the intercept among them.
    random : (n, r), optional
        Other columns, scaled so that each coefficient's prior variance is the noise's.
    n_rows : float, optional
        How many observations the rows stand for. By default, one for each positive weight.
    """
    root = np.sqrt(weights)[:, None]
    span = root * free
    span = linalg.orth(span / np.maximum(np.linalg.norm(span, axis=0), 1e-300))

    def rest(columns: Floats) -> Floats:
        columns = root * columns
        return columns - span @ (span.T @ columns)

    count = max(float(n_rows or np.count_nonzero(weights)) - span.shape[1], 1)
    response, blocks = rest(y[:, None]), [rest(each) for each in integrals]
    given = [] if random is None else [rest(random)]
    found: dict[int, Regions] = {}
    # Each term is judged given the others, which begin as smooth fits on their whole domains.
    for sparse in (False, False, True) if len(blocks) > 1 else (True,):
        for j, block in enumerate(blocks):
            others = [
                each.modes.from_integrals(blocks[k]) * np.sqrt(each.variance / each.modes.roughness)
                for k, each in found.items()
                if k != j
            ]
            data = _decorrelate(np.hstack([block, response]), given + others)
            moments = _Moments(data.T @ data, count)
            fit = moments.fit(np.ones(block.shape[1], dtype=bool), jumps=False)
            found[j] = (_choose(moments, fit) if sparse else fit).regions()
    return list(found.values())


def _decorrelate(data: Floats, random: list[Floats]) -> Floats:
    """Whiten the rows under the covariance that the ``random`` columns' effects add."""
    if not sum(each.size for each in random):
        return data
    axes, singular, _ = linalg.svd(np.hstack(random), full_matrices=False)
    return data - (axes * (1 - 1 / np.sqrt(1 + singular**2))) @ (axes.T @ data)


@dataclass(frozen=True)
class _SmoothFit:
    """A smooth fit on one support. Its ``axes`` make the prior and the posterior diagonal."""

    kept: Bools
    prior: Floats
    variance: float
    axes: Floats
    precision: Floats
    projections: Floats
    score: float

    @cached_property
    def coef(self) -> Floats:
        coef = np.zeros(len(self.kept))
        coef[self.kept] = self.axes @ (self.projections / self.precision)
        return coef

    def regions(self) -> Regions:
        size, (values, vectors) = len(self.kept), np.linalg.eigh(self.prior)
        matrix = np.zeros((size, len(values)))
        matrix[self.kept] = np.sqrt(size) * vectors
        modes = Modes(values * size**4, matrix)
        return Regions(self.kept, modes, self.variance * size**3, self.coef)


@dataclass(frozen=True)
class _Moments:
    """Inner products of one term's columns and, last, the response."""

    gram: Floats
    count: float

    def fit(self, kept: Bools, jumps: bool) -> _SmoothFit:
        """Fit one support at its likeliest prior variance, and score it by its log posterior."""
        at, prior, total = np.flatnonzero(kept), _prior(kept, jumps), self.gram[-1, -1] + 1e-300
        values, axes = linalg.eigh(self.gram[np.ix_(at, at)], prior, check_finite=False)
        values, projections = np.maximum(values, 0), self.gram[-1, at] @ axes
        variances = STRENGTHS / (values[-1] or 1.0)
        precisions = values + 1 / variances
        left = np.maximum(1 - (1 / precisions) @ (projections**2 / total), 1e-13)
        scores = -(self.count * np.log(left) + np.log(variances * precisions).sum(axis=1)) / 2
        best, edges = scores.argmax(), np.count_nonzero(kept[1:] != kept[:-1])
        score = scores[best] - EDGE_COST * edges - JUMP_COST * jumps - WIDTH_COST * kept.mean()
        return _SmoothFit(
            kept, prior, float(variances[best, 0]), axes, precisions[best], projections, score
        )


def _prior(kept: Bools, jumps: bool) -> Floats:
    """The precision of a function that either tapers to zero, or is nearly level up to a jump.

    The small ridges make it proper, so that supports can be compared.
    """
    size = len(kept)
    rough: Floats
    if jumps:
        rough, ridge = np.diff(np.eye(size), axis=0)[kept[1:] & kept[:-1]], (0.1 / size) ** 2
    else:
        rough, ridge = _second_differences(size), (3 / size) ** 4
    rough = rough[:, kept]
    return rough.T @ rough + ridge * np.eye(rough.shape[1])


@lru_cache(maxsize=8)
def _second_differences(size: int) -> Floats:
    """Changes of slope between coefficients. The end ones lie closer together than the rest."""
    steps = np.diff(np.convolve(Basis(size).knots[1:-1], np.ones(3), "valid"))
    return np.diff(np.diff(np.eye(size), axis=0) * (steps.max() / steps)[:, None], axis=0)


def _choose(moments: _Moments, whole: _SmoothFit) -> _SmoothFit:
    """Score the proposed supports, and keep the B-splines that enough of the posterior has."""
    tried = {whole.kept.tobytes(): whole}

    def fit(kept: Bools) -> _SmoothFit:
        key = kept.tobytes()
        if key not in tried:
            both = (moments.fit(kept, jumps) for jumps in (False, True))
            tried[key] = max(both, key=lambda each: each.score)
        return tried[key]

    if not whole.coef.any():
        return whole
    proposed = [fit(kept) for kept in _propose(whole) if kept.any() and not kept.all()]
    # The smoothness penalty smears a sharp edge, so the leader is also tried narrower.
    kept = max(proposed, key=lambda each: each.score, default=whole).kept
    for _ in range(EROSIONS):
        kept = kept & np.append(kept[1:], True) & np.append(True, kept[:-1])
        if kept.any():
            fit(kept)
    fits = sorted(tried.values(), key=lambda each: -each.score)
    odds = np.exp([each.score - fits[0].score for each in fits])
    kept = odds @ [each.kept for each in fits] > KEEP_ABOVE * odds.sum()
    return fit(kept) if kept.any() else fits[0]


def _propose(whole: _SmoothFit) -> Bools:
    """Supports from the lasso's path, and from cutting the smooth fit at a few heights.

    The smooth fit's criterion is a sum of as many squares as there are B-splines, and the lasso
    weighs each B-spline by that fit's size on the stretch around it.
    """
    size: Floats = np.sqrt(
        np.convolve((whole.coef / np.abs(whole.coef).max()) ** 2, [1, 2, 1], "same")
    )
    size = np.maximum(size / size.max(), 1e-3)
    root, count = np.sqrt(whole.precision / whole.precision.max()), len(size)
    y, columns = whole.projections / root, size[:, None] * (whole.prior @ whole.axes) * root
    columns /= np.abs(columns).max()
    y /= np.abs(y).max()
    y /= np.sqrt(np.mean(y * y))
    ones = np.ones((len(LAMS), count))
    batch = Batch(
        y, [Design(columns)], 0, Groups(np.ones(count, dtype=int)), np.zeros(len(LAMS), dtype=int),
        ones, ones * LAMS * np.abs(columns @ y).max(), HuberLoss(),
    )  # fmt: skip
    return np.vstack([solve_roughly(batch, None, 1e-5, 100).in_model, size > CUTS])
