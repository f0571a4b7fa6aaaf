"""Which flagged rows to believe.

The screen flags true extremes as well as faults. A true extreme's response follows its curve,
while a faulty curve says no more about the response than the median curve does.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from fdarobust._typing import Bools, Floats
from fdarobust.robust.screen import FLAG_ABOVE

# Log odds that a curve just over the screen's cut-off is sound, and their fall per e-fold beyond.
ODDS_AT_CUTOFF = 3.0
ODDS_SLOPE = 1.5
PRIOR_ROWS = 2.0
BANDWIDTH = 0.5
# A faulty row that is believed has leverage, so it costs more than a sound one that is not.
BELIEVED_ABOVE = 0.5


def believed(log_ratio: Floats, outlyingness: Floats, counts: Floats) -> Bools:
    """Whether each flagged row is more likely sound than faulty.

    ``log_ratio`` compares the likelihood of its response under the two accounts. The prior is
    learnt by EM from rows that are about as outlying, since faults of one kind look alike.
    """
    distance = np.log(np.clip(outlyingness / FLAG_ABOVE, 1, 1e3))
    levels, level_of = np.unique(np.round(distance, 1), return_inverse=True)
    alike = np.exp(-(((levels[:, None] - levels) / BANDWIDTH) ** 2) / 2)
    default = special.expit(ODDS_AT_CUTOFF - ODDS_SLOPE * levels)
    prior, neighbours = default, alike @ np.bincount(level_of, counts) + PRIOR_ROWS
    for _ in range(15):
        sound = special.expit(log_ratio + special.logit(prior)[level_of])
        prior = (alike @ np.bincount(level_of, counts * sound) + PRIOR_ROWS * default) / neighbours
    return sound > BELIEVED_ABOVE
