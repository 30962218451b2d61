"""R's operators, with its rules for NA and for integers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from harness.common.arrays import NA, Floats, is_na
from harness.common.errors import InputError, UnsupportedError
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.functions.coerce import (
    is_nan,
    is_temporal,
    is_text,
    make_logical,
    make_numeric,
    recycle_arrays,
    to_column,
    to_factor,
    to_numbers,
    to_strings,
)
from harness.formula.functions.pandas_code import Argument, guard_integer_overflow, to_python_literal, write_identity
from harness.formula.functions.specification import Function


def _define_arithmetic(
    operation: Callable[[Floats, Floats], Floats], python_operator: str, *, keeps_integers: bool
) -> Function:
    """Return the specification of the operator that computes `operation` and is ported as `python_operator`."""

    def evaluate(x: Vector, y: Vector | None = None) -> Numeric:
        if y is None:
            signed = -to_numbers(x) if python_operator == "-" else to_numbers(x)
            return make_numeric(signed, x, keeps_integers=True)
        if python_operator in ("+", "-") and isinstance(x, Numeric) and isinstance(y, Numeric):
            x, y = _convert_date_operands(x, y, python_operator)
        values = operation(*recycle_arrays(to_numbers(x), to_numbers(y)))
        return make_numeric(values, x, y, keeps_integers=keeps_integers)

    def write(result: Vector, x: Argument, y: Argument | None = None) -> str:
        if y is None:
            return f"{python_operator}{x.number}"
        code = f"{x.number} {python_operator} {y.number}"
        if python_operator == "//":
            return guard_integer_overflow(f"quotient({x.number}, {y.number})", result)
        if python_operator == "**" and not (
            y.is_constant and all(p == 0.5 or (p > 0 and p % 1 == 0) for p in to_column(y.value))
        ):
            return f"power({x.number}, {y.number})"
        return code if python_operator == "%" else guard_integer_overflow(code, result, x, y)

    return Function(evaluate, write)


def _convert_date_operands(x: Numeric, y: Numeric, sign: str) -> tuple[Numeric, Numeric]:
    """Return `x` and `y`, as day counts if two dates are subtracted.

    Other date arithmetic is unsupported. For times, R chooses the unit from the data.
    """
    if sign == "-" and x.kind == y.kind == "date":
        return Numeric(x.values), Numeric(y.values)
    is_valid_in_r = is_temporal(x) if sign == "-" else is_temporal(x) != is_temporal(y)
    if is_valid_in_r:
        raise UnsupportedError("it needs numbers, and was given dates; wrap them in as.numeric()")
    return x, y


def _power(x: Floats, y: Floats) -> Floats:
    if y.size == 1 and y.item() == 2:
        return x * x
    result = np.power(x + 0.0, y)  # R treats −0 as 0 here
    if np.isinf(x).any() or np.isinf(y).any():
        # C's pow defines these cases, but R returns NaN.
        undefined = (x < 0) & (np.isinf(y) | (np.isinf(x) & (np.floor(y) < y)))
        result = np.where(undefined, np.nan, result)
    # NA^0 and 1^NA are 1 in R. C's pow agrees only for a quiet NaN, which R's NA need not be.
    return np.where((x == 1) | (y == 0), 1.0, result)


def _modulo(x: Floats, y: Floats) -> Floats:
    # For NA combined with NaN, R returns NA; numpy's result depends on its version.
    return np.where(y == 0, np.nan, np.where(is_na(x) | is_na(y), NA, np.mod(x, y)))


def _floor_divide(x: Floats, y: Floats) -> Floats:
    return np.where(np.isinf(x), x / y, np.floor_divide(x, y))


def _get_level_indices(x: Factor, levels: Sequence[str]) -> Floats:
    """Return the index in `levels` of each element of `x`, or NaN."""
    codes = x.with_levels(levels).codes
    return np.where(codes < 0, np.nan, codes)


def _encode_on_shared_levels(x: Vector, y: Vector) -> tuple[Floats, Floats]:
    """Return `x` and `y` as numeric codes that are equal where their labels are equal."""
    a, b = to_factor(x), to_factor(y)
    levels = list(dict.fromkeys(a.levels + b.levels))
    return _get_level_indices(a, levels), _get_level_indices(b, levels)


def _encode_on_ordered_levels(x: Vector, y: Vector) -> tuple[Floats, Floats]:
    """Return `x` and `y` as indices into the levels of whichever is an ordered factor."""
    for operand in (x, y):
        if isinstance(operand, Factor) and operand.ordered:
            return _get_level_indices(to_factor(x), operand.levels), _get_level_indices(to_factor(y), operand.levels)
    if all(isinstance(operand, Numeric) or is_text(operand) for operand in (x, y)):
        raise UnsupportedError("text cannot be compared by size")
    raise InputError("only numbers, dates and ordered factors can be compared by size")


def _check_dates(x: Vector, y: Vector) -> None:
    if (is_temporal(x) or is_temporal(y)) and x.kind != y.kind:
        raise UnsupportedError('dates can be compared only with dates; write as.Date("2024-01-31")')


def _check_level_sets(x: Vector, y: Vector) -> None:
    level_sets = {
        frozenset(operand.levels) for operand in (x, y) if isinstance(operand, Factor) and not operand.character
    }
    if len(level_sets) > 1:
        raise ValueError("the two factors have different levels; compare them with as.character()")


def _write_labels(x: Argument) -> str:
    return repr(to_strings(x.value)[0]) if x.is_constant and len(x.value) == 1 else x.text


def _define_comparison(relation: np.ufunc, symbol: str) -> Function:
    """Return the specification of the comparison operator `symbol`, which computes `relation`."""

    def evaluate(x: Vector, y: Vector) -> Numeric:
        _check_dates(x, y)
        _check_level_sets(x, y)
        if isinstance(x, Numeric) and isinstance(y, Numeric):
            a, b = x.values, y.values
        elif symbol in ("==", "!="):
            a, b = _encode_on_shared_levels(x, y)
        else:
            a, b = _encode_on_ordered_levels(x, y)
        a, b = recycle_arrays(a, b)
        return make_logical(relation(a, b), np.isnan(a) | np.isnan(b))

    def write(_: Vector, x: Argument, y: Argument) -> str:
        if isinstance(x.value, Numeric) and isinstance(y.value, Numeric):
            return f"{x.comparable} {symbol} {y.comparable}"
        left, right = _write_labels(x), _write_labels(y)
        if symbol in ("==", "!="):
            return f"{left} {symbol} {right}"
        ordered = (x if x.value.kind == "ordered" else y).factor
        return f"places({left}, {ordered}) {symbol} places({right}, {ordered})"

    return Function(evaluate, write)


def _is_in(x: Vector, table: Vector) -> Numeric:
    """Return R's `x %in% table`. NA matches NA, and NaN matches NaN, but neither matches the other."""
    _check_dates(x, table)
    if isinstance(x, Numeric) and isinstance(table, Numeric):
        a, b = x.values, table.values
    else:
        a, b = _encode_on_shared_levels(x, table)
    is_member = np.isin(a, b)
    is_member |= is_na(a) & is_na(b).any()
    is_member |= is_nan(a) & is_nan(b).any()
    return make_logical(is_member)


