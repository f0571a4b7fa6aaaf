"""The effects of the scalar terms, each along its own variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fdarobust._resources import one_blas_thread
from fdarobust._typing import Floats
from fdarobust.exceptions import NotAvailableError, OptionError, suggest
from fdarobust.formula.expressions import alias_of
from fdarobust.formula.scalars import Coding
from fdarobust.options import require_share
from fdarobust.results.wald import WaldResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 200


class TermResults(WaldResults):
    @property
    def random_effects(self) -> dict[str | int | float, pd.Series]:
        """Each subject's predicted intercept, as in statsmodels' ``MixedLM``.

        A dict from the subject's id to a Series with the one entry ``"Group"``, on the scale of
        the linear predictor. ``pandas.DataFrame(results.random_effects).T`` makes a table of it.
        """
        subjects = self._fit.subjects
        if subjects is None:
            raise NotAvailableError(
                "This fit has no random intercept. That needs (1 | subject), a response that "
                "varies within subjects, and the default method without quantile=."
            )
        pairs = zip(subjects.labels, subjects.effects, strict=True)
        return {label: pd.Series({"Group": effect}) for label, effect in pairs}

    @property
    def _smooths(self) -> dict[str, tuple[int, Floats, Floats]]:
        """For each penalised term in one scalar: its position, points to show, and its columns."""
        smooths = {}
        for j, term in enumerate(self._fit.terms):
            along = term.along_variable(POINTS)
            if along is not None:
                smooths[term.label] = (j, *along)
        return smooths

    @property
    def _scalar_terms(self) -> list[str]:
        return [*list(self._fit.layout.coding.term_columns)[1:], *self._smooths]

    @property
    def _terms_without_effect(self) -> list[str]:
        """The penalised scalar terms that cannot be shown along one variable."""
        return [call.label for call in self._fit.layout.calls if call.label not in self._smooths]

    @one_blas_thread()
    def term_effect(self, name: str, alpha: float = 0.05) -> pd.DataFrame:
        """The part of the linear predictor that one scalar term gives, with a pointwise band.

        Parameters
        ----------
        name : str
            The term as the formula has it, such as ``"s(age)"`` or ``"C(arm)"``.
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``. A smooth is indexed by values of its variable,
            and averages zero over the rows. Another term in one number is indexed likewise, and
            is zero in the middle of its range. A category is indexed by its levels, and any other
            term by its coefficients.
        """
        require_share("alpha", alpha)
        if name in self._terms_without_effect:
            raise NotAvailableError(
                f"The effect of {name} cannot be shown, because its class does not define "
                "along_variable(). Define that, or call predict() on a grid of values."
            )
        if name not in self._scalar_terms:
            raise OptionError(
                f"The model has no scalar term {name!r}. {suggest(name, self._scalar_terms)}"
            )
        if name in self._smooths:
            index, estimate, half = self._smooth_effect(name, alpha)
        else:
            index, estimate, half = self._parametric_effect(name, alpha)
        ends = {"estimate": estimate, "lower": estimate - half, "upper": estimate + half}
        return pd.DataFrame(ends, index=index)

    def _smooth_effect(self, name: str, alpha: float) -> tuple[pd.Index, Floats, Floats]:
        fit = self._fit
        j, points, columns = self._smooths[name]
        columns = fit.outcome.units.y_scale * columns
        half = fit.uncertainty.critical(alpha) * fit.uncertainty.std_errors(j, columns)
        variable = next(call.arguments.names[0] for call in fit.layout.calls if call.label == name)
        return pd.Index(points, name=variable), columns @ fit.reported_coefficients[j], half

    def _parametric_effect(self, name: str, alpha: float) -> tuple[pd.Index, Floats, Floats]:
        coding = self._fit.layout.reported_coding
        index, columns = self._term_design(coding.of_term(name))
        matrix = np.zeros((len(index), len(coding.names)))
        matrix[:, coding.term_columns[name]] = columns
        # The reference level has no effect and no error.
        tested = matrix.any(axis=1)
        half = np.zeros(len(index))
        half[tested] = np.ptp(self.t_test(matrix[tested]).conf_int(alpha), axis=1) / 2
        return index, matrix @ self.params.to_numpy(), half

    def _term_design(self, term: Coding) -> tuple[pd.Index, Floats]:
        """Return where to show one term, and its columns there."""
        layout, spans = self._fit.layout, self._fit.spans
        if len(term.factors) == 1:
            factor = term.factors[0]
            label, variables = factor.expression.label, set(factor.expression.variables.values())
            if factor.levels is not None:
                levels = pd.Index(factor.levels, dtype=object, name=label)
                return levels, term.runs[0].contrasts[label]
            if spans is not None and len(variables) == 1 and variables <= set(layout.covariates):
                variable = variables.pop()
                low, high = spans[layout.covariates.index(variable)]
                values = np.linspace(low, high, POINTS)
                if term.readings[alias_of(variable)].kind == "whole":
                    values = np.unique(values.round())
                columns = term.matrix(pd.DataFrame({variable: values}), layout.scope)
                return pd.Index(values, name=variable), columns - columns[len(values) // 2]
        return pd.Index(term.names, dtype=object), np.eye(len(term.names))

    def plot_terms(self, names: str | Sequence[str] | None = None, alpha: float = 0.05) -> Figure:
        """Plot the effect of each scalar term, with its band.

        Parameters
        ----------
        names : str or sequence of str, optional
            By default every scalar term.
        alpha : float, default 0.05

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each `term_effect`.
        """
        from fdarobust.plots.terms import plot_terms

        chosen = [names] if isinstance(names, str) else list(names or self._scalar_terms)
        # If those are all that the model has, term_effect says why they cannot be shown.
        chosen = chosen or self._terms_without_effect
        if not chosen:
            raise NotAvailableError(
                "plot_terms() needs a scalar term, and the model has none. For curves, use "
                "plot_coef()."
            )
        effects = {name: self.term_effect(name, alpha) for name in chosen}
        return plot_terms(self._fit, effects, alpha)
