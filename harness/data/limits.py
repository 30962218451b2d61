"""Size limits, which are checked before memory is allocated."""

import sys

import psutil

from harness.common.errors import InputError

MAX_COLUMNS = 5_000
MAX_LEVELS = 50_000
MAX_MAGNITUDE = 1e100
# At the peak, R, the libraries' solvers and this process hold about this many copies of a model matrix.
_PEAK_MATRIX_COPIES = 8
_MAX_UNCHECKED_CELLS = 1 << 20


def _get_memory_limit() -> int:
    """Return the machine's memory in bytes, or this process's address-space limit if that is lower."""
    total = psutil.virtual_memory().total
    address_space_limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if sys.platform == "linux" else -1
    return int(min(total, address_space_limit) if address_space_limit > 0 else total)


def check_size(row_count: float, column_count: float = 1, hint: str = "") -> None:
    """Raise InputError if a `row_count` by `column_count` matrix is too large. `hint` is appended to the message."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"{column_count:,.0f} columns are too many: the limit is {MAX_COLUMNS:,}{hint}")
    if (
        row_count * column_count > _MAX_UNCHECKED_CELLS
        and (required_bytes := 8 * _PEAK_MATRIX_COPIES * row_count * column_count) > _get_memory_limit()
    ):
        raise InputError(
            f"{row_count:,.0f} rows by {column_count:,.0f} columns need about {required_bytes / 1e9:,.1f} GB "
            f"of memory, and there are {_get_memory_limit() / 1e9:,.1f} GB{hint}"
        )


def check_level_count(level_count: int, subject: str = "it") -> None:
    """Raise InputError, naming `subject`, if `level_count` exceeds MAX_LEVELS.

    Call this before the levels are formatted and sorted, which takes many seconds for an identifier column.
    """
    if level_count > MAX_LEVELS:
        raise InputError(f"{subject} has {level_count:,} different values, too many for a factor; is it an identifier?")
