"""Serializes engine results for `Result.rows`, JSON, CSV and goldens."""

from typing import Any

from harness.model.serialization import nest_statistics, to_list_with_none
from harness.model.statistics import STATISTICS, Axis
from harness.report.finding_messages import USER_SUBJECT, explain_findings
from harness.run.engine_result import EngineResult
from harness.solver.linear_statistics import LINEAR_STATISTICS

ROW_STATISTICS = [statistic for statistic in LINEAR_STATISTICS.values() if statistic.in_rows]
_LEADING_FIELDS = [statistic.field for statistic in ROW_STATISTICS if statistic.requires in ("", "lm")]
_MODEL_FIELDS = [
    statistic.field
    for statistic in ROW_STATISTICS
    if statistic.axis is Axis.MODEL and statistic.field in _LEADING_FIELDS
]
FIELDS = tuple(
    dict.fromkeys(
        [
            *("case", "formula", "engine", "status", "message", "design"),
            *("reported_r2", "prediction_r2", "gap", "causes", "same_fit_as_r", "differences", "n", "rank"),
            *_MODEL_FIELDS,
            *("loo_reason", "exact_r2", "correct_digits", "coefficients", "std_errors", "t_values", "p_values"),
            *("warnings", "explanation", "unchecked", "source"),
            *(statistic.field.partition(".")[0] for statistic in ROW_STATISTICS),
        ]
    )
)
_EMPTY_ROW = dict.fromkeys(FIELDS)
_COEFFICIENT_FIELDS = [statistic.field for statistic in ROW_STATISTICS if statistic.axis is Axis.COEFFICIENT]


def format_advice(result: EngineResult, subject: str = USER_SUBJECT) -> str:
    """Return the explanation of `result`, which calls the fit `subject`, followed by the suggested option."""
    explanation = explain_findings(result.findings, result.caveat, subject)
    if not result.suggested_option:
        return explanation
    goal = "R's figures" if result.same_fit and result.exact_r2 is None else "the right fit"
    return f"{explanation} To get {goal}: {result.suggested_option}.".strip()


def serialize_row(result: EngineResult) -> dict[str, Any]:
    """Return `result` as a dict with the keys FIELDS, which docs/usage.md describes."""
    row: dict[str, Any] = _EMPTY_ROW | {field: {} for field in _COEFFICIENT_FIELDS}
    row |= nest_statistics({STATISTICS[name].field: value for name, value in result.statistics.items()})
    if row["predictions"]:
        row["predictions"] = {name: to_list_with_none(values) for name, values in row["predictions"].items()}
    if row["anova"]:  # as in R, a term that adds nothing has no row
        row["anova"] = {term: tests for term, tests in row["anova"].items() if any(tests.values())}
    if row["nested"]:
        row["nested"].setdefault("f", None)
    return row | {
        "case": result.case.name,
        "formula": result.case.formula,
        "engine": result.engine,
        "status": result.status,
        "message": result.message,
        "design": result.design,
        "gap": result.r2_difference,
        "causes": [name.value for name in result.causes],
        "same_fit_as_r": result.same_fit,
        "differences": [name.value for name in result.differences],
        "n": result.n,
        "loo_reason": result.loo_reason,
        "exact_r2": result.exact_r2,
        "correct_digits": result.correct_digits,
        "warnings": list(result.warnings),
        "explanation": format_advice(result),
        "unchecked": result.unchecked,
        "source": result.source,
    }
