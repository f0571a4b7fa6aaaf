"""New curves are read by what the fit learnt, and each on its own."""

import numpy as np
import pandas as pd
import pytest
import xarray
from helpers import FIXED, NM, assert_same_fit, model, quick, spectra
from skfda import FDataGrid

import fdarobust as fr
from fdarobust.data.completion import learn_from_gaps
from fdarobust.design.redraw import filling_variance
from fdarobust.exceptions import DataError, FormulaError

X, Y = spectra()
WATER = (NM > 1340) & (NM < 1420)


def long_form(x):
    long = x.rename_axis(index="id", columns="t").stack().rename("v").reset_index()
    return fr.curves_from_long(long, "id", "t", "v")


def spoilt(x, marked):
    x = x.copy()
    x.loc[:, marked] = np.random.default_rng(0).normal(0, 50, (len(x), marked.sum()))
    return x


@pytest.mark.parametrize(
    "term", ["x", "x, deriv=1", "x, scatter='snv'", "x.div(x.mean(axis=1), axis=0)"]
)
@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize("blank", [True, False])
@pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
def test_what_training_never_saw_is_ignored(term, shift, blank):
    seen = ~WATER & (NM >= 1050) & (NM <= 1550)
    x = X.where(np.tile(seen, (len(X), 1))) if blank else X.loc[:, seen]
    results = quick(f"y ~ f({term})", {"y": Y, "x": x})
    assert_same_fit(results, quick(f"y ~ f({term})", {"y": Y, "x": X.loc[:, seen]}))
    grid = np.arange(0.0, 3000, 10) + shift
    new = spectra(grid)[0]
    unseen = (grid < 1050) | (grid > 1550) | ((grid > 1340) & (grid < 1420))
    clean, dirty = (results.predict({"x": x}) for x in (new, spoilt(new, unseen)))
    np.testing.assert_allclose(dirty, clean)
    assert np.abs(clean - results.fittedvalues).mean() < 0.2


def test_arrays_keep_the_columns_that_were_empty():
    x = np.where(WATER, np.nan, X)
    results = fr.FunctionalLinearModel(Y, x).fit(**FIXED)
    new = np.where(WATER, np.inf, X)
    new[3, ~WATER] = np.nan
    np.testing.assert_allclose(results.predict(new), results.fittedvalues.mask(Y.index == 3))


def test_own_times_outside_the_fitted_stretches():
    results = quick("y ~ f(x)", {"y": Y, "x": long_form(X.loc[:, ~WATER & (NM > 1100)])})
    new = long_form(spoilt(X, WATER | (NM <= 1100)))
    np.testing.assert_allclose(results.predict({"x": new}), results.fittedvalues)


def test_sparse_curves_have_no_night():
    rng = np.random.default_rng(0)
    times = np.hstack([rng.uniform(0, 8, (len(Y), 8)), rng.uniform(16, 24, (len(Y), 8))])
    long = pd.DataFrame({"id": Y.index.repeat(16), "t": times.ravel(), "v": Y.repeat(16).array})
    built = model("y ~ f(x)", {"y": Y, "x": fr.curves_from_long(long, "id", "t", "v")})
    (curve,) = built._layout.inputs
    assert [curve.grid[part][[0, -1]].round().tolist() for part in curve.stretches] == [
        [0, 8],
        [16, 24],
    ]


