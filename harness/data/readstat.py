"""Reads Stata, SPSS and SAS files with ReadStat, as R's haven does. User-missing codes become missing values."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from harness.common.errors import InputError
from harness.data.arrow_conversion import apply_read_options, convert_arrow_column, convert_to_numeric
from harness.data.containers import format_library_error
from harness.data.labelled import apply_value_labels, format_value_label_note
from harness.data.missing import apply_na_strings
from harness.data.reader_spec import ReaderSpec
from harness.data.table import ColumnReadOptions, Table
from harness.data.vectors import Vector


def read_statistics_file(path: Path, function_name: str, requested_names: Set[str]) -> Table:
    """Return the table in `path`, read by pyreadstat's `function_name`. `requested_names` are loaded eagerly."""
    reader = getattr(pyreadstat, function_name)
    _, metadata = reader(str(path), metadataonly=True, output_format="dict")
    names = list(metadata.column_names)

    def load_columns(column_names: list[str]) -> dict[str, Any]:
        return dict(reader(str(path), usecols=column_names, output_format="dict")[0])

    # Each call scans the entire file, so all requested columns are loaded in one call.
    loaded_columns = load_columns(
        names if "." in requested_names else [name for name in names if name in requested_names] or names[:1]
    )

    def read_column(column_index: int, read_options: ColumnReadOptions) -> Vector:
        name = names[column_index]
        try:
            values = loaded_columns[name] if name in loaded_columns else load_columns([name])[name]
        except Exception as error:  # raised by ReadStat, or by Python for a date that is out of range
            raise InputError(f"it cannot be read: {format_library_error(error)}") from None
        # These formats represent a missing string as an empty string.
        array = pa.array([None if value == "" else value for value in values])
        # R reads every number in these formats as a double.
        x = convert_to_numeric(array, "double") if pa.types.is_integer(array.type) else convert_arrow_column(array)
        if read_options.factor and name in metadata.variable_value_labels:
            x = apply_value_labels(apply_na_strings(x, read_options.na), metadata.variable_value_labels[name])
        return apply_read_options(x, read_options)

    row_count = len(next(iter(loaded_columns.values())))
    notes = {name: format_value_label_note(name) for name in metadata.variable_value_labels}
    reader_spec = ReaderSpec(f"pyreadstat.{function_name}", path, item=0, column_selection_option="usecols")
    return Table(str(path), names, row_count, read_column, reader_spec=reader_spec, value_label_notes=notes)
