"""The statements of an R script that have the comment `# r2check: ignore`."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.audit.events import Event, select_events
from harness.model.source_location import SourceLocation


@dataclass(frozen=True)
class Waiver:
    """A statement whose checks do not count for the exit status.

    Attributes
    ----------
    location : SourceLocation
        Its first line.
    last_line : int
        In the file and cell of `location`.
    reason : str
        The rest of the comment, which may be empty.
    """

    location: SourceLocation
    last_line: int
    reason: str = ""

    def covers_any(self, locations: Iterable[SourceLocation]) -> bool:
        """Return True if one of `locations` is within the lines of the statement."""
        first = self.location
        return any(
            (location.file, location.cell) == (first.file, first.cell)
            and (first.line or 1) <= (location.line or 0) <= self.last_line
            for location in locations
        )


def collect_waivers(events: list[Event]) -> tuple[Waiver, ...]:
    """Return the distinct waivers in `events`, which r_scripts/capture/waivers.R wrote."""
    waivers = []
    for event in select_events(events, "waiver"):
        last_line = (event.location.line or 1) + int(event.fields["line_count"]) - 1
        waivers.append(Waiver(event.location, last_line, event.fields["reason"]))
    return tuple(dict.fromkeys(waivers))
