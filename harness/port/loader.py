"""Generate a script's `load`, and the code that converts each column to its R type."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from harness.cases.model import Model
from harness.common.errors import InputError, UnsupportedError
from harness.data.arrow_conversion import convert_series
from harness.data.missing import NUMBER_PATTERN, NUMERIC_NA_STRINGS, list_missing_cells, list_numeric_codes
from harness.data.reader_spec import ReaderSpec
from harness.data.table import flatten_columns
from harness.data.vectors import NA_LEVEL, Factor, Numeric, Vector
from harness.formula.functions.pandas_code import format_python_list, to_python_literal
from harness.port.assembly import RUNTIME_FUNCTIONS, assemble_script
from harness.port.source import LINE_LENGTH, execute_script, format_block

# pandas rounds dates and times differently. The fit itself is verified against R later.
_RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ColumnConversion:
    """The code that converts a column of the loaded table `data` to its R type."""

    code: str
    # A `number` is converted to float first. `text` and `numeric levels` take their levels from the data.
    kind: Literal["number", "text", "numeric levels", "listed levels", "times with offsets", "other"]


class LoaderCode:
    """The source of a script's `load`, and the conversion of each column that `model` uses.

    With `needs_all_columns`, `load` returns the unused columns too. `cluster_column` is loaded beside the model's.
    """

    def __init__(self, model: Model, *, needs_all_columns: bool, cluster_column: str = "") -> None:
        self.table = model.table
        self.case = model.case
        self.na = model.table.read_options.na
        self.model_vectors = {name: _rename_na_level(x) for name, x in flatten_columns(model.columns).items()}
        # The cluster column needs no conversion, since only the equality of its values matters.
        self.cluster_vectors: dict[str, Vector] = {}
        if cluster_column and cluster_column not in self.model_vectors:
            self.cluster_vectors[cluster_column] = self.table.get_stored_column(cluster_column, factor=True)
        self.vectors = self.model_vectors | self.cluster_vectors
        self.needs_all_columns = needs_all_columns
        self.reader_spec = self.table.reader_spec
        self.column_names = [*model.columns, *self.cluster_vectors]
        is_r_file = self.reader_spec is not None and self.reader_spec.content_kind == "R vectors"
        self.needs_runtime_reader = bool(
            self.reader_spec and is_r_file and not self._is_rdata_correct(self.reader_spec, model)
        )

    def _is_rdata_correct(self, reader_spec: ReaderSpec, model: Model) -> bool:
        """Return True if rdata reads the columns of `model` as R does. It fails on, or misreads, many classes."""
        import rdata

        try:
            with warnings.catch_warnings(action="ignore"):
                contents = getattr(rdata, reader_spec.function.removeprefix("rdata."))(reader_spec.path)
                frame = contents if reader_spec.item is None else contents[reader_spec.item]
                actual = {name: convert_series(frame[name]) for name in model.columns}
            return all(
                to_python_literal(actual[name]) == to_python_literal(self.table.get_column(name))
                for name in model.columns
            )
        except Exception:
            return False

    @cached_property
    def source(self) -> str:
        """The source of the function `load`."""
        if not self.reader_spec:
            return format_block("def load():", self._generate_literal_data())
        signature = f"def load(path={str(self.reader_spec.path)!r}):"
        if self.reader_spec.content_kind == "cells":
            *statements, last_statement = self._generate_cell_reader(self.reader_spec)
        else:
            *statements, last_statement = self._generate_typed_reader(self.reader_spec)
        if last_statement.startswith("data = "):
            statements.append(f"return {last_statement.removeprefix('data = ')}")
        else:
            statements += [last_statement, "return data"]
        if len(signature) > LINE_LENGTH:
            signature += "  # fmt: skip"
        return format_block(signature, statements)

    def _generate_literal_data(self) -> Iterator[str]:
        """Yield the body of a `load` that contains one of R's data sets as literals."""
        if not self.case.data.startswith("r:"):
            raise UnsupportedError(f"{self.table.label} has no file for a script to load", hint="save it as CSV")
        yield "# One of R's own data sets."
        yield "data = {"
        for name, x in self.vectors.items():
            yield f"    {name!r}: {format_python_list(to_python_literal(x))},"
        yield "}"
        yield "return pd.DataFrame(data)"

    def _generate_cell_reader(self, reader_spec: ReaderSpec) -> Iterator[str]:
        """Yield the statements that read a text file or a spreadsheet into `data`."""
        text_columns = [
            name for name, x in self.vectors.items() if isinstance(x, Factor) and not self._is_numeric_column(name)
        ]
        dtypes = dict.fromkeys(text_columns, "string")
        options: dict[str, object] = {}
        if self.table.read_options.decimal == ",":
            options["decimal"] = ","
            if reader_spec.function == "pd.read_csv":
                # Otherwise the thousands separator in 1.234 would be read as a decimal point.
                dtypes |= {name: "float" for name in self.vectors if self._is_numeric_column(name)}
        # By default pandas would also read a level such as "None" as missing.
        options |= {"keep_default_na": False, "na_values": list_missing_cells(self.na)}
        if dtypes:
            options["dtype"] = dtypes
        yield f"data = {reader_spec.format_call(**options)}"
        if text_columns:
            has_accents = any(
                not level.isascii() for name in text_columns for level in getattr(self.vectors[name], "levels", ())
            )
            yield "for name in data.select_dtypes('string'):"
            normalization = ".str.normalize('NFC')" if has_accents else ""
            yield f"    text = data[name].str.strip(){normalization}"
            yield f"    data[name] = text.mask(text.isin({list_missing_cells(self.na)!r}))"

    def _is_numeric_column(self, name: str) -> bool:
        """Return True if the column `name` can be read as numbers without merging any levels."""
        with suppress(InputError):
            stored = self.table.get_column(name)
            x = self.vectors[name]
            if isinstance(stored, Numeric) and stored.kind in ("double", "integer"):
                # 1.1 and 1.10 are two levels of a declared factor.
                return isinstance(x, Numeric) or len(pd.unique(stored.values)) == len(pd.unique(x.codes))
        return False

    def _generate_typed_reader(self, reader_spec: ReaderSpec) -> Iterator[str]:
        """Yield the statements that read a file with typed columns into `data`."""
        selection = {}
        if reader_spec.column_selection_option and not self.needs_all_columns:
            selection[reader_spec.column_selection_option] = list(self.vectors)
        if self.needs_runtime_reader:
            arguments = ["parsed"]
            if reader_spec.item is not None:
                arguments.append(f"item={reader_spec.item!r}")
            if not self.needs_all_columns:
                arguments.append(f"names={self.column_names!r}")
            yield "readers = dict(rdata.parser.DEFAULT_ALTREP_MAP)"
            yield "readers[b'compact_intseq'] = readers[b'compact_realseq'] = expand_r_sequence"
            yield "parsed = rdata.parser.parse_file(path, altrep_constructor_dict=readers)"
            yield f"data = read_r_columns({', '.join(arguments)})"
        else:
            yield f"data = {reader_spec.format_call(**selection)}"
        if self.na is not None:
            yield f"data = data.mask(data.isin({[*list_missing_cells(self.na), *list_numeric_codes(self.na)]!r}))"
        elif reader_spec.function.startswith("pyreadstat."):
            yield "data = data.mask(data.isin(['']))"

    @cached_property
    def data(self) -> Any:
        """The data frame that `load` returns."""
        try:
            with warnings.catch_warnings(action="ignore"):
                data = execute_script(assemble_script(self.source))[0]["load"]()
        except Exception as error:
            if self.needs_runtime_reader:
                reason = f"a script cannot load {self.table.label}: rdata raises {type(error).__name__}: {error}"
                hint = "in R, save a data frame of only the model's columns with saveRDS(), and port that file"
                raise UnsupportedError(reason, hint=hint) from None
            raise _build_read_error(f"{self.table.label}: it raises {type(error).__name__}: {error}") from None
        if len(data) != self.table.row_count or not self.vectors.keys() <= set(data):
            raise _build_read_error(f"{self.table.label}: the rows or columns differ")
        return data

    @cached_property
    def conversions(self) -> dict[str, ColumnConversion]:
        """For each column, the most general conversion that reproduces R's values."""
        return {name: self._choose_conversion(name, x) for name, x in self.model_vectors.items()}

    def _choose_conversion(self, name: str, expected: Vector) -> ColumnConversion:
        """Return the first candidate conversion that turns the loaded column `name` into `expected`."""
        if isinstance(expected, Factor):
            candidates = self._generate_factor_conversions(name, expected)
        else:
            candidates = self._generate_numeric_conversions(name, expected)
        for conversion in candidates:
            if self._is_conversion_correct(conversion, name, expected):
                return conversion
        raise _build_read_error(f"the column {name!r} of {self.table.label}")

    def _generate_numeric_conversions(self, name: str, expected: Numeric) -> Iterator[ColumnConversion]:
        """Yield the candidate conversions of the column `name` to `expected`, the most general first."""
        column = f"data[{name!r}]"
        loaded = self.data[name]
        if expected.kind == "logical":
            yield ColumnConversion(f"parse_logical({column})", "other")
        elif expected.kind in ("date", "time") and not pd.api.types.is_numeric_dtype(loaded):
            function = "days" if expected.kind == "date" else "to_seconds"
            first_value = loaded.dropna().iloc[0]
            has_offsets = isinstance(first_value, str) and re.search(r":.*(Z|[+-][\d:]+)$", first_value)
            yield ColumnConversion(f"{function}({column})", "times with offsets" if has_offsets else "other")
            for day_first in (False, True):
                date_format = guess_datetime_format(str(first_value), day_first)
                yield ColumnConversion(f"{function}({column}, {date_format!r})", "other")
        else:
            yield ColumnConversion(column, "number")
            yield ColumnConversion(f"{column}.mask({column}.isin({list(NUMERIC_NA_STRINGS)!r})).astype(float)", "other")

    def _generate_factor_conversions(self, name: str, expected: Factor) -> Iterator[ColumnConversion]:
        """Yield the candidate conversions of the column `name` to `expected`, the most general first."""
        column = f"data[{name!r}]"
        loaded = self.data[name]
        is_numeric = loaded.dtype.kind in "iuf"
        # Declared levels and contrasts apply only to the present levels.
        if not self.case.factors.get(name) and not expected.contrasts:
            if is_numeric:
                for options in (", integer=True", ""):
                    yield ColumnConversion(f"number_factor({column}.astype(float){options})", "numeric levels")
            else:
                yield ColumnConversion(column, "text")
        # List each level as the value that the file has for it.
        raw = loaded.astype(float if is_numeric else "string")
        codes, first_rows = np.unique(expected.codes, return_index=True)
        file_values = dict(zip(codes.tolist(), raw.iloc[first_rows].tolist(), strict=True))
        is_numeric_level = pd.Series(expected.levels).str.match(NUMBER_PATTERN) & is_numeric
        values = [
            file_values.get(i, float(level) if is_numeric_level[i] else level)
            for i, level in enumerate(expected.levels)
        ]
        values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
        labels = "" if values == list(expected.levels) else f", {list(expected.levels)!r}"
        code = f"{column}.astype({'float' if is_numeric else repr('string')})"
        yield ColumnConversion(f"set_levels({code}, {format_python_list(values)}{labels})", "listed levels")

    def _is_conversion_correct(self, conversion: ColumnConversion, name: str, expected: Vector) -> bool:
        """Return True if `conversion` turns the loaded column `name` into `expected`."""
        code = f"as_factor({conversion.code})" if conversion.kind == "text" else conversion.code
        try:
            with warnings.catch_warnings(action="ignore"):
                actual = eval(code, {**RUNTIME_FUNCTIONS, "np": np, "data": self.data[[name]]})
                if isinstance(expected, Factor):
                    has_same_levels = list(actual.cat.categories) == list(expected.levels)
                    return has_same_levels and np.array_equal(actual.cat.codes, expected.codes)
                values = actual.astype(float)
                return np.allclose(values, expected.values, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
        except (ValueError, TypeError):
            return False


def _rename_na_level(x: Vector) -> Vector:
    """Return `x` with the NA level that R's `addNA` makes renamed to "<NA>", since pandas has no such level."""
    if not isinstance(x, Factor) or NA_LEVEL not in x.levels:
        return x
    return replace(x, levels=tuple("<NA>" if level is NA_LEVEL else level for level in x.levels))


def _build_read_error(subject: str) -> UnsupportedError:
    return UnsupportedError(f"pandas and r2check differ in reading {subject}", hint="save the table as plain CSV")
