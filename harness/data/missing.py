"""Identifies missing values, and applies the `na` option."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from harness.common.arrays import NA
from harness.data.vectors import INTEGER_MAX, Factor, Numeric, Vector

# The `na` option replaces both lists. The second applies only to numeric columns, as its strings can be factor levels.
DEFAULT_NA_STRINGS = ("NA", "N/A")
NUMERIC_NA_STRINGS = ("n/a", "#N/A")
NUMBER_PATTERN = r"^\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*$"


def list_missing_cells(na: tuple[str, ...] | None) -> list[str]:
    """Return the strings that are missing in any column of a text file or sheet, given the option `na`."""
    return list(dict.fromkeys(["", *(DEFAULT_NA_STRINGS if na is None else na)]))


def list_numeric_codes(na: tuple[str, ...]) -> list[float]:
    """Return the strings in `na` that are numbers, such as -999, as floats."""
    return [float(text) for text in na if re.match(NUMBER_PATTERN, text)]


def apply_na_strings(x: Vector, na: tuple[str, ...] | None) -> Vector:
    """Return the typed column `x` with the values in `na` set to missing, or `x` itself if `na` is None."""
    if na is None:
        return x
    if isinstance(x, Factor):
        kept_levels = [level for level in x.levels if level not in ("", *na)]
        return x if len(kept_levels) == len(x.levels) else x.with_levels(kept_levels)
    if x.kind in ("double", "integer"):
        return replace(x, values=np.where(np.isin(x.values, list_numeric_codes(na)), NA, x.values))
    return x


def convert_numeric_text(before: Vector, after: Vector) -> Vector:
    """Return `after` as numbers if only its missing-value strings made it text, as R's `type.convert` does.

    `before` and `after` are the argument and the result of `apply_na_strings`.
    """
    if after is before or not isinstance(after, Factor) or not after.character:
        return after
    if not all(re.match(NUMBER_PATTERN, level) for level in after.levels):
        return after
    values = np.array([*map(float, after.levels), NA])[after.codes]
    with suppress(ValueError):
        if all(abs(int(level)) <= INTEGER_MAX for level in after.levels):
            return Numeric(values, "integer")
    return Numeric(values)
