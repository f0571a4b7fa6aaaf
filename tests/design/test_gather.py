import numpy as np
import pandas as pd
import pytest
from helpers import FIXED, assert_same_fit, model, quick

import fdarobust as fr
from fdarobust.exceptions import DataError


@pytest.fixture
def data(sample):
    rows = np.arange(60)
    return {
        "y": sample.y,
        "x": sample.curves["x1"],
        "z": rows % 11 * 11.0,
        "g": np.array(list("abc"))[rows % 3],
    }


def test_one_mask_comes_before_any_transform(data):
    keep = ~np.isin(np.arange(60), [1, 2, 3, 4])
    formula = "y ~ f(x) + center(z) + g"
    expected = quick(formula, {name: values[keep] for name, values in data.items()})
    data["g"] = data["g"].astype(object)
    data["y"][1], data["x"][2], data["z"][3], data["g"][4], data["g"][1] = (
        np.nan,
        np.nan,
        np.nan,
        None,
        "rare",
    )
    results = quick(formula, data)
    pd.testing.assert_series_equal(results.params, expected.params)
    assert list(results.resid.index) == list(np.flatnonzero(keep))
    assert "4 rows were dropped" in str(results.summary())
    with pytest.raises(DataError, match="'y' is missing in 1 rows, first in row 1"):
        model(formula, data, missing="raise")


@pytest.mark.parametrize("dtype", ["Int64", "int8", "uint8", "Float32", "float32", object])
def test_number_types(data, dtype):
    formula = "y ~ f(x) + I(z**2)"
    assert_same_fit(
        quick(formula, data | {"z": pd.Series(data["z"]).astype(dtype)}), quick(formula, data)
    )


@pytest.mark.parametrize("dtype", ["category", "string", object, pd.CategoricalDtype(list("abcd"))])
def test_level_types(data, dtype):
    typed = data | {"g": pd.Series(data["g"]).astype(dtype)}
    results = quick("y ~ f(x) + g", typed)
    assert_same_fit(results, quick("y ~ f(x) + C(g)", data))
    one = {"x": data["x"][2:3], "g": pd.Categorical(["c"])}
    assert results.predict(one).item() == pytest.approx(results.fittedvalues[2])


def test_nullable_boolean(data):
    flag = pd.Series(data["z"] > 50).astype("boolean").mask(np.arange(60) == 5)
    assert_same_fit(
        quick("y ~ f(x) + b", data | {"b": flag}),
        quick("y ~ f(x) + b", data | {"b": flag.astype(float)}),
    )


@pytest.mark.parametrize("name", ["y", "z"])
@pytest.mark.parametrize(
    ("spoil", "example"),
    [
        (lambda v: [str(a).replace(".", ",") for a in v], r"'-?\d+,\d+'"),
        (lambda v: [*v[:9], "n/a", *v[10:]], "'n/a' in row 9"),
        (lambda v: [f"{a:.1f} kg" for a in v], "kg"),
        (lambda v: np.where(np.arange(60) == 4, np.inf, v), "infinite.*row 4"),
    ],
)
def test_spoilt_numbers(data, name, spoil, example):
    with pytest.raises(DataError, match=f"'{name}'.*{example}"):
        model("y ~ f(x) + z", data | {name: spoil(data[name])})


def test_indexes_align_or_are_refused(data):
    y, x = pd.Series(data["y"]), pd.DataFrame(data["x"])
    shuffled = x.sample(frac=1, random_state=0)
    assert_same_fit(quick("y ~ f(x)", {"y": y, "x": shuffled}), quick("y ~ f(x)", data))
    with pytest.raises(DataError, match="different indexes"):
        model("y ~ f(x)", {"y": y, "x": x.set_axis(range(1, 61))})
    with pytest.raises(DataError, match="'z' has no index"):
        model("y ~ f(x) + z", {"y": y, "x": shuffled, "z": data["z"]})


def test_both_counts_are_named():
    with pytest.raises(DataError, match="1 rows.*has 80"):
        fr.FunctionalLinearModel([1.0], np.ones((80, 9)))


def test_prediction_keeps_the_index_and_its_missing_rows(data):
    results = quick("y ~ f(x) + z", data)
    index = [7, 2, 5]
    new = {
        "x": pd.DataFrame(data["x"][:3], index=index),
        "z": pd.Series([1, np.nan, 3], index=index),
    }
    for values in (
        results.predict(new),
        results.get_prediction(new).summary_frame()["obs_ci_upper"],
    ):
        assert list(values.index) == index
        assert list(values.isna()) == [False, True, False]
    assert results.predict({"x": data["x"][:1], "z": [None]}).isna().all()
    assert results.predict({"x": data["x"][:0], "z": data["z"][:0]}).empty


@pytest.mark.parametrize("term", ["g", "C(g)", "C(g, Sum):z"])
def test_new_level(data, term):
    with pytest.raises(DataError, match="g.* has the level 'new'"):
        quick(f"y ~ f(x) + {term}", data).predict({"x": data["x"][:1], "g": ["new"], "z": [1.0]})


def test_array_interface_matches_the_formula(data):
    import statsmodels.api as sm

    exog = pd.DataFrame({"z": data["z"]})
    results = fr.FunctionalLinearModel(data["y"], data["x"], sm.add_constant(exog)).fit(**FIXED)
    pd.testing.assert_series_equal(results.params, quick("y ~ f(x) + z", data).params)
    np.testing.assert_allclose(results.predict(data["x"], exog), results.fittedvalues)
    with pytest.raises(DataError, match="covariates ..z... Pass them as exog"):
        results.predict(data["x"])


def test_callers_data_are_untouched_and_not_aliased(data):
    data["x"][3, 4] = np.nan
    before = {name: values.copy() for name, values in data.items()}
    built = model("y ~ f(x) + z", data)
    first = built.fit()
    first.predict(data)
    for name, values in data.items():
        np.testing.assert_array_equal(values, before[name])
    data["x"][:20] = data["y"][:20] = data["z"][:20] = 99
    assert_same_fit(built.fit(), first, atol=0)
