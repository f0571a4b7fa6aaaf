"""The time of each public call, at a usual size and with ten times the rows or the points.

python benchmarks/calls.py
"""

import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from common import draw, start, timed

import fdarobust as fr

SIZES = [(200, 200), (2000, 200), (200, 2000)]


def drawn(figure):
    figure.canvas.draw()
    plt.close(figure)


def times(n, n_points, file):
    sample = draw(n, 2, "rough", n_points=n_points, damage="response", share=0.05)
    y, curves = sample.y, sample.curves
    parts = [pd.DataFrame(x).add_prefix(f"{name}_") for name, x in curves.items()]
    table = pd.concat([pd.DataFrame({"y": y}), *parts], axis=1)
    row, flat = table.iloc[:1], table.to_numpy()[:, 1 : 1 + n_points]
    model = fr.FunctionalLinearModel.from_formula("y ~ f(x1) + f(x2)", table)
    fits = {
        "fit, formula": lambda: fr.FunctionalLinearModel.from_formula(
            "y ~ f(x1) + f(x2)", table
        ).fit(),
        "fit, arrays": lambda: fr.FunctionalLinearModel(y, curves).fit(),
        "fit, scikit-learn": lambda: fr.FunctionalRegressor().fit(flat, y),
        "fit, nonlinear": lambda: model.fit(nonlinear=True),
        "fit, lad": lambda: model.fit("lad"),
    }
    calls = {
        "summary": lambda r: str(r.summary()),
        "predict": lambda r: r.predict(table),
        "predict one row": lambda r: r.predict(row),
        "summary_frame": lambda r: r.get_prediction(table).summary_frame(),
        "outlier_report": lambda r: r.outlier_report(),
        "curve_tests": lambda r: r.curve_tests(),
        "conf_band": lambda r: r.conf_band("x1"),
        "region_effect": lambda r: r.region_effect("x1"),
        "importance": lambda r: r.importance("x1"),
        "linearity_test": lambda r: r.linearity_test(),
        "validate": lambda r: r.validate(),
        "plot_coef": lambda r: drawn(r.plot_coef()),
        "plot_outliers": lambda r: drawn(r.plot_outliers()),
        "save": lambda r: r.save(file),
        "load": lambda r: fr.load(file),
    }
    found = {name: timed(fit, budget=1)[0] for name, fit in fits.items()}
    for name, call in calls.items():
        # A fresh fit each time, since results keep what they have computed.
        found[name] = min(timed(lambda c=call, r=r: c(r), 1)[0] for r in (model.fit(), model.fit()))
    return found


def main():
    start()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        table = pd.DataFrame({size: times(*size, Path(folder) / "model") for size in SIZES})
    print("milliseconds, by rows and points\n", (1000 * table).round(1))


if __name__ == "__main__":
    main()
