"""Two public data sets that ship with the package. ``data/CREDITS.txt`` has their terms."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

__all__ = ["load_canadian_weather", "load_tecator"]


class _Table(pd.DataFrame):  # type: ignore[misc]
    """Takes a new column by a plain name, which pandas deprecates under two levels of labels."""

    @property
    def _constructor(self) -> type[_Table]:
        return _Table

    def __setitem__(self, key: Any, value: Any) -> None:
        is_new = self.columns.nlevels == 2 and isinstance(key, str) and key not in self.columns
        super().__setitem__((key, "") if is_new and np.ndim(value) < 2 else key, value)

    def assign(self, **columns: Any) -> _Table:
        table = self.copy()
        for name, values in columns.items():
            table[name] = values(table) if callable(values) else values
        return table


def load_tecator() -> pd.DataFrame:
    """Fat content and near-infrared spectra of 215 meat samples.

    Returns
    -------
    DataFrame
        ``data["fat"]`` in percent, and ``data["absorbance"]``, a DataFrame with a column for each
        wavelength from 852 to 1050 nm.

    Notes
    -----
    Recorded on a Tecator Infratec Food and Feed Analyzer, and taken from the R package fds. The
    data are in the public domain. Tecator asks that a publication name the instrument and the
    company, and that copies carry the permission note in ``data/CREDITS.txt``.
    """
    return _load("tecator", "absorbance", "Wavelength (nm)")


def load_canadian_weather() -> pd.DataFrame:
    """Precipitation and daily mean temperature at 35 Canadian weather stations.

    Returns
    -------
    DataFrame
        ``log_precip`` (log10 of the annual millimetres), ``station``, ``region``, and
        ``data["temperature"]``, a DataFrame of degrees Celsius with a column for each day.

    Notes
    -----
    From the R package fda; see Ramsay and Silverman (2005), *Functional Data Analysis*.
    """
    return _load("canadian_weather", "temperature", "Day of the year")


def _load(name: str, curve: str, axis_name: str) -> pd.DataFrame:
    """Two levels of column labels let one table hold scalars and curves, and be cut by rows."""
    tables = []
    for stem in ("scalars", curve):
        with (files(__name__) / "data" / name / f"{stem}.csv").open(encoding="utf-8") as file:
            tables.append(pd.read_csv(file))
    scalars, curves = tables
    count, points = scalars.shape[1], curves.shape[1]
    levels = [[*scalars.columns, curve], ["", *curves.columns.astype(float)]]
    # Codes in ascending order spare users pandas' warnings about unsorted labels.
    codes = [np.r_[:count, [count] * points], np.r_[[0] * count, 1 : points + 1]]
    # The copy joins the columns in one block, without which adding a column gives a warning.
    table = _Table(pd.concat(tables, axis=1).copy())
    return table.set_axis(pd.MultiIndex(levels, codes, names=[None, axis_name]), axis=1)
