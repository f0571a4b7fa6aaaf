"""Exported weights against ``predict``."""

import numpy as np
import pandas as pd
import pytest

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError

RNG = np.random.default_rng(0)
GRID = np.linspace(2400, 1000, 71)
CURVES = 50 + RNG.normal(size=(90, 71)).cumsum(axis=1)
DATA = {"x": pd.DataFrame(CURVES, columns=GRID), "age": RNG.normal(40, 9, 90), "g": ["a", "b"] * 45}
DATA["y"] = CURVES[:, 30] - CURVES[:, 50] + 0.1 * DATA["age"] + RNG.normal(size=90)


def fit(terms, response="y", family=None, **options):
    model = fr.FunctionalLinearModel.from_formula(f"{response} ~ {terms}", DATA, family=family)
    return model.fit(**options)


def by_hand(exported, curves):
    total = exported.intercept + exported.covariates.get("age", 0) * DATA["age"]
    for name, weights in exported.weights.items():
        names = {"x": curves, **exported.constants.get(name, {})}
        exec(exported.steps.get(name, ""), names)
        total = total + names["x"] @ weights.to_numpy()
    return total


@pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
@pytest.mark.parametrize(
    "terms",
    [
        "f(x) + age",
        "f(x, deriv=2)",
        "f(x, periodic=True, n_basis=12)",
        "f(x, smooth=150, deriv=1, within=[(1100, 1500), (1700, 2300)])",
        "f(x, select=False) + f(x, deriv=1, select=False)",
        "f(x, scatter='snv')",
        "f(x, scatter='msc', within=(1200, 2200), select=False) + age",
        "f(x, scatter='detrend', smooth=100, deriv=1)",
        "f(x, select=False) + f(x, scatter='snv', deriv=1, select=False)",
    ],
)
def test_weights_reproduce_predictions_also_after_adapt(terms):
    results = fit(terms)
    exported = results.export_weights()
    assert results.selected
    assert bool(exported.steps) == ("scatter" in terms)
    assert all(each.index.tolist() == GRID.tolist() for each in exported.weights.values())
    np.testing.assert_allclose(by_hand(exported, CURVES), results.predict(DATA), rtol=0, atol=1e-10)
    second = DATA | {"x": 1.05 * DATA["x"] + np.sin(GRID / 50)}
    adapted = results.adapt(second, paired=DATA)
    found = by_hand(adapted.export_weights(), second["x"].to_numpy())
    np.testing.assert_allclose(found, adapted.predict(second), rtol=0, atol=1e-10)


def test_a_loaded_classifier_gives_its_log_odds(tmp_path):
    fit("f(x) + age", "I(y > 4)", "binomial").save(tmp_path / "model.fdr")
    loaded = fr.load(tmp_path / "model.fdr")
    exported, expected = loaded.export_weights(), loaded.predict(DATA, which="linear")
    np.testing.assert_allclose(by_hand(exported, CURVES), expected, rtol=0, atol=1e-10)
    assert repr(exported).startswith("logit(prediction) = ")


def test_models_without_such_a_form_are_refused():
    with pytest.raises(NotAvailableError, match="depend on a covariate"):
        fit("f(x):C(g) + C(g)").export_weights()
    with pytest.raises(NotAvailableError, match="not linear"):
        fit("f(x)", "I((y - 4) ** 2)", nonlinear=True).export_weights()
    repaired = fit("f(x, repair=True)")
    with pytest.raises(NotAvailableError, match="without_repair=True"):
        repaired.export_weights()
    found = by_hand(repaired.export_weights(without_repair=True), CURVES)
    np.testing.assert_allclose(found, repaired.predict(DATA), rtol=0, atol=1e-10)
