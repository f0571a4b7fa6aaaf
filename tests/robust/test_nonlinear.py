import numpy as np
import pytest
import scenarios

import fdarobust as fr
from fdarobust.exceptions import ExtrapolationWarning, NotAvailableError, OptionError
from fdarobust.robust import search
from fdarobust.simulation import simulate

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")
GRID = np.linspace(0, 1, 50)


def draw(n, seed, bend=1.0, n_curves=4, curves="paper"):
    """x1 acts linearly, and the mean of x2 through its square."""
    sample = simulate(n, n_curves, curves=curves, noise=0.4, seed=[seed, n])
    level = sample.curves["x2"].mean(axis=1) / (0.1 if curves == "paper" else 0.06)
    signal = sample.signal / 7 + bend * level**2
    return sample.curves, signal + sample.y - sample.signal, signal


@pytest.fixture(scope="module")
def fitted():
    curves, y, _ = draw(200, 0)
    return fr.FunctionalLinearModel(y, curves).fit(nonlinear=True)


@pytest.mark.parametrize("kind", ["paper", "rough"])
@pytest.mark.parametrize("seed", range(3))
def test_a_square_is_found_and_idle_curves_are_not(seed, kind):
    (curves, y, _), (new, _, signal) = (draw(n, seed, curves=kind) for n in (200, 500))
    results = fr.FunctionalLinearModel(y, curves).fit(nonlinear=True)
    assert results.selected == ["x1", "x2"]
    assert "x2" in results.nonlinear_curves
    assert np.std(results.predict(new) - signal) < np.std(signal) / 3


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_truth_costs_nothing(seed):
    (curves, y, _), (new, new_y, _) = (draw(n, seed, bend=0) for n in (150, 500))
    model = fr.FunctionalLinearModel(y, curves)
    linear, asked = model.fit(), model.fit(nonlinear=True)
    assert asked.selected == ["x1"]
    assert np.std(asked.predict(new) - new_y) < 1.03 * np.std(linear.predict(new) - new_y)


def test_many_modest_lines_seldom_pass_for_a_bend():
    fits = [scenarios.many_modest_curves(seed).fit(nonlinear=True) for seed in range(4)]
    assert sum(bool(each.nonlinear_curves) for each in fits) <= 1


def test_a_few_wild_rows_do_not_bring_in_a_curve():
    added = 0
    for seed in range(20):
        rng, sample = (
            np.random.default_rng(seed),
            simulate(24, 3, curves="rough", n_points=20, seed=seed),
        )
        y = rng.lognormal(size=24)
        curves = {name: x * rng.lognormal(size=(24, 1)) for name, x in sample.curves.items()}
        model = fr.FunctionalLinearModel(y, curves)
        added += model.fit(nonlinear=True).selected != model.fit().selected
    assert added <= 1


def test_linearity_test_has_its_level_and_power():
    def linear_fit(seed, bend):
        curves, y, _ = draw(100, seed, bend, 2)
        return fr.FunctionalLinearModel(y, curves).fit()

    assert np.mean([linear_fit(seed, 0)._fit.linearity[0] <= 0.05 for seed in range(60)]) <= 0.12
    bent = linear_fit(0, 1.0)
    assert bent.linearity_test().pvalue < 0.01
    assert bent.linearity_test().error_ratio < 0.6
    assert "nonlinear=True" in str(bent.summary())


def test_tecator_is_far_from_linear():
    data = fr.datasets.load_tecator().drop_duplicates()
    train, test = data[data.index % 4 != 0], data[data.index % 4 == 0]
    model = fr.FunctionalLinearModel.from_formula("fat ~ f(absorbance)", train)
    errors = [
        (model.fit(nonlinear=each).predict(test) - test["fat"]).std() for each in (False, True)
    ]
    assert errors[1] < 0.4 * errors[0]


def test_the_linear_fits_curves_stay_for_the_fallback():
    data = fr.datasets.load_tecator().drop_duplicates()
    quarters = dict(zip("abcd", np.hsplit(data["absorbance"].to_numpy(), 4), strict=True))
    model = fr.FunctionalLinearModel(data["fat"].to_numpy(), quarters)
    assert {*model.fit().selected} <= {*model.fit(nonlinear=True).selected}


