import re
import warnings

import numpy as np
import pytest
from helpers import model
from hypothesis import given
from hypothesis import strategies as st

import fdarobust as fr
from fdarobust.exceptions import FdaRobustError, FdaRobustWarning

SHAPES = {
    "plain": lambda v: v,
    "constant": lambda v: np.full_like(v, 0.1),
    "zero": np.zeros_like,
    "alike": lambda v: 0 * v + v[0],
    "mostly alike": lambda v: np.concatenate([v[:2], 0 * v[2:] + v[-1]]),
    "one apart": lambda v: np.concatenate([v[:1], 0 * v[1:]]),
    "binary": lambda v: 1.0 * (v > 0.5),
    "tied": np.round,
    "pairs": lambda v: v[np.arange(len(v)) // 2],
    "tiny": lambda v: v * 1e-120,
    "huge": lambda v: v * 1e120,
    "far": lambda v: v + 1e9,
    "wild row": lambda v: np.concatenate([v[:1] * 1e12, v[1:]]),
    "missing": lambda v: np.where(v > 1, np.nan, v),
}
SETTINGS = [
    {},
    {},
    {"method": "lad"},
    {"method": "classical"},
    {"method": "huber"},
    {"quantile": 0.9},
]
SETTINGS += [
    {"method": "lad", "criterion": "bic", "penalty": "mcp"},
    {"lam": 0, "phi": 0},
    {"penalty": "adaptive"},
]
shapes = st.sampled_from(["plain"] * 5 + list(SHAPES))


def check_refusal(message, n, kinds, terms, data):
    """Only these inputs may be refused, each for its own cause."""
    few_rows = n <= 6 or (n == 12 and "missing" in kinds)
    z = data["z"][~np.isnan(data["z"])]
    allowed = {
        "rows can be used|too many for|needs at least": few_rows,
        "column z is constant": "+ z" in terms
        and (few_rows or np.ptp(z) == 0 or "missing" in kinds),
        "rare": "rare" in terms and "missing" in kinds,
    }
    assert any(holds and re.search(cause, message) for cause, holds in allowed.items()), message


@given(
    n=st.sampled_from([3, 5, 6, 12, 40]),
    points=st.sampled_from([2, 3, 9]),
    kinds=st.tuples(shapes, shapes, shapes, shapes),
    terms=st.sampled_from(
        [
            "",
            "+ z",
            "+ C(rare)",
            "+ f(b)",
            "+ f(copy)",
            "+ f(b, select=False)",
            "+ f(a):C(rare)",
            "+ f(a, deriv=1)",
        ]
    ),
    exact=st.booleans(),
    by_subject=st.booleans(),
    settings=st.sampled_from(SETTINGS),
)
def test_finite_answer_or_clear_error(n, points, kinds, terms, exact, by_subject, settings):
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(2, n, points))
    raw = {
        "y": a.mean(axis=1) + (not exact) * rng.normal(size=n),
        "a": a,
        "b": b,
        "z": rng.normal(size=n),
    }
    data = {
        name: SHAPES[kind](values) for (name, values), kind in zip(raw.items(), kinds, strict=True)
    }
    data |= {"copy": data["a"], "rare": np.arange(n) == 1}
    with warnings.catch_warnings(action="ignore", category=FdaRobustWarning):
        try:
            built = model(
                f"y ~ f(a) {terms}", data, subjects=np.arange(n) // 2 if by_subject else None
            )
            results = built.fit(**settings)
        except FdaRobustError as error:
            check_refusal(str(error), n, kinds, terms, data)
            return
        bands = [results.conf_band(name) for name in results.selected]
        for values in (
            results.fittedvalues,
            results.conf_int(),
            results.scale,
            results.outlier_report()["std_resid"],
            *bands,
        ):
            assert np.isfinite(values).all(axis=None)
        assert "nan" not in str(results.summary())
        assert results.selection_report()["edf"].notna().all()
        frame = results.get_prediction(data).summary_frame(0.5).loc[results.resid.index]
        assert frame.notna().all(axis=None)


@pytest.mark.parametrize("method", ["robust", "lad", "classical", "huber"])
class TestRightAnswers:
    def test_constant_response(self, sample, method):
        results = fr.FunctionalLinearModel(np.full(60, 4.2), sample.curves).fit(method)
        assert results.selected == []
        np.testing.assert_allclose(results.fittedvalues, 4.2)

    def test_constant_curve(self, sample, method):
        curves = sample.curves | {"x2": np.tile(np.linspace(1e3, 2e3, 20), (60, 1))}
        assert fr.FunctionalLinearModel(sample.y, curves).fit(method).selected == ["x1"]

    def test_exact_relation(self, sample, method):
        results = fr.FunctionalLinearModel(sample.signal, sample.curves).fit(method)
        np.testing.assert_allclose(results.fittedvalues, sample.signal, atol=0.02)
        assert not results.outlier_report()["outlier"].any()

    def test_level_with_one_row(self, sample, method):
        rare = np.arange(60) == 7
        results = model(
            "y ~ f(x1) + rare", sample.data | {"y": sample.y + 100 * rare, "rare": rare}
        ).fit(method)
        assert results.params["rare[T.True]"] == pytest.approx(100, abs=3)

    def test_binary_response(self, sample, method):
        # Where most responses tie, a constant is about as good a median as any linear fit.
        y = sample.signal > np.quantile(sample.signal, 0.5 if method in ("lad", "huber") else 0.65)
        results = fr.FunctionalLinearModel(y, sample.curves).fit(method)
        assert np.mean((results.fittedvalues > 0.5) == y) > 0.85
        assert (results.robust_weights > 0).mean() > 0.9
