"""The rows and sentences that the table, Markdown and HTML reports have in common."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from harness.audit.result import AuditResult
from harness.audit.script_metadata import ScriptMetadata
from harness.common.text import join_with_conjunction
from harness.engines import USER_MODEL_ENGINE
from harness.model.finding_codes import FindingCode
from harness.report.exact_messages import describe_exact_check, get_engine_display_name
from harness.report.finding_messages import explain_findings
from harness.report.rows import format_advice
from harness.run.case_result import CaseResult
from harness.run.engine_result import EngineResult
from harness.run.run_result import RunResult
from harness.solver.linear_statistics import LINEAR_STATISTICS

HEADER = ("engine", "reported R²", "prediction R²", "gap", "cause", "differs from R")
PSEUDO_R2 = "R² is the deviance-based pseudo-R², 1 − deviance/null deviance"
# The message for each finding that makes R's glm unreliable as the reference.
REFERENCE_FIT_WARNINGS = {
    FindingCode.NO_CONVERGENCE: "R's fit DID NOT CONVERGE, so nothing was checked against it",
    FindingCode.SEPARATION: "the data are SEPARATED: some coefficients have no finite value, whatever is printed",
}
_PSEUDO_R2_NAMES = {FindingCode.MCFADDEN: "McFadden's", FindingCode.COX_SNELL: "Cox and Snell's"}


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, in the plural unless `number` is 1."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def format_r2(value: float | None, sign: str = "") -> str:
    """Return the R² or gap `value` to four decimals, or in scientific notation if those would hide it or overflow."""
    if value is None:
        return "-"
    return f"{value:{sign}.1e}" if abs(value) >= 1e4 or (sign and abs(value) < 5e-5) else f"{value:{sign}z.4f}"


@dataclass(frozen=True)
class ReportRow:
    """A formatted row of the main table, for one engine or, in a condensed report, for one case."""

    label: str
    reported_r2: str = ""
    prediction_r2: str = ""
    r2_difference: str = ""
    causes: str = ""
    differences: str = ""
    error_message: str = ""  # why there is no fit
    is_error: bool = False
    # The remaining fields are set only in the row of a case.
    case_number: int = 0  # from 1
    short_label: str = ""  # replaces a `label` that is too wide
    option_results: str = ""  # R's results for the post-estimation options
    details: tuple[str, ...] = ()

    @property
    def cells(self) -> tuple[str, ...]:
        """The text of each column of HEADER."""
        last_cell = self.error_message or self.differences
        return self.label, self.reported_r2, self.prediction_r2, self.r2_difference, self.causes, last_cell

    @property
    def remarks(self) -> tuple[str, ...]:
        """`option_results`, if any, followed by `details`."""
        return (self.option_results, *self.details) if self.option_results else self.details


def is_error(row: EngineResult) -> bool:
    """Return True if `row` fails, differs from R's fit, or has a mistake or an unreliable reference."""
    return (
        row.fails
        or row.same_fit is False
        or any(code.is_mistake or code in REFERENCE_FIT_WARNINGS for code in row.codes)
    )


def build_engine_row(row: EngineResult) -> ReportRow:
    """Return the row of the main table that shows `row`."""
    has_gap = row.causes and row.r2_difference is not None and not math.isnan(row.r2_difference)
    return ReportRow(
        label=row.engine,
        reported_r2=format_r2(row.reported_r2),
        prediction_r2=format_r2(row.prediction_r2),
        r2_difference=format_r2(row.r2_difference, "+") if has_gap else "",
        causes=", ".join(row.causes),
        differences=", ".join(row.differences),
        error_message=f"{row.status}: {row.message}" if row.message else "",
        is_error=is_error(row),
    )


def get_engine_results(case_result: CaseResult) -> list[EngineResult]:
    """Return the engine results of `case_result`, including R's even if R is not a selected engine."""
    return list(dict.fromkeys([case_result.r_row, *case_result.rows])) if case_result.r_row else case_result.rows


def is_formula_run(result: RunResult) -> bool:
    """Return True if the cases of `result` are formulas on one table, and not from a suite or a script."""
    return not isinstance(result, AuditResult) and all(
        case_result.case.name == case_result.case.formula for case_result in result.case_results
    )


def get_case_name(case_result: CaseResult) -> str:
    """Return the source location of `case_result` in an audit, and otherwise the name of its case."""
    return (case_result.r_row and case_result.r_row.source) or case_result.case.name


def format_case_title(case_result: CaseResult) -> str:
    """Return the name, model arguments and options of `case_result` on one line."""
    case, name = case_result.case, get_case_name(case_result)
    options = [
        f"contrasts[{column}] = {coding}" if column else f"contrasts = {coding}"
        for column, coding in case.contrasts.items()
    ]
    options += [f"{option} = {value}" for option, value in case.post_estimation.items()]
    call = ", ".join([case.arguments, *options])
    return call if name == case.formula else f"{name}: {call}"


