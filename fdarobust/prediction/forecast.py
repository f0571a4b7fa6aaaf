"""A fit's predictions for new rows, with their intervals and whether to trust them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.data.identifiers import find_ids
from fdarobust.design.mending import damage_marks
from fdarobust.design.predictors import Predictors
from fdarobust.design.redraw import filling_variance
from fdarobust.exceptions import NotAvailableError
from fdarobust.families import Family
from fdarobust.families.base import Predictive, interval_levels
from fdarobust.fit.fit import Fit
from fdarobust.inference.conformal import growth
from fdarobust.inference.novelty import FAR
from fdarobust.prediction.evaluate import Evaluation
from fdarobust.robust.screen import FLAG_ABOVE

# A row is not trusted if its error's variance is this many times a usual one: twice the width.
MOST_VARIANCE = 4.0


@dataclass(frozen=True)
class Forecast:
    """Predictions for some rows.

    ``subjects`` has each row's label, if known subjects are to get their own effects.
    """

    fit: Fit
    predictors: Predictors
    subjects: pd.Index | None = None

    @cached_property
    def _values(self) -> Evaluation:
        return Evaluation(self.fit, self.predictors)

    @cached_property
    def _family(self) -> Family:
        return self.fit.outcome.family

    @cached_property
    def _subject_effects(self) -> Floats:
        """Each row's subject's effect and its reliability; zeros at the population level."""
        if self.subjects is None or self.fit.outcome.replicates == "subjects":
            return np.zeros((2, len(self.predictors.scalars)))
        if (fitted := self.fit.subjects) is None:
            raise NotAvailableError(
                "This fit has no subjects' effects: they need the default method without "
                "quantile=, and subjects with several rows. Leave out subjects=."
            )
        rows = find_ids(fitted.labels, self.subjects, "subjects")
        return np.pad([fitted.effects, fitted.reliability], [(0, 0), (0, 1)])[:, rows]

    @cached_property
    def linear(self) -> Floats:
        return self._values.linear + self._subject_effects[0]

    @property
    def mean(self) -> Floats:
        return self._family.mean(self.linear)

    @cached_property
    def _gap_variance(self) -> Floats:
        """What the filling of gaps adds to the variance of `linear`, in its own units."""
        fit = self.fit
        if not self.predictors.filled.keys() & self._sources:
            return np.zeros(len(self.linear))
        return filling_variance(
            fit.layout, self.predictors, fit.curve_model, lambda rows: Evaluation(fit, rows).linear
        )

    @cached_property
    def _sources(self) -> list[str]:
        """The curve variables on which the prediction depends."""
        pairs = zip(self.fit.layout.inputs, self.fit.kept_curves, strict=True)
        return list(dict.fromkeys(curve.source for curve, kept in pairs if kept))

    @property
    def _subject_variance(self) -> Floats:
        return self.fit.calibration.between * (1 - self._subject_effects[1])

    def observation_interval(self, alpha: float) -> Floats:
        """Return the two ends, (2, n), of the interval for a new response."""
        calibration, unit = self.fit.calibration, self.fit.outcome.units.y_scale
        low, high = calibration.offsets(alpha)
        variance = calibration.inflation * (self._values.variance + self._subject_variance)
        if calibration.outlying_power:
            variance = (1 + variance) * growth(self.outlyingness, calibration.outlying_power) - 1
        new = Predictive(
            linear=self.linear,
            variance=variance,
            gap_variance=self._gap_variance,
            error_limits=(unit * low, unit * high),
            dispersion=calibration.dispersion,
        )
        return self._family.observation_interval(alpha, new)

    def linear_interval(self, alpha: float) -> Floats:
        """Return the two ends of the interval for the linear predictor, on its own scale."""
        calibration, levels = self.fit.calibration, interval_levels(alpha)
        is_known = self._subject_effects[1] > 0
        variance = self._values.mean_variance + self._subject_variance * is_known
        if not self._family.has_additive_errors:
            sd = np.sqrt(calibration.inflation * variance + self._gap_variance)
            return self.linear + special.ndtri(levels) * sd
        if calibration.error_variance is None:
            return np.full((2, len(variance)), np.nan)
        sd = self.fit.outcome.units.y_scale * np.sqrt(calibration.error_variance * variance)
        sd = np.hypot(sd, np.sqrt(self._gap_variance))
        return self.linear + special.stdtrit(calibration.freedom, levels) * sd

    @cached_property
    def _screened(self) -> dict[str, Floats]:
        """The outlyingness of each curve in use, by its term's name, as for a training row."""
        fences, pairs = (
            self.fit.fences,
            zip(self.fit.layout.inputs, self.predictors.treated, strict=True),
        )
        return {
            curve.name: fences[curve.name].screen.outlyingness(values)
            for curve, values in pairs
            if curve.name in fences
        }

    @cached_property
    def outlyingness(self) -> Floats:
        each = list(self._screened.values())
        return np.max(each, axis=0) if each else np.zeros(len(self.linear))

    @cached_property
    def distances(self) -> dict[str, Floats]:
        """For each curve in use and each covariate, a novelty whose limit is `FLAG_ABOVE`."""
        fit = self.fit
        found: dict[str, Floats] = {}
        for curve, values in zip(fit.layout.inputs, self.predictors.treated, strict=True):
            if curve.name in fit.fences:
                own = fit.fences[curve.name].novelty(values)
                found[curve.source] = np.maximum(own, found.get(curve.source, own))
        for name, (centre, reach) in zip(fit.layout.covariates, fit.ranges, strict=True):
            found[name] = FLAG_ABOVE * np.abs(self.predictors.covariates[name] - centre) / reach
        return found

    @property
    def far(self) -> dict[str, Bools]:
        """For each of `distances`, the rows that are far enough out to deserve a warning."""
        limits = dict.fromkeys(self.distances, FAR)
        for curve in self.fit.layout.inputs:
            if curve.name in self.fit.fences:
                limits[curve.source] = self.fit.fences[curve.name].far
        return {name: each > limits[name] for name, each in self.distances.items()}

    @cached_property
    def patchy(self) -> dict[str, Bools]:
        """For each curve in use, the rows in which most of it was filled in."""
        sources, filled = self.fit.layout.sources, self.predictors.filled
        return {k: sources[k].patchy(filled.get(k), len(self.linear)) for k in self._sources}

    def trust(self) -> pd.DataFrame:
        """Each row's ``outlyingness``, ``novelty``, ``trusted`` and ``reason``."""
        calibration = self.fit.calibration
        usual = 1 + calibration.usual_variance
        room = MOST_VARIANCE * usual - 1 - calibration.between
        leverage = FLAG_ABOVE * np.sqrt(self._values.variance / max(room, 1))
        distances = np.array([np.zeros_like(leverage), *self.distances.values()])
        names = np.array(["", *(f"{k} is unlike the training rows" for k in self.distances)])
        unit = self.fit.assessment.scale
        causes = [
            (distances.max(axis=0) > FLAG_ABOVE, names[distances.argmax(axis=0)]),
            *(
                (
                    self.fit.fences[name].is_like_those_set_aside(each),
                    f"{name} is like the curves set aside",
                )
                for name, each in self._screened.items()
            ),
            *((rows, f"over half of {name} is missing") for name, rows in self.patchy.items()),
            (self._gap_variance > (MOST_VARIANCE - 1) * usual * unit**2, "gaps hide too much"),
            (leverage > FLAG_ABOVE, "the model extrapolates"),
        ]
        reason = np.select([rows for rows, _ in causes], [why for _, why in causes], "")
        novelty = np.maximum(distances.max(axis=0), leverage)
        return pd.DataFrame(
            {
                "outlyingness": self.outlyingness,
                "novelty": novelty,
                "trusted": reason == "",
                "reason": reason,
            }
        )

    def table(self, alpha: float, which: str = "mean") -> pd.DataFrame:
        """The columns of ``summary_frame``, a row per row."""
        additive, intervals = self._family.has_additive_errors, {}
        if additive or (which == "mean" and not self._family.has_baseline):
            intervals["obs_ci"] = self.observation_interval(alpha)
        ends = self.linear_interval(alpha)
        intervals["mean_ci"] = self._family.mean(ends) if which == "mean" else ends
        columns = {"predicted": getattr(self, which)}
        for name, (lower, upper) in intervals.items():
            columns |= {f"{name}_lower": lower, f"{name}_upper": upper}
        table = pd.concat([pd.DataFrame(columns), self.trust()], axis=1)
        given = self.predictors
        mended = [
            damage_marks(given.filled.get(name), given.curves[name].shape).sum(axis=1)
            for name in self.fit.layout.menders
        ]
        return table.assign(mended=sum(mended)) if mended else table
