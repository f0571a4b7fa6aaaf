"""Checks on one column of numbers or levels."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype, is_hashable

from fdarobust._typing import Floats
from fdarobust.data.arrow import EXACT_INTEGERS
from fdarobust.data.containers import as_pandas, is_scikit_fda
from fdarobust.exceptions import DataError

_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
_LOOKS_NUMERIC = re.compile(
    r"\s*[<>~$€£(]?\s*[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%°µ€/)a-zA-Z]{0,5}\s*"
)
# Squares of anything larger overflow.
LARGEST = 1e150
MANY_LEVELS = 20


def as_series(values: Any, name: str) -> pd.Series:
    """Convert a variable with one value per row to a Series."""
    if type(values) is np.ndarray and values.ndim == 1:
        return pd.Series(values)
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return as_pandas(values.iloc[:, 0])
    if isinstance(values, pd.Series) and not is_scikit_fda(values.array):
        return values
    if isinstance(values, pd.MultiIndex):
        return pd.Series(values.to_flat_index())
    if isinstance(values, (ExtensionArray, pd.Index)) and not is_scikit_fda(values):
        return as_pandas(pd.Series(values))
    if not is_scikit_fda(getattr(values, "array", values)):
        array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
        if array.ndim == 1 or (array.ndim == 2 and array.shape[1] == 1):
            return pd.Series(array.ravel()).mask(np.ravel(np.ma.getmaskarray(values)))
        if array.ndim == 0:
            return pd.Series([values])
    raise DataError(
        f"{name!r} must hold one value per row. If it is a curve, write f({name}); "
        "if it is a column name that occurs twice, rename one."
    )


def holds_numbers(column: pd.Series) -> bool:
    kind = infer_dtype(column)
    return kind in _NUMERIC and kind != "boolean"


def as_numbers(column: pd.Series, name: str) -> Floats:
    """Return the column as new floats, with NaN where a value is missing."""
    if column.dtype.kind not in "fiub":
        column = column.astype(object)
        present = column.dropna()
        if len(present) and infer_dtype(present) not in _NUMERIC:
            raise _not_numbers(present, name)
    numbers = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    require_finite(numbers, name, column.index)
    return numbers


def require_finite(values: Floats, name: str, index: pd.Index | None) -> None:
    """Refuse infinite or huge values. NaN passes, since it means missing."""
    flat = values.reshape(-1)
    if flat.size and (np.fmax.reduce(flat) > LARGEST or np.fmin.reduce(flat) < -LARGEST):
        place = tuple(np.argwhere(np.abs(values) > LARGEST)[0])
        row = place[0] if index is None else index[place[0]]
        cause = "an infinite value" if np.isinf(values[place]) else "a value too large to square"
        raise DataError(
            f"{name!r} has {cause} ({values[place]}) in row {row}. "
            "Correct it, or set it to NaN to mark it as missing."
        )


def as_covariate(column: pd.Series, name: str, is_factor: bool, is_bare: bool) -> pd.Series:
    """Convert a column without missing values to a type that patsy reads as the user means it.

    ``is_factor`` says that it stands inside ``C()``, and ``is_bare`` that it is a term by itself.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories()
        if not is_factor and len(levels.cat.categories) > MANY_LEVELS:
            _refuse_numbers_as_text(levels.astype(object), name)
        return levels.cat.rename_categories(_plain_level)
    if column.dtype.kind in "mM" and not is_bare:
        return column
    kind = infer_dtype(column)
    if kind == "boolean":
        return column.astype(bool)
    if kind in _NUMERIC:
        numbers = pd.Series(as_numbers(column, name), index=column.index)
        if not is_factor or (numbers != numbers.round()).any():
            return numbers
        refuse_rounded(column, name)
        if (numbers.abs() < 2**63).all():
            return column.astype(np.int64)
        # Longer whole numbers stay apart as text.
    if kind == "mixed" and not all(map(is_hashable, column)):  # arrays, lists or structs
        raise _not_numbers(column, name)
    if not is_factor:
        if kind not in ("string", "mixed", "mixed-integer") or column.map(np.ndim).any():
            raise _not_numbers(column, name)
        _refuse_numbers_as_text(column, name)
    text = column.map(str).astype(object)
    refuse_variant_spellings(text, name)
    return text


def loose_spelling(text: str) -> str:
    """Return the text without what typing tends to vary: spacing, outer full stops and case."""
    words = unicodedata.normalize("NFKC", text).split()
    bare = " ".join(words).strip(" \0.\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}")
    return bare.casefold() if len(bare) > 2 else bare  # Aa and aa are two genotypes


def refuse_variant_spellings(text: pd.Series, name: str) -> None:
    first_spelling: dict[str, str] = {}
    for level in text.unique():
        first = first_spelling.setdefault(loose_spelling(level), level)
        if first != level:
            raise DataError(
                f"{name!r} has the levels {first!a} and {level!a}, which look like one. "
                "Spell them alike or, if they differ, give the column the category dtype."
            )


def refuse_rounded(labels: pd.Series | pd.Index, name: str) -> None:
    """Refuse labels that are floats so large that different ones may have been rounded to one."""
    values = np.asarray(labels)
    if labels.dtype.kind in "iu" or infer_dtype(values) != "floating":
        return
    limit = 2**24 if values.dtype == np.float32 else EXACT_INTEGERS
    if (np.abs(values) >= limit).any():
        raise DataError(
            f"{name!r} holds labels as floats, such as {np.abs(values).max():g}, whose last digits "
            "are lost, so different ones may have merged. Read the column as text or as 'Int64'."
        )


def _plain_level(level: Any) -> Any:
    return level if isinstance(level, (str, int, float, np.number, np.bool_)) else str(level)


def _refuse_numbers_as_text(column: pd.Series, name: str) -> None:
    counts = column.map(str).value_counts()
    numeric = np.array([bool(_LOOKS_NUMERIC.fullmatch(text)) for text in counts.index])
    if numeric.mean() >= 0.5 or counts[numeric].sum() >= len(column) / 2:
        raise _not_numbers(column, name, f" If its values are levels, write C({name}).")


def _not_numbers(present: pd.Series, name: str, hint: str = "") -> DataError:
    text = present[[isinstance(value, str) for value in present]].astype(object)
    if text.empty:
        return DataError(
            f"{name!r} holds values such as {present.iloc[0]!r:.60}, which are not real numbers. "
            f"Convert them to numbers, or write C({name}) for levels or f({name}) for curves."
        )
    unreadable = text[pd.to_numeric(text, errors="coerce").isna()]
    example = text if unreadable.empty else unreadable
    return DataError(
        f"{name!r} holds text where numbers belong, such as {example.iloc[0]!r} in row "
        f"{example.index[0]}. Read the file with decimal= and na_values=, or convert the column "
        f"with pandas.to_numeric.{hint}"
    )
