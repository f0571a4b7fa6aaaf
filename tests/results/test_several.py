"""Several constituents, against a model for each."""

import numpy as np
import pandas as pd
import pytest
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")

FORMULA = "oil + protein ~ f(nir) + age"


def seeds(n=60, seed=0):
    rng = np.random.default_rng(seed)
    scores, noise = rng.normal(size=(n, 6)), 0.1 * rng.normal(size=(2, n))
    curves = scores @ np.cos(np.pi * np.arange(6)[:, None] * np.linspace(0, 1, 20))
    table = pd.DataFrame(curves, columns=[f"nir_{900 + 2 * k}" for k in range(20)])
    responses = {"oil": 5 + scores[:, 1] + noise[0], "protein": 30 - 2 * scores[:, 3] + noise[1]}
    table = table.assign(**responses, age=rng.normal(size=n))
    return table.set_axis([f"lot {k}" for k in range(n)])


@pytest.fixture(scope="module")
def data():
    table = seeds()
    table.loc["lot 0", "oil"], table.loc["lot 5", "protein"] = np.nan, 300
    return table


@pytest.fixture(scope="module")
def fitted(data):
    return model(FORMULA, data).fit()


@pytest.mark.parametrize("name", ["oil", "protein"])
def test_each_response_is_fitted_as_if_alone(data, fitted, name):
    alone, new = model(f"{name} ~ f(nir) + age", data).fit(), seeds(9, 1)
    assert str(fitted[name].summary()) == str(alone.summary())
    np.testing.assert_allclose(fitted.predict(new)[name], alone.predict(new))
    frame = fitted.get_prediction(new).summary_frame()[name]
    pd.testing.assert_frame_equal(frame, alone.get_prediction(new).summary_frame())
    assert fitted.validate(cv=3).rmse[name] == pytest.approx(alone.validate(cv=3).rmse)
    assert fitted.validate(new).bias[name] == pytest.approx(alone.validate(new).bias)


def test_a_bad_or_missing_value_costs_only_its_own_response(data, fitted):
    assert fitted.nobs.to_dict() == {"oil": 59, "protein": 60}
    assert fitted.robust_weights.loc["lot 5"].round().to_dict() == {"oil": 1, "protein": 0}
    assert fitted.outlier_report().loc[("protein", "lot 5"), "verdict"] == "bad response"
    assert fitted.fittedvalues.loc["lot 0"].isna().to_dict() == {"oil": True, "protein": False}
    assert list(fitted.fittedvalues.index) == list(data.index)


