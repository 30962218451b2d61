"""The specification of a supported R function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from harness.data.vectors import Numeric, Vector


class Basis(Protocol):
    """The parameters that a function such as `poly` estimated from the data, as built-in values."""

    @property
    def variable_count(self) -> int:
        """The number of leading arguments of the call that are variables."""

    def apply(self, *variables: Vector) -> Numeric:
        """Return the basis evaluated at `variables`."""


@dataclass(frozen=True)
class Function:
    """The implementation of one R function.

    Attributes
    ----------
    evaluate
        Takes R's arguments in R's order, with `_` for `.` in their names. It raises ValueError where R raises an
        error, and UnsupportedError where R returns a value that it cannot compute.
    write
        Returns the call as pandas code, or None if pandas has no equivalent. It takes the call's value, and then
        the arguments of `evaluate`, each as an `Argument`. For a function with `learn`, the code evaluates to
        the estimated basis, as a function of the first argument.
    package
        The R package that exports the function.
    learn
        Returns the basis that R stores for prediction, if there is one. It takes the arguments of `evaluate`.
    """

    evaluate: Callable[..., Vector]
    write: Callable[..., str | None] | None = None
    package: str = "base"
    learn: Callable[..., Basis] | None = None
