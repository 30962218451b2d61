"""Converts typed Arrow and pandas columns to R vectors."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from harness.common.arrays import NA, Mask, replace_nan_with_na
from harness.common.errors import InputError
from harness.data.missing import NUMBER_PATTERN, apply_na_strings, convert_numeric_text
from harness.data.table import ColumnReadOptions, Table
from harness.data.vectors import INTEGER_MAX, Factor, Kind, Numeric, Vector, as_factor, format_as_r
from harness.data.zones import normalize_zone

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_READ_OPTIONS = ColumnReadOptions()
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Common placeholders for a missing number.
_NA_PLACEHOLDER = re.compile(
    r"\s*([.?*_\u2013\u2014-]*|\\N|#.+[!?]|#?n[/.]?a\.?|null|none|nil|missing|unknown)\s*", re.IGNORECASE
)


def to_numpy_array(array: Any, dtype: type) -> np.ndarray:
    """Return a view of the values of the Arrow `array` as `dtype`. Null entries have arbitrary values.

    Arrow's `to_numpy` would import pandas, which delays sending the data to R.
    """
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def to_arrow_strings(texts: Iterable[str]) -> Any:
    """Return `texts` as an Arrow string array, without the import of pandas that `pa.array` triggers."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def _get_null_mask(array: Any) -> np.ndarray:
    return to_numpy_array(array.is_null().cast(pa.int8()), np.bool_)


def convert_to_numeric(array: Any, kind: Kind, ticks_per_unit: int = 1) -> Numeric:
    """Return the Arrow `array`, divided by `ticks_per_unit`, as a vector of `kind` with NA for null and NaN.

    Integers outside R's 32-bit range make the vector a double vector.
    """
    values = to_numpy_array(array.cast(pa.float64(), safe=False), np.float64)
    values = values if ticks_per_unit == 1 else values / ticks_per_unit
    missing = np.isnan(values) | _get_null_mask(array) if array.null_count else np.isnan(values)
    values = np.where(missing, NA, values) if missing.any() else values
    exceeds_integer_range = kind == "integer" and (np.abs(values) > INTEGER_MAX).any()
    return Numeric(values, "double" if exceeds_integer_range else kind)


def encode_as_factor(array: Any) -> Factor:
    """Return the Arrow `array` as a character vector whose levels are not yet sorted."""
    encoded = array.dictionary_encode()
    codes = to_numpy_array(encoded.indices.cast(pa.int32()), np.int32)
    levels = tuple(map(str, encoded.dictionary.to_pylist()))
    return Factor(np.where(_get_null_mask(encoded), -1, codes) if encoded.null_count else codes, levels, character=True)


def _match_levels(column: Factor, pattern: str) -> Mask:
    """Return a mask of the levels of `column` that match the regular expression `pattern`."""
    import pyarrow.compute as pc

    return to_numpy_array(pc.match_substring_regex(to_arrow_strings(column.levels), pattern).cast(pa.int8()), np.bool_)


def _describe_cell(column: Factor, row: int) -> str:
    return f"data row {row + 1} holds {column.levels[column.codes[row]][:40]!r}"


def describe_nonmatching_cell(column: Factor, pattern: str) -> str | None:
    """Describe the first cell of `column` that does not match `pattern`, or its first cell if all match.

    Return None if fewer than half of the non-missing cells match.
    """
    rows = np.flatnonzero(~column.get_missing_mask())
    matches = _match_levels(column, pattern)[column.codes[rows]]
    return _describe_cell(column, rows[matches.argmin()]) if len(rows) and 2 * matches.sum() >= len(rows) else None


def check_no_text_in_numeric_column(column: Factor, number_pattern: str) -> None:
    """Raise InputError if `column` is numeric except for a few cells, or for missing-value placeholders.

    A cell is numeric if it matches `number_pattern`. Without this check, such a column would become a factor.
    """
    matches = _match_levels(column, number_pattern)
    if matches.all() or not matches.any():
        return
    rows = np.flatnonzero(~column.get_missing_mask())
    is_number = matches[column.codes[rows]]
    mostly_numbers = 2 * is_number.sum() >= len(rows) or 2 * matches.sum() > len(matches)
    if mostly_numbers or all(_NA_PLACEHOLDER.fullmatch(column.levels[i]) for i in np.flatnonzero(~matches)):
        raise InputError(
            f"{_describe_cell(column, rows[is_number.argmin()])} among numbers",
            hint="correct it, declare it a missing value (--na), or declare the column a factor (--factor)",
        )


