"""Robust selection and regression with curves as predictors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fdarobust import exceptions

__version__ = "0.3.0"

# Names load on first use, so that importing the package costs nothing that goes unused.
_HOMES = {
    "Control": "options",
    "CurveResponseResults": "results.curve_response",
    "FunctionalClassifier": "estimator",
    "FunctionalLinearModel": "model",
    "FunctionalLinearResults": "results.results",
    "FunctionalRegressor": "estimator",
    "LinearityTest": "results.nonlinear",
    "MultinomialResults": "results.multinomial",
    "Prediction": "results.prediction",
    "SeveralResults": "results.several",
    "Stability": "results.stability",
    "Validation": "results.validation",
    "Weights": "results.export",
    "compare": "results.compare",
    "curves_from_long": "data.long",
    "f": "terms.options",
    "load": "results.loading",
}
_PACKAGES = ("datasets", "simulation")

if TYPE_CHECKING:
    from fdarobust import datasets, simulation
    from fdarobust.data.long import curves_from_long
    from fdarobust.estimator import FunctionalClassifier, FunctionalRegressor
    from fdarobust.model import FunctionalLinearModel
    from fdarobust.options import Control
    from fdarobust.results.compare import compare
    from fdarobust.results.curve_response import CurveResponseResults
    from fdarobust.results.export import Weights
    from fdarobust.results.loading import load
    from fdarobust.results.multinomial import MultinomialResults
    from fdarobust.results.nonlinear import LinearityTest
    from fdarobust.results.prediction import Prediction
    from fdarobust.results.results import FunctionalLinearResults
    from fdarobust.results.several import SeveralResults
    from fdarobust.results.stability import Stability
    from fdarobust.results.validation import Validation
    from fdarobust.terms.options import f

__all__ = [
    "Control",
    "CurveResponseResults",
    "FunctionalClassifier",
    "FunctionalLinearModel",
    "FunctionalLinearResults",
    "FunctionalRegressor",
    "LinearityTest",
    "MultinomialResults",
    "Prediction",
    "SeveralResults",
    "Stability",
    "Validation",
    "Weights",
    "compare",
    "curves_from_long",
    "datasets",
    "exceptions",
    "f",
    "load",
    "simulation",
]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
