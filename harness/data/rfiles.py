"""Reads data frames from .rds and .RData files without R, which could run code in the file and may not be installed."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from harness.common.arrays import NA
from harness.common.errors import InputError
from harness.data.arrow_conversion import convert_arrow_column, encode_as_factor
from harness.data.containers import read_decompressed_bytes, select_table
from harness.data.labelled import apply_value_labels, format_value_label_note
from harness.data.missing import apply_na_strings, convert_numeric_text
from harness.data.reader_spec import ReaderSpec
from harness.data.robjects import SerializedRObject, parse_serialized_object
from harness.data.table import ColumnReadOptions, Table
from harness.data.vectors import Factor, Kind, Numeric, Vector, with_attributes
from harness.data.zones import parse_r_zone

_KIND_BY_R_TYPE: dict[str, Kind] = {"REAL": "double", "INT": "integer", "LGL": "logical"}
_UNSUPPORTED_TYPES = {"VEC": "a list", "CPLX": "complex numbers", "RAW": "raw bytes"}
_MISSING_INTEGER64 = -(2**63)


def read_r_file(path: Path, object_name: str, requested_names: Set[str]) -> Table:
    """Return the data frame `object_name` in `path`, or if that is empty, the one with any of `requested_names`."""
    serialized = parse_serialized_object(read_decompressed_bytes(path))
    is_workspace = serialized.type == "LIST"
    if is_workspace:
        objects = dict(serialized.iter_pairlist())
    elif serialized.type == "VEC" and not _is_frame(serialized):
        objects = dict(zip(serialized.get_string_attribute("names"), serialized.list_elements(), strict=False))
    else:
        objects = {object_name: serialized}
    frames = {name: r_object.get_string_attribute("names") for name, r_object in objects.items() if _is_frame(r_object)}
    name = select_table(path, "data frame", frames, object_name, requested_names)
    frame = objects[name]
    names = frames[name]
    columns = frame.list_elements()
    row_count = _count_rows(frame)

    def read_column(column_index: int, read_options: ColumnReadOptions) -> Vector:
        column = columns[column_index]
        try:
            stored_vector = _convert_column(column, factor=read_options.factor)
        except (LookupError, TypeError, AttributeError):
            raise InputError("its attributes are not valid for its class") from None
        if len(stored_vector) != row_count:
            raise InputError(f"it has {len(stored_vector):,} values, and the data frame {row_count:,} rows")
        x = apply_na_strings(stored_vector, read_options.na)
        if not read_options.factor:
            return convert_numeric_text(stored_vector, x)
        return (
            apply_na_strings(apply_value_labels(x, _get_value_labels(column)), read_options.na)
            if _is_labelled(column)
            else x
        )

    function = "rdata.read_rda" if is_workspace else "rdata.read_rds"
    reader_spec = ReaderSpec(function, path, item=None if frame is serialized else name, content_kind="R vectors")
    notes = [f"the table is the data frame {name!r}"] if len(frames) > 1 and not object_name else []
    value_label_notes = {
        name: format_value_label_note(name) for name, column in zip(names, columns, strict=True) if _is_labelled(column)
    }
    return Table(str(path), names, row_count, read_column, notes, reader_spec, value_label_notes=value_label_notes)


def _is_frame(serialized: SerializedRObject) -> bool:
    return "data.frame" in serialized.get_string_attribute("class") and serialized.type == "VEC"


def _is_labelled(column: SerializedRObject) -> bool:
    return "labels" in column.attributes and not {"haven_labelled", "labelled"}.isdisjoint(
        column.get_string_attribute("class")
    )


def _count_rows(frame: SerializedRObject) -> int:
    names = frame.attributes["row.names"]
    if names.type == "INT" and len(pair := names.to_floats()) == 2 and np.isnan(pair[0]):
        return int(abs(pair[1]))  # R's compact form of 1, 2, …, n
    return len(names.raw_value)


def _convert_column(column: SerializedRObject, *, factor: bool) -> Vector:
    """Return the data frame `column` as a vector. With `factor`, integer64 values become levels without rounding."""
    classes = {*column.get_string_attribute("class"), *column.get_string_attribute(".S3Class")}
    shape = column.attributes["dim"].to_floats() if "dim" in column.attributes else np.empty(0)
    is_matrix = np.prod(shape[1:]) != 1
    if column.type not in (*_KIND_BY_R_TYPE, "STR"):
        raise InputError(
            f"it holds {_UNSUPPORTED_TYPES.get(column.type, 'no vector')}, and so cannot be part of a model"
        )
    if is_matrix and (len(shape) > 2 or column.type in ("STR", "LGL") or "factor" in classes):
        raise InputError("it has several columns, and only a matrix of numbers can be part of a model")
    if "factor" in classes:
        return _convert_factor(column, ordered="ordered" in classes)
    x: Vector
    if column.type == "STR":
        x = encode_as_factor(pa.array(column.to_strings(), pa.large_string()))
    elif "integer64" in classes:  # the bits of each double are those of an integer
        integers = column.raw_value.view(np.int64)
        x = convert_arrow_column(pa.array(integers, mask=integers == _MISSING_INTEGER64), factor=factor)
        x = replace(x, kind="double") if isinstance(x, Numeric) else x  # R's 32-bit integers would overflow
    elif "POSIXct" in classes:
        x = Numeric(column.to_floats(), "time", zone=parse_r_zone([*column.get_string_attribute("tzone"), ""][0]))
    else:
        x = Numeric(column.to_floats(), "date" if "Date" in classes else _KIND_BY_R_TYPE[column.type])
    x = _apply_user_missing(x, column)
    return with_attributes(x, {"columns": _get_column_labels(column)}) if is_matrix else x


def _convert_factor(column: SerializedRObject, *, ordered: bool) -> Vector:
    """Return the R factor `column` with its NA level and `contrasts` attribute, if it has them."""
    stored_levels = column.attributes["levels"].to_strings()
    levels = tuple(column.get_string_attribute("levels"))
    codes = np.nan_to_num(column.to_floats()).astype(np.int32) - 1
    if len(set(levels)) < len(levels) or not ((codes >= -1) & (codes < len(levels))).all():
        raise InputError("two of its levels have the same name, or a value has no level")
    attributes: dict[str, Any] = {"na_level": stored_levels.index(None)} if None in stored_levels else {}
    if contrasts := column.attributes.get("contrasts"):
        if contrasts.type == "STR":
            attributes["contrasts"] = " ".join(column.get_string_attribute("contrasts"))
        elif contrasts.type in _KIND_BY_R_TYPE and "dim" in contrasts.attributes:
            attributes |= {"contrasts": contrasts.to_floats(), "contrast_labels": _get_column_labels(contrasts)}
        else:
            raise InputError("its contrasts are neither a name nor a plain matrix")
    return with_attributes(Factor(codes, levels, ordered), attributes)


def _get_column_labels(matrix: SerializedRObject) -> list[str]:
    """Return the suffix that R appends to the variable name for each column of `matrix`: its name or number."""
    if (names := matrix.attributes.get("dimnames")) and (column_names := names.list_elements()[1]).type == "STR":
        return ["NA" if text is None else text for text in column_names.to_strings()]
    return [str(j + 1) for j in range(int(matrix.attributes["dim"].to_floats()[1]))]


def _apply_user_missing(x: Vector, column: SerializedRObject) -> Vector:
    """Return `x` with SPSS's user-missing codes set to NA. haven stores them in two attributes of `column`."""
    if "haven_labelled_spss" not in column.get_string_attribute("class"):
        return x
    if isinstance(x, Factor):
        return x.with_levels([level for level in x.levels if level not in column.get_string_attribute("na_values")])
    is_missing = np.zeros(len(x), dtype=bool)
    if codes := column.attributes.get("na_values"):
        is_missing |= np.isin(x.values, codes.to_floats())
    if na_range := column.attributes.get("na_range"):
        low, high = na_range.to_floats()
        is_missing |= (low <= x.values) & (x.values <= high)
    return replace(x, values=np.where(is_missing, NA, x.values))


def _get_value_labels(column: SerializedRObject) -> dict[Any, str]:
    """Return the value labels of the haven `column`, by code."""
    labels = column.attributes["labels"]
    codes = labels.to_strings() if labels.type == "STR" else labels.to_floats().tolist()
    return dict(zip(codes, labels.get_string_attribute("names"), strict=False))
