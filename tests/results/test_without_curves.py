"""A model of scalars alone answers what it can, and says why it cannot answer the rest."""

import numpy as np
import pytest

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError


@pytest.fixture(scope="module")
def results():
    z, noise = np.random.default_rng(0).normal(size=(2, 50))
    return fr.FunctionalLinearModel.from_formula("y ~ z", {"y": z + noise, "z": z}).fit()


PLOTS = ["plot_coef", "plot_path", "plot_cv", "plot_importance"]


@pytest.mark.parametrize("call", [*PLOTS, "stability_selection", "linearity_test"])
def test_calls_about_curves_are_refused(results, call):
    with pytest.raises(NotAvailableError, match="curve"):
        getattr(results, call)()


@pytest.mark.parametrize("call", ["plot_outliers", "plot_diagnostics"])
def test_the_rows_can_be_plotted(results, call):
    assert getattr(results, call)().axes[0].has_data()
