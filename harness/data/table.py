"""A table whose columns are read and typed when a formula first uses them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from harness.common.errors import InputError, suggest_alternatives
from harness.data.missing import apply_na_strings
from harness.data.reader_spec import ReaderSpec
from harness.data.vectors import (
    Coding,
    Factor,
    NamedContrasts,
    Numeric,
    Vector,
    as_factor,
    build_sorted_factor,
    format_as_r,
)
from harness.data.zones import get_tzinfo

if TYPE_CHECKING:
    import pandas as pd


class ColumnReadOptions(NamedTuple):
    """The options that determine the type and the missing values of a column."""

    factor: bool = False  # read the column as a factor, whatever its values
    na: tuple[str, ...] | None = None
    decimal: str | None = None  # the separator inferred from the used columns; applies to an ambiguous column


@dataclass(eq=False)
class Table:
    """Named columns that are read on demand and cached. Error messages refer to the table by `label`."""

    label: str
    names: list[str]
    row_count: int
    read_column: Callable[[int, ColumnReadOptions], Vector]  # reads the column at an index
    notes: list[str] = field(default_factory=list)
    reader_spec: ReaderSpec | None = None
    # By column name, the note to show if a column with value labels is not declared a factor.
    value_label_notes: Mapping[str, str] = field(default_factory=dict)
    # Returns the decimal separator of the column at an index, or None if its cells do not determine one.
    get_decimal_separator: Callable[[int], str | None] = lambda _: None

    def __post_init__(self) -> None:
        self.column_indices = {name: column_index for column_index, name in enumerate(self.names) if name}
        self.read_options = ColumnReadOptions()
        self._name_counts = Counter(self.names)
        # These caches are shared with the copies that `with_read_options` returns.
        self.get_decimal_separator = cache(self.get_decimal_separator)
        self._stored_columns: dict[tuple[str, ColumnReadOptions], Vector] = {}
        self._typed_columns: dict[tuple[str, ColumnReadOptions], Vector] = {}

    def with_read_options(self, na: tuple[str, ...] | None, used_names: Set[str]) -> "Table":
        """Return a copy of the table for a case with the option `na`.

        `used_names` are the columns that the case uses, other than its declared factors. Only they determine the
        decimal separator and the notes.
        """
        separators = {self.get_decimal_separator(self.column_indices[name]) for name in used_names} - {None}
        view = copy(self)
        view.read_options = ColumnReadOptions(na=na, decimal=separators.pop() if len(separators) == 1 else None)
        view.notes = self.notes + [note for name, note in self.value_label_notes.items() if name in used_names]
        return view

    def get_stored_column(self, name: str, *, factor: bool = False) -> Vector:
        """Return the column `name` without sorting the levels of text, which is the slowest step."""
        read_options = self.read_options._replace(factor=factor)
        if (name, read_options) not in self._stored_columns:
            if self._name_counts[name] > 1:
                raise InputError(
                    f"{self.label}: {self._name_counts[name]} columns are called {name!r}",
                    hint="give each its own name",
                )
            try:
                column = self.read_column(self.column_indices[name], read_options)
                if isinstance(column, Factor) and "\0" in "".join(column.levels):
                    raise InputError("R cannot hold text with a NUL character in it")
            except InputError as error:
                raise error.with_context(f"{self.label}, column {name!r}") from None
            self._stored_columns[name, read_options] = column
        return self._stored_columns[name, read_options]

    def get_column(self, name: str, *, factor: bool = False) -> Vector:
        """Return the column `name`, with text as a factor in R's level order. `factor` makes any column a factor."""
        key = (name, self.read_options._replace(factor=factor))
        if key not in self._typed_columns:
            column = self.get_stored_column(name, factor=factor)
            if isinstance(column, Factor) and column.character:
                column = build_sorted_factor(column.codes, column.levels)
            if factor and isinstance(column, Numeric) and column.values.ndim > 1:
                raise InputError(f"{self.label}, column {name!r}: a matrix cannot be a factor")
            self._typed_columns[key] = as_factor(column) if factor else column
        return self._typed_columns[key]


def build_table(name: str, columns: Mapping[str, Vector]) -> Table:
    """Return a table of the typed `columns`, which error messages refer to as `name`."""
    vectors = list(columns.values())
    row_count = len(vectors[0]) if vectors else 0
    return Table(
        name,
        list(columns),
        row_count,
        lambda column_index, read_options: apply_na_strings(vectors[column_index], read_options.na),
    )


