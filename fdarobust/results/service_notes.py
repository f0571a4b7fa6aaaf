"""The summary's notes on repair and adaptation."""

from __future__ import annotations

from collections.abc import Iterator

from fdarobust.fit.fit import Fit
from fdarobust.results.tables import number


def repair_notes(fit: Fit) -> Iterator[str]:
    for name in fit.mendable:
        yield (
            f"Some curves of {name} have a local fault, such as a spike or a dropout. If that is "
            f"damage, f({name}, repair=True) mends it and keeps those rows."
        )
    for name, count in fit.n_mended.items():
        if count:
            yield f"{count} of the curves of {name} had damage that was mended: see repairs()."
        else:
            yield f"No curve of {name} needed repair."


def adaptation_notes(fit: Fit) -> Iterator[str]:
    for each in fit.adaptations:
        kind = "measured on both instruments" if each.is_paired else "with reference values"
        error = "difference between the instruments" if each.is_paired else "error"
        aside = f" Set aside as bad: row {', row '.join(each.set_aside)}." * bool(each.set_aside)
        yield (
            f"Adapted with {each.n_standards} samples {kind}. Their RMS {error} went from "
            f"{number(each.rmse_before)} to {number(each.rmse_after)}, held out.{aside}"
        )
    if fit.adaptations:
        yield (
            "The coefficients are the adapted ones. Their errors, the tests and the figures of fit "
            "are those of the first calibration: validate(data) measures this one."
        )
