"""The argument type and helpers of `Function.write`, which generates pandas code.

The code must be valid for any table, so `write` may depend on an argument's kind, but on its values only if it is
constant. In that code, numbers are floats, a logical is pandas' nullable boolean, and a factor is a categorical with
string levels. The table is `data`, and functions outside numpy and pandas come from the runtime of `port`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.common.errors import UnsupportedError
from harness.data.vectors import Factor, Numeric, Vector


@dataclass(frozen=True)
class Argument:
    """An expression, with its value and its pandas code."""

    value: Vector
    write: Callable[[], str]  # called lazily, because some arguments have no pandas code
    columns: Sequence[str] = ()  # the columns that it reads
    is_column: bool = False  # it has a value for each row, and its code is a Series
    is_text: bool = False  # its code may be a string Series, whose levels are not yet sorted
    may_be_nan: bool = False  # it can be NaN, as log(-1) is, in a row with no missing input

    @property
    def is_constant(self) -> bool:
        """Whether the expression reads no column."""
        return not self.columns

    @cached_property
    def code(self) -> str:
        """The code, parenthesised so that it can be an operand."""
        return f"({self.write()})"

    @property
    def number(self) -> str:
        """The code, with a logical converted to 0 and 1."""
        if self.value.kind != "logical":
            return self.code
        if self.is_constant and len(self.value) == 1:
            return format_python_value(to_python_literal(self.value)[0], as_number=True)
        return f"{self.code}.astype(float)"

    @property
    def numbers(self) -> str:
        """The code, as a list or an array even if there is only one number."""
        if self.is_constant:
            return format_python_list(to_python_literal(self.value), as_number=True)
        return self.number if len(self.value) > 1 else f"[{self.number}]"

    @property
    def comparable(self) -> str:
        """The numeric code, in a type whose comparisons propagate missing values."""
        is_known = self.is_constant and not self.value.get_missing_mask().any()
        return self.number if is_known else f"nullable({self.number})"

    @property
    def condition(self) -> str:
        """The code as a logical, where a nonzero number is true."""
        return self.code if self.value.kind == "logical" else f"({self.comparable} != 0)"

    @property
    def factor(self) -> str:
        """The code, as R's `as.factor` gives it."""
        if isinstance(self.value, Factor) and not self.is_text:
            return self.code
        if self.value.kind not in ("double", "integer"):
            return f"as_factor({self.code if isinstance(self.value, Factor) else self.text})"
        if self.value.kind == "integer":
            return f"number_factor({self.code}, integer=True)"
        if self.may_be_nan:
            return f"number_factor(defined({self.code}, data[{list(self.columns)!r}]))"
        return f"number_factor({self.code})"

    @property
    def text(self) -> str:
        """The code, as R's `as.character` gives it."""
        if self.value.kind == "time":
            raise UnsupportedError("times cannot be ported as levels", hint="make them a column of text first")
        if self.value.kind == "date":
            return f"pd.to_datetime({self.code}, unit='D').dt.strftime('%Y-%m-%d').astype('string')"
        if self.value.kind == "logical":
            return f"{self.code}.astype('string').str.upper()"
        return f"{self.code if isinstance(self.value, Factor) else self.factor}.astype('string')"


def make_template_writer(code: str) -> Callable[..., str]:
    """Return the `write` of a unary function, which substitutes its numeric argument for `{}` in `code`."""
    return lambda _, x: code.format(x.number)


def write_identity(_: Vector, x: Argument) -> str:
    """Return the code of `x`. This is the `write` of a function that returns its argument."""
    return x.code


def require_constant(argument: Argument | None) -> Vector | None:
    """Return the value of `argument`, or None if it is absent. Raises UnsupportedError if it reads a column."""
    if argument and not argument.is_constant:
        raise UnsupportedError(
            f"it cannot be ported with an option that depends on the column {argument.columns[0]!r}",
            hint="write its value out",
        )
    return argument.value if argument else None


def guard_integer_overflow(code: str, result: Vector, *operands: Argument) -> str:
    """Return `code`, wrapped in an overflow check if `result` and all `operands` are integers.

    R's integers overflow to NA, and the fit silently drops those rows. The generated script raises an error instead.
    """
    return (
        f"no_overflow({code})"
        if all(x.kind == "integer" for x in (result, *(operand.value for operand in operands)))
        else code
    )


def to_python_literal(x: Vector) -> list[str | float | None]:
    """Return `x` as a list of built-in values, with None for a missing value."""
    if isinstance(x, Factor):
        return [x.levels[code] if code >= 0 else None for code in x.codes]
    assert isinstance(x, Numeric)
    return [_to_python_number(value, x.kind) for value in x.values.tolist()]


def _to_python_number(value: float, kind: str) -> float | None:
    if np.isnan(value):
        return None
    if kind == "logical":
        return bool(value)
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def format_python_value(item: str | float | None, *, as_number: bool = False) -> str:
    """Return the source code of `item`, from `to_python_literal`. With `as_number`, a bool becomes 0 or 1."""
    if item is None:
        return "np.nan"
    if isinstance(item, str):
        return repr(item)
    return repr(item + 0 if as_number else item).replace("inf", "np.inf")


def format_python_list(items: Sequence[str | float | None], *, as_number: bool = False) -> str:
    """Return the source code of a list of `items`, each formatted by `format_python_value`."""
    return f"[{', '.join(format_python_value(item, as_number=as_number) for item in items)}]"
