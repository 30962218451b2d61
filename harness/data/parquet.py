"""Reads Parquet files."""

from dataclasses import replace
from pathlib import Path

from pyarrow import ArrowException
from pyarrow.parquet import ParquetFile

from harness.common.errors import InputError
from harness.data.arrow_conversion import apply_read_options, convert_arrow_column
from harness.data.containers import format_library_error
from harness.data.reader_spec import ReaderSpec
from harness.data.table import ColumnReadOptions, Table
from harness.data.vectors import Vector, as_factor


def read_parquet(path: Path) -> Table:
    """Return the table in the Parquet file `path`. Each column is read on first use."""
    file = ParquetFile(path)
    schema = file.schema_arrow
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    # Parquet preserves only string categories. pandas records other categorical columns in its metadata.
    pandas_columns = (schema.pandas_metadata or {}).get("columns", [])
    categoricals = [column for column in pandas_columns if column["pandas_type"] == "categorical"]
    is_ordered_by_name = {column["field_name"]: column["metadata"]["ordered"] for column in categoricals}

    def read_column(column_index: int, read_options: ColumnReadOptions) -> Vector:
        name = names[column_index]
        try:
            column = file.read([name])[name]
        except (OSError, ArrowException) as error:
            raise InputError(f"it cannot be read: {format_library_error(error)}") from None
        vector = convert_arrow_column(column, factor=read_options.factor or name in is_ordered_by_name)
        if name in is_ordered_by_name:
            vector = replace(as_factor(vector), ordered=is_ordered_by_name[name])
        return apply_read_options(vector, read_options)

    reader_spec = ReaderSpec("pd.read_parquet", path, column_selection_option="columns")
    return Table(str(path), names, file.metadata.num_rows, read_column, reader_spec=reader_spec)