def test_sensitivity_is_the_mean_gradient_of_the_prediction(fitted):
    curves, direction = draw(200, 0)[0], 1e-7 * np.cos(2 * GRID)
    rows = (fitted.robust_weights > 0).to_numpy()
    for name in ("x1", "x2"):
        moved = fitted.predict(curves | {name: curves[name] + direction}) - fitted.predict(curves)
        expected = np.trapezoid(fitted.coef_values(name) * direction, GRID)
        assert moved[rows].mean() == pytest.approx(expected, rel=1e-3)
    assert "sensitivity" in fitted.coef_functions["x2"].dataset_name
    assert len(fitted.plot_sensitivity().axes) == len(fitted.nonlinear_curves)


def test_far_away_the_fit_is_linear_and_unsure(fitted):
    curves = {name: x[:1].repeat(4, axis=0) for name, x in draw(200, 0)[0].items()}
    curves["x2"] = curves["x2"] + np.array([[0], [3], [4], [5]])
    with pytest.warns(ExtrapolationWarning):
        frame = fitted.get_prediction(curves).summary_frame()
    predicted, width = frame["predicted"], frame["obs_ci_upper"] - frame["obs_ci_lower"]
    assert predicted[3] - predicted[2] == pytest.approx(predicted[2] - predicted[1])
    assert width[1] > 5 * width[0]


def test_bad_rows_weights_covariates_and_gaps():
    (curves, y, _), (new, _, signal) = (draw(n, 1, n_curves=2) for n in (200, 300))
    z = np.random.default_rng(5).normal(size=200)
    y = y + 2 * z + 30 * (np.arange(200) < 15)
    curves["x2"][15:25, 10:20] += 3
    curves["x2"][30:40, 5:9] = np.nan
    model = fr.FunctionalLinearModel(y, curves, z, weights=1 + np.arange(200) % 2)
    results = model.fit(nonlinear=True)
    assert (results.robust_weights[:15] == 0).all()
    assert results.params.iloc[1] == pytest.approx(2, abs=0.1)
    assert np.std(results.predict(new, np.zeros(300)) - signal) < 0.3


def test_many_rows_are_searched_on_a_part_of_them(monkeypatch):
    monkeypatch.setattr(search, "FIRST_ROWS", 150)
    (curves, y, _), (new, _, signal) = (draw(n, 2, n_curves=3) for n in (700, 300))
    results = fr.FunctionalLinearModel(y + 40 * (np.arange(700) % 10 == 0), curves).fit(
        nonlinear=True
    )
    assert list(np.flatnonzero(results.robust_weights == 0)) == list(range(0, 700, 10))
    assert np.std(results.predict(new) - signal) < 0.2


def test_a_saved_model_predicts_alike_and_holds_no_curve(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    loaded, curves = fr.load(tmp_path / "model"), draw(200, 0)[0]
    frames = [each.get_prediction(curves).summary_frame() for each in (fitted, loaded)]
    assert frames[0].equals(frames[1])
    kernel = loaded._fit.terms[-1]
    features = kernel.features(fitted._fit.estimate.problem.columns)
    to_rows = np.linalg.norm(kernel.landmarks[:, None] - features, axis=2).min(axis=1)
    between = np.sort(np.linalg.norm(features[:, None] - features, axis=2), axis=1)[:, 1]
    assert to_rows.min() > 0.02 * between.min()
    assert np.median(to_rows) > 0.3 * np.median(between)


@pytest.mark.parametrize(
    ("options", "cause"), [({"method": "lad"}, "method='lad'"), ({"quantile": 0.9}, "quantile=")]
)
def test_other_methods_are_refused_by_name(sample, options, cause):
    model = fr.FunctionalLinearModel(sample.y, sample.curves)
    with pytest.raises(OptionError, match=f"nonlinear=True does not go with {cause}"):
        model.fit(nonlinear=True, **options)
    with pytest.raises(NotAvailableError, match="default method"):
        model.fit(**options).linearity_test()
