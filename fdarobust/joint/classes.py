"""Several classes as the response: a regression of their indicators, then a discriminant step.

The discriminant is learnt on held-out scores, so that its probabilities are not overconfident.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fdarobust._numerics import principal_axes, thin
from fdarobust._typing import Bools, Floats
from fdarobust.joint.response import Components, Examination, Response
from fdarobust.mixed.average import ALONE
from fdarobust.mixed.columns import ColumnsFit
from fdarobust.tuning import JOINT_TUNING, TUNING

# The factors on the discriminant's log odds, and the shares of wrong labels, that are tried.
SLOPES = np.geomspace(0.1, 4, 17)
WRONG_SHARES = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3])
MOST_CALIBRATION_ROWS = 2000


@dataclass(frozen=True)
class Discriminant:
    """Classes that are normal in the scores, with one covariance.

    Attributes
    ----------
    means : (C, K)
    whitening : (K, K)
        Takes scores to coordinates in which a class has unit variance.
    centre, loadings : (C,) and (K, C)
        The calibrated log odds are ``centre + scores @ loadings``.
    wrong_share : float
        The estimated share of labels that are wrong.
    """

    means: Floats
    whitening: Floats
    centre: Floats
    loadings: Floats
    wrong_share: float

    def probabilities(self, scores: Floats) -> Floats:
        return special.softmax(self.centre + scores @ self.loadings, axis=1)


def learn_discriminant(fit: ColumnsFit, indicators: Floats, judged: Bools) -> Discriminant:
    """Learn the classes from the ``judged`` rows in the fit, and calibrate on all of those.

    Calibration is by the likelihood of labels of which some share is wrong at random.
    """
    scores = usable_scores(fit)
    counts = fit.working.counts * judged
    sizes = counts @ indicators + 1e-9
    means = (indicators.T * counts) @ scores / sizes[:, None]
    within = scores - indicators @ means
    covariance = (within.T * counts) @ within / max(counts.sum() - len(sizes), 1)
    # Scores that differ by no more than leaving a row out can cause must not set classes apart.
    floor = 1 / np.count_nonzero(counts)
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(np.maximum(variances, 0) + JOINT_TUNING.class_variance_floor * floor)
    loadings = whitening @ (means @ whitening).T
    centre = -np.sum((means @ whitening) ** 2, axis=1) / 2
    log_shares = np.log(sizes / sizes.sum())
    # A class without rows, as in a fold, gets the others' mean log odds, and so is never the best.
    absent = counts @ indicators == 0
    centre[absent] = centre[~absent].mean()
    loadings[:, absent] = loadings[:, ~absent].mean(axis=1, keepdims=True)

    rows = np.flatnonzero(judged)
    rows = rows[thin(len(rows), MOST_CALIBRATION_ROWS)]
    log_odds = SLOPES[:, None, None] * (centre + scores[rows] @ loadings) + log_shares
    own = np.sum(special.softmax(log_odds, axis=2) * indicators[rows], axis=2)
    right, wrong = _label_densities(own, WRONG_SHARES[:, None, None], len(sizes))
    log_posterior = np.log(right + wrong) @ fit.working.problem.weights[rows]
    log_posterior -= np.log(SLOPES) ** 2 / (2 * np.log(TUNING.widening) ** 2)
    log_posterior[1:] -= TUNING.parameter_cost / 2  # overlap of the classes can mimic wrong labels
    share, slope = np.unravel_index(log_posterior.argmax(), log_posterior.shape)
    return Discriminant(
        means,
        whitening,
        SLOPES[slope] * centre + log_shares,
        SLOPES[slope] * loadings,
        float(WRONG_SHARES[share]),
    )


def usable_scores(fit: ColumnsFit) -> Floats:
    """Return the held-out scores; for a row that no other can predict, those of an average row.

    Leaving a row out moves the mean away from its own class. That is undone here, or a fit that
    has learnt nothing would tell the classes apart by it.
    """
    counts = fit.working.counts
    centred = fit.responses - np.average(fit.responses, axis=0, weights=counts)
    scores = fit.held_out + centred * (counts / np.maximum(counts.sum() - counts, 1e-9))[:, None]
    return np.where(fit.variance[:, None] > ALONE, 0, scores)


def _label_densities(own: Floats, wrong_share: Floats | float, count: int) -> tuple[Floats, Floats]:
    """Return the chance of a label and that it is right, and of it and that it is wrong."""
    return (1 - wrong_share) * own, wrong_share * (1 - own) / (count - 1)


@dataclass(frozen=True)
class ClassResponse(Response):
    """``values`` has a 0/1 column for each class."""

    pools_components = True
    # A wrong label shows only where the fit is sure.
    faults_show_anywhere = False

    def columns(self, counts: Floats) -> Floats:
        """Return uncorrelated contrasts of the indicators, of unit variance."""
        shares = counts / counts.sum()
        centred = self.values - shares @ self.values
        variances, axes = principal_axes(centred * np.sqrt(shares)[:, None])
        count = max(np.count_nonzero(variances > 1e-12), 1)
        return centred @ axes[:, :count] / np.sqrt(np.maximum(variances[:count], 1e-12))

    def first_core(self, counts: Floats) -> Bools:
        return counts > 0

    def judgeable(self, flagged: Bools, counts: Floats) -> Bools:
        """A class whose curves are mostly unlike the others' is not at fault for that."""
        return flagged & ~self._in_class_of_mostly(flagged, counts)

    def _in_class_of_mostly(self, marked: Bools, counts: Floats) -> Bools:
        mostly = 2 * (counts * marked) @ self.values >= counts @ self.values
        return self.values @ mostly > 0

    def examine(self, fit: ColumnsFit, judged: Bools) -> Examination:
        discriminant = learn_discriminant(fit, self.values, judged)
        probabilities = discriminant.probabilities(usable_scores(fit))
        own = np.sum(probabilities * self.values, axis=1)
        right, wrong = _label_densities(own, discriminant.wrong_share, self.values.shape[1])
        faults = wrong > right
        faults &= ~self._in_class_of_mostly(faults, fit.working.problem.weights * judged)
        # The floor keeps a ratio of losses finite where the classes separate.
        loss = np.sum((probabilities - self.values) ** 2, axis=1) / 2 + TUNING.least_spread**2
        standardised = np.sqrt(-2 * np.log(np.maximum(own, 1e-12)))
        guessed = np.full(len(own), 0.5)
        return Examination(loss, guessed, standardised, faults, own > 0.5, np.ones(len(own)))

    def components(self, fit: ColumnsFit) -> Components:
        """Return the contrasts, turned so that those that are predicted best come first."""
        weighted = usable_scores(fit).T * fit.working.counts
        agreement = weighted @ fit.responses
        axes = np.linalg.eigh(agreement + agreement.T)[1][:, ::-1]
        width = self.values.shape[1]
        return Components(fit.responses @ axes, np.zeros(width), np.zeros((len(axes), width)))

    def calibrated(self, components: Components, fit: ColumnsFit, judged: Bools) -> Components:
        """Each class's log odds are given against the mean of all classes'."""
        found = learn_discriminant(fit, self.values, judged)
        loadings = found.loadings - found.loadings.mean(axis=1, keepdims=True)
        return replace(components, centre=found.centre - found.centre.mean(), loadings=loadings)
