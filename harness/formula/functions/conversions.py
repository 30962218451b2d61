"""R's type conversion functions."""

import re

import numpy as np

from harness.common.arrays import NA
from harness.common.errors import UnsupportedError
from harness.data.vectors import LOGICAL_VALUES, Factor, Numeric, Vector, build_sorted_factor, to_local_days
from harness.formula.functions.coerce import make_integer, make_logical, to_factor
from harness.formula.functions.pandas_code import Argument
from harness.formula.functions.specification import Function

_DECIMAL = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE)
# R also reads hexadecimal, D for the exponent, and an exponent with no digits.
_NONSTANDARD_NUMBER = re.compile(r"[+-]?(0x.*|[0-9.]+[de][+-]?[0-9]*)", re.IGNORECASE)


def _map_levels(x: Factor, values: list[float]) -> np.ndarray:
    """Return, for each element of `x`, the entry of `values` at the index of its level, or NA."""
    return np.array([*values, NA])[x.codes]


def _parse_number(text: str) -> float:
    text = text.strip(" \t\n\r")
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _NONSTANDARD_NUMBER.fullmatch(text) or text != text.strip():
        raise UnsupportedError(f"{text!r} is not written as a plain number")
    return NA


def _as_numeric(x: Vector) -> Numeric:
    """Return R's `as.numeric(x)`: text is parsed, and a factor gives its 1-based codes."""
    if isinstance(x, Numeric):
        return Numeric(x.values.ravel(order="F"))
    if x.character:
        return Numeric(_map_levels(x, [_parse_number(level) for level in x.levels]))
    return Numeric(np.where(x.get_missing_mask(), NA, x.codes + 1.0))


def _write_as_numeric(_: Vector, x: Argument) -> str:
    if isinstance(x.value, Numeric):
        return x.number
    if x.value.character:
        return f"pd.to_numeric({x.code}.astype(object), errors='coerce').astype(float)"
    return f"level_numbers({x.factor})"


def _as_integer(x: Vector) -> Numeric:
    return make_integer(np.trunc(_as_numeric(x).values))


def _write_as_integer(result: Vector, x: Argument) -> str:
    return f"no_overflow(np.trunc({_write_as_numeric(result, x)}))"


def _as_logical(x: Vector) -> Numeric:
    if isinstance(x, Factor):
        return Numeric(_map_levels(x, [LOGICAL_VALUES.get(level, NA) for level in x.levels]), "logical")
    return make_logical(x.values != 0, missing=np.isnan(x.values))


def _write_as_logical(_: Vector, x: Argument) -> str | None:
    return None if isinstance(x.value, Factor) else x.condition


def as_character(x: Vector) -> Factor:
    """Return R's `as.character(x)`."""
    factor = to_factor(x)
    return build_sorted_factor(factor.codes, factor.levels, character=True)


def _as_date(x: Vector) -> Numeric:
    if isinstance(x, Numeric):
        if x.kind == "logical":
            raise ValueError("a condition cannot be made into a date")
        return Numeric(to_local_days(x) if x.kind == "time" else _as_numeric(x).values, "date")
    x = x.drop_unused_levels()
    if all(re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", level) for level in x.levels):
        return Numeric(_map_levels(x, np.array(x.levels, dtype="datetime64[D]").astype(float).tolist()), "date")
    # Unless it is given a format, R reads only dates that begin with the year.
    error = UnsupportedError if re.match("[0-9]{4}[-/][0-9]+[-/][0-9]", x.levels[0]) else ValueError
    raise error('dates must be written as "2024-01-31"')


def _write_as_date(_: Vector, x: Argument) -> str | None:
    if isinstance(x.value, Factor):
        return f"days({x.text}, '%Y-%m-%d')"
    return f"{x.code} // 86400" if x.value.kind == "time" else x.code


FUNCTIONS = {
    "as.numeric": Function(_as_numeric, _write_as_numeric),
    "as.double": Function(_as_numeric, _write_as_numeric),
    "as.integer": Function(_as_integer, _write_as_integer),
    "as.logical": Function(_as_logical, _write_as_logical),
    "as.character": Function(as_character, lambda _, x: x.text),
    "as.Date": Function(_as_date, _write_as_date),
}
