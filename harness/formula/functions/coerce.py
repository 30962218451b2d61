"""Coerce and validate the arguments of R functions, and construct their results."""

import numpy as np

from harness.common.arrays import NA, Floats, Mask, is_na
from harness.common.errors import InputError, UnsupportedError
from harness.data.vectors import INTEGER_MAX, Factor, Kind, Numeric, Vector, as_factor


def is_temporal(x: Vector) -> bool:
    """Return True if `x` holds dates or times."""
    return x.kind in ("date", "time")


def is_text(x: Vector) -> bool:
    """Return True if `x` is a character vector."""
    return isinstance(x, Factor) and x.character


def to_numbers(x: Vector | None) -> Floats:
    """Return the values of `x`, a numeric vector or matrix. NULL, factors, text and dates raise an error."""
    if x is None:
        raise ValueError("it needs numbers, and was given NULL")
    if isinstance(x, Factor):
        raise InputError("it needs numbers, and was given a factor or text")
    if is_temporal(x):
        raise ValueError("it needs numbers, and was given dates; wrap them in as.numeric()")
    return x.values


def to_column(x: Vector | None) -> Floats:
    """Return the values of `x`, which must be a numeric vector and not a matrix."""
    values = to_numbers(x)
    if values.ndim > 1:
        raise UnsupportedError("it needs one column, and was given a matrix")
    return values


def reject_non_numeric(*vectors: Vector) -> None:
    """Raise UnsupportedError if `vectors` include text, dates or an ordered factor, which R's function accepts."""
    if any(is_text(x) or is_temporal(x) or x.kind == "ordered" for x in vectors):
        raise UnsupportedError("it is supported only for numbers")


def to_scalar(x: Vector | None) -> float:
    """Return the value of `x`, which must be a single finite number."""
    values = to_column(x)
    if len(values) != 1 or not np.isfinite(values[0]):
        raise ValueError("an argument must be a single number")
    return float(values[0])


def to_count(x: Vector | None) -> int:
    """Return the value of `x`, which must be a single non-negative integer."""
    value = to_scalar(x)
    if value < 0:
        raise ValueError("an argument must not be negative")
    if not value.is_integer():
        raise UnsupportedError("an argument must be a whole number")
    return int(value)


def to_bool(x: Vector | None, *, default: bool = False) -> bool:
    """Return the truth value of the scalar `x`, or `default` if `x` is None."""
    return default if x is None else bool(to_scalar(x))


def is_nan(values: Floats) -> Mask:
    """Return the mask of `values` that are NaN, such as 0/0, and not R's NA."""
    return np.isnan(values) & ~is_na(values)


def to_factor(x: Vector) -> Factor:
    """Return `as_factor(x)`. Raises UnsupportedError for a matrix or NaN, whose levels in R are special cases."""
    if isinstance(x, Numeric) and (x.values.ndim > 1 or is_nan(x.values).any()):
        raise UnsupportedError("a matrix or NaN cannot be made into levels")
    return as_factor(x)


def to_strings(x: Vector) -> list[str]:
    """Return the elements of `x` as strings. Raises UnsupportedError if one is NA."""
    factor = to_factor(x)
    if factor.get_missing_mask().any():
        raise UnsupportedError("NA is not supported as a level or label")
    return [factor.levels[code] for code in factor.codes]


def make_string(value: str) -> Factor:
    """Return a character vector whose only element is `value`."""
    return Factor(np.zeros(1, dtype=np.int32), (value,), character=True)


def recycle_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
    """Return `arrays` in shapes that broadcast together, with shorter vectors recycled as in R."""
    if not all(len(array) for array in arrays):
        raise ValueError("an argument is empty")
    max_length = max(len(array) for array in arrays)
    if all(array.ndim == 1 for array in arrays):
        return [array if len(array) in (1, max_length) else np.resize(array, max_length) for array in arrays]
    if any(len(array) not in (1, max_length) for array in arrays):
        raise UnsupportedError("a matrix and a vector differ in length")
    return [array.reshape(len(array), -1) for array in arrays]


def get_common_kind(*vectors: Vector) -> Kind:
    """Return the kind that R's `c` gives the numeric `vectors`."""
    kinds = {x.kind for x in vectors}
    if kinds == {"logical"}:
        return "logical"
    return "integer" if kinds <= {"logical", "integer"} else "double"


def make_integer(values: Floats, columns: tuple[str, ...] = ()) -> Numeric:
    """Return `values` as an R integer vector, which has no NaN and no −0, and overflows to NA."""
    return Numeric(np.where(np.abs(values) <= INTEGER_MAX, values + 0.0, NA), "integer", columns)


def make_numeric(values: Floats, *sources: Vector, keeps_integers: bool = False) -> Numeric:
    """Return `values` with the column labels of `sources`.

    With `keeps_integers`, the result is integer if no source is double.
    """
    columns = next((x.columns for x in sources if isinstance(x, Numeric) and x.columns), ())
    if keeps_integers and get_common_kind(*sources) != "double":
        return make_integer(values, columns)
    return Numeric(values, "double", columns)


def make_logical(is_true: Mask, missing: Mask | bool = False) -> Numeric:
    """Return a logical vector with the values `is_true`, and NA where `missing` is true."""
    if is_true.ndim > 1:
        raise UnsupportedError("a logical matrix is not supported")
    return Numeric(np.where(missing, NA, is_true), "logical")
