"""What the results say about proportional hazards."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fdarobust.fit.fit import Fit
from fdarobust.inference.hazards import Hazards

# The summary doubts a sound model in at most this share of samples, over all its effects.
DOUBT_LEVEL = 0.05


def drift_table(fit: Fit, hazards: Hazards) -> pd.DataFrame:
    names = [*fit.layout.coding.names, *(term.label for term in fit.terms)]
    # A term's column is its own part of the fit, so its coefficient is 1.
    signs = np.append(np.sign(fit.outcome.coefficients.scalars), np.ones(len(fit.terms)))
    columns = {
        "statistic": hazards.drifts**2,
        "pvalue": hazards.pvalues,
        "fades": signs * hazards.drifts < 0,
    }
    return pd.DataFrame(columns, index=names).dropna()


def doubts(fit: Fit) -> Iterator[str]:
    """Yield the summary's warning, if some effect changes over time by Bonferroni's rule."""
    if fit.hazards is None:
        return
    table = drift_table(fit, fit.hazards)
    doubted = table[table["pvalue"] * len(table) < DOUBT_LEVEL].sort_values("pvalue")
    if len(doubted):
        changes = " and ".join(
            f"{name} {'fades' if fades else 'grows'} (p = {pvalue:.1g})"
            for name, _, pvalue, fades in doubted.itertuples()
        )
        yield (
            f"Proportional hazards are in doubt: over time, the effect of {changes}. Read such a "
            "hazard ratio as an average over the follow-up, or move a category to strata=. See "
            "proportional_hazards_test()."
        )
