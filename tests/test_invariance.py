import numpy as np
import pandas as pd
import pytest
from helpers import model

from fdarobust.simulation import simulate

METHODS = ["robust", "lad", "classical", "huber"]
SAMPLE = simulate(70, 2, curves="rough", n_points=20, damage="peak", size=1, noise=0.5)
Z = np.random.default_rng(0).normal(size=70)


def fitted(method, y=(1, 0), x=(1, 0), t=(1, 0), z=(1, 0)):
    grid = t[0] * SAMPLE.grid + t[1]
    data = {name: pd.DataFrame(x[0] * v + x[1], columns=grid) for name, v in SAMPLE.curves.items()}
    data |= {"y": y[0] * (SAMPLE.y + Z) + y[1], "z": z[0] * Z + z[1]}
    return (model("y ~ f(x1) + f(x2, deriv=1) + z", data).fit(method).fittedvalues - y[1]) / y[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", "yxtz")
@pytest.mark.parametrize("change", [(1e-9, 3e-6), (-1e12, 1e15)])
def test_units_and_origin(method, name, change):
    np.testing.assert_allclose(fitted(method, **{name: change}), fitted(method), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("settings", [{"lam": 2.0, "phi": 1e-4}, {}])
def test_a_weight_is_a_repeated_row(method, settings):
    counts, data = np.arange(70) % 3, {"y": SAMPLE.y, "z": Z, **SAMPLE.curves}
    formula, rows = "y ~ f(x1) + f(x2) + z", np.arange(70).repeat(counts)
    weighted = model(formula, data | {"w": counts}, weights="w").fit(method, **settings)
    repeated = model(formula, {name: values[rows] for name, values in data.items()}).fit(
        method, **settings
    )
    np.testing.assert_allclose(weighted.fittedvalues[rows], repeated.fittedvalues, atol=1e-5)
    np.testing.assert_allclose(weighted.conf_int(), repeated.conf_int(), atol=1e-4)
