import numpy as np
import pandas as pd
import patsy
import pytest
from helpers import assert_same_fit, model, quick
from hypothesis import given
from hypothesis import strategies as st

import fdarobust as fr
from fdarobust.exceptions import FdaRobustError, FormulaError, OptionError

RNG = np.random.default_rng(0)
DATA = {
    "y": RNG.normal(size=48),
    "a": RNG.normal(size=(48, 11)),
    "b": RNG.normal(size=(48, 17)),
    "z": RNG.uniform(1, 2, 48),
    "g": np.array(list("uvw") * 16, dtype=object),
    "h": np.repeat(["p", "q"], 24).astype(object),
}


@pytest.mark.parametrize(
    "terms",
    [
        "C(g) * z",
        "C(g):C(h)",
        "bs(z, df=4):C(h) + C(g, Treatment('v'))",
        "standardize(np.log(z)) + cr(z, df=3, constraints='center')",
    ],
)
def test_scalar_terms_are_patsys(terms):
    results = quick(f"y ~ f(a) + {terms}", DATA)
    design = patsy.dmatrix(terms, DATA, return_type="dataframe")
    assert list(results.params.index) == list(design.columns)
    grid = np.linspace(0, 1, 11)
    curve_part = np.trapezoid(DATA["a"] * results.coef_functions["a"](grid).ravel(), grid)
    np.testing.assert_allclose(
        design @ results.params + curve_part, results.fittedvalues, atol=1e-8
    )
    one = {name: values[5:6] for name, values in DATA.items() if name != "y"}
    assert results.predict(one).item() == pytest.approx(results.fittedvalues[5])


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_order_of_terms(method):
    data = DATA | {"y": DATA["y"] / 5 + DATA["a"].mean(axis=1) + DATA["b"].mean(axis=1)}
    fits = [model(formula, data).fit(method) for formula in ("y ~ f(a) + f(b)", "y ~ f(b) + f(a)")]
    assert_same_fit(*fits)
    assert fits[1].selected == ["b", "a"]


def test_callers_functions_and_constants():
    def halve(values):
        values /= 2
        return values

    size, before = 5, DATA["a"].copy()  # noqa: F841
    results = fr.FunctionalLinearModel.from_formula(
        "halve(y) ~ f(halve(a), n_basis=size) + halve(z)", DATA
    ).fit("lad", lam=1, phi=0)
    plain = model("y ~ f(a, n_basis=5) + z", DATA).fit("lad", lam=1, phi=0)
    np.testing.assert_allclose(2 * results.fittedvalues, plain.fittedvalues, atol=1e-6)
    np.testing.assert_array_equal(DATA["a"], before)


def test_names_that_shadow_f_and_c():
    f, C = 3, "text"  # noqa: F841
    renamed = DATA | {"f": DATA["z"], "C": DATA["h"], "my col": DATA["z"] ** 3}
    results = quick("y ~ f(a) + C(g) + f + C(C) + Q('my col')", renamed)
    assert_same_fit(results, quick("y ~ f(a) + C(g) + z + C(h) + I(z**3)", DATA))
    assert "C(C)[T.q]" in results.params


def test_main_effect_with_an_interaction_uses_contrasts():
    results = quick("y ~ f(a) * C(g)", DATA)
    assert list(results.coef_functions) == ["a", "a:C(g)[T.v]", "a:C(g)[T.w]"]
    np.testing.assert_allclose(results.predict(DATA), results.fittedvalues)


def test_hundreds_of_curves():
    curves = {f"c{k}": DATA["a"] for k in range(1200)}
    built = model("y ~ " + " + ".join(f"f({name})" for name in curves), DATA | curves)
    assert built.fit("lad", lam=1e6, phi=0).selected == []


