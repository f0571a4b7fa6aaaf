import numpy as np
import pandas as pd
import pytest
from skfda import FDataGrid
from skfda.preprocessing.smoothing import BasisSmoother
from skfda.representation.basis import BSplineBasis
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fdarobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fdarobust.exceptions.ExtrapolationWarning")


@parametrize_with_checks(
    [fr.FunctionalRegressor(), fr.FunctionalRegressor("classical", lam=0.1, phi=0.0)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_matches_the_model(sample):
    z = np.arange(60.0) % 5
    regressor = fr.FunctionalRegressor(curves={"x1": 20, "x2": 20})
    X = np.column_stack([*sample.curves.values(), z])
    expected = fr.FunctionalLinearModel(sample.y, sample.curves, z).fit().fittedvalues
    np.testing.assert_allclose(regressor.fit(X, sample.y).predict(X), expected)
    assert regressor.results_.selected == ["x1"]


def test_labels_are_the_grid(sample):
    frame = pd.DataFrame(sample.curves["x1"], columns=[f"nm{k * k}" for k in range(20)])
    assert fr.FunctionalRegressor().fit(frame, sample.y).results_.coef_values("x").index[-1] == 361


def test_in_pipelines(sample):
    x = sample.curves["x1"]
    assert (
        cross_val_score(
            make_pipeline(StandardScaler(), fr.FunctionalRegressor()), x, sample.y, cv=3
        ).min()
        > 0.9
    )
    smoother = BasisSmoother(BSplineBasis((0, 50), n_basis=10), return_basis=True)
    search = GridSearchCV(
        make_pipeline(smoother, fr.FunctionalRegressor()),
        {"functionalregressor__deriv": [0, 2]},
        cv=3,
    )
    search.fit(FDataGrid(x, sample.grid), sample.y)
    assert search.best_params_ == {"functionalregressor__deriv": 0}
    assert search.best_score_ > 0.9
