"""A subject is the same subject in any type, and different ids never merge."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import DataError

GROUPS = np.arange(36) // 3
RNG = np.random.default_rng(0)
Z = RNG.normal(size=36)
DATA = {"z": Z, "y": Z + 3 * RNG.normal(size=12)[GROUPS] + 0.3 * RNG.normal(size=36)}
DAYS = pd.date_range("2024-01-01", periods=12)[GROUPS]
LONG = [2**60 + int(k) for k in GROUPS]

# Each entry holds the same ids in several types.
ALIKE = {
    "whole": [
        GROUPS,
        GROUPS.astype("float32"),
        GROUPS.astype(str),
        GROUPS.astype(bytes),
        pd.Categorical(GROUPS),
        [Decimal(f"{k}.00") for k in GROUPS],
        [str(k) if row % 2 else k for row, k in enumerate(GROUPS)],
    ],
    "padded": [[f"{k:03}" for k in GROUPS], GROUPS],
    "fraction": [1.1 + GROUPS, (1.1 + GROUPS).astype("float32"), [f"{k + 1}.1" for k in GROUPS]],
    "long": [LONG, pl.Series(LONG, dtype=pl.Int128), list(map(str, LONG))],
    "date": [DAYS, DAYS.date, DAYS.to_numpy("datetime64[D]"), DAYS.strftime("%Y-%m-%d")],
    "zoned": [DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")],
    "duration": [DAYS - DAYS[0], GROUPS.astype("timedelta64[D]")],
    "pair": [pd.MultiIndex.from_arrays([GROUPS // 2, k * (GROUPS % 2)]) for k in (1, 1.0)],
    "struct": [pl.DataFrame({"site": GROUPS // 2, "number": GROUPS % 2}).to_struct()],
    "uuid": [[kind(uuid.UUID(int=int(k))) for k in GROUPS] for kind in (lambda x: x, str)],
    "texts of one number": [["1." + "0" * k if k else "1" for k in GROUPS]],
}


def fit(ids):
    return model("y ~ z", DATA, subjects=ids).fit()


@pytest.fixture(scope="module")
def expected():
    results = fit(GROUPS)
    with_effects = results.predict(subjects=True)
    assert (with_effects - results.predict()).abs().min() > 0.01
    return with_effects


@pytest.mark.parametrize("forms", ALIKE.values(), ids=ALIKE)
def test_at_the_fit_at_predict_and_after_loading(expected, forms, tmp_path):
    for fitted in forms:
        results = fit(fitted)
        results.save(tmp_path / "model")
        for each in (results, fr.load(tmp_path / "model")):
            for new in forms:
                np.testing.assert_allclose(each.predict(DATA, subjects=new), expected)


def test_new_and_missing_ids_have_no_effect():
    results = fit([f"{k}.1" for k in GROUPS[:-3]] + ["None"] * 3)
    new = ["0.10", "0", None, np.nan] * 9
    np.testing.assert_allclose(results.predict(DATA, subjects=new), results.predict())


def test_a_missing_long_id_merges_no_others(expected):
    predicted = fit(LONG).predict(DATA, subjects=pl.Series([None, *LONG[1:]]))
    np.testing.assert_allclose(predicted[1:], expected[1:])


def test_the_estimator_keeps_long_ids_apart():
    x, ids = np.outer(Z, [1, 2, 4]), pd.array([None, *LONG[1:]], "Int64")
    results = fr.FunctionalRegressor().fit(x, DATA["y"], subjects=ids).results_
    assert len(results.model._sample.subject_labels) == 12


NAMES = [f"rat{k}" for k in GROUPS]


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["rat0 ", *NAMES[1:]], "look like one"),
        (["RAT0", *NAMES[1:]], "look like one"),
        ([" ", *NAMES[1:]], "blank in row 0"),
        (np.array(LONG, float), "last digits are lost"),
        (np.float32(2**25 + GROUPS), "last digits are lost"),
    ],
)
def test_doubtful_ids_are_refused_at_the_fit(ids, cause):
    with pytest.raises(DataError, match=cause):
        fit(ids)


@pytest.mark.parametrize(
    ("fitted", "new", "cause"),
    [
        (NAMES, [f"{name} " for name in NAMES], "looks like 'rat0'"),
        (["0" * (k + 1) + "7" for k in GROUPS], [7] * 36, "could be '07' or '007'"),
        (LONG, np.array(LONG, float), "last digits are lost"),
    ],
)
def test_doubtful_ids_are_refused_at_predict(fitted, new, cause):
    with pytest.raises(DataError, match=cause):
        fit(fitted).predict(DATA, subjects=new)


def test_categories_are_taken_as_spelt(expected):
    ids = pd.Categorical(["rat" + " " * k for k in GROUPS])
    np.testing.assert_allclose(fit(ids).predict(DATA, subjects=ids), expected)
