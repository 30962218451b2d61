"""The condensed report of a suite, an audit or many formulas, which has one row for each case."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.audit.result import AuditResult
from harness.common.text import join_with_conjunction
from harness.engines import USER_MODEL_ENGINE
from harness.model.finding_codes import FindingCode
from harness.report import tables, view
from harness.report.code_descriptions import CODE_DESCRIPTIONS
from harness.report.rows import format_advice
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult
from harness.run.run_result import RunResult

HEADER = ("case", "R's R²", "prediction R²", "gap", "cause", "who departs from R")
MAX_EXPANDED_FORMULAS = 10  # a run of more formulas is condensed
# A library has these codes wherever they can apply, so they do not distinguish cases.
_ROUTINE_CODES = (FindingCode.AIC_PARAMETER_COUNT, FindingCode.TSS_CONVENTION)


def get_short_description(code: FindingCode) -> str:
    """Return the first sentence of the description of `code`."""
    return CODE_DESCRIPTIONS[code].partition(". ")[0].removesuffix(".") + "."


def is_applicable(result: RunResult) -> bool:
    """Return True if `result` is reported with one row for each case."""
    if result.detailed:
        return False
    if isinstance(result, AuditResult):
        return True
    if view.is_formula_run(result):
        return len(result.case_results) > MAX_EXPANDED_FORMULAS and not result.case_results[0].case.post_estimation
    return all(row.engine != USER_MODEL_ENGINE for row in result.engine_results)


def _get_engine_label(row: EngineResult) -> str:
    return row.source if row.engine == USER_MODEL_ENGINE and row.source else row.engine


def _describe_difference(row: EngineResult, r_row: EngineResult) -> str:
    """Return how `row` differs from the reference `r_row`, or an empty string if it does not."""
    if row.status != "ok":
        return "not ported" if row.status == "missing" else row.status
    # A convention that R shares is reported once, for R.
    causes = [code for code in row.causes if code not in r_row.causes or code.is_mistake]
    differences = [code for code in row.differences if code not in r_row.differences or code.is_mistake]
    codes = [code for code in dict.fromkeys([*causes, *differences]) if code not in _ROUTINE_CODES]
    if codes or row.same_fit:
        return ", ".join(codes)
    return "not checked" if row.same_fit is None else "other predictions"


def _build_case_row(case_result: CaseResult) -> view.ReportRow:
    """Return the statistics of R's fit in `case_result`, with the engines that differ from it."""
    title = view.format_case_title(case_result)
    r_row = case_result.r_row
    if not r_row:
        return view.ReportRow(title, error_message=f"not run: {case_result.error}", is_error=True)
    engines_by_difference = defaultdict(list)
    for row in case_result.rows:
        if row is not r_row and (difference := _describe_difference(row, r_row)):
            engines_by_difference[difference].append(_get_engine_label(row))
    differences = [f"{', '.join(engines)}: {difference}" for difference, engines in engines_by_difference.items()]
    return replace(
        view.build_engine_row(r_row),
        label=title,
        causes=", ".join(r_row.codes),
        differences="; ".join(differences),
        error_message="",
        is_error=any(map(view.is_error, view.get_engine_results(case_result))),
    )


def _has_model_warnings(case_result: CaseResult) -> bool:
    """Return True if the notes of `case_result` may warn of an unintended model or test."""
    y, case = case_result.response, case_result.case
    if y is None or case.family:
        return False
    return case.anova == 3 or bool(y[0] in (0, 1) and np.isin(y, (0, 1)).all())


def _generate_details(case_result: CaseResult) -> Iterator[str]:
    """Yield the failure messages and model warnings that go below the row of `case_result`."""
    for row in view.get_engine_results(case_result):
        if row.fails and not case_result.error and row.status != "missing":
            yield f"{_get_engine_label(row)}: {row.message or format_advice(row)}"
    if _has_model_warnings(case_result) and case_result.notes:
        yield "; ".join(case_result.notes)


def _describe_routine_codes(result: RunResult) -> Iterator[str]:
    for code in _ROUTINE_CODES:
        if cases := [
            case_result for case_result in result.case_results if any(code in row.codes for row in case_result.rows)
        ]:
            engines = dict.fromkeys(row.engine for row in result.engine_results if code in row.codes)
            case_count = view.format_count(len(cases), "case")
            yield f"{code}, in {case_count} ({', '.join(engines)}): {get_short_description(code)}"


def list_glossary_codes(result: RunResult) -> list[FindingCode]:
    """Return the codes in the user's, the failing and R's rows of `result`.

    In a run of many cases, a code of R's is included only if it occurs at least twice.
    """
    reference_counts = Counter(
        code for case_result in result.case_results if case_result.r_row for code in case_result.r_row.codes
    )
    minimum_count = 2 if len(result.case_results) > MAX_EXPANDED_FORMULAS else 1
    candidate_codes = view.list_finding_codes(
        row
        for case_result in result.case_results
        for row in view.get_engine_results(case_result)
        if row.is_user or row.fails
    )
    return [
        code
        for code in FindingCode
        if (code in candidate_codes or reference_counts[code] >= minimum_count) and code not in _ROUTINE_CODES
    ]


def build_case_rows(result: RunResult) -> list[view.ReportRow]:
    """Return a row for each case of `result` that has a finding, an error or an option result."""
    # A formula that the user typed always has a row, since its R² was requested.
    shows_all_cases = view.is_formula_run(result)
    rows = []
    for case_number, case_result in enumerate(result.case_results, 1):
        case_name = view.get_case_name(case_result)
        row = replace(
            _build_case_row(case_result),
            case_number=case_number,
            short_label=f"{case_name} (glm)" if case_result.case.family else case_name,
            option_results=tables.summarize_option_results(case_result),
            details=tuple(_generate_details(case_result)),
        )
        if shows_all_cases or row.remarks or row.is_error or row.causes or row.differences:
            rows.append(row)
    return rows


def list_footnotes(result: RunResult, rows: list[view.ReportRow]) -> list[str]:
    """Return the notes below the table of `result`, starting with the cases that are not in `rows`."""
    case_numbers = {row.case_number for row in rows}
    omitted_names = [
        view.get_case_name(case_result)
        for case_number, case_result in enumerate(result.case_results, 1)
        if case_number not in case_numbers
    ]
    footnotes = []
    if omitted_names:
        noun = "model" if isinstance(result, AuditResult) else "case"
        count = view.format_count(len(omitted_names), f"other {noun}" if rows else noun)
        listing = join_with_conjunction(omitted_names, max_items=4)
        footnotes.append(f"{count} with no gap, and no departure from R: {listing}.")
    if view.is_formula_run(result):
        footnotes += dict.fromkeys(note for case_result in result.case_results for note in case_result.notes)
    if any(case_result.case.family for case_result in result.case_results):
        footnotes.append(f"For a glm, {view.PSEUDO_R2}.")
    footnotes += _describe_routine_codes(result)
    return footnotes


def list_hints(result: RunResult) -> list[str]:
    """Return the hint on how to expand `result`, for a format that shows only the condensed table."""
    if not result.case_results:
        return []
    is_suite = not isinstance(result, AuditResult) and not view.is_formula_run(result)
    option = "--case NAME or --details" if is_suite else "--details"
    return [f"{option} shows each engine's figures, the notes, and what each name means."]
