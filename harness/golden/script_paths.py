"""Paths and source locations as the index of a script stores them: relative to the script's directory."""

import os
from pathlib import Path

from harness.audit.script_metadata import resolve_relative_path
from harness.golden.format import Record
from harness.model.source_location import SourceLocation


def to_stored_path(file: str, script: Path) -> str:
    """Return `file` relative to the directory of `script`, as the index stores it."""
    return script.name if file == str(script) else os.path.relpath(file, script.parent.resolve())


def from_stored_path(file: str, script: Path) -> str:
    """Return the path that reports show for the index's path `file`."""
    return str(script) if file == script.name else resolve_relative_path(script.parent / file)


def serialize_location(location: SourceLocation, script: Path) -> Record:
    return {"file": to_stored_path(location.file, script), "line": location.line, "cell": location.cell}


def deserialize_location(entry: Record, script: Path) -> SourceLocation:
    return SourceLocation(from_stored_path(entry["file"], script), entry["line"], entry["cell"])
