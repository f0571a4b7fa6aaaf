"""A table of polars, Arrow or xarray gives the fit of the pandas table with the same content."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import FIXED, NM, assert_same_fit, model, quick, spectra
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import fdarobust as fr
from fdarobust.exceptions import DataError

X, Y = spectra(NM[::5])
FLAT = X.rename(columns="x_{:g}".format).assign(y=Y)
CURVE = list(FLAT.columns[:-1])
STAMPS = pd.date_range("2024-03-30 22:00", periods=3, freq="7h", tz="Europe/Paris")

# Three values of each type, and a term that tells them apart.
COLUMNS = {
    "float": (pd.array([0.5, -2, 7], "float64"), "v"),
    "single": (pd.array([0.5, -2, 7], "Float32"), "v"),
    "small integer": (pd.array([1, -2, 100], "Int8"), "I(v * v)"),
    "long integer": (pd.array([2**60 + k for k in range(3)], "Int64"), "C(v)"),
    "unsigned": (pd.array([2**64 - k for k in (1, 2, 3)], "UInt64"), "C(v)"),
    "decimal": (pd.array([decimal.Decimal(k) for k in ("1.5", "2.0", "9.1")], object), "v"),
    "boolean": (pd.array([True, False, True], "boolean"), "v"),
    "text": (pd.array(["b", "é", "a"], "string"), "v"),
    "category": (pd.Categorical(["mid", "low", "high"], ["none", "low", "mid", "high"]), "v"),
    "ordered": (pd.Categorical(list("abc"), list("cab"), ordered=True), "I(v > 'c')"),
    "stamp": (STAMPS.tz_localize(None).array, "I(v.dt.hour)"),
    "zoned": (STAMPS.array, "I(v.dt.hour)"),
    "duration": (pd.to_timedelta([1, 5, 6], unit="h").array, "I(v.dt.seconds)"),
}


def to_polars(frame):
    """polars keeps an order of categories only in an Enum."""
    ordered = frame.select_dtypes("category")
    enums = {name: pl.Enum(list(column.cat.categories)) for name, column in ordered.items()}
    return pl.from_pandas(frame.astype(dict.fromkeys(enums, "string"))).cast(enums)


def to_arrow(frame):
    """In two chunks, and without pandas' notes on its types."""
    table = pa.Table.from_pandas(frame).replace_schema_metadata()
    return pa.concat_tables([table[:7], table[7:]])


CONTAINERS = {
    "polars": to_polars,
    "lazy": lambda frame: to_polars(frame).lazy(),
    "polars columns": lambda frame: to_polars(frame).to_dict(),
    "arrow": to_arrow,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow columns": lambda frame: dict(zip(frame, to_arrow(frame).columns, strict=True)),
    "arrow in pandas": lambda frame: to_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "xarray": xr.Dataset.from_dataframe,
}


@pytest.mark.parametrize("kind", COLUMNS)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 1000), nulls=st.integers(0, 4))
def test_each_type_of_column(kind, seed, nulls):
    values, term = COLUMNS[kind]
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.r_[[-1] * nulls, np.arange(len(Y) - nulls) % 3].astype(int))
    frame = FLAT.assign(v=values.take(codes, allow_fill=True), y=Y + codes)
    expected = quick(f"y ~ f(x) + {term}", frame)
    assert expected.nobs == len(Y) - nulls
    assert len(expected.params) == (3 if kind in ("text", "category") or term == "C(v)" else 2)
    for name, convert in CONTAINERS.items():
        results = quick(f"y ~ f(x) + {term}", convert(frame))
        pd.testing.assert_series_equal(results.params, expected.params, obj=name)
        np.testing.assert_allclose(
            expected.predict(convert(frame)), expected.predict(frame), err_msg=name
        )


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("ordered", [False, True])
def test_the_event_is_the_second_category(convert, ordered):
    codes = np.r_[-1, np.arange(len(Y) - 1) % 2]
    frame = FLAT.assign(y=pd.Categorical.from_codes(codes, ["well", "sick"], ordered))
    built = model("y ~ f(x)", convert(frame), family="binomial")
    np.testing.assert_array_equal(built._sample.y, codes[1:])


