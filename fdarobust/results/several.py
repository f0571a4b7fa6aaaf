"""The results of several responses that share their predictors."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from fdarobust._typing import Ints
from fdarobust.design.arrays import split_columns
from fdarobust.exceptions import DataError, NotAvailableError, OptionError, suggest
from fdarobust.results.prediction import Prediction
from fdarobust.results.results import FunctionalLinearResults
from fdarobust.results.validation import Validation
from fdarobust.storage import saving

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

T = TypeVar("T")


class _ByResponse(Mapping[str, T], Generic[T]):
    """One ordinary object for each response, by its name.

    If they describe the fitted rows, ``positions`` has each response's rows in the data.
    """

    def __init__(self, parts: dict[str, T], positions: dict[str, Ints] | None = None) -> None:
        self._parts, self._positions = parts, positions

    def __getitem__(self, name: str) -> T:
        if name not in self._parts:
            raise KeyError(f"The model has no response {name!r}. {suggest(name, self._parts)}")
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def _across(self, get: Callable[[T], Any]) -> pd.DataFrame:
        """Return a table with a column, or a group of columns, for each response."""
        return pd.concat({name: get(part) for name, part in self.items()}, axis=1, sort=False)

    def _across_rows(self, get: Callable[[T], Any]) -> pd.DataFrame:
        """The same for tables of each response's own rows, which are joined by their positions."""
        if self._positions is None:
            return self._across(get)
        parts = {name: get(part) for name, part in self.items()}
        placed = {name: part.set_axis(self._positions[name]) for name, part in parts.items()}
        first, *others = (part.index for part in parts.values())
        firsts = np.unique(np.concatenate(list(self._positions.values())), return_index=True)[1]
        return (
            pd.concat(placed, axis=1, sort=False)
            .sort_index()
            .set_axis(first.append(others)[firsts])
        )

    def _down(self, get: Callable[[T], pd.DataFrame]) -> pd.DataFrame:
        """Return the responses' tables, one under another."""
        return pd.concat({name: get(part) for name, part in self.items()}, names=["response"])

    def _each(self, attribute: str) -> pd.Series:
        values = {name: getattr(part, attribute) for name, part in self.items()}
        return pd.Series(values, name=attribute)


class SeveralPredictions(_ByResponse[Prediction]):
    """From `SeveralResults.get_prediction`. ``prediction["oil"]`` is that one's `Prediction`."""

    @property
    def predicted(self) -> pd.DataFrame:
        """A column for each response."""
        return self._across_rows(lambda part: part.predicted)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns of `Prediction.summary_frame`, under each response's name.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
        """
        return self._across_rows(lambda part: part.summary_frame(alpha))


class SeveralValidations(_ByResponse[Validation]):
    """From `SeveralResults.validate`. ``validation["oil"]`` is that one's `Validation`.

    Each figure of a `Validation`, such as ``rmse``, is here a Series over the responses.
    """

    def __getattr__(self, name: str) -> pd.Series:
        if name.startswith("_") or not isinstance(getattr(Validation, name, None), property):
            raise AttributeError(f"'SeveralValidations' object has no attribute {name!r}")
        return self._each(name)

    @property
    def predicted(self) -> pd.DataFrame:
        """A column for each response; NaN where a row was not tested."""
        return self._across_rows(lambda part: part.predicted)

    @property
    def frame(self) -> pd.DataFrame:
        """The columns of `Validation.frame`, under each response's name."""
        return self._across_rows(lambda part: part.frame)

    @property
    def trusted(self) -> SeveralValidations:
        """The same over the rows whose predictions were trusted."""
        positions = {
            name: (self._positions or {}).get(name, np.arange(len(part.frame)))[
                part.frame["trusted"]
            ]
            for name, part in self.items()
        }
        return SeveralValidations({name: part.trusted for name, part in self.items()}, positions)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {part.rmse:.4g}" for name, part in self.items())
        return f"<SeveralValidations: RMSE of {shown}>"

    def summary(self) -> Summary:
        """Each response's figures, on one page.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from fdarobust.results.tables import join_pages

        return join_pages([], {name: part.summary() for name, part in self.items()})

    def plot(self) -> Figure:
        """Plot predicted against measured, with a panel for each response.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.drawing import panels
        from fdarobust.plots.validation import draw_agreement

        figure, axes = panels(len(self), size=(4.0, 3.6))
        for panel, (name, part) in zip(axes, self.items(), strict=True):
            title = f"RMSE {part.rmse:.3g}, R² {part.rsquared:.3f}"
            draw_agreement(panel, part._scored, name, title, part.slope, part.intercept)
            figure.suptitle(part.title, fontsize="medium")
        return figure


