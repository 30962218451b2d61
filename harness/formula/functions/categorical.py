"""R's functions that make factors."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from harness.common.errors import InputError, UnsupportedError, suggest_alternatives
from harness.data.limits import check_size
from harness.data.vectors import Factor, Numeric, Vector
from harness.formula.functions.coerce import is_temporal, to_bool, to_column, to_count, to_factor, to_strings
from harness.formula.functions.pandas_code import Argument, format_python_list, require_constant, to_python_literal
from harness.formula.functions.specification import Function


def relabel_levels(x: Factor, labels: list[str]) -> Factor:
    """Return `x` with its levels renamed to `labels`. Levels with equal labels are merged."""
    if len(labels) != len(x.levels):
        raise ValueError(f"there are {len(labels)} labels for {len(x.levels)} levels")
    return replace(x, levels=tuple(labels)).with_levels(list(dict.fromkeys(labels)))


def _match_levels(x: Vector, levels: Vector) -> Factor:
    """Return `x` as a factor with `levels`. R matches integers and logicals to numbers by value, others by label."""
    labels = to_strings(levels)
    if len(set(labels)) < len(labels):
        raise ValueError("a level is given twice")
    if is_temporal(levels):
        raise UnsupportedError("dates are not supported as levels; write them as text")
    if x.kind in ("integer", "logical") and isinstance(levels, Numeric):
        codes = np.full(len(x), -1)
        for code, level in enumerate(to_column(levels)):
            codes[to_column(x) == level] = code
        return Factor(codes, tuple(labels))
    return to_factor(x).with_levels(labels)


def _factor(
    x: Vector, levels: Vector | None = None, labels: Vector | None = None, *, ordered: Vector | None = None
) -> Factor:
    factor = to_factor(x).drop_unused_levels() if levels is None else _match_levels(x, levels)
    if labels is not None:
        names = to_strings(labels)
        if len(names) == 1 and len(factor.levels) > 1:
            names = [f"{names[0]}{i + 1}" for i in range(len(factor.levels))]
        factor = relabel_levels(factor, names)
    return replace(factor, ordered=to_bool(ordered, default=factor.ordered), contrasts=None)


def _ordered(x: Vector, levels: Vector | None = None, labels: Vector | None = None) -> Factor:
    return replace(_factor(x, levels, labels), ordered=True)


def _write_factor(
    result: Factor,
    x: Argument,
    levels: Argument | None = None,
    labels: Argument | None = None,
    *,
    ordered: Argument | None = None,
) -> str | None:
    """Return the pandas code of `factor`. `ordered` affects only contrasts and comparisons, not this code."""
    require_constant(ordered)
    if (level_values := require_constant(levels)) is None:
        may_have_unused = isinstance(x.value, Factor) and not x.value.character
        code = f"{x.factor}.cat.remove_unused_categories()" if may_have_unused else x.factor
    elif x.value.kind in ("integer", "logical") and isinstance(level_values, Numeric):
        values = format_python_list(to_python_literal(level_values), as_number=True)
        code = f"relabel({x.number}.astype('category').cat.set_categories({values}), {to_strings(level_values)!r})"
    else:
        code = f"{x.text}.astype('category').cat.set_categories({to_strings(level_values)!r})"
    if (names := require_constant(labels)) is None:
        return code
    return None if len(names) < len(result.levels) else f"relabel({code}, {to_strings(names)!r})"


def write_as_factor(_: Vector, x: Argument, *options: Argument | None, **named: Argument | None) -> str:
    """Return the pandas code of `x` as a factor. All `options` and `named` arguments must be constant."""
    for option in (*options, *named.values()):
        require_constant(option)
    return x.factor


def _write_as_ordered(result: Factor, x: Argument) -> str | None:
    return x.factor if x.value.kind == "ordered" else _write_factor(result, x)


def _droplevels(x: Vector) -> Factor:
    if not isinstance(x, Factor) or x.character:
        raise ValueError("it needs a factor; wrap the variable in factor()")
    return _factor(x)


def _relevel(x: Vector, ref: Vector) -> Factor:
    if not isinstance(x, Factor) or x.character or x.ordered:
        raise ValueError("it needs an unordered factor; wrap the variable in factor()")
    if isinstance(ref, Factor):
        reference_level = to_strings(ref)[0]
    elif 1 <= to_count(ref) <= len(x.levels):
        reference_level = x.levels[to_count(ref) - 1]
    else:
        raise ValueError(f"a number for ref counts the levels, from 1 to {len(x.levels)}; put a label in quotes")
    if reference_level not in x.levels:
        raise ValueError(f"{reference_level!r} is not a level{suggest_alternatives(reference_level, x.levels)}")
    return x.with_levels([reference_level, *(level for level in x.levels if level != reference_level)])


def _write_relevel(_: Vector, x: Argument, ref: Argument) -> str:
    reference_level = require_constant(ref)
    level = to_strings(reference_level)[0] if isinstance(reference_level, Factor) else to_count(reference_level)
    return f"relevel({x.factor}, {level!r})"


def _get_separator(sep: Vector | None) -> str:
    return "." if sep is None else to_strings(sep)[0]


def _interaction(*x: Vector, drop: Vector | None = None, sep: Vector | None = None) -> Factor:
    """Return R's `interaction` of the factors `x`. The levels of the first factor vary fastest."""
    factors = [to_factor(vector) for vector in x]
    if not factors:
        raise InputError("it needs at least one factor")
    if len({len(factor) for factor in factors}) > 1:
        raise UnsupportedError("the factors differ in length")
    level_counts = [len(factor.levels) for factor in factors]
    # A label takes about the memory of ten numbers.
    check_size(math.prod(level_counts) * 10.0, hint="; it has too many combinations of levels")
    combinations = product(*(factor.levels for factor in reversed(factors)))
    labels = [_get_separator(sep).join(reversed(combination)) for combination in combinations]
    if len(set(labels)) < len(labels):
        raise UnsupportedError("two combinations of levels get the same label; choose another sep")
    codes = np.ravel_multi_index([factor.codes for factor in factors], level_counts, mode="clip", order="F")
    is_missing = np.any([factor.get_missing_mask() for factor in factors], axis=0)
    result = Factor(np.where(is_missing, -1, codes), tuple(labels))
    return result.drop_unused_levels() if to_bool(drop) else result


def _write_interaction(_: Vector, *x: Argument, drop: Argument | None = None, sep: Argument | None = None) -> str:
    code = f"interaction([{', '.join(argument.factor for argument in x)}], {_get_separator(require_constant(sep))!r})"
    if to_bool(require_constant(drop)):
        code += ".cat.remove_unused_categories()"
    return code


FUNCTIONS = {
    "factor": Function(_factor, _write_factor),
    "as.factor": Function(to_factor, write_as_factor),
    "ordered": Function(_ordered, _write_factor),
    "as.ordered": Function(lambda x: x if x.kind == "ordered" else _ordered(x), _write_as_ordered),
    "droplevels": Function(_droplevels, _write_factor),
    "relevel": Function(_relevel, _write_relevel, "stats"),
    "interaction": Function(_interaction, _write_interaction),
}
