"""Each subject's own departure from the population, in a response of several columns."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fdarobust._numerics import principal_axes
from fdarobust._typing import Floats, Ints

MOST_AXES = 30


def predict_subjects(resid: Floats, subjects: Ints, counts: Floats) -> Floats:
    """Return each subject's mean of ``resid`` (n, M), shrunk by its reliability along each axis.

    Subjects may differ in level but not in shape, so each principal axis of their means gets the
    variances of a one-way analysis of variance.
    """
    totals = np.bincount(subjects, counts)
    shares = counts / np.maximum(totals, 1e-300)[subjects]
    means = sparse.csr_array((shares, (subjects, np.arange(len(subjects))))) @ resid
    axes = principal_axes(means)[1][:, :MOST_AXES]
    means, present = means @ axes, totals > 0
    spare = max(np.count_nonzero(counts) - np.count_nonzero(present), 1)
    within = counts @ (resid @ axes - means[subjects]) ** 2 / spare
    between = np.mean(means[present] ** 2 - within / totals[present, None], axis=0)
    signal = np.outer(totals, np.maximum(between, 0))
    return (means * signal / (signal + within + 1e-300)) @ axes.T
