"""Read a delimited file that a script wrote, with the precision to which it wrote each number."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from harness.audit.output_files import MAX_CELLS, SizeLimitError
from harness.common.arrays import Floats
from harness.model.output_record import TableColumn

_SAMPLE_ROW_COUNT = 50
_MISSING_CELLS = ("", "NA", "NaN", "nan", "<NA>", "None", "NULL")
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|[iI]nf)"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # one for each column
    has_header: bool


def detect_layout(text: str, is_delimited: bool) -> Layout | None:
    """Return the layout of the file that starts with `text`, or None if it is not a table.

    `is_delimited` is whether the file's suffix says so. If not, prose and aligned text must be ruled out.
    """
    for delimiter in "\t;,| ":
        try:
            rows = list(islice(filter(None, csv.reader(io.StringIO(text), delimiter=delimiter)), _SAMPLE_ROW_COUNT))
        except csv.Error:
            continue
        if not rows:
            return None
        width = len(rows[-1])
        lacks_row_name_field = len(rows[0]) == width - 1 and (delimiter != "," or not _is_number(rows[0][0]))
        if width < 2 or any(len(row) != width for row in rows[lacks_row_name_field:]):
            continue
        has_header = lacks_row_name_field or text.startswith('""') or _is_header(rows[0], text)
        if is_delimited and delimiter != " ":
            is_table = True
        elif has_header:
            is_aligned = delimiter in " |" and any("" in row for row in rows[1:])
            has_numbers = any(_is_number(cell) for row in rows[1:] for cell in row)
            has_labels = any(_is_number(cell) or cell.endswith((":", "=")) for cell in rows[0])
            is_table = has_numbers and not (is_aligned or has_labels)
        else:
            is_table = len(rows) > 1 and all(_is_number(cell) for row in rows for cell in row)
        if is_table:
            return Layout(delimiter, [""] * lacks_row_name_field + rows[0] if has_header else [""] * width, has_header)
    lines = text.split("\n", _SAMPLE_ROW_COUNT)[:_SAMPLE_ROW_COUNT]
    if is_delimited and all(_is_number(line) or line.strip('"') in _MISSING_CELLS for line in lines[1:]):
        has_header = _is_header(lines[:1], text)
        return Layout("\t", [lines[0].strip('"') if has_header else ""], has_header)
    return None


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMBER, cell.strip().replace(",", ".")))


def _is_header(cells: list[str], text: str) -> bool:
    """Return whether `cells`, the first row of `text`, are names. pandas' default names are 0, 1 and so on."""
    if not cells[0] or cells == [str(index) for index in range(len(cells))]:
        return True
    first_line = text.partition("\n")[0]
    numbers = [cell for cell in cells if _is_number(cell) and f'"{cell}"' not in first_line]
    return len(numbers) < len(cells) and all(number.isdigit() for number in numbers)


def read_delimited_table(data: bytes, layout: Layout) -> tuple[TableColumn, ...]:
    """Return the columns in `data`, or none if a row does not have `layout`."""
    if (data.count(b"\n") - layout.has_header) * len(layout.names) > MAX_CELLS:
        raise SizeLimitError
    keys = [str(index) for index in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=keys, skip_rows=int(layout.has_header), block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=len(keys) > 1
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return ()
    return tuple(
        parse_text_column(name, cells, allows_decimal_comma=layout.delimiter != ",")
        for name, cells in zip(layout.names, table.columns, strict=True)
    )


def parse_text_column(name: str, cells: Any, allows_decimal_comma: bool = False) -> TableColumn:
    """Return the Arrow strings `cells` as numbers if each is a number or missing, and otherwise as text."""
    numbers = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    if allows_decimal_comma:
        numbers = pc.replace_substring(numbers, ",", ".")
    is_missing = pc.is_in(numbers, pa.array([cell.lower() for cell in _MISSING_CELLS]))
    try:
        values = pc.if_else(is_missing, "nan", numbers).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return TableColumn(name, text=tuple(cells.to_pylist()))
    return TableColumn(name, values, _compute_half_units(numbers, values))


def _compute_half_units(numbers: Any, values: Floats) -> Floats:
    """Return half a unit in the last digit of each of `numbers`, assuming that trailing zeros were dropped.

    Every cell has the column's largest count of decimals. A cell in scientific notation has the column's largest count
    of significant digits, if that is finer.
    """
    is_finite = np.isfinite(values)
    lengths = pc.binary_length(numbers).to_numpy()
    point_indices = pc.find_substring(numbers, ".").to_numpy()
    exponent_indices = pc.find_substring(numbers, "e").to_numpy()
    if not (is_finite & ((point_indices >= 0) | (values != np.round(values)))).any():
        return np.zeros(len(values))
    is_scientific = is_finite & (exponent_indices >= 0) & (values != 0)
    mantissa_lengths = np.where(exponent_indices >= 0, exponent_indices, lengths)
    decimals = np.where(point_indices >= 0, mantissa_lengths - point_indices - 1, 0)
    is_nonzero = is_finite & (values != 0)
    magnitudes = np.floor(np.log10(np.abs(np.where(is_nonzero, values, 1))))
    digit_count = np.where(is_scientific, decimals + 1, decimals + magnitudes + 1)[is_nonzero].max(initial=1)
    is_fixed = is_finite & ~is_scientific
    exponents = np.where(is_scientific, magnitudes + 1 - digit_count, np.inf)
    exponents = np.minimum(exponents, -decimals[is_fixed].max() if is_fixed.any() else np.inf)
    # R writes round(x, 4) as 0 and 1e-04, so a zero is as precise as the finest cell.
    exponents[values == 0] = exponents[is_finite].min()
    return np.where(is_finite, 0.5 * 10.0**exponents, 0)
