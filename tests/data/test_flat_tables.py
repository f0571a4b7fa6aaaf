"""Ways in which a table could be misread without anyone noticing."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIXED, assert_same_fit, model, quick
from scipy.signal import savgol_filter  # noqa: F401
from skfda import FDataGrid

import fdarobust as fr
from fdarobust.data.labels import read_axis
from fdarobust.exceptions import DataError, ExtrapolationWarning, FormulaError

GRID = np.arange(900, 940, 2)


@pytest.fixture
def table(sample):
    frames = [
        pd.DataFrame(x, columns=GRID).add_prefix(k)
        for k, x in zip(("nir_", "w_"), sample.curves.values(), strict=True)
    ]
    return pd.concat(frames, axis=1).assign(y=sample.y)


@pytest.mark.parametrize(
    "formula", ["nir_938 ~ f(nir)", "nir_938 ~ .", "y ~ . - nir_938", "y ~ f(nir) + nir_938"]
)
def test_a_column_with_its_own_role_joins_no_curve(table, formula):
    results = quick(formula, table)
    assert list(results.coef_values("nir").index) == list(GRID[:-1])
    np.testing.assert_allclose(results.predict(table), results.fittedvalues)


def test_a_scalar_named_like_a_curve(table):
    table = table.assign(nir=np.arange(60) % 7)
    for formula in ("y ~ .", "y ~ nir + .", "y ~ f(nir) + ."):
        results = quick(formula, table)
        assert (list(results.coef_functions), list(results.params.index)) == (
            ["nir", "w"],
            ["Intercept", "nir"],
        )


def test_another_curves_columns_do_not_stand_in(table):
    with pytest.raises(FormulaError, match="no column 'nir'"):
        quick("y ~ f(nir)", table).predict(table.filter(like="w_"))
    results = fr.FunctionalLinearModel(table["y"], table.filter(like="nir_")).fit(**FIXED)
    np.testing.assert_allclose(results.predict(table), results.fittedvalues)


def test_dict_of_columns_and_index_levels(table):
    results = quick("y ~ f(nir)", table)
    assert_same_fit(quick("y ~ f(nir)", table.to_dict("list")), results)
    assert results.predict(table.iloc[4].to_dict()).item() == pytest.approx(results.fittedvalues[4])
    table["g"] = np.arange(60) % 3
    assert_same_fit(
        quick("y ~ f(nir) + C(g)", table.set_index("g")), quick("y ~ f(nir) + C(g)", table)
    )


def test_transforms_keep_the_grid(table):
    results = quick("y ~ f(savgol_filter(nir, 5, 2))", table)
    assert list(results.coef_values(results.selected[0]).index) == list(GRID)
    np.testing.assert_allclose(
        results.predict(table.sample(frac=1, axis=1, random_state=0)), results.fittedvalues
    )


def test_transforms_of_two_curves_pair_rows_and_points(table, sample):
    a, b = sample.curves.values()
    expected = quick("y ~ f(d)", {"y": sample.y, "d": a - b})
    assert_same_fit(quick("y ~ f(nir - w)", table), expected)
    shuffled = {"y": table["y"], "a": pd.DataFrame(a), "b": pd.DataFrame(b)[::-1]}
    results = quick("y ~ f(np.asarray(a) - np.asarray(b))", shuffled)
    assert_same_fit(results, expected)
    np.testing.assert_allclose(results.predict(shuffled), expected.fittedvalues, atol=1e-5)
    with pytest.raises(FormulaError, match="depends on which rows"):
        quick("y ~ f(nir / nir.max().max())", table).predict(table)


def test_scikit_fda_column(table, sample):
    frame = table[["y"]].copy()
    frame["x"] = FDataGrid(sample.curves["x1"], GRID)
    assert_same_fit(quick("y ~ f(x.derivative())", frame), quick("y ~ f(x, deriv=1)", frame))
    results = quick("y ~ f(x)", frame)
    assert results.predict(frame.iloc[2]).item() == pytest.approx(results.fittedvalues[2])


def test_missing_columns_are_gaps_and_little_is_not_enough(table):
    results, hole = quick("y ~ f(nir)", table), [f"nir_{t}" for t in GRID[7:13]]
    np.testing.assert_allclose(
        results.predict(table.drop(columns=hole)),
        results.predict(table.assign(**dict.fromkeys(hole, np.nan))),
    )
    table.iloc[5, 3:20] = np.nan
    with pytest.warns(ExtrapolationWarning, match=r"under half.*\[5\]"):
        results.predict(table)


def test_exog_arrays_follow_the_fitted_columns(sample):
    rows = np.arange(60)
    exog = pd.DataFrame({"male": 1.0 - rows % 2, "age": rows % 7, "old": rows > 30, "const": 1.0})
    results = fr.FunctionalLinearModel(sample.y, sample.curves["x1"], exog).fit(**FIXED)
    for given in ([[1, 0, False, 1]], [[1, 0, False]]):
        assert results.predict(sample.curves["x1"][:1], given).item() == pytest.approx(
            results.fittedvalues[0]
        )


@pytest.mark.parametrize(
    ("labels", "steps"),
    [
        ([".1", ".15", ".2"], [0.05, 0.05]),
        (["nir.900", "nir.902", "nir.904"], [2, 2]),
        (["2020-12", "2021-01", "2021-02"], [31, 31]),
        (["d20200130", "d20200131", "d20200201"], [1, 1]),
        (["30 Jan 2024", "31 Jan 2024", "2 Feb 2024"], [1, 2]),
        (["11:00 AM", "12:30 PM", "1:00 PM"], [1.5, 0.5]),
        (["Jan 2024", "February 2024", "Mar 2024"], [31, 29]),
        (["marker 1998", "marker 2000"], [2]),
        (["13.01.24 06:00", "13.01.24 18:00", "01.02.24 06:00"], [0.5, 18.5]),
        (["Jan", "Feb", "April"], [1, 2]),
    ],
)
def test_label_spacing(labels, steps):
    np.testing.assert_allclose(np.diff(read_axis(labels, "x")[0]), steps)


@pytest.mark.parametrize("variant", ["North", "north ", "north.", "ｎorth"])
def test_variant_spellings(table, variant):
    site = pd.Series([variant, *["north", "south"] * 29, "south"])
    with pytest.raises(DataError, match="'site' has the levels"):
        model("y ~ f(nir) + site", table.assign(site=site))
    assert len(quick("y ~ f(nir) + site", table.assign(site=site.astype("category"))).params) == 3


def test_parts_of_dates(table):
    table["day"] = pd.date_range("2024-01-01", periods=60)
    assert "C(day.dt.month)[T.2]" in quick("y ~ f(nir) + C(day.dt.month)", table).params
    with pytest.raises(DataError, match="'day' holds values"):
        model("y ~ f(nir) + day", table)


def test_long_table_with_two_keys_and_blank_rows():
    long = pd.DataFrame(
        {
            "who": list("aabb") + [None],
            "visit": [1, 1, 2, 2, None],
            "t": [1, 0, 0, 1, None],
            "v": [5, 6, 7, 8, None],
        }
    )
    curves = fr.curves_from_long(long, ["who", "visit"], "t", "v")
    assert {key: trace.values.tolist() for key, trace in curves.items()} == {
        ("a", 1): [6, 5],
        ("b", 2): [7, 8],
    }


def test_regressor_does_not_take_a_covariate_for_a_point(table):
    X = table.filter(like="nir_").assign(age=np.arange(60) % 9)
    with pytest.raises(DataError, match="'age'"):
        fr.FunctionalRegressor().fit(X, table["y"])
    assert "age" in fr.FunctionalRegressor(curves={"nir": 20}).fit(X, table["y"]).results_.params
