"""Files saved by each release, on several processors, give what they gave then."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest
from fixtures.cases import CASES, FIRST_CASES, LATER_CASES, SEVERAL_CASES, outputs, soften

import fdarobust as fr
from fdarobust.exceptions import FdaRobustWarning, ModelFileError
from fdarobust.storage import archive, schema
from fdarobust.storage.version1 import kernels, migration, recovery

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = sorted(FIXTURES.glob("v*/*.fdr"))
# Version 1's periodic modes can be recomputed only by the library that computed them.
BLAS = np.show_config(mode="dicts")["Build Dependencies"]["blas"].get("version", "")
SAME_LIBRARY = platform.machine() == "x86_64" and BLAS.startswith("0.3.31")
FUNCTIONS = {"soften": soften}


def assert_as_saved(results, file):
    expected = json.loads(file.with_suffix(".json").read_text())
    found = outputs(results, CASES[file.stem][1]())
    assert found.keys() == expected.keys()
    assert file.stem in SEVERAL_CASES or results.selected
    for name, table in expected.items():
        np.testing.assert_allclose(found[name], table, 0, 1e-8 * np.abs(table).max(), err_msg=name)


def altered(name, path, change):
    """A copy of a version 1 file. ``change`` gets the model's fields and the arrays."""
    with (FIXTURES / f"v1/{name}.fdr").open("rb") as file:
        header, arrays = archive.read(file)
    change(header["model"]["fields"], arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return path


def turned(turn):
    """As if the saving processor's modes had been ``modes @ turn``."""

    def change(model, arrays):
        (term,) = model["layout"]["fields"]["terms"]
        (coef,) = model["outcome"]["fields"]["coefficients"]["fields"]["blocks"]
        (root,) = model["uncertainty"]["fields"]["roots"]
        for each in (term["fields"]["centre"], coef, root):
            arrays[each["array"]] = turn.T @ arrays[each["array"]]
        arrays[root["array"]][:, len(turn) : -1] @= turn

    return change


def test_every_version_has_fixtures():
    expected = {("v1", name) for name in FIRST_CASES}
    expected |= {("v2", name) for name in FIRST_CASES | LATER_CASES}
    expected |= {(f"v{schema.VERSION}", name) for name in CASES}
    assert expected <= {(file.parent.name, file.stem) for file in FILES}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_file_opens_whole_and_saves_again(file, tmp_path):
    try:
        results = fr.load(file, FUNCTIONS)
    except ModelFileError as error:
        if "periodic" in CASES[file.stem][2] and not SAME_LIBRARY and "established" in str(error):
            pytest.skip("rightly refused under another linear algebra library")
        raise
    assert_as_saved(results, file)
    if file.stem not in SEVERAL_CASES:
        assert results.selected[0] in str(results.summary())
        assert results.selection_report()["selected"].sum() == len(results.selected)
        assert results.plot_coef().axes
        assert results.plot_path().axes
    results.save(tmp_path / "again.fdr")
    assert_as_saved(fr.load(tmp_path / "again.fdr", FUNCTIONS), file)


def test_signs_are_read_from_the_file_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "modes_elsewhere", lambda basis: [])
    data = CASES["default"][1]()
    expected = json.loads((FIXTURES / "v1/default.json").read_text())["prediction"]
    signs = np.r_[1, 1, -np.ones(3), np.ones(20), -np.ones(55)]
    results = fr.load(altered("default", tmp_path / "m", turned(np.diag(signs))))
    np.testing.assert_allclose(results.predict(data)[:12], np.array(expected)[:, 0], rtol=1e-9)


@pytest.mark.parametrize("angle", [0.3, np.pi / 2, np.pi])
def test_rotations_that_no_known_processor_gives_are_refused(tmp_path, angle):
    turn, (cos, sin) = np.eye(21), (np.cos(angle), np.sin(angle))
    turn[1:, 1:] = np.kron(np.eye(10), [[cos, -sin], [sin, cos]])
    with pytest.raises(ModelFileError, match="version 1.*could not be established.*save it again"):
        fr.load(altered("periodic", tmp_path / "m", turned(turn)))


def test_a_periodic_basis_too_small_to_be_sure_of_opens_only_on_request(monkeypatch):
    file = FIXTURES / "v1/quantile.fdr"  # It has 13 modes.
    monkeypatch.setattr(migration, "FEWEST_MODES", 14)
    with pytest.raises(ModelFileError, match="could not be established.*unverified=True"):
        fr.load(file)
    results = fr.load(file, unverified=True)
    if SAME_LIBRARY:
        assert_as_saved(results, file)


def test_modes_in_doubt_are_guessed_on_request(monkeypatch):
    monkeypatch.setattr(recovery, "recover_modes", lambda basis, evidence: None)
    file = FIXTURES / "v1/periodic.fdr"
    results = fr.load(file, unverified=True)
    assert results.selected == ["x"]
    if SAME_LIBRARY:
        assert_as_saved(results, file)


def test_subjects_of_version_2_are_found_in_any_type():
    results, data = fr.load(FIXTURES / "v2/regions.fdr"), CASES["regions"][1]()
    expected = results.predict(data, subjects=True)
    assert (expected != results.predict(data)).all()
    for ids in (1.0 * data["z"], data["z"].astype(str), (1.0 * data["z"]).astype(str)):
        np.testing.assert_array_equal(results.predict(data, subjects=ids), expected)


def test_a_kernel_that_cannot_run_is_passed_over(monkeypatch):
    monkeypatch.setattr(kernels, "_PROGRAM", "raise SystemExit(1)")
    assert kernels.modes_elsewhere.__wrapped__(kernels.Basis(9)) == []


def test_a_series_that_lost_its_labels_is_pointed_out(tmp_path):
    def as_list(model, arrays):
        constant = dict(model["layout"]["fields"]["scope"]["dict"])["gain"]["tuple"]
        constant[1] = arrays[constant[1]["array"]].tolist()

    with pytest.warns(FdaRobustWarning, match="'gain' without labels"):
        results = fr.load(altered("transform", tmp_path / "m", as_list), FUNCTIONS)
    assert_as_saved(results, FIXTURES / "v1/transform.fdr")


def test_a_damaged_old_file_is_refused(tmp_path):
    def shorten(model, arrays):
        name = model["layout"]["fields"]["carriers"]["array"]
        arrays[name] = arrays[name][:, 1:]

    for unverified in (False, True):
        with pytest.raises(ModelFileError, match="damaged"):
            fr.load(altered("interaction", tmp_path / "m", shorten), unverified=unverified)
