"""The R functions that an expression may call. By default, R is restricted to the same functions."""

from harness.formula.functions import (
    categorical,
    columns,
    contrasts,
    conversions,
    intervals,
    maths,
    matrices,
    operators,
    sequences,
    summaries,
)
from harness.formula.functions.specification import Function

FUNCTIONS: dict[str, Function] = {
    **operators.FUNCTIONS,
    **maths.FUNCTIONS,
    **summaries.FUNCTIONS,
    **sequences.FUNCTIONS,
    **conversions.FUNCTIONS,
    **categorical.FUNCTIONS,
    **intervals.FUNCTIONS,
    **contrasts.FUNCTIONS,
    **matrices.FUNCTIONS,
    **columns.FUNCTIONS,
}
