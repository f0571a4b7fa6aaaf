"""Group lasso for any of the losses, on arrays alone."""

from fdarobust.solver.deviances import Deviance, LogisticLoss, PoissonLoss, TweedieLoss
from fdarobust.solver.interpolation import interpolate, interpolation_gap
from fdarobust.solver.losses import CheckLoss, HuberLoss, Loss
from fdarobust.solver.problem import Batch, Design, Groups, Iterate, Solution
from fdarobust.solver.working_set import solve_exactly, solve_roughly

__all__ = [
    "Batch",
    "CheckLoss",
    "Design",
    "Deviance",
    "Groups",
    "HuberLoss",
    "Iterate",
    "LogisticLoss",
    "Loss",
    "PoissonLoss",
    "Solution",
    "TweedieLoss",
    "interpolation_gap",
    "interpolate",
    "solve_exactly",
    "solve_roughly",
]
