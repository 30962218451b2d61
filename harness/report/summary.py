"""The summary sentences of a report, in order of importance."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

from harness.audit.result import AuditResult
from harness.common.text import join_with_conjunction
from harness.engines import USER_MODEL_ENGINE
from harness.model.finding_codes import FindingCode
from harness.report import audit_view, view
from harness.report.exact_messages import get_engine_display_name
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult
from harness.run.run_result import RunResult
from harness.solver.linear_statistics import LINEAR_STATISTICS

_RowPredicate = Callable[[EngineResult], object]


def _filter_cases(result: RunResult, predicate: _RowPredicate) -> list[CaseResult]:
    """Return the cases of `result` that ran and have a row that satisfies `predicate`."""
    return [
        case_result
        for case_result in result.case_results
        if not case_result.error and any(map(predicate, view.get_engine_results(case_result)))
    ]


def _format_case_names(case_results: list[CaseResult]) -> str:
    return join_with_conjunction([view.get_case_name(case_result) for case_result in case_results], max_items=4)


def _format_matching_engines(result: RunResult, predicate: _RowPredicate) -> str:
    """Return the engines whose rows satisfy `predicate`, with case counts if `result` has several cases."""
    counts = Counter(
        get_engine_display_name(row)
        for case_result in _filter_cases(result, predicate)
        for row in view.get_engine_results(case_result)
        if predicate(row)
    )
    if len(result.case_results) == 1:
        return join_with_conjunction(list(counts))
    return join_with_conjunction(
        [f"{engine} ({view.format_count(number, 'case')})" for engine, number in counts.items()]
    )


def _describe_unexplained(result: RunResult, predicate: _RowPredicate) -> Iterator[str]:
    if cases := _filter_cases(result, lambda row: predicate(row) and FindingCode.UNEXPLAINED in row.codes):
        engines = (
            get_engine_display_name(row)
            for case in cases
            for row in view.get_engine_results(case)
            if FindingCode.UNEXPLAINED in row.codes
        )
        engine_names = join_with_conjunction(list(dict.fromkeys(engines)))
        case_names = _format_case_names(cases)
        yield f"UNEXPLAINED: no known cause gives the figures of {engine_names} for {case_names}. Trust neither side."


def _describe_user_function_errors(result: RunResult) -> Iterator[str]:
    for engine in dict.fromkeys(row.engine for row in result.engine_results if row.is_user):
        rows = {
            case_result: row
            for case_result in result.case_results
            for row in case_result.rows
            if row.engine == engine and not case_result.error
        }
        names = {
            case_result: [name for name in row.failures if name is not FindingCode.UNEXPLAINED]
            for case_result, row in rows.items()
        }
        if mistaken_cases := [case_result for case_result in rows if names[case_result]]:
            mistakes = ", ".join(dict.fromkeys(name for case_result in mistaken_cases for name in names[case_result]))
            yield f"Your function {engine} has a mistake ({mistakes}) for {_format_case_names(mistaken_cases)}."
        if failed_cases := [case_result for case_result, row in rows.items() if row.status != "ok"]:
            yield f"Your function {engine} gave no fit for {_format_case_names(failed_cases)}."


def _describe_unreliable_references(result: RunResult) -> Iterator[str]:
    for name, message in view.REFERENCE_FIT_WARNINGS.items():
        if cases := [
            case_result for case_result in result.case_results if case_result.r_row and name in case_result.r_row.codes
        ]:
            yield f"For {_format_case_names(cases)}, {message}."


def _describe_r2_gaps(result: RunResult) -> Iterator[str]:
    """Yield the R² gaps in `result`: R's, with the first finite gap as an example, or else the other engines'."""
    rows = {
        case_result: case_result.r_row
        for case_result in result.case_results
        if case_result.r_row and case_result.r_row.causes
    }
    if example := next(
        (case_result for case_result, row in rows.items() if row.r2_difference and math.isfinite(row.r2_difference)),
        None,
    ):
        row = rows.pop(example)
        kind = "a pseudo-R²" if example.case.family else "an R²"
        reported, predicted = view.format_r2(row.reported_r2), view.format_r2(row.prediction_r2)
        yield f"R reports {kind} of {reported} for {example.case.formula}; its predictions earn {predicted}."
    if rows:
        scope = (
            f"in {view.format_count(len(rows), 'more case')}" if example else f"for {_format_case_names(list(rows))}"
        )
        yield f"R's R² is not that of its predictions {scope}."
    if not (rows or example) and (engine_names := _format_matching_engines(result, lambda row: row.causes)):
        yield f"{engine_names} reported an R² that is not that of the predictions."


def _describe_engine_errors(result: RunResult) -> Iterator[str]:
    if engine_names := _format_matching_engines(result, lambda row: row.same_fit is False and not row.fails):
        yield f"{engine_names} did not find R's fit."
    if engine_names := _format_matching_engines(result, lambda row: row.same_fit and row.failures and not row.fails):
        yield f"{engine_names} found R's fit, but got a figure wrong."
    if engine_names := _format_matching_engines(result, lambda row: row.status != "ok" and not row.is_user):
        yield f"{engine_names} refused to fit."


def _list_convention_codes(row: EngineResult) -> list[FindingCode]:
    return [name for name in row.differences if not name.is_mistake and name not in view.REFERENCE_FIT_WARNINGS]


def _summarize_cases(result: RunResult) -> list[str]:
    not_run = [case_result for case_result in result.case_results if case_result.error]
    if len(not_run) == len(result.case_results):
        return ["No case could be run."]
    unexplained = list(_describe_unexplained(result, lambda _: True))
    sentences = [*unexplained, *_describe_user_function_errors(result)]
    if not_run:
        case_count = view.format_count(len(not_run), "case")
        sentences.append(f"{case_count} could not be run, and went unchecked: {_format_case_names(not_run)}.")
    sentences += [
        *_describe_unreliable_references(result),
        *_describe_r2_gaps(result),
        *_describe_engine_errors(result),
    ]
    candidate_rows = [row for row in result.engine_results if row.engine != "r"]
    if not candidate_rows:
        sentences.append("Only R ran, so no library was compared with it.")
    elif not sentences and all(row.same_fit for row in candidate_rows):
        sentences.append("Every engine fits as R does, and any R² that it reports is that of its predictions.")
    if differing := _filter_cases(result, lambda row: row.same_fit and _list_convention_codes(row)):
        scope = f" in {view.format_count(len(differing), 'case')}" if len(result.case_results) > 1 else ""
        sentences.append(f"Some figures differ from R's by convention{scope}.")
    if unchecked := _filter_cases(result, view.has_unchecked):
        sentences.append(f"Some figures could not be checked for {_format_case_names(unchecked)}.")
    if not unexplained:
        sentences.append("Nothing is unexplained.")
    if view.is_formula_run(result) and not any(row.is_user for row in candidate_rows):
        sentences.append("Your own Python was not checked: for that, use yours= or --yours.")
    return sentences


def _describe_user_fit(row: EngineResult) -> str:
    if row.status != "ok":
        return f"Yours could not be checked: {row.message}."
    if FindingCode.NO_CONVERGENCE in row.codes:
        return "Yours could not be checked."
    if row.same_fit is False:
        return "No: yours is not R's fit." if row.failures else "Yours is R's model, but its predictions are not R's."
    if row.failures == [FindingCode.NOT_CHECKED]:
        labels = [LINEAR_STATISTICS[name].label for name in row.unchecked]
        return f"Yours could not be checked in {join_with_conjunction(labels) or 'everything that the call requests'}."
    if row.failures:
        return (
            "No: yours has R's predictions, but not R's figures." if row.same_fit else "No: those are not R's figures."
        )
    if row.same_fit is None:
        return "Your figures agree with R's fit. They cannot show that the model is the same: for that, pass the fit."
    return "Yes: yours is the same model as R's, with the same predictions."


def describe_ignored_codes(result: RunResult) -> list[str]:
    """Return the sentence that lists the ignored codes of `result`, or an empty list if there are none."""
    if not result.ignored:
        return []
    if isinstance(result, AuditResult) and result.port:  # its appendix lists the checks that each code waives
        return [f"Ignored for the exit status: {', '.join(result.ignored)}."]
    rows = [view.get_engine_results(case_result) for case_result in result.case_results]
    counts = {name: sum(any(name in row.codes for row in case) for case in rows) for name in result.ignored}
    names = ", ".join(f"{name} (in {view.format_count(number, 'case')})" for name, number in counts.items())
    return [f"Ignored for the exit status: {names}."]


def is_summary_first(result: RunResult) -> bool:
    """Return True if the terminal report of `result` starts with the summary, and False if it ends with it."""
    return isinstance(result, AuditResult) or any(row.engine == USER_MODEL_ENGINE for row in result.engine_results)


def build_summary(result: RunResult) -> list[str]:
    """Return the summary sentences of `result`. The first is the headline."""
    if isinstance(result, AuditResult):
        sentences = audit_view.build_audit_summary(result)
    elif user_row := next((row for row in result.engine_results if row.engine == USER_MODEL_ENGINE), None):
        sentences = [
            *_describe_unexplained(result, lambda row: row is not user_row),
            _describe_user_fit(user_row),
            *_describe_unreliable_references(result),
        ]
        sentences += filter(None, [view.format_explanation(user_row)])
    else:
        sentences = _summarize_cases(result)
    return sentences + describe_ignored_codes(result)
