"""How well a fit predicts the curves, or the classes, of rows that had no part in it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from fdarobust._typing import Bools, Floats
from fdarobust.design.layout import Layout
from fdarobust.fit.joint import class_figures, curve_figures
from fdarobust.prediction.joint import JointTable
from fdarobust.results.joint_prediction import likeliest_classes, response_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

    from fdarobust.results.tables import Grid


@dataclass(frozen=True, repr=False, eq=False)
class JointValidation(ABC):
    """``_observed`` has the curves or the classes' codes, and ``_rows`` each ``weight``."""

    _layout: Layout
    _observed: Floats
    _table: JointTable
    _rows: pd.DataFrame
    alpha: float
    title: str

    @property
    def predicted(self) -> pd.DataFrame:
        """Each row's prediction; NaN if it was not tested."""
        return pd.DataFrame(self._table.predicted, self._rows.index, response_columns(self._layout))

    @property
    def _scored(self) -> Bools:
        return ~np.isnan(self._table.predicted[:, 0])

    @property
    def _weights(self) -> Floats:
        return self._rows["weight"].to_numpy()[self._scored]

    @property
    def nobs(self) -> int:
        """The rows that were scored."""
        return int(self._scored.sum())

    def _of(self, rows: Bools) -> Self:
        table = self._table
        part = JointTable(
            table.predicted[rows], table.half_widths[rows], table.trust[rows].reset_index(drop=True)
        )
        return replace(self, _observed=self._observed[rows], _table=part, _rows=self._rows[rows])

    @property
    def trusted(self) -> Self:
        """The same over the rows whose predictions were trusted."""
        return self._of(self._table.trust["trusted"].to_numpy())

    def _beside_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        rows = self._rows.reset_index(drop=True)
        return pd.concat([frame, rows], axis=1).set_axis(self._rows.index)

    @abstractmethod
    def _figures(self) -> dict[str, float]:
        """Empty if no row was scored."""

    def _figure(self, name: str) -> float:
        return self._figures().get(name, np.nan)

    def _further_grids(self) -> list[Grid]:
        return []

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {value:.4g}" for name, value in self._figures().items())
        return f"<{type(self).__name__}: {self.nobs} rows, {shown}>"

    def summary(self) -> Summary:
        """The figures over all rows, beside those over the trusted rows and the rows kept.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from fdarobust.results.tables import Grid, Page, number

        parts, notes = {"All rows": self, "Trusted": self.trusted}, []
        if "outlier" in self._rows and self._rows["outlier"].any():
            parts["Kept"] = self._of(~self._rows["outlier"].to_numpy())
            notes.append("Kept leaves out rows that the fit set aside, so it is optimistic.")
        unscored = len(self._rows) - self.nobs
        if unscored:
            notes.append(f"Rows not scored (incomplete, in drop= or in no fold): {unscored}.")
        rows = [["Rows", *(str(part.nobs) for part in parts.values())]]
        for name in self._figures():
            rows.append([name, *(number(part._figure(name)) for part in parts.values())])
        widths, header = [78 - 14 * len(parts), *[13] * len(parts)], [self._layout.response, *parts]
        grid = Grid(rows, widths, "l" + "r" * len(parts), header, self.title)
        return Page([grid, *self._further_grids()], notes)


class CurveValidation(JointValidation):
    """From `CurveResponseResults.validate`. Its figures are over the observed points."""

    @property
    def observed(self) -> pd.DataFrame:
        """Each row's curve, with NaN in its gaps."""
        return pd.DataFrame(self._observed, self._rows.index, response_columns(self._layout))

    @property
    def frame(self) -> pd.DataFrame:
        """Each row's ``rmse``, ``outlyingness``, ``trusted``, ``reason`` and ``weight``.

        After cross-validation, ``outlier`` marks the rows that the fit to all rows set aside.
        """
        squares = pd.DataFrame((self._table.predicted - self._observed) ** 2)
        rmse = np.sqrt(squares.mean(axis=1)).rename("rmse")
        return self._beside_rows(pd.concat([rmse, self._table.trust], axis=1))

    def _figures(self) -> dict[str, float]:
        if not self.nobs:
            return {}
        observed, predicted = self._observed[self._scored], self._table.predicted[self._scored]
        within = np.abs(observed - predicted) <= self._table.half_widths[self._scored]
        coverage = np.average(within, weights=self._weights[:, None] * ~np.isnan(observed))
        return curve_figures(observed, predicted, self._weights) | {"Coverage": float(coverage)}

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return self._figure("RMSE")

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        return self._figure("MAE")

    @property
    def rsquared(self) -> float:
        """One less the mean squared error over the variance around the mean curve."""
        return self._figure("R-squared")

    @property
    def coverage(self) -> float:
        """The share of points within their pointwise bands, which should be ``1 - alpha``."""
        return self._figure("Coverage")

    def plot(self) -> Figure:
        """Plot the error along the grid, and a typical and the worst curve with their bands.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_curve_errors

        scored = self._of(self._scored)
        title = f"{self.title}: RMSE {self.rmse:.3g}, R² {self.rsquared:.3f}"
        return plot_curve_errors(self._layout, scored._observed, scored._table, scored._rows, title)


class ClassValidation(JointValidation):
    """From `MultinomialResults.validate`."""

    @property
    def frame(self) -> pd.DataFrame:
        """Each row's ``observed`` class, the columns of its prediction, and its ``weight``.

        After cross-validation, ``outlier`` marks the rows that the fit to all rows set aside.
        """
        classes = response_columns(self._layout)
        frame = likeliest_classes(self._table, classes)
        codes = np.nan_to_num(self._observed, nan=-1).astype(int)
        frame.insert(0, "observed", pd.Categorical.from_codes(codes, classes))
        return self._beside_rows(frame)

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """How many rows of each observed class (rows) were predicted to be of each (columns)."""
        classes = response_columns(self._layout)
        counts = np.zeros((len(classes), len(classes)))
        observed = self._observed[self._scored].astype(int)
        np.add.at(counts, (observed, self._table.predicted[self._scored].argmax(1)), self._weights)
        table = pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))
        return table.astype(int) if (counts == counts.round()).all() else table

    def _figures(self) -> dict[str, float]:
        if not self.nobs:
            return {}
        codes = self._observed[self._scored].astype(int)
        return class_figures(codes, self._table.predicted[self._scored], self._weights)

    @property
    def accuracy(self) -> float:
        """The share of rows whose own class is the likeliest."""
        return self._figure("Accuracy")

    @property
    def brier(self) -> float:
        """Half the sum of the probabilities' squared errors, on average over the rows."""
        return self._figure("Brier score")

    @property
    def log_loss(self) -> float:
        """The mean of minus the log probability of each row's own class."""
        return self._figure("Log loss")

    def _further_grids(self) -> list[Grid]:
        from fdarobust.results.tables import Grid

        matrix = self.confusion_matrix
        # Numbered columns keep the table narrow, however long the classes' names are.
        numbers = [str(k + 1) for k in range(len(matrix))]
        rows = [
            [f"{k} {name}", *(f"{count:.5g}" for count in counts)]
            for k, (name, *counts) in zip(numbers, matrix.itertuples(), strict=True)
        ]
        width = max(len(cell) for row in rows for cell in (*row[1:], numbers[-1], "000"))
        widths = [max(78 - (width + 1) * len(matrix), 24), *[width] * len(matrix)]
        header = ["Observed \\ predicted", *numbers]
        return [Grid(rows, widths, "l" + "r" * len(matrix), header, "Confusion matrix")]

    def plot(self) -> Figure:
        """Plot the confusion matrix, and how well the probabilities are calibrated.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.joint import plot_confusion

        scored = self._of(self._scored)
        codes, probabilities = scored._observed.astype(int), scored._table.predicted
        events = np.eye(probabilities.shape[1])[codes]
        title = f"{self.title}: accuracy {self.accuracy:.3f}"
        return plot_confusion(self.confusion_matrix, events, probabilities, self._weights, title)
