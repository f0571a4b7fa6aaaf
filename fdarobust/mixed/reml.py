"""Variances by restricted maximum likelihood, and the evidence for each block."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.posterior import SIGNALS, Spectrum, row_gram
from fdarobust.mixed.prior import SLOPED, Prior, Shape, ladder
from fdarobust.mixed.regression import Likelihood, compress
from fdarobust.mixed.working import Working
from fdarobust.problem import Block
from fdarobust.solver import Groups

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


def plausible_shapes(
    blocks: Sequence[Block], spectrum: Callable[[Shape], AnySpectrum]
) -> list[tuple[Shape, AnySpectrum]]:
    """The level and the rising shapes that these blocks and the data allow."""
    return [*climb(ladder(blocks), spectrum), *climb(ladder(blocks, SLOPED), spectrum)]


def _likeliest(found: Sequence[tuple[Shape, Spectrum]]) -> tuple[Shape, float, float]:
    shape, best = min(found, key=lambda pair: pair[1].deviances.min())
    return shape, best.likeliest, float(best.deviances.min())


def shared_prior(working: Working, terms: Sequence[int]) -> tuple[Prior, float]:
    """The likeliest prior that gives all of ``terms`` one shape and scale, and its deviance."""
    blocks = working.problem.blocks

    def posterior(shape: Shape) -> Spectrum:
        return working.posterior(Prior.shared(blocks, terms, shape))

    shape, multiple, deviance = _likeliest(plausible_shapes([blocks[j] for j in terms], posterior))
    return Prior.shared(blocks, terms, shape).scaled(multiple), deviance


def additions(
    working: Working, prior: Prior, terms: Iterable[int]
) -> dict[int, tuple[Floats, float]]:
    """For each further block, its likeliest variances and by how much the deviance would fall."""
    posterior, found = working.posterior(prior), {}
    y = posterior.whiten(posterior.regression.responses)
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


def _whiten(
    data: Floats, variances: Floats, likelihood: Likelihood
) -> tuple[Callable[[slice], Floats], Floats, float, float]:
    """Under the marginal covariance: prior-scaled columns, the response, misfit and deviance."""
    scales = np.sqrt(variances)
    covariance = row_gram(data[:, : len(scales)], scales)
    covariance.flat[:: len(data) + 1] += 1 + 1e-14 * covariance.diagonal()
    root = dpotrf(covariance.T, lower=1, overwrite_a=1)[0]

    def columns(part: slice) -> Floats:
        scaled = data[:, : len(scales)][:, part] * scales[part]
        return dtrsm(1.0, root, scaled.T, side=1, lower=1, trans_a=1, overwrite_b=1).T

    y = dtrsm(1.0, root, data[:, len(scales) :], lower=1).T
    misfit = max(float(np.vdot(y, y)), 1e-30)
    return columns, y, misfit, float(likelihood.deviance(misfit, 2 * np.log(root.diagonal()).sum()))


def tune_scales(working: Working, prior: Prior, tied: Sequence[int] = ()) -> tuple[Prior, bool]:
    """Fellner-Schall updates of each block's scale, and whether they settled.

    The ``tied`` blocks keep their proportions.
    """
    if not prior.terms:
        return prior, True
    data, variances, groups = working.regression(prior).compressed, prior.stacked, prior.groups
    likelihood, together = working.likelihood, np.isin(prior.terms, tied)
    owner = np.where(together, np.count_nonzero(~together), np.cumsum(~together) - 1)
    if together.any():
        data, variances, groups = _pooled(data, prior, together)
    signal = groups.sum(np.einsum("ij,ij->j", data, data)[: len(variances)] * variances)
    factors, largest, before = np.ones(len(groups)), SIGNALS[-1] / (signal + 1e-200), np.inf
    for _ in range(MOST_STEPS):
        white, y, misfit, deviance = _whiten(data, variances * groups.spread(factors), likelihood)
        if before - deviance < SETTLED:
            return prior.scaled(factors[owner]), True
        before = deviance
        sums = [
            (np.vdot(each, each), np.sum((y @ each) ** 2)) for each in map(white, groups.slices)
        ]
        freedom, energy = np.transpose(sums) + 1e-200
        growth = energy / likelihood.variance(misfit) / (freedom * likelihood.copies)
        factors = np.minimum(factors * growth.clip(1e-2, 1e2), largest)
    return prior.scaled(factors[owner]), False


def _pooled(data: Floats, prior: Prior, together: Bools) -> tuple[Floats, Floats, Groups]:
    """With some blocks as one, the last, in no more columns than there are rows."""
    apart, width = np.flatnonzero(prior.groups.spread(~together)), len(prior.stacked)
    root = compress(
        row_gram(data[:, :width], np.sqrt(prior.stacked * prior.groups.spread(together)))
    )
    return (
        np.column_stack([data[:, apart], root.T, data[:, width:]]),
        np.append(prior.stacked[apart], np.ones(len(root))),
        Groups(np.append(prior.groups.sizes[~together], len(root))),
    )


def evidence(working: Working, prior: Prior, each: bool = True) -> tuple[float, Floats]:
    """The deviance, and how much it would rise without each block, the others' priors fixed.

    Unless ``each``, the one rise is that without all of them.
    """
    null = float(working.posterior(Prior({})).deviance()[0])
    if not prior.terms:
        return null, np.zeros(0)
    white, y, misfit, deviance = _whiten(
        working.regression(prior).compressed, prior.stacked, working.likelihood
    )
    if len(prior.terms) == 1 or not each:
        return deviance, np.array([null - deviance])
    rises = []
    for part in prior.groups.slices:
        block = white(part)
        if block.shape[1] > len(block):
            block = compress(block @ block.T).T
        left, axes = np.linalg.eigh(np.eye(block.shape[1]) - block.T @ block)
        left = np.maximum(left, 1e-14)
        explained = np.sum(((y @ block) @ axes) ** 2 / left)
        rises.append(working.likelihood.deviance(misfit + explained, np.log(left).sum()))
    return deviance, np.array(rises) - working.likelihood.deviance(misfit, 0.0)


def tune_ratio(working: Working, prior: Prior) -> Working:
    """With the likeliest variance of the subjects' effects, the prior's scale being free too."""
    if not working.problem.has_subject_effects:
        return working
    from scipy.optimize import minimize_scalar

    def deviance(log_ratio: float) -> float:
        posterior = replace(working, ratio=float(np.exp(log_ratio))).posterior(prior)
        near = posterior.deviance(posterior.likeliest * np.geomspace(0.5, 2, 15))
        return float(near.min() + working.likelihood.copies * posterior.regression.log_determinant)

    found = minimize_scalar(
        deviance, bounds=np.log(RATIO_RANGE), method="bounded", options={"xatol": 0.02}
    )
    return replace(working, ratio=float(np.exp(found.x)))
