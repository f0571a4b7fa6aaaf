"""The group lasso's times beside the peers', from raw curves to a results object, on one thread.

python benchmarks/speed.py single|tuning [--middling | --sizes N,CURVES,BASIS ...]
"""

import argparse

import cvxpy as cp
import numpy as np
from common import SIZES, draw, has_r_package, report, run_r, start, timed
from sklearn.model_selection import PredefinedSplit

import fdarobust as fr
from fdarobust.simulation.study import model_of
from fdarobust.terms.basis import Basis, trapezoid_weights

# In the simulation's own units, on a domain of length 50.
PHIS = 50.0**4 * np.geomspace(1e-8, 1, 5)
ECOS_UP_TO_ROWS = 5000
# Sizes at which the fixed costs of a call and of a pass count, and yet the peers are not instant.
MIDDLING = {
    "single": [(160, 20, 12), (300, 10, 15), (500, 6, 20), (700, 12, 12), (900, 3, 20)],
    "tuning": [
        (70, 2, 10),
        (120, 30, 10),
        (150, 5, 12),
        (300, 10, 15),
        (500, 20, 10),
        (800, 4, 20),
    ],
}


def peer_design(sample, n_basis, phi):
    """Columns on which the criterion is a plain group lasso, which the peers get for free."""
    basis, length = Basis(n_basis), sample.grid[-1]
    modes = basis.evaluate(sample.grid / length) / np.sqrt(length)
    modes = modes * trapezoid_weights(sample.grid)[:, None]
    modes /= np.sqrt(1 + phi * basis.roughness / length**4)
    design = np.hstack([x @ modes for x in sample.curves.values()])
    return design - design.mean(axis=0)


def largest_lam(sample, design, n_basis):
    pull = np.sign(sample.y - np.median(sample.y)) @ design
    return np.linalg.norm(pull.reshape(-1, n_basis), axis=1).max()


def criterion(sample, design, n_basis, lam, coef):
    norms = np.linalg.norm(coef[1:].reshape(-1, n_basis), axis=1)
    return np.abs(sample.y - coef[0] - design @ coef[1:]).sum() + lam * norms.sum()


def single(size, curves):
    n, n_curves, n_basis = size
    sample = draw(n, n_curves, curves)
    design = peer_design(sample, n_basis, PHIS[2])
    lam = 0.05 * largest_lam(sample, design, n_basis)
    seconds, fit = timed(
        lambda: model_of(sample, n_basis).fit("lad", lam=lam, phi=PHIS[2], standardize=False), 7
    )
    coef = cp.Variable(1 + design.shape[1])
    norms = cp.norm(cp.reshape(coef[1:], (n_curves, n_basis), order="C"), axis=1)
    loss = cp.norm1(sample.y - coef[0] - design @ coef[1:])
    problem = cp.Problem(cp.Minimize(loss + lam * cp.sum(norms)))
    row = {"ours": seconds, "gap": fit.duality_gap}
    for solver in ("CLARABEL", "ECOS")[: 1 + (n <= ECOS_UP_TO_ROWS)]:
        problem.solve(solver, **({"max_threads": 1} if solver == "CLARABEL" else {}))
        row[solver] = problem.solver_stats.solve_time
        row[f"{solver} excess"] = (
            criterion(sample, design, n_basis, lam, coef.value) / fit.objective - 1
        )
    peer = min(row["CLARABEL"], row.get("ECOS", np.inf))
    return row | {"ratio": peer / seconds, "counts": peer > 0.05}


def tuning(size, curves, with_peer):
    n, n_curves, n_basis = size
    sample = draw(n, n_curves, curves)
    designs = [peer_design(sample, n_basis, phi) for phi in PHIS]
    lams = 0.99 * largest_lam(sample, designs[0], n_basis) * np.geomspace(1, 1e-3, 30)
    fold = np.arange(n) % 5
    options = {"phi": PHIS, "cv": PredefinedSplit(fold), "standardize": False}
    seconds, fit = timed(lambda: model_of(sample, n_basis).fit("lad", lam=lams, **options))

    model = model_of(sample, n_basis)
    exact = model.fit("lad", lam=lams, control=fr.Control(search_tol=1e-7), **options).cv_results
    regret = exact["score"][fit.cv_results["chosen"]].item() / exact["score"].min() - 1
    row = {"ours": seconds, "gap": fit.duality_gap, "regret": regret}
    if with_peer:
        inputs = {"y": sample.y, "fold": fold, "lam": lams}
        inputs["group"] = np.repeat(np.arange(n_curves), n_basis) + 1
        output = run_r("hrqglas.R", inputs | {f"design{k}": x for k, x in enumerate(designs)})
        excess = [
            criterion(sample, designs[2], n_basis, lam, coef)
            / model.fit("lad", lam=lam, phi=PHIS[2], standardize=False).objective
            - 1
            for lam, coef in zip(lams, output[1:].reshape(len(lams), -1), strict=True)
        ]
        row |= {"hrqglas": output[0], "ratio": output[0] / seconds, "counts": True}
        row |= {"median excess": np.median(excess), "worst excess": max(excess)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["single", "tuning"])
    parser.add_argument("--sizes", nargs="+", type=lambda text: tuple(map(int, text.split(","))))
    parser.add_argument("--middling", action="store_true", help="sizes of 70 to 900 rows")
    parser.add_argument("--curves", nargs="+", default=["paper", "rough"])
    arguments = parser.parse_args()
    sizes = MIDDLING[arguments.what] if arguments.middling else arguments.sizes or SIZES
    start()
    with_peer = arguments.what == "tuning" and has_r_package("hrqglas")
    for curves in arguments.curves:
        print(f"{curves} curves")
        report(
            {
                size: single(size, curves)
                if arguments.what == "single"
                else tuning(size, curves, with_peer)
                for size in sizes
            }
        )


if __name__ == "__main__":
    main()
