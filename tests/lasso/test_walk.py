import numpy as np
from block_problems import block_problem

from fdarobust.lasso.design import GroupLasso
from fdarobust.lasso.walk import Walk
from fdarobust.options import FitOptions
from fdarobust.solver import CheckLoss


def test_a_walk_that_leaps_keeps_to_its_tolerance_also_when_that_tightens():
    problem, phis = block_problem(150, 4)[0], [1e-5, 1e-2]
    lasso = GroupLasso(problem, CheckLoss(), FitOptions())
    walk, lams, skipped = Walk(lasso, phis, problem.weights[None]), np.geomspace(40, 0.1, 30), 0
    for step, lam in enumerate(lams):
        tol = 1e-5 if step % 7 == 6 else 3e-3
        batch, solution = walk.to(lam, tol, lams[step:])
        least = [lasso.fit(lam, phis[k]).objective for k in walk.running]
        assert (batch.objective(solution.point.coef, solution.resid) / least < 1 + 3 * tol).all()
        skipped += not solution.n_iter.any()
        if step == 20:
            assert walk.keep(np.array([False, True]))
    assert skipped > 8
