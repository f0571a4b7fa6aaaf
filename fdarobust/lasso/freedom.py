"""Effective degrees of freedom of a group-lasso fit."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from fdarobust._typing import Floats


def group_freedom(
    free: Floats, blocks: list[Floats], coefs: list[Floats], ridge: Floats, weights: Floats
) -> Floats:
    """Return each active group's share of the trace of the hat matrix.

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
    # The trace comes from the smaller of the two Gram matrices.
    tall = len(columns) > columns.shape[1]
    values, axes = np.linalg.eigh(columns.T @ columns if tall else columns @ columns.T)
    values = np.maximum(values, 1e-15 * values[-1])
    loadings = axes**2 * values if tall else (columns.T @ axes) ** 2
    starts = np.cumsum([0, *map(len, coefs)])[:-1]
    return 1 + np.add.reduceat(loadings @ (1 / (1 + values)), starts)
