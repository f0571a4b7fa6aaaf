"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.exceptions import OptionError
from fdarobust.options import require_flag
from fdarobust.prediction.held_out import make_splits, sampling_units
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.results.validation import Validation, cross_validate


def compare(
    fits: Mapping[str, FunctionalLinearResults],
    *,
    validate: bool = False,
    data: Any = None,
    cv: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Set fits side by side.

    Parameters
    ----------
    fits : mapping
        Results by the name that their column gets.
    validate : bool, default False
        Rank the fits by `FunctionalLinearResults.validate`, on the same folds and rows. Giving
        ``data``, ``cv`` or ``seed`` asks for that too.
    data, cv, seed, n_jobs
        As for ``validate``; ``cv`` is 5 by default.

    Returns
    -------
    DataFrame
        Rows in three sections: ``"fit"``; ``"effect"``, a row per curve, with 0 where it was
        dropped; and ``"coef"``, the scalar coefficients. NaN marks a term that a model lacks.
        The cross-validated errors are optimistic, and leave out the rows that a fit set aside.
        With ``validate``, a section ``"validation"`` comes first, and its ``rank`` is 1 for the
        least RMSE.
    """
    if not (
        isinstance(fits, Mapping)
        and fits
        and all(isinstance(f, FunctionalLinearResults) for f in fits.values())
    ):
        raise OptionError("compare takes results by name, such as {'lad': model.fit('lad'), ...}.")
    columns = {name: _column(results) for name, results in fits.items()}
    require_flag("validate", validate)
    if validate or any(given is not None for given in (data, cv, seed)):
        for name, figures in _ranked(_validations(fits, data, cv, seed, n_jobs)).items():
            columns[name] |= {("validation", key): value for key, value in figures.items()}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = sorted(keys, key=lambda key: ("validation", "fit", "effect", "coef").index(key[0]))
    cells = {name: [column.get(row, np.nan) for row in rows] for name, column in columns.items()}
    return pd.DataFrame(cells, index=pd.MultiIndex.from_tuples(rows), dtype=object)


def _validations(
    fits: Mapping[str, FunctionalLinearResults],
    data: Any,
    cv: Any,
    seed: int | None,
    n_jobs: int | None,
) -> dict[str, Validation]:
    if data is not None:
        return {name: results.validate(data, cv, seed=seed) for name, results in fits.items()}
    records = {name: results._fit for name, results in fits.items()}
    # The fit with subjects, if one has them, says which rows stay together.
    first, leader = min(records.items(), key=lambda pair: sampling_units(pair[1].sample).max())
    for name, fit in records.items():
        if not fit.sample.index.equals(leader.sample.index):
            raise OptionError(
                f"{name!r} and {first!r} were fitted to different rows, so they cannot share "
                "folds. Fit both to the rows that are complete for both, or pass a test set."
            )
    splits = make_splits(leader, cv, seed)
    return {name: cross_validate(fit, splits, 0.05, n_jobs) for name, fit in records.items()}


def _ranked(validations: dict[str, Validation]) -> dict[str, dict[str, float]]:
    """Return each fit's rank and figures, over the rows that all the fits scored."""
    rows = np.all([each.predicted.notna() for each in validations.values()], axis=0)
    common = {name: each._of(rows) for name, each in validations.items()}
    first, leader = next(iter(common.items()))
    for name, each in common.items():
        if not np.allclose(each.frame["observed"], leader.frame["observed"], rtol=1e-9, atol=0):
            raise OptionError(
                f"{name!r} and {first!r} have different responses, so their errors cannot be "
                "ranked. Call validate() on each."
            )
    ranks = pd.Series({name: each.rmse for name, each in common.items()}).rank(method="min")
    return {
        name: {"rank": int(ranks[name]), "rows": each.nobs, **each._figures()}
        for name, each in common.items()
    }


def _column(results: FunctionalLinearResults) -> dict[tuple[str, str], Any]:
    fit = results._fit
    figures = {
        "response": fit.layout.response,
        "method": results.method,
        **({} if fit.outcome.quantile is None else {"quantile": fit.outcome.quantile}),
        **({} if fit.nonlinear is None else {"nonlinear": True}),
        "rows": results.nobs,
        "rows set aside": fit.assessment.n_set_aside,
        "curves kept": len(results.selected),
        "lam": results.lam,
        "phi": results.phi,
        "scale": results.scale,
        "CV RMSE (optimistic)": fit.assessment.held_out_rmse,
        "CV MAE (optimistic)": fit.assessment.held_out_mae,
        "converged": results.converged,
    }
    effects = zip(fit.terms, fit.assessment.effects, strict=True)
    return (
        {("fit", name): value for name, value in figures.items()}
        | {("effect", term.label): float(size) for term, size in effects if not term.parents}
        | {("coef", str(name)): value for name, value in results.params.items()}
    )
