"""Build a port's output records from the entries of injected/outputs.py and injected/file_access.py."""

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.audit.events import Event, select_events
from harness.audit.output_files import read_output_file
from harness.audit.script_metadata import resolve_relative_path
from harness.model.output_record import OutputRecord
from harness.model.source_location import SourceLocation

_CACHE_DIRECTORY = re.compile(r"\.?cache(dir)?|[._]\w*_cache_*|Caches|\.ipynb_checkpoints|\.matplotlib|joblib")
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(  .*\n)+.*\n?", re.MULTILINE)
_OVERWRITTEN_TEXT = re.compile(r"^.*\r", re.MULTILINE)


@dataclass(frozen=True)
class PortOutputs:
    records: tuple[OutputRecord, ...]
    read_files: frozenset[str]  # excluding those that the port had written before it read them
    written_files: frozenset[str]


@dataclass
class _PrintedText:
    index: int
    locations: tuple[SourceLocation, ...]  # the innermost first
    parts: list[str] = field(default_factory=list)
    omission: Literal["", "limit", "unreadable"] = ""


@dataclass(frozen=True)
class _WrittenFile:
    index: int
    locations: tuple[SourceLocation, ...]
    offset: int  # the size of the content that the port found in the file and did not truncate
    is_appended: bool
    previous_change_time: int  # in nanoseconds; 0 if the file did not exist


def collect_outputs(
    events: Iterable[Event], locate: Callable[[str, int], SourceLocation], script: SourceLocation
) -> PortOutputs:
    """Return the outputs in `events`. `locate` converts a file and line; `script` is the default location."""
    entries = [entry for event in select_events(events, "outputs") for entry in event.fields["entries"]]
    texts: list[_PrintedText] = []
    files: dict[Path, _WrittenFile] = {}
    read_paths: set[Path] = set()
    for index, (_, kind, call_stack, content) in enumerate(sorted(entries, key=lambda entry: entry[0])):
        locations = tuple(locate(file, line) for file, line in call_stack) or (script,)
        if kind in ("text", "omission"):
            if not texts or texts[-1].locations != locations or (texts[-1].omission and kind == "text"):
                texts.append(_PrintedText(index, locations))
            if kind == "text":
                texts[-1].parts += content
            else:
                texts[-1].omission = content
        elif kind == "read":
            path = Path(content).resolve()
            if path not in files or files[path].offset:
                read_paths.add(path)
        elif kind == "write":
            path, file = Path(content[0]).resolve(), _WrittenFile(index, locations, *content[1:])
            if path not in files or not file.offset:
                files[path] = file
        else:
            _move_files(files, Path(content[0]).resolve(), Path(content[1]).resolve(), keeps_source=kind == "copy")

    project_directories = (Path.cwd(), Path(script.file).resolve().parent)
    files = {
        path: file
        for path, file in files.items()
        if _is_modified(path, file) and not _is_temporary(path, project_directories)
    }
    records = [(text.index, _build_text_record(text)) for text in texts]
    records += [(file.index, _build_file_record(path, file)) for path, file in files.items()]
    return PortOutputs(
        tuple(record for _, record in sorted(records, key=lambda pair: pair[0]) if record),
        frozenset(resolve_relative_path(path) for path in read_paths if path.exists()),
        frozenset(map(resolve_relative_path, files)),
    )


def _move_files(files: dict[Path, _WrittenFile], source: Path, target: Path, keeps_source: bool) -> None:
    """Update `files` for a rename or a copy of the file or directory `source`, which the port may not have written."""
    paths = [source] if source in files else [path for path in files if path.is_relative_to(source)]
    moved = {target / path.relative_to(source): files[path] if keeps_source else files.pop(path) for path in paths}
    files.pop(target, None)
    files.update(moved)


def _is_modified(path: Path, file: _WrittenFile) -> bool:
    """Return whether `path` changed after the port's attempt to open it, which may have failed."""
    return path.is_file() and path.stat().st_ctime_ns != file.previous_change_time


def _is_temporary(path: Path, project_directories: tuple[Path, ...]) -> bool:
    """Return whether `path` is in a cache or temporary directory that contains none of `project_directories`."""
    temporary_directory = Path(tempfile.gettempdir()).resolve()
    return any(
        (_CACHE_DIRECTORY.fullmatch(ancestor.name) or ancestor.parent == temporary_directory)
        and not any(
            project.is_relative_to(ancestor) or project == temporary_directory for project in project_directories
        )
        for ancestor in (path, *path.parents)
    )


def _build_text_record(printed: _PrintedText) -> OutputRecord | None:
    text = "".join(printed.parts).replace("\r\n", "\n")
    text = _TRACEBACK.sub("", _OVERWRITTEN_TEXT.sub("", text))
    if printed.omission:  # the last line may end within a number
        text = text[: text.rfind("\n") + 1]
    if not (text or printed.omission):
        return None
    return OutputRecord(printed.locations[0], printed.locations[1:], text, omission=printed.omission)


def _build_file_record(path: Path, file: _WrittenFile) -> OutputRecord | None:
    location, via = file.locations[0], file.locations[1:]
    record = read_output_file(path, location, via, file.offset if file.is_appended else 0)
    if record and file.offset and not file.is_appended:  # what the port wrote cannot be separated from what it found
        return OutputRecord(location, via, file=record.file, omission="unreadable")
    return record
