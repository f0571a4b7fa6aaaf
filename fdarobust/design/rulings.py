"""Reading ``keep=`` and ``drop=``, by which the user overrules the fit on single rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Ints
from fdarobust.design.predictors import Sample
from fdarobust.exceptions import OptionError, suggest

FEWEST_ROWS = 3


def read_rulings(sample: Sample, keep: Any, drop: Any) -> Ints:
    """1 for each row of the sample that is labelled in ``keep``, and -1 for each in ``drop``."""
    dropped = _marked(sample.index, drop, "drop")
    kept = ~dropped if _means_all(keep, sample.index) else _marked(sample.index, keep, "keep")
    if (both := sample.index[kept & dropped]).size:
        raise OptionError(f"Row {both[0]!r} is in both keep= and drop=. Leave it out of one.")
    if (left := int((~dropped).sum())) < FEWEST_ROWS:
        raise OptionError(f"drop= leaves {left} rows, and a fit needs {FEWEST_ROWS}. Drop fewer.")
    return kept.astype(int) - dropped


def read_rulings_for_several(samples: dict[str, Sample], keep: Any, drop: Any) -> list[Ints]:
    """Return the rulings for each response. A mapping from its name gives one labels of its own."""
    first, *others = (sample.index for sample in samples.values())
    everyone = first.append(others).unique()

    def own(labels: Any, name: str, option: str) -> Any:
        if isinstance(labels, Mapping):
            for key in labels.keys() - samples.keys():
                raise OptionError(f"{option}= names the response {key!r}. {suggest(key, samples)}")
            return labels.get(name)
        if labels is None or _means_all(labels, everyone):
            return labels
        # A row that lacks this response is no error, if another response has it.
        return everyone[_marked(everyone, labels, option)].intersection(samples[name].index)

    keep, drop = (list(each) if isinstance(each, Iterator) else each for each in (keep, drop))
    return [
        read_rulings(sample, own(keep, name, "keep"), own(drop, name, "drop"))
        for name, sample in samples.items()
    ]


def _means_all(keep: Any, index: pd.Index) -> bool:
    is_the_word = isinstance(keep, str) and keep == "all"
    if is_the_word and "all" in index:
        raise OptionError(
            'keep="all" is ambiguous, since a row is labelled "all". Pass ["all"] for that row, or '
            "the whole index for every row."
        )
    return is_the_word


def _marked(index: pd.Index, labels: Any, option: str) -> Bools:
    if labels is None:
        return np.zeros(len(index), dtype=bool)
    one_key = isinstance(labels, tuple) and isinstance(index, pd.MultiIndex)
    labels = list(labels) if pd.api.types.is_list_like(labels) and not one_key else [labels]
    if labels and index.dtype != bool and all(map(pd.api.types.is_bool, labels)):
        raise OptionError(f"{option}= takes row labels, not a mask. Pass data.index[mask].")
    marked = np.zeros(len(index), dtype=bool)
    for label in labels:
        try:
            marked[index.get_loc(label)] = True
        except (KeyError, TypeError, pd.errors.InvalidIndexError) as error:
            raise OptionError(
                f"{option}= names the row {label!r}, which is not among the rows fitted, such as "
                f"{index[:1].tolist()[0]!r}. Give labels of the index of outlier_report()."
            ) from error
    return marked
