import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import model

import fdarobust as fr
from fdarobust.exceptions import NotAvailableError, OptionError


def covered(frame, y):
    return np.mean(
        (frame["obs_ci_lower"].to_numpy() <= y) & (y <= frame["obs_ci_upper"].to_numpy())
    )


def width(frame):
    return (frame["obs_ci_upper"] - frame["obs_ci_lower"]).to_numpy()


@pytest.mark.parametrize(
    ("family", "alpha"), [("poisson", 0), ("poisson", 0.4), ("negative_binomial", 0.4)]
)
def test_counts_are_covered_even_under_the_wrong_family(family, alpha):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.uniform(-1, 1, 3000), "days": rng.uniform(1, 3, 3000)})
    mean = data["days"] * np.exp(3 + 0.5 * data["z"])
    data["y"] = rng.poisson(mean * (rng.gamma(1 / alpha, alpha, 3000) if alpha else 1))
    results, new = model("y ~ z", data[:400], family=family, exposure="days").fit(), data[400:]
    frame = results.get_prediction(new).summary_frame(0.1)
    assert 0.88 < covered(frame, new["y"].to_numpy()) < 0.94
    np.testing.assert_allclose(
        results.predict(new, exposure=2 * new["days"]), 2 * frame["predicted"]
    )
    np.testing.assert_allclose(results.predict(new, which="linear"), np.log(frame["predicted"]))


@pytest.mark.parametrize("method", ["robust", "classical"])
def test_a_probability_has_the_interval_of_a_glm(method):
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    y = 1 * (z + rng.logistic(size=400) > 0)
    results = model("y ~ z", {"y": y, "z": z}, family="binomial").fit(method)
    glm = sm.GLM(y, sm.add_constant(z), sm.families.Binomial()).fit()
    ends = ["mean_ci_lower", "mean_ci_upper"]
    frame, linear = (results.get_prediction(which=k).summary_frame() for k in ("mean", "linear"))
    np.testing.assert_allclose(frame[ends], glm.get_prediction().summary_frame()[ends], atol=0.005)
    np.testing.assert_allclose(1 / (1 + np.exp(-linear[ends])), frame[ends])


def test_known_subjects_get_their_effects_and_narrower_intervals(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.tile(np.arange(100), 12), "z": rng.normal(size=1200)})
    data["y"] = data["z"] + 3 * rng.normal(size=100)[data["id"]] + rng.normal(size=1200)
    results, new = model("y ~ z + (1 | id)", data[:500]).fit(), data[500:]
    population, own = (
        results.get_prediction(new, subjects=known).summary_frame(0.1) for known in (False, True)
    )
    assert np.std(own["predicted"] - new["y"]) == pytest.approx(np.sqrt(1.2), rel=0.1)
    assert width(own).mean() < 0.45 * width(population).mean()
    assert 0.85 < covered(own, new["y"].to_numpy()) < 0.95
    pd.testing.assert_series_equal(
        results.predict(subjects=True), results.predict(data[:500], subjects="id")
    )

    results.save(tmp_path / "m")
    some = fr.load(tmp_path / "m").get_prediction(new[:3], subjects=[0, 777, np.nan])
    pd.testing.assert_frame_equal(some.summary_frame(0.1), pd.concat([own[:1], population[1:3]]))
    with pytest.raises(NotAvailableError, match="no subjects' effects"):
        results.model.fit("lad").predict(new, subjects=True)
    with pytest.raises(OptionError, match="for new rows"):
        results.predict(offset=np.ones(500))


def test_a_heavy_tail_counts_and_faults_do_not():
    rng = np.random.default_rng(0)
    z, errors = rng.normal(size=20_000), rng.standard_cauchy(20_000)
    results = model("y ~ z", {"y": (z + errors)[:2000], "z": z[:2000]}).fit()
    aside = results.outlier_report()["outlier"].mean()
    assert aside > 0.01
    frame = results.get_prediction({"z": z[2000:]}).summary_frame(0.1)
    # The rows kept alone would give 90% of their own share.
    assert covered(frame, (z + errors)[2000:]) > 0.9 * (1 - aside) + aside / 4

    y = z[:500] + rng.normal(size=500) + 12 * (np.arange(500) < 75)
    frame = model("y ~ z", {"y": y, "z": z[:500]}).fit().get_prediction().summary_frame(0.1)
    assert width(frame).mean() == pytest.approx(2 * 1.645, rel=0.1)