def test_rows_that_share_a_label_stay_apart(data):
    table = data.set_axis(np.arange(60) // 2)
    resid = model(FORMULA, table).fit().resid
    assert resid.shape == (60, 2)
    assert resid.isna().to_numpy().tolist() == table[["oil", "protein"]].isna().to_numpy().tolist()


def test_rulings_are_for_all_responses_or_for_one(data):
    built = model(FORMULA, data)
    weights = built.fit(drop=["lot 0", "lot 1"], keep={"protein": ["lot 5"]}).robust_weights
    assert weights.loc["lot 1"].tolist() == [0, 0]
    assert weights.loc[["lot 0", "lot 5"], "protein"].tolist() == [0, 1]
    with pytest.raises(OptionError, match="lot 99"):
        built.fit(drop=["lot 99"])
    with pytest.raises(OptionError, match="Did you mean 'oil'"):
        built.fit(drop={"oils": ["lot 1"]})


def test_the_dot_leaves_out_every_response(data, fitted):
    pd.testing.assert_frame_equal(model("oil + protein ~ .", data).fit().params, fitted.params)


def test_a_table_or_an_array_is_several_responses(data, fitted):
    curves, responses = {"nir": data.filter(like="nir")}, data[["oil", "protein"]]
    results = fr.FunctionalLinearModel(responses, curves, data[["age"]]).fit()
    pd.testing.assert_frame_equal(results.params, fitted.params)
    tested = results.validate(curves, exog=data[["age"]], endog=responses.to_numpy())
    pd.testing.assert_series_equal(tested.rmse, fitted.validate(data).rmse)
    assert list(fr.FunctionalLinearModel(responses.to_numpy(), curves).fit()) == ["y1", "y2"]
    with pytest.raises(DataError, match=r"fr\.f\(endog\)"):
        fr.FunctionalLinearModel(responses.to_numpy().T, curves)


def test_one_file_holds_them_all(fitted, tmp_path):
    fitted.save(tmp_path / "m.fdr")
    loaded, new = fr.load(tmp_path / "m.fdr"), seeds(9, 1)
    pd.testing.assert_frame_equal(loaded.predict(new), fitted.predict(new))
    assert str(loaded.summary()) == str(fitted.summary())


def test_one_summary_and_one_figure_show_them_all(fitted):
    text = str(fitted.summary())
    assert text.count("Optimistic") == 1
    assert "oil: 1 row was dropped" in text
    assert [axes.get_title() for axes in fitted.plot_coef().axes] == ["oil: nir", "protein: nir"]
    validation = fitted.validate(seeds(20, 1))
    assert [axes.get_xlabel() for axes in validation.plot().axes] == [
        "Measured oil",
        "Measured protein",
    ]
    assert "protein" in validation.summary().as_html()
    with pytest.raises(AttributeError, match=r"results\['oil'\]\.conf_band"):
        fitted.conf_band("nir")


def test_the_regressor_takes_several_outputs():
    table = seeds()
    x, y = table.filter(like="nir"), table[["oil", "protein"]]
    expected = model("oil + protein ~ f(nir)", table).fit().fittedvalues
    np.testing.assert_allclose(fr.FunctionalRegressor().fit(x, y).predict(x), expected)
    assert fr.FunctionalRegressor().fit(x, y[["oil"]]).predict(x).shape == (60, 1)


@pytest.mark.parametrize("is_paired", [True, False])
def test_all_responses_move_to_a_second_instrument(fitted, is_paired, tmp_path):
    first = seeds(40, 2)
    second, nir = first.copy(), first.filter(like="nir_").columns
    second[nir] += np.linspace(0, 3, 20) ** 2
    paired = first[:8] if is_paired else None
    fitted.adapt(second[:8], paired).save(tmp_path / "second.fdr")
    adapted = fr.load(tmp_path / "second.fdr")
    alone = fitted["protein"].adapt(second[:8], paired)
    np.testing.assert_allclose(adapted.predict(second)["protein"], alone.predict(second))
    assert (adapted.validate(second[8:]).rmse < 0.25).all()
    assert fitted.validate(second[8:]).rmse["oil"] > 1


def test_adapt_names_the_response_that_lacks_values(fitted):
    with pytest.raises(DataError, match=r"response 'protein'.*3 complete samples"):
        fitted.adapt(seeds(8, 2).assign(protein=[30, 31] + [np.nan] * 6))


def test_repairs_of_every_response():
    meat = fr.datasets.load_tecator()[:60]
    meat["lean"] = 100 - meat["fat"]
    results = model("fat + lean ~ f(absorbance, repair=True)", meat).fit()
    spiked = meat["absorbance"][:1].copy()
    spiked.iloc[0, 12] += 0.5
    assert results.repairs(spiked).index.tolist() == [("fat", 0), ("lean", 0)]


def test_each_page_of_the_summary_is_closed(fitted):
    pages = str(fitted.summary()).split("\n\n")[:-1]
    assert len(pages) == 3
    assert all(page.endswith("=" * 78) for page in pages)


@pytest.mark.parametrize("call", ["validate", "adapt", "plot_monitor"])
def test_a_flag_is_no_response(data, fitted, call):
    with pytest.raises(OptionError, match="endog= takes the responses"):
        getattr(fitted["oil"], call)(data, endog=False)
