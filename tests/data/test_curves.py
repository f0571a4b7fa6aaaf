import datetime as dt

import numpy as np
import pandas as pd
import pytest
from helpers import FIXED, assert_same_fit, model, quick
from skfda import FDataGrid
from skfda.representation import FDataIrregular
from skfda.representation.basis import FDataBasis, FourierBasis

import fdarobust as fr
from fdarobust.exceptions import DataError

GRID = np.arange(900, 940, 2)
DAYS = pd.date_range("2024-01-05", periods=20)
LABELS = {
    "numbers": GRID,
    "text": [str(t) for t in GRID],
    "padded": [f" {t} " for t in GRID],
    "unit": [f"{t} nm" for t in GRID],
    "wavenumber": [f"{t} cm-1" for t in GRID],
    "r": [f"X{t}" for t in GRID],
    "prefix": [f"nir_{t}" for t in GRID],
    "numbered prefix": [f"ch2_{t}" for t in GRID],
    "dash": [f"nir-{t}" for t in GRID],
    "negative": [f"t{t}" for t in range(-10, 10)],
    "comma": [f"{t},5" for t in GRID],
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "periods": DAYS.to_period("D"),
    "iso": DAYS.strftime("%Y-%m-%d"),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "month first": DAYS.strftime("%m/%d/%Y"),
    "clock": [f"{hour}:30" for hour in range(20)],
    "times": [dt.time(hour) for hour in range(20)],
    "durations": pd.to_timedelta(np.arange(20), unit="s"),
}


@pytest.fixture
def x(sample):
    return sample.curves["x1"]


def fit(sample, curves):
    return fr.FunctionalLinearModel(sample.y, curves).fit(**FIXED)


def long_table(x, times):
    wide = pd.DataFrame(x, columns=pd.Index(times, name="t")).rename_axis("id")
    return wide.reset_index().melt("id", value_name="v").sample(frac=1, random_state=0)


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_in_any_order(sample, x, labels):
    frame = pd.DataFrame(x, columns=labels)
    results = fit(sample, frame.sample(frac=1, axis=1, random_state=0))
    assert_same_fit(results, fit(sample, x))
    np.testing.assert_allclose(
        results.coef_values("x") / results.coef_values("x").iloc[0],
        (b := fit(sample, x).coef_values("x")) / b.iloc[0],
        atol=1e-3,
    )
    np.testing.assert_allclose(results.predict(frame.iloc[:, ::-1]), results.fittedvalues)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([1, 2, 2, 3], "repeated point 2"),
        (["900", "900.1", "902", "904", "906"], "renames a repeated column"),
        (["900", "902", "904", "id"], "'id'"),
        (["900", "902", "Unnamed: 0", "904"], "'Unnamed: 0'"),
        (["998", "1,000", "1,002"], "decimals or thousands"),
        (["01/02/2024", "01/03/2024", "02/03/2024"], "day or the month first"),
        (["22:00", "23:00", "0:00", "1:00"], "midnight"),
    ],
)
def test_ambiguous_labels(sample, x, labels, cause):
    with pytest.raises(DataError, match=cause):
        fit(sample, pd.DataFrame(x[:, : len(labels)], columns=labels))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: FDataGrid(x, GRID),
        lambda x: FDataGrid(x[:, ::-1], GRID[::-1], domain_range=(900, 938)),
        lambda x: pd.Series(FDataGrid(x, GRID)),
        lambda x: FDataIrregular.from_fdatagrid(FDataGrid(x, GRID)),
        lambda x: x.tolist(),
        lambda x: pd.Series(list(x)),
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: pd.DataFrame(x).astype(object),
        lambda x: x.astype(np.float32),
        lambda x: fr.curves_from_long(long_table(x, DAYS), "id", "t", "v").sort_index(),
    ],
)
def test_containers(sample, x, form):
    results = fit(sample, form(x))
    assert_same_fit(results, fit(sample, x), atol=1e-4)
    np.testing.assert_allclose(results.predict(form(x)), results.fittedvalues)


def test_basis_expansion(sample, x):
    curves = FDataBasis(FourierBasis((0, 3), 5), x[:, ::4])
    dense = curves.to_grid(np.linspace(0, 3, 2000))
    assert_same_fit(fit(sample, curves), fit(sample, dense), atol=1e-2)


def test_an_array_follows_the_descending_grid_it_was_fitted_with(sample, x):
    results = fit(sample, fr.f(x[:, ::-1], grid=GRID[::-1]))
    np.testing.assert_allclose(results.predict(x[:, ::-1]), fit(sample, x).fittedvalues, atol=1e-5)


def test_flat_table_and_dot(sample, x):
    z = np.arange(60) % 7
    flat = pd.DataFrame(x, columns=LABELS["prefix"]).assign(
        y=sample.y, z1=z, z2=z**2, w=1, id=np.arange(60)
    )
    expected = quick("y ~ f(nir) + z1 + z2", {"y": sample.y, "nir": x, "z1": z, "z2": z**2})
    assert_same_fit(quick("y ~ f(nir) + z1 + z2", flat), expected)
    results = quick("y ~ . - id", flat, weights="w")
    assert_same_fit(results, expected)
    assert results.selected == ["nir"]
    assert results.predict(flat.iloc[3]).item() == pytest.approx(results.fittedvalues[3])


def test_new_curves_on_another_grid():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(40, 3))

    def curves(grid):
        return pd.DataFrame(scores @ np.cos(np.outer([0, 2, 5], grid)), columns=grid)

    results = fr.FunctionalLinearModel(scores[:, 1], curves(np.linspace(0, 1, 30))).fit(**FIXED)
    for grid in (np.linspace(0, 1, 47), np.linspace(-0.1, 1.2, 40)):
        np.testing.assert_allclose(results.predict(curves(grid)), results.fittedvalues, atol=1e-3)
    for grid in (np.linspace(0.1, 1, 30), np.linspace(0, 1000, 30)):
        with pytest.raises(DataError, match="must cover the fitted domain"):
            results.predict(curves(grid))
    with pytest.raises(DataError, match="29 points per curve, but its grid has 30"):
        results.predict(np.ones((2, 29)))


def test_curve_errors_name_the_variable(sample, x):
    bad = x.copy()
    bad[7, 3] = np.inf
    text = pd.DataFrame(x).astype(object)
    text.iloc[2, 4] = "0,5"
    for curves, cause in [
        (bad, "'nir'.*infinite.*row 7"),
        (text, r"'nir\[4\]'.*'0,5' in row 2"),
        (x[:, 0], "'nir' has shape"),
    ]:
        with pytest.raises(DataError, match=cause):
            model("y ~ f(nir)", {"y": sample.y, "nir": curves})


def test_repeat_in_a_long_table(x):
    table = long_table(x, GRID)
    with pytest.raises(DataError, match=r"v \(id \d+\).*repeated point"):
        fr.curves_from_long(pd.concat([table, table[:1]]), "id", "t", "v")
