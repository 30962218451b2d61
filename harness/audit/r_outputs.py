"""Build the records of what an R script printed and wrote, from its stdout and its events."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from harness.audit.events import Event, select_events
from harness.audit.output_files import read_output_file
from harness.audit.stdout_reader import Segment
from harness.model.output_record import OutputRecord
from harness.model.source_location import SourceLocation

# A line with a carriage return inside it is a progress bar. The others are the trace of optim() and nnet().
_PROGRESS_LINE = re.compile(
    r"^(?:[^\r\n]*\r(?!\n).*|(?:initial|iter +\d+|final) +value \S+ ?|# weights: .*|stopped after \d+ iterations)$\n?",
    re.MULTILINE,
)


def build_outputs(
    segments: list[Segment],
    events: list[Event],
    locate: Callable[[str, int], SourceLocation],
    script: SourceLocation,
    temporary_directory: Path,
) -> tuple[OutputRecord, ...]:
    """Return the records of `segments`, in order, reading each written file that is not in `temporary_directory`."""
    statements = {event.fields["id"]: event for event in select_events(events, "output_statement")}
    templates = {writer_id: _build_template(event, locate) for writer_id, event in statements.items()}
    rounded_ids = {writer_id for writer_id, event in statements.items() if event.fields["is_rounded"]}
    hidden_ids = {writer_id for writer_id, event in statements.items() if event.fields["is_hidden"]}
    unknown = OutputRecord(script)  # R was killed before the statement ended
    for site in select_events(events, "output_site"):
        site_id, statement_id = site.fields["id"], site.fields["statement"]
        templates[site_id] = replace(templates.get(statement_id, unknown), location=site.location, via=site.via)
        if statement_id in rounded_ids or statement_id not in statements:
            rounded_ids.add(site_id)

    file_writers: dict[str, list[OutputRecord]] = {}
    last_writes = {segment.path: segment for segment in segments if segment.path}
    offsets: dict[str, int] = {}
    shown_segments = []
    for segment in segments:
        if segment.path:
            offsets[segment.path] = min(offsets.get(segment.path, segment.offset), segment.offset)
            file_writers.setdefault(segment.path, []).append(templates.get(segment.writer_id, unknown))
        if last_writes[segment.path] is segment if segment.path else segment.writer_id not in hidden_ids:
            shown_segments.append(segment)

    def get_group_key(segment: Segment) -> object:
        template = templates.get(segment.writer_id, unknown)
        return segment.path, template.location, template.via

    records = []
    for _, grouped in groupby(shown_segments, get_group_key):
        group = list(grouped)
        if path := group[0].path:
            record = _read_file(Path(path), offsets[path], file_writers[path], temporary_directory)
        else:
            writer_ids = dict.fromkeys(segment.writer_id for segment in group)
            writers = [templates.get(writer_id, unknown) for writer_id in writer_ids]
            record = _join_text(group, writers, is_rounded=not rounded_ids.isdisjoint(writer_ids))
        if record:
            records.append(record)
    return tuple(records)


def _build_template(statement: Event, locate: Callable[[str, int], SourceLocation]) -> OutputRecord:
    """Return a record with the location and dependencies of `statement`, and no content."""
    dependencies = statement.fields["dependencies"]
    model_lines = map(int, memoryview(dependencies["model_lines"]).cast("d"))
    return OutputRecord(
        statement.location,
        statement.via,
        literals=tuple(dependencies["literals"]),
        model_locations=frozenset(map(locate, dependencies["model_files"], model_lines)),
        is_random=bool(statement.fields["is_random"]),
    )


def _add_dependencies(record: OutputRecord, writers: list[OutputRecord]) -> OutputRecord:
    if len(writers) == 1 and record is writers[0]:
        return record
    return replace(
        record,
        literals=tuple(dict.fromkeys(literal for writer in writers for literal in writer.literals)),
        model_locations=frozenset(location for writer in writers for location in writer.model_locations),
        is_random=any(writer.is_random for writer in writers),
    )


def _join_text(segments: list[Segment], writers: list[OutputRecord], *, is_rounded: bool) -> OutputRecord | None:
    """Return the record of the consecutive `segments` of one statement, or None if they have only progress lines."""
    text = _PROGRESS_LINE.sub("", b"".join(segment.content for segment in segments).decode(errors="replace"))
    is_truncated = any(segment.is_truncated for segment in segments)
    if is_truncated:
        text = text[: text.rfind("\n") + 1]  # the last line may end within a number
    elif not text:
        return None
    return replace(
        _add_dependencies(writers[0], writers),
        text=text,
        omission="limit" if is_truncated else "",
        significant_digits=0 if is_rounded else min(segment.digits for segment in segments),
    )


def _read_file(path: Path, offset: int, writers: list[OutputRecord], temporary_directory: Path) -> OutputRecord | None:
    if path.is_relative_to(temporary_directory) or path.is_relative_to("/dev"):
        return None
    record = read_output_file(path, writers[-1].location, writers[-1].via, offset)
    return record and _add_dependencies(record, writers)
