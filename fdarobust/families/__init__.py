"""The laws that a response can have."""

from __future__ import annotations

from typing import Any

from fdarobust.exceptions import OptionError, require_choice
from fdarobust.families.base import Family
from fdarobust.families.binomial import Binomial
from fdarobust.families.counts import NegativeBinomial, Poisson
from fdarobust.families.cox import Cox
from fdarobust.families.gaussian import Gaussian
from fdarobust.families.multinomial import Multinomial
from fdarobust.families.positive import Gamma, Tweedie

__all__ = [
    "FAMILIES",
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
    "get_family",
]

# A family that is listed here can be named in family=, saved and loaded.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Binomial, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie, Cox)
}


def get_family(given: Any) -> Family:
    """Return the family for None, a name, a `Family` or one of statsmodels' family objects."""
    if given is None:
        return Gaussian()
    if isinstance(given, Family):
        return given
    if not isinstance(given, str):
        return _from_statsmodels(given)
    require_choice("family", given, FAMILIES)
    return FAMILIES[given]()


def _from_statsmodels(given: Any) -> Family:
    from statsmodels.genmod import families

    if isinstance(given, type) and issubclass(given, families.Family):
        raise OptionError(f"family={given.__name__} is a class. Call it: {given.__name__}().")
    names = ", ".join(map(repr, FAMILIES))
    if not isinstance(given, families.Family):
        raise OptionError(f"family must be {names} or a statsmodels family, not {given!r:.60}.")
    for family in FAMILIES.values():
        theirs: Any = getattr(families, family.__name__, ())
        if isinstance(given, theirs):
            # By name, since statsmodels' probit is a subclass of its logit.
            if (link := type(given.link).__name__.lower()) != family.link_name:
                raise OptionError(
                    f"The {link} link is not supported for the {family.name} family. "
                    f"Give it the {family.link_name} link, or pass family={family.name!r}."
                )
            return family.from_statsmodels(given)
    raise OptionError(f"The {type(given).__name__} family is not supported. Choose from {names}.")
