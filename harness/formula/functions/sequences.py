"""R's functions that build a vector, or choose among vectors."""

from dataclasses import replace
from functools import reduce

import numpy as np

from harness.common.arrays import NA
from harness.common.errors import UnsupportedError
from harness.data.limits import check_size
from harness.data.vectors import INTEGER_MAX, Factor, Numeric, Vector, build_sorted_factor
from harness.formula.functions.coerce import (
    get_common_kind,
    is_temporal,
    make_integer,
    make_logical,
    make_numeric,
    recycle_arrays,
    reject_non_numeric,
    to_bool,
    to_column,
    to_count,
    to_scalar,
)
from harness.formula.functions.conversions import as_character
from harness.formula.functions.pandas_code import (
    Argument,
    format_python_value,
    guard_integer_overflow,
    make_template_writer,
    require_constant,
    to_python_literal,
)
from harness.formula.functions.specification import Function

# R's tolerance, as a fraction of a step, for including the last value of a sequence.
_STEP_TOLERANCE = 1e-10


def concatenate(*x: Vector) -> Vector:
    """Return R's `c` of the vectors `x`."""
    check_size(sum(map(len, x)))
    if any(is_temporal(vector) for vector in x):
        raise UnsupportedError("it needs numbers, and was given dates; wrap them in as.numeric()")
    if all(isinstance(vector, Numeric) for vector in x):
        return Numeric(np.concatenate([to_column(vector) for vector in x]), get_common_kind(*x))
    if any(isinstance(vector, Factor) and not vector.character for vector in x):
        raise UnsupportedError("a factor cannot be mixed with other values; wrap it in as.character()")
    character_vectors = [as_character(vector) for vector in x]
    labels = list(dict.fromkeys(level for vector in character_vectors for level in vector.levels))
    codes = np.concatenate([vector.with_levels(labels).codes for vector in character_vectors])
    return build_sorted_factor(codes, labels, character=True)


def _write_concatenate(result: Vector, *x: Argument) -> str | None:
    return None if isinstance(result, Factor) else f"np.r_[{', '.join(argument.number for argument in x)}]"


def _ifelse(test: Vector, yes: Vector, no: Vector) -> Vector:
    condition = to_column(test)
    na_vector = Numeric(np.array([NA]), "logical")
    # R takes its type from the branches that it uses.
    if not (np.abs(condition) > 0).any():
        yes = na_vector
    if not (condition == 0).any():
        no = na_vector
    rows = np.arange(len(test))
    indices = np.where(condition != 0, rows % len(yes), len(yes) + rows % len(no))
    return concatenate(yes, no, na_vector).take(np.where(test.get_missing_mask(), -1, indices))


def _write_ifelse(_: Vector, test: Argument, yes: Argument, no: Argument) -> str | None:
    kinds = {yes.value.kind, no.value.kind}
    if not test.is_column or any(isinstance(x.value, Factor) and not x.value.character for x in (yes, no)):
        return None
    if "factor" not in kinds:
        code = f"ifelse({test.condition}, {yes.number}, {no.number})"
        return f"{code}.astype('boolean')" if kinds == {"logical"} else code
    labels = [
        format_python_value(to_python_literal(as_character(x.value))[0])
        if x.is_constant and len(x.value) == 1
        else x.text
        for x in (yes, no)
    ]
    return f"ifelse({test.condition}, {', '.join(labels)}, dtype=object).astype('string')"


def _define_parallel_extremum(propagate_na: np.ufunc, skip_na: np.ufunc) -> Function:
    """Return the specification of `pmin` or `pmax`, which uses `skip_na` if `na.rm` is true, else `propagate_na`."""

    def evaluate(*x: Vector, na_rm: Vector | None = None) -> Vector:
        reject_non_numeric(*x)
        first, *others = recycle_arrays(*map(to_column, x))
        values = reduce(skip_na if to_bool(na_rm) else propagate_na, others, first)
        for other in others:
            # Where both are missing, one as NA and one as NaN, R returns the later argument.
            values = np.where(np.isnan(values) & np.isnan(other), other, values)
        return make_numeric(values, *x, keeps_integers=True) if others else x[0]

    def write(_: Vector, *x: Argument, na_rm: Argument | None = None) -> str:
        name = (skip_na if to_bool(require_constant(na_rm)) else propagate_na).__name__
        return reduce(lambda left, right: f"np.{name}({left}, {right})", [argument.number for argument in x])

    return Function(evaluate, write)


def _rank(x: Vector) -> Numeric:
    """Return the ranks of `x`. Ties get their mean rank, and missing values are ranked last, in order."""
    if isinstance(x, Factor) or is_temporal(x):
        raise UnsupportedError("it is supported only for numbers")
    values = to_column(x)
    sorted_values = np.sort(values)
    min_ranks = np.searchsorted(sorted_values, values, side="left") + 1
    max_ranks = np.searchsorted(sorted_values, values, side="right")
    ranks = (min_ranks + max_ranks) / 2
    observed_count = len(x) - x.get_missing_mask().sum()
    ranks[x.get_missing_mask()] = np.arange(observed_count, len(x)) + 1
    return Numeric(ranks)


