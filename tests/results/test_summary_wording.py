"""The summary reads well to a stranger."""

import re

import numpy as np
import pytest
from helpers import model

import fdarobust as fr


def text_of(results):
    return " ".join(str(results.summary()).split())


def test_the_kept_rows_come_first():
    sample = fr.simulation.simulate(100, 1, betas=1, damage="response", share=0.1)
    text = text_of(model(sample.formula, sample.data).fit())
    assert text.rindex("kept rows*") < text.index("all rows*")
    assert '"All rows" includes those set aside' in text


def test_a_nonlinear_part_counts_its_curves_freedom():
    results = model("fat ~ f(absorbance)", fr.datasets.load_tecator()[:100]).fit(nonlinear=True)
    text = text_of(results)
    assert re.search(r"absorbance yes [\d.]+ <0.001", text)
    shown = re.search(r"\(nonlinear part\) yes ([\d.]+) Edf includes its curves", text)[1]
    assert float(shown) == pytest.approx(results.df_model, abs=0.06)


def test_keeping_all_rows_is_not_put_down_to_the_fit():
    sample = fr.simulation.simulate(100, 1, betas=1, damage="peak", share=0.25)
    text = text_of(model(sample.formula, sample.data).fit(keep="all"))
    assert int(re.search(r"Flagged but kept: (\d+)", text)[1]) >= 15
    assert "Every row counts in full" in text
    assert "since the fit can predict them" not in text


def test_gaps_take_one_note():
    data = fr.simulation.simulate(60, 2, betas=1).data
    data = {name: np.array(values) for name, values in data.items()}
    data["x1"][:3, 10], data["x2"][:2, 20] = np.nan, np.nan
    text = text_of(model("y ~ f(x1) + f(x2)", data).fit())
    assert "Gaps were filled in 3 curves of x1, 2 of x2." in text


def test_scans_that_were_not_recognised_get_a_hint():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=40).repeat(3), "x": rng.normal(size=(120, 20))}
    assert "name the samples in replicates=" in text_of(model("y ~ f(x)", data).fit())
