"""The Cox, gamma and Tweedie families: in simulation, and beside their peers on real data.

python benchmarks/survival.py simulation [--runs 100]
python benchmarks/survival.py cox --data FOLDER      (a folder of data sets with time and event)
python benchmarks/survival.py tweedie --data FOLDER  (one data set)
"""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import has_r_package, run_r, start, study_parser
from joblib import Parallel, delayed
from real import data_sets
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit, KFold

import fdarobust as fr
from fdarobust.families.risk_sets import FollowUp, RiskSets
from fdarobust.inference.concordance import concordance

GRID = np.linspace(0, 1, 50)
WAVES = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(12), GRID)) / np.arange(1, 13)[:, None]
BETAS = np.sin(2 * np.pi * GRID), np.exp(-((GRID - 0.4) ** 2) / 0.03), GRID - 0.3
CURVES = [f"x{j}" for j in range(10)]
SPLITS = 20


def draw(family, rng, n):
    """Ten curves, of which three each add a standard deviation of 0.5 to the linear predictor."""
    data = {x: rng.normal(size=(n, 12)) @ WAVES + 0.05 * rng.normal(size=(n, 50)) for x in CURVES}
    parts = (data[x] @ b / np.linalg.norm(WAVES @ b) for x, b in zip(CURVES, BETAS, strict=False))
    data["truth"], data["z"] = 0.5 * sum(parts), rng.normal(size=n)
    mean = np.exp(data["truth"])
    if family == "cox":  # Weibull times, 40% of them censored
        failure, censoring = rng.weibull(1.5, n) / mean ** (1 / 1.5), rng.exponential(1.9, n)
        return data | {"y": np.minimum(failure, censoring), "event": failure <= censoring}
    if family == "gamma":
        return data | {"y": rng.gamma(2, mean / 2)}
    return data | {"y": rng.gamma(rng.poisson(np.sqrt(mean) / 0.75), 0.75 * np.sqrt(mean))}


