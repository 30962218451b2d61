"""The file hashes, versions, unchecked calls and failure of a script, in R or in Python."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.audit.capture_types import ScriptFailure, UncheckedCall


@dataclass(frozen=True)
class ScriptMetadata:
    script: str  # as it was given
    files: dict[str, str]  # the SHA-256 of the script, and of each file of the user's that it sourced or imported
    versions: dict[str, str]
    unchecked: tuple[UncheckedCall, ...]
    failure: ScriptFailure | None


def hash_files(files: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each of `files` that exists. A temporary file that a script ran may have been deleted."""
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files if Path(file).is_file()}


def resolve_relative_path(path: Path) -> str:
    """Return `path`, with symbolic links resolved, relative to the current directory."""
    return os.path.relpath(path.resolve())
