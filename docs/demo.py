"""Damage some Tecator samples, fit them, print the summary and draw what the fit found."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fdarobust as fr

BLUE, RED, ORANGE, GREY = "#0072B2", "#D55E00", "#E69F00", "#999999"

data = fr.datasets.load_tecator()
train, test = data[data.index % 4 != 0], data[data.index % 4 == 0]
fat, spectra = train["fat"].copy(), train["absorbance"].copy()
rows = np.random.default_rng(0).choice(train.index, 16, replace=False)
fat.loc[rows[:8]] *= 10  # a slipped decimal point
for row, centre in zip(rows[8:], range(870, 1030, 20), strict=True):
    spectra.loc[row] += 2 * np.exp(-(((spectra.columns.astype(float) - centre) / 5) ** 2))

model = fr.FunctionalLinearModel(fat, {"absorbance": spectra})
results = model.fit(nonlinear=True)
print(results.summary())

figure, (found, where, tested) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
report = results.outlier_report()
for label, chosen, colour in (
    ("kept", ~report["outlier"], GREY),
    ("bad response", report["verdict"] == "bad response", ORANGE),
    ("bad curve", report["verdict"] == "bad curve", RED),
):
    lines = found.plot(spectra[chosen].T, color=colour, lw=0.3 if label == "kept" else 1)
    lines[0].set_label(f"{label} ({len(lines)})")
found.set(title="It finds the bad rows", xlabel="Wavelength (nm)", ylabel="Absorbance")
found.set_ylim(top=7.3)
found.legend(frameon=False, ncols=2, loc="upper left")

importance = results.importance("absorbance")
where.fill_between(importance.index, importance, color=BLUE, alpha=0.7, lw=0)
where.set(title="and the fat band,", xlabel="Wavelength (nm)", ylabel="Importance (mean 1)")

fits = ("least squares", model.fit("classical"), GREY), ("fdarobust", results, BLUE)
for label, fit, colour in fits:
    predicted = fit.predict(test)
    rmse = np.sqrt(np.mean((predicted - test["fat"]) ** 2))
    tested.plot(test["fat"], predicted, "o", ms=4, color=colour, label=f"{label}: RMSE {rmse:.1f}")
tested.axline((0, 0), slope=1, color="black", lw=0.8)
tested.set(title="and predicts new samples", xlabel="Measured fat (%)", ylabel="Predicted fat (%)")
tested.legend(frameon=False)

for axes in figure.axes:
    axes.spines[["top", "right"]].set_visible(False)
path = Path("output/tecator.png")
path.parent.mkdir(exist_ok=True)
figure.savefig(path, dpi=100)
print(f"\nThe figure is in {path}")
