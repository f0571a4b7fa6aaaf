"""Refitting with each ``regions=True`` coefficient function cut down to where it matters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.lasso.regions import Regions, find_regions
from fdarobust.mixed.average import fit
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.robust.search import Found
from fdarobust.terms.linear import LinearTerm


def _integrals(term: LinearTerm, columns: Floats) -> Floats:
    """Against the B-splines, from the columns of a term that is not yet restricted."""
    return columns @ np.linalg.inv(term.modes.to_splines(np.eye(term.basis.size)))


def with_regions(terms: Sequence[LinearTerm]) -> dict[int, LinearTerm]:
    return {j: term for j, term in enumerate(terms) if term.curve.options.regions}


def locate(working: Working, prior: Prior, terms: Mapping[int, LinearTerm]) -> dict[int, Regions]:
    """The regions of those of ``terms`` that are in the prior, given its other blocks."""
    wanted = [j for j in prior.terms if j in terms]
    if not wanted:
        return {}
    columns, others = working.problem.columns, prior.without(wanted)
    regression = working.regression(others)
    white = regression.whiten
    found = find_regions(
        white(regression.y[:, None])[:, 0],
        np.ones(len(regression.y)),
        [white(_integrals(terms[j], columns[j])) for j in wanted],
        white(regression.scalars),
        white(np.hstack(regression.blocks)) * np.sqrt(others.stacked) if others.terms else None,
        working.likelihood.freedom + regression.scalars.shape[1],
    )
    return dict(zip(wanted, found, strict=True))


def restrict(smooth: Found, terms: Sequence[LinearTerm]) -> tuple[Found, list[LinearTerm]]:
    """The fit on the regions, with the same rows and curves, and its terms."""
    working, prior, terms = smooth.fit.working, smooth.fit.prior, list(terms)
    if not (located := locate(working, prior, with_regions(terms))):
        return smooth, terms
    blocks = list(working.problem.blocks)
    for j, regions in located.items():
        modes = regions.modes
        columns = modes.from_integrals(_integrals(terms[j], blocks[j].columns))
        blocks[j] = replace(blocks[j], columns=columns, roughness=modes.roughness)
        terms[j] = replace(terms[j], modes=modes)
        prior = prior.joined(Prior({j: regions.variance / modes.roughness}))
    final = fit(replace(working, problem=replace(working.problem, blocks=blocks)), [prior])
    converged = smooth.converged and final.converged
    return replace(smooth, fit=final, converged=converged), terms