def _write_is_in(_: Vector, x: Argument, table: Argument) -> str | None:
    if isinstance(x.value, Numeric) and isinstance(table.value, Numeric):
        # pandas cannot tell NaN from NA.
        is_ambiguous = (x.may_be_nan or table.may_be_nan) and (
            table.value.get_missing_mask().any() or not table.is_constant
        )
        is_ambiguous |= bool(is_nan(table.value.values).any())
        return None if is_ambiguous else f"{x.number}.isin({table.numbers})"
    # Whether `isin` matches a missing string depends on the pandas version.
    if not table.is_constant:
        return f"{x.text}.isin({table.text}.dropna()) | {x.text}.isna() & {table.text}.isna().any()"
    labels = to_python_literal(to_factor(table.value))
    code = f"{x.text}.isin({[label for label in labels if label is not None]!r})"
    return f"{code} | {x.code}.isna()" if None in labels else code


def _and(x: Vector, y: Vector) -> Numeric:
    a, b = recycle_arrays(to_column(x), to_column(y))
    is_false = (a == 0) | (b == 0)
    return make_logical(~is_false, missing=~is_false & (np.isnan(a) | np.isnan(b)))


def _not(x: Vector) -> Numeric:
    return make_logical(to_column(x) == 0, missing=x.get_missing_mask())


def _or(x: Vector, y: Vector) -> Numeric:
    return _not(_and(_not(x), _not(y)))


def _write_logical_operator(symbol: str, _: Vector, x: Argument, y: Argument) -> str:
    return f"{x.condition} {symbol} {y.condition}"


FUNCTIONS = {
    "(": Function(lambda x: x, write_identity),
    "I": Function(lambda x: x, write_identity),
    "offset": Function(lambda object: object, write_identity, "stats"),
    "+": _define_arithmetic(np.add, "+", keeps_integers=True),
    "-": _define_arithmetic(np.subtract, "-", keeps_integers=True),
    "*": _define_arithmetic(np.multiply, "*", keeps_integers=True),
    "%%": _define_arithmetic(_modulo, "%", keeps_integers=True),
    "%/%": _define_arithmetic(_floor_divide, "//", keeps_integers=True),
    "/": _define_arithmetic(np.divide, "/", keeps_integers=False),
    "^": _define_arithmetic(_power, "**", keeps_integers=False),
    "==": _define_comparison(np.equal, "=="),
    "!=": _define_comparison(np.not_equal, "!="),
    "<": _define_comparison(np.less, "<"),
    "<=": _define_comparison(np.less_equal, "<="),
    ">": _define_comparison(np.greater, ">"),
    ">=": _define_comparison(np.greater_equal, ">="),
    "%in%": Function(_is_in, _write_is_in),
    "&": Function(_and, partial(_write_logical_operator, "&")),
    "|": Function(_or, partial(_write_logical_operator, "|")),
    "!": Function(_not, lambda _, x: f"~{x.condition}"),
}
