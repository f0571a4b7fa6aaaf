"""The kinds of term."""

from __future__ import annotations

from fdarobust.terms.base import ScalarTerm, Term
from fdarobust.terms.kernel import KernelTerm
from fdarobust.terms.linear import LinearTerm
from fdarobust.terms.smooth import SmoothTerm

# A term that is listed here can be saved and loaded and, if it is a ScalarTerm, used in a formula.
TERMS: dict[str, type[Term]] = {term.kind: term for term in (LinearTerm, KernelTerm, SmoothTerm)}


def scalar_terms() -> dict[str, type[ScalarTerm]]:
    """The terms that a formula can call, by their names in it."""
    return {kind: term for kind, term in TERMS.items() if issubclass(term, ScalarTerm)}
