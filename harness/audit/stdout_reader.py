"""Read R's stdout while R runs, and split it at the markers that r_scripts/capture/outputs.R writes.

A marker is a random prefix, one of these, and the byte 3:

    S<id>            the top-level statement `id` is running
    (<id> <digits>   the site `id` starts to print. With no id, its text is omitted
    )                that site has finished
    A<digits>        the text since the previous marker ends with the statement's visible value
    D                the same, and that text is omitted
    F<id> <n> <path> the site or statement `id` writes to a file, from byte `n`
"""

import os
import secrets
import select
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

MAX_STATEMENT_BYTES = 4 << 20
MAX_TOTAL_BYTES = 32 << 20
_MAX_SEGMENT_COUNT = 300_000
_READ_SIZE = 1 << 20
_SMALL_READ_SIZE = 4096
_POLL_INTERVAL_SECONDS = 0.002


@dataclass
class Segment:
    """Consecutive text from one site or statement, or a write by it to the file at `path`."""

    writer_id: str
    digits: int = 0
    content: bytearray = field(default_factory=bytearray)
    is_truncated: bool = False
    path: str = ""
    offset: int = 0  # the first byte of the file that this writer wrote


class StdoutReader:
    """A pipe that a thread drains. Start R within `open_pipe`, and call `finish` when R has ended."""

    def __init__(self) -> None:
        self.marker_prefix = f"\x02{secrets.token_hex(4)}"
        self._read_descriptor, self._write_descriptor = os.pipe()
        self._thread = threading.Thread(target=self._drain_pipe, daemon=True)
        self._has_process_ended = False
        self._is_complete = False
        self._segments: list[Segment] = []
        self._files: dict[tuple[str, str], tuple[int, Segment]] = {}
        self._statement_id = ""
        self._site_stack: list[tuple[str, int]] = []
        self._unmarked_segment: Segment | None = None
        self._byte_counts = Counter[str]()
        self._total_byte_count = 0
        self._truncated_ids: set[str] = set()

    @contextmanager
    def open_pipe(self) -> Iterator[int]:
        """Start the thread, and yield the descriptor to write to."""
        self._thread.start()
        try:
            yield self._write_descriptor
        finally:
            os.close(self._write_descriptor)

    def finish(self) -> list[Segment]:
        """Return the segments in order. A write to a file appears once for each writer, where it last occurred."""
        self._has_process_ended = True
        self._thread.join()
        if not self._is_complete:
            self._segments.append(Segment("", is_truncated=True))
        indexed = [*self._files.values(), *enumerate(self._segments)]
        return [segment for _, segment in sorted(indexed, key=lambda item: item[0])]

    def _drain_pipe(self) -> None:
        prefix = self.marker_prefix.encode()
        pending = b""
        poller = select.poll()
        poller.register(self._read_descriptor)
        with os.fdopen(self._read_descriptor, "rb", buffering=0) as pipe:
            while True:
                # A process that left R's process group can hold the pipe open, so there may be no end of file.
                is_last_read = self._has_process_ended
                chunk = pipe.read(_READ_SIZE) if poller.poll(0 if is_last_read else 50) else None
                if chunk:
                    pending = self._parse_chunk(pending + chunk, prefix)
                if is_last_read or chunk == b"":
                    break
                if chunk and len(chunk) < _SMALL_READ_SIZE:
                    time.sleep(_POLL_INTERVAL_SECONDS)  # R flushes each string; do not wake for every one
        self._add_text(pending)
        self._is_complete = True

    def _parse_chunk(self, chunk: bytes, prefix: bytes) -> bytes:
        """Process `chunk`, and return its end if that may be an incomplete marker."""
        start = chunk.rfind(prefix)
        if start < 0 or b"\x03" in chunk[start:]:
            start = chunk.rfind(prefix[:1], -len(prefix))
        if start < 0 or b"\x03" in chunk[start:]:
            start = len(chunk)
        text, *parts = chunk[:start].split(prefix)
        self._add_text(text)
        for part in parts:
            marker, _, text = part.partition(b"\x03")
            self._apply_marker(os.fsdecode(marker))
            self._add_text(text)
        return chunk[start:]

    def _apply_marker(self, marker: str) -> None:
        kind = marker[:1]
        writer_id, _, argument = marker[1:].partition(" ")
        if kind == "F":
            offset, _, path = argument.partition(" ")
            write = Segment(writer_id, path=path, offset=int(offset))
            _, previous_write = self._files.pop((writer_id, path), (0, write))
            write.offset = min(write.offset, previous_write.offset)
            self._files[writer_id, path] = len(self._segments), write
            return
        if kind == "(":
            self._site_stack.append((writer_id, int(argument or 0)))
        elif kind == ")":
            del self._site_stack[-1:]
        elif kind == "S":
            self._statement_id = writer_id
            self._site_stack.clear()
        elif kind == "A" and self._unmarked_segment:
            self._unmarked_segment.digits = int(writer_id)
        elif kind == "D" and self._unmarked_segment:
            self._total_byte_count -= len(self._segments.pop().content)
        self._unmarked_segment = None

    def _add_text(self, text: bytes) -> None:
        if not text:
            return
        writer_id, digits = self._site_stack[-1] if self._site_stack else (self._statement_id, 0)
        if (self._site_stack and not writer_id) or writer_id in self._truncated_ids:
            return
        segment = self._unmarked_segment
        if self._site_stack and self._segments:
            previous = self._segments[-1]
            segment = previous if (previous.writer_id, previous.digits) == (writer_id, digits) else None
        if segment is None:
            segment = Segment(writer_id, digits)
            self._segments.append(segment)
        if not self._site_stack:
            self._unmarked_segment = segment
        capacity = min(MAX_STATEMENT_BYTES - self._byte_counts[writer_id], MAX_TOTAL_BYTES - self._total_byte_count)
        kept = text[: capacity if len(self._segments) <= _MAX_SEGMENT_COUNT else 0]
        segment.content += kept
        self._byte_counts[writer_id] += len(kept)
        self._total_byte_count += len(kept)
        if len(kept) < len(text):
            segment.is_truncated = True
            self._truncated_ids.add(writer_id)
