import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from fdarobust.simulation import simulate

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", max_examples=3000, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def sample():
    """Two curves, of which x1 is active."""
    return simulate(60, 2, curves="rough", n_points=20, noise=0.5, seed=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
