from dataclasses import replace

import numpy as np
import pytest
from block_problems import block_problem

from fdarobust.lasso.start import quick_start
from fdarobust.options import FitOptions


@pytest.mark.parametrize(("n", "count"), [(60, 1), (200, 1), (200, 300), (5000, 5)])
@pytest.mark.parametrize("noise", [0.3, 0.02])
def test_gross_outliers_stand_out_and_no_row_is_fitted_exactly(n, count, noise):
    problem, truth = block_problem(n, count, size=20, noise=noise)
    wild = np.arange(n) % 7 == 0
    start = quick_start(replace(problem, y=problem.y + 20 * noise * wild), FitOptions())
    assert start.kept[0]
    assert start.resid[wild].min() > np.abs(start.resid[~wild]).max()
    assert np.mean(np.abs(start.resid) < noise / 20) < 0.09
    assert np.std(start.linear - truth) < 2 * noise


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_other_families(family):
    problem, truth = block_problem(400, 10, family)
    start = quick_start(problem, FitOptions())
    assert start.kept[0]
    assert np.std(start.linear - truth) < 0.5 * truth.std()


@pytest.mark.parametrize("lam", [0, 1e4])
def test_a_given_lam_and_phi_are_obeyed(lam):
    start = quick_start(block_problem(100, 3)[0], FitOptions(lam=lam, phi=0.5))
    assert (start.lam, start.phi, start.kept.tolist()) == (lam, 0.5, [lam == 0] * 3)


def test_without_blocks_it_fits_the_scalars():
    problem = replace(block_problem(100, 1)[0], blocks=[])
    y = problem.scalars @ [1, 2] + np.random.default_rng(0).normal(0, 0.1, 100)
    start = quick_start(replace(problem, y=y), FitOptions())
    np.testing.assert_allclose(start.linear, problem.scalars @ [1, 2], atol=0.1)
