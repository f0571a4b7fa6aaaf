"""Variances by restricted maximum likelihood, and the evidence for each block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf

from fdarobust._typing import Floats
from fdarobust.mixed.posterior import SIGNALS, Spectrum
from fdarobust.mixed.prior import Prior, Shape, ladder
from fdarobust.mixed.regression import Regression, compress
from fdarobust.mixed.working import Working

# A change of deviance too small to pursue, and one too large to come back from.
SETTLED = 0.2
HOPELESS = 30.0
MOST_STEPS = 50
RATIO_RANGE = 1e-4, 1e4

AnySpectrum = TypeVar("AnySpectrum", bound=Spectrum)


def climb(
    shapes: Iterable[Shape], spectrum: Callable[[Shape], AnySpectrum]
) -> list[tuple[Shape, AnySpectrum]]:
    """Shapes from coarse to fine, for as long as the data might support a finer one."""
    found, least = [], np.inf
    for shape in shapes:
        found.append((shape, spectrum(shape)))
        if (deviance := found[-1][1].deviances.min()) > least + HOPELESS:
            break
        least = min(least, deviance)
    return found


def _likeliest(found: Sequence[tuple[Shape, Spectrum]]) -> tuple[Shape, float, float]:
    shape, best = min(found, key=lambda pair: pair[1].deviances.min())
    return shape, best.likeliest, float(best.deviances.min())


def shared_prior(working: Working, terms: Sequence[int]) -> tuple[Prior, float]:
    """The likeliest prior that gives all of ``terms`` one shape and scale, and its deviance."""
    blocks = working.problem.blocks
    shape, multiple, deviance = _likeliest(
        climb(
            ladder(blocks[j] for j in terms),
            lambda shape: working.posterior(Prior.shared(blocks, terms, shape)),
        )
    )
    return Prior.shared(blocks, terms, shape).scaled(multiple), deviance


def additions(
    working: Working, prior: Prior, terms: Iterable[int]
) -> dict[int, tuple[Floats, float]]:
    """For each further block, its likeliest variances and by how much the deviance would fall."""
    posterior, found = working.posterior(prior), {}
    y = posterior.whiten(posterior.regression.y[:, None])
    for j in terms:
        block = working.problem.blocks[j]
        data = np.hstack([posterior.whiten(block.columns), y])
        if len(data) > 2 * data.shape[1]:
            data = compress(data.T @ data)
        spectra = [
            (shape, Spectrum(data, shape.variances(block) ** 0.5, working.likelihood))
            for shape in ladder([block])
        ]
        shape, multiple, deviance = _likeliest(spectra)
        without = float(spectra[0][1].deviance(np.zeros(1))[0])
        found[j] = multiple * shape.variances(block), without - deviance
    return found


def _whiten(regression: Regression, variances: Floats) -> tuple[Floats, Floats, float, float]:
    """Prior-scaled columns and response under the marginal covariance; misfit and deviance."""
    data = regression.compressed * np.append(np.sqrt(variances), 1)
    covariance = dsyrk(1.0, data[:, :-1].T, trans=1, lower=1)
    covariance.flat[:: len(data) + 1] += 1 + 1e-14 * covariance.diagonal()
    root = dpotrf(covariance, lower=1, overwrite_a=1)[0]
    white = dtrsm(1.0, root, data.T, side=1, lower=1, trans_a=1).T
    misfit = max(float(white[:, -1] @ white[:, -1]), 1e-30)
    deviance = regression.likelihood.deviance(misfit, 2 * np.log(root.diagonal()).sum())
    return white[:, :-1], white[:, -1], misfit, float(deviance)


def tune_scales(working: Working, prior: Prior, tied: Sequence[int] = ()) -> tuple[Prior, bool]:
    """Fellner-Schall updates of each block's scale, and whether they settled.

    The ``tied`` blocks keep their proportions.
    """
    if not prior.terms:
        return prior, True
    regression, groups = working.regression(prior), prior.groups
    owner = np.where(np.isin(prior.terms, tied), 0, 1 + np.arange(len(groups)))
    columns = regression.compressed[:, :-1]
    signal = groups.sum(np.einsum("ij,ij->j", columns, columns) * prior.stacked)
    factors, largest, before = np.ones(len(groups)), SIGNALS[-1] / (signal + 1e-200), np.inf
    for _ in range(MOST_STEPS):
        white, y, misfit, deviance = _whiten(regression, prior.stacked * groups.spread(factors))
        if before - deviance < SETTLED:
            return prior.scaled(factors), True
        before = deviance
        freedom, energy = (
            np.bincount(owner, groups.sum(each))[owner] + 1e-200
            for each in (np.einsum("ij,ij->j", white, white), (y @ white) ** 2)
        )
        growth = energy / regression.likelihood.variance(misfit) / freedom
        factors = np.minimum(factors * growth.clip(1e-2, 1e2), largest)
    return prior.scaled(factors), False


def evidence(working: Working, prior: Prior, each: bool = True) -> tuple[float, Floats]:
    """The deviance, and how much it would rise without each block, the others' priors fixed.

    Unless ``each``, the one rise is that without all of them.
    """
    null = float(working.posterior(Prior({})).deviance()[0])
    if not prior.terms:
        return null, np.zeros(0)
    white, y, misfit, deviance = _whiten(working.regression(prior), prior.stacked)
    if len(prior.terms) == 1 or not each:
        return deviance, np.array([null - deviance])
    rises = []
    for part in prior.groups.slices:
        block = white[:, part]
        if block.shape[1] > len(block):
            block = compress(block @ block.T).T
        left, axes = np.linalg.eigh(np.eye(block.shape[1]) - block.T @ block)
        left = np.maximum(left, 1e-14)
        explained = ((y @ block) @ axes) ** 2 @ (1 / left)
        rises.append(working.likelihood.deviance(misfit + explained, np.log(left).sum()))
    return deviance, np.array(rises) - working.likelihood.deviance(misfit, 0.0)


def tune_ratio(working: Working, prior: Prior) -> Working:
    """With the likeliest variance of the subjects' effects, the prior's scale being free too."""
    if working.intercepts is None:
        return working
    from scipy.optimize import minimize_scalar

    def deviance(log_ratio: float) -> float:
        posterior = replace(working, ratio=float(np.exp(log_ratio))).posterior(prior)
        near = posterior.deviance(posterior.likeliest * np.geomspace(0.5, 2, 15))
        return float(near.min() + posterior.regression.log_determinant)

    found = minimize_scalar(
        deviance, bounds=np.log(RATIO_RANGE), method="bounded", options={"xatol": 0.02}
    )
    return replace(working, ratio=float(np.exp(found.x)))
