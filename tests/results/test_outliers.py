import io

import numpy as np
import pytest
from helpers import model, spectra

import fdarobust as fr
from fdarobust.simulation import simulate


@pytest.fixture
def damaged():
    x, y = spectra(n=80)
    y[[3, 4]] += 40
    x.iloc[5, 5:15] += 3
    labels = [f"s{k}" for k in range(80)]
    return fr.FunctionalLinearModel(y.set_axis(labels), x.set_axis(labels))


@pytest.mark.parametrize("method", ["robust", "lad"])
def test_a_verdict_agrees_with_the_figures_beside_it(method):
    sample = simulate(200, 2, curves="rough", damage=["response", "peak"], share=0.05, errors="t7")
    results = model(sample.formula, sample.data).fit(method)
    report = results.outlier_report()
    verdict, missed = report["verdict"].astype(str), report["std_resid"].abs() > 3.5
    assert {"bad response", "bad curve" if method == "robust" else "unusual curve"} <= set(verdict)
    assert missed[verdict.str.endswith("response")].all()
    assert (report["outlyingness"][verdict.str.endswith("curve")] > 3).all()
    assert (verdict == "ordinary").equals(~missed & ~report["curve_flagged"])
    assert report["outlier"].equals(verdict.str.startswith("bad") & (method == "robust"))


def test_the_callers_word_is_recorded(damaged):
    results = damaged.fit(keep=["s3"], drop=["s10", "s11"])
    report = results.outlier_report().loc[["s3", "s4", "s10", "s12"]]
    assert list(report["ruling"]) == ["keep", "", "drop", ""]
    assert list(report["outlier"]) == [False, True, True, False]
    assert list(report["verdict"][:3]) == ["unusual response", "bad response", "dropped"]
    text = " ".join(str(results.summary()).split())
    assert "Rows in keep=: 1" in text
    assert "Rows in drop=: 2" in text


def test_plots_name_the_worst_rows(damaged):
    results = damaged.fit()
    curves, residuals = results.plot_outliers().axes
    assert curves.texts[0].get_text() == "s5"
    for axes in residuals, results.plot_diagnostics().axes[0]:
        assert {text.get_text() for text in axes.texts[:3]} == {"s3", "s4", "s5"}


def test_the_plot_shows_treated_curves_and_keeps_a_spike_of_a_fine_grid():
    x, y = spectra(np.linspace(1000, 1600, 3000))
    x.iloc[0, 1234] += 5
    results = fr.FunctionalLinearModel(y, fr.f(x, scatter="snv", n_basis=20)).fit()
    drawn = [
        path.vertices
        for each in results.plot_outliers().axes[0].collections
        for path in each.get_paths()
    ]
    assert max(map(len, drawn)) <= 600
    spike = (x.iloc[0, 1234] - x.iloc[0].mean()) / x.iloc[0].std(ddof=0)
    assert max(each[:, 1].max() for each in drawn) == pytest.approx(spike)


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_wrong_labels_are_reported_and_a_rare_class_is_not(share):
    rng = np.random.default_rng(0)
    z = rng.normal(size=600)
    latent = (5 if share == 0.5 else 0.5) * z + rng.logistic(size=600)
    y = latent > np.quantile(latent, 1 - share)
    flipped = np.argsort(z)[10:16] if share == 0.5 else []
    y[flipped] = True
    report = model("y ~ z", {"y": y, "z": z}, family="binomial").fit().outlier_report()
    doubted = report["verdict"].str.endswith("response")
    assert doubted[flipped].all()
    assert doubted.sum() <= len(flipped) + 0.05 * y.sum()
    assert (report["label_probability"][doubted] < 0.1).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_residuals_of_a_true_discrete_model_plot_as_normal(family):
    rng = np.random.default_rng(1)
    z = rng.normal(size=1000)
    y = rng.poisson(np.exp(z / 2)) if family == "poisson" else 1 * (z > rng.logistic(size=1000))
    figure = model("y ~ z", {"y": y, "z": z}, family=family).fit().plot_diagnostics()
    figure.savefig(io.BytesIO())
    normal, found = figure.axes[1].lines[0].get_data()
    assert np.abs(found - normal).mean() < 0.08
