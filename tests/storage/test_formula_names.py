"""The constants and functions that a saved formula refers to."""

import datetime as dt
import math

import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import FIXED

import fdarobust as fr
from fdarobust.exceptions import FdaRobustWarning, ModelFileError
from fdarobust.storage import archive, constants

DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo", name="day")
CONSTANTS = [
    [1, 2.5, "a", None, (True, -np.inf), {3: "b", "$array": "a0"}, {1, 2}, range(1, 9, 2)],
    [dt.date(2024, 2, 29), dt.time(3, 4), pd.Timedelta(5, "ns"), pd.Period("2024Q2")],
    [pd.Timestamp("2024-01-01 00:00:00.000000001"), DAYS[2], pd.Interval(0, 2, "left")],
    [np.float32(0.1), np.datetime64("2024-05"), np.str_("a")],
    np.array([["a", 1], [None, (2, 3)]], dtype=object),
    np.arange(6, dtype=np.int8).reshape(2, 3),
    pd.Series([3.0, np.nan, 1.0], [1200.0, 1100.0, 1000.0], name="blank"),
    pd.Series([1, None, 3], DAYS, dtype="Int64"),
    pd.Series(["a", None, "c"], pd.MultiIndex.from_arrays([[1, 1, 2], [*"xyz"]], names=["n", 0])),
    pd.Series(pd.Categorical([*"aba"], [*"bca"], ordered=True), pd.interval_range(0, 3)),
    pd.Series(DAYS.tz_localize(None), pd.period_range("2024-01", periods=3, freq="M")),
    pd.DataFrame({"a": [1, 2], 5: ["x", "y"], "t": DAYS[:2]}, pd.to_timedelta([1, 2], "h")),
    pd.DataFrame(np.eye(2)),
    pd.CategoricalIndex([*"ab"], name="g"),
    pd.Index([(1, 2), "b"], dtype=object),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fdr"


@pytest.fixture
def data(sample):
    rows = np.arange(60)
    return {
        "y": sample.y,
        "x": pd.DataFrame(5 + np.abs(sample.curves["x1"]), columns=np.arange(1190.0, 990, -10)),
        "z": 1000 + np.sin(rows),
        "k": rows % 4,
        "g": np.resize(["low", "mid", "high"], 60),
        "day": pd.Series(pd.date_range("2024-01-01", periods=60, freq="5D")),
    }


def fit(formula, data, **names):
    space = patsy.EvalEnvironment([names])
    return fr.FunctionalLinearModel.from_formula(formula, data, eval_env=space).fit(**FIXED)


@pytest.mark.parametrize("value", CONSTANTS, ids=lambda value: type(value).__name__)
def test_constants_keep_their_labels_and_types(path, value):
    archive.write({"value": constants.encode(value)}, path)
    with path.open("rb") as file:
        again = constants.decode(archive.read(file)[0]["value"])
    assert type(again) is type(value)
    if isinstance(value, (pd.Series, pd.Index, pd.DataFrame)):
        pd.testing.assert_frame_equal(pd.DataFrame(again), pd.DataFrame(value), check_freq=False)
    else:
        assert repr(again) == repr(value)


@pytest.mark.parametrize("value", [np.ma.masked_equal([1, 2], 1), math, object(), [1j]])
def test_other_constants_are_refused(value):
    with pytest.raises(ModelFileError, match="cannot hold"):
        constants.encode(value)


def test_a_formula_with_labelled_constants_predicts_the_same(path, data):
    results = fit(
        "y ~ f(center(x - blank), deriv=1) + I(day > opened) + np.isin(g, chosen)",
        data,
        blank=data["x"].mean().sample(frac=1, random_state=0),
        opened=pd.Timestamp("2024-04-01"),
        chosen=pd.Index(["low"]),
    )
    results.save(path)
    assert results.selected
    pd.testing.assert_series_equal(fr.load(path).predict(data), results.predict(data))


@pytest.mark.parametrize("term", ["I(z - np.mean(z)) + f(x)", "f(x / np.max(x))"])
def test_a_model_that_cannot_predict_is_not_saved(path, data, term):
    with pytest.raises(ModelFileError, match="which rows come together"):
        fit(f"y ~ {term}", data).save(path)
    assert not path.exists()


def test_a_response_that_cannot_be_stored_does_not_stop_a_save(path, data):
    results = fit("y.clip(-1, 1) ~ f(x)", data)
    results.save(path)
    assert fr.load(path).predict(data).equals(results.predict(data))


def shifted_by(statistic):
    class Shift:
        def memorize_chunk(self, x):
            self.by = statistic(x)

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x - self.by

    return patsy.stateful_transform(Shift)


def strict_log(values):
    return np.array([math.log(value) for value in values])


DOSES = {"low": 1.0, "mid": 2.0, "high": 4.0}
FUNCTIONS = [
    ("own(z)", lambda z: z**2, lambda z: z**2.001),
    ("own(z)", lambda z: z.clip(upper=1000.5), lambda z: z.clip(upper=1000.6)),
    ("own(z)", strict_log, np.log10),
    ("bs(own(center(z)), 4)", lambda z: z**3, lambda z: z**5),
    ("own(z, k)", lambda z, k: z * k, lambda z, k: k * k),
    ("own(g)", lambda g: g.map(DOSES), lambda g: g.map(DOSES | {"high": 3.0})),
    (
        "own(k)",
        lambda k: k.map({0: 0, 1: 1, 2: 4, 3: 9}),
        lambda k: k.map({0: 0, 1: 1, 2: 4, 3: 8}),
    ),
    ("C(own(k))", lambda k: np.where(k > 1, "a", "b"), lambda k: np.where(k > 2, "a", "b")),
    ("own(day)", lambda day: day.dt.month, lambda day: day.dt.quarter),
    ("own(z)", shifted_by(np.median), shifted_by(np.min)),
    ("f(own(x))", lambda x: x.div(x[1100.0], axis=0), lambda x: x.div(x[1110.0], axis=0)),
    ("f(own(x, z))", lambda x, z: x * z[:, None], lambda x, z: x / z[:, None]),
    ("f(own(x))", lambda x: np.log(x), "not a function"),
]


@pytest.mark.parametrize(("term", "fitted", "other"), FUNCTIONS, ids=[f[0] for f in FUNCTIONS])
def test_a_function_must_be_the_fitted_one(path, data, term, fitted, other):
    results = fit(f"y ~ f(x) + {term}", data, own=fitted)
    results.save(path)
    assert fr.load(path, {"own": fitted}).predict(data).equals(results.predict(data))
    with pytest.raises(ModelFileError, match="function 'own'"):
        fr.load(path, {"own": other})


def test_a_function_may_be_rewritten_and_only_the_wrong_one_is_named(path, data):
    results = fit("y ~ f(x) + first(z) + second(k)", data, first=strict_log, second=lambda k: k * k)
    results.save(path)
    again = fr.load(path, {"first": np.log, "second": np.square})
    np.testing.assert_allclose(again.predict(data), results.predict(data), atol=1e-9)
    with pytest.raises(ModelFileError, match="function 'second' gives"):
        fr.load(path, {"first": np.log, "second": np.sqrt})


def test_a_function_that_cannot_be_probed_is_pointed_out(path, data):
    def own(ids):
        return np.array([float(each.split()[1]) for each in ids])

    fit("y ~ f(x) + own(id)", data | {"id": [f"row {k}" for k in range(60)]}, own=own).save(path)
    with pytest.warns(FdaRobustWarning, match="'own' fails on made-up rows"):
        fr.load(path, {"own": own})
