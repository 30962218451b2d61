"""R's elementwise mathematical functions."""

from collections.abc import Callable

import numpy as np

from harness.common.arrays import Floats
from harness.data.vectors import Numeric, Vector
from harness.formula.functions.coerce import make_numeric, recycle_arrays, to_numbers, to_scalar
from harness.formula.functions.pandas_code import Argument, make_template_writer, require_constant
from harness.formula.functions.specification import Function
from harness.formula.numerics import round_as_r


def _apply_preserving_na(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Return `function(values)` with each NA and NaN copied from `values`, since numpy and scipy may confuse them."""
    result = function(values)
    is_missing = np.isnan(values)
    result[is_missing] = values[is_missing]
    return result


def _wrap_ufunc(ufunc: np.ufunc, *, keeps_integers: bool = False) -> Function:
    def evaluate(x: Vector) -> Numeric:
        return make_numeric(_apply_preserving_na(ufunc, to_numbers(x)), x, keeps_integers=keeps_integers)

    return Function(evaluate, make_template_writer(f"np.{ufunc.__name__}({{}})"))


def _wrap_scipy_special(name: str, package: str = "base") -> Function:
    def evaluate(x: Vector) -> Numeric:
        from scipy import special

        result = _apply_preserving_na(getattr(special, name), to_numbers(x))
        if name == "gammaln":
            result[np.isinf(result)] = np.inf  # also at −Inf
        return make_numeric(result, x)

    code = f"special.{name}({{}})"
    if name == "gammaln":
        code += ".replace(-np.inf, np.inf)"
    return Function(evaluate, make_template_writer(code), package)


def _log(x: Vector, base: Vector | None = None) -> Numeric:
    if base is None:
        return make_numeric(np.log(to_numbers(x)), x)
    values, bases = recycle_arrays(to_numbers(x), to_numbers(base))
    result = np.log(values) / np.log(bases)
    # As in R, so that log(1000, 10) is exactly 3.
    for exact_base, logarithm in ((2, np.log2), (10, np.log10)):
        if (bases == exact_base).any():
            result = np.where(bases == exact_base, logarithm(values), result)
    return make_numeric(result, x, base)


def _write_log(_: Vector, x: Argument, base: Argument | None = None) -> str:
    if base is None:
        return f"np.log({x.number})"
    if base.number in ("(2)", "(10)"):
        return f"np.log{base.number.strip('()')}({x.number})"
    return f"np.log({x.number}) / np.log({base.number})"


def _get_decimal_places(digits: Vector | None) -> int:
    return 0 if digits is None else int(np.clip(np.floor(to_scalar(digits) + 0.5), -300, 300))


def _round(x: Vector, digits: Vector | None = None) -> Numeric:
    return make_numeric(round_as_r(to_numbers(x), _get_decimal_places(digits)), x)


def _write_round(_: Vector, x: Argument, digits: Argument | None = None) -> str:
    if not (decimal_places := _get_decimal_places(require_constant(digits))):
        return f"np.round({x.number})"
    # numpy and R can round differently when the next digit is 5.
    code = f"round_as_r({x.number}, {decimal_places})"
    return f"pd.Series({code}, data.index)" if x.is_column else code


FUNCTIONS = {
    "abs": _wrap_ufunc(np.abs, keeps_integers=True),
    "sign": _wrap_ufunc(np.sign),
    "floor": _wrap_ufunc(np.floor),
    "ceiling": _wrap_ufunc(np.ceil),
    "trunc": _wrap_ufunc(np.trunc),
    "round": Function(_round, _write_round),
    "sqrt": _wrap_ufunc(np.sqrt),
    "exp": _wrap_ufunc(np.exp),
    "expm1": _wrap_ufunc(np.expm1),
    "log": Function(_log, _write_log),
    "log2": _wrap_ufunc(np.log2),
    "log10": _wrap_ufunc(np.log10),
    "log1p": _wrap_ufunc(np.log1p),
    "sin": _wrap_ufunc(np.sin),
    "cos": _wrap_ufunc(np.cos),
    "tan": _wrap_ufunc(np.tan),
    "asin": _wrap_ufunc(np.arcsin),
    "acos": _wrap_ufunc(np.arccos),
    "atan": _wrap_ufunc(np.arctan),
    "sinh": _wrap_ufunc(np.sinh),
    "cosh": _wrap_ufunc(np.cosh),
    "tanh": _wrap_ufunc(np.tanh),
    "asinh": _wrap_ufunc(np.arcsinh),
    "acosh": _wrap_ufunc(np.arccosh),
    "atanh": _wrap_ufunc(np.arctanh),
    "lgamma": _wrap_scipy_special("gammaln"),
    "pnorm": _wrap_scipy_special("ndtr", "stats"),
    "qnorm": _wrap_scipy_special("ndtri", "stats"),
    "plogis": _wrap_scipy_special("expit", "stats"),
    "qlogis": _wrap_scipy_special("logit", "stats"),
}