def test_polars_categories_do_not_follow_the_order_of_the_rows():
    table = to_polars(FLAT).with_columns(
        g=pl.Series(np.resize(["zebra", "ant"], len(Y)), dtype=pl.Categorical)
    )
    assert list(quick("y ~ f(x) + g", table).params.index) == ["Intercept", "g[T.zebra]"]


def test_polars_needs_no_pyarrow(monkeypatch):
    frame = FLAT.assign(v=STAMPS[np.arange(len(Y)) % 3])
    table = to_polars(frame)
    for name in ("to_arrow", "to_pandas"):
        monkeypatch.delattr(pl.DataFrame, name)
        monkeypatch.delattr(pl.Series, name)
    assert_same_fit(*(quick("y ~ f(x) + I(v.dt.hour)", data) for data in (table, frame)))


def test_a_date_is_the_same_level_in_any_type():
    days = pd.Series(pd.date_range("2024-01-01", periods=3)[np.arange(len(Y)) % 3])
    results = quick("y ~ f(x) + C(v)", FLAT.assign(v=days.dt.date))
    for new in (FLAT.assign(v=days), to_polars(FLAT.assign(v=days.dt.date))):
        np.testing.assert_allclose(results.predict(new), results.fittedvalues)


@pytest.mark.parametrize("name", [None, "sample"])
def test_a_stored_index_labels_the_rows(name):
    frame = FLAT.sort_values("y").rename_axis(name)
    stored = pa.Table.from_pandas(frame)
    for table in [stored] if name else [stored, pl.from_arrow(stored)]:
        pd.testing.assert_series_equal(
            quick("y ~ .", table).fittedvalues, quick("y ~ .", frame).fittedvalues
        )


@pytest.mark.parametrize("nest", [pl.struct, pl.concat_list, pl.concat_arr])
@pytest.mark.parametrize("convert", [lambda table: table, pl.DataFrame.to_arrow], ids=["pl", "pa"])
def test_curves_in_one_column(nest, convert):
    frame = FLAT.copy()
    frame.iloc[2, 3], frame.iloc[5, :-1] = np.nan, np.nan
    present = pl.col(CURVE[0]).is_not_null()
    nested = to_polars(frame).select("y", x=pl.when(present).then(nest(CURVE)))
    expected, results = quick("y ~ f(x)", frame), quick("y ~ f(x)", convert(nested))
    assert_same_fit(results, expected)
    if nest is pl.struct:
        backwards = convert(to_polars(frame).select(x=pl.struct(CURVE[::-1])))
        np.testing.assert_allclose(results.predict(backwards), expected.predict(frame), atol=1e-5)


def test_the_response_says_which_dimension_is_the_rows():
    square = X[: X.shape[1]]
    y = xr.DataArray(Y[: len(square)].to_numpy(), dims="sample")
    x = xr.DataArray(square.T.to_numpy(), {"nm": square.columns}, ("nm", "sample"))
    blank = x.isel(sample=0)
    expected = quick("y ~ f(x)", {"y": y.to_numpy(), "x": square})
    for results in (
        quick("y ~ f(x)", xr.Dataset({"x": x, "blank": blank, "dark": blank, "y": y})),
        quick("Q('y') ~ f(x)", {"x": x, "y": y}),
        fr.FunctionalLinearModel(y, x).fit(**FIXED),
        fr.FunctionalLinearModel(y, fr.f(x)).fit(**FIXED),
        fr.FunctionalRegressor(**FIXED).fit(x, y).results_,
    ):
        assert_same_fit(results, expected)


def test_the_rows_coordinate_is_an_index():
    groups = np.arange(len(Y)) // 4
    variables = {"x": (("animal", "nm"), X), "y": ("animal", Y)}
    data = xr.Dataset(variables, {"animal": groups})
    np.testing.assert_array_equal(model("y ~ f(x) + (1 | animal)", data)._sample.subjects, groups)
    assert list(quick("y ~ .", data).params.index) == ["Intercept"]
    unindexed = xr.Dataset(variables, {"a": ("animal", X.iloc[:, 0]), "b": ("animal", Y**2)})
    assert list(quick("y ~ f(x) + a", unindexed).params.index) == ["Intercept", "a"]


IDS = np.array([f"s{k}" for k in range(len(Y))])
LONG = pl.DataFrame(
    {"id": IDS.repeat(X.shape[1]), "t": np.tile(X.columns, len(Y)), "v": X.to_numpy().ravel()}
)


