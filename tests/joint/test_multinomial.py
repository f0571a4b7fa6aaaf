"""Several classes, against the true probabilities of normal classes."""

import numpy as np
import pandas as pd
import pytest
from helpers import model
from scipy import special
from sklearn import metrics

import fdarobust as fr
from fdarobust.exceptions import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")

NAMES = np.array(["barley", "oats", "rye", "wheat"])
MODES = np.cos(np.pi * np.arange(8)[:, None] * np.linspace(0, 1, 30))
MEANS = np.eye(8)[[1, 2, 3, 4]]
FORMULA = "grain ~ f(nir) + f(idle)"


def grains(n=200, seed=0, apart=2.0):
    rng = np.random.default_rng(seed)
    shares = np.array([0.4, 0.2, 0.2, 0.2])
    codes = rng.choice(4, n, p=shares)
    scores = apart * MEANS[codes] + rng.normal(size=(n, 8))
    truth = special.softmax(apart * scores @ MEANS.T + np.log(shares), axis=1)
    idle = rng.normal(size=(n, 8)) @ MODES
    return {"grain": NAMES[codes], "nir": scores @ MODES, "idle": idle, "truth": truth}


def fit(data, **options):
    return model(FORMULA, data, family="multinomial").fit(**options)


@pytest.fixture(scope="module")
def fitted():
    return fit(grains(400))


def test_the_probabilities_are_close_to_the_true_ones(fitted):
    new = grains(2000, 1)
    predicted = fitted.predict(new)
    assert list(predicted.columns) == list(NAMES)
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    assert np.abs(predicted - new["truth"]).to_numpy().mean() < 0.04
    confidence, right = predicted.max(axis=1), predicted.idxmax(axis=1) == new["grain"]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.04)


def test_the_curve_that_matters_is_selected_and_significant(fitted):
    assert fitted.selected == ["nir"]
    pvalues = fitted.term_tests()["pvalue"]
    assert pvalues["nir"] < 1e-6
    assert pvalues["idle"] > 0.02


def test_the_coefficients_give_the_log_odds(fitted):
    new, beta = grains(5, 1), fitted.coef_values("nir")
    integrals = np.trapezoid(new["nir"][:, :, None] * beta.to_numpy(), beta.index, axis=1)
    linear = fitted.predict(new, which="linear")
    np.testing.assert_allclose(linear, integrals + fitted.params["Intercept"].to_numpy())
    np.testing.assert_allclose(special.softmax(linear.to_numpy(), axis=1), fitted.predict(new))


def test_curves_that_say_nothing_give_the_shares_of_the_classes():
    samples = [grains(80, seed, apart=0) for seed in range(8)]
    empty = [(data, results) for data in samples if not (results := fit(data)).selected]
    assert len(empty) >= 7
    for data, results in empty:
        shares = pd.Series(data["grain"]).value_counts(normalize=True)[NAMES]
        np.testing.assert_allclose(results.fittedvalues, np.tile(shares, (80, 1)), atol=0.01)
        assert not results.outlier_report()["outlier"].any()


