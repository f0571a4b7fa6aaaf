"""From fits, new or saved, to the kind of results that suits their response."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fdarobust.fit.fit import Fit
from fdarobust.options import require_flag
from fdarobust.results.curve_response import CurveResponseResults
from fdarobust.results.multinomial import MultinomialResults
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.results.several import SeveralResults
from fdarobust.storage import saving


def results_of(fit: Fit, model: Any = None) -> Any:
    if fit.layout.response_source is not None:
        return CurveResponseResults(fit, model)
    if fit.layout.family.has_many_classes:
        return MultinomialResults(fit, model)
    return FunctionalLinearResults(fit, model)


def several_results(fits: Sequence[Fit], models: Sequence[Any], model: Any) -> SeveralResults:
    pairs = zip(fits, models, strict=True)
    return SeveralResults({fit.layout.response: results_of(fit, own) for fit, own in pairs}, model)


def load(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., Any]] | None = None,
    *,
    unverified: bool = False,
) -> Any:
    """Open a model that `FunctionalLinearResults.save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
    functions : mapping, optional
        The caller's own functions that the formula uses, by their names in it.
    unverified : bool, default False
        Open a file of format version 1 even if its basis functions cannot be established. They are
        then a best guess, and the predictions may be wrong. No other check is lifted.

    Returns
    -------
    FunctionalLinearResults, SeveralResults, CurveResponseResults or MultinomialResults
        Of the kind that was saved, with everything but the output about single training rows and
        stability selection.
    """
    require_flag("unverified", unverified)
    fits = saving.read(path, functions or {}, unverified)
    return (
        results_of(fits[0]) if len(fits) == 1 else several_results(fits, [None] * len(fits), None)
    )
