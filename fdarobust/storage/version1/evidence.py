"""What a version 1 file says about its modes.

It describes the training curves twice: on their grid, by a mean and principal components, and in
the modes, by a centre and cross-products. Under the right modes the two descriptions agree.
It also holds a trace of the modes' roughness, whose last bits tell processors apart.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from fdarobust._typing import Floats
from fdarobust.terms.basis import Basis, derivative_matrix, trapezoid_weights

# Version 1's smoothness for the part of a band that the curves cannot see.
FURTHER_PHI = 1e-5
# Rows were weighted in one description only, so correlations are trusted to varying degrees.
DOUBTS = np.geomspace(1e-8, 1e2, 6)


class Evidence:
    """Of the kept term ``j``. A ``turn`` is an orthogonal matrix from ``basis.modes`` to others."""

    def __init__(self, model: dict[str, Any], j: int, basis: Basis) -> None:
        term = model["layout"]["terms"][j]
        self.coef = model["outcome"]["coefficients"]["blocks"][j]
        root = model["uncertainty"]["roots"][j]
        self._unseen, self._errors = root[:, len(self.coef) : -1], root @ root.T
        values, axes = np.linalg.eigh(self._inverse(basis.roughness, self.coef @ self.coef))
        self.gram = (axes * (1 / values.clip(1e-15, 1) - 1 + 1e-15)) @ axes.T
        variances = self.gram.diagonal()
        unit = np.sqrt(variances + 1e-12 * variances.max() + 1e-300)
        strength, axes = np.linalg.eigh(self.gram / unit / unit[:, None])
        spread = np.maximum(strength, 0)[:, None] + DOUBTS
        self._axes, self._precisions = axes / unit[:, None], 1 / spread
        self._volumes = np.log(spread).sum(axis=0)

        grid = np.sort(model["layout"]["sources"][term["source"]]["positions"])
        means, components = _on_grid(model, term["source"], len(grid))
        rows = _integrals(np.vstack([means, components]), term, grid, basis) @ basis.modes
        self._loadings = rows[len(means) :][
            : len(model["curve_models"][term["source"]]["loadings"])
        ]
        offsets = np.zeros_like(rows)
        offsets[: len(means)] = term["centre"]
        size = np.maximum(np.abs(rows), np.abs(offsets)).max(axis=1, keepdims=True)
        used = size[:, 0] > 0
        self._rows, self._offsets = rows[used] / size[used], offsets[used] / size[used]

    def support(self, turn: Floats) -> float:
        """A log likelihood: each component, and the mean less the centre, is a multiple of a
        draw with the columns' covariance."""
        scores = (self._rows @ turn - self._offsets) @ self._axes
        sizes = np.log(scores**2 @ self._precisions + 1e-300)
        return -0.5 * float((len(turn) * sizes + self._volumes).min(axis=1).sum())

    def resemblance(self, turn: Floats) -> float:
        """The same for the components at their own sizes, which the faint ones cannot sway."""
        scores = self._loadings @ turn @ self._axes
        sizes = np.log((scores**2).sum(axis=0) @ self._precisions + 1e-300)
        return -0.5 * float((len(turn) * sizes + self._volumes).min())

    def mismatch(self, roughness: Floats) -> float:
        """About 1 if the saving processor found this ``roughness``, to the last bit.

        Any other leaves `_inverse` asymmetric by a factor per column. This is the F ratio of that
        part of its asymmetry to the rest, which is rounding.
        """
        size, k = self.coef @ self.coef, len(self.coef)
        # That sum of squares has last bits of its own.
        tries = [self._inverse(roughness, size + step * np.spacing(size)) for step in range(-3, 4)]
        root = np.sqrt(np.abs(tries[0].diagonal()))
        rounding = np.abs(tries[0]) + np.outer(root, root) / 8 + 1e-300
        skew = min(((x - x.T) / rounding / 1e-16 for x in tries), key=np.linalg.norm)
        slopes = tries[0] / rounding
        pulls, information = (skew * slopes).sum(axis=0), np.diag((slopes**2).sum(0)) - slopes**2
        explained = pulls @ np.linalg.lstsq(information, pulls, rcond=1e-10)[0]
        rest = (np.sum(skew**2) / 2 - explained) / max((k - 1) * (k - 2) / 2, 1)
        return float(explained / (k - 1) / max(rest, 0.05))

    def _inverse(self, roughness: Floats, size: float) -> Floats:
        """``inv(I + gain X'WX)``, which a band's root holds times these column factors."""
        shape = 1 / (1 + FURTHER_PHI * roughness)
        return self._unseen / np.sqrt(size * shape / shape.sum())

    def change(self, turn: Floats, other: Floats) -> float:
        """The relative difference between two turns, in the term's effect or in its band."""
        between = turn.T @ other
        shift = between @ self.coef - self.coef
        effect = np.sqrt(abs(shift @ self.gram @ shift) / (self.coef @ self.gram @ self.coef))
        band = np.abs(between @ self._errors - self._errors @ between).max() / self._errors.max()
        return float(max(effect, band))


def _on_grid(model: dict[str, Any], source: str, n_points: int) -> tuple[Floats, Floats]:
    curves, screen = model["curve_models"][source], model["fences"][source]["screen"]
    binned = np.vstack([screen["centre"], screen["axes"].T * screen["unit"]])
    # The screen's curves are averages over bins, so their running sums are known at the edges.
    edges = np.linspace(0, n_points, binned.shape[1] + 1).round()
    sums = np.pad(np.cumsum(binned * np.diff(edges), axis=1), ((0, 0), (1, 0)))
    robust = np.diff(CubicSpline(edges, sums, axis=1)(np.arange(n_points + 1)))
    return np.array([curves["mean"], robust[0]]), np.vstack([curves["loadings"], robust[1:]])


def _integrals(curves: Floats, term: dict[str, Any], grid: Floats, basis: Basis) -> Floats:
    if term["deriv"]:
        curves = curves @ derivative_matrix(grid, term["deriv"]).T
    points = ((grid - term["start"]) / term["length"]).clip(0, 1)
    return curves @ basis.design(points, trapezoid_weights(points, 1.0 if term["wraps"] else None))
