"""Run the user's Python script in its own process, and collect the fits that injected/ captured."""

import os
import pickle
import re
import signal
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from harness.audit.capture_log import read_event_log
from harness.audit.capture_types import UncheckedCall
from harness.audit.events import Event, select_events
from harness.audit.failure_classification import classify_failure
from harness.audit.fit_collection import RUN_LIMITS, CapturedCall, collect_fits
from harness.audit.python_notebook import Cell, read_python_cells
from harness.audit.python_outputs import collect_outputs
from harness.audit.python_results import collect_results
from harness.audit.script_metadata import ScriptMetadata, hash_files, resolve_relative_path
from harness.audit.supervised_process import SupervisedProcess
from harness.common.errors import InputError
from harness.engines.deserialize import decode_fit, deserialize_fit
from harness.model.output_record import OutputRecord
from harness.model.record import ModelRecord
from harness.model.result_record import ResultRecord
from harness.model.source_location import SourceLocation
from harness.model.statistics import Statistics

_COVARIANCE_STATISTICS = ("std_errors", "t_values", "p_values", "conf_low", "conf_high", "f", "p")


@dataclass(frozen=True, eq=False)
class PortFit:
    location: SourceLocation
    function: str  # the model's class, such as "OLS"
    record: ModelRecord
    # If our solver lacks its covariance estimator, such as two-way clusters: that estimator's name, and the statistics
    # that follow from it. They are not in `record`, and are compared only with results that R reports.
    other_covariance: str = ""
    other_statistics: Statistics = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Port:
    metadata: ScriptMetadata
    fits: list[PortFit]  # in the order in which they were fitted
    results: tuple[ResultRecord, ...] = ()
    outputs: tuple[OutputRecord, ...] = ()
    # Relative to the current directory. A file that the port wrote before it read it is not in `read_files`.
    read_files: frozenset[str] = frozenset()
    written_files: frozenset[str] = frozenset()


class PortScript:
    """A Python script or notebook at `path`, and the interpreter `python` that runs it."""

    def __init__(self, path: Path, python: str) -> None:
        self.path = path
        self._interpreter = python
        self._absolute_path = str(path.absolute())
        self._cells: list[Cell] | None = None
        self._skipped_magics: list[UncheckedCall] = []
        if path.suffix.lower() == ".ipynb":
            self._cells, self._skipped_magics = read_python_cells(path)

    def run(self, timeout: float, on_start: Callable[[], None] = lambda: None) -> Port:
        """Run the script for at most `timeout` seconds, and return what it gave. `on_start` is called meanwhile."""
        script = SourceLocation(str(self.path))
        script_hash = hash_files([script.file])
        locate = cache(self._locate_line)
        with closing(self._start_process()) as process:
            on_start()
            # On SIGUSR2, faulthandler writes the call stack, and the script continues.
            process_exit = process.wait_for_exit(timeout, signal.SIGUSR2, grace_seconds=0.3)
            log = read_event_log(process, script, lambda payload: _decode_event(payload, locate, script))
            last_location = self._read_stack_dump(process.directory / "stack")
        if log.is_absent and not process_exit.is_timed_out:
            reason = f"{self._interpreter} ended with status {process_exit.status} before it ran {self.path}"
            raise InputError(reason, hint="--python must name Python 3.8 or later")

        final_event = next(reversed(select_events(log.events, "end", "quit", "error")), None)
        failure = classify_failure("Python", process_exit, log, final_event, last_location)
        fits, unchecked = collect_fits(log.events, _build_port_fit, "unreadable", log.directory)
        versions = {
            name.replace("sklearn", "scikit-learn"): version
            for event in select_events(log.events, "versions")
            for name, version in event.fields["versions"].items()
        }
        imported_files = {locate(event.fields["path"], 0).file for event in select_events(log.events, "source")}
        hashes = script_hash | hash_files(sorted(imported_files - script_hash.keys()))
        metadata = ScriptMetadata(script.file, hashes, versions, (*self._skipped_magics, *unchecked), failure)
        outputs = collect_outputs(log.events, locate, script)
        return Port(
            metadata,
            fits,
            results=collect_results(log.events),
            outputs=outputs.records,
            read_files=outputs.read_files,
            written_files=outputs.written_files,
        )

    def _start_process(self) -> SupervisedProcess:
        directory = Path(tempfile.mkdtemp(prefix="r2check-"))
        settings = {
            "argument_path": str(self.path),
            "absolute_path": self._absolute_path,
            "cells": None if self._cells is None else [tuple(cell) for cell in self._cells],
            "limits": RUN_LIMITS,
        }
        (directory / "settings").write_bytes(pickle.dumps(settings, protocol=4))
        command = [self._interpreter, str(Path(__file__).parent / "injected" / "start.py"), str(directory)]
        return SupervisedProcess(command, os.environ | {"MPLBACKEND": "agg"}, directory)

    def _locate_line(self, file: str, line: int) -> SourceLocation:
        """Return the user's location for the `file` and `line` of a stack frame. A `line` of 0 means none."""
        if cell := re.fullmatch(r"<cell (\d+)>", file):
            return SourceLocation(str(self.path), line, int(cell[1]))
        return SourceLocation(
            str(self.path) if file == self._absolute_path else resolve_relative_path(Path(file)), line or None
        )

    def _read_stack_dump(self, dump_path: Path) -> SourceLocation:
        """Return the script's innermost line in faulthandler's output, or the script with no line if it has none."""
        dump = dump_path.read_text("ascii", "replace") if dump_path.exists() else ""
        escaped_path = self._absolute_path.encode("ascii", "backslashreplace").decode()
        frame = re.search(rf'File "({re.escape(escaped_path)}|<cell \d+>)", line (\d+)', dump)
        if not frame:
            return SourceLocation(str(self.path))
        return self._locate_line(self._absolute_path if frame[1] == escaped_path else frame[1], int(frame[2]))


def _decode_event(payload: bytes, locate: Callable[[str, int], SourceLocation], script: SourceLocation) -> Event:
    """Return the event in `payload`. `locate` converts a file and line; `script` is the default location."""
    fields = pickle.loads(payload)
    kind, time = fields.pop("kind"), fields.pop("time")
    location, *via = [locate(file, line) for file, line in fields.pop("call_stack", ())] or [script]
    return Event(kind, time, location, tuple(via), fields=fields)


def _build_port_fit(call: CapturedCall, encoded_fit: dict[str, Any]) -> PortFit:
    fit = decode_fit(encoded_fit)
    names = fit.statistics.keys() & _COVARIANCE_STATISTICS if fit.other_covariance else ()
    other_statistics = {name: fit.statistics.pop(name) for name in names}
    record = deserialize_fit(fit, source=str(call.location))
    return PortFit(call.location, call.function, record, fit.other_covariance, other_statistics)
