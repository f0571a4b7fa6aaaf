import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import model
from statsmodels.iolib.summary import Summary

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError
from fdarobust.simulation import simulate

ODD = "<b>a_1$ & $\\frac"


@pytest.fixture(scope="module")
def results():
    sample = simulate(80, 3, curves="rough", damage=["response", "peak"], share=0.05, noise=1)
    curves = dict(zip([ODD, "_hidden", "very_long_name_" * 8], sample.curves.values(), strict=True))
    exog = pd.DataFrame({"50% " + ODD: np.arange(80) % 4 * 1e-9})
    return fr.FunctionalLinearModel(pd.Series(sample.y, name="y" + ODD * 3), curves, exog).fit()


def test_summary_text(results):
    summary = results.summary()
    text = str(summary)
    assert isinstance(summary, Summary)
    assert max(map(len, text.splitlines())) <= 80
    assert f"{results.scale:.4g}" in text
    assert "lam:" not in text  # the lasso only started this fit
    assert ["Rows", "set", "aside:", "8"] in [line.split()[:4] for line in text.splitlines()]
    assert "Optimistic" in text
    assert "P>|t|" in text


def test_names_stay_text(results):
    summary = results.summary()
    for page in (summary.as_html(), summary._repr_html_()):
        assert "<b>" not in page
        assert "&lt;b&gt;a_1$ &amp;" in page
    assert r"\textless{}b\textgreater{}a\_1\$ \& \$\textbackslash{}frac" in summary.as_latex()


@pytest.mark.parametrize(
    "plot", ["plot_coef", "plot_path", "plot_cv", "plot_outliers", "plot_diagnostics", "stability"]
)
def test_plots_render_with_labels_and_leave_settings_alone(results, plot):
    before = dict(matplotlib.rcParams)
    figure = (
        results.stability_selection(10).plot() if plot == "stability" else getattr(results, plot)()
    )
    figure.savefig(io.BytesIO(), format="png")
    assert figure.axes[0].get_xlabel()
    assert dict(matplotlib.rcParams) == before


def test_plot_coef_draws_the_function_and_its_band(results):
    axes = results.plot_coef().axes[0]
    np.testing.assert_allclose(
        axes.lines[-1].get_ydata(), results.coef_functions[ODD](np.linspace(0, 1, 50)).ravel()
    )
    assert (
        axes.collections[0].get_paths()[0].vertices[:, 1].max()
        == results.conf_band(ODD)["upper"].max()
    )


def test_entry_and_nearness():
    sample = simulate(100, 4, betas=2, curves="rough")
    built = model(sample.formula, sample.data)
    entries = built.fit("classical", lam=1.0, phi=1e-4).selection_report()["entry_lam"].dropna()
    assert len(entries) >= 3
    for name, lam in entries.items():
        assert name in built.fit("classical", lam=0.85 * lam, phi=1e-4).selected
        assert name not in built.fit("classical", lam=1.15 * lam, phi=1e-4).selected
    report = built.fit("classical", lam=2 * entries.max(), phi=1e-4).selection_report()
    assert report["nearness"].max() == pytest.approx(0.5, abs=0.01)
    assert set(report["dropped_at"]) == {"lasso"}


def test_a_pruned_curve_shows_its_evidence():
    sample = simulate(100, 4)
    report = model(sample.formula, sample.data).fit(lam=0.1, phi=1e-4).selection_report()
    assert list(report["dropped_at"]) == ["", "prune", "prune", "prune"]
    assert report["evidence"].iloc[0] > 50 > 7 > report["evidence"].iloc[1:].max()


def test_compare(sample):
    both, one = (
        model(sample.formula, sample.data).fit(),
        model("y ~ f(x1)", sample.data).fit("lad", lam=1, phi=0),
    )
    table = fr.compare({"both": both, "one": one})
    assert list(table.loc["fit", "method"]) == ["robust", "lad"]
    assert table.loc[("effect", "x1"), "one"] == pytest.approx(one.fittedvalues.std(ddof=0))
    assert table.loc[("effect", "x2"), "both"] == 0
    assert np.isnan(table.loc[("effect", "x2"), "one"])
    with pytest.raises(NotAvailableError, match="no search"):
        one.plot_cv()


def test_axis_labels_stay_inside_the_figure():
    results = fr.FunctionalLinearModel.from_formula(
        "fat ~ f(absorbance)", fr.datasets.load_tecator()
    ).fit()
    figure = results.plot_outliers()
    figure.draw_without_rendering()
    assert figure.axes[0].yaxis.label.get_window_extent().x0 >= 0
