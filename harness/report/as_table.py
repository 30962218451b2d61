"""The plain-text report for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from harness.common.text import escape_control_characters
from harness.report import audit_view, case_summary, summary, tables, view
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.run.case_result import CaseResult
from harness.run.run_result import RunResult

_BOLD, _DIM, _YELLOW, _RED = "1", "2", "1;33", "1;31"
_BLANK = "", ""
_RESERVED_WIDTH = 54  # terminal columns reserved for the statistics and the cause


def render(result: RunResult, *, colour: bool = False) -> str:
    """Return `result` as text that fits the terminal width, with ANSI styles if `colour`."""
    width = min(max(shutil.get_terminal_size().columns, 72), 140)
    lines = _TableRenderer(result, width).generate_lines()
    return "".join(f"\x1b[{style}m{text}\x1b[0m\n" if colour and style else f"{text}\n" for text, style in lines)


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))


def _compute_label_width(labels: Iterable[str]) -> int:
    return max(_get_display_width(escape_control_characters(label)) for label in ("engine", *labels))


def _pad_right(text: str, width: int) -> str:
    return text + " " * (width - _get_display_width(text))


def _get_mark_and_style(line: view.ReportRow) -> tuple[str, str]:
    if line.is_error:
        return "!", _RED
    return ("*", _YELLOW) if line.causes else (" ", "")


def _format_differences(line: view.ReportRow) -> str:
    return f"[{line.differences}]" if line.differences else ""


class _TableRenderer:
    """Generates the lines of a report as pairs of text and ANSI style code."""

    def __init__(self, result: RunResult, width: int) -> None:
        self.result = result
        self.width = width
        self.label_width = _compute_label_width(row.engine for row in result.engine_results)

    def wrap_text(
        self, text: str, first_indent: str = "", style: str = "", indent: str | None = None
    ) -> Iterator[tuple[str, str]]:
        """Yield `text` wrapped to the report width. `indent` defaults to the width of `first_indent`."""
        text = escape_control_characters(text)
        if len(first_indent) + len(text) <= self.width:
            yield (first_indent + text).rstrip(), style
            return
        indent = " " * len(first_indent) if indent is None else indent
        for line in textwrap.wrap(
            text, self.width, initial_indent=first_indent, subsequent_indent=indent, break_on_hyphens=False
        ):
            yield line, style

    def format_columns(self, mark: str, label: str, reported: str, predicted: str, gap: str) -> str:
        padded_label = _pad_right(escape_control_characters(label), self.label_width)
        return f"{mark} {padded_label} {reported:>9} {predicted:>10} {gap:>9}  "

    def generate_lines(self) -> Iterator[tuple[str, str]]:
        result = self.result
        sentences = summary.build_summary(result)
        if is_summary_first := summary.is_summary_first(result):
            for sentence in sentences:
                yield from self.wrap_text(sentence, style=_BOLD, indent="  ")
            yield _BLANK
        yield from self.wrap_text(view.format_provenance(result), style="" if result.recorded else _DIM)
        is_condensed = case_summary.is_applicable(result)
        yield from self.generate_condensed_table() if is_condensed else self.generate_cases()
        for heading, lines in audit_view.build_appendix(result).items():
            yield _BLANK
            yield heading, _BOLD
            for line in lines:
                yield from self.wrap_text(line, "  ", indent="    ")
        model_codes = (
            case_summary.list_glossary_codes(result) if is_condensed else view.list_finding_codes(result.engine_results)
        )
        if glossary := dict.fromkeys([*model_codes, *audit_view.list_check_codes(result)]):
            yield _BLANK
        for name in glossary:
            yield from self.wrap_text(
                f"{name}: {case_summary.get_short_description(name) if is_condensed else CODE_DESCRIPTIONS[name]}",
                indent="  ",
            )
        if not is_summary_first:
            yield _BLANK
            yield from self.wrap_text(sentences[0], style=_BOLD)
            if sentences[1:]:
                yield from self.wrap_text(" ".join(sentences[1:]))

    def generate_header(self, label: str, r2_heading: str, last_heading: str) -> Iterator[tuple[str, str]]:
        yield _BLANK
        yield self.format_columns(" ", "", r2_heading, "prediction", "").rstrip(), _BOLD
        yield self.format_columns(" ", label, "R²", "R²", "gap") + last_heading, _BOLD

    def generate_condensed_table(self) -> Iterator[tuple[str, str]]:
        rows = case_summary.build_case_rows(self.result)
        labels = [row.label for row in rows]
        available_width = self.width - _RESERVED_WIDTH
        if _compute_label_width(labels) > available_width:
            labels = [row.short_label for row in rows]
        self.label_width = min(_compute_label_width(labels), available_width)
        if rows:
            yield from self.generate_header("case", "R's", "cause [who departs]")
        for row, label in zip(rows, labels, strict=True):
            yield from self.generate_case_row(row, label)
            for text in row.details:
                yield from self.wrap_text(text, "    → ")
        if footnotes := case_summary.list_footnotes(self.result, rows) + case_summary.list_hints(self.result):
            yield _BLANK
        for text in footnotes:
            yield from self.wrap_text(text, indent="  ")

    def generate_case_row(self, line: view.ReportRow, label: str) -> Iterator[tuple[str, str]]:
        """Yield the row of one case. A wide `label` goes above it, and overflowing text below it."""
        mark, style = _get_mark_and_style(line)
        if line.error_message or _get_display_width(escape_control_characters(label)) > self.label_width:
            yield from self.wrap_text(f"{label}  {line.error_message}".rstrip(), f"{mark} ", style, indent="      ")
            mark, label = " ", ""
        if line.error_message:
            return
        prefix = self.format_columns(mark, label, line.reported_r2, line.prediction_r2, line.r2_difference)
        parts = [part for part in (line.causes, _format_differences(line), line.option_results) if part]
        inline_count = len(parts)
        while (
            inline_count and len(prefix) + len(escape_control_characters(" ".join(parts[:inline_count]))) > self.width
        ):
            inline_count -= 1
        yield (prefix + escape_control_characters(" ".join(parts[:inline_count]))).rstrip(), style
        if parts[inline_count:]:
            yield from self.wrap_text(" ".join(parts[inline_count:]), "      ", style)

    def generate_cases(self) -> Iterator[tuple[str, str]]:
        if self.result.case_results:
            yield from self.generate_header("engine", "reported", "cause [differs from R]")
        for case_result in self.result.case_results:
            yield _BLANK
            yield from self.generate_case(case_result)

    def generate_case(self, case_result: CaseResult) -> Iterator[tuple[str, str]]:
        yield from self.wrap_text(view.format_case_title(case_result), style=_BOLD, indent="    ")
        for line in map(view.build_engine_row, [] if case_result.error else case_result.rows):
            mark, style = _get_mark_and_style(line)
            if line.error_message:
                yield from self.wrap_text(
                    line.error_message, f"{mark} {escape_control_characters(line.label):<{self.label_width}}  ", style
                )
                continue
            parts = f"{line.causes} {_format_differences(line)}".strip()
            yield from self.wrap_text(
                parts,
                self.format_columns(mark, line.label, line.reported_r2, line.prediction_r2, line.r2_difference),
                style,
            )
        for text in view.list_findings(self.result, case_result):
            yield from self.wrap_text(text, "  → ")
        for text in view.list_remarks(case_result):
            yield from self.wrap_text(text, "  ", _DIM, indent="    ")
        statistics_tables = tables.build_case_tables(case_result, detailed=self.result.detailed)
        for table in statistics_tables:
            yield from self.generate_statistics_table(table)
        if any(table.has_marks for table in statistics_tables):
            yield from self.wrap_text(tables.LEGEND, "  ", _DIM)

    def generate_statistics_table(self, table: tables.StatisticsTable) -> Iterator[tuple[str, str]]:
        """Yield `table`, split by columns into as many panels as the report width requires."""
        title, *names = map(escape_control_characters, table.header)
        labels, *columns = zip(*table.rows, strict=True)
        widths = [max(map(len, [*column, *name.split()])) for name, column in zip(names, columns, strict=True)]
        label_width = min(
            max(_get_display_width(escape_control_characters(label)) for label in (title, *labels)), self.width // 2
        )
        panels: list[list[int]] = [[]]
        for index in range(len(columns)):
            if panels[-1] and 2 + label_width + sum(2 + widths[i] for i in (*panels[-1], index)) > self.width:
                panels.append([])
            panels[-1].append(index)

        for panel in panels:
            yield _BLANK
            # A long heading takes several lines, which end level with the title.
            headings = (reversed(textwrap.wrap(names[i], widths[i], break_on_hyphens=False)) for i in panel)
            header = list(zip_longest([title], *headings, fillvalue=""))[::-1]
            body = zip(labels, *(columns[i] for i in panel), strict=True)
            for number, (label, *cells) in enumerate([*header, *body]):
                statistics = "".join(f"  {cell:>{widths[i]}}" for i, cell in zip(panel, cells, strict=True))
                body_style = _YELLOW if tables.DIFFERENCE_MARK in statistics else ""
                style = _BOLD if number < len(header) else body_style
                label = escape_control_characters(label)
                if _get_display_width(label) > label_width:
                    yield from self.wrap_text(label, "  ", style)
                    label = ""
                yield f"  {_pad_right(label, label_width)}{statistics}".rstrip(), style
        if table.note:
            yield from self.wrap_text(table.note, "  ", _DIM)
