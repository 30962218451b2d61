"""Run the user's R script under Rscript, and capture the models that it fits.

R's side is r_scripts/capture/. The two sides share a temporary directory for settings, chunks and events.
"""

import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.audit import notebooks
from harness.audit.capture_log import EventLog, read_event_log
from harness.audit.capture_types import ScriptFailure
from harness.audit.events import Event, select_events
from harness.audit.failure_classification import classify_failure
from harness.audit.fit_collection import RUN_LIMITS, collect_fits
from harness.audit.r_events import decode_r_event
from harness.audit.r_run import ScriptRun, build_captured_fit
from harness.audit.relative_paths import relativize_paths
from harness.audit.stdout_reader import StdoutReader
from harness.audit.supervised_process import ProcessExit, SupervisedProcess
from harness.audit.waivers import collect_waivers
from harness.common.errors import InputError, RUnavailableError
from harness.common.paths import R_SCRIPTS_DIRECTORY
from harness.model.source_location import SourceLocation
from harness.rbridge.install import DEFAULT_R, ensure_packages, ensure_r
from harness.rbridge.process import DEFAULT_TIMEOUT, UTF8_LOCALE, check_r_version

_SAVED_MODEL_SUFFIXES = {".rds": "TRUE", ".rdata": "FALSE", ".rda": "FALSE"}  # whether the file holds a single object
_NOTEBOOK_SUFFIXES = (".rmd", ".qmd", ".ipynb")
R_INPUT_SUFFIXES = (".r", *_NOTEBOOK_SUFFIXES, *_SAVED_MODEL_SUFFIXES)


def start_script(path: str | Path, r: str = DEFAULT_R, timeout: float = DEFAULT_TIMEOUT) -> "RunningScript":
    """Start an R script, a notebook, or the reading of saved models. This returns at once, unless R must be installed.

    `timeout` is in seconds, for the whole script, and leaves out the time that packages take to install.
    """
    check_r_version(r)
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        raise InputError(f"{path}: there is no such file, or it cannot be read")
    return RunningScript(Path(path), r, timeout)


def _get_user_environment() -> dict[str, str]:
    """Return `os.environ` without the LC_CTYPE that Python sets when it starts in the C locale (PEP 538)."""
    environment = dict(os.environ)
    if sys.platform == "linux" and environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        del environment["LC_CTYPE"]
        for entry in Path("/proc/self/environ").read_bytes().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.removeprefix(b"LC_CTYPE="))
    return environment


def _find_rscript(r: str) -> tuple[str, dict[str, str]]:
    """Return the path of Rscript for the R version `r`, and the environment to run it in."""
    environment = _get_user_environment()
    if r == "system":
        r_home = environment.get("R_HOME")
        if program := shutil.which("Rscript", path=str(Path(r_home, "bin")) if r_home else None):
            return program, environment
        search_location = f"in R_HOME, {r_home}" if r_home else "on PATH"
        raise RUnavailableError(f"there is no Rscript {search_location}", hint="install R, or leave out `--r system`")
    bin_directory = ensure_r(r) / "bin"
    environment.pop("R_HOME", None)
    environment["PATH"] = f"{environment.get('PATH', os.defpath)}:{bin_directory}"
    # A project's renv would replace the pinned packages by ones that were built for another R.
    environment["RENV_CONFIG_AUTOLOADER_ENABLED"] = "FALSE"
    return str(bin_directory / "Rscript"), environment


