"""Refitting with each ``regions=True`` coefficient function cut down to where it matters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fdarobust._typing import Floats
from fdarobust.mixed.average import fit
from fdarobust.mixed.prior import Prior
from fdarobust.mixed.working import Working
from fdarobust.regions.support import Regions, find_regions
from fdarobust.robust.flags import Flags
from fdarobust.robust.held_out import HeldOut
from fdarobust.robust.rows import BULK
from fdarobust.robust.search import Found
from fdarobust.terms.base import Term
from fdarobust.terms.linear import LinearTerm, curve_terms

# Unusual curves are taken as sound if the fit misses less than this share of them.
MOSTLY_FITTED = 0.35


def _integrals(term: LinearTerm, columns: Floats) -> Floats:
    """Against the B-splines, from the columns of a term that is not yet restricted."""
    return columns @ np.linalg.inv(term.modes.to_splines(np.eye(term.basis.size)))


def with_regions(terms: Sequence[Term]) -> dict[int, LinearTerm]:
    return {j: term for j, term in enumerate(curve_terms(terms)) if term.curve.options.regions}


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


def restrict(smooth: Found, flags: Flags, terms: Sequence[Term]) -> tuple[Found, list[Term]]:
    """The fit on the regions, with the same curves, and its terms.

    A smooth function can bend to make a fault in some curves harmless, which would pass for a
    region. So unusual curves have no say in the regions, and come back only if they then fit.
    """
    working, prior, terms = smooth.fit.working, smooth.fit.prior, list(terms)
    if not (wanted := {j: term for j, term in with_regions(terms).items() if j in prior.terms}):
        return smooth, terms
    unusual = flags.unusual(list(wanted)) & ~working.problem.protected
    located = locate(ordinary := working.reweighted(working.weights * ~unusual), prior, wanted)
    blocks = list(working.problem.blocks)
    for j, regions in located.items():
        modes = regions.modes
        columns = modes.from_integrals(_integrals(wanted[j], blocks[j].columns))
        blocks[j] = replace(blocks[j], columns=columns, roughness=modes.roughness)
        terms[j] = replace(wanted[j], modes=modes)
        prior = prior.joined(Prior({j: regions.variance / modes.roughness}))
    final = fit(replace(ordinary, problem=replace(working.problem, blocks=blocks)), [prior])
    if (working.weights * unusual).any():
        held_out = HeldOut(final)
        standardised = held_out.laws(final.working.counts > 0).standardised
        missed = np.abs(standardised) * held_out.spread > BULK
        if missed[unusual].mean() < MOSTLY_FITTED:
            weights = working.weights * ~(unusual & missed)
            final = fit(final.working.reweighted(weights), [prior])
    converged = smooth.converged and final.converged
    return replace(smooth, fit=final, converged=converged), terms
