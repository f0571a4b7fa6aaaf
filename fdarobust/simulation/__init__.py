"""Seeded samples with a known truth, and studies that compare methods on them."""

from fdarobust.simulation.curves import damage_curves, draw_curves
from fdarobust.simulation.paper import Paper
from fdarobust.simulation.samples import Simulated, simulate
from fdarobust.simulation.study import run_study

__all__ = ["Paper", "Simulated", "damage_curves", "draw_curves", "run_study", "simulate"]
