"""R's summary functions, which reduce a vector to one or a few numbers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.common.arrays import NA, Floats, is_na
from harness.common.errors import UnsupportedError
from harness.data.vectors import INTEGER_MAX, Numeric, Vector
from harness.formula.functions.coerce import (
    get_common_kind,
    is_temporal,
    is_text,
    make_integer,
    make_numeric,
    reject_non_numeric,
    to_bool,
    to_column,
)
from harness.formula.functions.pandas_code import Argument, make_template_writer, require_constant
from harness.formula.functions.sequences import concatenate
from harness.formula.functions.specification import Function
from harness.formula.numerics import mean, quantile


def _compute_variance(values: Floats) -> float:
    if len(values) < 2 or np.isnan(values).any():
        return NA
    deviations = values.astype(np.longdouble) - mean(values)
    return float((deviations**2).sum() / (len(values) - 1))


def _get_values(x: Vector, na_rm: Vector | None) -> Floats:
    """Return the numeric values of `x`, without the missing ones if `na_rm` is true."""
    if is_temporal(x):
        raise UnsupportedError("it needs numbers, and was given dates; wrap them in as.numeric()")
    return to_column(x)[~x.get_missing_mask()] if to_bool(na_rm) else to_column(x)


def _compute_summary(statistic: Callable[[Floats], float], values: Floats) -> Floats:
    """Return `statistic(values)` as a one-element array, or NA if any of `values` is NA."""
    return np.array([NA if is_na(values).any() else statistic(values)], dtype=float)


def _mean(x: Vector, *, na_rm: Vector | None = None) -> Numeric:
    return Numeric(_compute_summary(mean, _get_values(x, na_rm)))


def _median(x: Vector, na_rm: Vector | None = None) -> Numeric:
    values = _get_values(x, na_rm)
    if not len(values) or np.isnan(values).any():
        return Numeric(np.array([NA]), get_common_kind(x))
    # The median of an odd number of values is one of them, so it keeps their kind.
    return Numeric(np.array([np.median(values)]), get_common_kind(x) if len(values) % 2 else "double")


def _var(x: Vector, *, na_rm: Vector | None = None) -> Numeric:
    return Numeric(_compute_summary(_compute_variance, _get_values(x, na_rm)))


def _sd(x: Vector, na_rm: Vector | None = None) -> Numeric:
    return Numeric(np.sqrt(_var(x, na_rm=na_rm).values))


def _compute_quantiles(values: Floats, probabilities: Floats) -> Floats:
    quantiles = quantile(values, probabilities)
    return quantiles if len(values) else np.full(len(quantiles), NA)


def _quantile(x: Vector, probs: Vector | None = None, na_rm: Vector | None = None) -> Numeric:
    to_column(x)  # rejects dates, as R does
    probabilities = np.linspace(0, 1, 5) if probs is None else to_column(probs)
    return Numeric(_compute_quantiles(_get_values(x, na_rm), probabilities))


def _write_values(x: Argument, na_rm: Argument | None) -> str:
    return f"{x.number}.dropna()" if to_bool(require_constant(na_rm)) else x.number


def _write_quantile(result: Vector, x: Argument, probs: Argument | None = None, na_rm: Argument | None = None) -> str:
    code = f"quantile({_write_values(x, na_rm)}, {probs.numbers if probs else [0, 0.25, 0.5, 0.75, 1]})"
    return f"{code}[0]" if len(result) == 1 else code


def _iqr(x: Vector, na_rm: Vector | None = None) -> Numeric:
    return Numeric(np.diff(_compute_quantiles(_get_values(x, na_rm), np.array([0.25, 0.75]))))


def _sum(*x: Vector, na_rm: Vector | None = None) -> Numeric:
    values = np.concatenate([to_column(vector) for vector in x])
    total = _compute_summary(lambda kept: float(kept.sum(dtype=np.longdouble)), _get_values(Numeric(values), na_rm))
    # A sum of integers that is too large for an integer is a double.
    return make_numeric(total, *x, keeps_integers=not abs(total[0]) > INTEGER_MAX)


def _compute_extremum(
    ufunc: np.ufunc, empty_value: float, vectors: tuple[Vector, ...], na_rm: Vector | None
) -> Numeric:
    """Return the reduction of `vectors` by `ufunc`, or `empty_value` if they have no values."""
    first = vectors[0]
    if len(vectors) == 1 and isinstance(first, Numeric) and is_temporal(first):
        # Take the row itself, so that a time keeps its zone.
        extremum = _compute_extremum(ufunc, empty_value, (Numeric(first.values),), na_rm).values
        return replace(first.take(np.argmax(first.values == extremum, keepdims=True)), values=extremum)
    if any(vector.kind == "factor" and not is_text(vector) for vector in vectors):
        raise ValueError("the levels of a factor have no order")
    reject_non_numeric(*vectors)
    values = _get_values(concatenate(*vectors), na_rm)
    if not len(values):
        return Numeric(np.array([empty_value]))
    return make_numeric(_compute_summary(ufunc.reduce, values), *vectors, keeps_integers=True)


def _min(*x: Vector, na_rm: Vector | None = None) -> Numeric:
    return _compute_extremum(np.minimum, np.inf, x, na_rm)


def _max(*x: Vector, na_rm: Vector | None = None) -> Numeric:
    return _compute_extremum(np.maximum, -np.inf, x, na_rm)


def _range(*x: Vector, na_rm: Vector | None = None) -> Numeric:
    low, high = _min(*x, na_rm=na_rm), _max(*x, na_rm=na_rm)
    values = np.concatenate([low.values, high.values])
    if low.utc_offsets is None or high.utc_offsets is None:
        return replace(low, values=values)
    return replace(low, values=values, utc_offsets=np.concatenate([low.utc_offsets, high.utc_offsets]))


def _make_summary_writer(code: str) -> Callable[..., str | None]:
    """Return the `write` of a summary, which substitutes its column for `{}` in `code`, after applying `na.rm`."""

    def write(_: Vector, x: Argument, *others: Argument | None, na_rm: Argument | None = None) -> str | None:
        return None if others else code.format(_write_values(x, na_rm))

    return write


def _make_positional_na_rm_writer(code: str) -> Callable[..., str]:
    """Return the `write` of a summary whose second positional parameter is `na.rm`."""
    return lambda _, x, na_rm=None: code.format(_write_values(x, na_rm))


def _length(x: Vector) -> Numeric:
    return make_integer(np.array([x.values.size if isinstance(x, Numeric) else len(x)], dtype=float))


FUNCTIONS = {
    "mean": Function(_mean, _make_summary_writer("mean({})")),
    "median": Function(_median, _make_positional_na_rm_writer("np.median({})"), "stats"),
    "var": Function(_var, _make_summary_writer("{}.var(skipna=False)"), "stats"),
    "sd": Function(_sd, _make_positional_na_rm_writer("{}.std(skipna=False)"), "stats"),
    "quantile": Function(_quantile, _write_quantile, "stats"),
    "IQR": Function(_iqr, _make_positional_na_rm_writer("np.ptp(quantile({}, [0.25, 0.75]))"), "stats"),
    "sum": Function(_sum, _make_summary_writer("{}.sum(skipna=False)")),
    "min": Function(_min, _make_summary_writer("{}.min(skipna=False)")),
    "max": Function(_max, _make_summary_writer("{}.max(skipna=False)")),
    "range": Function(_range, _make_summary_writer("np.quantile({}, [0, 1])")),
    "length": Function(_length, make_template_writer("len({})")),
}
