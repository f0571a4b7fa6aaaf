import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import quick

import fdarobust as fr
from fdarobust.exceptions import ModelFileError, NotAvailableError
from fdarobust.fit.fit import PARTS
from fdarobust.storage import records, schema

FORMULA = "fat ~ f(absorbance, n_basis=12) + f(absorbance, deriv=1, n_basis=8):C(g)"
FORMULA += " + bs(z, df=3) + center(np.log(z))"


def tecator():
    data = fr.datasets.load_tecator()
    curves = data["absorbance"].iloc[:, ::4].copy()
    curves.iloc[2, 5:8] = np.nan
    rows = np.arange(215)
    return {
        "fat": data["fat"],
        "absorbance": curves,
        "z": 1 + rows % 13,
        "g": np.array(["a", "b"])[rows % 2],
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fdr"


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    arrays["header"] = np.frombuffer(change(arrays["header"].tobytes().decode()).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize("settings", [{}, {"method": "huber"}, {"quantile": 0.8}])
def test_round_trip(path, settings):
    data = tecator()
    results = fr.FunctionalLinearModel.from_formula(FORMULA, data).fit(**settings)
    results.save(path)
    fr.load(path).save(path)
    for again in (fr.load(path), pickle.loads(pickle.dumps(results))):
        assert str(again.summary()) == str(results.summary())
        for output in (
            lambda r: r.get_prediction(data).summary_frame(),
            lambda r: r.conf_band(r.selected[0], simultaneous=True),
            lambda r: r.selection_report(),
            lambda r: r.cv_results,
        ):
            pd.testing.assert_frame_equal(output(again), output(results), check_exact=True)
    with pytest.raises(NotAvailableError, match="loaded model"):
        fr.load(path).outlier_report()


def test_new_process(path, sample):
    results = fr.FunctionalLinearModel(sample.y, sample.curves["x1"]).fit()
    results.save(path)
    code = f"import fdarobust as fr; model = fr.load({str(path)!r}); "
    code += f"print(model.predict({sample.curves['x1'][:3].tolist()}).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code])
    assert json.loads(printed) == results.predict(sample.curves["x1"][:3]).tolist()


def test_the_first_fixture_still_opens():
    fixtures = Path(__file__).parents[1] / "fixtures"
    found = fr.load(fixtures / "model_v1.fdr").get_prediction(tecator()).summary_frame()[:5]
    expected = pd.read_csv(fixtures / "model_v1.csv")
    np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-9)


def test_the_schema_has_every_attribute():
    assert set(schema.SCHEMA["model"]) == {"layout", "terms", "outcome", "functions", *PARTS}
    classes = [(record, None, kind) for record, kind in records.CLASSES.items()]
    for record, variants in records.VARIANTS.items():
        classes += [(record, variant, kind) for variant, kind in variants.items()]
    for record, variant, kind in classes:
        saved = {*schema.record_fields(record, variant), *records.ELSEWHERE.get(kind, ())}
        if dataclasses.is_dataclass(kind) and "state" not in saved:
            assert {field.name for field in dataclasses.fields(kind)} <= saved, record


def cube(values):
    return values**3


def test_own_functions_must_be_passed(path, sample):
    power = 2  # noqa: F841
    data = sample.data | {"z": np.arange(60.0)}
    results = quick("y ~ f(x1) + cube(z) + I(z**power)", data)
    results.save(path)
    with pytest.raises(ModelFileError, match="your function 'cube'"):
        fr.load(path)
    assert fr.load(path, functions={"cube": cube}).predict(data).equals(results.predict(data))


def test_a_formula_that_could_not_load_is_not_saved(path, sample):
    with pytest.raises(ModelFileError, match=r"\.astype"):
        quick("y ~ f(x1) + z.astype(float)", sample.data | {"z": np.arange(60)}).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "np.save('made', _7a)",
        "_7a.to_csv('made')",
        "(lambda: 1)()",
        "np.log.__class__",
        "Q('open')",
    ],
)
def test_code_in_a_file_is_refused(path, sample, code):
    quick("y ~ f(x1) + np.log(z)", sample.data | {"z": np.arange(1, 61)}).save(path)
    rewrite(path, lambda header: header.replace("np.log(_7a)", code))
    with pytest.raises(ModelFileError, match="not allowed"):
        fr.load(path)


def test_bad_files(path, sample):
    quick("y ~ f(x1)", sample.data).save(path)
    rewrite(path, lambda header: header.replace(f'"version": {schema.VERSION}', '"version": 99'))
    with pytest.raises(ModelFileError, match="version 99.*Upgrade"):
        fr.load(path)
    for content in (path.read_bytes()[:2000], b"", pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="truncated"):
            fr.load(path)


def test_a_failed_save_keeps_the_old_file(path, sample, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        quick("y ~ f(x1)", sample.data).save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_models_pickle():
    built = fr.FunctionalLinearModel.from_formula(FORMULA, tecator())
    assert (
        pickle.loads(pickle.dumps(built))
        .fit(lam=1, phi=0)
        .params.equals(built.fit(lam=1, phi=0).params)
    )
