"""What a file holds, what it must not hold, and what it means on another processor."""

import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fixtures.cases import tecator
from helpers import FIXED, model
from scipy.interpolate import BSpline

import fdarobust as fr
from fdarobust.exceptions import ModelFileError
from fdarobust.storage import archive, records, schema

FORMULA = "y ~ f(np.log(coarse), n_basis=8, scatter='msc') + f(x, n_basis=9, within=(900, 1000))"
FORMULA += " + g + cr(standardize(z), 3, constraints='center')"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fdr"


def contents(path):
    with path.open("rb") as file:
        return archive.read(file)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    results = model(FORMULA, tecator()).fit()
    results.save(file := tmp_path_factory.mktemp("saved") / "model.fdr")
    return results, file


def test_the_schema_uses_each_of_its_records_and_a_file_names_no_class(saved):
    types = " ".join(kind for fields in schema.SCHEMA.values() for kind in fields.values())
    assert {name.partition(":")[0] for name in schema.SCHEMA} - set(re.findall(r"\w+", types)) == {
        "model"
    }
    words = set(re.findall(r"\w+", contents(saved[1])[1]["header"].tobytes().decode()))
    assert not words & {kind.__name__ for kind in records.CLASSES.values()}


def test_the_coefficient_functions_can_be_read_without_the_package(saved):
    results, file = saved
    functions = contents(file)[0]["model"]["functions"]
    assert results.selected
    assert len(functions) == 2
    for each in functions:
        expected = results.coef_values(each["name"])
        spline = BSpline(each["knots"], each["coefficients"], each["degree"])
        np.testing.assert_allclose(spline(expected.index), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("where", "damage", "message"),
    [
        (("terms", 1, "centre"), lambda a: a[1:], r"terms\[1\].centre has n@T = 8"),
        (("terms", 0, "centre"), lambda a: a * np.nan, "centre is not finite"),
        (("terms", 0, "centre"), lambda a: a.astype(str), "centre is not of type"),
        (("terms", 0, "scale"), lambda _: np.inf, "scale is not of type number"),
        (("terms", 0, "basis", "size"), lambda _: 10**9, "size has 1000000000"),
        (("terms", 0, "basis", "degree"), lambda _: True, "degree is not of type integer"),
        (("terms",), lambda terms: terms[:1], "has T = 2|has T = 1"),
        (("terms", 0), lambda term: term | {"more": 1}, "more is unknown"),
        (("terms", 0, "modes"), lambda _: {}, "is missing"),
        (("layout", "carriers"), np.ravel, "carriers is not of type"),
        (("layout", "coding", "names"), lambda names: names[1:], "runs do not add up"),
        (("layout", "inputs", 0, "source"), lambda _: "other", "has no source"),
        (("curve_models",), lambda _: {}, "has S ="),
        (("curve_models", "x", "noise"), lambda a: a[1:], "noise has m@S"),
        (("functions", 0, "coefficients"), lambda a: a + 1, "do not match its modes"),
        (("layout", "response_expression", "code"), lambda _: "open('made')", "not allowed"),
    ],
)
def test_damage_is_found_on_loading(saved, path, where, damage, message):
    header = contents(saved[1])[0]
    holder = header["model"]
    for key in where[:-1]:
        holder = holder[key]
    holder[where[-1]] = damage(holder[where[-1]])
    archive.write(header, path)
    with pytest.raises(ModelFileError, match=message):
        fr.load(path)


def test_an_older_file_gets_the_value_that_the_schema_gives_a_new_field(saved, monkeypatch):
    document = contents(saved[1])[0]["model"]
    monkeypatch.setitem(schema.SCHEMA["options"], "added", "integer[_]")
    with pytest.raises(schema.SchemaError, match="added is missing"):
        schema.check(document)
    monkeypatch.setitem(schema.OLDER_VALUES, ("options", "added"), "[1, 2]")
    schema.fill_added_fields(document)
    schema.check(document)
    assert document["layout"]["inputs"][1]["options"]["added"].tolist() == [1, 2]


def numbers(value):
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return np.concatenate([[], *map(numbers, items)])
    return np.ravel(value) if np.asarray(value).dtype.kind == "f" else np.zeros(0)


def own(values):
    return np.tanh(values)


