"""Opens a data file of any supported format. Each reader is imported only when a file needs it."""

from collections.abc import Set
from pathlib import Path

from harness.common.errors import InputError
from harness.data.containers import format_library_error
from harness.data.table import Table

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_SUFFIXES = (".rds", ".rdata", ".rda")
_READSTAT_FUNCTIONS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_table(
    source: str, directory: Path = Path(), decimal: str | None = None, requested_names: Set[str] = frozenset()
) -> Table:
    """Return the table at `source`, a path relative to `directory` with an optional #NAME of a sheet or R object.

    `decimal` is the user's decimal separator. `requested_names` are the names that the formulas use, with "." for all
    columns; they identify the header row, and the table in a file that holds several.
    """
    path = directory / source
    table_name = ""
    try:
        if "#" in source and not path.exists():
            stem, _, table_name = source.rpartition("#")
            path = directory / stem
        path.open("rb").close()  # raises the same OSError for every format if the file is missing or unreadable
        return _read_by_suffix(path, table_name, decimal, requested_names)
    except InputError as error:
        raise error.with_context(str(path)) from None
    except Exception as error:  # each reader has different exception types for a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}") from None
        raise InputError(f"{path} cannot be read: {format_library_error(error)}") from None


def _read_by_suffix(path: Path, table_name: str, decimal: str | None, requested_names: Set[str]) -> Table:
    suffix = path.suffix.lower()
    column_names = requested_names - {"."}
    if suffix in _R_SUFFIXES:
        from harness.data.rfiles import read_r_file

        return read_r_file(path, table_name, column_names)
    if suffix in _WORKBOOK_SUFFIXES:
        from harness.data.sheets import read_workbook

        return read_workbook(path, table_name, decimal, column_names)
    if suffix in (".parquet", ".pq"):
        from harness.data.parquet import read_parquet

        return read_parquet(path)
    if suffix in _READSTAT_FUNCTIONS:
        from harness.data.readstat import read_statistics_file

        return read_statistics_file(path, _READSTAT_FUNCTIONS[suffix], requested_names)
    from harness.data.text import read_text_file

    return read_text_file(path, decimal, column_names)
