"""Compute R² in exact arithmetic, to determine which of several differing fits is accurate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.diagnosis.linear import exact
from harness.diagnosis.linear.aliasing import has_doubtful_aliasing
from harness.model.finding_codes import FindingCode
from harness.run.engine_result import EngineResult
from harness.solver.regression_data import RegressionData

_DIFFERENT_OBJECTIVE_CODES = {FindingCode.PENALTY, FindingCode.DIFFERENT_WEIGHTS, FindingCode.IGNORED_OFFSET}


@dataclass(frozen=True)
class ExactCheck:
    """`r2_values` has the exact R², or two if the data cannot decide whether a column is aliased."""

    skip_reason: Literal["", "glm", "constant-response", "not-requested", "too-large"] = ""
    r2_values: Sequence[float] = ()
    correct_rows: Sequence[EngineResult] = ()
    incorrect_rows: Sequence[EngineResult] = ()


def check_exact_r2(
    rows: Sequence[EngineResult],
    sample: RegressionData,
    find_fix: Callable[[EngineResult, float], str],
    *,
    is_requested: bool,
) -> ExactCheck | None:
    """Set `exact_r2`, `correct_digits` and `suggested_option` in the rows, the first of which is R's.

    Return None if the check is neither requested nor needed.
    """
    if not sample.family.is_linear:
        return ExactCheck("glm") if is_requested else None
    # A fit of another model cannot be compared with this model's exact R².
    r2_by_row = {row: r2 for row in rows if row.same_model and (r2 := row.prediction_r2) is not None}
    r2_by_row = {
        row: r2 for row, r2 in r2_by_row.items() if set(row.differences).isdisjoint(_DIFFERENT_OBJECTIVE_CODES)
    }
    is_disputed = has_doubtful_aliasing(sample) or any(
        row.same_fit is False or FindingCode.ROUNDING in row.codes for row in r2_by_row
    )
    if not (is_requested or is_disputed):
        return None
    if not sample.tss:
        return ExactCheck("constant-response") if is_requested else None
    if not exact.is_within_size_limits(sample, is_requested=is_requested):
        for row in r2_by_row:
            if row.same_fit is False and row.failures:
                row.suggested_option = find_fix(row, r2_by_row[rows[0]])
        if exact.is_within_size_limits(sample, is_requested=True):
            return ExactCheck("not-requested")
        return ExactCheck("too-large")

    exact_values = exact.compute_exact_r2(sample)
    for row, r2 in r2_by_row.items():
        row.correct_digits, row.exact_r2 = max(
            (exact.count_correct_digits(r2, exact_r2), exact_r2) for exact_r2 in exact_values
        )
    incorrect_rows = [row for row in r2_by_row if (row.correct_digits or 0) < exact.MIN_CORRECT_DIGITS]
    for row in incorrect_rows:
        row.suggested_option = find_fix(row, exact_values[-1])
    if not (
        is_requested
        or incorrect_rows
        or has_doubtful_aliasing(sample)
        or any(row.same_fit is False for row in r2_by_row)
    ):
        return None
    return ExactCheck("", exact_values, [row for row in r2_by_row if row not in incorrect_rows], incorrect_rows)
