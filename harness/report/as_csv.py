"""CSV, with a row for each case and engine."""

import csv
import io
import json
from typing import Any

from harness.audit.result import AuditResult
from harness.common.text import escape_control_characters
from harness.report import audit_view, summary
from harness.report.exact_messages import describe_exact_check
from harness.report.rows import FIELDS, serialize_row
from harness.run.run_result import RunResult


def _format_cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    elif isinstance(value, list):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet evaluates a cell with one of these prefixes as a formula, unless an apostrophe comes first.
    prefix = "'" if value.lstrip().startswith(("=", "+", "-", "@")) else ""
    return prefix + escape_control_characters(value)


def render(result: RunResult) -> str:
    """Return `result` as CSV."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*FIELDS, "recorded"])
    writer.writerows(
        [*map(_format_cell, serialize_row(row).values()), result.recorded] for row in result.engine_results
    )
    return buffer.getvalue()


def list_omitted_messages(result: RunResult) -> list[str]:
    """Return the messages about `result` for which CSV has no column."""
    notes = [
        f"{case_result.case.name}: {text}"
        for case_result in result.case_results
        for text in (*case_result.notes, describe_exact_check(case_result.exact_check))
        if text
    ]
    notes += [f"{heading}: {line}" for heading, lines in audit_view.build_appendix(result).items() for line in lines]
    headline = []
    if isinstance(result, AuditResult):
        headline = [audit_view.format_headline(result), *audit_view.describe_recording_scope(result)]
    return list(dict.fromkeys([*headline, *notes, *summary.describe_ignored_codes(result)]))