def apply_read_options(x: Vector, read_options: ColumnReadOptions) -> Vector:
    """Return the typed column `x` with the `na` and `factor` settings of `read_options` applied."""
    vector = apply_na_strings(x, read_options.na)
    if read_options.factor:
        return vector
    vector = convert_numeric_text(x, vector)
    if isinstance(vector, Factor) and vector.character:
        check_no_text_in_numeric_column(vector, NUMBER_PATTERN)
    return vector


def convert_arrow_column(column: Any, *, factor: bool = False) -> Vector:
    """Return the Arrow `column` as an R vector. With `factor`, integers become levels without rounding."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):
        labels = as_factor(convert_arrow_column(array.dictionary, factor=True))
        levels = tuple(labels.levels[code] for code in labels.codes)
        return Factor(encode_as_factor(array).codes, levels, arrow_type.ordered).with_levels(
            list(dict.fromkeys(levels))
        )
    if pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type) or pa.types.is_string_view(arrow_type):
        return encode_as_factor(array.cast(pa.large_string()))
    if pa.types.is_integer(arrow_type):
        if not factor:
            return convert_to_numeric(array, "integer")
        # Use the digits as levels, because distinct long identifiers can round to the same double.
        text = encode_as_factor(array)
        return Factor(text.codes, text.levels).with_levels(sorted(text.levels, key=int))
    if pa.types.is_boolean(arrow_type) or pa.types.is_null(arrow_type):
        return convert_to_numeric(array, "logical")
    if pa.types.is_floating(arrow_type):
        return convert_to_numeric(array, "double")
    if pa.types.is_decimal(arrow_type):
        return convert_to_numeric(array.cast(pa.string()), "double")
    if pa.types.is_date(arrow_type):
        return convert_to_numeric(array.cast(pa.date32()).cast(pa.int32()), "date")
    if pa.types.is_timestamp(arrow_type):
        return replace(
            convert_to_numeric(array.cast(pa.int64()), "time", _TICKS_PER_SECOND[arrow_type.unit]),
            zone=normalize_zone(arrow_type.tz),
        )
    if pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type):
        ticks = array.cast(pa.int32() if pa.types.is_time32(arrow_type) else pa.int64())
        return convert_to_numeric(ticks, "double", _TICKS_PER_SECOND[arrow_type.unit])
    raise InputError(f"its type, {arrow_type}, cannot be part of a model")


def convert_series(series: "pd.Series[Any]", read_options: ColumnReadOptions = _DEFAULT_READ_OPTIONS) -> Vector:
    """Return the pandas `series` as an R vector, with `read_options` applied."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = tuple(_format_category(value) for value in series.cat.categories)
        vector = Factor(series.cat.codes.to_numpy(np.int32), levels, bool(series.cat.ordered))
        return apply_read_options(vector.with_levels(list(dict.fromkeys(levels))), read_options)
    if series.dtype == np.float64:
        values = series.to_numpy()
        return apply_read_options(Numeric(replace_nan_with_na(values)), read_options)
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(np.asarray(series))
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # Arrow rejects an object column of mixed types, such as numbers and "?".
        mixed = apply_read_options(
            convert_arrow_column(pa.array(series.map(str, na_action="ignore"), from_pandas=True)), read_options
        )
        if isinstance(mixed, Factor) and not read_options.factor:
            raise InputError("it mixes values of different types", hint="convert it, or declare it a factor") from None
        return mixed
    return apply_read_options(convert_arrow_column(array, factor=read_options.factor), read_options)


def _format_category(value: object) -> str:
    """Return the factor level for the pandas category `value`, formatted as R formats it."""
    if isinstance(value, bool | np.bool_):
        return format_as_r(float(value), "logical")
    return format_as_r(float(value)) if isinstance(value, float | np.floating) else str(value)


def convert_data_frame(frame: "pd.DataFrame", name: str = "the data frame") -> Table:
    """Return the pandas `frame` as a lazily converted table, which error messages refer to as `name`."""
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise InputError(f"data must be a pandas DataFrame or a path, not {type(frame).__name__}")
    names = [str(column) for column in frame.columns.tolist()]
    return Table(
        name,
        names,
        len(frame),
        lambda column_index, read_options: convert_series(frame.iloc[:, column_index], read_options),
    )
