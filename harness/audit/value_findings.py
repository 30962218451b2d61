"""Build the findings that quote a reported value of both scripts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from harness.comparison.result_comparison import CellDifference
from harness.model.check import CheckStatus
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.result_record import ResultRecord
from harness.model.source_location import SourceLocation
from harness.model.statistics import STATISTICS, Axis

# Findings, and the line of the port that they concern.
Differences: TypeAlias = tuple[list[Finding], SourceLocation | None]


def quote_values(
    causes: Sequence[Finding], label: str, expected: str, actual: str, other_count: int = 0
) -> list[Finding]:
    """Return each of `causes` with the two values under `label`. With no cause, the code is `different-output`."""
    details = {"label": label, "expected": expected, "actual": actual, "other_count": other_count}
    if not causes:
        return [Finding(FindingCode.DIFFERENT_OUTPUT, "reported-value", details)]
    return [replace(cause, kind="reported-value", details=details | {"cause": cause}) for cause in causes]


def quote_cell(causes: Sequence[Finding], result: ResultRecord, difference: CellDifference) -> list[Finding]:
    """Return `quote_values` for the first cell of `difference`, which is in R's `result`."""
    row = int(difference.rows[0])
    expected, actual = (f"{values[row]:.10g}" for values in (difference.expected, difference.actual))
    label = get_cell_label(result, difference.statistic, row)
    return quote_values(causes, label, expected, actual, len(difference.rows) - 1)


def get_cell_label(result: ResultRecord, statistic: str, row: int) -> str:
    """Return the name of the value of `statistic` in `row` of `result`."""
    name = statistic.replace("_", " ")
    if statistic in STATISTICS and (result.kind == "coefficients" or STATISTICS[statistic].axis is Axis.COEFFICIENT):
        name = STATISTICS[statistic].label
    if statistic not in result.columns:
        return name
    return f"{name} of {result.labels[row] if result.labels else f'row {row + 1}'}"


def build_missing_finding(label: str, expected: str, other_count: int) -> Finding:
    """Return the finding that the port does not give R's value `expected`, nor `other_count` more."""
    details = {"label": label, "expected": expected, "other_count": other_count}
    return Finding(FindingCode.NOT_CHECKED, "value-missing", details)


def select_findings(findings: Iterable[Finding]) -> tuple[CheckStatus, tuple[Finding, ...]]:
    """Return the status that `findings` give a check, and the first finding of each code, failing ones preferred."""
    by_code: dict[FindingCode, Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.fails):
        by_code.setdefault(finding.code, finding)
    failing_kinds = {finding.kind for finding in by_code.values() if finding.fails}
    if "value-missing" in failing_kinds and FindingCode.DIFFERENT_OUTPUT in by_code:
        del by_code[FindingCode.NOT_CHECKED]
    elif "value-missing" in failing_kinds:
        return "missing", tuple(by_code.values())
    if failing_kinds == {"output-omitted"}:
        return "not-checked", tuple(by_code.values())
    return "differs" if failing_kinds else "match", tuple(by_code.values())
