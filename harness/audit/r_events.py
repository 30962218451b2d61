"""Decode the events that r_scripts/capture/log.R wrote."""

import io
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

from harness.audit.events import Event
from harness.model.source_location import SourceLocation


def decode_r_event(payload: bytes, locate: Callable[[str, int], SourceLocation], script: SourceLocation) -> Event:
    """Return the event in `payload`. `locate` converts a file and line; `script` is the default location.

    R has no scalars, so a field that is text becomes one string, a number a float, and NULL None. Inside a field that
    is a list, text stays a list of strings, and numbers stay float64 bytes.
    """
    fields = {name: _convert_field(value) for name, value in _read_value(io.BytesIO(payload)).items()}
    kind, time, source = fields.pop("kind"), fields.pop("time"), fields.pop("location", None)
    if source is None:
        return Event(kind, time, script, fields=fields)
    lines = memoryview(source["line"] + source["via_lines"]).cast("d")
    location, *via = map(locate, source["file"] + source["via_files"], map(int, lines))
    return Event(kind, time, location, tuple(via), source["text"][0], fields)


def decode_number(content: bytes) -> float:
    """Return the one float64 in `content`."""
    return float(struct.unpack("d", content)[0])


def _read_value(stream: BinaryIO) -> Any:
    """Return the next value in `stream`. This is the inverse of `encode_value` in log.R."""
    tag = stream.read(1)
    if tag == b"L":
        return {name: _read_value(stream) for name in _read_value(stream)}
    length = int(decode_number(stream.read(8)))
    if tag == b"A":
        return [_read_value(stream) for _ in range(length)]
    content = stream.read(length)
    return content.decode(errors="replace").split("\0")[:-1] if tag == b"T" else content


def _convert_field(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    if isinstance(value, bytes) and len(value) <= struct.calcsize("d"):
        return decode_number(value) if value else None
    return value
