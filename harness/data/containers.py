"""Helpers that several file formats share: decompression, selection of a table, and error formatting."""

from collections.abc import Collection, Mapping, Set
from pathlib import Path

from harness.common.errors import InputError, suggest_alternatives


def read_decompressed_bytes(path: Path) -> bytes:
    """Return the contents of `path`, which may be uncompressed or gzip, bzip2, xz or Zstandard data."""
    from xopen import xopen

    with xopen(path, "rb", threads=0) as file:
        return file.read()


def select_table(
    path: Path, table_kind: str, tables: Mapping[str, Collection[str]], selected_name: str, requested_names: Set[str]
) -> str:
    """Return `selected_name` if it is given, or else the name of the only table with any of `requested_names`.

    `tables` maps each sheet or data frame in `path` to its column names. `table_kind` is the noun for error messages.
    """
    if not tables:
        raise InputError(f"it holds no {table_kind}")
    if selected_name:
        if selected_name not in tables:
            raise InputError(f"it holds no {table_kind} {selected_name!r}{suggest_alternatives(selected_name, tables)}")
        return selected_name
    candidates = [table_name for table_name, names in tables.items() if not requested_names.isdisjoint(names)] or list(
        tables
    )
    if len(candidates) > 1:
        raise InputError(
            f"it holds {', '.join(candidates)}", hint=f"name one {table_kind}, as in {path.name}#{candidates[0]}"
        )
    return candidates[0]


def format_library_error(error: Exception) -> str:
    """Return the message of a library's `error` as one printable line, without raw bytes from the damaged file."""
    printable = "".join(character if character.isprintable() else " " for character in str(error)[:200])
    return " ".join(printable.split()) or "it is damaged, or not of the kind that its suffix names"
