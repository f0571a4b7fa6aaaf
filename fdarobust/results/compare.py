"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.exceptions import OptionError
from fdarobust.results.results import FunctionalLinearResults


def compare(fits: Mapping[str, FunctionalLinearResults]) -> pd.DataFrame:
    """Set fits side by side.

    Parameters
    ----------
    fits : mapping
        Results by the name that their column gets.

    Returns
    -------
    DataFrame
        Rows in three sections: ``"fit"``; ``"effect"``, a row per curve, with 0 where it was
        dropped; and ``"coef"``, the scalar coefficients. NaN marks a term that a model lacks.
        The cross-validated errors are optimistic, and leave out the rows that a fit set aside.
    """
    if not (
        isinstance(fits, Mapping)
        and fits
        and all(isinstance(f, FunctionalLinearResults) for f in fits.values())
    ):
        raise OptionError("compare takes results by name, such as {'lad': model.fit('lad'), ...}.")
    columns = {name: _column(results) for name, results in fits.items()}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = sorted(keys, key=lambda key: ("fit", "effect", "coef").index(key[0]))
    cells = {name: [column.get(row, np.nan) for row in rows] for name, column in columns.items()}
    return pd.DataFrame(cells, index=pd.MultiIndex.from_tuples(rows), dtype=object)


def _column(results: FunctionalLinearResults) -> dict[tuple[str, str], Any]:
    fit = results._fit
    figures = {
        "response": fit.layout.response,
        "method": results.method,
        **({} if fit.outcome.quantile is None else {"quantile": fit.outcome.quantile}),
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
    effects = zip(fit.layout.inputs, fit.assessment.effects, strict=True)
    return (
        {("fit", name): value for name, value in figures.items()}
        | {("effect", term.name): float(effect) for term, effect in effects}
        | {("coef", str(name)): value for name, value in results.params.items()}
    )