FORMS = {
    "frame": lambda x: x,
    "text": lambda x: x.rename(columns="{:g} nm".format),
    "array": lambda x: x.to_numpy(),
    "cells": lambda x: pd.Series(list(x.to_numpy())),
    "FDataGrid": lambda x: FDataGrid(x.to_numpy(), x.columns, domain_range=(1000, 1590)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("term", ["np.log(x)", "x.diff(axis=1)", "standardize(x)", "x / blank"])
def test_a_transform_sees_any_container_as_the_fitted_one(form, term):
    x = X.iloc[:, ::-1]
    blank = x.mean().rename("{:g}".format)  # noqa: F841
    results = quick(f"y ~ f({term})", {"y": Y, "x": x})
    np.testing.assert_allclose(results.predict({"x": form(x[5:8])}), results.fittedvalues[5:8])


@pytest.mark.parametrize("n", [41, len(NM)])
@pytest.mark.parametrize("labels", ["{:g}".format, "nir_{:g}".format, float])
def test_a_constant_spectrum_meets_its_own_points(n, labels):
    x, y = spectra(NM[::-1], n)
    gain = pd.Series(np.linspace(0.2, 3, len(NM)), x.columns)
    expected = quick("y ~ f(x)", {"y": y, "x": x * gain})
    x, gain = x.rename(columns=labels), gain.rename(labels)
    forms = [
        gain,
        gain[::-1],
        xarray.DataArray(gain[::-1]),
        *([gain.to_numpy(), gain.tolist()] if n != len(NM) else []),
    ]
    for constant in forms:  # noqa: B007
        results = quick("y ~ f(x * constant)", {"y": y, "x": x})
        assert_same_fit(results, expected)
        assert results.predict({"x": x[:1]}).item() == pytest.approx(results.fittedvalues[0])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_stateful_transforms_take_any_container(form):
    results = quick("y ~ f(standardize(np.log(x)))", {"y": Y, "x": form(X)})
    logs = np.log(X)
    assert_same_fit(results, quick("y ~ f(x)", {"y": Y, "x": (logs - logs.mean()) / logs.std()}))
    assert results.predict({"x": form(X[3:4])}).item() == pytest.approx(results.fittedvalues[3])


def test_a_constant_on_another_grid():
    short, shifted = X.mean().iloc[5:], X.mean().rename(lambda t: t + 1)  # noqa: F841
    for name in ("short", "shifted"):
        with pytest.raises(DataError, match=f"'{name}' is not labelled by every point"):
            model(f"y ~ f(x - {name})", {"y": Y, "x": X})


def test_an_array_beside_a_table_has_its_order():
    x, other = X.iloc[:, ::-1], spectra(seed=1)[0].iloc[:, ::-1]
    results = quick("y ~ f(x / b)", {"y": Y, "x": x, "b": other.to_numpy()})
    assert_same_fit(results, quick("y ~ f(x)", {"y": Y, "x": x / other}))


def test_stateful_transforms_learn_from_the_fitted_rows():
    x, y, w = X.copy(), Y.mask(Y.index == 0), 1 * (Y.index != 1)
    x.iloc[:2] *= 100
    built = model("y ~ f(standardize(x))", {"y": y, "x": x}, weights=w)
    expected = (X[2:] - X[2:].mean()) / X[2:].std(ddof=0)
    np.testing.assert_allclose(built._sample.predictors.treated[0], expected)


@pytest.mark.parametrize(
    "term",
    [
        "I(z > z.median())",
        "I(z == z.max())",
        "I(z == z.median())",
        "np.clip(z, None, z.quantile(0.98))",
        "C(pd.qcut(z, 3, labels=False))",
        "z.rank()",
        "z.shift(1, fill_value=0)",
        "f(x.clip(upper=x.quantile(0.99), axis=1))",
        "f(x.clip(upper=np.quantile(x, 0.9999)))",
        "f(x.rolling(2, min_periods=1).mean())",
    ],
)
def test_terms_that_look_at_other_rows(term):
    x, y = spectra(n=201)
    z = pd.Series(np.r_[-3, np.random.default_rng(1).normal(size=199), -3])
    results = quick(f"y ~ f(x) + {term}", data := {"y": y, "x": x, "z": z})
    with pytest.raises(FormulaError, match="depends on which rows"):
        results.predict({name: values[:1] for name, values in data.items()})


def test_a_term_that_looks_at_other_rows_only_in_new_data():
    results = quick("y ~ f(x.fillna(x.mean()))", {"y": Y, "x": X})
    np.testing.assert_allclose(results.predict({"x": X}), results.fittedvalues)
    gappy = X.copy()
    gappy.iloc[17, 8:12] = np.nan
    with pytest.raises(FormulaError, match="depends on which rows"):
        results.predict({"x": gappy})


@pytest.mark.parametrize("scatter", [None, "snv"])
def test_the_variance_of_filling_is_near_its_squared_error(scatter):
    rng = np.random.default_rng(0)
    x = 5 + np.sin(NM / 50) + rng.normal(size=(500, len(NM))).cumsum(axis=1) / 20
    layout = fr.FunctionalLinearModel(x[:300, 0], fr.f(x[:300], scatter=scatter))._layout
    curve_model = {"x": learn_from_gaps(x[:300])}.get
    gappy = x[300:].copy()
    gappy[1:, 20:40] = np.nan
    whole, filled = (layout.read({"x": v}, curve_model).predictors for v in (x[300:], gappy))

    def predict(predictors):
        return predictors.treated[0] @ np.cos(NM / 100)

    variance = filling_variance(layout, filled, curve_model, predict)
    assert variance[0] == 0
    assert 0.5 < variance.mean() / np.mean((predict(filled) - predict(whole)) ** 2) < 2.5
    np.testing.assert_array_equal(filled.filled["x"].points, np.isnan(gappy[1:]))
    alone = layout.read({"x": gappy[7:8]}, curve_model).predictors
    assert filling_variance(layout, alone, curve_model, predict) == pytest.approx(variance[7])
