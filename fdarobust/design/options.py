"""What a model is told besides its formula and data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fdarobust.exceptions import OptionError, require_choice
from fdarobust.families import Family


@dataclass(frozen=True, eq=False)
class ModelOptions:
    """See `FunctionalLinearModel`."""

    family: Family
    missing: str = "drop"
    weights: Any = None
    weight_type: str | None = None
    subjects: Any = None
    offset: Any = None
    exposure: Any = None
    status: Any = None
    strata: Any = None
    replicates: Any = None

    def __post_init__(self) -> None:
        require_choice("missing", self.missing, ("drop", "raise"))
        if self.weight_type is not None:
            require_choice("weight_type", self.weight_type, ("frequency", "relative"))
            if self.weights is None:
                raise OptionError("weight_type= says how to read weights=. Pass those too.")
        self._check_follow_up()
        if self.exposure is not None and not self.family.takes_exposure:
            raise OptionError(
                f"exposure= is for counts and amounts, and the family is {self.family.name!r}. "
                "Pass family='poisson' or 'negative_binomial', or use offset=."
            )

    def _check_follow_up(self) -> None:
        family = self.family
        if family.has_baseline and self.status is None:
            raise OptionError(
                f"family={family.name!r} needs status=, which is 1 for an event and 0 for a "
                "censored row. If no row is censored, pass status=1."
            )
        for name in ("status", "strata"):
            if getattr(self, name) is not None and not family.has_baseline:
                raise OptionError(
                    f"{name}= is for a time to an event, and the family is {family.name!r}. "
                    "Pass family='cox'."
                )

    @property
    def roles(self) -> dict[str, Any]:
        """The variables that are no terms, each as its values or its column's name."""
        names = ("weights", "subjects", "replicates", "offset", "exposure", "status", "strata")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def reserved(self) -> list[str]:
        return [given for given in self.roles.values() if isinstance(given, str)]
