"""The model that users build and fit."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from fdarobust._resources import one_blas_thread
from fdarobust.data.table import Table
from fdarobust.design.arrays import formulas_from_arrays
from fdarobust.design.build import build
from fdarobust.design.options import ModelOptions
from fdarobust.design.rulings import read_rulings, read_rulings_for_several
from fdarobust.estimate import Estimate
from fdarobust.exceptions import ConvergenceWarning, OptionError
from fdarobust.families import get_family
from fdarobust.fit.run import fit_model
from fdarobust.formula.parsing import Formula, caller_namespace, read_formulas
from fdarobust.options import Control, FitOptions
from fdarobust.results.loading import results_of, several_results


class FunctionalLinearModel:
    """Regression of numbers, classes or curves on curves and scalar covariates.

    Parameters
    ----------
    endog : array_like
        The response. A table or a 2-D array holds several responses, and ``f(curves)`` is a curve
        as the response.
    curves : curve variable, mapping of them, or None
        An ``FDataGrid``, ``FDataBasis``, ``FDataIrregular``, 2-D array or DataFrame. One alone is
        named ``x``. Wrap a curve in `f` to give it options.
    exog : array_like or DataFrame, optional
        Scalar covariates, which are not penalised. The columns of an array are named ``x1``,
        ``x2``, ..., or ``z1``, ... if curves have such names. The intercept is always there.
    family : str, optional
        "gaussian", "binomial", "multinomial", "poisson", "negative_binomial", "gamma", "tweedie" or
        "cox"; or statsmodels' family object, which fixes a negative binomial's alpha or Tweedie's
        power. A binomial response is 0 and 1, booleans or two labels, of which the event is the
        second category, or the later in sort order. A Cox model's response is the time.
    status : array_like or str, optional
        For "cox": 1 if the time is that of an event, and 0 if the row was censored then.
    strata : array_like or str, optional
        For "cox": labels of the groups that each have a baseline hazard of their own.
    offset, exposure : array_like, number or str, optional
        Added to the linear predictor: the offset as it is, and the exposure as its log.
    missing : {"drop", "raise"}, default "drop"
        What to do with a row that lacks the response, a covariate or a whole curve.
    weights : array_like or str, optional
        How much each row counts, or the column that says so.
    weight_type : {"frequency", "relative"}, optional
        Frequencies count repeats of a row; the scale of relative weights changes nothing. By
        default whole numbers are frequencies, and other weights are relative.
    subjects : array_like or str, optional
        Which rows belong together. They share a random intercept, and stay together in every
        fold and subsample.
    replicates : array_like or str, optional
        Labels of the samples, if several rows measure one sample and share its response. Each
        sample counts once, and its rows stay together. Subjects whose response never varies are
        read this way, and so are rows with equal responses and nearly equal curves.

    See Also
    --------
    FunctionalLinearModel.from_formula
    """

    # A formula's table, in which validate(groups=) finds a column.
    _data: Any = None
    # With several responses, the model of each. This one then has no layout or sample of its own.
    _by_response: Sequence[FunctionalLinearModel] = ()

    def __init__(
        self,
        endog: Any,
        curves: Any = None,
        exog: Any = None,
        *,
        family: Any = None,
        status: Any = None,
        strata: Any = None,
        offset: Any = None,
        exposure: Any = None,
        missing: str = "drop",
        weights: Any = None,
        weight_type: str | None = None,
        subjects: Any = None,
        replicates: Any = None,
    ) -> None:
        options = ModelOptions(
            get_family(family),
            missing,
            weights,
            weight_type,
            subjects,
            offset,
            exposure,
            status,
            strata,
            replicates,
        )
        self._build(formulas_from_arrays(endog, curves, exog, options.reserved), options)

    def _build(self, responses: list[tuple[Formula, Table]], options: ModelOptions) -> None:
        if len(responses) == 1:
            with one_blas_thread():
                self._layout, self._sample = build(*responses[0], options)
            return
        if options.family.has_many_classes:
            raise OptionError(
                f"family={options.family.name!r} takes one column of labels, not "
                f"{len(responses)} responses. From 0/1 columns, idxmax(axis=1) makes the labels."
            )
        if options.family.has_baseline:
            raise OptionError(
                f"family={options.family.name!r} does not go with several responses, since each "
                "time has a status of its own. Fit them one at a time."
            )
        self._by_response = [type(self).__new__(type(self)) for _ in responses]
        for model, response in zip(self._by_response, responses, strict=True):
            model._data = self._data
            model._build([response], options)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: Any = None,
        status: Any = None,
        strata: Any = None,
        offset: Any = None,
        exposure: Any = None,
        missing: str = "drop",
        weights: Any = None,
        weight_type: str | None = None,
        subjects: Any = None,
        replicates: Any = None,
        eval_env: Any = 0,
    ) -> FunctionalLinearModel:
        """Build a model from a formula.

        Parameters
        ----------
        formula : str
            Such as ``"fat ~ f(absorbance) + C(batch) + age"``. See `f` for a curve's options;
            the scalar terms are patsy's, and ``(1 | column)`` is the same as ``subjects``.
            ``"oil + protein ~ ..."`` has several responses, and ``"f(knee) ~ ..."`` a curve.
        data : DataFrame or mapping
        family, status, strata, offset, exposure, missing
            As for `FunctionalLinearModel`.
        weights, weight_type, subjects, replicates
            As for `FunctionalLinearModel`.
        eval_env : int or patsy.EvalEnvironment, default 0
            How many frames above the caller to look for the formula's functions and constants.

        Returns
        -------
        FunctionalLinearModel
        """
        options = ModelOptions(
            get_family(family),
            missing,
            weights,
            weight_type,
            subjects,
            offset,
            exposure,
            status,
            strata,
            replicates,
        )
        table = Table(data)
        parsed = read_formulas(formula, table, caller_namespace(eval_env), options.reserved)
        model = cls.__new__(cls)
        model._data = data
        model._build([(each, table) for each in parsed], options)
        return model

    def __getstate__(self) -> dict[str, Any]:
        # The table may hold columns that are no part of the model.
        return {name: value for name, value in vars(self).items() if name != "_data"}

    def __repr__(self) -> str:
        if self._by_response:
            responses = " + ".join(model._layout.response for model in self._by_response)
            return f"<FunctionalLinearModel: {responses}>"
        return f"<FunctionalLinearModel: {self._layout.formula}, {len(self._sample.y)} rows>"

    def fit(
        self,
        method: str = "robust",
        *,
        nonlinear: bool = False,
        keep: Any = None,
        drop: Any = None,
        lam: float | Sequence[float] | None = None,
        phi: float | Sequence[float] | None = None,
        cv: Any = None,
        seed: int = 0,
        standardize: bool = True,
        criterion: str | None = None,
        penalty: str | None = None,
        quantile: float | None = None,
        huber_threshold: float | None = None,
        control: Control | None = None,
    ) -> Any:
        """Select the curves and estimate their coefficient functions.

        Parameters
        ----------
        method : {"robust", "lad", "classical", "huber"}, default "robust"
            ``"robust"`` starts from the LAD group lasso, sets bad rows aside, and keeps the curves
            that the evidence supports. The others are the group lasso alone, on absolute, squared
            (or deviance) or Huber's loss.
        nonlinear : bool, default False
            Add a smooth function of the curves, if the data support one. For ``"robust"``.
        keep, drop : label or sequence of labels, optional
            Rows of the data's index that are never set aside, and rows that always are.
            ``keep="all"`` fits the same model with no other row set aside or discounted.
        lam, phi : float, sequence of float or None
            The penalty on whole curves and the weight of roughness in it: fixed, a grid to
            search in full, or None to choose them from the data.
        cv : int, scikit-learn splitter or list of (train, test) positions, optional
            The folds; 5 by default. ``"robust"`` takes ``lam`` from a rule, and searches for it
            only if ``cv``, ``criterion`` or ``penalty`` is given.
        seed : int, default 0
            For the folds.
        standardize : bool, default True
            Map each domain to [0, 1] and divide each curve variable and the response by a robust
            scale, so that no result depends on units. With False, ``lam`` and ``phi`` are in the
            user's units.
        criterion : {"cv", "cv-1se", "bic", "ebic"}, optional
            What the search minimises; ``"cv"`` by default. ``"cv-1se"`` takes the largest ``lam``
            within one standard error of the best.
        penalty : {"lasso", "adaptive", "scad", "mcp"}, optional
            ``"lasso"`` by default.
        quantile : float, optional
            Estimate this quantile of the response, with ``"robust"`` or ``"lad"``.
        huber_threshold : float, optional
            For ``"huber"``, in the response's units. By default 1.345 robust standard deviations
            of a LAD fit's held-out residuals.
        control : Control, optional
            Tolerances, the limit on passes, and the progress bar.

        Returns
        -------
        FunctionalLinearResults
            Or `SeveralResults`, `CurveResponseResults` or `MultinomialResults`, by the response.

        Warns
        -----
        ConvergenceWarning
            If the fit, or one in the search, did not reach its tolerance.
        """
        search = {"cv": cv, "criterion": criterion, "penalty": penalty}
        search = {name: value for name, value in search.items() if value is not None}
        options = FitOptions(
            method,
            lam,
            phi,
            seed=seed,
            standardize=standardize,
            quantile=quantile,
            huber_threshold=huber_threshold,
            control=Control() if control is None else control,
            nonlinear=nonlinear,
            has_search_options=bool(search),
            **search,
        )
        models, fits = self._by_response or [self], []
        if self._by_response:
            samples = {model._layout.response: model._sample for model in models}
            rulings = read_rulings_for_several(samples, keep, drop)
        else:
            rulings = [read_rulings(self._sample, keep, drop)]
        for model, own in zip(models, rulings, strict=True):
            with one_blas_thread():
                fits.append(fit_model(model._layout, model._sample, options, own))
            _warn_if_unconverged(fits[-1].estimate)
        return (
            several_results(fits, models, self) if self._by_response else results_of(fits[0], self)
        )


def _warn_if_unconverged(found: Estimate) -> None:
    causes, remedy = [], "Pass control=Control(max_iter=...) with a higher limit, or a larger lam."
    by_rule = found.options.chosen_by == "rule"
    if not found.converged and (by_rule or found.lasso is None or found.lasso.fit.converged):
        causes.append("The fit did not converge: its rows, curves or scales had not settled.")
        remedy = "Read outlier_report(), and settle doubtful rows with keep= or drop=."
    elif not found.converged and found.lasso is not None:
        fit = found.lasso.fit
        causes.append(
            f"The fit did not converge: its gap is {fit.gap:.1e} after {fit.n_iter} passes."
        )
    if not by_rule and found.search is not None and (failed := (~found.search.converged).sum()):
        causes.append(
            f"In {failed} cells of the search a fit did not converge; cv_results marks them."
        )
    if causes:
        warnings.warn(" ".join([*causes, remedy]), ConvergenceWarning, stacklevel=3)
