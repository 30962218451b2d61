"""Reads tables from delimited or whitespace-separated text files."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv

from harness.common.errors import InputError
from harness.data.arrow_conversion import to_numpy_array
from harness.data.containers import read_decompressed_bytes
from harness.data.header_detection import HEAD_ROW_COUNT, Header, find_header, list_header_notes
from harness.data.reader_spec import ReaderSpec
from harness.data.table import ColumnReadOptions, Table
from harness.data.type_inference import TextColumnParser, infer_decimal_mark, is_number, normalize_cell
from harness.data.vectors import Vector

WHITESPACE = r"\s+"  # any run of spaces and tabs, in pandas' notation
# If two delimiters have the same score, the earlier one is used.
_DELIMITERS = ("\t", ";", ",", "|", WHITESPACE, " ")
_BLOCK_SIZE = 1 << 22
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0e-\x1f]")
# A whitespace-separated cell, as in R's read.table: double-quoted, single-quoted or unquoted.
_WHITESPACE_SEPARATED_CELL = re.compile(r""""((?:\\"|""|[^"])*)"(?!\S)|'([^']*)'(?!\S)|([^ \t\r\n]+)""")


@dataclass(frozen=True)
class _Layout:
    """How a text file divides into a header and cells with one delimiter. The largest `score` is the best."""

    delimiter: str
    header: Header
    skipped_line_count: int  # the number of lines before the data
    may_omit_cells: bool  # False with whitespace or row names, where the omitted cells cannot be identified
    score: tuple[int, bool, int]


