"""The HTML page of ``report()``."""

from __future__ import annotations

import base64
import hashlib
import html
import io
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fdarobust.data.labels import show_axis
from fdarobust.design.mending import unmended
from fdarobust.fit.fit import Fit
from fdarobust.results.tables import number
from fdarobust.terms.inputs import CurveInput
from fdarobust.terms.pretreatment import polynomial_order

MOST_ROWS = 200
LIBRARIES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "matplotlib")
SCATTER = {
    "snv": "standard normal variate",
    "msc": "multiplicative scatter correction to the median training curve",
    "detrend": "standard normal variate, less a parabola",
}
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #111; background: #fff;
       max-width: 52em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; margin-bottom: 0.2em; }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #999; break-after: avoid; }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; }
th, td { padding: 0.15em 1.2em 0.15em 0; text-align: left; vertical-align: top;
         border-bottom: 1px solid #e4e4e4; overflow-wrap: break-word; }
p { margin: 0.4em 0; }
figure { margin: 1em 0; break-inside: avoid; }
img { max-width: 100%; }
"""


def write_report(
    results: Any, path: str | os.PathLike[str], data: Any, options: dict[str, Any]
) -> None:
    """``results`` is a `FunctionalLinearResults`, whose module imports this one."""
    fit: Fit = results._fit
    sections = {
        "Data": _data(fit),
        "Pre-treatment": _pretreatment(fit),
        "Model": _model(results),
        "Validation": _validation(results, data, options),
        "Rows set aside": _set_aside(results),
        "Repairs": _repairs(results, data, options),
        "Versions": _versions(),
    }
    title = html.escape(f"Calibration report: {fit.layout.response}")
    written = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        _paragraph(f"Written on {written}."),
    ]
    for heading, section in sections.items():
        parts = list(section)
        lines += [f"<h2>{heading}</h2>", *parts] if parts else []
    Path(path).write_text("\n".join([*lines, "</body>\n</html>\n"]), encoding="utf-8")


def _data(fit: Fit) -> Iterator[str]:
    layout, outcome = fit.layout, fit.outcome
    facts = {"Formula": layout.formula, "Rows fitted": str(outcome.nobs)}
    if outcome.n_dropped:
        facts["Rows dropped as incomplete"] = str(outcome.n_dropped)
    if fit.training is not None:
        y = fit.sample.observed
        low, middle, high = (number(x) for x in np.nanquantile(y, [0, 0.5, 1]))
        facts[f"Range of {layout.response}"] = f"{low} to {high}, with median {middle}"
    for name, source in layout.sources.items():
        first, last = map(_text, show_axis(source.grid[[0, -1]], source.axis))
        facts[f"Grid of {name}"] = f"{len(source.grid)} points from {first} to {last}"
    if fit.training is not None:
        facts["SHA-256 of the training data"] = _digest(fit)
    yield _facts(facts)


def _digest(fit: Fit) -> str:
    """It changes with any response, covariate, weight or measured point, or with their order."""
    sample, digest = fit.sample, hashlib.sha256()
    given = sample.predictors
    curves = [unmended((x, given.filled.get(name)))[0] for name, x in given.curves.items()]
    responses = [sample.y] if sample.follow_up is None else [sample.observed, sample.y]
    for values in (*responses, sample.weights, given.scalars, *given.arguments.values(), *curves):
        digest.update(np.ascontiguousarray(values, dtype="<f8").data)
    return digest.hexdigest()


def _pretreatment(fit: Fit) -> Iterator[str]:
    steps = {curve.name: "; then ".join(_steps(fit, curve)) for curve in fit.layout.inputs}
    if steps:
        yield _facts({name: text or "none" for name, text in steps.items()})


def _steps(fit: Fit, curve: CurveInput) -> Iterator[str]:
    options, source = curve.options, fit.layout.sources[curve.source]
    if options.rescale:
        yield "each curve's length mapped to [0, 1]"
    if options.within is not None:
        ends = (map(_text, show_axis(np.array(each), source.axis)) for each in options.within)
        yield "only " + ", ".join(" to ".join(each) for each in ends)
    if source.sparse:
        yield "smoothed from each curve's own points"
    elif fit.outcome.n_filled[source.name]:
        yield "gaps filled from the other curves"
    if options.repair:
        yield "damaged stretches found and filled"
    if curve.shift is not None:
        yield "the mean difference between the instruments taken off"
    if options.scatter is not None:
        yield SCATTER[options.scatter]
    if options.smooth is not None:
        degree = polynomial_order(options.deriv)
        derivative = f", derivative {options.deriv}" * bool(options.deriv)
        yield f"Savitzky-Golay filter of width {options.smooth:g}, degree {degree}{derivative}"
    elif options.deriv:
        yield f"derivative {options.deriv}"


def _model(results: Any) -> Iterator[str]:
    yield results.summary().as_html()
    if results.selected:
        yield _figure(results.plot_coef(), "The coefficient functions")


def _validation(results: Any, data: Any, options: dict[str, Any]) -> Iterator[str]:
    if data is None and not options and results._fit.training is None:
        yield _paragraph("None: the model has no training rows, and no test set was given.")
        return
    validation = results.validate(data, **options)
    yield validation.summary().as_html()
    yield _figure(validation.plot(), "Predictions against reference values")
    frame = validation.frame
    doubted = frame[frame["predicted"].notna() & ~frame["trusted"]]
    if len(doubted):
        yield _paragraph(f"Predictions that are not trusted: {len(doubted)}.")
        yield _table(doubted.filter(["observed", "predicted", "novelty", "reason"]))


def _set_aside(results: Any) -> Iterator[str]:
    fit: Fit = results._fit
    yield _paragraph(f"{fit.assessment.n_set_aside} of {fit.outcome.nobs} rows were set aside.")
    if fit.training is None:
        yield _paragraph("A loaded or adapted model does not hold their labels.")
        return
    verdicts = results.outlier_report()
    listed = verdicts[verdicts["outlier"] | verdicts["ruling"].isin(["keep", "drop"])]
    if len(listed):
        columns = ["verdict", "std_resid", "outlyingness", "predictor", "start", "end", "ruling"]
        yield _table(listed.filter(columns))
    yield _figure(results.plot_outliers(), "The curves, and residuals against outlyingness")


def _repairs(results: Any, data: Any, options: dict[str, Any]) -> Iterator[str]:
    fit: Fit = results._fit
    if not fit.layout.menders:
        return
    sets: dict[str, dict[str, Any]] = {} if fit.training is None else {"training": {}}
    if data is not None:
        roles: dict[str, Any] = {
            name: options[name] for name in ("exog", "offset", "exposure") if name in options
        }
        sets["test"] = {"data": data, **roles}
    for name, arguments in sets.items():
        table = results.repairs(**arguments)
        yield _paragraph(f"Stretches mended in the {name} set: {len(table)}.")
        if len(table):
            yield _table(table)
            yield _figure(results.plot_repairs(**arguments), f"Mended curves of the {name} set")


def _versions() -> Iterator[str]:
    own = {"fdarobust": sys.modules["fdarobust"].__version__, "Python": platform.python_version()}
    yield _facts(own | {name: version(name) for name in LIBRARIES})


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else number(value, 5)
    return "" if value is None or value is pd.NaT or value is pd.NA else str(value)


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _facts(facts: Mapping[str, str]) -> str:
    rows = (
        f"<tr><th>{html.escape(k)}</th><td>{html.escape(x)}</td></tr>" for k, x in facts.items()
    )
    return "\n".join(["<table>", *rows, "</table>"])


def _table(frame: pd.DataFrame) -> str:
    cells = frame.head(MOST_ROWS).astype(object).map(_text)
    cells = cells.loc[:, (cells != "").any()]
    cells.insert(0, "row", [str(label) for label in cells.index])
    table = cells.to_html(index=False, border=0, justify="left")
    rest = len(frame) - len(cells)
    return table + (_paragraph(f"{rest} more are not listed.") if rest else "")


def _figure(figure: Figure, description: str) -> str:
    """Embed the figure as an image, and close it."""
    image = io.BytesIO()
    try:
        figure.savefig(image, format="png", dpi=150)
    finally:
        plt.close(figure)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    width = round(90 * figure.get_figwidth())
    return f'<figure><img src="{source}" alt="{description}" width="{width}"></figure>'
