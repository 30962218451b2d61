"""Decide whether an audit may replace its output file.

A script can open any file, even from compiled code, so its inputs and outputs cannot be listed. An audit therefore
replaces only an earlier report.
"""

import re
from pathlib import Path

from harness.common.errors import InputError

# The last line of a report file, in the formats that have no fixed header.
SIGNATURES = {"table": "\nWritten by r2check audit.\n", "markdown": "\n<!-- Written by r2check audit. -->\n"}
_HEADERS = (
    r'"case","formula","engine","status",.*,"recorded"\n',
    r'\{\n  "answer": .*\n  "all_match": ',
    r'\{\n  "versions": \{.*"r2check": ',
    r"\s*<!DOCTYPE html>\n(<.*\n){1,8}<title>r2check (audit|report)</title>\n",
    # A table or Markdown without the signature, as r2check 0.2 wrote it: the headline, and later the versions.
    r"(\*\*)?([\d,]+ of [\d,]+ models? match|R reports a misleading R² for |No model of |.* fits no model)"
    r"(?s:.*)\n\n(R's side is a recording, from the golden fixtures\. )?R\s\d+\.\d+\.\d+[,;]\s",
)
_SAMPLE_BYTES = 1 << 20


def check_replaceable(output: str | None) -> int | None:
    """Raise unless `output` is absent, empty, not a regular file, or a report. Return a report's modification time."""
    if not output or not (path := Path(output)).is_file() or not (size := path.stat().st_size):
        return None
    with path.open("rb") as stream:
        start = stream.read(_SAMPLE_BYTES).decode(errors="replace")
        stream.seek(max(size - _SAMPLE_BYTES, 0))
        end = stream.read().decode(errors="replace")
    if not (end.endswith(tuple(SIGNATURES.values())) or any(re.match(header, start) for header in _HEADERS)):
        reason = f"{output} exists and is not an r2check report, so a script may read or write it"
        raise InputError(reason, hint="pass another path to -o, or delete the file")
    return path.stat().st_mtime_ns


def check_unmodified(output: str | None, modification_time: int | None) -> None:
    """Raise if a script wrote to `output` since `check_replaceable` returned `modification_time`."""
    if check_replaceable(output) not in (None, modification_time):
        raise InputError(f"{output} was modified while the scripts ran", hint="pass another path to -o")
