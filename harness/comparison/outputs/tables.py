"""Compare two tables column by column, which is fast at any size, and write a small table as text."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.common.arrays import Floats, Integers
from harness.comparison.outputs.index import is_too_coarse
from harness.model.output_record import TableColumn

MAX_TEXT_CELL_COUNT = 20_000  # a larger table is compared only with another table


class TableDifference(NamedTuple):
    column: str
    row: int  # from 0
    expected: float
    actual: float | None  # None if the port has no such column
    other_count: int


def count_table_rows(table: Sequence[TableColumn]) -> int:
    """Return the number of rows of `table`."""
    return max((len(column.text) if column.values is None else len(column.values) for column in table), default=0)


def list_data_columns(table: Sequence[TableColumn]) -> list[TableColumn]:
    """Return the columns of `table` without its row names. A table with no header has none."""
    return [column for column in table if column.name] or list(table)


def format_table(table: Sequence[TableColumn]) -> str:
    """Return `table` as R prints a data frame, or an empty string if it has too many cells."""
    if len(table) * count_table_rows(table) > MAX_TEXT_CELL_COUNT:
        return ""
    columns = []
    for column in table:
        cells = [re.sub(r"\d", lambda match: f"_{match[0]}", column.name), *_format_cells(column)]
        cells = [" ".join(cell.split()) for cell in cells]
        width = max(map(len, cells))
        columns.append([cell.rjust(width + 2) for cell in cells])
    return "\n".join(map("".join, zip(*columns, strict=True)))


def _format_cells(column: TableColumn) -> Sequence[str]:
    if column.values is None or column.half_units is None:
        return column.text
    cells = []
    for value, half_unit in zip(column.values.tolist(), column.half_units.tolist(), strict=True):
        if not math.isfinite(value):
            cells.append("NA")
        elif half_unit and value:
            decimal_count = math.floor(math.log10(abs(value))) - round(math.log10(2 * half_unit))
            cells.append(f"{value:.{min(max(decimal_count, 0), 16)}e}")
        else:
            cells.append(f"{value:.0f}" if value.is_integer() else f"{value:.16e}")
    return cells


def find_table_differences(
    expected: Sequence[TableColumn], actual: Sequence[TableColumn], tolerance: float
) -> list[TableDifference] | None:
    """Return the first difference in each numeric column of `expected`, or None if the rows cannot be aligned.

    Rows are aligned by the text columns and the integer columns that both tables have, and otherwise taken in order.
    """
    if count_table_rows(expected) != count_table_rows(actual):
        return None
    actual_by_name = {_normalize_name(column.name): column for column in actual if column.name}
    pairs = [
        (column, actual_by_name.get(_normalize_name(column.name)) if column.name else None)
        for column in list_data_columns(expected)
    ]
    order = _align_rows([(first, second) for first, second in pairs if second], count_table_rows(expected))
    if order is None:
        return None
    used_columns = {second for _, second in pairs}
    renamed_columns = [column for column in actual if column.values is not None and column not in used_columns]
    differences = []
    for column, same_name in pairs:
        if column.values is None:
            continue
        candidates = [same_name] if same_name else renamed_columns
        mismatches = [_find_unequal_rows(column, candidate, order, tolerance) for candidate in candidates]
        if not candidates:
            differences.append(TableDifference(column.name, 0, float(column.values[0]), None, len(order) - 1))
            continue
        rival_index = min(range(len(candidates)), key=lambda index: len(mismatches[index]))
        rival_values = candidates[rival_index].values
        if len(rows := mismatches[rival_index]):
            value = None if rival_values is None else float(rival_values[order[rows[0]]])
            differences.append(TableDifference(column.name, rows[0], column.values[rows[0]], value, len(rows) - 1))
        elif not same_name:  # columns with other names must be in R's order
            renamed_columns = renamed_columns[rival_index + 1 :]
    return differences


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _align_rows(pairs: list[tuple[TableColumn, TableColumn]], row_count: int) -> Integers | None:
    """Return the port's row for each of R's, or None if the text columns of `pairs` do not have the same rows."""
    text_keys, integer_keys = [], []
    for first, second in pairs:
        if first.values is None and second.values is None:
            codes = np.unique(np.char.lower([*first.text, *second.text]), return_inverse=True)[1]
            text_keys.append(codes.reshape(2, -1))
        elif first.values is not None and second.values is not None and np.all(first.values % 1 == 0):
            integer_keys.append(np.stack([first.values, second.values]))
    identity = np.arange(row_count)
    for keys in ([*text_keys, *integer_keys], text_keys):
        if all(np.array_equal(*key) for key in keys):
            return identity
        first_order, second_order = (np.lexsort([key[side] for key in keys]) for side in (0, 1))
        if all(np.array_equal(key[0][first_order], key[1][second_order]) for key in keys):
            return second_order[np.argsort(first_order)]
    return None


def _find_unequal_rows(expected: TableColumn, actual: TableColumn, order: Integers, tolerance: float) -> Integers:
    assert expected.values is not None and expected.half_units is not None
    if actual.values is None or actual.half_units is None:
        return np.flatnonzero(~np.isnan(expected.values))
    values: Floats = actual.values[order]
    magnitudes = np.abs(expected.values)
    # Rounding in a column of both signs is relative to its largest value. A p-value is never negative.
    scale = np.max(magnitudes, initial=0, where=np.isfinite(magnitudes)) if (expected.values < 0).any() else 0
    half_units = actual.half_units[order]
    digits_radius = (expected.half_units + half_units) * (1 - 1e-6)
    digits_radius[is_too_coarse(values, half_units, expected.half_units)] = 0
    with np.errstate(invalid="ignore"):
        is_equal = np.abs(values - expected.values) < digits_radius + tolerance * np.maximum(magnitudes, scale / 100)
    return np.flatnonzero(~(is_equal | (values == expected.values) | (np.isnan(values) & np.isnan(expected.values))))
