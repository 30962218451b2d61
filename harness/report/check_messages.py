"""The codes, message and suggested fix of each check of an audit."""

from harness.audit.model_checks import ModelCheck, UncheckedCallCheck
from harness.model.check import Check
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.report.finding_messages import describe_finding


def list_codes(check: Check) -> list[FindingCode]:
    """Return the codes to report for `check`, which must not have been waived yet. A missing one has none."""
    return [] if check.status == "missing" else check.codes


def _list_relevant_findings(check: Check) -> list[Finding]:
    """Return the findings of `check` that fail, or all of them if none does."""
    return [finding for finding in check.findings if finding.fails] or list(check.findings)


def get_suggested_fix(check: Check) -> str | None:
    """Return the Python source that the findings of `check` suggest, or None."""
    fixes = dict.fromkeys(finding.suggested_fix for finding in _list_relevant_findings(check))
    return "\n".join(filter(None, fixes)) or None


def describe_check(check: Check) -> str:
    """Return a clause that says why `check`, which must not have been waived yet, has its status."""
    if isinstance(check, UncheckedCallCheck):
        return check.call.message
    subject = str(check.port_location or "the port")
    clauses = [describe_finding(finding, subject) for finding in _list_relevant_findings(check)]
    if check.status == "match":
        return "; ".join(dict.fromkeys([f"{subject} matches", *clauses]))
    if isinstance(check, ModelCheck) and not any(finding.fails for finding in check.findings):
        clauses = _describe_model_without_failing_finding(check, subject)
    if not clauses:
        return "not ported" if check.status == "missing" else f"the {check.kind} could not be checked"
    text = "; ".join(dict.fromkeys(clauses))
    return text if subject in text or not check.port_location else f"in {subject}, {text}"


def _describe_model_without_failing_finding(check: ModelCheck, subject: str) -> list[str]:
    if check.status == "missing":
        return []
    if clauses := [f"{subject} has an R² that is {code}" for code in check.row.causes if code.is_mistake]:
        return clauses
    if check.status == "not-checked":
        return [f"{subject} could not be checked"]
    return [f"{subject} is R's model, but its predictions are not R's"]
