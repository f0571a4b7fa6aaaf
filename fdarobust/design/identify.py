"""Which scalar columns can be estimated, and which of them carry a curve's centring."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fdarobust._typing import Bools, Floats
from fdarobust.design.predictors import Predictors
from fdarobust.exceptions import DataError
from fdarobust.formula.scalars import Coding
from fdarobust.problem import Block

# A free column needs so many rows, and this share of the variance of its block's strongest column.
ROWS_PER_FREE_COLUMN, FAINT = 4, 1e-3


def independent_columns(scalars: Floats) -> Bools:
    """Marks the intercept, and each column that those before it do not span."""
    usable = ~_constant(scalars)
    usable[0] = True
    while len(others := np.flatnonzero(usable)[1:]):
        centred = scalars[:, others] - scalars[:, others].mean(axis=0)
        centred /= np.abs(centred).max(axis=0)
        repeats = np.abs(np.diag(np.linalg.qr(centred, mode="r"))) < 1e-10 * np.sqrt(len(scalars))
        if not repeats.any():
            break
        usable[others[repeats.argmax()]] = False
    return usable


def with_estimable_free_columns(
    blocks: list[Block], scalars: Floats, weights: Floats
) -> list[Block]:
    """Leave a block's free columns unpenalised only as far as the data can estimate them.

    Scatter correction removes a curve's level, a covariate can repeat it, and rows can be too few.
    """
    wanted = sum(block.n_free for block in blocks)
    if not wanted:
        return blocks
    if ROWS_PER_FREE_COLUMN * wanted > np.count_nonzero(weights) - scalars.shape[1]:
        return [replace(block, n_free=0) for block in blocks]
    root = np.sqrt(weights / weights.sum())[:, None]
    known, checked = np.linalg.qr(root * scalars)[0], []
    for block in blocks:
        count = 0
        for column in (root * block.columns[:, : block.n_free]).T:
            own = column - known @ (column @ known)
            if own @ own <= FAINT * max(block.energy.max(), column @ column):
                break
            known, count = np.column_stack([known, own / np.linalg.norm(own)]), count + 1
        prior = block.prior
        if prior is not None and count < block.n_free:
            # As in age + s(age), another term has this part of the effect, and keeps all of it.
            prior = prior * (np.arange(len(prior)) >= block.n_free)
        checked.append(replace(block, n_free=count, prior=prior))
    return checked


def require_identifiable(scalars: Floats, coding: Coding) -> None:
    n_rows, width = scalars.shape
    if width >= n_rows:
        widest = max(coding.factors, key=lambda factor: len(factor.levels or ()))
        hint = (
            f" {widest.expression.label} has {len(widest.levels)} levels." if widest.levels else ""
        )
        raise DataError(
            f"The scalar terms make {width} columns, too many for {n_rows} rows.{hint} "
            "Remove a term; identifiers do not belong in the model."
        )
    for column in np.flatnonzero(~independent_columns(scalars)):
        _refuse_uncentred_spline(scalars, coding, int(column))
        constant = _constant(scalars)[column]
        cause = "is constant" if constant else "is collinear with the terms before it"
        raise DataError(
            f"The scalar column {coding.names[column]} {cause}, so its effect cannot be "
            "estimated. Remove it from the model."
        )


def _refuse_uncentred_spline(scalars: Floats, coding: Coding, column: int) -> None:
    """Name the remedy if the column is in a spline basis that adds up to the intercept."""
    run = [run for run in coding.runs for _ in range(run.width)][column]
    for factor in coding.factors:
        label = factor.expression.label
        is_spline = label.startswith(("cr(", "cc(", "te(", "bs(")) and label in run.factors
        if is_spline and np.allclose(scalars[:, coding.term_columns[run.label]].sum(axis=1), 1):
            remedy = f"Write {label[:-1]}, constraints='center')"
            if label.startswith("bs("):
                remedy = "Leave out include_intercept=True"
            raise DataError(
                f"The columns of {label} add up to the intercept, so their effects cannot be "
                f"estimated. {remedy}, or use s() for a smooth that chooses its own flexibility."
            )


def find_carriers(predictors: Predictors) -> Floats:
    """Each input's multiplier as a combination of the scalar columns."""
    scalars = predictors.scalars
    carriers = np.zeros((len(predictors.multipliers), scalars.shape[1]))
    carriers[:, 0] = 1
    for row, multiplier in zip(carriers, predictors.multipliers, strict=True):
        if multiplier is not None:
            size = np.abs(scalars).max(axis=0)
            row[:] = np.linalg.lstsq(scalars / size, multiplier, rcond=None)[0] / size
    return carriers


def _constant(scalars: Floats) -> Bools:
    return np.ptp(scalars, axis=0) <= 2e-14 * np.abs(scalars).max(axis=0)