def curves_of(table):
    return fr.curves_from_long(table, "id", "t", "v")


@pytest.mark.parametrize("column", [pl.Series, pa.array, pd.Series, list])
def test_curves_of_a_long_table_join_by_their_ids(column):
    shuffled = curves_of(LONG.filter(pl.col("id") != "s4").sample(fraction=1, shuffle=True, seed=0))
    results = quick("y ~ f(x)", {"id": column(IDS), "y": column(Y.to_numpy()), "x": shuffled})
    assert_same_fit(results, quick("y ~ f(x)", FLAT.drop(4)))


def test_they_pair_by_position_only_if_their_ids_ascend():
    y, expected = Y.to_numpy(), quick("y ~ f(x)", FLAT)
    assert_same_fit(quick("y ~ f(x)", {"y": y, "x": curves_of(LONG)}), expected)
    for table in (LONG.reverse(), LONG.sort("id"), LONG.sort("v")):
        with pytest.raises(DataError, match="no index to pair them by"):
            quick("y ~ f(x)", {"y": y, "x": curves_of(table)})
        listed = curves_of(table).loc[IDS].tolist()
        assert_same_fit(quick("y ~ f(x)", {"y": y, "x": listed}), expected)


def test_new_rows_run_along_the_fitted_dimension(tmp_path):
    x = xr.DataArray(X.to_numpy().T, {"point": np.arange(X.shape[1])}, ("point", "sample"))
    results = quick("y ~ f(x)", xr.Dataset({"x": x, "y": ("sample", Y)}))
    results.save(tmp_path / "model")
    square = x.isel(sample=slice(X.shape[1]))
    for each in (results, fr.load(tmp_path / "model")):
        for new in (square, square.T, {"x": square}, fr.f(square), square.to_dataset(name="x")):
            np.testing.assert_allclose(each.predict(new), results.fittedvalues[: X.shape[1]])


def hour(stamps):
    return stamps.dt.hour


def test_new_stamps_are_read_in_the_fitted_zone():
    frame = FLAT.assign(v=STAMPS[np.arange(len(Y)) % 3])
    results = quick("y ~ f(x) + hour(v)", frame)
    elsewhere = frame.assign(v=frame["v"].dt.tz_convert("Asia/Tokyo"))
    for new in (elsewhere, to_polars(elsewhere)):
        np.testing.assert_allclose(results.predict(new), results.fittedvalues)
    with pytest.raises(DataError, match="zone Europe/Paris"):
        results.predict(frame.assign(v=frame["v"].dt.tz_localize(None)))


def test_an_arrow_table_that_has_changed_since_it_left_pandas():
    frame = pd.DataFrame(X.to_numpy()).assign(z=pd.array(np.arange(len(Y)), "Int64"))
    table = pa.Table.from_pandas(frame.rename(columns=str))
    table = table.drop_columns("z").append_column("z", pa.array(np.sqrt(Y)))
    curves = pa.Table.from_pandas(pd.DataFrame(X.to_numpy())).append_column("y", pa.array(Y))
    assert_same_fit(quick("y ~ .", curves), quick("y ~ .", FLAT))
    assert_same_fit(
        quick("y ~ .", table.append_column("y", pa.array(Y))),
        quick("y ~ .", FLAT.assign(z=np.sqrt(Y))),
    )


def test_a_null_among_a_dictionarys_values_is_missing():
    labels = pa.array(["well", None, "sick", "sick"] * 10 + ["well"])
    table = to_arrow(FLAT).append_column("e", labels.dictionary_encode(null_encoding="encode"))
    built = model("e ~ f(x)", table, family="binomial")
    assert built._sample.y.tolist() == [0, 1, 1] * 10 + [0]


def test_a_struct_is_no_scalar():
    with pytest.raises(DataError, match=r"f\(x\) for curves"):
        model("y ~ x", to_polars(FLAT).select("y", x=pl.struct(CURVE)))


def test_the_fitted_grids_name_says_which_dimension_is_not_the_rows():
    x = pd.DataFrame(X.to_numpy()).rename_axis(columns="point")
    results = quick("y ~ f(x)", {"y": Y, "x": x})
    for new in (xr.DataArray(x.T), xr.DataArray(x.T).to_dataset(name="x")):
        np.testing.assert_allclose(results.predict(new), results.fittedvalues)
