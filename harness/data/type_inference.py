"""Infers the type of a text column from a CSV file or a sheet, and rejects a column whose type is ambiguous."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.common.arrays import NA
from harness.common.errors import InputError
from harness.data.arrow_conversion import (
    check_no_text_in_numeric_column,
    convert_to_numeric,
    describe_nonmatching_cell,
    encode_as_factor,
    to_arrow_strings,
)
from harness.data.dates import DATE_PATTERN, parse_dates
from harness.data.limits import check_level_count
from harness.data.missing import NUMERIC_NA_STRINGS, list_missing_cells
from harness.data.table import ColumnReadOptions
from harness.data.vectors import LOGICAL_VALUES, Factor, Numeric, Vector, format_as_r

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("+"), ord("9") + 1)}
_DIGIT_GROUP_SEPARATORS = " '\u00a0\u202f"


def _build_number_pattern(decimal_separator: str, thousands_separator: str) -> str:
    """Return a regular expression for a number with `decimal_separator` and an optional `thousands_separator`."""
    integer_part = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands_separator}{_DIGIT_GROUP_SEPARATORS}][0-9]{{3}})+)"
    mantissa = rf"({integer_part}([{decimal_separator}][0-9]*)?|[{decimal_separator}][0-9]+)"
    return rf"^[+−-]?({mantissa}([eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))$"


# The pattern of a number, by decimal separator.
_NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
_COMPILED_NUMBER_PATTERNS = {separator: re.compile(pattern) for separator, pattern in _NUMBER_PATTERNS.items()}
_QUANTITY_PATTERN = r"^[+-]?([$€£¥] ?[+-]?[0-9][0-9.,]*|[0-9][0-9.,]*( ?[%$€£¥]| \S{1,6}))$"
_DURATION_PATTERN = r"^[0-9]+:[0-5][0-9](:[0-5][0-9]([.,][0-9]+)?)?$"


def is_number(cell: str) -> bool:
    """Return True if `cell` is a number with either decimal separator."""
    return any(pattern.match(cell) for pattern in _COMPILED_NUMBER_PATTERNS.values())


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the only decimal separator that is consistent with `cells`, such as "," for 12,5, or else None."""
    cells_with_separator = {normalize_cell(cell) for cell in cells if "." in cell or "," in cell}
    numbers = [cell for cell in cells_with_separator if any(map(str.isdigit, cell))]
    separators = [
        separator for separator, pattern in _COMPILED_NUMBER_PATTERNS.items() if all(map(pattern.match, numbers))
    ]
    return separators[0] if len(separators) == 1 else None


def normalize_cell(cell: str) -> str:
    """Return `cell` in NFC form without NULs or surrounding whitespace, and a full-width number in ASCII."""
    cell = normalize("NFC", cell).replace("\0", "").strip()
    ascii_cell = cell.translate(_FULL_WIDTH)
    return ascii_cell if ascii_cell != cell and is_number(ascii_cell) else cell


