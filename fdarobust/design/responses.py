"""A curve as the response: its grid, and any curves' observed values on that grid."""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.data.completion import learn_from_gaps
from fdarobust.data.curves import Curves, OwnTimes
from fdarobust.data.grids import as_traces
from fdarobust.design.learn_source import learn_source
from fdarobust.design.options import ModelOptions
from fdarobust.design.source import Source
from fdarobust.exceptions import DataError, OptionError
from fdarobust.formula.parsing import Formula
from fdarobust.terms.options import TermOptions

# What f() may say of a response. Its other options are about a coefficient function.
RESPONSE_OPTIONS = ("grid", "within", "rescale", "extend")
# Curves that share few of their times need this many points each, to be joined by lines.
FEWEST_OWN_POINTS = 15


def refuse_joint_pairings(formula: Formula, options: ModelOptions) -> None:
    """Refuse what a curve response, or one of several classes, cannot be fitted with."""
    curve, family = formula.response_options, options.family
    if curve is None and not family.has_many_classes:
        return
    kind = "a curve as the response" if curve is not None else f"family={family.name!r}"
    if curve is not None:
        if family.has_many_classes or not family.has_additive_errors:
            raise OptionError(
                f"family={family.name!r} does not go with a curve as the response. Leave it out, "
                "and transform the curves if need be, as in f(np.log1p(y))."
            )
        for name in (field.name for field in fields(TermOptions)):
            if name not in RESPONSE_OPTIONS and getattr(curve, name) != getattr(TermOptions, name):
                raise OptionError(
                    f"{name}= is for a predictor. The response's f() takes only "
                    f"{', '.join(RESPONSE_OPTIONS)}."
                )
    asked = [
        f"{role}=" for role in options.roles if role not in ("weights", "subjects", "replicates")
    ]
    if any(factor.options.regions for factor, _ in formula.curve_terms):
        asked.append("regions=True")
    for option in asked:
        raise OptionError(f"{option} does not go with {kind}. Leave it out.")


def learn_response_curves(source: Source, curves: Curves, extend: bool) -> tuple[Source, Floats]:
    """Return the response's source, and its curves on the grid with NaN in their gaps."""
    source, (values, filling) = learn_source(source, curves, extend)
    if source.sparse:
        traces = (filling and filling.traces) or []
        usual = np.median([len(trace.times) for trace in traces])
        if usual < FEWEST_OWN_POINTS:
            raise DataError(
                f"The curves of the response {source.name!r} share few of their times, and have "
                f"only about {usual:g} points each. Give each point a row, and fit a numeric "
                "response with s(time) and (1 | subject)."
            )
        return replace(source, model=None), observed_values(source, OwnTimes(traces))
    if filling is not None:
        values[filling.rows] = np.where(filling.points, np.nan, values[filling.rows])
    return source, values


def observed_values(source: Source, curves: Curves) -> Floats:
    """Put cropped curves on the response's grid, with NaN where they were not observed."""
    if not isinstance(curves, OwnTimes):
        if not source.sparse:
            return source.columns.resample(curves, source.name)
        curves = as_traces(curves, source.axis)
    values = np.full((len(curves), len(source.grid)), np.nan)
    for row, trace in zip(values, curves.traces, strict=True):
        if source.sparse:
            row[:] = np.interp(source.grid, trace.times, trace.values, np.nan, np.nan)
        nearest = np.interp(trace.times, source.grid, np.arange(len(row))).round().astype(int)
        row[nearest] = np.where(np.isnan(row[nearest]), trace.values, row[nearest])
    return values


def completed(source: Source, curves: Floats, around: Floats | None = None) -> Floats:
    """Fill the curves' gaps, from how each departs from ``around`` or from the mean curve."""
    if not np.isnan(curves).any():
        return curves
    departures = curves.copy() if around is None else curves - around
    known = source.model if around is None else None
    (known or learn_from_gaps(departures)).fill(departures)
    return departures if around is None else departures + around
