"""A table that is kept in two forms, so that R and a generated script can be run on the same mutated data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.common.arrays import NA, Integers
from harness.data.table import flatten_columns
from harness.data.vectors import Factor, Numeric, Vector, as_factor, build_sorted_factor
from harness.port.loader import ColumnConversion

# R sorts it before letters and digits, and Python after capitals, so it also tests the order of levels.
NEW_LEVEL = "_New"


@dataclass(frozen=True, eq=False)
class PairedTable:
    """One table as R's `vectors`, and as the data frame `data` that a script's `load` would return."""

    vectors: Mapping[str, Vector]
    data: Any
    conversions: Mapping[str, ColumnConversion]

    def __len__(self) -> int:
        return len(self.data)

    def take_rows(self, rows: Integers) -> "PairedTable":
        """Return the table of the rows at the indices `rows`."""
        vectors = {name: x.take(rows) for name, x in self.vectors.items()}
        return replace(self, vectors=vectors, data=self.data.iloc[rows].reset_index(drop=True))

    def get_r_columns(self) -> dict[str, Vector]:
        """Return the columns for R. A factor that takes its levels from the data loses the unused ones."""
        return {
            name: x.drop_unused_levels() if isinstance(x, Factor) and self._has_levels_from_data(name) else x
            for name, x in self.vectors.items()
        }

    def _has_levels_from_data(self, name: str) -> bool:
        has_inferred_levels = name in self.conversions and self.conversions[name].kind in ("text", "numeric levels")
        return has_inferred_levels and self.data[name].dtype != "category"

    def _replace_column(self, name: str, vector: Vector, rows: Integers, value: object) -> "PairedTable":
        """Return the table with `vector` as R's column `name`, and `value` (None: missing) in `rows` of `data`."""
        data = self.data.copy()
        for flat_name in flatten_columns({name: vector}):
            column = data[flat_name]
            if column.dtype == "category" and value is not None:
                column = column.cat.add_categories([value])
            is_selected = np.isin(np.arange(len(data)), rows)
            data[flat_name] = column.mask(is_selected) if value is None else column.mask(is_selected, value)
        return replace(self, vectors={**self.vectors, name: vector}, data=data)

    def set_missing(self, name: str, row: int) -> "PairedTable":
        """Return the table with a missing value in `row` of the column `name`."""
        x = self.vectors[name]
        rows = np.array([row])
        if isinstance(x, Factor):
            return self._replace_column(name, replace(x, codes=_replace_values(x.codes, rows, -1)), rows, None)
        return self._replace_column(name, replace(x, values=_replace_values(x.values, rows, NA)), rows, None)

    def set_zero(self, name: str, row: int) -> "PairedTable":
        """Return the table with 0 in `row` of the numeric column `name`."""
        x = self.vectors[name]
        rows = np.array([row])
        assert isinstance(x, Numeric)
        return self._replace_column(name, replace(x, values=_replace_values(x.values, rows, 0)), rows, 0)

    def add_level(self, name: str, rows: Integers) -> "PairedTable":
        """Return the table with a new level in `rows` of the column `name`: for numbers, the maximum plus 1."""
        x = self.vectors[name]
        column = self.data[name]
        if self.conversions[name].kind != "text":
            value = np.floor(float(column.max())) + 1
            if isinstance(x, Numeric):
                x = replace(x, values=_replace_values(x.values, rows, value))
                return self._replace_column(name, x, rows, value)
            (label,) = as_factor(Numeric(np.array([value]), "integer")).levels
            return self._replace_column(name, _assign_level(x, rows, label), rows, value)
        assert isinstance(x, Factor)
        x = _assign_level(x, rows, NEW_LEVEL)
        if column.dtype != "category":
            x = replace(build_sorted_factor(x.codes, x.levels), ordered=x.ordered)
        return self._replace_column(name, x, rows, NEW_LEVEL)

    def shuffle_values(self, names: Iterable[str], rng: np.random.Generator) -> "PairedTable":
        """Return the table in which half of the rows of each numeric column in `names` have another row's value."""
        vectors = dict(self.vectors)
        data = self.data.copy()
        for name in names:
            rows = np.where(rng.random(len(self)) < 0.5, np.arange(len(self)), rng.permutation(len(self)))
            vectors[name] = vectors[name].take(rows)
            data[name] = data[name].to_numpy()[rows]
        return replace(self, vectors=vectors, data=data)


def _replace_values(values: np.ndarray, rows: Integers, value: float) -> np.ndarray:
    """Return a copy of `values` with `value` at the indices `rows`."""
    changed = values.copy()
    changed[rows] = value
    return changed


def _assign_level(x: Factor, rows: Integers, label: str) -> Factor:
    """Return `x` with the level `label`, appended if it is new, at the indices `rows`."""
    levels = tuple(dict.fromkeys([*x.levels, label]))
    return Factor(_replace_values(x.codes.astype(int), rows, levels.index(label)), levels, x.ordered)
