"""The parts of a report that are specific to an audit."""

import shlex
from collections import Counter
from collections.abc import Iterator

from harness.audit.capture_types import ScriptFailure, UncheckedCall
from harness.audit.model_checks import ModelCheck
from harness.audit.result import AuditResult, get_source_order, is_accepted_by_codes
from harness.common.text import join_with_conjunction
from harness.model.check import Check, CheckStatus
from harness.model.finding_codes import FindingCode
from harness.model.source_location import SourceLocation
from harness.report import view
from harness.report.check_messages import describe_check, get_suggested_fix, list_codes
from harness.run.run_result import CODES_WITHOUT_CAUSE, RunResult

_MAX_SUMMARY_LINES = 12  # under the headline
# The singular and plural predicate of each status but `match`.
_STATUS_PREDICATES: dict[CheckStatus, tuple[str, str]] = {
    "differs": ("differs", "differ"),
    "missing": ("is missing", "are missing"),
    "not-checked": ("could not be checked", "could not be checked"),
    "ignored": ("is waived", "are waived"),
}


def describe_script_failure(failure: ScriptFailure) -> str:
    """Return the location, reason and hint of `failure` as a clause."""
    message = f"stopped at {failure.location}: {failure.reason}"
    return f"{message}; {failure.hint}" if failure.hint else message


def _count_checks(audit: AuditResult) -> str:
    """Return the sentence that counts the checks of `audit` by status."""
    counts = Counter(check.status for check in audit.checks)
    noun = "model" if all(isinstance(check, ModelCheck) for check in audit.checks) else "check"
    verb = "matches" if len(audit.checks) == 1 else "match"
    partial_suffix = " so far" if audit.script_failures else ""
    matches = f"{counts['match']:,} of {view.format_count(len(audit.checks), noun)} {verb}{partial_suffix}"
    others = [
        f"{counts[status]:,} {singular if counts[status] == 1 else plural}"
        for status, (singular, plural) in _STATUS_PREDICATES.items()
        if counts[status]
    ]
    return f"{matches}; {join_with_conjunction(others)}." if others else f"{matches}."


def format_headline(audit: AuditResult) -> str:
    """Return the sentence that counts the checks of `audit`, or without a port its misleading models."""
    if audit.is_empty:
        suffix = " before it stops" if audit.analysis.failure else ""
        numbers = " and reports no number" if audit.port and not audit.has_only_models else ""
        return f"{audit.analysis.script} fits no model{numbers}{suffix}."
    if audit.port:
        return _count_checks(audit)
    model_count = len(audit.case_results)
    partial_suffix = " so far" if audit.script_failures else ""
    # Code that did not run, or ran elsewhere, may hold any number of models.
    unchecked_count = sum(
        entry.count for entry in audit.analysis.unchecked if entry.cause not in ("skipped", "elsewhere")
    )
    unchecked = f", and {unchecked_count:,} more could not be checked" if unchecked_count else ""
    if audit.analysis.unchecked and not unchecked_count:
        unchecked = ", and others may have been missed"
    if not model_count:
        return f"No model of {audit.analysis.script} could be checked."
    misleading_count = sum(bool(case_result.r_row and case_result.r_row.causes) for case_result in audit.case_results)
    models = view.format_count(model_count, "model")
    return f"R reports a misleading R² for {misleading_count or 'none'} of {models}{partial_suffix}{unchecked}."


def _format_location(location: SourceLocation, audit: AuditResult) -> str:
    if location.file != audit.analysis.script or not location.line:
        return str(location)
    return f"Cell {location.cell}, line {location.line}" if location.cell else f"Line {location.line}"


def _is_failing(check: Check) -> bool:
    return check.status not in ("match", "ignored")


def describe_recording_scope(audit: AuditResult) -> list[str]:
    """Return the sentence that says that the goldens of `audit` hold only models, or an empty list."""
    if not (audit.port and audit.has_only_models):
        return []
    command = shlex.join(["r2check", "fixtures", "regenerate", audit.analysis.script])
    return [f"The goldens hold only models, so results and outputs were not compared. To store them, run `{command}`."]


def _generate_messages(audit: AuditResult) -> Iterator[tuple[SourceLocation, str]]:
    """Yield the source location and message of each failing check, warning and unchecked call in `audit`."""
    for check in audit.checks:
        if _is_failing(check):
            yield check.location, describe_check(check)
    for case_result, location in zip(audit.case_results, audit.locations, strict=True):
        r_row = case_result.r_row
        assert r_row
        if not audit.port and r_row.causes:
            r2_values = (r_row.reported_r2, r_row.prediction_r2)
            reported, predicted = ("undefined" if r2 is None else f"{r2:z.4f}" for r2 in r2_values)
            message = (
                f"R reports {reported} for {case_result.case.formula}, and the R² of its predictions is {predicted}"
            )
            yield location, f"{message} ({', '.join(r_row.causes)})"
        yield from ((location, message) for code, message in view.REFERENCE_FIT_WARNINGS.items() if code in r_row.codes)
        rows = view.get_engine_results(case_result)
        if engines := [row.engine for row in rows if not row.is_user and FindingCode.UNEXPLAINED in row.codes]:
            yield location, f"a figure of {join_with_conjunction(engines)} is UNEXPLAINED"
    if not audit.port:
        yield from ((entry.location, entry.message) for entry in audit.analysis.unchecked)