def damage(data, rng, kind, among):
    """Give a tenth of the rows a bad curve, in one of the first few variables."""
    for row in rng.choice(len(data["y"]), len(data["y"]) // 10, replace=False):
        curve, first = data[CURVES[rng.integers(among)]][row], rng.integers(42)
        if kind == "peak":
            curve[first : first + 8] += rng.choice([-10, 10])
        else:
            curve[:] = curve + 8 if kind == "shift" else 6 * curve


def simulate_once(family, dirty, seed):
    rng = np.random.default_rng(seed)
    train, test = draw(family, rng, 400), draw(family, rng, 4000)
    if dirty:
        damage(train, rng, ("peak", "shift", "gain")[seed % 3], 3 if seed % 2 else 10)
    formula = "y ~ z + " + " + ".join(f"f({name})" for name in CURVES)
    roles = {"status": "event"} if family == "cox" else {}
    before = time.process_time()
    fit = fr.FunctionalLinearModel.from_formula(formula, train, family=family, **roles).fit()
    seconds = time.process_time() - before
    linear = fit.predict(test, which="linear").to_numpy()
    if family == "cox":
        slope = fit.validate(test).slope
    else:
        law = sm.families.Tweedie(var_power=2 if family == "gamma" else 1.5)
        slope = sm.GLM(test["y"], sm.add_constant(linear), law).fit().params[1]
    return {
        "exact set": fit.selected == CURVES[:3],
        "null curves rejected": np.mean(fit.curve_tests()["pvalue"][3:] < 0.05),
        "null scalar rejected": fit.pvalues["z"] < 0.05,
        "slope": slope,
        "slope in range": 0.85 < slope < 1.15,
        "error": np.std(linear - test["truth"]),
        "set aside": np.sum(fit.robust_weights == 0),
        "converged": fit.converged,
        "seconds": seconds,
    }


def simulation(arguments):
    seeds, table = range(arguments.seed, arguments.seed + arguments.runs), {}
    for family, dirty in product(arguments.families, (False, True)):
        runs = Parallel(arguments.jobs)(delayed(simulate_once)(family, dirty, k) for k in seeds)
        table[family, "10% bad curves" if dirty else "clean"] = pd.DataFrame(runs).mean()
    print(pd.DataFrame(table).T.round(3))


def make_splits(subjects, count):
    groups = np.arange(count) if subjects is None else subjects
    splitter = GroupShuffleSplit(SPLITS, test_size=0.25, random_state=0)
    return groups, list(splitter.split(groups, groups=groups))


def follow_up(scalars):
    count = len(scalars)
    rows = FollowUp(scalars["time"].to_numpy(float), np.zeros(count, int), np.ones(count))
    return rows, scalars["event"].to_numpy(float), np.ones(count)


def ridge_path(scalars, columns, is_penalised, strengths):
    """Cox coefficients at each strength of the ridge, by Newton's method from the last ones."""
    rows, coef, path = follow_up(scalars), np.zeros(columns.shape[1]), []
    for strength in strengths:
        ridge = np.where(is_penalised, strength, 1e-3)
        for _ in range(30):
            at = RiskSets(*rows, columns @ coef)
            hessian = at.information(columns) + np.diag(ridge)
            step = np.linalg.solve(hessian, at.score(columns) - ridge * coef)
            move = np.abs(columns @ step).max()
            coef = coef + step / max(move / 3, 1)
            if move < 1e-3:
                break
        path.append(coef)
    return path


def ridge_cox(scalars, curves, covariates, groups, train):
    """Tuned by the cross-validated partial likelihood. Covariates are not penalised."""
    values = np.hstack([(x - x[train].mean(0)) / np.sqrt(x[train].var(0).sum()) for x in curves])
    scores = values @ np.linalg.svd(values[train], full_matrices=False)[2][:40].T
    columns = np.hstack([covariates - covariates[train].mean(0), scores])
    is_penalised = np.arange(columns.shape[1]) >= covariates.shape[1]
    strengths, gains = np.geomspace(1e4, 1e-2, 13), np.zeros(13)
    for inner, _ in GroupKFold(5).split(train, groups=groups[train]):
        path = ridge_path(
            scalars.iloc[train[inner]], columns[train[inner]], is_penalised, strengths
        )
        for sign, rows in (1, train), (-1, train[inner]):
            own = follow_up(scalars.iloc[rows])
            gains += [sign * RiskSets(*own, columns[rows] @ coef).log_likelihood for coef in path]
    path = ridge_path(scalars.iloc[train], columns[train], is_penalised, strengths)
    return columns @ path[gains.argmax()]


def fill_linearly(curves):
    return {name: x.interpolate(axis=1, limit_direction="both") for name, x in curves.items()}


def cox_peers(scalars, curves, covariates, groups, splits, basis):
    """Each peer's risks for every row in each split, and pfr's seconds."""
    filled = [x.to_numpy() for x in fill_linearly(curves).values()]
    risks = {"ridge": [ridge_cox(scalars, filled, covariates, groups, rows) for rows, _ in splits]}
    if not has_r_package("refund"):
        return risks, np.nan
    given = {f"x{j}": x for j, x in enumerate(filled)} | {"outcome": scalars[["time", "event"]]}
    given["test"] = np.transpose([np.isin(np.arange(len(groups)), test) for _, test in splits])
    given["basis"] = [basis]
    given |= {"z": covariates} if covariates.size else {}
    found = run_r("pfr_cox.R", given).reshape(len(splits), -1)
    return risks | {"pfr": found[:, 1:]}, np.median(found[:, 0])


def our_cox(scalars, curves, covariates, train):
    part = {name: x.iloc[train] for name, x in curves.items()}
    times, events = (scalars[name].to_numpy()[train] for name in ("time", "event"))
    exog = covariates if covariates.size else None
    before = time.process_time()
    fit = fr.FunctionalLinearModel(
        times, part, None if exog is None else exog[train], family="cox", status=events
    ).fit()
    seconds = time.process_time() - before
    return fit.predict(curves, exog, which="linear").to_numpy(), seconds


def cox(arguments):
    table = {}
    for name, (_, curves, subjects) in data_sets(arguments.data).items():
        scalars = pd.read_csv(arguments.data / name / "scalars.csv")
        others = scalars.drop(columns=["time", "event", "subject"], errors="ignore")
        others = pd.get_dummies(others, drop_first=True).to_numpy(float)
        groups, splits = make_splits(subjects, len(scalars))
        for kind, covariates in ("with covariates", others), ("curves alone", others[:, :0]):
            risks, pfr_seconds = cox_peers(
                scalars, curves, covariates, groups, splits, arguments.basis
            )
            row, times = {}, {"pfr seconds": pfr_seconds}
            for label, given in ("ours", fill_linearly(curves)), ("ours, with gaps", curves):
                runs = [our_cox(scalars, given, covariates, train) for train, _ in splits]
                risks[label], seconds = zip(*runs, strict=True)
                times[f"{label}: seconds"] = np.median(seconds)
            for method, found in risks.items():
                scores = [
                    concordance(*follow_up(scalars.iloc[test]), risk[test].round(10))
                    for risk, (_, test) in zip(found, splits, strict=True)
                ]
                row[method] = np.mean(scores)
            table[name, kind] = row | times
    print(pd.DataFrame(table).T.round(3))


def deviance(y, predicted):
    return mean_tweedie_deviance(y, predicted.clip(1e-12, 1e12), power=1.5)


def tweedie_peer(x, y):
    search = GridSearchCV(
        TweedieRegressor(power=1.5, solver="newton-cholesky"),
        {"alpha": np.geomspace(1e-3, 1e3, 13)},
        scoring=lambda fit, x, y: -deviance(y, fit.predict(x)),
        cv=KFold(5, shuffle=True, random_state=0),
    )
    return search.fit(x, y)


def tweedie(arguments):
    y, curves, subjects = data_sets(arguments.data.parent)[arguments.data.name]
    x, runs = np.hstack(list(curves.values())), []
    for train, test in make_splits(subjects, len(y))[1]:
        part = {name: values.iloc[train] for name, values in curves.items()}
        fit = fr.FunctionalLinearModel(y[train], part, family="tweedie").fit()
        scaled = (x - x[train].mean(0)) / (x[train].std(0) + (x[train].std(0) == 0))
        predictions = {
            "ours": fit.predict(curves).to_numpy(),
            "TweedieRegressor": tweedie_peer(scaled[train], y[train]).predict(scaled),
            "the mean": np.full(len(y), y[train].mean()),
        }
        runs.append({k: deviance(y[test], x[test]) for k, x in predictions.items()})
    table = pd.DataFrame(runs)
    print(table.agg(["mean", "median", "max"]).round(4))
    print(f"Ours is under the peer in {(table['ours'] < table['TweedieRegressor']).sum()} splits.")


def main():
    parts = {part.__name__: part for part in (simulation, cox, tweedie)}
    parser = study_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--basis", type=int, default=10, help="pfr's functions a curve")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--families", nargs="+", default=["cox", "gamma", "tweedie"])
    arguments = parser.parse_args()
    start()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
