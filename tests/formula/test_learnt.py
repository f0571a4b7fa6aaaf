"""New rows are read and transformed by what the fit learnt."""

import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import quick

from fdarobust.exceptions import DataError
from fdarobust.formula import stateful

SPLINES = [
    "center(z)",
    "standardize(z, ddof=1)",
    "scale(z, False)",
    "standardize(np.column_stack([z, w]), rescale=False)",
    "bs(z, 6)",
    "bs(center(z), df=4, degree=2, include_intercept=True) * standardize(w)[:, None]",
    "bs(z, knots=[6, 3], lower_bound=-1, upper_bound=20)",
    "bs(z, df=3)",
    "cr(z, 5)",
    "cr(z, df=4, lower_bound=2, upper_bound=9, constraints='center')",
    "cr(z, knots=[5, 3, 5])",
    "cc(z, df=4, constraints='center')",
    "cc(z, 5)",
    "te(cr(z, 3), cc(w, 3), constraints='center')",
    "te(cr(z, 3), bs(w, 3))",
]


@pytest.mark.parametrize("code", SPLINES)
def test_stateful_transforms_agree_with_patsy(code):
    rng = np.random.default_rng(0)
    old = {"z": np.round(10 * rng.beta(2, 3, 50)), "w": rng.normal(size=50)}
    new = {name: (values[:3] + values[3:6]) / 2 for name, values in old.items()}
    fitted = patsy.dmatrix(f"0 + I({code})", old)
    values, learnt = stateful.run(code, old | {"np": np})
    np.testing.assert_allclose(np.reshape(values, fitted.shape), fitted, atol=1e-12)
    (expected,) = patsy.build_design_matrices([fitted.design_info], new)
    again, _ = stateful.run(code, new | {"np": np}, learnt)
    np.testing.assert_allclose(np.reshape(again, expected.shape), expected, atol=1e-12)


GRADES = pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)


@pytest.mark.parametrize(
    ("term", "levels", "alone"),
    [
        ("g", ["control", "sham", "5mg"], "5mg"),
        ("g", ["control", "sham", "5"], 5),
        ("g", ["control", "sham", "5"], 5.0),
        ("g", ["control", "sham", "007"], 7),
        ("I(g == '5mg')", ["control", "sham", "5mg"], "5mg"),
        ("C(g)", [1, 2, 3], 3.0),
        ("C(g)", [0.5, 1.5, 3.0], 3),
        ("C(g.astype(str))", [0.5, 1.5, 3.0], 3),
        ("I(~g)", [False, False, True], 1),
        ("g", pd.Categorical([1, 2, 3]), "3"),
        ("I(g > 'low')", GRADES, "high"),
        ("g.cat.codes", GRADES, "high"),
    ],
)
def test_one_row_is_read_as_at_the_fit(sample, term, levels, alone):
    g = pd.Series(levels).take(np.arange(60) % 3).reset_index(drop=True)
    results = quick(f"y ~ f(x1) + {term}", sample.data | {"g": g})
    predicted = results.predict({"x1": sample.curves["x1"][2:3], "g": [alone]})
    assert predicted.iloc[0] == pytest.approx(results.fittedvalues[2], abs=1e-10)


@pytest.mark.parametrize(
    ("levels", "alone", "message"),
    [
        ([1.0, 2.0, 4.0], "5mg", "text where numbers belong"),
        (["a", "b", "c"], "5mg", "level '5mg'"),
        (["a", "b", "5"], "05", "level '05'"),
        ([True, False, True], 2, "level 2"),
    ],
)
def test_one_row_unlike_the_fit_is_refused(sample, levels, alone, message):
    results = quick("y ~ f(x1) + g", sample.data | {"g": np.resize(levels, 60)})
    with pytest.raises(DataError, match=message):
        results.predict({"x1": sample.curves["x1"][:1], "g": [alone]})
