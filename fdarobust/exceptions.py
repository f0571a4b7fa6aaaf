"""Errors and warnings. Each message gives the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class FdaRobustError(Exception):
    """Base class of the errors that this package raises."""


class DataError(FdaRobustError, ValueError):
    """The data cannot be used as they are."""


class FormulaError(FdaRobustError, ValueError):
    """The formula cannot be read, or names something that is not there."""


class OptionError(FdaRobustError, ValueError):
    """An option has a bad value, or does not go with another."""


class ModelFileError(FdaRobustError, ValueError):
    """A model cannot be saved, or a file is not a model that this version can open."""


class NotAvailableError(FdaRobustError, ValueError):
    """The quantity asked for does not exist for this fit."""


class TooLargeError(FdaRobustError, MemoryError):
    """The request does not fit in memory."""


class FdaRobustWarning(UserWarning):
    """Base class of the warnings that this package gives."""


class ConvergenceWarning(FdaRobustWarning):
    """A fit stopped before it reached its tolerance."""


class ExtrapolationWarning(FdaRobustWarning):
    """New data lie far outside the data that the model was fitted on."""


class SmallSampleWarning(FdaRobustWarning):
    """There are too few rows for the level that was asked for."""


def suggest(word: object, choices: Iterable[object]) -> str:
    """The closing sentence of an error about an unknown name."""
    names = [str(choice) for choice in choices]
    if not names:
        return "There are none to choose from."
    if close := get_close_matches(str(word), names, n=1):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(repr(name) for name in names[:10])
    return f"Choose from {shown}{', ...' if len(names) > 10 else ''}."


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is none of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{name}={value!r} is not known. {suggest(value, choices)}")
