"""Results for a calibration in service: repairs, drift, a second instrument, and the paperwork."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Ints
from fdarobust.data.pairing import find_labels, refuse_other_order
from fdarobust.data.table import Table
from fdarobust.design.arrays import new_variables
from fdarobust.design.predictors import NewRows, Predictors
from fdarobust.exceptions import DataError, NotAvailableError, OptionError
from fdarobust.fit.fit import Fit
from fdarobust.options import require_flag, require_share, response_to_read
from fdarobust.prediction.adaptation import FEWEST_STANDARDS, Reference, adapt
from fdarobust.prediction.evaluate import Evaluation
from fdarobust.results.effects import EffectResults
from fdarobust.results.export import Weights, export
from fdarobust.results.observations import RowResults
from fdarobust.results.prediction import Prediction
from fdarobust.results.repairs import list_repairs

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ServiceResults(EffectResults, RowResults):
    def repairs(
        self, data: Any = None, exog: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> pd.DataFrame:
        """List what ``f(x, repair=True)`` mended.

        Parameters
        ----------
        data, exog, offset, exposure
            New rows, as for `predict`. Without them, the rows of the fit.

        Returns
        -------
        DataFrame
            A row for each stretch, under the label of its row in the data: the ``curve``, its
            ``start`` and ``end`` on the grid, its number of ``points``, and the ``fault``, which is
            the largest measured value less its replacement.
        """
        return list_repairs(self._fit.layout, self._mended_rows(data, exog, offset, exposure))

    def plot_repairs(
        self, data: Any = None, exog: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> Figure:
        """Plot the six curves that were mended most, as measured and as mended.

        Parameters
        ----------
        data, exog, offset, exposure
            As for `repairs`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.service import plot_repairs

        return plot_repairs(self._fit.layout, self._mended_rows(data, exog, offset, exposure))

    def _mended_rows(self, data: Any, exog: Any, offset: Any, exposure: Any) -> NewRows:
        if not self._fit.layout.menders:
            raise NotAvailableError("The model mends no curve. Fit it with f(x, repair=True).")
        if data is None and exog is None:
            return self._own_rows(offset, exposure, False)
        return self._new_rows(data, exog, offset=offset, exposure=exposure)

    def plot_monitor(
        self,
        data: Any,
        exog: Any = None,
        *,
        endog: Any = None,
        offset: Any = None,
        exposure: Any = None,
        alpha: float = 0.05,
    ) -> Figure:
        """Plot control charts of new rows in their order, to show when `adapt` is needed.

        The first has each row's novelty. If any row has a response, the second has the
        residuals within their prediction limits and, for a Gaussian response, their moving
        average, which signals a drift.

        Parameters
        ----------
        data, exog, offset, exposure
            As for `predict`. The response may be missing in some rows, or altogether.
        endog : array_like or str, optional
            The responses, if ``data`` does not hold them under their fitted name.
        alpha : float, default 0.05
            The share of residuals that should lie outside their limits.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fdarobust.plots.service import plot_monitor

        require_share("alpha", alpha)
        roles = {"offset": offset, "exposure": exposure}
        rows = self._new_rows(data, exog, **roles)
        if not rows.complete.any():
            raise DataError("No row has every predictor. Give complete rows.")
        table = Prediction(self._fit, rows).summary_frame(alpha)
        if self._fit.hazards is not None:  # a censored time has no residual to chart
            if endog is not None:
                raise OptionError(
                    "plot_monitor() charts no residuals for family='cox'. Omit endog=."
                )
        elif endog is not None or self._has_response(data, exog):
            known = self._new_rows(data, exog, response=response_to_read(endog), **roles)
            table["observed"] = np.nan
            table.loc[known.complete, "observed"] = known.y
        fit, usual_sd = self._fit, None
        if self._has_centred_errors:
            usual_sd = self.scale * float(np.sqrt(1 + fit.calibration.usual_variance))
        return plot_monitor(table, fit.layout.response, alpha, usual_sd)

    @property
    def _has_centred_errors(self) -> bool:
        outcome = self._fit.outcome
        return outcome.family.has_additive_errors and outcome.quantile in (None, 0.5)

    def _has_response(self, data: Any, exog: Any) -> bool:
        layout = self._fit.layout
        table, response = (
            Table(new_variables(layout, data, exog), layout.apart),
            layout.response_expression,
        )
        return response is not None and all(name in table for name in response.variables.values())

    @one_blas_thread()
    def adapt(
        self,
        data: Any,
        paired: Any = None,
        *,
        exog: Any = None,
        endog: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Carry the calibration over to a second instrument, or past a drift.

        About eight samples that span the range will do. One that the others cannot predict is set
        aside, and the summary names it.

        Parameters
        ----------
        data : DataFrame, mapping or curve variable
            The samples on the second instrument, with their responses unless ``paired`` is given.
        paired : DataFrame, mapping or curve variable, optional
            The same samples on the instrument that these results are for. Their predictions then
            take the place of responses. A family other than the Gaussian needs this.
        exog, offset, exposure
            As for `predict`.
        endog : array_like or str, optional
            The responses, if ``data`` does not hold them under their fitted name.

        Returns
        -------
        FunctionalLinearResults
            For curves from the second instrument. Like a loaded model, it has no training rows.
            It can be saved, exported and adapted again. These results do not change.
        """
        roles: dict[str, Any] = {"offset": offset, "exposure": exposure}
        if not self.selected:
            raise NotAvailableError("The model uses no curve, so it has no instrument to adapt to.")
        if self._fit.calibration.covariance is None:
            raise NotAvailableError(
                "This file is too old to hold the covariance that adapt() updates. Fit the model "
                "again, and save it."
            )
        if paired is None:
            self._require_lab_values(data, exog, endog)
            roles["response"] = response_to_read(endog)
        elif endog is not None:
            raise OptionError("paired= takes the place of the responses. Leave out endog=.")
        rows = self._new_rows(data, exog, **roles)
        if paired is None:
            assert rows.y is not None
            used: Ints = np.arange(len(rows.y))
            reference = Reference(rows.index[rows.complete], rows.y, None)
        else:
            used, reference = self._pair(rows, self._new_rows(paired, exog, **roles))
        if len(used) < FEWEST_STANDARDS:
            raise DataError(
                f"adapt() needs {FEWEST_STANDARDS} complete samples, and has {len(used)}. "
                "About eight is usual."
            )

        def read(fit: Fit) -> Predictors:
            variables = new_variables(fit.layout, data, exog)
            found = fit.layout.read(variables, fit.curve_model, **roles).predictors
            curves = {name: values[used] for name, values in found.curves.items()}
            return found.of_rows(used, curves, fit.layout.inputs)

        return type(self)(adapt(self._fit, read, reference))

    def _require_lab_values(self, data: Any, exog: Any, endog: Any) -> None:
        outcome = self._fit.outcome
        if not self._has_centred_errors:
            kind = "a quantile" if outcome.quantile else f"family={outcome.family.name!r}"
            raise NotAvailableError(
                f"A few responses say too little about {kind}. Measure the samples on both "
                "instruments, and pass the first one's curves as paired=."
            )
        if endog is None and not self._has_response(data, exog):
            raise DataError(
                f"adapt() needs the samples' {self._fit.layout.response!r}, in the data or as "
                "endog=, or else their curves on the first instrument as paired=."
            )

    def _pair(self, second: NewRows, first: NewRows) -> tuple[Ints, Reference]:
        """Of the complete rows of ``second``, those that are complete in ``first`` too."""
        if len(first.index) != len(second.index):
            raise DataError(
                f"The data have {len(second.index)} rows, and paired= has {len(first.index)}. "
                "Give the same samples on both instruments."
            )
        places = find_labels(first.index, second.index)
        if places is None:
            refuse_other_order({"the data": second.index, "paired=": first.index})
            places = np.arange(len(first.index))
        both = second.complete & first.complete[places]
        own = (np.cumsum(first.complete) - 1)[places[both]]
        curves = {name: values[own] for name, values in first.predictors.curves.items()}
        used = np.flatnonzero(both[second.complete])
        # With the second table's covariates, so that only the curves differ.
        rows = second.predictors.of_rows(used, curves, self._fit.layout.inputs)
        return used, Reference(second.index[both], Evaluation(self._fit, rows).linear, curves)

    @one_blas_thread()
    def export_weights(self, *, without_repair: bool = False) -> Weights:
        """Give the model as an intercept and one weight for each point of each curve.

        The weights hold the integration, and any smoothing, derivative and ``within``. They are for
        complete curves on the fitted grid, and predict at the population level.

        Parameters
        ----------
        without_repair : bool, default False
            Export a model with ``repair=True`` too. Its weights hold only for undamaged curves.

        Returns
        -------
        Weights

        Raises
        ------
        NotAvailableError
            If the model has no such form: it is nonlinear, a curve interacts with a covariate, the
            curves have their own points, or they are repaired.
        """
        require_flag("without_repair", without_repair)
        return export(self._fit, self._prediction_scalars, without_repair)

    def report(self, path: str | os.PathLike[str], data: Any = None, **options: Any) -> None:
        """Write one self-contained HTML page that documents the calibration.

        It has the data, the pre-treatment, the summary, the validation, the rows that were set
        aside or mended, the figures, and the software's versions.

        Parameters
        ----------
        path : str or path-like
        data : DataFrame, mapping or curve variable, optional
            A test set. Without it the fit is cross-validated, if it has its training rows.
        **options
            Passed to `validate`, such as ``groups=``.
        """
        from fdarobust.results.document import write_report

        write_report(self, path, data, options)
