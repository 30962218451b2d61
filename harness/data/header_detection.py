"""Finds the header row in the cells of a text file or a sheet."""

import re
import statistics
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from harness.common.errors import InputError
from harness.data.missing import DEFAULT_NA_STRINGS
from harness.data.type_inference import is_number

HEAD_ROW_COUNT = 100
HeadRows = Sequence[Sequence[str]]  # the first rows of a grid


@dataclass(frozen=True)
class Header:
    """The column names of a grid of cells, and where its data start."""

    names: list[str]
    first_data_row: int  # index of the first data row in the grid
    is_present: bool = True  # if False, the names are V1, V2, …, as in R's read.table


def find_header(head: HeadRows, requested_names: Set[str]) -> Header:
    """Return the header of a grid whose first rows are `head`: the row with the most `requested_names`.

    Ranking by those names keeps unused columns from affecting the result.
    """
    nonempty_rows = [i for i, row in enumerate(head) if any(row)]
    if len(nonempty_rows) < 2:
        raise InputError("it has no rows of data")
    first_full_row = _find_first_full_row(head)

    def score_row(i: int) -> tuple[int, bool, bool]:
        """Return the sort key of row `i` as a header; the largest is the best."""
        # A title row may also contain the names, but has no numbers below them.
        next_row = next((head[j] for j in nonempty_rows if j > i), [])
        cells_below = [cell for name, cell in zip(head[i], next_row, strict=False) if name in requested_names]
        return (
            len(requested_names & set(head[i])),
            any(is_number(cell) or cell in DEFAULT_NA_STRINGS for cell in cells_below),
            i == first_full_row,
        )

    def can_be_header(i: int) -> bool:
        """Return False if row `i` is a data row in which a single cell equals a requested name."""
        return i <= first_full_row or len(requested_names & set(head[i])) > 1 or not any(map(is_number, head[i]))

    header_row = max(filter(can_be_header, nonempty_rows), key=score_row)
    generated_names = {name for name in requested_names if re.fullmatch(r"V[0-9]+", name)}
    if any(map(is_number, head[header_row])) and not (generated_names or requested_names) & set(head[header_row]):
        # No row is skipped, because without a header a title cannot be distinguished from a data row.
        width = max(map(len, head))
        return Header([f"V{column_index + 1}" for column_index in range(width)], nonempty_rows[0], is_present=False)
    return Header(list(head[header_row]), header_row + 1)


def _is_above_numbers(head: HeadRows, i: int) -> bool:
    return i + 1 < len(head) and any(map(is_number, head[i + 1]))


def _find_first_full_row(head: HeadRows) -> int:
    """Return the index of the first row of `head` with about the median number of non-empty cells.

    Titles and export metadata have fewer.
    """
    cell_counts = [sum(map(bool, row)) for row in head]
    median_count = statistics.median_high(count for count in cell_counts if count)
    for i, count in enumerate(cell_counts):
        if count >= median_count:
            return i
        # A header may leave some columns without a name, such as the first if it holds row names.
        if (
            _is_above_numbers(head, i)
            and 2 * count >= median_count
            and (cell_counts[i + 1] >= median_count or not head[i][0])
        ):
            return i
    raise AssertionError("some row is as full as the median")


def list_header_notes(header: Header, has_values: Callable[[int], bool]) -> list[str]:
    """Return notes on skipped rows and unnamed columns. `has_values` tests the column at an index."""
    if not header.is_present:
        return ["there is no header, so the columns are called V1, V2, …"]
    notes = (
        [f"the header is in row {header.first_data_row}; the rows above it were skipped"]
        if header.first_data_row > 1
        else []
    )
    unnamed_indices = [
        column_index for column_index, name in enumerate(header.names) if not name and has_values(column_index)
    ]
    return notes + [
        f"column {column_index + 1} has no name and was left out, as row names are" for column_index in unnamed_indices
    ]
