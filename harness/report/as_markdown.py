"""Markdown, as GitHub renders it."""

import re
from collections.abc import Iterator, Sequence

from harness.audit.result import AuditResult
from harness.common.text import escape_control_characters
from harness.report import audit_view, case_summary, summary, tables, view
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.run.case_result import CaseResult
from harness.run.run_result import RunResult

_COLUMN_ALIGNMENTS = ["---", "--:", "--:", "--:", "---", "---"]


def escape_markdown(text: str) -> str:
    """Return `text` with control characters, Markdown syntax and autolinks escaped."""
    return re.sub(r"[\\`*_\[\]<>|~&#$@!]|:(?=\S)|(?<=www)\.|^[-+](?= )", r"\\\g<0>", escape_control_characters(text))


def format_table(rows: Sequence[Sequence[str]], alignments: Sequence[str]) -> str:
    """Return a Markdown table of `rows`, the first of which is the header. `alignments` is the delimiter row."""
    header, *body = (" | ".join(escape_markdown(cell.strip()) for cell in row) for row in rows)
    return "\n".join(f"| {line} |" for line in (header, " | ".join(alignments), *body))


def _format_list(texts: Sequence[str]) -> str:
    return "\n".join(f"- {escape_markdown(text)}" for text in texts)


def _generate_case_blocks(result: RunResult, case_result: CaseResult) -> Iterator[str]:
    yield f"### {escape_markdown(view.format_case_title(case_result))}"
    if not case_result.error:
        yield format_table(
            [view.HEADER, *(view.build_engine_row(row).cells for row in case_result.rows)], _COLUMN_ALIGNMENTS
        )
    yield _format_list(view.list_findings(result, case_result) + view.list_remarks(case_result))
    statistics_tables = tables.build_case_tables(case_result, detailed=result.detailed)
    for table in statistics_tables:
        yield format_table([table.header, *table.rows], ["---", *["--:"] * (len(table.header) - 1)])
        yield escape_markdown(table.note)
    if any(table.has_marks for table in statistics_tables):
        yield tables.LEGEND


def _generate_condensed_blocks(result: RunResult) -> Iterator[str]:
    rows = case_summary.build_case_rows(result)
    if rows:
        yield format_table([case_summary.HEADER, *(row.cells for row in rows)], _COLUMN_ALIGNMENTS)
    remarks = [f"{row.short_label}: {text}" for row in rows for text in row.remarks]
    yield _format_list(remarks + case_summary.list_footnotes(result, rows) + case_summary.list_hints(result))


def _generate_blocks(result: RunResult) -> Iterator[str]:
    headline, *sentences = summary.build_summary(result)
    yield f"**{escape_markdown(headline)}**"
    yield _format_list(sentences)
    if case_summary.is_applicable(result):
        yield from _generate_condensed_blocks(result)
    else:
        for case_result in result.case_results:
            yield from _generate_case_blocks(result, case_result)
    for heading, texts in audit_view.build_appendix(result).items():
        yield f"### {heading}"
        yield _format_list(texts)
    if isinstance(result, AuditResult):
        yield "### The scripts, and their SHA-256"
        yield _format_list([f"{file}: {sha256}" for script in result.scripts for file, sha256 in script.files.items()])
    if glossary := dict.fromkeys(
        [*view.list_finding_codes(result.engine_results), *audit_view.list_check_codes(result)]
    ):
        yield "### What the names mean"
        yield "\n".join(f"- **{code}**: {escape_markdown(CODE_DESCRIPTIONS[code])}" for code in glossary)
    yield escape_markdown(view.format_provenance(result))


def render(result: RunResult) -> str:
    """Return `result` as Markdown."""
    return "\n\n".join(filter(None, _generate_blocks(result))) + "\n"
