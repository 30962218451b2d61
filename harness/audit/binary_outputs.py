"""Read a Parquet, Feather, spreadsheet, Stata or SPSS file that a script wrote."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from harness.audit.delimited_outputs import parse_text_column
from harness.audit.output_files import MAX_CELLS, MAX_TABLE_BYTES, SizeLimitError
from harness.model.output_record import TableColumn


def read_binary_table(path: Path, suffix: str) -> tuple[TableColumn, ...] | str:
    """Return the columns of `path`, or for a workbook with several sheets, its rows as tab-separated text."""
    if suffix in (".xlsx", ".xls", ".ods"):
        return _read_workbook(path)
    if suffix in (".dta", ".sav", ".zsav"):
        import pyreadstat

        reader: Any = pyreadstat.read_dta if suffix == ".dta" else pyreadstat.read_sav
        _, metadata = reader(str(path), metadataonly=True, output_format="dict")
        _check_cell_count((metadata.number_rows or 0) * metadata.number_columns)
        columns, _ = reader(str(path), output_format="dict")
        return tuple(_convert_cells(name, cells) for name, cells in columns.items())

    import pyarrow.dataset

    dataset = pyarrow.dataset.dataset(path, format="parquet" if suffix in (".parquet", ".pq") else "feather")
    _check_cell_count(dataset.count_rows() * len(dataset.schema))
    table = dataset.to_table()
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return tuple(_convert_arrow_column(name, column) for name, column in zip(names, table.columns, strict=True))


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise SizeLimitError


def _read_workbook(path: Path) -> tuple[TableColumn, ...] | str:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise SizeLimitError
    workbook = CalamineWorkbook.from_path(path)
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    _check_cell_count(sum(sheet.height * sheet.width for sheet in sheets))
    grids = [grid for sheet in sheets if (grid := sheet.to_python())]
    if len(grids) != 1:
        return "\n".join("".join("\t".join(map(_format_cell, row)) + "\n" for row in grid) for grid in grids)
    return tuple(_convert_cells(_format_cell(name), cells) for name, *cells in zip(*grids[0], strict=True))


def _format_cell(cell: object) -> str:
    if cell is None:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _convert_cells(name: str, cells: Sequence[Any]) -> TableColumn:
    if all(type(cell) in (int, float) or cell in ("", None) for cell in cells):
        values = np.array([None if cell == "" else cell for cell in cells], dtype=float)
        return TableColumn(name, values, np.zeros(len(values)))
    return parse_text_column(name, pa.chunked_array([list(map(_format_cell, cells))], pa.string()))


def _convert_arrow_column(name: str, column: Any) -> TableColumn:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy()
        return TableColumn(name, values, np.zeros(len(values)))
    if pa.types.is_nested(column.type):
        return _convert_cells(name, column.to_pylist())
    return parse_text_column(name, column.cast(pa.string()).fill_null(""))
