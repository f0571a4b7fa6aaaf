"""Tests of linear hypotheses about the scalar coefficients, as in statsmodels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fdarobust._typing import Floats
from fdarobust.results.effects import EffectResults

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults


class WaldResults(EffectResults):
    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear combinations of `params`, one at a time.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Hypotheses such as ``"age = 0, C(arm)[T.b] = C(arm)[T.c]"``; a matrix R with a column
            for each of `params`, for ``R @ params = 0``; or a pair ``(R, q)``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With ``effect``, ``sd``, ``tvalue``, ``pvalue``, ``conf_int()`` and ``summary()``.
        """
        from statsmodels.stats.contrast import ContrastResults

        matrix, values = self._fit.layout.reported_coding.read_hypotheses(r_matrix)
        effect = matrix @ self.params.to_numpy()
        sd = self._contrast_errors(matrix)[0]
        freedom = self._contrast_freedom(matrix)
        return ContrastResults(
            effect=effect, t=(effect - values) / sd, sd=sd, df_denom=np.squeeze(freedom)[()]
        )

    def wald_test(
        self, r_matrix: Any, *, use_f: bool = True, scalar: bool = True
    ) -> ContrastResults:
        """Test several linear combinations of `params` together.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As for `t_test`.
        use_f : bool, default True
            Refer the statistic to an F distribution, or else to a chi-squared one.
        scalar : bool, default True
            As in statsmodels: False gives the statistic as a 1 by 1 array.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With ``statistic``, ``pvalue`` and, for an F test, ``df_num`` and ``df_denom``.
        """
        from statsmodels.stats.contrast import ContrastResults

        matrix, values = self._fit.layout.reported_coding.read_hypotheses(r_matrix)
        sd, correlation = self._contrast_errors(matrix)
        scores = (matrix @ self.params.to_numpy() - values) / sd
        # A hypothesis that follows from the others adds nothing.
        strength, axes = np.linalg.eigh(correlation)
        distinct = strength > 1e-12 * strength[-1]
        rank = int(distinct.sum())
        statistic = np.sum((scores @ axes[:, distinct]) ** 2 / strength[distinct])
        statistic = statistic if scalar else np.full((1, 1), statistic)
        if not use_f:
            return ContrastResults(
                statistic=statistic, df_denom=rank, distribution="chi2", dist_args=(rank,)
            )
        freedom = float(self._contrast_freedom(matrix).min())
        return ContrastResults(F=statistic / rank, df_num=rank, df_denom=freedom)

    def wald_test_terms(self, skip_single: bool = False, *, scalar: bool = True) -> WaldTestResults:
        """Test each term of the formula as a whole, such as all the levels of a category.

        Parameters
        ----------
        skip_single : bool, default False
            Leave out the scalar terms that have one column.
        scalar : bool, default True
            Accepted for statsmodels' sake. The table always holds plain numbers.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its ``table`` has ``statistic`` (F), ``pvalue``, ``df_constraint`` and ``df_denom``.
            Curves and smooths come last. They have the p-value of the test in `curve_tests`,
            their effective degrees of freedom, and no F statistic.
        """
        from statsmodels.stats.contrast import WaldTestResults

        fit, rows = self._fit, {}
        identity = np.eye(len(self.params))
        for label, columns in fit.layout.reported_coding.term_columns.items():
            if len(columns) > 1 or not skip_single:
                test = self.wald_test(identity[columns])
                rows[label] = [test.statistic, float(test.pvalue), test.df_num, test.df_denom]
        for term, pvalue, freedom in zip(
            fit.terms, fit.term_pvalues, fit.assessment.freedom, strict=True
        ):
            if not term.parents:
                is_curve = term.label in self._names
                label = f"f({term.label})" if is_curve else term.label
                rows[label] = [np.nan, pvalue, freedom, np.nan]
        names = ["statistic", "pvalue", "df_constraint", "df_denom"]
        table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names)
        return WaldTestResults(None, "F", None, table=table)

    def _contrast_errors(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Return the standard errors and correlations of the combinations in each row."""
        scaled = matrix * self.bse.to_numpy()
        size = np.abs(scaled).max(axis=1)
        scaled /= size[:, None]
        covariance = scaled @ self._scalar_correlation @ scaled.T
        sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        return size * sd, covariance / np.outer(sd, sd)

    def _contrast_freedom(self, matrix: Floats) -> Floats:
        """Give each row the fewest degrees of freedom among the coefficients that it involves."""
        return np.where(matrix != 0, self._scalar_freedom, np.inf).min(axis=1)