def format_explanation(row: EngineResult) -> str:
    """Return the explanation of the findings of `row`, which is empty if R's fit did not converge."""
    if FindingCode.NO_CONVERGENCE in row.codes:
        return ""
    is_harmless = row.differences and not row.failures and row.same_fit is not False
    explanation = explain_findings(row.findings, row.caveat)
    if is_harmless and FindingCode.SEPARATION not in row.codes:
        return f"By convention only: {explanation}"
    return explanation


def _format_engine_advice(row: EngineResult) -> str:
    advice = format_advice(row) if row.is_user else format_advice(row, "its fit")
    return f"{get_engine_display_name(row)}: {advice}"


def list_findings(result: RunResult, case_result: CaseResult) -> list[str]:
    """Return the messages about `case_result` that a report of `result` emphasises."""
    warnings = [
        message
        for name, message in REFERENCE_FIT_WARNINGS.items()
        if case_result.r_row and name in case_result.r_row.codes
    ]
    findings = [f"{message[0].upper()}{message[1:]}." for message in warnings]
    if case_result.r_row and FindingCode.NO_CONVERGENCE in case_result.r_row.codes:
        findings.append(explain_findings(case_result.r_row.findings))
    findings.append(
        f"Not run: {case_result.error}" if case_result.error else describe_exact_check(case_result.exact_check)
    )
    if (equivalent := result.equivalent_cases.get(case_result)) and equivalent.r_row and case_result.r_row:
        r2, equivalent_r2 = (format_r2(row.reported_r2) for row in (case_result.r_row, equivalent.r_row))
        findings.append(
            f"Same predictions as {equivalent.case.formula}, yet R reports R² {r2} here and {equivalent_r2} there."
        )
    for row in get_engine_results(case_result):
        if row.engine == USER_MODEL_ENGINE:
            if row.source:
                verdict = "matches" if row.same_fit and not row.failures else "does not match"
                verdict = "could not be checked" if FindingCode.NO_CONVERGENCE in row.codes else verdict
                findings.append(f"{row.source} {verdict}. {format_explanation(row)}".strip())
        elif format_explanation(row) and (row.fails or result.detailed):
            findings.append(_format_engine_advice(row))
        elif row.failures and row.exact_r2 is None:
            findings.append(
                f"To get R's fit from {get_engine_display_name(row)}: {row.suggested_option}."
                if row.suggested_option
                else _format_engine_advice(row)
            )
    return [text for text in findings if text]


def _format_r2_remark(case_result: CaseResult, r_row: EngineResult) -> str:
    """Return the definition of the pseudo-R² for a glm, and otherwise the leave-one-out R² of `r_row`."""
    if case_result.case.family:
        kinds = _PSEUDO_R2_NAMES.items()
        others = [
            f"{row.engine} reports {kind}" for row in case_result.rows for name, kind in kinds if name in row.codes
        ]
        return f"{PSEUDO_R2}, but {join_with_conjunction(others)}" if others else PSEUDO_R2
    loo = format_r2(r_row.statistics["loo_r2"]) if "loo_r2" in r_row.statistics else f"undefined ({r_row.loo_reason})"
    return f"leave-one-out R² {loo}"


def has_unchecked(row: EngineResult) -> bool:
    """Return True if `row` has unchecked statistics that a different or unconverged fit does not account for."""
    return bool(row.unchecked) and row.same_fit is not False and FindingCode.NO_CONVERGENCE not in row.codes


def list_remarks(case_result: CaseResult) -> list[str]:
    """Return the sample size, leave-one-out R², notes, warnings and unchecked statistics of `case_result`."""
    if not (r_row := case_result.r_row):
        return []
    lines = ["; ".join([f"n = {r_row.n:,}", _format_r2_remark(case_result, r_row), *case_result.notes])]
    lines += [f"{row.engine} warned: {warning}" for row in get_engine_results(case_result) for warning in row.warnings]
    unchecked: dict[tuple[str, ...], list[str]] = {}
    for row in case_result.rows:
        if has_unchecked(row):
            unchecked.setdefault(tuple(LINEAR_STATISTICS[name].label for name in row.unchecked), []).append(row.engine)
    return lines + [
        f"unchecked in {join_with_conjunction(engines)}: {', '.join(labels)}" for labels, engines in unchecked.items()
    ]


def list_finding_codes(rows: Iterable[EngineResult]) -> list[FindingCode]:
    """Return the distinct finding codes of `rows`, in definition order."""
    codes = {code for row in rows for code in row.codes}
    return [code for code in FindingCode if code in codes]


def format_script_versions(script: ScriptMetadata) -> str:
    """Return the interpreter and package versions that `script` ran under."""
    return ", ".join(f"{name} {version}" for name, version in script.versions.items())


def format_provenance(result: RunResult) -> str:
    """Return the versions that produced `result`, and a notice if R's results are recorded."""
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    if isinstance(result, AuditResult) and result.port:
        versions = f"R {result.versions['R']}; {format_script_versions(result.port)}"
    if isinstance(result, AuditResult) and (collation := result.analysis.versions.get("LC_COLLATE")):
        versions += f"; R's LC_COLLATE {collation}, LC_CTYPE {result.analysis.versions['LC_CTYPE']}"
    return f"R's side is a recording, from the golden fixtures. {versions}" if result.recorded else versions
