"""Families, offsets, weights and subjects, as a model reads them."""

import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.design.arrays import new_variables
from fdarobust.exceptions import DataError, OptionError

ROWS = np.arange(60)


@pytest.fixture
def data(sample):
    curves = pd.DataFrame(sample.curves["x1"]).add_prefix("x_")
    return curves.assign(y=sample.y, count=ROWS % 4, days=1.0 + ROWS, id=[*"dcbaef"] * 10)


def read(built, data, **options):
    return built._layout.read(data, {}.get, **options)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([1, 0], (0, 1)),
        ([1.0, 0.0], (0, 1)),
        ([True, False], (False, True)),
        (["sick", "healthy"], ("healthy", "sick")),
        (pd.Categorical(["case", "control"], ["unused", "control", "case"]), ("control", "case")),
    ],
)
def test_the_event_is_the_second_level(data, values, levels):
    data["y"] = pd.Series(values).iloc[ROWS % 2].array
    built = model("y ~ f(x)", data, family="binomial")
    assert built._layout.response_levels == levels
    np.testing.assert_array_equal(built._sample.y, 1 - ROWS % 2)
    assert read(built, data[:1], response=True).y.tolist() == [1]
    with pytest.raises(DataError, match="'y' must be .* but row 0 has other"):
        read(built, data.assign(y="other"), response=True)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("count ~ f(x)", {"family": "binomial"}, "'count' needs two classes"),
        ("y ~ f(x)", {"family": "poisson"}, "'y' must be a whole number"),
        ("I(-count) ~ f(x)", {"family": "negative_binomial"}, "row 1 has -1"),
        ("count ~ f(x)", {"family": "poisson", "exposure": ROWS}, "must be positive.*row 0"),
        ("y ~ f(x)", {"exposure": "days"}, "exposure= is for counts"),
        ("y ~ f(x)", {"weights": ROWS - 1}, "cannot be negative"),
        ("y ~ f(x) + (1 | id)", {"subjects": "count"}, "leave subjects= out"),
    ],
)
def test_refusals(data, formula, options, cause):
    with pytest.raises((DataError, OptionError), match=cause):
        model(formula, data, **options)


def test_offset_and_exposure_add_up_and_are_needed_again(data):
    built = model("count ~ . - id - y", data, family="poisson", exposure="days", offset=ROWS / 9)
    expected = ROWS / 9 + np.log(1 + ROWS)
    assert built._layout.coding.names == ("Intercept",)
    np.testing.assert_allclose(built._sample.predictors.offset, expected)
    shuffled = pd.Series(ROWS / 9)[::-1]
    np.testing.assert_allclose(read(built, data, offset=shuffled).predictors.offset, expected)
    with pytest.raises(DataError, match="Pass offset="):
        read(built, data)
    with pytest.raises(DataError, match="the column 'days'"):
        read(built, data.drop(columns="days"), offset=0 * ROWS)
    with pytest.raises(OptionError, match="fitted without offset="):
        read(model("y ~ f(x)", data), data, offset=ROWS)


def test_a_new_response_is_transformed_as_the_fitted_one(data):
    built = model("center(y) ~ f(x)", data)
    new = read(built, data[:3].assign(y=[1, np.nan, 2]), response=True)
    assert new.complete.tolist() == [True, False, True]
    np.testing.assert_allclose(new.y, np.array([1, 2]) - data["y"].mean())
    assert read(built, data[:2], response=[4, 5]).y.tolist() == [4, 5]
    with pytest.raises(DataError, match="lack the response"):
        read(built, data.drop(columns="y"), response=True)


@pytest.mark.parametrize("term", ["(1 | id)", "(1|Q('id'))"])
def test_a_random_intercept_names_the_subjects(data, term):
    built = model(f"y ~ . + {term} + I((count == 1) | (days > 50))", data)
    sample = built._sample
    assert sample.subject_labels[sample.subjects].tolist() == data["id"].tolist()
    assert not any("id" in name for name in built._layout.coding.names)
    assert read(built, data[4:6], subjects=True).subjects.tolist() == ["e", "f"]


@pytest.mark.parametrize(
    ("weights", "given", "reading", "mean"),
    [
        (1000 * (1 + ROWS % 3), None, "frequency", 2000),
        (1000 * (1 + ROWS % 3), "relative", "relative", 1),
        (0.007 * (1 + ROWS % 3), None, "relative", 1),
        (1.5 * (1 + ROWS % 3), "frequency", "frequency", 3),
    ],
)
def test_how_weights_are_read(data, weights, given, reading, mean):
    built = model("y ~ f(x)", data, weights=weights, weight_type=given)
    assert built._layout.weight_type == reading
    np.testing.assert_allclose(built._sample.weights, mean * (1 + ROWS % 3) / 2)


def test_covariates_are_the_raw_numbers(data):
    covariates = model("y ~ bs(days, df=4) + C(count)", data)._sample.predictors.covariates
    assert {name: list(values) for name, values in covariates.items()} == {"days": list(1 + ROWS)}


def test_models_without_curves(data):
    assert read(model("y ~ 1", data), data[5:7]).index.tolist() == [5, 6]
    layout = fr.FunctionalLinearModel(data["y"], None, data["days"].to_numpy())._layout
    for given in ((None, [[3.0]]), ([[3.0]], None), ({"x1": [3.0]}, None)):
        new = layout.read(new_variables(layout, *given), {}.get)
        assert new.predictors.scalars.tolist() == [[1, 3]]


def test_patsys_environment(data):
    environment = patsy.EvalEnvironment([{"twice": lambda values: 2 * values}])
    built = fr.FunctionalLinearModel.from_formula("twice(y) ~ f(x)", data, eval_env=environment)
    np.testing.assert_allclose(built._sample.y, 2 * data["y"])
