"""Repeating a whole fit without some rows, to predict them."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fdarobust._resources import one_blas_thread, parallel_map
from fdarobust._typing import Ints
from fdarobust.design.layout import Layout, Sample
from fdarobust.design.rulings import FEWEST_ROWS
from fdarobust.design.split import split
from fdarobust.exceptions import OptionError
from fdarobust.fit.fit import Fit
from fdarobust.fit.run import fit_model
from fdarobust.fit.splitters import given_folds
from fdarobust.options import FitOptions
from fdarobust.prediction.forecast import Forecast

Split = tuple[Ints, Ints]


def sampling_units(sample: Sample) -> Ints:
    """Codes of the rows that stay together: a subject's, or replicates and copies of a curve."""
    if sample.subjects is not None:
        return sample.subjects
    count, curves = len(sample.y), sample.predictors.curves.values()
    units = np.arange(count)
    if curves:
        keys = [hash(tuple(row.tobytes() for row in rows)) for rows in zip(*curves, strict=True)]
        units = pd.factorize(np.array(keys))[0]
    if sample.replicates is None:
        return units
    # Each row joins its curve to its sample.
    links = sparse.coo_array(
        (np.ones(count), (units, count + sample.replicates.codes)), (2 * count,) * 2
    )
    return pd.factorize(connected_components(links, directed=False)[1][units])[0]


def make_splits(fit: Fit, cv: Any, seed: int | None) -> list[Split]:
    """Positions in the sample of each fold's training and test rows."""
    options = FitOptions(cv=FitOptions.cv if cv is None else cv, seed=0 if seed is None else seed)
    sample, cv = fit.sample, options.cv
    if not isinstance(cv, Integral):
        if seed is not None:
            raise OptionError("seed= is for a number of folds. Give a splitter its random_state.")
        folds = given_folds(cv, sample, np.arange(len(sample.y)))
        if (folds.test > 0).sum(axis=0).max() > 1 or (folds.test * folds.train).any():
            raise OptionError(
                "validate() predicts each row once, from other rows, but this cv tests a row twice "
                "or trains on it. Use folds that do not overlap, such as KFold's."
            )
        pairs = zip(folds.train, folds.test, strict=True)
        return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in pairs]
    # Numbered by the response, so that the folds depend on neither the data's order nor the model.
    in_order = np.lexsort([fit.place, *np.atleast_2d(sample.y.T)])
    units = np.empty(len(in_order), dtype=int)
    units[in_order] = pd.factorize(sampling_units(sample)[in_order])[0]
    count = units.max() + 1
    if count < int(cv):
        kind = "distinct rows" if sample.subjects is None else "subjects"
        raise OptionError(f"cv={cv} needs {cv} {kind}, and there are {count}. Lower cv.")
    order = np.random.default_rng(options.seed).permutation(count)
    if fit.layout.family.has_many_classes or (
        sample.y.ndim == 1 and np.isin(sample.y, (0, 1)).all()
    ):
        events = np.bincount(units, sample.y) / np.bincount(units)
        order = order[np.argsort(events[order], kind="stable")]
    fold_of = (np.argsort(order) % int(cv))[units]
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(int(cv))]


def predict_held_out(
    fit: Fit, splits: list[Split], alpha: float, n_jobs: int | None
) -> pd.DataFrame:
    """Refit in each fold, and return the forecasts by the test rows' positions.

    Rows in ``drop=`` are left out. A 0/1 response adds ``above_average``: the linear predictor
    less its mean over the fold's training rows.
    """
    tasks, progress = fold_tasks(fit, splits, alpha), fit.estimate.options.control.progress
    return pd.concat(parallel_map(_fold, tasks, n_jobs, "Validating", progress))


def fold_tasks(fit: Fit, splits: list[Split], alpha: float) -> list[tuple[Any, ...]]:
    """Return the arguments for each fold's fit."""
    options, sample, tasks = fit.estimate.options, fit.sample, []
    quiet = replace(options, control=replace(options.control, progress=False))
    for train, test in splits:
        test = test[fit.rulings[test] >= 0]
        if not len(test):
            continue
        y = sample.y[train[fit.rulings[train] >= 0]]
        if len(y) < FEWEST_ROWS or not fit.layout.family.can_fit_fold(y):
            raise OptionError(
                f"A fold leaves {len(y)} rows with {len(np.unique(y, axis=0))} different "
                "responses to fit, which is too few. Raise cv, or add rows."
            )
        own = replace(quiet, cv=_inner_folds(fit, train))
        tasks.append((fit.layout, sample, own, fit.rulings, train, test, alpha))
    return tasks


def _inner_folds(fit: Fit, train: Ints) -> Any:
    """Return the fit's own ``cv``, restricted to the rows ``train``."""
    if isinstance(cv := fit.estimate.options.cv, Integral):
        return cv
    folds = fit.estimate.plan.folds.take(fit.place[train])
    pairs = zip(folds.train, folds.test, strict=True)
    return [(np.flatnonzero(fitted), np.flatnonzero(tested)) for fitted, tested in pairs] or 5


def _fold(
    layout: Layout,
    sample: Sample,
    options: FitOptions,
    rulings: Ints,
    train: Ints,
    test: Ints,
    alpha: float,
) -> pd.DataFrame:
    with one_blas_thread():
        layout, part, held_out = split(layout, sample, train, test)
        fit = fit_model(layout, part, options, rulings[train])
        forecast = Forecast(fit, held_out)
        table = forecast.table(alpha).set_axis(test)
        if sample.follow_up is None and np.isin(sample.y, (0, 1)).all():
            average = np.average(Forecast(fit, part.predictors).linear, weights=part.weights)
            # Rounded, so that a model that has learnt nothing ties all its rows.
            table["above_average"] = (forecast.linear - average).round(10)
        return table
