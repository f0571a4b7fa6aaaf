"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fdarobust.exceptions import OptionError
from fdarobust.fit.fit import Fit
from fdarobust.options import require_flag
from fdarobust.prediction.held_out import Split, sampling_units
from fdarobust.results.peers import cross_predict, is_estimator, predict_test_set, with_predictions
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.results.validation import Validation, cross_validate


def compare(
    fits: Mapping[str, Any],
    *,
    validate: bool = False,
    data: Any = None,
    cv: Any = None,
    groups: Any = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Set fits side by side.

    Parameters
    ----------
    fits : mapping
        Results by the name that their column gets. Beside them may be scikit-learn regressors or,
        for two classes, classifiers. A copy of each is fitted to the first results' rows: to the
        curves as measured, side by side, and then the covariates' columns.
    validate : bool, default False
        Rank the fits by `FunctionalLinearResults.validate`, on the same folds and rows. Giving
        ``data``, ``cv``, ``groups``, ``seed`` or a scikit-learn estimator asks for that too.
    data, cv, groups, seed, n_jobs
        As for ``validate``; ``cv`` is 5 by default.

    Returns
    -------
    DataFrame
        Rows in three sections: ``"fit"``; ``"effect"``, a row per curve, with 0 where it was
        dropped; and ``"coef"``, the scalar coefficients. NaN marks a term that a model lacks.
        The cross-validated errors are optimistic, and leave out the rows that a fit set aside.
        With ``validate``, a section ``"validation"`` comes first, and its ``rank`` is 1 for the
        least RMSE or, among Cox models, the highest concordance.
    """
    given = fits if isinstance(fits, Mapping) else {}
    ours = {name: x for name, x in given.items() if isinstance(x, FunctionalLinearResults)}
    peers = {name: x for name, x in given.items() if is_estimator(x)}
    if not ours or len(ours) + len(peers) < len(given):
        raise OptionError(
            "compare takes results by name, such as {'lad': model.fit('lad'), ...}, and beside "
            "them any scikit-learn estimators."
        )
    columns = {
        name: _column(x) if name in ours else {("fit", "method"): type(x).__name__}
        for name, x in fits.items()
    }
    require_flag("validate", validate)
    folds = {"cv": cv, "groups": groups, "seed": seed}
    if validate or peers or any(each is not None for each in (data, *folds.values())):
        for name, figures in _ranked(_validations(ours, peers, data, folds, n_jobs)).items():
            columns[name] |= {("validation", key): value for key, value in figures.items()}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = sorted(keys, key=lambda key: ("validation", "fit", "effect", "coef").index(key[0]))
    cells = {name: [column.get(row, np.nan) for row in rows] for name, column in columns.items()}
    return pd.DataFrame(cells, index=pd.MultiIndex.from_tuples(rows), dtype=object)


def _validations(
    fits: Mapping[str, FunctionalLinearResults],
    peers: Mapping[str, Any],
    data: Any,
    folds: dict[str, Any],
    n_jobs: int | None,
) -> dict[str, Validation]:
    first = next(iter(fits.values()))
    if data is not None:
        found = {name: results.validate(data, **folds) for name, results in fits.items()}
        others = {
            name: predict_test_set(peer, first._fit, first._new_rows(data, None))
            for name, peer in peers.items()
        }
    else:
        splits = _shared_splits(fits, folds)
        found = {name: cross_validate(x._fit, splits, 0.05, n_jobs) for name, x in fits.items()}
        others = {name: cross_predict(peer, first._fit, splits) for name, peer in peers.items()}
    model = next(iter(found.values()))
    frames = {name: with_predictions(model.frame, values) for name, values in others.items()}
    return found | {name: replace(model, frame=frame) for name, frame in frames.items()}


def _shared_splits(
    fits: Mapping[str, FunctionalLinearResults], folds: dict[str, Any]
) -> list[Split]:
    records = {name: results._fit for name, results in fits.items()}
    # The fit with subjects, if one has them, says which rows stay together.
    first, leader = min(records.items(), key=lambda pair: sampling_units(pair[1].sample).max())
    for name, fit in records.items():
        if not fit.sample.index.equals(leader.sample.index):
            raise OptionError(
                f"{name!r} and {first!r} were fitted to different rows, so they cannot share "
                "folds. Fit both to the rows that are complete for both, or pass a test set."
            )
    return fits[first]._splits(**folds)


def _ranked(validations: dict[str, Validation]) -> dict[str, dict[str, float]]:
    """Return each fit's rank and figures, over the rows that all the fits scored."""
    rows = np.all([each.predicted.notna() for each in validations.values()], axis=0)
    common = {name: each._of(rows) for name, each in validations.items()}
    first, leader = next(iter(common.items()))
    for name, each in common.items():
        ours, theirs = [x.frame.filter(["observed", "event"]).to_numpy() for x in (each, leader)]
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-9, 0):
            raise OptionError(
                f"{name!r} and {first!r} have different responses, so their errors cannot be "
                "ranked. Call validate() on each."
            )
    ranks = pd.Series({name: each._loss for name, each in common.items()}).rank(method="min")
    return {
        name: {"rank": int(ranks[name]), "rows": each.nobs, **each._figures()}
        for name, each in common.items()
    }


def _held_out_figures(fit: Fit) -> dict[str, float]:
    if fit.hazards is not None:
        return {"CV concordance (optimistic)": fit.hazards.held_out_concordance}
    found = fit.assessment
    return {"CV RMSE (optimistic)": found.held_out_rmse, "CV MAE (optimistic)": found.held_out_mae}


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
        **_held_out_figures(fit),
        "converged": results.converged,
    }
    effects = zip(fit.terms, fit.assessment.effects, strict=True)
    return (
        {("fit", name): value for name, value in figures.items()}
        | {("effect", term.label): float(size) for term, size in effects if not term.parents}
        | {("coef", str(name)): value for name, value in results.params.items()}
    )
