"""Tables of the statistics of a case, in which values that differ from R's are marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.cases.case import Case
from harness.cases.options import parse_family
from harness.common.text import join_with_conjunction
from harness.model.serialization import to_list_with_none
from harness.model.statistics import Axis
from harness.report.rows import ROW_STATISTICS, serialize_row
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult
from harness.solver.linear_statistics import COEFFICIENTS, CV_R2, LOO_R2, PREDICTION_R2, R2, TEST_R2, LinearStatistic

DIFFERENCE_MARK = "≠ "
LEGEND = f"{DIFFERENCE_MARK}marks what is not R's in the digits shown, in an engine that departs from R."
MAX_NEW_ROWS = 20
_ABSENT = "-"
_CONFIDENCE_LEVEL_NOTE = " The limits are 95%."


@dataclass(frozen=True)
class StatisticsTable:
    """A table of formatted values. The first column has the labels, and `header[0]` is the title."""

    header: list[str]
    rows: list[list[str]]
    note: str = ""

    @property
    def has_marks(self) -> bool:
        return any(cell.startswith(DIFFERENCE_MARK) for row in self.rows for cell in row[1:])


def format_number(value: float | None, absent: str = _ABSENT) -> str:
    """Return `value` to seven significant digits, in full if it is an integer, or `absent` if it is None."""
    if value is None:
        return absent
    return str(value) if isinstance(value, int) else f"{value:z.7g}"


def _format_statistic(row: EngineResult, statistic: LinearStatistic, key: str | int | None) -> str:
    """Return `statistic` of `row` as text. `key` is a coefficient name, a term name or the index of a new row."""
    values: Any = row.statistics.get(statistic.name)
    if values is None or key is None:
        return format_number(values)
    if isinstance(key, int):
        return format_number(to_list_with_none(values[key : key + 1])[0], "NA") if key < len(values) else _ABSENT
    return format_number(values[key], "NA") if key in values else _ABSENT


def _format_cells(
    rows: Sequence[EngineResult], r_row: EngineResult, statistic: LinearStatistic, key: str | int | None = None
) -> list[str]:
    """Return `statistic` for each of `rows`. A row with no differences from `r_row` is never marked."""
    texts = [_format_statistic(row, statistic, key) for row in rows]
    reference = _format_statistic(r_row, statistic, key)
    if statistic.name not in r_row.statistics:
        return texts
    return [
        DIFFERENCE_MARK + text if row.differences and text not in (reference, _ABSENT) else text
        for row, text in zip(rows, texts, strict=True)
    ]


def _get_label(statistic: LinearStatistic, case: Case) -> str:
    if case.family and statistic is R2:
        return "pseudo-R²"
    if case.family and statistic.name == "t_values":
        return "t" if parse_family(case.family).has_dispersion and not case.vcov else "z"
    return statistic.label.removeprefix("a term's ")


def _select_statistics(axis: Axis, option: str = "") -> list[LinearStatistic]:
    """Return the statistics on `axis` that require `option`, or by default those that require no option."""
    return [
        statistic
        for statistic in ROW_STATISTICS
        if statistic.axis is axis and set(statistic.requires.split()) - {"lm", "family"} == set(option.split())
    ]


_MODEL_STATISTICS = _select_statistics(Axis.MODEL)
_COEFFICIENT_STATISTICS = _select_statistics(Axis.COEFFICIENT)
_OUT_OF_SAMPLE_STATISTICS = [*_select_statistics(Axis.MODEL, "folds"), *_select_statistics(Axis.MODEL, "test")]
_NESTED_TEST_STATISTICS = _select_statistics(Axis.MODEL, "against")


def _get_successful_rows(case_result: CaseResult) -> list[EngineResult]:
    return [row for row in case_result.rows if row.status == "ok"]


def _build_table_by_engine(case_result: CaseResult, title: str, labels: dict[LinearStatistic, str]) -> StatisticsTable:
    """Return a table with a column for each engine, and a row for each key of `labels` that an engine reports."""
    assert case_result.r_row
    rows = _get_successful_rows(case_result)
    available = [statistic for statistic in labels if any(statistic.name in row.statistics for row in rows)]
    lines = [[labels[statistic], *_format_cells(rows, case_result.r_row, statistic)] for statistic in available]
    return StatisticsTable([title, *(row.engine for row in rows)], lines)


def build_summary_tables(case_result: CaseResult) -> list[StatisticsTable]:
    """Return R's `summary` statistics of `case_result` by engine, or no table if no engine has a fit."""
    rows = _get_successful_rows(case_result)
    case = case_result.case
    if not rows or not case_result.r_row:
        return []
    table = _build_table_by_engine(
        case_result, "", {statistic: _get_label(statistic, case) for statistic in _MODEL_STATISTICS}
    )
    if any(row.exact_r2 is not None for row in rows):
        table.rows.append(["exact R²", *(format_number(row.exact_r2) for row in rows)])
        table.rows.append(["digits right", *(format_number(row.correct_digits) for row in rows)])
    labels = {statistic: f"  {_get_label(statistic, case)}" for statistic in _COEFFICIENT_STATISTICS}
    for name in dict.fromkeys(name for row in rows for name in row.statistics.get(COEFFICIENTS.name, ())):
        for statistic, label in (labels | {COEFFICIENTS: name}).items():
            table.rows.append([label, *_format_cells(rows, case_result.r_row, statistic, name)])
    return [table]


