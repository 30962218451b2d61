"""Strict JSON."""

import codecs
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from harness.audit.result import AuditResult
from harness.data.vectors import format_as_r
from harness.model.check import Check
from harness.report import audit_view, check_messages, view
from harness.report.rows import serialize_row
from harness.run.engine_result import EngineResult
from harness.run.run_result import RunResult

# The documented key of each field of an audit's entries, where that is not the field's name.
_JSON_KEYS = {"location": "source", "message": "why", "row_count": "n"}


def _escape_non_ascii(error: UnicodeError) -> tuple[str, int]:
    """Return the JSON escapes of the characters that `error` could not encode, and the index at which to resume."""
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


# orjson has no ASCII option, and a codec error handler is several times as fast as a regular expression.
codecs.register_error("r2check.json_escape", _escape_non_ascii)


def _encode(value: Any) -> str:
    """Return `value` as one line of ASCII JSON, which is safe for any terminal and output encoding."""
    try:
        text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    except orjson.JSONEncodeError:  # orjson rejects a lone surrogate, which json writes as an escape
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    return text.encode("ascii", "r2check.json_escape").decode()


def _has_nonfinite(values: Iterable[Any]) -> bool:
    """Return True if `values`, or a dict or list nested in it, contains NaN or an infinity."""
    for value in filter(None, values):
        if isinstance(value, float):
            if not math.isfinite(value):
                return True
        elif isinstance(value, dict):
            if _has_nonfinite(value.values()):
                return True
        elif isinstance(value, list) and _has_nonfinite(value):
            return True
    return False


def _replace_nonfinite(value: Any, path: str, nonfinite: dict[str, str]) -> Any:
    """Return `value` with None for NaN and the infinities, and record each in `nonfinite` under its dotted `path`."""
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item, f"{path}.{key}", nonfinite) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_nonfinite(item, f"{path}.{index}", nonfinite) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        nonfinite[path] = format_as_r(value)
        return None
    return value


def _encode_row(row: EngineResult) -> str:
    """Return `row` as JSON, with a field `nonfinite` that lists the NaN and infinite values written as null."""
    fields = serialize_row(row)
    nonfinite: dict[str, str] = {}
    if _has_nonfinite(fields.values()):  # orjson would write null without an error
        fields = {field: _replace_nonfinite(value, field, nonfinite) for field, value in fields.items()}
    fields["nonfinite"] = nonfinite
    return _encode(fields)


def _serialize_check(check: Check, raw_check: Check) -> dict[str, Any]:
    return {
        "kind": check.kind,
        "source": str(check.location),
        "port_source": check.port_location and str(check.port_location),
        "status": check.status,
        "codes": [code.value for code in check_messages.list_codes(raw_check)],
        "message": check_messages.describe_check(raw_check),
        "suggested_fix": check_messages.get_suggested_fix(raw_check),
    }


def _serialize_audit(audit: AuditResult) -> dict[str, Any]:
    def serialize_entry(entry: Any) -> dict[str, Any]:
        fields = vars(entry) | {"location": str(entry.location)}
        return {_JSON_KEYS.get(name, name): value for name, value in fields.items()}

    scripts = {
        role: script
        and {
            "files": script.files,
            "versions": script.versions,
            "stopped": script.failure and serialize_entry(script.failure),
        }
        for role, script in (("analysis", audit.analysis), ("port", audit.port))
    }
    return {
        "answer": " ".join(audit_view.build_audit_summary(audit)),
        "all_match": audit.all_match if audit.port else None,
        "checks": list(map(_serialize_check, audit.checks, audit.raw_checks)),
        "waivers": list(map(serialize_entry, audit.waivers)),
        **scripts,
        "not_checked": [serialize_entry(entry) for script in audit.scripts for entry in script.unchecked],
        "inside_packages": list(map(serialize_entry, audit.inside_packages)),
        "spare": list(map(serialize_entry, audit.unmatched_fits)),
    }


def render(result: RunResult) -> str:
    """Return `result` as strict JSON."""
    cases: list[dict[str, Any]] = [
        {"case": case_result.case.name, "notes": case_result.notes, "findings": view.list_findings(result, case_result)}
        for case_result in result.case_results
    ]
    document: dict[str, Any] = {}
    if isinstance(result, AuditResult):
        document = _serialize_audit(result)
        for case, case_result in zip(cases, result.case_results, strict=True):
            case["matches"] = case_result.rows[-1].is_match if result.port else None
    document |= {"versions": result.versions, "recorded": result.recorded, "ignored": list(result.ignored)}
    document |= {"rows": result.engine_results, "cases": cases}
    return "".join(_generate_chunks(document))


def _generate_chunks(document: dict[str, Any]) -> Iterator[str]:
    """Yield the JSON text of `document` with one line for each list item, which is fast and easy to grep."""
    for key_index, (key, value) in enumerate(document.items()):
        yield f"{',' if key_index else '{'}\n  {_encode(key)}: "
        if not (isinstance(value, list) and value):
            yield _encode(value)
            continue
        for item_index, item in enumerate(value):
            yield ",\n    " if item_index else "[\n    "
            yield _encode_row(item) if isinstance(item, EngineResult) else _encode(item)
        yield "\n  ]"
    yield "\n}\n"
