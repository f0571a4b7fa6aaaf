"""The variables beside a time to an event: its status, and the strata."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fdarobust._typing import Bools, Floats, Ints
from fdarobust.data.columns import as_numbers, loose_spelling
from fdarobust.data.identifiers import number_ids
from fdarobust.design.identify import independent_columns
from fdarobust.exceptions import DataError
from fdarobust.families.risk_sets import FollowUp
from fdarobust.formula.scalars import Coding

# The words that leave no doubt about which rows had the event.
STATUS_WORDS = {
    **dict.fromkeys(("event", "dead", "died", "death", "deceased", "failed", "yes", "true"), 1.0),
    **dict.fromkeys(("censored", "alive", "living", "no", "false"), 0.0),
}


def learn_follow_up(
    times: Floats, copies: Floats, rows: pd.DataFrame, given_status: Any
) -> tuple[Floats, FollowUp, pd.Index | None]:
    """Return the status, the follow-up, and the labels of any strata."""
    status = read_status(rows, given_status)
    if not status.any():
        raise DataError(
            f"The status {_name_of(given_status)!r} has no events: all {len(status)} rows that "
            "can be fitted are censored. A status of 1 marks an event."
        )
    strata, labels = np.zeros(len(times), dtype=int), None
    if "strata=" in rows:
        strata, labels = number_ids(rows["strata="], "strata")
    _require_comparisons(status, FollowUp(times, strata, copies))
    return status, FollowUp(times, strata, copies), labels


def _name_of(given: Any) -> str:
    return given if isinstance(given, str) else str(getattr(given, "name", None) or "status")


def read_status(rows: pd.DataFrame, given: Any) -> Floats:
    """Return 1 for an event and 0 for a censored row. ``given`` is what the user passed."""
    column, name = rows["status="], _name_of(given)
    values = column.astype(object)
    if infer_dtype(values) == "string":
        words = values.map(lambda text: loose_spelling(text).casefold())
        status = words.map(STATUS_WORDS).to_numpy(dtype=float)
        if words.nunique() == 2 and (words == "censored").any():
            status = (words != "censored").to_numpy(dtype=float)
    else:
        status = as_numbers(column, name)
    if np.isin(status, (0, 1)).all():
        return status
    distinct = values.drop_duplicates().tolist()
    example = values[~np.isin(status, (0, 1))].iloc[0]
    raise DataError(
        f"The status {name!r} must be 1 for an event and 0 for a censored row, but it has the "
        f"values {distinct[:5]}{' ...' * (len(distinct) > 5)}. Say which is the event, such as "
        f"with status=data[{name!r}] == {example!r}."
    )


def _require_comparisons(status: Floats, follow_up: FollowUp) -> None:
    """Refuse data in which no event has another row at risk that outlasts it."""
    events = follow_up.totals(status)
    at_risk = follow_up.onward(follow_up.totals(np.ones(len(status))))
    if not (at_risk > events)[events > 0].any():
        raise DataError(
            "No row outlasts an event of its own stratum, so there is nothing to compare. Check "
            "that the times vary, and that strata= is not an identifier."
        )


def estimable_within(scalars: Floats, strata: Ints) -> Bools:
    """Mark the intercept, and each column that the strata and the columns before it do not span."""
    _, first_rows, place = np.unique(strata, return_index=True, return_inverse=True)
    return independent_columns(scalars - scalars[first_rows[place]])


def require_variation_within(scalars: Floats, strata: Ints, coding: Coding) -> None:
    for column in np.flatnonzero(~estimable_within(scalars, strata)):
        raise DataError(
            f"The strata account for the scalar column {coding.names[column]}, so its "
            "effect cannot be estimated. Remove it from the model, or from strata=."
        )