def _build_table_by_key(
    case_result: CaseResult,
    title: str,
    statistics: list[LinearStatistic],
    labels_by_key: dict[Any, str],
    extra_note: str = "",
) -> StatisticsTable:
    """Return R's `statistics` for each key of `labels_by_key`, each followed by the engines that differ."""
    r_row = case_result.r_row
    assert r_row
    statistics = [statistic for statistic in statistics if statistic.name in r_row.statistics]
    candidate_rows = [
        row
        for row in case_result.rows
        if row is not r_row and any(statistic.name in row.statistics for statistic in statistics)
    ]
    lines = []
    for key, label in labels_by_key.items():
        columns = [_format_cells([r_row, *candidate_rows], r_row, statistic, key) for statistic in statistics]
        reference, *candidate_cells = zip(*columns, strict=True)
        lines.append([label, *reference])
        for row, cells in zip(candidate_rows, candidate_cells, strict=True):
            if any(cell.startswith(DIFFERENCE_MARK) for cell in cells):
                lines.append([f"  {row.engine}", *cells])
    engines = join_with_conjunction([row.engine for row in candidate_rows])
    note = (
        f"R's figures, with those of {engines} where they differ." if candidate_rows else "Only R gives these figures."
    )
    return StatisticsTable(
        [title, *(_get_label(statistic, case_result.case) for statistic in statistics)], lines, f"{note}{extra_note}"
    )


def _build_out_of_sample_table(case_result: CaseResult) -> StatisticsTable:
    labels = {PREDICTION_R2: "in-sample R²", LOO_R2: LOO_R2.label}
    for statistic in _OUT_OF_SAMPLE_STATISTICS:
        parent = CV_R2 if statistic.requires == CV_R2.requires else TEST_R2
        labels[statistic] = statistic.label if statistic is parent else statistic.label.replace(parent.label, " ")
    r2_name = "pseudo-R²" if case_result.case.family else "R²"
    return _build_table_by_engine(case_result, f"{r2_name} of the predictions", labels)


def _generate_option_tables(
    case_result: CaseResult, r_row: EngineResult, *, detailed: bool
) -> Iterator[StatisticsTable]:
    case = case_result.case
    if case.folds or case.test:
        yield _build_out_of_sample_table(case_result)
    if case.vcov:
        names = r_row.statistics.get(COEFFICIENTS.name, ())
        yield _build_table_by_key(
            case_result, case.vcov, _COEFFICIENT_STATISTICS, {name: name for name in names}, _CONFIDENCE_LEVEL_NOTE
        )
    if case.anova:
        terms = serialize_row(r_row)["anova"] or ()
        title = f"ANOVA, type {'I' * case.anova}"
        yield _build_table_by_key(
            case_result, title, _select_statistics(Axis.TERM, "anova"), {term: term for term in terms}
        )
    if case.against:
        yield _build_table_by_engine(
            case_result,
            f"against {case.against}",
            {statistic: statistic.label for statistic in _NESTED_TEST_STATISTICS},
        )
    if case.test:
        statistics = _select_statistics(Axis.NEW_ROW, "test")
        row_count = len(r_row.statistics.get(statistics[0].name, ()))
        shown_count = row_count if detailed else min(row_count, MAX_NEW_ROWS)
        extra_note = ""
        if shown_count < row_count:
            extra_note = f" These are the first {shown_count} of {row_count:,} rows; --details, JSON and CSV have all."
        if not case.family:
            extra_note += _CONFIDENCE_LEVEL_NOTE
        yield _build_table_by_key(
            case_result, "new rows", statistics, {row: f"row {row + 1}" for row in range(shown_count)}, extra_note
        )


def build_option_tables(case_result: CaseResult, *, detailed: bool) -> list[StatisticsTable]:
    """Return the tables for the post-estimation options of `case_result`, with all new rows if `detailed`."""
    return (
        [table for table in _generate_option_tables(case_result, case_result.r_row, detailed=detailed) if table.rows]
        if case_result.r_row
        else []
    )


def build_case_tables(case_result: CaseResult, *, detailed: bool) -> list[StatisticsTable]:
    """Return the option tables of `case_result`, followed by its summary table if `detailed`."""
    return build_option_tables(case_result, detailed=detailed) + (build_summary_tables(case_result) if detailed else [])


def summarize_option_results(case_result: CaseResult) -> str:
    """Return R's results for the post-estimation options of `case_result` on one line."""
    case = case_result.case
    statistics = case_result.r_row.statistics if case_result.r_row else {}
    parts = [
        f"{statistic.label} {statistics[statistic.name]:z.4f}"
        for statistic in (CV_R2, TEST_R2)
        if statistics.get(statistic.name) is not None
    ]
    if statistics.get("nested.p") is not None:
        parts.append(f"p = {statistics['nested.p']:.3g} against {case.against}")
    for name, is_requested, label in (
        ("anova.p", case.anova, f"type {'I' * (case.anova or 0)} p"),
        ("std_errors", case.vcov, f"{case.vcov} errors"),
    ):
        if is_requested and name in statistics:
            values = [f"{key} {value:.3g}" for key, value in statistics[name].items() if value is not None]
            parts.append(f"{label}: {join_with_conjunction(values, max_items=4)}")
    return "; ".join(parts)