def _cumsum(x: Vector) -> Numeric:
    values = to_column(x)
    sums = np.cumsum(values, dtype=np.longdouble).astype(float)
    if x.kind != "double":
        # Once a sum of integers has overflowed, it stays NA.
        sums[np.logical_or.accumulate(np.abs(sums) > INTEGER_MAX)] = NA
    return make_numeric(sums, x, keeps_integers=True)


def _write_cumsum(result: Vector, x: Argument) -> str:
    return guard_integer_overflow(f"{x.number}.cumsum(skipna=False)", result, x)


def _rep(
    x: Vector, times: Vector | None = None, length_out: Vector | None = None, each: Vector | None = None
) -> Vector:
    if isinstance(x, Numeric) and x.values.ndim > 1:
        raise UnsupportedError("it needs one column, and was given a matrix")
    each_count = 1 if each is None else to_count(each)
    repeats = np.ones(1) if times is None else to_column(times)
    check_size(len(x) * each_count * max(repeats.mean(), 1))
    rows = np.repeat(np.arange(len(x)), each_count)
    if length_out is not None:
        check_size(to_count(length_out))
        rows = np.resize(rows, to_count(length_out))
    elif len(repeats) == 1:
        rows = np.tile(rows, int(repeats[0]))
    else:
        rows = np.repeat(rows, repeats.astype(int))
    repeated = x.take(rows)
    return replace(repeated, contrasts=None) if isinstance(repeated, Factor) else repeated


def _make_colon_sequence(start: Vector, end: Vector) -> Numeric:
    if isinstance(start, Factor) and isinstance(end, Factor):
        raise UnsupportedError("inside a function, write interaction(a, b) for a:b")
    first, last = to_scalar(start), to_scalar(end)
    check_size(abs(last - first))
    step_count = int(abs(last - first) + _STEP_TOLERANCE)
    values = first + np.sign(last - first) * np.arange(step_count + 1)
    return make_integer(values) if first.is_integer() and np.abs(values).max() <= INTEGER_MAX else Numeric(values)


def _seq(
    from_: Vector | None = None, to: Vector | None = None, by: Vector | None = None, length_out: Vector | None = None
) -> Numeric:
    if from_ is None or to is None:
        raise UnsupportedError("it needs both from and to")
    first, last = to_scalar(from_), to_scalar(to)
    if length_out is not None:
        if by is not None:
            raise ValueError("it takes by or length.out, and not both")
        check_size(to_count(length_out))
        values = np.linspace(first, last, to_count(length_out))
        # With no value between the ends, R does no arithmetic, and they stay as they were given.
        return make_numeric(values, from_, to, keeps_integers=len(values) <= 2)
    if by is None:
        return _make_colon_sequence(from_, to)
    if first == last:
        return make_numeric(np.array([first]), from_, keeps_integers=True)
    step = to_scalar(by)
    if step * (last - first) <= 0:
        raise ValueError("by does not lead from the first value to the last")
    step_count = (last - first) / step
    check_size(step_count)
    values = first + np.arange(int(step_count + _STEP_TOLERANCE) + 1) * step
    return make_numeric(np.clip(values, min(first, last), max(first, last)), from_, by, keeps_integers=True)


def _seq_along(along_with: Vector) -> Numeric:
    count = along_with.values.size if isinstance(along_with, Numeric) else len(along_with)
    return make_integer(np.arange(1.0, count + 1))


def _is_na(x: Vector) -> Numeric:
    return make_logical(x.get_missing_mask() if isinstance(x, Factor) else np.isnan(x.values))


def _is_finite(x: Vector) -> Numeric:
    if isinstance(x, Factor):
        return make_logical(~x.get_missing_mask() & (not x.character))
    return make_logical(np.isfinite(x.values))


FUNCTIONS = {
    "c": Function(concatenate, _write_concatenate),
    ":": Function(_make_colon_sequence),
    "seq": Function(_seq),
    "seq_along": Function(_seq_along, lambda _, x: f"pd.Series(np.arange(1.0, len({x.code}) + 1), data.index)"),
    "rep": Function(_rep),
    "cumsum": Function(_cumsum, _write_cumsum),
    "rank": Function(_rank, make_template_writer("rank({})")),
    "pmin": _define_parallel_extremum(np.minimum, np.fmin),
    "pmax": _define_parallel_extremum(np.maximum, np.fmax),
    "ifelse": Function(_ifelse, _write_ifelse),
    "is.na": Function(_is_na, lambda _, x: f"{x.code}.isna()"),
    "is.finite": Function(_is_finite, lambda _, x: None if isinstance(x.value, Factor) else f"np.isfinite({x.number})"),
}