@pytest.mark.parametrize("term", ["f(a) + I(z - z.mean())", "f(a - a.mean(0))"])
def test_a_term_that_depends_on_the_batch_cannot_predict(term):
    with pytest.raises(FormulaError, match="depends on which rows"):
        quick(f"y ~ {term}", DATA).predict(DATA)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ f(aa)", "no column 'aa'. Did you mean 'a'"),
        ("yy ~ f(a)", "no column 'yy'"),
        ("y ~ f(a) + age", "no column 'age'"),
        ("y ~ f(a, nbasis=5)", "no option 'nbasis'. Did you mean 'n_basis'"),
        ("y ~ f(a, n_basis=2)", "n_basis must be"),
        ("y ~ f(a, grid=[1, 2])", "11 points per curve, but grid= has 2"),
        ("y ~ f(a) + (z | g)", "no random slopes"),
        ("y ~ f(a) + (1 | g) + (1 | h)", "crossed groups"),
        ("y ~ f(a) + b", r"write f\(b\)"),
        ("y ~ f(a):f(b)", "only one curve"),
        ("y ~ f(a) - 1", "always has an intercept"),
        ("y ~ f(a) + f(a, n_basis=5)", "appears twice"),
        ("y ~ f(a) + z + I(2 * z)", r"I\(2 \* z\) is collinear"),
        ("y ~ f(a) + np.log(z - 5)", "np.log.* is nan in row 0"),
        ("y ~ f(a) + C(z)", "48 levels"),
        ("y ~ f(a", "unbalanced"),
    ],
)
def test_errors_name_the_cause(formula, cause):
    with pytest.raises(FdaRobustError, match=cause):
        model(formula, DATA)


def test_misspelt_missing():
    with pytest.raises(OptionError, match="Did you mean 'raise'"):
        model("y ~ f(a)", DATA, missing="rase")


CURVE_TERMS = dict.fromkeys(["f(a)", "f(b)", "f(a, deriv=1)", "f(np.exp(b))"])
SCALAR_TERMS = {"z": 1, "g": 2, "h": 1, "np.log(z)": 1}
PIECES = [
    *"+-*:/(),.~01'\"[]{}#\\\n =",
    "**",
    "f(",
    "f(a)",
    "f(b, ",
    "C(",
    "Q(",
    "I(",
    "np.",
    "np.log(",
    "center(",
    "bs(",
]
PIECES += [
    *DATA,
    "deriv=",
    "n_basis=",
    "grid=",
    "periodic=",
    "None",
    "True",
    "é",
    "lambda",
    "2",
    " + ",
]


@given(
    st.sampled_from(["", "y ~ ", "y ~ f(a) + "]),
    st.lists(st.sampled_from(PIECES), max_size=7),
    st.sampled_from(["", ")", " ~ f(a)"]),
)
def test_any_formula_fits_or_is_explained(head, pieces, tail):
    formula = head + "".join(pieces) + tail
    try:
        built = model(formula, DATA)
    except FdaRobustError:
        assert not is_plainly_valid(formula)
        return
    assert pd.notna(built.fit("classical", lam=1, phi=1e-4).fittedvalues).all()


def is_plainly_valid(formula):
    """A sum of known terms, of which no two scalar ones can span the same columns."""
    left, _, right = formula.partition("~")
    terms = {term.strip() for term in right.split("+")}
    return left.strip() == "y" and terms <= {*CURVE_TERMS, *SCALAR_TERMS, "1"}


@given(
    st.lists(st.sampled_from([*CURVE_TERMS, *SCALAR_TERMS, "1"]), min_size=1, max_size=6),
    st.sampled_from(["+", " + ", "\n  + "]),
)
def test_no_sum_of_known_terms_is_refused(terms, plus):
    layout = model("y ~ " + plus.join(terms), DATA)._layout
    assert len(layout.inputs) == len(CURVE_TERMS.keys() & terms)
    assert len(layout.coding.names) == 1 + sum(SCALAR_TERMS.get(term, 0) for term in set(terms))
