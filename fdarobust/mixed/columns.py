"""The mixed model for several response columns, with one eigendecomposition for each prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fdarobust._typing import Floats, Ints
from fdarobust.mixed.average import ALONE, AMPLE_ROWS, votes
from fdarobust.mixed.posterior import Posterior
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.regression import Likelihood
from fdarobust.mixed.reml import HOPELESS
from fdarobust.mixed.working import Working
from fdarobust.problem import Coefficients, Problem


@dataclass(frozen=True)
class ColumnsWorking(Working):
    """A problem whose ``y`` is (n, K), with independent errors of one variance.

    The columns share one prior, so the curves are weighed and chosen as for a single response.
    """

    @classmethod
    def initial(cls, problem: Problem, weights: Floats) -> ColumnsWorking:
        return cls(problem, weights, np.zeros(len(problem)), float(problem.has_subject_effects))

    @cached_property
    def _linearised(self) -> tuple[Floats, Floats]:
        return self.problem.y, self.counts

    @cached_property
    def likelihood(self) -> Likelihood:
        single = Working(self.problem, self.weights, self.linear).likelihood
        width = self.problem.y.shape[1]
        return Likelihood(width * single.freedom, copies=width * single.copies, columns=width)


class ColumnPosterior:
    """A posterior's axes, applied to other responses (n, K) on the same rows."""

    def __init__(self, posterior: Posterior, responses: Floats) -> None:
        regression = posterior.regression
        self.posterior, self.regression = posterior, regression
        self.scores = posterior.leading_scores(len(posterior.strength))[:, ::-1].copy()
        scalars = regression.scalar_scores
        on_scalars = regression.whiten(scalars).T @ regression.whiten(responses)
        self.adjusted = responses - scalars @ on_scalars
        white = regression.whiten(self.adjusted)
        self.moments = regression.whiten(self.scores).T @ white
        self.totals = np.sum(white**2, axis=0)

    def deviances(self, multiples: Floats) -> Floats:
        """Return the marginal deviance at each multiple (rows) of each column."""
        posterior = self.posterior
        misfits = self.totals - posterior.gains(multiples) @ self.moments**2
        misfits = np.maximum(misfits, 1e-13 * self.totals + 1e-30)
        complexity = np.log1p(multiples[:, None] * posterior.strength).sum(axis=1, keepdims=True)
        return posterior.likelihood.deviance(misfits, complexity)

    def held_out(self, gain: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Return some columns' residuals without each row's subject, and their excess variance."""
        regression, shared = self.regression, self.regression.intercepts
        fitted = self.scores @ (gain[:, None] * self.moments[:, columns])
        resid, scalars = self.adjusted[:, columns] - fitted, regression.scalar_scores
        if shared is None:
            spread = self.scores**2 @ gain + np.vecdot(scalars, scalars)
            left = np.maximum(1 - regression.precision * spread, 1e-12)
            return resid / left[:, None], spread / left
        factor, variance = np.hstack([scalars, self.scores * np.sqrt(gain)]), np.empty(len(resid))
        for group in shared.by_size(regression.chunks[0].stop):
            errors, variance[group.ravel()] = shared.leave_out(group, factor[group], resid[group])
            resid[group] = errors.reshape(*group.shape, -1)
        return resid, variance

    def coef(self, gains: Floats) -> Floats:
        """Return the blocks' stacked coefficients, for a column of gains for each response."""
        return self.posterior.root[:, None] * (self.posterior.axes @ (gains * self.moments))


@dataclass(frozen=True)
class ColumnsFit:
    """A fit of K responses on the rows of ``working``.

    Attributes
    ----------
    coefficients : Coefficients
        With a column for each response.
    held_out : (n, K)
        The predictions without each row's subject.
    variance : (n,)
        Their variance over that of the errors, on average over the responses.
    freedom : (blocks,)
        Effective degrees of freedom, summed over the responses.
    """

    working: Working
    responses: Floats
    coefficients: Coefficients
    held_out: Floats
    variance: Floats
    freedom: Floats

    @property
    def resid(self) -> Floats:
        """The held-out residuals."""
        return self.responses - self.held_out


@dataclass(frozen=True)
class _Candidate:
    """One multiple of one prior, for the ``columns`` that it might suit."""

    member: int
    gain: Floats
    columns: Ints
    resid: Floats
    variance: Floats


def average_columns(
    working: Working, responses: Floats, priors: Sequence[Prior], pooled: bool = False
) -> ColumnsFit:
    """Weigh every multiple of every prior as `average` does, for each column by itself.

    ``pooled`` columns are weighed together instead, so that all are smoothed alike.
    """
    members = [ColumnPosterior(working.posterior(prior), responses) for prior in priors]
    candidates, scores = _score_candidates(working, members, pooled)
    shares = np.transpose([votes(column) for column in scores.T]) * np.ones(responses.shape[1])

    held_out, variance = responses.copy(), np.zeros(len(responses))
    gains = [np.zeros_like(member.moments) for member in members]
    for candidate, share in zip(candidates, shares, strict=True):
        held_out[:, candidate.columns] -= share[candidate.columns] * candidate.resid
        variance += share.mean() * candidate.variance
        gains[candidate.member] += np.outer(candidate.gain, share)

    problem = working.problem
    width = responses.shape[1]
    blocks: list[Floats] = [np.zeros((each.shape[1], width)) for each in problem.columns]
    freedom = float(width) * problem.n_free
    for prior, member, gain in zip(priors, members, gains, strict=True):
        by_column = prior.split(member.posterior.freedom(gain.sum(axis=1)))
        for j, coef in prior.split(member.coef(gain)).items():
            blocks[j][: len(coef)] += coef
            freedom[j] += by_column[j].sum()
    coefficients = _with_scalars(working, responses, blocks)
    return ColumnsFit(working, responses, coefficients, held_out, variance, freedom)


def _score_candidates(
    working: Working, members: Sequence[ColumnPosterior], pooled: bool
) -> tuple[list[_Candidate], Floats]:
    """Return the plausible fits, and a row of scores for each: infinite where it is not."""
    deviances = [member.deviances(member.posterior.multiples) for member in members]
    if pooled:
        deviances = [table.sum(axis=1, keepdims=True) for table in deviances]
    least = np.vstack(deviances).min(axis=0)
    count, width = members[0].adjusted.shape
    window = HOPELESS + 0.3 * count if count <= AMPLE_ROWS else 0
    candidates, scores, counts = [], [], None
    for position, (member, table) in enumerate(zip(members, deviances, strict=True)):
        gains = member.posterior.gains(member.posterior.multiples)
        for gain, deviance in zip(gains, table, strict=True):
            plausible = deviance <= least + window
            if not plausible.any():
                continue
            columns = np.arange(width) if pooled else np.flatnonzero(plausible)
            resid, variance = member.held_out(gain, columns)
            if counts is None:
                counts = working.counts * (variance < ALONE)
            squares = counts @ resid**2 + 1e-30
            rows = working.problem.weights[counts > 0].sum()
            loss = rows * (np.log(squares).sum() if pooled else np.log(squares))
            score = np.full(len(deviance), np.inf)
            score[plausible] = (deviance[plausible] + loss) / 2
            candidates.append(_Candidate(position, gain, columns, resid, variance))
            scores.append(score)
    return candidates, np.array(scores)


def _with_scalars(working: Working, responses: Floats, blocks: list[Floats]) -> Coefficients:
    """Regress what the blocks leave of the responses on the unpenalised columns."""
    problem, null = working.problem, working.regression(Prior({}))
    no_scalars = np.zeros((problem.scalars.shape[1], responses.shape[1]))
    left = responses - Coefficients(no_scalars, blocks).predict(problem.scalars, problem.columns)
    unpenalised = null.scalar_root @ (null.whiten(null.scalar_scores).T @ null.whiten(left))
    scalars, *free = np.split(unpenalised, np.cumsum([len(no_scalars), *problem.n_free])[:-1])
    for coef, own in zip(blocks, free, strict=True):
        coef[: len(own)] += own
    return Coefficients(scalars, blocks)
