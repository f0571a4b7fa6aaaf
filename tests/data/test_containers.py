"""Labels of rows and columns are used or refused, whichever library holds them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import FIXED, NM, assert_same_fit, quick, spectra
from skfda import FDataGrid
from skfda.misc.metrics import l2_norm

import fdarobust as fr
from fdarobust.exceptions import DataError, FdaRobustError

X, Y = spectra()
NAMES = [f"s{k}" for k in range(len(Y))]
ORDER = np.random.default_rng(0).permutation(len(Y))


def fit(y, x, exog=None, **options):
    return fr.FunctionalLinearModel(y, x, exog, **options).fit(**FIXED)


@pytest.fixture(scope="module")
def plain():
    return fit(Y, X)


def levels(x, *arrays):
    return x.set_axis(pd.MultiIndex.from_arrays(arrays), axis=1)


COLUMNS = {
    "xarray": xr.DataArray,
    "xarray, no index": lambda x: xr.DataArray(
        x.to_numpy(), {"nm": ("channel", x.columns)}, ("row", "channel")
    ),
    "polars": lambda x: pl.DataFrame(x.to_numpy(), [f"{t:g}" for t in x.columns]),
    "lazy": lambda x: pl.LazyFrame(x.to_numpy(), [f"{t:g}" for t in x.columns]),
    "records": lambda x: x.rename(columns=str).to_records(index=False),
    "dicts": lambda x: x.to_dict("records"),
    "series": lambda x: [row for _, row in x.iterrows()],
    "intervals": lambda x: x.set_axis(
        pd.IntervalIndex.from_arrays(x.columns - 5, x.columns + 5), axis=1
    ),
    "categories": lambda x: x.set_axis(pd.CategoricalIndex(x.columns), axis=1),
    "unit level": lambda x: levels(x, x.columns, ["nm"] * len(NM)),
    "detector level": lambda x: levels(x, np.where(x.columns < 1200, "vis", "nir"), x.columns),
}


@pytest.mark.parametrize("form", COLUMNS.values(), ids=COLUMNS)
def test_column_labels(plain, form):
    given = form(X.sample(frac=1, axis=1, random_state=0))
    assert_same_fit(fit(Y, given), plain)
    np.testing.assert_allclose(plain.predict(given), plain.fittedvalues)
    transformed = quick("y ~ f(np.cumsum(x, axis=1))", {"y": Y, "x": X})
    np.testing.assert_allclose(transformed.predict({"x": given}), transformed.fittedvalues)


def test_levels_that_the_last_does_not_order():
    months = levels(X.iloc[:, :12], [2023] * 6 + [2024] * 6, [*range(7, 13), *range(1, 7)])
    with pytest.raises(DataError, match="several levels"):
        fit(Y, months)


ROWS = {
    "xarray": xr.DataArray,
    "FDataGrid": lambda x: FDataGrid(x.to_numpy(), NM, sample_names=list(x.index)),
    "series": lambda x: [row for _, row in x.iterrows()],
}


@pytest.mark.parametrize("form", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("term", ["x", "2 * x"])
def test_row_labels(plain, form, term):
    y, x = Y.set_axis(NAMES), form(X.set_axis(NAMES).iloc[ORDER])
    results = quick(f"y ~ f({term})", {"y": y, "x": x})
    assert_same_fit(results, plain)
    np.testing.assert_allclose(results.predict({"x": x})[NAMES], plain.fittedvalues, atol=1e-5)
    with pytest.raises(DataError, match="different indexes"):
        fit(y.add_prefix("other "), x)


def test_named_curves_beside_a_table(plain):
    curves = FDataGrid(X.to_numpy(), NM, sample_names=NAMES)
    assert_same_fit(fit(Y, curves), plain)
    table = pd.DataFrame({"y": Y.to_numpy()}, index=NAMES[::-1])
    table["x"] = curves
    with pytest.raises(DataError, match="in another order"):
        quick("y ~ f(x)", table)


@pytest.mark.parametrize(
    "index",
    [
        pd.CategoricalIndex(NAMES),
        pd.date_range("2024", periods=len(Y), freq="ns", tz="UTC"),
        pd.period_range("2024", periods=len(Y), freq="M"),
        pd.IntervalIndex.from_arrays(np.arange(len(Y)), np.arange(len(Y)) + 5),
        pd.MultiIndex.from_arrays(
            [np.arange(len(Y)) // 7, np.arange(len(Y)) % 7], names=["a", "b"]
        ),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_index_pairs_rows(plain, index):
    x = X.set_axis(index).iloc[ORDER]
    assert_same_fit(fit(Y.set_axis(index), x.swaplevel() if index.nlevels > 1 else x), plain)


def test_rows_without_labels_pair_by_position(plain):
    y, x = Y.iloc[ORDER], X.iloc[ORDER].add_prefix("nir_")
    for results in (
        fit(pl.Series(y.to_numpy()), x),
        fit(xr.DataArray(y.to_numpy()), x),
        fit(y, pl.DataFrame(x.to_dict("list"))),
        quick("y ~ f(nir)", {"y": y, **x.to_dict("list")}),
    ):
        np.testing.assert_allclose(results.fittedvalues.sort_index(), plain.fittedvalues, atol=1e-5)


def test_whole_tables():
    g = np.resize(["low", "high"], len(Y))
    flat = X.add_prefix("x_").assign(y=Y, g=pd.Categorical(g, ["low", "high"]))
    expected = quick("y ~ f(x) + g", flat)
    table = pl.DataFrame(flat.to_dict("list")).cast({"g": pl.Enum(["low", "high"])})
    pd.testing.assert_series_equal(quick("y ~ .", table).params, expected.params)
    cube = xr.Dataset({"x": (("nm", "id"), X.T), "y": ("id", Y)}, {"nm": NM, "g": ("id", g)})
    for data in (table, cube):
        assert_same_fit(quick("y ~ f(x) + g", data), expected)
        np.testing.assert_allclose(expected.predict(data), expected.fittedvalues)


@pytest.mark.parametrize("step", ["100us", "1us", "50ns"])
def test_fine_time_stamps_stay_distinct(plain, step):
    x = X.set_axis(pd.date_range("2031-05-06 07:08:09", periods=len(NM), freq=step), axis=1)
    for term in ("x", "x + 1"):
        results = quick(f"y ~ f({term})", {"y": Y, "x": x.iloc[:, ::-1]})
        assert_same_fit(results, plain, atol=0.05)
        index = results.coef_values(term).index
        assert index.is_unique
        assert step == "50ns" or (index == x.columns).all()


def test_grid_option_and_labels(plain):
    x = X.set_axis([f"channel {chr(65 + k)}" for k in range(len(NM))], axis=1)
    results = fit(Y, fr.f(x, grid=pd.Series(NM, x.columns)[::-1]))
    assert_same_fit(results, plain)
    np.testing.assert_allclose(results.predict(x.assign(id=1).iloc[:, ::-1]), results.fittedvalues)
    with pytest.raises(DataError, match="same points as its labels, in another order"):
        fit(Y, fr.f(X.iloc[:, ::-1], grid=NM))


def test_labels_from_zero_are_labels_too():
    x = X.set_axis(range(len(NM)), axis=1)
    results = fit(Y, x.iloc[:, ::-1])
    np.testing.assert_allclose(results.predict(x), results.fittedvalues)


def test_a_covariate_by_another_name():
    age = pd.Series(ORDER, name="age")
    results = fit(Y, X, age)
    with pytest.raises(DataError, match="exog is 'weight'"):
        results.predict(X, age.rename("weight"))
    one = results.predict(X.iloc[3], age.to_frame().iloc[3])
    assert one.item() == pytest.approx(results.fittedvalues[3])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("second", [1255, 1283, 1250])
def test_overlapping_detectors(step, second):
    grid = np.r_[1000:1300:10, second:1600:10][::step]
    with pytest.raises(DataError, match="two ranges that overlap"):
        fit(Y, spectra(grid)[0])


def test_columns_sorted_as_text_do_not_overlap():
    x = X.set_axis([f"t{k * k}" for k in range(len(NM))], axis=1)
    assert_same_fit(fit(Y, x.sort_index(axis=1)), fit(Y, x))


def test_transposed_tables_are_called_so(plain):
    flat = quick("y ~ f(nir)", X.add_prefix("nir_").assign(y=Y))
    square = spectra(n=len(NM))[0]
    for results, given in [
        (plain, X.T),
        (plain, square.T),
        (plain, X.set_axis(NAMES).T),
        (plain, X.set_axis(NAMES).T.rename_axis("nm").reset_index()),
        (plain, X.to_numpy().T),
        (flat, X.add_prefix("nir_").T),
    ]:
        with pytest.raises(FdaRobustError, match="transposed"):
            results.predict(given)


@pytest.mark.parametrize(("written", "read"), [(";", ","), ("\t", ","), (",", ";"), (" ", ",")])
def test_a_wrong_separator_is_called_so(plain, tmp_path, written, read):
    X.assign(y=Y).to_csv(path := tmp_path / "table.csv", sep=written, index=False)
    table = pd.read_csv(path, sep=read)
    for use in (lambda: quick("y ~ .", table), lambda: fit(Y, table), lambda: plain.predict(table)):
        with pytest.raises(FdaRobustError, match="wrong separator"):
            use()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "Report\n" + text, "skiprows="),
        (lambda text: "Report,,\n,,\n" + text, "skiprows="),
        (lambda text: text.replace(",", ", "), "case and spaces count"),
    ],
)
def test_a_header_that_was_misread(spoil, cause):
    text = X.iloc[:, :2].add_prefix("nir_").assign(y=Y).to_csv(index=False)
    with pytest.raises(FdaRobustError, match=cause):
        quick("y ~ f(nir)", pd.read_csv(io.StringIO(spoil(text))))


@pytest.mark.filterwarnings("error")
def test_a_column_can_be_added_to_a_shipped_table():
    for table in (fr.datasets.load_tecator(), fr.datasets.load_canadian_weather()):
        table["half"] = np.arange(len(table)) % 2
        part = table[:10].assign(twice=lambda rows: 2 * rows["half"])
        assert part["twice"].tolist() == [0, 2] * 5


@pytest.mark.parametrize("domain", [(995, 1595), (1000, 2000), (0, 1590)])
def test_a_wider_domain_is_kept(plain, domain):
    results = fit(Y, FDataGrid(X.to_numpy(), NM, domain_range=domain))
    beta, expected = results.coef_functions["x"], plain.coef_functions["x"]
    assert beta.domain_range == (domain,)
    np.testing.assert_allclose(beta(NM), expected(NM), atol=1e-7)
    assert not beta([t for t in (996, 1594) if domain[0] < t < domain[1]]).any()
    assert l2_norm(beta) == pytest.approx(l2_norm(expected), rel=1e-4)


def test_a_periodic_curve_repeats_over_its_domain():
    curves = FDataGrid(X.to_numpy(), NM, domain_range=(995, 1595))
    assert_same_fit(fit(Y, fr.f(curves, periodic=True)), fit(Y, fr.f(X, periodic=600)))
