"""Unchecked calls and script failures, for R and for Python."""

from dataclasses import dataclass
from typing import Literal

from harness.model.source_location import SourceLocation

Cause = Literal["kind", "strata", "repeated", "failed", "skipped", "elsewhere", "package", "subprocess", "unreadable"]


@dataclass(frozen=True)
class UncheckedCall:
    """Models that were fitted at one location, or may have been, and that are not among the fits.

    Attributes
    ----------
    location : SourceLocation
    function : str
        Such as "lmer"; a saved model's class; empty if it is not known.
    call : str
        The call's source text; empty if it was built from strings, and in Python. For a saved model, the R expression
        that selects it, such as `fits$base`.
    count : int
        How many times this happened.
    cause : str
        "kind": a kind of model that cannot be checked. "strata": an aov with Error(). "repeated": the runs of a call
        beyond those that are checked. "failed": R could not extract the statistics. "skipped": code that did not
        run though the script continued. "elsewhere": code that ran in another R process. "package": a package's
        internal fits. In a port, "subprocess" and "unreadable" stand for "elsewhere" and "failed".
    message : str
        The cause as a message for the user.
    """

    location: SourceLocation
    function: str
    call: str
    count: int
    cause: Cause
    message: str


@dataclass(frozen=True)
class ScriptFailure:
    """Why a script did not run to its end.

    Attributes
    ----------
    location : SourceLocation
        The innermost statement of the user's that was running. After a crash, the top-level one.
    cause : str
        "error", "quit", "timeout", "crash", or "capture" if the capture log is incomplete. A `quit()` with status 0 as
        the last statement is an ordinary end.
    reason, hint : str
        What happened and what to do, each on one line, as in R2CheckError. The hint may be empty.
    packages : tuple of str
        The packages that the script asked for and that could not be installed.
    """

    location: SourceLocation
    cause: Literal["error", "quit", "timeout", "crash", "capture"]
    reason: str
    hint: str = ""
    packages: tuple[str, ...] = ()
