"""R's `cut`."""

import numpy as np

from harness.common.arrays import NA
from harness.common.errors import UnsupportedError
from harness.data.limits import check_size
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.functions.categorical import relabel_levels
from harness.formula.functions.coerce import is_temporal, to_bool, to_column, to_count, to_strings
from harness.formula.functions.pandas_code import Argument, require_constant
from harness.formula.functions.specification import Function
from harness.formula.numerics import equal_breaks, interval_codes, interval_labels


def _cut(
    x: Vector,
    breaks: Vector,
    labels: Vector | None = None,
    include_lowest: Vector | None = None,
    right: Vector | None = None,
    dig_lab: Vector | None = None,
    ordered_result: Vector | None = None,
) -> Vector:
    if is_temporal(x) and (len(breaks) == 1 or is_temporal(breaks)):
        raise UnsupportedError("it needs numbers, and was given dates; wrap them in as.numeric()")
    if x.kind == "logical":
        raise ValueError("it needs numbers, and was given a condition")
    values = to_column(x)
    if len(breaks) == 1:
        check_size(1, to_count(breaks))
        break_points = equal_breaks(values, to_count(breaks))
    else:
        check_size(1, len(breaks))
        break_points = np.sort(to_column(breaks)[~breaks.get_missing_mask()])

    is_right_closed = to_bool(right, default=True)
    includes_lowest = to_bool(include_lowest)
    codes = interval_codes(values, break_points, is_right_closed, includes_lowest)

    if labels is not None and labels.kind == "logical" and len(labels) == 1 and not to_bool(labels):
        return Numeric(np.where(codes < 0, NA, codes + 1), "integer")
    digits = 3 if dig_lab is None else to_count(dig_lab)
    names = interval_labels(break_points, digits, is_right_closed, includes_lowest)
    factor = Factor(codes, tuple(names), to_bool(ordered_result))
    return factor if labels is None else relabel_levels(factor, to_strings(labels))


def _write_cut(
    result: Vector,
    x: Argument,
    breaks: Argument,
    labels: Argument | None = None,
    include_lowest: Argument | None = None,
    right: Argument | None = None,
    dig_lab: Argument | None = None,
    ordered_result: Argument | None = None,
) -> str | None:
    require_constant(ordered_result)
    options = [x.number, f"int({breaks.number})" if len(breaks.value) == 1 else breaks.numbers]
    if len(breaks.value) == 1 and breaks.is_constant:
        options[1] = str(to_count(breaks.value))
    if not to_bool(require_constant(right), default=True):
        options.append("right=False")
    if to_bool(require_constant(include_lowest)):
        options.append("include_lowest=True")
    if dig_lab:
        options.append(f"digits={to_count(require_constant(dig_lab))}")
    code = f"cut({', '.join(options)})"
    if (names := require_constant(labels)) is None:
        return code
    return f"relabel({code}, {to_strings(names)!r})" if isinstance(result, Factor) else f"level_numbers({code})"


FUNCTIONS = {"cut": Function(_cut, _write_cut)}
