"""The exception classes of r2check."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class R2CheckError(Exception):
    """The base class of r2check's errors. Its message is shown to the user unchanged.

    Attributes
    ----------
    reason : str
        The cause of the error.
    hint : str
        A suggested fix, or "". It follows `reason` in the message.
    """

    def __init__(self, reason: str, *, hint: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.reason}; {self.hint}" if self.hint else self.reason

    def with_context(self, context: str) -> Self:
        """Return a copy of the error whose reason is prefixed with `context`: a file, column or expression."""
        return type(self)(f"{context}: {self.reason}", hint=self.hint)


class InputError(R2CheckError, ValueError):
    """A file, formula or option is invalid."""


class UnsupportedError(InputError):
    """The R code has no Python implementation in r2check. `--allow-r-code` evaluates it in R."""


class RUnavailableError(R2CheckError):
    """No R could be installed or started."""


def suggest_alternatives(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return an error message suffix with the closest of `known_names` to `unknown_name`, or else the first ten."""
    names_by_casefold = {name.casefold(): name for name in known_names}
    if close_matches := get_close_matches(unknown_name.casefold(), names_by_casefold, n=1):
        return f"; did you mean {names_by_casefold[close_matches[0]]!r}?"
    names = [repr(name) for name in names_by_casefold.values()]
    ellipsis = ", …" if len(names) > 10 else ""
    return f"; the choices are {', '.join(names[:10])}{ellipsis}"
