import numpy as np
import pandas as pd
import pytest
from helpers import FIXED

import fdarobust as fr
from fdarobust.terms.holes import find_holes
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.options import TermOptions

HOLED = np.r_[0:10, 30:40].astype(float)


@pytest.mark.parametrize(
    ("grid", "holes"),
    [
        (HOLED, [10]),
        (np.r_[0:10, 30, 50:60], [10, 11]),
        (np.r_[0:20, 200:400:10], [20]),
        (np.r_[0:20, 20:400:10], []),
        (np.r_[0:20, 20:60:10], []),
        (np.geomspace(1, 1e6, 7), []),
        (np.geomspace(1, 1e4, 50), []),
        (np.array([0, 1, 2, 3, 6, 12, 24, 52]), []),
        (np.flatnonzero(np.arange(70) % 7 < 5), []),
        (np.sort(np.random.default_rng(0).random(100)), []),
    ],
)
def test_what_is_a_hole(grid, holes):
    assert find_holes(grid).tolist() == holes


def test_neither_integral_nor_derivative_crosses_a_hole():
    curve = CurveInput("x", "x", TermOptions(deriv=1), HOLED)
    assert curve.weights @ HOLED * curve.length == pytest.approx((9**2 + 39**2 - 30**2) / 2)
    np.testing.assert_allclose(curve.integrand(2 * HOLED[None] + 100 * (HOLED > 20)), 2)


def test_plots_leave_a_hole_blank(sample):
    curves = pd.DataFrame(sample.curves["x1"], columns=HOLED)
    results = fr.FunctionalLinearModel(sample.y, curves).fit(**FIXED)
    function = results.plot_coef().axes[0].lines[-1].get_xdata()
    curve = results.plot_outliers().axes[0].collections[0].get_paths()[0].vertices[:, 0]
    for grid in function, curve:
        assert np.nanmax(np.diff(grid)) == 1
