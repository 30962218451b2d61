"""Read the capture logs of a script, in R or in Python, and check that no event is missing.

Each process or thread appends to its own `events-*` file. A record is the payload's size, the payload, and then the
size again with the event's number, from 1. The three numbers are doubles, since R has no 64-bit integer.
"""

import heapq
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.audit.events import Event, select_events
from harness.audit.supervised_process import SupervisedProcess
from harness.model.source_location import SourceLocation

_HEADER = struct.Struct("d")
_TRAILER = struct.Struct("dd")


@dataclass(frozen=True)
class LogFile:
    payloads: list[bytes]  # up to the first invalid record
    error: str = ""  # empty if every record is valid


@dataclass(frozen=True)
class EventLog:
    """The events of all of a script's processes and threads."""

    script: SourceLocation
    directory: Path
    events: list[Event]  # in order of time
    write_error: str  # why the capture code could not write an event; empty if it always could
    integrity_error: str  # why events may be missing; empty if none is
    has_invalid_record: bool
    is_absent: bool  # the capture code never ran


def read_event_log(
    process: SupervisedProcess, script: SourceLocation, decode_event: Callable[[bytes], Event]
) -> EventLog:
    """Return the log of `script`, which `process` has finished running. `decode_event` decodes one payload."""
    log_files = read_log_files(process.directory)
    event_streams = [map(decode_event, log_file.payloads) for log_file in log_files]
    events = list(heapq.merge(*event_streams, key=lambda event: event.time))
    record_errors = [log_file.error for log_file in log_files if log_file.error]
    if record_errors:
        integrity_error = record_errors[0]
    elif not select_events(events, "close"):
        integrity_error = "the closing event is missing"
    elif any(process.directory.glob("writing-*")):
        integrity_error = "a process was killed while it wrote an event"
    else:
        integrity_error = ""
    write_error = process.read_capture_error()
    is_absent = not (log_files or write_error)
    return EventLog(script, process.directory, events, write_error, integrity_error, bool(record_errors), is_absent)


def read_log_files(directory: Path) -> list[LogFile]:
    """Return the records of each log file in `directory`."""
    return [_read_log_file(path) for path in sorted(directory.glob("events-*"))]


def _read_log_file(path: Path) -> LogFile:
    payloads: list[bytes] = []
    file_size = path.stat().st_size
    previous_number = 0
    with path.open("rb") as stream:
        while stream.tell() < file_size or not payloads:
            truncated = LogFile(payloads, f"event {previous_number + 1} is truncated")
            available = file_size - stream.tell() - _HEADER.size - _TRAILER.size
            if available < 0 or not 0 <= (size := _HEADER.unpack(stream.read(_HEADER.size))[0]) <= available:
                return truncated
            payload = stream.read(int(size))
            repeated_size, number = _TRAILER.unpack(stream.read(_TRAILER.size))
            if repeated_size != size:
                return truncated
            # The numbers restart if a fork gets the process ID of an earlier one.
            if number not in (1, previous_number + 1):
                return LogFile(payloads, f"event {previous_number + 1} is missing")
            payloads.append(payload)
            previous_number = int(number)
    return LogFile(payloads)
