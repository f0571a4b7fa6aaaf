"""Curves of very unequal lengths are refused, rescaled or, on request, extended."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import FIXED, assert_same_fit, model, quick
from skfda import FDataIrregular

import fdarobust as fr
from fdarobust.exceptions import DataError, OptionError

RNG = np.random.default_rng(0)
STAYS = np.r_[40, 4 + RNG.integers(0, 12, 39)]
LEVEL, SLOPE = RNG.normal(size=(2, len(STAYS), 1))
Y = SLOPE[:, 0] + 0.05 * RNG.normal(size=len(STAYS))
# Each record is a straight line over its own stay, so its rescaled form is known exactly.
RESCALED = LEVEL + SLOPE * np.linspace(0, 1, 40)


def records(stays):
    return [a + b * np.linspace(0, 1, n) for a, b, n in zip(LEVEL, SLOPE, stays, strict=True)]


def wide(rows):
    return pd.DataFrame(map(pd.Series, rows)).add_prefix("hour_")


def long(rows):
    table = (
        pd.DataFrame(map(pd.Series, rows))
        .stack()
        .dropna()
        .rename_axis(["id", "t"])
        .reset_index(name="v")
    )
    return fr.curves_from_long(table, "id", "t", "v")


def irregular(rows):
    times = np.concatenate([np.linspace(0, 1.01 * len(row), len(row)) for row in rows])
    starts = np.cumsum([0, *map(len, rows[:-1])])
    return FDataIrregular(starts, times, np.concatenate(rows))


PADDED = {
    "table": wide,
    "array": lambda rows: wide(rows).to_numpy(),
    "long": long,
    "irregular": irregular,
}
FORMS = PADDED | {"lists": list, "polars": lambda rows: pl.Series([list(row) for row in rows])}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_they_are_refused_with_the_remedy(form):
    with pytest.raises(DataError, match=r"'x'.*f\(x, rescale=True\)"):
        fr.FunctionalLinearModel(Y, form(records(STAYS)))


def test_so_are_curves_that_start_late():
    with pytest.raises(DataError, match="start late"):
        fr.FunctionalLinearModel(Y, wide(records(STAYS)).to_numpy()[:, ::-1])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rescaling_at_the_fit_on_new_curves_and_after_loading(form, tmp_path):
    results = fr.FunctionalLinearModel(Y, fr.f(form(records(STAYS)), rescale=True)).fit(**FIXED)
    assert_same_fit(results, fr.FunctionalLinearModel(Y, RESCALED).fit(**FIXED))
    results.save(tmp_path / "model")
    for each in (results, fr.load(tmp_path / "model")):
        for stays in (2 + STAYS // 4, 3 * STAYS):
            for new_form in (form, long, list):
                predicted = each.predict(new_form(records(stays)))
                np.testing.assert_allclose(predicted, results.fittedvalues, atol=1e-9)


def test_rescaling_follows_uneven_times_and_bridges_gaps():
    grid = np.arange(40.0) ** 2
    x = LEVEL + SLOPE * grid / grid[STAYS - 1, None]
    x[np.arange(40) >= STAYS[:, None]] = x[:, 2] = np.nan
    results = fr.FunctionalLinearModel(Y, fr.f(x, grid=grid, rescale=True)).fit(**FIXED)
    points = results.coef_values("x").index.to_numpy()
    assert_same_fit(results, fr.FunctionalLinearModel(Y, LEVEL + SLOPE * points).fit(**FIXED))
    for new in (x, pd.DataFrame(x, columns=60 * grid).iloc[:, ::-1]):
        np.testing.assert_allclose(results.predict(new), results.fittedvalues)


def test_other_options_apply_to_the_rescaled_curve():
    term = "f(x, within=(0.2, 0.9), smooth=0.2, deriv=1{})"
    data = {"y": Y, "x": wide(records(STAYS))}
    results = quick(f"y ~ {term.format(', rescale=True')}", data)
    assert_same_fit(results, quick(f"y ~ {term.format('')}", {"y": Y, "x": RESCALED}))
    np.testing.assert_allclose(results.predict(data), results.fittedvalues)
    assert results.validate().rsquared > 0.9


def test_a_transform_never_shortens_a_new_curve():
    data = {"y": Y, "x": wide(records(STAYS))}
    results = quick("y ~ f(2 * x, rescale=True)", data)
    np.testing.assert_allclose(results.predict(data), results.fittedvalues)
    with pytest.raises(DataError, match="would cut off"):
        results.predict({"x": wide(records(2 * STAYS))})


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_extending_fills_to_the_longest(form, tmp_path):
    x = form(records(STAYS))
    results = fr.FunctionalLinearModel(Y, fr.f(x, extend=True)).fit(**FIXED)
    assert results.nobs == len(Y)
    assert len(results.coef_values("x")) >= STAYS.max()
    results.save(tmp_path / "model")
    np.testing.assert_allclose(fr.load(tmp_path / "model").predict(x), results.fittedvalues)


def test_the_estimator_takes_both_options():
    x = wide(records(STAYS)).to_numpy()
    assert fr.FunctionalRegressor(rescale=True, **FIXED).fit(x, Y).score(x, Y) > 0.95
    assert fr.FunctionalRegressor(extend=True, **FIXED).fit(x, Y).results_.nobs == len(Y)


POINTS = np.arange(40)
STARTS = RNG.integers(0, 34, (40, 1))
OBSERVED = {
    "short gaps at the end": RNG.integers(22, 41, (40, 1)) > POINTS,
    "a few short curves": np.where(POINTS[:, None] % 3, 40, 5) > POINTS,
    "sparse visits": RNG.random((40, 40)).argsort(axis=1) < RNG.integers(1, 4, (40, 1)),
    "stretches all over": (POINTS >= STARTS) & (POINTS < STARTS + 7),
}


@pytest.mark.parametrize("observed", OBSERVED.values(), ids=OBSERVED)
def test_what_still_fits(observed):
    assert len(fr.FunctionalLinearModel(Y, np.where(observed, RESCALED, np.nan))._sample.y) == 40


def test_the_shared_stretch_needs_neither_option():
    assert quick("y ~ f(x, within=(0, 7))", {"y": Y, "x": wide(records(STAYS))}).nobs == len(Y)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("f(x, rescale=True, extend=True)", "Choose one"),
        ("f(x, rescale='yes')", "True or False"),
        ("f(x, rescale=True) + f(x, deriv=1)", "Only some terms"),
        ("f(x, rescale=True, grid=[0, 1, 2])", "Leave grid= out"),
    ],
)
def test_bad_options(terms, cause):
    with pytest.raises(OptionError, match=cause):
        model(f"y ~ {terms}", {"y": Y, "x": long(records(STAYS))})