def build_audit_summary(audit: AuditResult) -> list[str]:
    """Return the headline of `audit`, its script failures, and a sentence for each line with a finding."""
    message_counts = Counter(_generate_messages(audit))
    sorted_messages = sorted(message_counts, key=lambda entry: get_source_order(entry[0], audit.analysis.script))
    lines = []
    for location, message in sorted_messages:
        count_suffix = f" ({count:,} times)" if (count := message_counts[location, message]) > 1 else ""
        lines.append(f"{_format_location(location, audit)}: {message}{count_suffix}.")
    if len(lines) > _MAX_SUMMARY_LINES:
        lines[_MAX_SUMMARY_LINES - 1 :] = [f"And {len(lines) - _MAX_SUMMARY_LINES + 1:,} more, below."]
    failures = [
        f"The script {describe_script_failure(failure).removesuffix('.')}." for failure in audit.script_failures
    ]
    return [format_headline(audit), *failures, *describe_recording_scope(audit), *lines]


def _format_unchecked_call(entry: UncheckedCall) -> str:
    count_suffix = f" ({entry.count:,} times)" if entry.count > 1 else ""
    return f"{entry.location}: {entry.message}{count_suffix}"


def _format_check(check: Check) -> str:
    """Return the location, kind, codes, message and suggested fix of `check`, which must not have been waived yet."""
    codes = f" [{', '.join(codes)}]" if (codes := list_codes(check)) else ""
    fix = f". To mend it: `{'; '.join(source.splitlines())}`" if (source := get_suggested_fix(check)) else ""
    return f"{check.location}: {check.kind}{codes}: {describe_check(check)}{fix}"


def _list_failing_value_checks(audit: AuditResult) -> list[str]:
    """Return a line for each distinct failing result and output. Models have their own table."""
    checks = [check for check in audit.checks if check.kind != "model" and _is_failing(check)]
    return list(dict.fromkeys(map(_format_check, checks)))


def _list_negligible_differences(audit: AuditResult) -> list[str]:
    checks = [check for check in audit.checks if check.kind != "model" and check.status == "match" and check.findings]
    return list(dict.fromkeys(map(_format_check, checks)))


def _list_waivers(audit: AuditResult) -> list[str]:
    """Return a line for each waiver of `audit`, by comment or by option, with the failing checks that it accepts."""
    failing_checks = [check for check in audit.raw_checks if check.status != "match"]
    checks_by_waiver = []
    for waiver in audit.waivers:
        reason = f" ({waiver.reason})" if waiver.reason else ""
        checks = [check for check in failing_checks if waiver.covers_any([check.location, *check.via])]
        checks_by_waiver.append((f"The comment on {waiver.location}{reason}", checks))
    accepted_checks = [check for check in failing_checks if is_accepted_by_codes(check, set(audit.ignored))]
    for code in audit.ignored if audit.port else ():
        checks_by_waiver.append((f"--ignore {code}", [check for check in accepted_checks if code in check.codes]))
    lines = []
    for name, checks in checks_by_waiver:
        lines += [f"{name} waives {_format_check(check)}" for check in checks] or [f"{name} waives nothing"]
    return list(dict.fromkeys(lines))


def _describe_how_to_waive(audit: AuditResult) -> list[str]:
    checks = list(filter(_is_failing, audit.checks))
    if not checks:
        return []
    lines = ["Put the comment `# r2check: ignore REASON` on the statement of the R script, or on the line above it."]
    ignorable_codes = set(FindingCode).difference(CODES_WITHOUT_CAUSE)
    if any(is_accepted_by_codes(check, ignorable_codes) for check in checks):
        lines.append("Or accept a cause everywhere with `--ignore CODE`.")
    return lines


def list_check_codes(audit: RunResult) -> list[FindingCode]:
    """Return the distinct codes of the results and outputs of `audit`, or nothing if it is no audit."""
    checks = audit.raw_checks if isinstance(audit, AuditResult) else []
    return list(dict.fromkeys(code for check in checks if check.kind != "model" for code in list_codes(check)))


def build_appendix(audit: RunResult) -> dict[str, list[str]]:
    """Return the sections below the models of `audit` by heading, or nothing if it is no audit."""
    if not isinstance(audit, AuditResult):
        return {}
    unchecked = [entry for script in audit.scripts for entry in script.unchecked]
    sections = {
        "Results and outputs that fail": _list_failing_value_checks(audit),
        "Negligible differences in results and outputs": _list_negligible_differences(audit),
        "Not checked": [_format_unchecked_call(entry) for entry in (*unchecked, *audit.inside_packages)],
        "Spare Python fits, which are the partner of no model of R's": [
            f"{fit.location}: {fit.function} on {join_with_conjunction(fit.columns)}, n = {fit.row_count:,}"
            for fit in audit.unmatched_fits
        ],
        "Waivers": _list_waivers(audit),
        "To waive a check": _describe_how_to_waive(audit),
    }
    return {heading: lines for heading, lines in sections.items() if lines}