def read_text_file(path: Path, decimal: str | None, requested_names: Set[str]) -> Table:
    """Return the table in the text file `path`, with the delimiter and header that best match `requested_names`.

    `decimal` is the user's decimal separator, or None to infer it.
    """
    decoded = UnicodeDammit(read_decompressed_bytes(path), user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    encoding = decoded.original_encoding or "utf-8"
    del decoded
    sample = text[:65_536]
    if 20 * len(_CONTROL_CHARACTER.findall(sample)) > len(sample):
        raise InputError(
            "it is not text, and its suffix names no other format that r2check reads", hint="save it as CSV"
        )
    csv.field_size_limit(2**31 - 1)
    layout = _find_layout(text[: max(_BLOCK_SIZE, 4 * text.find("\n"))], requested_names)
    columns = _parse_columns(text, layout)
    row_count = max(map(_count_rows_to_last_value, columns))
    parser = TextColumnParser(decimal, default_separator={";": ",", ",": "."}.get(layout.delimiter))

    def read_column(column_index: int, read_options: ColumnReadOptions) -> Vector:
        return parser.parse_column(columns[column_index][:row_count], read_options)

    reader_spec = ReaderSpec("pd.read_csv", path, _build_pandas_options(text, layout, encoding), content_kind="cells")
    notes = list_header_notes(
        layout.header, lambda column_index: columns[column_index].null_count < len(columns[column_index])
    )

    def get_decimal_separator(column_index: int) -> str | None:
        return decimal or infer_decimal_mark(columns[column_index][:HEAD_ROW_COUNT].drop_null().to_pylist())

    return Table(
        str(path),
        layout.header.names,
        row_count,
        read_column,
        notes,
        reader_spec,
        get_decimal_separator=get_decimal_separator,
    )


def _iter_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield, for each row of `text`, the number of its last line and its cells."""
    lines = io.StringIO(text, newline="")
    if delimiter != WHITESPACE:
        reader = csv.reader(lines, delimiter=delimiter)
        for row in reader:
            yield reader.line_num, row
        return
    for line_number, line in enumerate(lines, 1):
        matches = [] if line.lstrip().startswith("#") else _WHITESPACE_SEPARATED_CELL.findall(line)
        yield (
            line_number,
            [bare or single or double.replace('\\"', '"').replace('""', '"') for double, single, bare in matches],
        )


def _find_layout(sample: str, requested_names: Set[str]) -> _Layout:
    """Return the best layout of `sample`, the start of the file, among all candidate delimiters."""
    sample = "".join(islice(io.StringIO(sample, newline=""), 10 * HEAD_ROW_COUNT))
    layouts = []
    errors = []
    for delimiter in _DELIMITERS:
        if delimiter in sample or delimiter in (",", WHITESPACE):
            try:
                layouts.append(_build_layout(sample, delimiter, requested_names))
            except InputError as error:
                errors.append(error)
    if errors and not any(requested_names & set(layout.header.names) for layout in layouts):
        _check_quotes(sample, ",;\t")  # an unclosed quote in the header leaves no data rows
    if not layouts:
        raise errors[0]
    return max(layouts, key=lambda layout: layout.score)


def _build_layout(sample: str, delimiter: str, requested_names: Set[str]) -> _Layout:
    """Return the layout of `sample` with `delimiter`.

    Its score ranks first by the `requested_names` in the header, then by whether the rows contain numbers, and then by
    the number of rows that are as long as the header.
    """
    records = list(islice(_iter_records(sample, delimiter), HEAD_ROW_COUNT))
    head = [[normalize_cell(cell) for cell in row] for _, row in records]
    header = find_header(head, requested_names)
    data_rows = [row for row in head[header.first_data_row :] if any(row)]
    width = statistics.mode([len(row) for row in data_rows] or [0])
    may_omit_cells = delimiter not in (WHITESPACE, " ")
    if width == len(header.names) + 1:
        row_names = [row[0] for row in data_rows]
        if not any(row[-1] for row in data_rows if len(row) == width):
            header = replace(header, names=[*header.names, ""])  # a delimiter ends each row
        elif len(set(row_names)) == len(row_names):
            header = replace(header, names=["", *header.names])  # R's write.table gives the row names no header cell
            may_omit_cells = False
    full_row_count = sum(len(row) == len(header.names) for row in data_rows)
    has_numbers = 2 * sum(any(map(is_number, row)) for row in data_rows) > len(data_rows)
    # A header counts as one more row. A delimiter that splits neither it nor the data rows scores no rows.
    splits_header = not header.is_present or len(head[header.first_data_row - 1]) > 1
    row_score = full_row_count + 1 if splits_header and width > 1 else 0
    if not header.is_present:
        row_score -= 1
    score = (len(requested_names & set(header.names)), has_numbers and full_row_count > 0, row_score)
    skipped_line_count = records[header.first_data_row - 1][0] if header.first_data_row else 0
    return _Layout(delimiter, header, skipped_line_count, may_omit_cells, score)


def _parse_columns(text: str, layout: _Layout) -> list[Any]:
    """Return each column of `text` as Arrow strings, with null for an empty cell."""
    is_whitespace_separated = layout.delimiter == WHITESPACE
    columns = None
    if not (is_whitespace_separated and any(special in text for special in "\t#\\'")):
        with suppress(pa.ArrowInvalid):
            columns = _parse_uniform_rows(text, layout)
    if is_whitespace_separated and columns and any(column.null_count for column in columns):
        columns = None  # Arrow found an empty cell between two spaces
    # An unclosed quote merges the following lines into one cell without an error.
    if '"' in text and (columns is None or layout.skipped_line_count + len(columns[0]) != _count_lines(text)):
        _check_quotes(text, " \t" if is_whitespace_separated else layout.delimiter)
    return columns or _parse_ragged_rows(text, layout)


def _parse_uniform_rows(text: str, layout: _Layout) -> list[Any]:
    """Parse `text` with Arrow, which is many times faster than `csv` but requires rows of equal length."""
    names = [str(column_index) for column_index in range(len(layout.header.names))]
    delimiter = " " if layout.delimiter == WHITESPACE else layout.delimiter
    table = arrow_csv.read_csv(
        pa.BufferReader(text.encode()),
        arrow_csv.ReadOptions(column_names=names, skip_rows=layout.skipped_line_count, block_size=_BLOCK_SIZE),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )
    return list(table.columns)


def _parse_ragged_rows(text: str, layout: _Layout) -> list[Any]:
    """Parse `text` row by row, padding a row that omits its last cells, as R's read.csv does."""
    width = len(layout.header.names)
    cells = []
    for line, row in _iter_records(text, layout.delimiter):
        if line <= layout.skipped_line_count or (len(row) != width and not normalize_cell("".join(row)).strip("`")):
            continue  # a blank line, or the fence of a Markdown block
        if any(map(normalize_cell, row[width:])):
            raise InputError(
                f"line {line} has {len(row)} cells, and the header {width}",
                hint="quote any cell that contains the delimiter",
            )
        if len(row) < width and not layout.may_omit_cells:
            raise InputError(
                f"line {line} has {len(row)} of the {width} cells",
                hint="write NA for a missing value, and quote text cells",
            )
        cells += row[:width] + [""] * (width - len(row))
    columns = ([cell or None for cell in cells[column_index::width]] for column_index in range(width))
    return [pa.chunked_array([column], pa.large_string()) for column in columns]


def _count_lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def _check_quotes(text: str, delimiters: str) -> None:
    """Raise InputError if a quoted cell in `text` closes neither on its first line nor at the end of a cell."""
    cell_terminators = re.escape(delimiters) + r"\r\n"
    not_opening = rf'[^"]++|(?<=[^{cell_terminators}])"'
    quoted = rf'"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+"(?= *(?:[{cell_terminators}]|\Z))'
    valid_prefix = re.match(rf"(?:{not_opening}|{quoted})*+", text)
    if valid_prefix and valid_prefix.end() < len(text):
        line = len(re.findall(r"\r\n?|\n", text[: valid_prefix.end()])) + 1
        raise InputError(f"line {line} opens a quote that is not closed", hint="close it, or remove it")


def _count_rows_to_last_value(column: Any) -> int:
    """Return the length of `column` without its trailing empty cells, which spreadsheet exports often have."""
    is_valid = to_numpy_array(column.is_valid().combine_chunks().cast(pa.int8()), bool)
    return len(is_valid) - int(is_valid[::-1].argmax()) if is_valid.any() else 0


def _build_pandas_options(text: str, layout: _Layout, encoding: str) -> dict[str, object]:
    """Return the non-default arguments with which `pd.read_csv` reads `text` in `layout`."""
    header = layout.header
    options: dict[str, object] = {}
    if layout.delimiter != ",":
        options["sep"] = layout.delimiter
    if skipped_row_count := header.first_data_row - int(header.is_present):
        options["skiprows"] = skipped_row_count
    if not header.is_present:
        options["names"] = header.names
    if layout.delimiter == WHITESPACE and (text.startswith("#") or "\n#" in text):
        options["comment"] = "#"
    if encoding != "utf-8":
        options["encoding"] = encoding
    if header.names[0] and not header.names[-1]:
        options["index_col"] = False  # otherwise pandas infers row names from a trailing delimiter
    return options
