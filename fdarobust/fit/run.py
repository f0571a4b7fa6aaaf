"""Running the method that the options name."""

from __future__ import annotations

from fdarobust._typing import Ints
from fdarobust.design.layout import Layout, Sample
from fdarobust.design.standardize import make_problem
from fdarobust.estimate import Estimate, Setup
from fdarobust.exceptions import OptionError
from fdarobust.fit.fit import Fit
from fdarobust.fit.joint import estimate_jointly
from fdarobust.fit.splitters import plan_folds
from fdarobust.fit.training import Training
from fdarobust.lasso.method import fit_lasso
from fdarobust.options import FitOptions
from fdarobust.robust.default import DefaultEstimate
from fdarobust.robust.quantile import fit_quantile


def fit_model(layout: Layout, sample: Sample, options: FitOptions, rulings: Ints) -> Fit:
    """``rulings`` is 1 for each row that the user keeps, and -1 for each that the user drops."""
    return Fit.of(Training(layout, sample, _estimate(layout, sample, options, rulings), rulings))


def _estimate(layout: Layout, sample: Sample, options: FitOptions, rulings: Ints) -> Estimate:
    if layout.is_joint:
        return estimate_jointly(layout, sample, options, rulings)
    is_default = options.method == "robust" and options.quantile is None
    _refuse_pairings(layout, options, is_default)
    problem, terms, place = make_problem(layout, sample, is_default, rulings)
    if problem.follow_up is not None and not problem.weights @ problem.y:
        raise OptionError("drop= leaves no row with an event. Drop fewer.")
    problem = problem.started()
    setup = Setup(problem, terms, place, plan_folds(problem, sample, place, options), options)
    if is_default:
        return DefaultEstimate(setup)
    return fit_quantile(setup) if options.method == "robust" else fit_lasso(setup)


def _refuse_pairings(layout: Layout, options: FitOptions, is_default: bool) -> None:
    setting = f"method={options.method!r}" if options.quantile is None else "quantile="
    regions = any(curve.options.regions for curve in layout.inputs)
    if options.quantile is not None and not layout.family.has_additive_errors:
        raise OptionError(
            f"quantile= does not go with family={layout.family.name!r}. Leave one out."
        )
    for name, asked in (("nonlinear=True", options.nonlinear), ("regions=True", regions)):
        if asked and not is_default:
            raise OptionError(f"{name} does not go with {setting}. Leave one out.")
    if any(curve.options.regions and curve.options.periodic for curve in layout.inputs):
        raise OptionError("regions=True does not go with periodic=. Leave one out.")
    if options.nonlinear and regions:
        raise OptionError("nonlinear=True does not go with regions=True. Leave one out.")