class RunningScript:
    """An R process. Call `wait` once. Leaving a `with` block, or dropping the object, kills the process."""

    def __init__(self, path: Path, r: str, timeout: float) -> None:
        program, environment = _find_rscript(r)
        self._path = path
        self._r = r
        self._timeout_seconds = timeout
        self._start_directory = Path.cwd()
        self._temporary_file_count = 0
        self._directory = Path(tempfile.mkdtemp(prefix="r2check-")).resolve()
        self._file_origins = {str(path.resolve()): SourceLocation(str(path))}
        self._installation_errors: dict[str, str] = {}
        try:
            arguments = self._prepare_input()
            self._write_setting("limits", map(str, RUN_LIMITS))
            self._write_setting("locale", [UTF8_LOCALE])
            (self._directory / "library").mkdir()
            self._install_packages([])
            capture_variables = {
                "R_PROFILE": str(R_SCRIPTS_DIRECTORY / "capture" / "start.R"),
                "TMPDIR": str(self._directory),
            }
            for name in capture_variables:
                self._write_setting(name, [environment[name]] if name in environment else [])
            capture_variables["R2CHECK_CAPTURE_DIRECTORY"] = str(self._directory)
            self._stdout = StdoutReader()
            self._write_setting("marker_prefix", [self._stdout.marker_prefix])
            with self._stdout.open_pipe() as stdout:
                self._process = SupervisedProcess(
                    [program, *arguments], environment | capture_variables, self._directory, stdout
                )
        except BaseException:
            shutil.rmtree(self._directory)
            raise

    def __enter__(self) -> "RunningScript":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def wait_for_result(self) -> ScriptRun:
        """Return what was captured when the script exits, and until then install the packages that it requests."""
        with self:
            # On SIGINT, R reports its current line, unless it is in compiled code.
            process_exit = self._process.wait_for_exit(
                self._timeout_seconds, signal.SIGINT, grace_seconds=1, on_poll=self._serve_package_requests
            )
            return self._read_run(process_exit)

    def _write_setting(self, name: str, lines: Iterable[str]) -> None:
        (self._directory / name).write_text("".join(f"{line}\n" for line in lines), "utf-8", "surrogateescape")

    def _prepare_input(self) -> list[str]:
        """Write the settings that say what R is to run, and return Rscript's arguments."""
        path = self._path
        suffix = path.suffix.lower()
        self._write_setting("input", [str(path.resolve())])
        self._write_setting(
            "script", [] if suffix in (*_SAVED_MODEL_SUFFIXES, *_NOTEBOOK_SUFFIXES) else [str(path.resolve())]
        )
        if suffix in _SAVED_MODEL_SUFFIXES:
            self._write_setting("main.R", [f".r2check$read_models({_SAVED_MODEL_SUFFIXES[suffix]})"])
        elif suffix in _NOTEBOOK_SUFFIXES:
            self._prepare_notebook(uses_knitr=suffix != ".ipynb")
            self._write_setting("main.R", [".r2check$run_notebook()"])
        else:
            return [f"./{path}" if str(path).startswith("-") else str(path)]
        return [str(self._directory / "main.R")]

    def _prepare_notebook(self, *, uses_knitr: bool) -> None:
        text = self._path.read_text("utf-8-sig", "replace") if uses_knitr else ""
        chunks = notebooks.parse_markdown_chunks(text) if uses_knitr else notebooks.read_jupyter_chunks(self._path)
        front_matter = notebooks.extract_front_matter(text)
        self._write_setting("front_matter", [front_matter] if re.search("^params:", front_matter, re.MULTILINE) else [])
        self._write_setting("uses_knitr", ["yes"] if uses_knitr else [])
        self._write_setting("notebook_directory", [str(self._path.resolve().parent)])
        names = [f"chunk-{index}.R" for index in range(len(chunks))]
        self._write_setting("chunks", [str(self._directory / name) for name in names])
        for name, chunk in zip(names, chunks, strict=True):
            self._write_setting(name, [chunk.code])
            self._write_setting(f"{name}.options", [chunk.options])
            self._file_origins[str(self._directory / name)] = SourceLocation(
                str(self._path), chunk.line - 1, chunk.cell
            )

    def _install_packages(self, names: list[str]) -> None:
        try:
            absent = ensure_packages(self._r, names).absent
            self._installation_errors |= dict.fromkeys(absent, f"conda-forge has no build of it for R {self._r}")
        except RUnavailableError as error:
            self._installation_errors |= dict.fromkeys(names, error.reason)
        libraries = [str(self._directory / "library"), *ensure_packages(self._r, []).libraries]
        self._write_setting("libraries.new", libraries if self._r != "system" else [])
        (self._directory / "libraries.new").replace(self._directory / "libraries")

    def _serve_package_requests(self) -> float:
        """Install the packages that R is waiting for, and return the seconds that it waited."""
        waited_seconds = 0.0
        for request in self._directory.glob("request-*"):
            request_time = request.stat().st_mtime
            self._install_packages(request.read_text("utf-8", "replace").splitlines())
            request.unlink()
            waited_seconds += time.time() - request_time
        return waited_seconds

    def _locate_line(self, file: str, line: int) -> SourceLocation:
        """Return the user's location for R's `file` and `line`. A chunk's lines are offset by those of its origin."""
        if file not in self._file_origins and Path(file).is_relative_to(self._directory):
            self._temporary_file_count += 1  # the name from tempfile() is random
            self._file_origins[file] = SourceLocation(f"<temporary file {self._temporary_file_count}>")
        elif file not in self._file_origins:
            self._file_origins[file] = SourceLocation(os.path.relpath(file, self._start_directory))
        origin = self._file_origins[file]
        return SourceLocation(origin.file, (origin.line or 0) + line or None, origin.cell)

    def _read_run(self, process_exit: ProcessExit) -> ScriptRun:
        from harness.audit.r_outputs import build_outputs  # it imports numpy, which must not delay R's start

        script = SourceLocation(str(self._path))
        locate = cache(self._locate_line)
        log = read_event_log(self._process, script, lambda payload: decode_r_event(payload, locate, script))
        if log.is_absent and not process_exit.is_timed_out:
            raise RUnavailableError(
                f"R ({self._r}) ended with status {process_exit.status} and captured nothing",
                hint=f"an audit needs R 4.2 or later and no R_PROFILE in .Renviron; run `r2check doctor --r {self._r}`",
            )
        start_events = select_events(log.events, "start")
        session: dict[str, Any] = start_events[0].fields if start_events else {"version": "", "locale": {}}
        versions = {
            name: version
            for event in select_events(log.events, "versions")
            for name, (version,) in event.fields["versions"].items()
        }
        fits, unchecked = collect_fits(log.events, build_captured_fit, "failed", self._directory)
        sourced_files = [locate(event.fields["path"], 0).file for event in select_events(log.events, "source")]
        return ScriptRun(
            r_version=session["version"],
            locale={category: name for category, (name,) in session["locale"].items()},
            packages={name: version for name, version in sorted(versions.items()) if version != session["version"]},
            files=tuple(dict.fromkeys([script.file, *sourced_files])),
            fits=tuple(fits),
            unchecked=tuple(entry for entry in unchecked if entry.cause != "package"),
            inside_packages=tuple(entry for entry in unchecked if entry.cause == "package"),
            failure=self._find_failure(log, process_exit),
            result_events=tuple(select_events(log.events, "result")),
            outputs=build_outputs(self._stdout.finish(), log.events, locate, script, self._directory),
            waivers=collect_waivers(log.events),
        )

    def _find_failure(self, log: EventLog, process_exit: ProcessExit) -> ScriptFailure | None:
        """Return the script's failure, naming any package that could not be installed and may be its cause."""
        progress_events = select_events(log.events, "progress", "error", "quit")
        last_progress = progress_events[-1] if progress_events else Event("progress", 0, log.script)
        final_event = _infer_final_event(log.events, last_progress, process_exit.status)
        failure = classify_failure("R", process_exit, log, final_event, last_progress.location)
        if not (failure and failure.cause == last_progress.kind and self._installation_errors):
            return failure
        failure = replace(failure, packages=tuple(self._installation_errors))
        hint = "use your own R and its packages with `--r system`"
        package = last_progress.fields.get("package")
        if package in self._installation_errors:
            reason = f"the script needs the package {package}: {self._installation_errors[package]}"
            return replace(failure, reason=relativize_paths(reason, self._directory), hint=hint)
        return replace(failure, hint=f"if that is because {', '.join(failure.packages)} could not be installed, {hint}")


def _infer_final_event(events: list[Event], last_progress: Event, status: int) -> Event | None:
    """Return the "end", "quit" or "error" that ended the script, or None if R crashed.

    R can continue after an error and reports no end, so this depends on the exit `status`.
    """
    if status == 0 and (last_progress.kind != "quit" or last_progress.fields["is_last"]):
        return replace(last_progress, kind="end")
    if last_progress.kind == "quit":
        return replace(last_progress, fields={"message": str(status)})
    if status > 0 and last_progress.kind == "error":
        return last_progress
    if status > 0 and events and events[-1].kind == "close":
        # No handler sees some errors, such as a stack overflow, but the closing event has their message.
        return replace(last_progress, kind="error", fields=events[-1].fields)
    return None