class Columns(Mapping[str, Vector]):
    """The columns of `table`, with a case's `factors` and `ordered` declarations applied.

    `contrasts` maps the names that a file's `contrasts` attribute may hold to their functions.
    """

    def __init__(
        self,
        table: Table,
        factors: Mapping[str, Sequence[str]],
        ordered: Sequence[str],
        contrasts: Mapping[str, Callable[[Sequence[str]], Coding]] | None = None,
    ) -> None:
        for name in factors:
            if name not in table.column_indices:
                raise InputError(
                    f"there is no column {name!r} to make a factor{suggest_alternatives(name, table.column_indices)}"
                )
        self.table = table
        self.factors = factors
        self.ordered = ordered
        self._contrasts = contrasts or {}
        self._cache: dict[str, Vector] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.column_indices)

    def __len__(self) -> int:
        return len(self.table.column_indices)

    def __contains__(self, name: object) -> bool:
        return name in self.table.column_indices

    def __getitem__(self, name: str) -> Vector:
        if name not in self._cache:
            column = self._get_declared_factor(name) if name in self.factors else self.table.get_column(name)
            if isinstance(column, Factor) and isinstance(contrasts := column.contrasts, NamedContrasts):
                column = replace(column, contrasts=replace(contrasts, function=self._contrasts.get(contrasts.name)))
            self._cache[name] = column
        return self._cache[name]

    def _get_declared_factor(self, name: str) -> Factor:
        column = as_factor(self.table.get_column(name, factor=True))
        if self.factors[name]:
            column = _apply_declared_levels(column, self.factors[name], name)
        return replace(column, ordered=column.ordered or name in self.ordered)


def _apply_declared_levels(factor: Factor, levels: Sequence[str], name: str) -> Factor:
    """Return `factor` with `levels`. Raise InputError if the column `name` has a value that is not among them."""
    level_by_value = {_normalize_level(level): level for level in levels}
    labels = tuple(
        stored_level if stored_level in levels else level_by_value.get(_normalize_level(stored_level), stored_level)
        for stored_level in factor.levels
    )
    declared = replace(factor, levels=labels).with_levels(levels)
    if (is_undeclared := declared.get_missing_mask() & ~factor.get_missing_mask()).any():
        row = int(is_undeclared.argmax())
        value = factor.levels[factor.codes[row]]
        raise InputError(f"column {name!r}, data row {row + 1}: {value!r} is not one of its declared levels")
    return declared


def _normalize_level(level: str) -> str:
    """Return `level` in a canonical form, so that "1" and "1.0" compare equal."""
    try:
        return format_as_r(float(level))
    except ValueError:
        return level


def flatten_columns(columns: Mapping[str, Vector]) -> dict[str, Vector]:
    """Return `columns` with each matrix split into vectors, named as R names their coefficients."""
    flattened: dict[str, Vector] = {}
    for name, x in columns.items():
        if isinstance(x, Numeric) and x.values.ndim > 1:
            flattened |= {name + suffix: Numeric(x.values[:, j], x.kind) for j, suffix in enumerate(x.columns)}
        else:
            flattened[name] = x
    return flattened


def to_pandas(columns: Mapping[str, Vector]) -> "pd.DataFrame":
    """Return `columns` as a pandas frame with the conventional dtypes."""
    import pandas as pd

    def convert_column(x: Vector) -> Any:
        if isinstance(x, Factor):
            return pd.Categorical.from_codes(x.codes.astype(int), pd.Index(map(str, x.levels)), ordered=x.ordered)
        if x.kind in ("date", "time"):
            timestamps = pd.to_datetime(np.round(x.values * (86400e6 if x.kind == "date" else 1e6)), unit="us")
            return timestamps if x.zone == "UTC" else timestamps.tz_localize("UTC").tz_convert(get_tzinfo(x.zone))
        if x.kind == "double":
            return x.values
        is_missing = x.get_missing_mask()
        if x.kind == "logical":
            return pd.arrays.BooleanArray(x.values == 1, is_missing) if is_missing.any() else x.values.astype(bool)
        return x.values if is_missing.any() else x.values.astype(np.int64)

    return pd.DataFrame({name: convert_column(x) for name, x in flatten_columns(columns).items()})
