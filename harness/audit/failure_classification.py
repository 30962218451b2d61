"""Decide whether a script ran to its end with a complete log, for R and for Python."""

import signal
from dataclasses import replace

from harness.audit.capture_log import EventLog
from harness.audit.capture_types import ScriptFailure
from harness.audit.events import Event, collapse_whitespace
from harness.audit.relative_paths import relativize_paths
from harness.audit.supervised_process import ProcessExit
from harness.model.source_location import SourceLocation

_CRASH_MESSAGES = {
    "R": "R ended {termination}; it may have crashed or run out of memory",
    "Python": "Python ended {termination}; it may have crashed, run out of memory or called os._exit",
}


def classify_failure(
    language: str, process_exit: ProcessExit, log: EventLog, final_event: Event | None, last_location: SourceLocation
) -> ScriptFailure | None:
    """Return why the script failed, or None if it ran to its end and `log` is complete.

    `final_event` is the "end", "quit" or "error" that ended the script, if any. The last two have a `message`, and an
    error may have a `hint`. `last_location` is reported if there is no such event, and after a timeout.
    """
    failure = _classify_exit(language, process_exit, final_event, last_location)
    # An invalid record can hide the final event, which then looks like a crash.
    is_explained_by_log = failure is None or (failure.cause == "crash" and log.has_invalid_record)
    if log.write_error or (log.integrity_error and is_explained_by_log):
        location = failure.location if failure else log.script
        failure = _build_capture_failure(location, log.write_error or log.integrity_error)
    if failure is None:
        return None
    return replace(failure, reason=relativize_paths(failure.reason, log.directory))


def _classify_exit(
    language: str, process_exit: ProcessExit, final_event: Event | None, last_location: SourceLocation
) -> ScriptFailure | None:
    status = process_exit.status
    if process_exit.is_timed_out:
        reason = f"the script was stopped after {process_exit.timeout_seconds:g} s"
        return ScriptFailure(last_location, "timeout", reason, "raise --timeout")
    if final_event and final_event.kind == "error":
        message = collapse_whitespace(final_event.fields["message"])
        return ScriptFailure(final_event.location, "error", message, final_event.fields.get("hint", ""))
    if final_event and final_event.kind == "quit":
        message = collapse_whitespace(final_event.fields["message"])
        is_status = message.removeprefix("-").isdecimal()
        reason = f"the script quit with status {message}" if is_status else f"the script quit: {message}"
        return ScriptFailure(final_event.location, "quit", reason)
    if final_event and status == 0:
        return None
    if status == -signal.SIGXFSZ:
        return _build_capture_failure(last_location, f"{language} exceeded the file size limit")
    termination = f"by signal {-status}" if status < 0 else f"with status {status}"
    return ScriptFailure(last_location, "crash", _CRASH_MESSAGES[language].format(termination=termination))


def _build_capture_failure(location: SourceLocation, cause: str) -> ScriptFailure:
    reason = f"the capture log is incomplete, so models may be missing: {collapse_whitespace(cause)}"
    return ScriptFailure(location, "capture", reason, "check the free space and permissions of TMPDIR, and `ulimit -f`")
