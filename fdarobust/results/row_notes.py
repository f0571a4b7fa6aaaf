"""What the summary says about rows that the model misses, and about setting rows aside."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from fdarobust.fit.fit import Fit
from fdarobust.results.tables import number

ENDS = {"high": "at the high end", "low": "at the low end", "both": "at both ends"}


def misfit_notes(fit: Fit) -> Iterator[str]:
    """Say where the model fails, if that is why some badly missed rows were kept."""
    misfit = fit.misfit
    if misfit is None:
        return
    name, end = misfit.variable, ENDS.get(misfit.end, "")
    nonlinear = "a transformed response" if fit.outcome.asked_nonlinear else "fit(nonlinear=True)"
    where, remedy = {
        "fit": ("where the predictors foretell them", f"{nonlinear}, or an interaction"),
        "fitted": (f"{end} of the fitted values", f"{nonlinear}, or another family"),
        "covariate": (f"{end} of {name}", f"s({name}), or an interaction with it"),
        "scalar": (
            f"among the rows {'with' if misfit.end == 'high' else 'without'} {name}",
            "an interaction with it, or a model for each group",
        ),
        "unused curve": (
            f"among the unusual curves of {name}",
            f"{nonlinear}, or select=False for it",
        ),
        "subject": ("within a few subjects", "a covariate that tells those subjects apart"),
    }[misfit.along]
    yield (
        f"The model misses {misfit.n_rows} rows badly. They were kept, because faults strike at "
        f"random and these misses lie {where}. Try {remedy}."
    )


def all_rows_notes(fit: Fit, estimates: pd.Series, std_errors: pd.Series) -> Iterator[str]:
    """Give a scalar's estimate from all rows too, if it differs by over a standard error."""
    if fit.all_rows_params is None:
        return
    of_all = pd.Series(fit.all_rows_params, list(fit.layout.coding.names)).iloc[1:]
    for name, value in of_all.items():
        if abs(value - estimates[name]) > std_errors[name]:
            yield (
                f"The coefficient of {name} depends on the rows that were set aside or discounted: "
                f"it is {number(estimates[name], 5)} here, and {number(value, 5)} with "
                'fit(keep="all").'
            )
