"""Reads tables from spreadsheet workbooks."""

from collections.abc import Set
from datetime import time, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from harness.data.arrow_conversion import convert_arrow_column
from harness.data.containers import select_table
from harness.data.header_detection import HEAD_ROW_COUNT, find_header, list_header_notes
from harness.data.missing import apply_na_strings
from harness.data.reader_spec import ReaderSpec
from harness.data.table import ColumnReadOptions, Table
from harness.data.type_inference import TextColumnParser, infer_decimal_mark, normalize_cell
from harness.data.vectors import Vector


def read_workbook(path: Path, sheet: str, decimal: str | None, requested_names: Set[str]) -> Table:
    """Return the table on `sheet` of `path`, or if that is empty, on the visible sheet with any of `requested_names`.

    `decimal` is the user's decimal separator for numbers that are stored as text.
    """
    workbook = CalamineWorkbook.from_path(path)
    sheets = [worksheet for worksheet in workbook.sheets_metadata if worksheet.typ == SheetTypeEnum.WorkSheet]
    if sheet:
        names = [select_table(path, "sheet", {worksheet.name: [] for worksheet in sheets}, sheet, requested_names)]
    else:
        names = [worksheet.name for worksheet in sheets if worksheet.visible == SheetVisibleEnum.Visible]
    worksheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    grids = {name: worksheet.to_python() for name, worksheet in worksheets.items()}
    table_sheets = [name for name, grid in grids.items() if len(grid) > 1 and len(grid[0]) > 1] or names[:1]
    heads = {
        name: [[normalize_cell(_format_cell(value)) for value in row] for row in grids[name][:HEAD_ROW_COUNT]]
        for name in table_sheets
    }
    contents = {name: [cell for row in head for cell in row] for name, head in heads.items()}
    name = select_table(path, "sheet", contents, sheet, requested_names)

    header = find_header(heads[name], requested_names)
    data_rows = grids[name][header.first_data_row :]
    while data_rows and all(value == "" for value in data_rows[-1]):
        data_rows.pop()

    def read_column(column_index: int, read_options: ColumnReadOptions) -> Vector:
        values = [_convert_cell(row[column_index]) for row in data_rows]
        if set(map(type, values)) <= {float, int, type(None)}:
            return apply_na_strings(convert_arrow_column(pa.array(values, pa.float64())), read_options.na)
        # Numeric cells in a text column are formatted with the text's decimal separator, which makes it unambiguous.
        separator = decimal or infer_decimal_mark(
            [value for value in values[:HEAD_ROW_COUNT] if isinstance(value, str)]
        )
        if not separator and any(isinstance(value, float) and not value.is_integer() for value in values):
            separator = "."
        texts = [None if value is None else _format_cell(value, separator or ".") for value in values]
        return TextColumnParser(separator).parse_column(pa.chunked_array([texts], pa.large_string()), read_options)

    def get_decimal_separator(column_index: int) -> str | None:
        return decimal or infer_decimal_mark(
            [cell for row in data_rows[:HEAD_ROW_COUNT] if isinstance(cell := row[column_index], str)]
        )

    # pandas counts rows from the top of the sheet, and Calamine from the first that is in use.
    first_used_row = (worksheets[name].start or (0, 0))[0]
    options: dict[str, Any] = {"sheet_name": name, "engine": "calamine"}
    if skipped_row_count := first_used_row + header.first_data_row - int(header.is_present):
        options["skiprows"] = skipped_row_count
    if not header.is_present:
        options |= {"header": None, "names": header.names}
    reader_spec = ReaderSpec("pd.read_excel", path, options, content_kind="cells")
    notes = [f"the table is the sheet {name!r}"] if len(table_sheets) > 1 else []
    notes += list_header_notes(header, lambda column_index: any(row[column_index] != "" for row in data_rows))
    return Table(
        str(path),
        header.names,
        len(data_rows),
        read_column,
        notes,
        reader_spec,
        get_decimal_separator=get_decimal_separator,
    )


def _convert_cell(value: object) -> object:
    """Return the cell `value` with a duration as seconds and an empty cell as None.

    A time of day also becomes seconds, because Excel stores a short duration as one.
    """
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta):
        return value.total_seconds()
    return None if value == "" else value


def _format_cell(value: object, separator: str = ".") -> str:
    """Return the cell `value` as a string, with `separator` as the decimal separator."""
    return repr(value).removesuffix(".0").replace(".", separator) if isinstance(value, float) else str(value)
