"""Each curve's ridge and roughness parameters by REML, and the evidence for each curve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf

from fdarobust._typing import Bools, Floats
from fdarobust.mixed.ridge import Regression
from fdarobust.solver import Groups

# Larger prior variances than this, against the data's own, would drown the errors in rounding.
LARGEST_SIGNAL = 1e12
SETTLED = 0.05


@dataclass(frozen=True)
class Prior:
    """Mode ``k`` of curve ``j`` has precision ``ridge[j] + smoothing[j] * roughness[j][k]``."""

    roughness: list[Floats]
    ridge: Floats
    smoothing: Floats

    @classmethod
    def initial(cls, roughness: list[Floats]) -> Prior:
        return cls(roughness, np.full(len(roughness), 1e-2), np.full(len(roughness), 1e-7))

    @cached_property
    def groups(self) -> Groups:
        return Groups(np.array([len(each) for each in self.roughness], dtype=int))

    @cached_property
    def stacked_roughness(self) -> Floats:
        return np.concatenate([np.zeros(0), *self.roughness])

    @property
    def variances(self) -> Floats:
        labels = self.groups.labels
        return 1 / (self.ridge[labels] + self.smoothing[labels] * self.stacked_roughness)

    def take(self, keep: Bools) -> Prior:
        kept = [each for each, stays in zip(self.roughness, keep, strict=True) if stays]
        return Prior(kept, self.ridge[keep], self.smoothing[keep])


def _whiten(regression: Regression, variances: Floats) -> tuple[Floats, Floats, float, float]:
    """Prior-scaled columns and response under the marginal covariance; misfit and deviance."""
    data = regression.compressed * np.append(np.sqrt(variances), 1)
    covariance = dsyrk(1.0, data[:, :-1].T, trans=1, lower=1)
    covariance.flat[:: len(data) + 1] += 1 + 1e-14 * covariance.diagonal()
    root = dpotrf(covariance, lower=1, overwrite_a=1)[0]
    white = dtrsm(1.0, root, data.T, side=1, lower=1, trans_a=1).T
    misfit = max(float(white[:, -1] @ white[:, -1]), 1e-30)
    deviance = regression.freedom * np.log(misfit) + 2 * np.log(root.diagonal()).sum()
    return white[:, :-1], white[:, -1], misfit, float(deviance)


def fit_prior(regression: Regression, prior: Prior, steps: int, keep_shape: bool = False) -> Prior:
    """Fellner-Schall updates. ``keep_shape`` fixes each curve's ratio of smoothing to ridge."""
    if not prior.roughness:
        return prior
    groups, roughness = prior.groups, prior.stacked_roughness
    columns = regression.compressed[:, :-1]
    least = groups.sum(np.einsum("ij,ij->j", columns, columns)) / LARGEST_SIGNAL + 1e-30
    ridge, smoothing, before = np.maximum(prior.ridge, least), prior.smoothing, np.inf
    for _ in range(steps):
        variances = 1 / (ridge[groups.labels] + smoothing[groups.labels] * roughness)
        white, y, misfit, deviance = _whiten(regression, variances)
        if abs(before - deviance) < SETTLED:
            break
        before = deviance
        freedom = np.einsum("ij,ij->j", white, white)
        energy = (y @ white) ** 2 * (regression.freedom / misfit)
        shares = np.ones((2, 1)) if keep_shape else np.array([variances, variances * roughness])
        growth = (groups.sum(shares * freedom) + 1e-200) / (groups.sum(shares * energy) + 1e-200)
        growth = np.clip(growth, 1e-2, 1e2)
        ridge = np.clip(ridge * growth[0], least, 1e30)
        smoothing = np.clip(smoothing * growth[1], 1e-14 * ridge, 1e30)
    return replace(prior, ridge=ridge, smoothing=smoothing)


def evidence(regression: Regression, prior: Prior) -> tuple[float, Floats]:
    """The deviance, and how much it would rise without each curve, the others' priors fixed."""
    if not prior.roughness:
        misfit = max(float(np.sum(regression.compressed**2)), 1e-30)
        return regression.freedom * np.log(misfit), np.zeros(0)
    white, y, misfit, deviance = _whiten(regression, prior.variances)
    rises = []
    for part in prior.groups.slices:
        block = white[:, part]
        left, axes = np.linalg.eigh(np.eye(block.shape[1]) - block.T @ block)
        left = np.maximum(left, 1e-14)
        explained = ((y @ block) @ axes) ** 2 @ (1 / left)
        rises.append(regression.freedom * np.log1p(explained / misfit) + np.log(left).sum())
    return deviance, np.array(rises)
