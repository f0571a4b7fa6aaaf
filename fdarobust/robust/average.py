"""Step 5 of the default fit: average over the amount and the kind of smoothing.

REML alone smooths too much where the linear model is only roughly true, and the fit with the
least held-out error is erratic. So the marginal likelihood weighs the fits, unless weighing them
by held-out error predicts clearly better.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fdarobust._typing import Floats
from fdarobust.mixed.reml import fit_prior
from fdarobust.mixed.ridge import Posterior
from fdarobust.robust.refit import Refit
from fdarobust.robust.reweight import SUPPORT

SHAPES = (1e-14, 1e-5, 1e-2)
MULTIPLES = np.geomspace(1e-2, 1e5, 15)
# Neither score is a true likelihood of the fits, so differences in them are discounted.
TEMPERATURE = 3.0
CLEAR_ADVANTAGE = 10.0


@dataclass(frozen=True)
class Average:
    """Coefficients and degrees of freedom by column; held-out residuals."""

    coef: Floats
    freedom: Floats
    resid: Floats


def average_fits(refit: Refit) -> Average:
    regression, prior = refit.regression, refit.prior
    priors = [prior]
    for shape in SHAPES if prior.roughness else ():
        # Start from the same prior variance in the modes that the data just resolve.
        ridge = np.sqrt(prior.ridge * (prior.ridge + 1e3 * prior.smoothing))
        priors.append(
            fit_prior(regression, replace(prior, ridge=ridge, smoothing=shape * ridge), 8, True)
        )

    fits: list[tuple[Floats, Floats, Floats]] = []
    deviances, errors = [], []
    share = regression.precision / regression.precision.sum()
    most = 0.8 * np.count_nonzero(share)
    for each in priors:
        posterior = Posterior(regression, each.variances)
        resid, variance = posterior.held_out(MULTIPLES, refit.problem.subjects)
        supported = variance[0] < SUPPORT
        for multiple, held_out in zip(MULTIPLES, resid, strict=True):
            freedom = posterior.freedom(multiple)
            if freedom.sum() < most or not fits:
                fits.append((posterior.coef(multiple), freedom, held_out))
                deviances.append(posterior.deviance(multiple))
                errors.append(
                    regression.freedom * np.log((share * supported) @ held_out**2 + 1e-30)
                )
    by_likelihood, by_error = (
        special.softmax(-np.array(score) / (2 * TEMPERATURE)) for score in (deviances, errors)
    )
    advantage = (by_likelihood - by_error) @ errors
    trust = special.expit((advantage - CLEAR_ADVANTAGE) / TEMPERATURE)
    vote = (1 - trust) * by_likelihood + trust * by_error
    return Average(*(vote @ np.array(part) for part in zip(*fits, strict=True)))
