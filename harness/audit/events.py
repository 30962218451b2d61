"""The events that a script's capture code reports, in one form for R and for Python.

To add a kind of event, call `write_event` with it in the capture code, and read it with `select_events`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.model.source_location import SourceLocation


@dataclass(frozen=True)
class Event:
    """One decoded event.

    Attributes
    ----------
    kind : str
        Both languages report "fit", "unchecked", "error", "quit", "source", "versions" and "close". R also reports
        "start" and "progress", and Python "end".
    time : float
        Seconds since the epoch.
    location : SourceLocation
        Where it happened. For an event with no location, this is the script, with no line.
    via : tuple of SourceLocation
        The statements that led to `location`, the innermost first.
    call : str
        The source text of the call at `location`, if it is known.
    fields : dict
        The other arguments of `write_event`.
    """

    kind: str
    time: float
    location: SourceLocation
    via: tuple[SourceLocation, ...] = ()
    call: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


def select_events(events: Iterable[Event], *kinds: str) -> list[Event]:
    """Return those of `events` whose kind is in `kinds`, in order."""
    return [event for event in events if event.kind in kinds]


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with each run of whitespace replaced by a space."""
    return " ".join(text.split())