@pytest.mark.parametrize("settings", [{}, FIXED, {"quantile": 0.7}])
@pytest.mark.parametrize("n", [40, 41])
def test_no_training_row_is_in_the_file(path, settings, n):
    rng = np.random.default_rng(n)
    x, z = rng.normal(size=(n, 30)).cumsum(axis=1), rng.normal(size=n)
    y, x[3, 4:9] = x[:, 10] + z + rng.normal(size=n), np.nan
    names = pd.Index([f"patient{k}" for k in range(n)])
    data = {"y": pd.Series(y, names), "x": x, "z": z, "id": names.to_numpy(str)}
    formula = "y ~ f(own(x / 9), n_basis=8) + f(x, n_basis=8) + own(z) + z + I(id < 'patient2')"
    built = model(formula, data, weights=1 + rng.random(n))
    results = built.fit(**settings)
    results.save(path)
    header, arrays = contents(path)
    assert b"patient1" not in arrays["header"].tobytes()
    assert all(n not in array.shape for array in arrays.values() if array.ndim > 1)
    rows = np.column_stack([y, z, results.fittedvalues, results.resid, x, own(x / 9)])
    stored = numbers(header).astype(np.float32)
    # A median is some row's value, and single precision allows for rounding on the way.
    shown = np.isin(rows.astype(np.float32), stored)
    assert shown.sum(axis=0).max() <= 3
    assert shown.mean(axis=1).max() < 0.25


PROGRAM = """
import sys, numpy as np, fdarobust as fr
weather = fr.datasets.load_canadian_weather()
data = {"y": weather["log_precip"], "x": weather["temperature"].iloc[:, ::4], "z": np.arange(35.0)}
data["x"].iloc[0, 9:20] = np.nan
found = []
for k, sizes in enumerate(np.split(np.arange(7, 87), 4)):
    for options in ("", ", periodic=True"):
        curves = {f"x{size}": data["x"] * size for size in sizes}
        terms = "".join(f" + f(x{size}, n_basis={size}{options})" for size in sizes)
        name = f"{k}{len(options)}.fdr"
        if sys.argv[1] == "save":
            formula = "y ~ cr(z, 3, constraints='center')" + terms
            model = fr.FunctionalLinearModel.from_formula(formula, data | curves)
            # Every size must count, so dropped terms get coefficients too.
            results = model.fit(method="classical", lam=0.1, phi=1e-6)
            results.save(name)
            fit = fr.load(name)._fit
            for block in fit.outcome.coefficients.blocks:
                block += np.cos(np.arange(len(block))) / len(block)
            type(results)(fit).save(name)
        results = fr.load(name)
        assert len(results.selected) == len(sizes)
        found.append(results.get_prediction(data | curves).summary_frame(0.2).iloc[:, :3])
np.save(sys.argv[1], found)
"""


def test_another_processor_predicts_the_same_at_every_basis_size(tmp_path):
    for kernel, step in (("Haswell", "save"), ("Nehalem", "load")):
        environment = os.environ | {"OPENBLAS_CORETYPE": kernel}
        subprocess.run(
            [sys.executable, "-c", PROGRAM, step], cwd=tmp_path, env=environment, check=True
        )
    saved, loaded = np.load(tmp_path / "save.npy"), np.load(tmp_path / "load.npy")
    assert saved.std(axis=1).min() > 0.1
    np.testing.assert_allclose(loaded, saved, rtol=0, atol=1e-10)


def test_cosine_modes_need_no_matrix(path, sample):
    results = fr.FunctionalLinearModel.from_formula("y ~ f(x1)", sample.data).fit()
    results.save(path)
    assert contents(path)[0]["model"]["terms"][0]["modes"]["matrix"] is None
    assert fr.load(path).predict(sample.data).equals(results.predict(sample.data))


@pytest.mark.parametrize(
    ("formula", "roles", "settings"),
    [
        ("label ~ f(x)", {"family": "binomial"}, {}),
        ("count ~ f(x)", {"family": "negative_binomial", "exposure": "days"}, {}),
        ("y ~ f(x, smooth=0.2, deriv=1) + (1 | who)", {}, {}),
        ("y ~ f(x, regions=True)", {}, {}),
        ("bent ~ f(x)", {}, {"nonlinear": True}),
    ],
)
def test_every_kind_of_model_gives_the_same_after_loading(path, sample, formula, roles, settings):
    rows, score = np.arange(60), (sample.y - sample.y.mean()) / sample.y.std()
    data = {"x": sample.curves["x1"], "y": sample.y + np.sin(rows // 4), "who": rows // 4}
    data |= {"label": np.where(score + np.sin(rows) > 0, "yes", "no"), "days": 1 + rows % 3}
    data |= {"count": np.round(np.exp(1 + score) * data["days"]), "bent": score + score**2}
    results = model(formula, data, **roles).fit(**settings)
    results.save(path)
    loaded = fr.load(path)
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(
        *(each.get_prediction(data).summary_frame() for each in (loaded, results)), check_exact=True
    )
