"""Effective degrees of freedom of a group-lasso fit."""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from fdarobust._numerics import quantile
from fdarobust._typing import Floats
from fdarobust.solver import CheckLoss, Loss


def curvature(loss: Loss, resid: Floats, weights: Floats) -> float:
    """The loss's expected second derivative at these residuals."""
    if not isinstance(loss, CheckLoss):
        return max(float(np.average(np.abs(resid) <= loss.box[1], weights=weights)), 0.05)
    # Twice the density at the quantile, by a difference quotient with Bofinger's bandwidth.
    level, z = loss.quantile, special.ndtri(loss.quantile)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    width = (4.5 * density**4 / (2 * z * z + 1) ** 2 / weights.sum()) ** 0.2
    low, high = max(level - width, 0), min(level + width, 1)
    spread = float(quantile(resid, high, weights) - quantile(resid, low, weights))
    return 2 * (high - low) / max(spread, 1e-9)


def group_freedom(
    free: Floats, blocks: list[Floats], coefs: list[Floats], ridge: Floats, weights: Floats
) -> Floats:
    """Each active group's share of the trace of the hat matrix.

    Near the fit, a group's norm penalises turning its coefficients by ``ridge``, and stretching
    them not at all. ``weights`` include the loss's curvature.
    """
    if not blocks:
        return np.zeros(0)
    root = np.sqrt(weights)[:, None]
    stretched = [block @ coef for block, coef in zip(blocks, coefs, strict=True)]
    turned = [
        (block - np.outer(fit, coef / (coef @ coef))) / np.sqrt(strength)
        for block, coef, fit, strength in zip(blocks, coefs, stretched, ridge, strict=True)
    ]
    unpenalised = root * np.column_stack([free, *stretched])
    span = linalg.orth(unpenalised / np.maximum(np.linalg.norm(unpenalised, axis=0), 1e-300))
    columns = np.hstack(turned)
    columns *= root
    columns -= span @ (span.T @ columns)
    tall = len(columns) > columns.shape[1]
    values, axes = np.linalg.eigh(columns.T @ columns if tall else columns @ columns.T)
    values = np.maximum(values, 1e-15 * values[-1])
    loadings = axes**2 * values if tall else (columns.T @ axes) ** 2
    starts = np.cumsum([0, *map(len, coefs)])[:-1]
    return 1 + np.add.reduceat(loadings @ (1 / (1 + values)), starts)
