"""The verdict and the reports of an audit, given its checks of results and outputs."""

import json
from dataclasses import replace

import pytest

from harness.audit.result import AuditResult
from harness.audit.script_metadata import ScriptMetadata
from harness.audit.waivers import Waiver
from harness.model.check import Check
from harness.model.finding import Finding
from harness.model.finding_codes import FindingCode
from harness.model.source_location import SourceLocation
from harness.report import as_csv, as_html, as_json, as_markdown, as_table

LOCATION = SourceLocation("a.R", 3)


def build_check(status, *codes, is_negligible=None):
    details = {"setting": "level", "actual": "<b>0.9\x1b", "expected": "0.95"}
    findings = tuple(Finding(FindingCode(code), "setting", details, is_negligible=is_negligible) for code in codes)
    return Check("result", LOCATION, (), status, None if status == "missing" else SourceLocation("p.py", 7), findings)


def build_audit(*checks, **fields):
    analysis, port = (ScriptMetadata(name, {}, {}, (), None) for name in ("a.R", "p.py"))
    return AuditResult([], {"R": "4"}, analysis=analysis, port=port, locations=[], raw_checks=list(checks), **fields)


@pytest.mark.parametrize(
    ("check", "ignored", "expected_status"),
    [
        (build_check("match"), ["different-test"], "match"),
        (build_check("differs", "different-test"), ["different-test"], "ignored"),
        (build_check("differs", "different-test", "different-interval"), ["different-test"], "differs"),
        (build_check("differs", "different-test", "rounding"), ["different-test"], "ignored"),
        (build_check("differs", "robust-covariance", is_negligible=False), [], "differs"),
        (build_check("differs", "robust-covariance"), [], "differs"),
        (build_check("not-checked"), ["not-checked"], "not-checked"),
        (build_check("not-checked", "not-checked"), ["not-checked"], "ignored"),
        (build_check("missing", "not-checked"), ["not-checked"], "missing"),
    ],
    ids=["match", "all-codes", "some-codes", "passing-code", "convention", "unmeasured", "no-code", "code", "missing"],
)
def test_ignored_codes_must_cover_every_failing_finding(check, ignored, expected_status):
    audit = build_audit(check, ignored=tuple(map(FindingCode, ignored)))
    assert audit.checks[0].status == expected_status
    assert audit.fails() == build_audit(check).fails(ignore=ignored) == (expected_status not in ("match", "ignored"))
    assert audit.all_match == (expected_status == "match")


@pytest.mark.parametrize(
    ("waiver", "expected_status"),
    [
        (Waiver(SourceLocation("a.R", 2), 3), "ignored"),
        (Waiver(SourceLocation("a.R", 9), 9), "ignored"),
        (Waiver(SourceLocation("a.R", 4), 8), "missing"),
        (Waiver(SourceLocation("b.R", 3), 3), "missing"),
        (Waiver(SourceLocation("a.R", 3, cell=2), 3), "missing"),
    ],
    ids=["location", "via", "other-lines", "other-file", "other-cell"],
)
def test_waiver_covers_its_lines_only(waiver, expected_status):
    check = replace(build_check("missing"), via=(SourceLocation("a.R", 9),))
    assert build_audit(check, waivers=(waiver,)).checks[0].status == expected_status


def test_negligible_difference_fails_only_on_request():
    audit = build_audit(build_check("match", "convergence", is_negligible=True))
    assert (audit.fails(), audit.fails("difference"), audit.fails("difference", "convergence")) == (False, True, False)


def test_waived_missing_check_lists_no_code():
    audit = build_audit(build_check("missing", "not-checked"), waivers=(Waiver(LOCATION, 3),))
    (entry,) = json.loads(as_json.render(audit))["checks"]
    assert (entry["status"], entry["codes"], entry["port_source"]) == ("ignored", [], None)


@pytest.mark.parametrize("module", [as_table, as_markdown, as_html, as_csv], ids=["table", "markdown", "html", "csv"])
def test_report_has_counts_values_waivers_and_recording_scope(module, monkeypatch):
    monkeypatch.setenv("COLUMNS", "140")
    waived_location = SourceLocation("a.R", 5)
    audit = build_audit(
        build_check("match"),
        build_check("differs", "different-interval"),
        build_check("differs", "different-test"),
        build_check("missing"),
        build_check("not-checked"),
        replace(build_check("missing"), location=waived_location),
        waivers=(Waiver(waived_location, 5, "<i>unused"),),
        ignored=(FindingCode.DIFFERENT_TEST,),
        has_only_models=True,
    )
    text = "\n".join(as_csv.list_omitted_messages(audit)) if module is as_csv else module.render(audit)
    assert "1 of 6 checks match; 1 differs, 1 is missing, 1 could not be checked and 2 are waived." in text
    assert all(part in text for part in ("0.95", "unused", "--ignore different-test", "fixtures regenerate a.R"))
    if module is not as_csv:
        assert "\x1b" not in text
    if module in (as_markdown, as_html):
        assert "<b>" not in text and "<i>" not in text
