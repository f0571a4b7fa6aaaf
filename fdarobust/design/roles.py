"""The variables beside the terms: response, weights, offset and exposure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from fdarobust._typing import Floats
from fdarobust.data.columns import as_covariate, as_numbers
from fdarobust.data.table import Table
from fdarobust.exceptions import DataError
from fdarobust.families import Family
from fdarobust.formula.expressions import Expression
from fdarobust.formula.scalars import Coding, learn_coding

Levels = tuple[Any, ...]


def find_roles(table: Table, roles: Mapping[str, Any]) -> dict[str, Any]:
    """Each role's values under a name such as ``offset=``, which no formula can use by chance."""
    return {
        f"{role}=": table.require(given) if isinstance(given, str) else given
        for role, given in roles.items()
    }


def read_weights(rows: pd.DataFrame) -> Floats:
    if "weights=" not in rows:
        return np.ones(len(rows))
    weights = as_numbers(rows["weights="], "weights")
    _refuse(weights < 0, weights, rows.index, "weights cannot be negative")
    return weights


def scale_weights(weights: Floats, weight_type: str | None) -> tuple[Floats, str]:
    """Positive weights as repeats, and how they were read."""
    if weight_type is None:
        whole = (np.abs(weights - weights.round()) <= 1e-12 * weights).all()
        weight_type = "frequency" if whole else "relative"
    if weight_type == "relative":
        weights = weights / weights.max()
        weights /= weights.mean()
    return weights, weight_type


def read_offset(rows: pd.DataFrame) -> Floats:
    """The offset plus the log of the exposure."""
    offset = as_numbers(rows["offset="], "offset") if "offset=" in rows else np.zeros(len(rows))
    if "exposure=" in rows:
        exposure = as_numbers(rows["exposure="], "exposure")
        _refuse(exposure <= 0, exposure, rows.index, "exposure must be positive")
        offset += np.log(exposure)
    return offset


def learn_response(
    response: Expression, rows: pd.DataFrame, scope: Mapping[str, Any], family: Family
) -> tuple[Coding | None, Levels | None, Floats]:
    """The coding of a response that is more than a column, its levels, and its values."""
    coding = None if response.column is not None else learn_coding([(response,)], rows, scope)
    column = response_column(response, coding, rows, scope)
    levels = None
    if family.has_classes or family.has_many_classes:
        levels = (_two_levels if family.has_classes else _all_levels)(column, response.label)
    y = code_response(column, response.label, family, levels)
    family.check_sample(y, response.label)
    return coding, levels, y


def response_column(
    response: Expression, coding: Coding | None, rows: pd.DataFrame, scope: Mapping[str, Any]
) -> pd.Series:
    if coding is None:
        return rows[response.column]
    values, levels = coding.matrix(rows, scope), coding.factors[0].levels
    if levels is not None:
        return pd.Series(pd.Categorical.from_codes(values.argmax(axis=1), levels), rows.index)
    if values.shape[1] != 1:
        raise DataError(f"The response {response.label} must be one number per row.")
    return pd.Series(values[:, 0], rows.index)


def code_response(column: pd.Series, name: str, family: Family, levels: Levels | None) -> Floats:
    """The response as numbers. A label becomes its position among the ``levels``."""
    if levels is not None:
        labels = _labels(column, name).to_numpy(dtype=object)
        matches = np.column_stack([labels == level for level in levels])
        rule = f"The response {name!r} must be {' or '.join(map(repr, levels))}"
        _refuse(~matches.any(axis=1), labels, column.index, rule)
        return matches.argmax(axis=1).astype(float)
    if column.dtype.kind == "O" and _holds_labels(column):
        suited = "binomial" if column.nunique() == 2 else "multinomial"
        raise DataError(
            f"The response {name!r} holds the labels {list(column.unique()[:5])}, not numbers. "
            f"To model which of them a row has, pass family={suited!r}."
        )
    return family.read(as_numbers(column, name), name, column.index)


def _holds_labels(column: pd.Series) -> bool:
    """Whether the column has two texts, or several that recur and do not start as numbers do."""
    if infer_dtype(column.astype(object)) != "string":
        return False
    texts = pd.Series(column.unique(), dtype=str)
    return len(texts) == 2 or (
        2 < len(texts) <= len(column) / 2 and not texts.str.match(r"\W*\d").any()
    )


def _labels(column: pd.Series, name: str) -> pd.Series:
    return as_covariate(column, name, is_factor=True, is_bare=True)


def _all_levels(column: pd.Series, name: str) -> Levels:
    levels = pd.Categorical(_labels(column, name)).remove_unused_categories().categories.tolist()
    if len(levels) < 2:
        raise DataError(f"The response {name!r} has one class, {levels[0]!r}. Give two or more.")
    if len(levels) > max(len(column) / 2, 3):
        raise DataError(
            f"The response {name!r} has {len(levels)} different values in {len(column)} rows, too "
            "many to be classes. Merge them, or for a number leave out family='multinomial'."
        )
    return tuple(levels)


def _two_levels(column: pd.Series, name: str) -> Levels:
    levels = pd.Categorical(_labels(column, name)).categories.tolist()
    if len(levels) != 2:
        raise DataError(
            f"For family='binomial' the response {name!r} needs two classes, such as 0 and 1, "
            f"but it has {len(levels)}: {levels[:5]}{' ...' * (len(levels) > 5)}. Recode it, or "
            "pass family='multinomial'; for counts of successes, give a row to each outcome and "
            "pass the counts as weights."
        )
    are_shares = all(isinstance(level, float) and 0 <= level <= 1 for level in levels)
    if are_shares and not isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(
            f"For family='binomial' the response {name!r} needs two classes, but {levels} look "
            "like proportions. Give a row to each outcome and pass its count as the weight; if "
            "they are labels, give the column the category dtype."
        )
    return levels[0], levels[1]


def _refuse(bad: Any, values: Any, index: pd.Index, rule: str, remedy: str = "Correct it.") -> None:
    if bad.any():
        row = bad.argmax()
        raise DataError(f"{rule}, but row {index[row]} has {values[row]}. {remedy}")
