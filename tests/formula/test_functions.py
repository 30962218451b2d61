"""Compare every supported function with R's, on every argument type.

A value must equal R's. An explicitly unsupported call must succeed in R, and any other error must occur in R too.
"""

import re

import numpy as np
import pytest
from support.r_functions import COLUMN_DEFINITIONS, EXPRESSION_GROUPS, run_rscript

from harness.common.arrays import is_na
from harness.common.errors import InputError, UnsupportedError
from harness.data.vectors import Factor, Numeric
from harness.formula.calls import bind_arguments
from harness.formula.evaluate import Evaluator
from harness.formula.functions import FUNCTIONS
from harness.formula.syntax import parse

# r2check rejects these. R's result is a side effect of method dispatch, so it is not compared.
UNSPECIFIED_IN_R = re.compile(
    r"""^(g|o|day)\s\S+\s(g|o|day)$ | ^day\s\S+\s(words|") | ^words\s\S+\sday | ^\+day
    | (trunc|round|pnorm|plogis|IQR|c|bs)\(day | log\(2,.day | cut\(day,.1 | (var|sd|IQR|ifelse)\(words
    | (pmin|pmax|IQR|poly)\([go]\b | poly\(day.*raw | max\(o,.2L | bs\(inf
    | ns\(bn?a?, | relevel\(factor\(nan""",
    re.VERBOSE,
)
# R overflows on these. The user still gets R's error, since every case also runs in R.
FAILS_ONLY_IN_R = {"cut(big, 2)", "ns(inf, knots = 1, Boundary.knots = c(0, 2))"}

# One line for each expression: its kind, then its levels, then its values. A value that is all NA cannot be fitted.
DESCRIBE_SCRIPT = r"""
library(splines)
invisible(icuSetCollate(locale = "en_US"))
describe <- function(v) {
  if (is.character(v)) return(c("text", paste(levels(factor(v)), collapse = "\r"), as.integer(factor(v))))
  kind <- if (is.factor(v)) (if (is.ordered(v)) "ordered" else "factor") else
    if (inherits(v, "Date")) "date" else typeof(v)
  c(kind, paste(levels(v), collapse = "\r"), sprintf("%.17g", as.double(v)))
}
for (line in readLines(file("stdin"), encoding = "UTF-8")) {
  fields <- tryCatch(describe(suppressWarnings(eval(str2lang(line)))), error = function(e) c("error", ""))
  cat(fields, sep = "\t")
  cat("\n")
}
"""


def evaluate_in_r(expressions, tmp_path):
    """Yield the kind, levels and values that R computes for each of `expressions`."""
    script = tmp_path / "describe.R"
    script.write_text("".join(f"{name} <- {code}\n" for name, code in COLUMN_DEFINITIONS.items()) + DESCRIBE_SCRIPT)
    for line in run_rscript(f"source({str(script)!r})", expressions).split("\n")[:-1]:
        kind, levels, *values = line.split("\t")
        yield kind, levels.split("\r") if levels else [], values


def describe_difference(actual, kind, levels, values, *, distinguish_na_from_nan):
    """Return how `actual` differs from R's `kind`, `levels` and `values`, or None."""
    expected_numbers = np.array([float(value.replace("NA", "nan")) for value in values])
    if isinstance(actual, Factor):
        actual_kind = "text" if actual.character else actual.kind
        actual = actual.drop_unused_levels() if actual.character else actual
        actual_levels, actual_numbers = (
            list(actual.levels),
            np.where(actual.get_missing_mask(), np.nan, actual.codes + 1),
        )
    else:
        actual_kind, actual_levels, actual_numbers = actual.kind, [], actual.values.ravel(order="F")
    if (actual_kind, actual_levels) != (kind, levels):
        return f"actual: {actual_kind} {actual_levels}; expected: {kind} {levels}"
    absolute_tolerance = 1e-14 if isinstance(actual, Numeric) and actual.values.ndim > 1 else 0
    if len(expected_numbers) != len(actual_numbers) or not np.allclose(
        actual_numbers, expected_numbers, 1e-9, absolute_tolerance, equal_nan=True
    ):
        return f"actual: {actual_numbers.tolist()}; expected: {expected_numbers.tolist()}"
    if (
        distinguish_na_from_nan
        and isinstance(actual, Numeric)
        and is_na(actual_numbers).tolist() != [value == "NA" for value in values]
    ):
        return "NA and NaN differ"
    return None


def has_unbound_arguments(expression):
    """Return True if the call has arguments that cannot be bound, which implies nothing about R's result."""
    try:
        bind_arguments(parse(expression))
    except UnsupportedError:
        return True
    return False


def find_mismatch(expression, evaluate, kind, levels, values):
    """Return how the value or error of `expression` disagrees with R's result, or None."""
    r_succeeds = kind != "error" and any(value not in ("NA", "NaN") for value in values)
    try:
        actual = evaluate(parse(expression))
    except InputError as error:
        # The evaluator converts a function's ValueError, or a crash, to UnsupportedError. R must fail on those too.
        is_converted = not isinstance(error.__context__, InputError | NotImplementedError | None)
        is_unsupported = isinstance(error, UnsupportedError) and not is_converted
        if UNSPECIFIED_IN_R.search(expression) or has_unbound_arguments(expression):
            return None
        if is_unsupported and kind == "error":
            return f"R also fails: {error}"
        return f"R succeeds: {error}" if r_succeeds and not is_unsupported else None
    if kind == "error":
        return None if expression in FAILS_ONLY_IN_R else "only R fails"
    # R does not promise whether arithmetic on NA and NaN together gives NA or NaN.
    mixes_na_and_nan = re.fullmatch(r"xna [-+*/^] nan|nan [-+*/^] xna", expression)
    return describe_difference(actual, kind, levels, values, distinguish_na_from_nan=not mixes_na_and_nan)


@pytest.fixture(scope="module")
def evaluate():
    return Evaluator({name: Evaluator({})(parse(code)) for name, code in COLUMN_DEFINITIONS.items()})


@pytest.mark.parametrize("group", EXPRESSION_GROUPS)
def test_value_or_error_matches_r(group, evaluate, tmp_path):
    expressions = EXPRESSION_GROUPS[group]
    r_results = zip(expressions, evaluate_in_r(expressions, tmp_path), strict=True)
    mismatches = [
        f"{code}: {mismatch}" for code, r_result in r_results if (mismatch := find_mismatch(code, evaluate, *r_result))
    ]
    assert not mismatches, "\n".join(mismatches)


def test_substituted_expression_is_detected(evaluate, tmp_path):
    substitutions = {
        "round(k)": "k",
        "floor(x)": "trunc(x)",
        "nan %in% NA": "is.na(nan)",
        "cut(x, 2)": "cut(x, 2, right = F)",
    }
    for substitute, r_result in zip(substitutions.values(), evaluate_in_r(substitutions, tmp_path), strict=True):
        assert find_mismatch(substitute, evaluate, *r_result), substitute


def test_function_packages_match_r():
    r_packages = run_rscript(
        "library(splines); for (f in readLines(file('stdin'))) cat(find(f)[1], '')", FUNCTIONS
    ).split()
    assert r_packages == [f"package:{function.package}" for function in FUNCTIONS.values()]