class SeveralResults(_ByResponse[FunctionalLinearResults]):
    """What `FunctionalLinearModel.fit` and `load` return for several responses.

    ``results["oil"]`` is that response's `FunctionalLinearResults`, as if it had been fitted alone.
    So each has its own rows, curves and smoothness, and a bad value costs only its own response.

    Attributes
    ----------
    model : FunctionalLinearModel or None
        None after `load`.
    """

    def __init__(self, parts: dict[str, FunctionalLinearResults], model: Any = None) -> None:
        fits = {name: part._fit for name, part in parts.items() if part._fit.training}
        positions: dict[str, Ints] = {
            name: np.flatnonzero(fit.sample.kept) for name, fit in fits.items()
        }
        super().__init__(parts, positions or None)
        self.model = model

    def __repr__(self) -> str:
        return f"<SeveralResults: {', '.join(self)}>"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(FunctionalLinearResults, name):
            first = next(iter(self))
            raise AttributeError(f"{name} is for one response, as in results[{first!r}].{name}.")
        raise AttributeError(f"'SeveralResults' object has no attribute {name!r}")

    @property
    def selected(self) -> dict[str, list[str]]:
        """The curves kept for each response."""
        return {name: part.selected for name, part in self.items()}

    @property
    def nobs(self) -> pd.Series:
        """The rows that entered each response's fit."""
        return self._each("nobs")

    @property
    def converged(self) -> bool:
        """Whether every response's fit settled."""
        return all(part.converged for part in self.values())

    @property
    def params(self) -> pd.DataFrame:
        """The intercept and the scalar coefficients, with a column for each response."""
        return self._across(lambda part: part.params)

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """A column for each response; NaN where a row did not enter its fit."""
        return self._across_rows(lambda part: part.fittedvalues)

    @property
    def resid(self) -> pd.DataFrame:
        """The responses less `fittedvalues`."""
        return self._across_rows(lambda part: part.resid)

    @property
    def robust_weights(self) -> pd.DataFrame:
        """How much each row counted for each response, from 0 (set aside) to 1."""
        return self._across_rows(lambda part: part.robust_weights)

    def coef_values(self, name: str) -> pd.DataFrame:
        """One curve's coefficient functions on its grid, with a column for each response.

        Parameters
        ----------
        name : str

        Returns
        -------
        DataFrame
        """
        return self._across(lambda part: part.coef_values(name))

    def selection_report(self) -> pd.DataFrame:
        """Each response's `FunctionalLinearResults.selection_report`, one under another.

        Returns
        -------
        DataFrame
        """
        return self._down(lambda part: part.selection_report())

    def curve_tests(self) -> pd.DataFrame:
        """Each response's `FunctionalLinearResults.curve_tests`, one under another.

        Returns
        -------
        DataFrame
        """
        return self._down(lambda part: part.curve_tests())

    def outlier_report(self) -> pd.DataFrame:
        """Each response's `FunctionalLinearResults.outlier_report`, one under another.

        Returns
        -------
        DataFrame
        """
        return self._down(lambda part: part.outlier_report())

    def predict(self, data: Any = None, exog: Any = None, **options: Any) -> pd.DataFrame:
        """Predict every response.

        Parameters
        ----------
        data, exog, **options
            As for `FunctionalLinearResults.predict`.

        Returns
        -------
        DataFrame
            A column for each response.
        """
        return self.get_prediction(data, exog, **options).predicted

    def get_prediction(
        self, data: Any = None, exog: Any = None, **options: Any
    ) -> SeveralPredictions:
        """Predict every response, with intervals and a verdict on each row to hand.

        Parameters
        ----------
        data, exog, **options
            As for `FunctionalLinearResults.predict`.

        Returns
        -------
        SeveralPredictions
        """
        parts = {name: part.get_prediction(data, exog, **options) for name, part in self.items()}
        return SeveralPredictions(parts, self._positions if data is None and exog is None else None)

    def validate(
        self, data: Any = None, cv: Any = None, *, endog: Any = None, **options: Any
    ) -> SeveralValidations:
        """Measure each response's error on rows that had no part in its fit.

        Parameters
        ----------
        data, cv, **options
            As for `FunctionalLinearResults.validate`.
        endog : DataFrame, mapping or 2-D array, optional
            The test set's responses, if ``data`` does not hold them under their fitted names.

        Returns
        -------
        SeveralValidations
        """
        cv = list(cv) if isinstance(cv, Iterator) else cv
        observed = dict.fromkeys(self) if endog is None else self._columns_of(endog)
        parts = {
            name: part.validate(data, cv, endog=observed[name], **options)
            for name, part in self.items()
        }
        is_test_set = data is not None or options.get("exog") is not None
        return SeveralValidations(parts, None if is_test_set else self._positions)

    def adapt(
        self, data: Any, paired: Any = None, *, endog: Any = None, **options: Any
    ) -> SeveralResults:
        """Carry every response's calibration over to a second instrument, or past a drift.

        Parameters
        ----------
        data, paired, **options
            As for `FunctionalLinearResults.adapt`.
        endog : DataFrame, mapping or 2-D array, optional
            The samples' responses, if ``data`` does not hold them under their fitted names.

        Returns
        -------
        SeveralResults
        """
        observed = dict.fromkeys(self) if endog is None else self._columns_of(endog)
        parts = {}
        for name, part in self.items():
            try:
                parts[name] = part.adapt(data, paired, endog=observed[name], **options)
            except (DataError, NotAvailableError) as error:
                raise type(error)(f"For the response {name!r}: {error}") from error
        return SeveralResults(parts)

    def repairs(self, data: Any = None, exog: Any = None, **options: Any) -> pd.DataFrame:
        """Each response's `FunctionalLinearResults.repairs`, one under another.

        Parameters
        ----------
        data, exog, **options
            As for `FunctionalLinearResults.repairs`.

        Returns
        -------
        DataFrame
        """
        return self._down(lambda part: part.repairs(data, exog, **options))

    def _columns_of(self, endog: Any) -> dict[str, Any]:
        columns = split_columns(endog) or {}
        if not isinstance(endog, pd.DataFrame | Mapping) and len(columns) == len(self):
            return dict(zip(self, columns.values(), strict=True))
        if not all(name in columns for name in self):
            raise OptionError(f"endog= needs a column for each of {list(self)}.")
        return columns

    def summary(self, alpha: float = 0.05) -> Summary:
        """The responses side by side, and then each one's terms.

        Parameters
        ----------
        alpha : float, default 0.05
            Significance level of the scalar coefficients' intervals.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from fdarobust.results.tables import Grid, join_pages, number

        rows = []
        for name, part in self.items():
            found = part._fit.assessment
            counts = part.nobs, found.n_set_aside, len(part.selected)
            errors = found.held_out_rsquared, found.held_out_rmse
            rows.append([name, *map(str, counts), *map(number, errors)])
        header = ["Response", "Rows", "Set aside", "Curves kept", "CV R-squared*", "CV RMSE*"]
        overview = Grid(rows, [22, 7, 9, 11, 13, 11], "lrrrrr", header, f"{len(self)} responses")
        return join_pages([overview], {name: part.summary(alpha) for name, part in self.items()})

    def plot_coef(self, alpha: float = 0.05, simultaneous: bool = False) -> Figure:
        """Plot each response's coefficient functions that were kept, with their bands.

        Parameters
        ----------
        alpha, simultaneous
            As for `FunctionalLinearResults.conf_band`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.model import plot_by_response

        next(iter(self.values()))._require_curves("plot_coef")
        bands = [
            (part._fit, name, part.conf_band(name, alpha, simultaneous) if part.selected else None)
            for part in self.values()
            for name in part.selected or part._names[:1]
        ]
        kind = "simultaneous" if simultaneous else "pointwise"
        return plot_by_response(bands, f"{100 * (1 - alpha):g}% {kind} band")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the responses' models to one file. See `FunctionalLinearResults.save`.

        Parameters
        ----------
        path : str or path-like
        """
        saving.write([part._fit for part in self.values()], path)
