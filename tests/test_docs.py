"""The manual's examples and the notebooks run."""

import os
import re
import runpy
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import fdarobust as fr

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]
pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_recipe_files():
    data = fr.datasets.load_tecator()[:80]
    samples = pd.DataFrame({"fat": data["fat"]}).rename_axis("id")
    spectra = data["absorbance"].iloc[:, ::4].rename_axis(index="id", columns="wavelength")
    samples.join(spectra.add_prefix("nir_")).to_csv("wide.csv", index=False)
    samples.to_csv("samples.csv")
    spectra.to_csv("nir.csv", index=False)
    spectra.stack().rename("absorbance").to_csv("long.csv")
    with pd.ExcelWriter("study.xlsx") as book:
        samples.to_excel(book, sheet_name="samples")
        spectra.to_excel(book, sheet_name="spectra")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page):
    if is_recipes := page.name == "recipes.md":
        write_recipe_files()
    names = {}
    for code in EXAMPLE.findall(page.read_text("utf-8")):
        exec(code, names)
        if is_recipes:
            pd.testing.assert_series_equal(
                names["model"].fit().params, names["results"].params, rtol=1e-5
            )
    assert (names.get("results") or names["model"].fit()).converged


def test_demo(capsys):
    runpy.run_path(str(ROOT / "docs/demo.py"))
    assert "Robust functional regression" in capsys.readouterr().out
    assert Path("output/tecator.png").stat().st_size > 10_000


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, monkeypatch):
    def figures(notebook):
        return sum(
            "image/png" in output.get("data", {})
            for cell in notebook.cells
            for output in cell.get("outputs", [])
        )

    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FDAROBUST_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = figures(notebook)
    assert figures(NotebookClient(notebook, timeout=600).execute()) == stored > 0
