import numpy as np
import pandas as pd
import pytest
from helpers import model

from fdarobust.design.split import split

ROWS = np.arange(60)


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
@pytest.mark.parametrize("options", ["", ", scatter='msc', within=(1, 19)"])
def test_a_split_is_a_model_of_the_training_rows_alone(sample, share, options):
    x = np.where(np.random.default_rng(0).random((60, 20)) < share, np.nan, sample.curves["x1"])
    data = pd.DataFrame(x).add_prefix("x_").assign(y=sample.y, w=0.5 + ROWS, id=ROWS[::-1] // 2)
    formula = f"y ~ f(x{options}) + (1 | id)"
    whole, alone = (model(formula, rows, weights="w") for rows in (data, data[20:]))
    _, train, test = split(whole._layout, whole._sample, ROWS[20:], ROWS[:20])
    expected = alone._layout.read(data[:20], lambda name: alone._layout.sources[name].model)
    np.testing.assert_allclose(train.predictors.treated[0], alone._sample.predictors.treated[0])
    np.testing.assert_allclose(test.treated[0], expected.predictors.treated[0])
    np.testing.assert_allclose(train.weights, alone._sample.weights)
    np.testing.assert_array_equal(train.subjects, alone._sample.subjects)


@pytest.mark.parametrize("absent", "abc")
def test_a_level_that_the_training_rows_lack(sample, absent):
    g = np.array([*"abc"] * 20)
    built = model("y ~ f(x):g", {"y": sample.y, "x": sample.curves["x1"], "g": g})
    layout, train, test = split(built._layout, built._sample, g != absent, g == absent)
    assert np.linalg.matrix_rank(train.predictors.scalars) == len(layout.coding.names) == 2
    assert test.scalars.shape == (20, 2)
    carried = layout.carriers @ train.predictors.scalars.T
    np.testing.assert_allclose(carried, train.predictors.multipliers, atol=1e-12)