def test_wrong_labels_are_reported_with_the_right_ones():
    data, wrong = grains(apart=6), np.arange(0, 200, 8)
    right = data["grain"][wrong]
    data["grain"][wrong] = NAMES[(NAMES.searchsorted(right) + 1 + wrong // 8 % 3) % 4]
    results = fit(data)
    report = results.outlier_report()
    assert list(report.index[report["verdict"] == "bad response"]) == list(wrong)
    assert list(report["likeliest"][wrong]) == list(right)
    assert report["label_probability"][wrong].max() < 0.05
    assert results.validate(grains(500, 1, apart=6)).brier < 0.005


def test_a_blend_of_the_classes_or_a_strange_curve_is_not_trusted():
    results, new = fit(grains(apart=12)), grains(300, 1, apart=12)
    new["nir"][0] = 12 * MEANS[:2].mean(axis=0) @ MODES
    new["nir"][1, 5:9] += 80
    frame = results.get_prediction(new).summary_frame()
    assert frame["reason"][0] == "it is like none of the classes"
    assert not frame["trusted"][1]
    assert frame["trusted"][2:].mean() > 0.95
    assert (frame["predicted"][2:] == new["grain"][2:]).all()


def test_a_class_with_unusual_curves_is_not_set_aside():
    data = grains()
    data["nir"][data["grain"] == "rye", 10:15] += 40
    report = fit(data).outlier_report()
    assert report["outlier"][data["grain"] == "rye"].mean() < 0.1


def test_validation_agrees_with_scikit_learn(fitted):
    new = grains(150, 2)
    validation, predicted = fitted.validate(new), fitted.predict(new)
    expected = metrics.confusion_matrix(new["grain"], predicted.idxmax(axis=1))
    np.testing.assert_array_equal(validation.confusion_matrix, expected)
    assert validation.accuracy == pytest.approx(np.trace(expected) / 150)
    assert validation.log_loss == pytest.approx(metrics.log_loss(new["grain"], predicted))
    assert list(validation.frame["observed"]) == list(new["grain"])
    crossed = fitted.validate(cv=3)
    assert crossed.confusion_matrix.to_numpy().sum() == 400
    assert crossed.accuracy == pytest.approx(validation.accuracy, abs=0.1)
    assert "Confusion matrix" in str(crossed.summary())


def test_a_class_of_one_row_can_be_cross_validated():
    data = grains(60, apart=5)
    data["grain"][0] = "spelt"
    matrix = fit(data).validate().confusion_matrix
    assert matrix.loc["spelt"].sum() == 1
    assert matrix.loc["spelt", "spelt"] == 0


@pytest.mark.parametrize(("n", "apart"), [(50, 5), (120, 300)])
def test_small_or_tight_classes_are_not_taken_for_replicates(n, apart):
    results = model("grain ~ f(nir)", grains(n, apart=apart), family="multinomial").fit()
    validation = results.validate()
    assert (validation.frame["weight"] == 1).all()
    assert validation.accuracy > 0.95


def test_repeated_scans_count_as_one_sample():
    data = {name: values.repeat(3, axis=0) for name, values in grains(60).items()}
    data["nir"] += 0.01 * np.random.default_rng(0).normal(size=data["nir"].shape)
    validation = model("grain ~ f(nir)", data, family="multinomial").fit().validate()
    np.testing.assert_allclose(validation.frame["weight"], 1 / 3)
    assert validation.accuracy < 0.85


def test_the_names_of_the_classes_change_nothing(fitted):
    data = grains(400)
    ordered = pd.Categorical(data["grain"], [*NAMES[::-1], "unused"])
    predicted = fit(data | {"grain": ordered}).fittedvalues
    assert list(predicted.columns) == list(NAMES[::-1])
    np.testing.assert_allclose(predicted[NAMES], fitted.fittedvalues, atol=0.02)


def test_nonlinear_separates_rings():
    def rings(seed):
        data = grains(240, seed, apart=0)
        angle, radius = np.random.default_rng(seed).uniform(0, 7, 240), 1 + np.arange(240) % 3
        circle = np.column_stack([np.cos(angle), np.sin(angle)]) @ MODES[1:3]
        return data | {"nir": radius[:, None] * circle + 0.1 * data["nir"], "grain": radius}

    assert fit(rings(0)).validate(rings(1)).accuracy < 0.5
    assert fit(rings(0), nonlinear=True).validate(rings(1)).accuracy > 0.95


def test_a_saved_model_gives_the_same_answers(fitted, tmp_path):
    fitted.save(tmp_path / "m.fdr")
    loaded, new = fr.load(tmp_path / "m.fdr"), grains(20, 1)
    pd.testing.assert_frame_equal(loaded.predict(new), fitted.predict(new))
    frames = (each.get_prediction(new).summary_frame() for each in (loaded, fitted))
    pd.testing.assert_frame_equal(*frames)
    assert str(loaded.summary()) == str(fitted.summary())


def test_the_plots_show_each_class(fitted):
    lines = fitted.plot_coef().axes[0].lines[1:]
    np.testing.assert_allclose([line.get_ydata() for line in lines], fitted.coef_values("nir").T)
    assert sum(len(c.get_offsets()) for c in fitted.plot_outliers().axes[0].collections[:4]) == 400
    assert fitted.validate(grains(50, 1)).plot().axes[0].images[0].get_array().shape == (4, 4)


def test_the_classifier_takes_any_number_of_classes():
    data, new = grains(), grains(30, 1)
    classifier = fr.FunctionalClassifier().fit(data["nir"], data["grain"])
    expected = model("grain ~ f(nir)", data, family="multinomial").fit().predict(new)
    np.testing.assert_allclose(classifier.predict_proba(new["nir"]), expected)
    assert list(classifier.predict(new["nir"])) == list(expected.idxmax(axis=1))


def test_bad_labels_and_options_are_refused(fitted):
    data = grains(40)
    with pytest.raises(DataError, match="family='multinomial'"):
        model(FORMULA, data)
    with pytest.raises(DataError, match="one class"):
        fit(data | {"grain": ["rye"] * 40})
    with pytest.raises(DataError, match="too many to be classes"):
        fit(data | {"grain": np.arange(40)})
    with pytest.raises(DataError, match="row 0 has spelt"):
        fitted.validate(data | {"grain": ["spelt", *data["grain"][1:]]})
    with pytest.raises(OptionError, match="method='classical' does not go with family='multi"):
        fit(data, method="classical")
    with pytest.raises(OptionError, match="one column of labels"):
        fr.FunctionalLinearModel(pd.get_dummies(data["grain"]), data["nir"], family="multinomial")
