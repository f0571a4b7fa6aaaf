"""Folds that leave out whole batches."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from fdarobust._typing import Ints
from fdarobust.data.columns import as_series
from fdarobust.data.containers import as_pandas, row_labels
from fdarobust.data.identifiers import number_ids
from fdarobust.data.pairing import find_labels
from fdarobust.design.predictors import Sample
from fdarobust.exceptions import DataError, OptionError
from fdarobust.fit.fit import Fit
from fdarobust.prediction.held_out import Split, make_splits

# Up to this many groups, each is a fold of its own by default.
MOST_SINGLE_GROUPS = 10


def split_by_groups(fit: Fit, groups: Any, cv: Any, seed: int | None) -> list[Split]:
    codes = _read_groups(fit.sample, groups)
    count = int(codes.max()) + 1
    if count < 2:
        raise DataError("groups= has one group, which leaves nothing to fit. Give two or more.")
    if isinstance(cv, Integral) and count < int(cv):
        raise OptionError(f"cv={cv} needs {cv} groups, and there are {count}. Lower cv.")
    if cv is None and count <= MOST_SINGLE_GROUPS:
        cv = count
    # Folds keep subjects together, so for the folds alone the groups stand in for those.
    training = replace(fit.require_training(), sample=replace(fit.sample, subjects=codes))
    return make_splits(replace(fit, training=training), cv, seed)


def _read_groups(sample: Sample, groups: Any) -> Ints:
    """Number the groups of the fitted rows, which are found by their labels if there are any."""
    given = as_pandas(groups)
    column, labels = as_series(given, "groups"), row_labels(given)
    places = None if labels is None else find_labels(labels, sample.index)
    if places is None:
        if len(column) != len(sample.kept):
            raise DataError(
                f"groups= has {len(column)} labels, and the data have {len(sample.kept)} rows. "
                "Give one for each row."
            )
        places = np.flatnonzero(sample.kept)
        if labels is not None and not labels[places].equals(sample.index):
            raise DataError(
                "groups= has another index than the data. Give it theirs, or pass an array."
            )
    codes = number_ids(column.iloc[places], "groups")[0]
    if (codes < 0).any():
        raise DataError(
            f"groups= is missing in row {sample.index[codes < 0][0]}. Give every row a group."
        )
    return codes
