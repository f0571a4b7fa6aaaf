import csv

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import model

import fdarobust as fr


def said(results):
    return " ".join(str(results.summary()).split())


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    z = rng.normal(size=120)
    return pd.DataFrame({"z": z, "y": z + rng.normal(size=120), "id": np.arange(120) // 4})


def test_without_curves_the_figures_are_those_of_leaving_one_out(table):
    results = model("y ~ z", table).fit()
    press = sm.OLS(table["y"], sm.add_constant(table["z"])).fit().get_influence().resid_press
    rmse = np.sqrt(np.mean(press**2))
    text = said(results)
    assert f"CV RMSE*: {rmse:.4g}" in text
    assert f"CV R-squared*: {1 - rmse**2 / table['y'].var(ddof=0):.4g}" in text
    assert f"{results.bse['z']:.4g} <0.001" in text
    assert not [word for word in ("urve", "lam", "Effect", "gap") if word in text]


def test_all_rows_stand_beside_kept_rows_and_before_the_tuning(sample):
    results = model(sample.formula, sample.data | {"y": sample.y + 600 * (np.arange(60) < 1)}).fit()
    text = said(results)
    everyone, kept = (float(text.split(f"RMSE, {k} rows*:")[1].split()[0]) for k in ("all", "kept"))
    assert everyone == pytest.approx(600 / np.sqrt(60), rel=0.01)
    assert kept < 1
    assert max(map(text.index, ("R-squared", "Curves kept"))) < text.index("Method:")


def test_it_says_how_the_data_were_read(table):
    table = table.assign(case=np.where(table["y"] > 0, "sick", "healthy"), w=1 + table["id"] % 2)
    assert "Event: sick" in said(model("case ~ z", table, family="binomial").fit())
    assert 'family="binomial"' in said(model("I(1 * (y > 0)) ~ z", table).fit())
    assert "binomial" not in said(model("y ~ z", table).fit())
    for reading in "frequency", "relative":
        built = model("y ~ z", table, weights="w", weight_type=reading)
        assert f"Weights: {reading}" in said(built.fit())
    assert "Subject variance" in said(model("y ~ z + (1 | id)", table).fit())
    assert "Dispersion" in said(model("id ~ z", table, family="negative_binomial").fit())


def test_it_speaks_of_curvature_only_where_there_is_some(sample):
    bent = model("fat ~ f(absorbance)", fr.datasets.load_tecator())
    straight = model(sample.formula, sample.data)
    assert "fit(nonlinear=True)" in said(bent.fit())
    assert "nonlinear, through absorbance" in said(bent.fit(nonlinear=True))
    assert "nonlinear" not in said(straight.fit())
    assert "so the fit is linear" in said(straight.fit(nonlinear=True))


def test_every_format_keeps_a_name_whole(table):
    name = '<i>a, "b"</i> ' + "and more " * 4 + "words"
    summary = fr.FunctionalLinearModel(table["y"], None, table["z"].rename(name)).fit().summary()
    scalars = summary.tables[1]
    for text in summary.as_csv(), scalars.as_csv():
        assert [len(row) for row in csv.reader(text.splitlines()) if name in row] == [6]
    assert "<i>" not in scalars.as_html() + scalars._repr_html_()
    assert "&lt;i&gt;" in scalars.as_html()
    assert summary.as_latex().count(r"\begin{tabular}") == len(summary.tables)
