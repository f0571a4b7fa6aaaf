"""Fit the Tecator data, print the summary and save the coefficient plot."""

from pathlib import Path

import fdarobust as fr

data = fr.datasets.load_tecator()
results = fr.FunctionalLinearModel.from_formula("fat ~ f(absorbance)", data).fit()
print(results.summary())
path = Path("output/tecator.png")
path.parent.mkdir(exist_ok=True)
results.plot_coef().savefig(path)
print(f"\nThe plot is in {path}")