@dataclass(frozen=True)
class TextColumnParser:
    """Converts text columns to typed vectors, given what is known about the file's decimal separator."""

    user_separator: str | None  # the `decimal` option
    default_separator: str | None = None  # implied by the delimiter: "," with semicolons, "." with commas

    def parse_column(self, column: Any, read_options: ColumnReadOptions) -> Vector:
        """Return `column`, Arrow strings with null for an empty cell, as a vector of the inferred type."""
        cells = column.combine_chunks()
        missing = list_missing_cells(read_options.na)
        if not read_options.factor and self._resolve_decimal_separator(".", read_options) == ".":
            for na_strings in ([], missing) if read_options.na is None else (missing,):
                with suppress(pa.ArrowInvalid):
                    return _cast_to_numbers(_replace_with_null(cells, na_strings))
        cells = _replace_with_null(_normalize_cells(cells), [normalize_cell(text) for text in missing])
        numbers = _replace_with_null(cells, NUMERIC_NA_STRINGS) if read_options.na is None else cells
        if read_options.factor:
            return self._build_declared_factor(encode_as_factor(cells), encode_as_factor(numbers), read_options)
        if (values := self._parse_numbers(numbers, read_options)) is not None:
            return values
        text = encode_as_factor(numbers)
        if all(level in LOGICAL_VALUES for level in text.levels):
            return _expand_to_rows(Numeric(np.array([LOGICAL_VALUES[level] for level in text.levels]), "logical"), text)
        if (dates := parse_dates(text.levels)) is not None:
            return _expand_to_rows(dates, text)
        _check_not_malformed(text)
        return text if numbers.null_count == cells.null_count else encode_as_factor(cells)

    def _resolve_decimal_separator(self, observed_separator: str, read_options: ColumnReadOptions) -> str | None:
        """Return the decimal separator of a column in which `observed_separator` always precedes three digits.

        Return None if it is ambiguous.
        """
        if self.user_separator:
            return self.user_separator
        if read_options.decimal is None:
            return "." if observed_separator == "." and self.default_separator != "," else None
        # Evidence from another column is not enough to treat the default decimal separator as a thousands separator.
        return None if observed_separator == self.default_separator != read_options.decimal else read_options.decimal

    def _parse_numbers(self, cells: Any, read_options: ColumnReadOptions) -> Numeric | None:
        """Return `cells` as numbers, or None if any is not a number. Raise InputError if the separator is ambiguous."""
        separators = [
            separator
            for separator, pattern in _NUMBER_PATTERNS.items()
            if _is_match_for_all(cells[:100], pattern) and _is_match_for_all(cells, pattern)
        ]
        if len(separators) == 2 and len(cells_with_separator := cells.filter(pc.match_substring_regex(cells, "[.,]"))):
            ambiguous_cell = cells_with_separator[0].as_py()
            if not (separator := self._resolve_decimal_separator("." if "." in ambiguous_cell else ",", read_options)):
                raise InputError(
                    f"{ambiguous_cell!r} could have a decimal or a thousands mark",
                    hint="say which is decimal (--decimal)",
                )
            separators = [separator]
        if not separators:
            return None
        cells = pc.replace_substring_regex(
            cells, f"^[+]|[{',' if separators[0] == '.' else '.'}{_DIGIT_GROUP_SEPARATORS}]", ""
        )
        return _cast_to_numbers(pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-"))

    def _build_declared_factor(self, text: Factor, numbers: Factor, read_options: ColumnReadOptions) -> Factor:
        """Return the factor for a column that is declared one: `numbers` if all its levels are numeric, or else `text`.

        Numeric levels are sorted by value, and formatted as in R unless two would then be equal.
        """
        check_level_count(len(text.levels))
        with suppress(InputError):
            if (values := self._parse_numbers(to_arrow_strings(numbers.levels), read_options)) is not None:
                labels = tuple(format_as_r(value, values.kind) for value in values.values.tolist())
                labels = labels if len(set(labels)) == len(labels) else numbers.levels
                factor = Factor(numbers.codes, labels)
                return factor.with_levels([labels[i] for i in np.argsort(values.values, kind="stable")])
        return text


def _check_not_malformed(text: Factor) -> None:
    """Raise InputError if `text` appears to hold malformed numbers, dates, quantities or durations."""
    for pattern in _NUMBER_PATTERNS.values():
        check_no_text_in_numeric_column(text, pattern)
    hints = {DATE_PATTERN: "write all its dates as 2024-01-31"}
    if 2 * len(text.levels) > len(text):  # too many distinct values for a grouping variable
        hints |= {_QUANTITY_PATTERN: "remove the units", _DURATION_PATTERN: "write its durations as numbers"}
    for pattern, hint in hints.items():
        if cell := describe_nonmatching_cell(text, pattern):
            raise InputError(cell, hint=f"{hint}, or declare the column a factor (--factor)")


def _is_match_for_all(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py())


def _cast_to_numbers(cells: Any) -> Numeric:
    """Cast `cells` to integers if possible, as R's read.csv does, or else to doubles. Raise ArrowInvalid on text."""
    cells[:100].cast(pa.float64())  # fail early: a failing cast of a long column is slow
    values = convert_to_numeric(cells.cast(pa.float64()), "double")
    with suppress(pa.ArrowInvalid):
        cells[:100].cast(pa.int32())
        return convert_to_numeric(cells.cast(pa.int32()), "integer")
    return values


def _normalize_cells(cells: Any) -> Any:
    if not _is_match_for_all(cells, r"^[!-~]([ -~]*[!-~])?$"):
        distinct = cells.dictionary_encode()
        cells = to_arrow_strings(map(normalize_cell, distinct.dictionary.to_pylist())).take(distinct.indices)
    return cells


def _replace_with_null(cells: Any, na_strings: Sequence[str]) -> Any:
    """Return `cells` with null in place of each of `na_strings`."""
    return (
        pc.if_else(pc.is_in(cells, to_arrow_strings(na_strings)), pa.nulls(len(cells), cells.type), cells)
        if na_strings
        else cells
    )


def _expand_to_rows(values: Numeric, text: Factor) -> Numeric:
    """Return `values`, which has one element for each level of `text`, expanded to one for each row."""
    offsets = None if values.utc_offsets is None else np.append(values.utc_offsets, 0)[text.codes]
    return replace(values, values=np.append(values.values, NA)[text.codes], utc_offsets=offsets)
