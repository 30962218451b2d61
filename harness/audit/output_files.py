"""Read a file that a script wrote. Each library is imported only when a file needs it."""

import bz2
import codecs
import gzip
import lzma
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.audit.script_metadata import resolve_relative_path
from harness.model.output_record import OutputRecord
from harness.model.source_location import SourceLocation

MAX_TEXT_BYTES = 4 << 20
MAX_CELLS = 20_000_000
MAX_TABLE_BYTES = 25 * MAX_CELLS

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITED_SUFFIXES = (".csv", ".csv2", ".tsv", ".tab", ".psv")
_POSSIBLY_DELIMITED_SUFFIXES = (".txt", ".dat", ".data", ".out", "")
_BINARY_TABLE_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xls", ".ods", ".dta", ".sav", ".zsav")
# Plots and serialized objects whose first bytes may be text.
_IGNORED_SUFFIXES = (
    ".svg",
    ".svgz",
    ".pdf",
    ".ps",
    ".eps",
    ".pgf",
    ".fig",
    ".rds",
    ".rda",
    ".rdata",
    ".pkl",
    ".pickle",
)


class SizeLimitError(Exception):
    """A file has more than MAX_CELLS cells or MAX_TABLE_BYTES bytes."""


def read_output_file(
    path: Path, location: SourceLocation, via: tuple[SourceLocation, ...], offset: int = 0
) -> OutputRecord | None:
    """Return the content of `path` from byte `offset`, or None if it is missing or has neither text nor a table.

    `location` and `via` identify the statement that wrote it. `offset` is its size before the script appended to it.
    """
    if not path.is_file():
        return None
    record = OutputRecord(location, via, file=resolve_relative_path(path))
    try:
        return _read_content(record, path, offset)
    except SizeLimitError:
        return replace(record, omission="limit")
    except Exception:  # each reader has different exception types for a damaged file
        return replace(record, omission="unreadable")


def _read_content(record: OutputRecord, path: Path, offset: int) -> OutputRecord | None:
    suffix = (Path(path.stem) if path.suffix.lower() in _OPENERS else path).suffix.lower()
    if suffix in _IGNORED_SUFFIXES:
        return None
    if suffix in _BINARY_TABLE_SUFFIXES:
        if offset:  # the appended part of a binary format cannot be separated from the rest
            return replace(record, omission="unreadable")
        from harness.audit.binary_outputs import read_binary_table

        content = read_binary_table(path, suffix)
        return _add_text(record, content) if isinstance(content, str) else replace(record, table=content)
    if suffix == ".docx":
        from harness.audit.markup_text import extract_docx_text

        with zipfile.ZipFile(path) as archive, archive.open("word/document.xml") as document:
            markup = document.read(MAX_TEXT_BYTES + 1)
        return _add_text(record, extract_docx_text(_decode_text(markup)), len(markup) > MAX_TEXT_BYTES)

    head = _read_bytes(path, offset, MAX_TEXT_BYTES + 1)
    text = _decode_text(head)
    is_truncated = len(head) > MAX_TEXT_BYTES
    if "\0" in text:
        return replace(record, omission="unreadable") if suffix in _DELIMITED_SUFFIXES else None
    if suffix in (".html", ".htm"):
        from harness.audit.markup_text import extract_html_text

        return _add_text(record, extract_html_text(text), is_truncated)
    if suffix in _DELIMITED_SUFFIXES + _POSSIBLY_DELIMITED_SUFFIXES:
        from harness.audit.delimited_outputs import detect_layout, read_delimited_table

        if layout := detect_layout(text, is_delimited=suffix in _DELIMITED_SUFFIXES):
            data = _read_bytes(path, offset, MAX_TABLE_BYTES + 1) if is_truncated else text.encode()
            if len(data) > MAX_TABLE_BYTES:
                raise SizeLimitError
            if table := read_delimited_table(data, layout):
                return replace(record, table=table)
    return _add_text(record, text, is_truncated)


def _read_bytes(path: Path, offset: int, max_bytes: int) -> bytes:
    """Return at most `max_bytes` decompressed bytes of `path`, from `offset` in the file as it is stored."""
    with path.open("rb") as file:
        file.seek(offset)
        opener = _OPENERS.get(path.suffix.lower())
        return bytes((opener(file) if opener else file).read(max_bytes))


def _decode_text(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace").replace("\r\n", "\n")


def _add_text(record: OutputRecord, text: str, is_truncated: bool = False) -> OutputRecord:
    if is_truncated or len(text) > MAX_TEXT_BYTES:  # the last line is dropped, since it may end within a number
        return replace(record, text=text[: text.rfind("\n", 0, MAX_TEXT_BYTES) + 1], omission="limit")
    return replace(record, text=text)
