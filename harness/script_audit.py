"""Run an R script and its port, and audit them. `r2check audit` and `assert_port_matches` both call this.

The numerical libraries are imported inside the functions, once R has started. Those imports take 0.3 s of CPU,
which then overlaps with the scripts (benchmarks/audit.py).
"""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from harness.audit.r_process import R_INPUT_SUFFIXES, RunningScript, start_script
from harness.common.errors import InputError
from harness.engines import Engine
from harness.rbridge.process import DEFAULT_TIMEOUT, check_timeout

if TYPE_CHECKING:
    from harness.audit.capture_r import Analysis
    from harness.audit.result import AuditResult
    from harness.model.finding_codes import FindingCode


def is_r_script(source: str | None) -> bool:
    """Return whether `source` has the suffix of an R script, a notebook or a file of saved models."""
    return Path(source or "").suffix.lower() in R_INPUT_SUFFIXES


def check_script_paths(analysis_path: str, port_path: str | None) -> None:
    """Raise InputError unless `analysis_path` names R code, and `port_path` is None or a readable Python file."""
    if not is_r_script(analysis_path):
        hint = "give the R analysis first: .R, .Rmd, .qmd, .ipynb, .rds or .RData"
        raise InputError(f"{analysis_path} is not an R script", hint=hint)
    if port_path is None:
        return
    if is_r_script(port_path) and not port_path.lower().endswith(".ipynb"):
        raise InputError(f"{port_path} is not Python", hint="an audit takes one R script, and then its port")
    if not (Path(port_path).is_file() and os.access(port_path, os.R_OK)):
        raise InputError(f"{port_path}: there is no such file, or it cannot be read")


def start_r_script(script: Path, r: str, timeout: float) -> AbstractContextManager[RunningScript | None]:
    """Return a context manager that yields the running `script`, or None if `r` is "recorded"."""
    check_timeout(timeout)
    return nullcontext() if r == "recorded" else start_script(script, r, timeout)


def load_analysis(script: Path, running_script: RunningScript | None) -> "Analysis":
    """Return the analysis of `script` once `running_script` ends, or from its goldens if that is None."""
    if running_script is None:
        from harness.golden.script_replay import replay_script

        return replay_script(script)
    from harness.audit.capture_r import build_analysis

    return build_analysis(script, running_script.wait_for_result())


def _parse_ignore_option(names: str | Iterable[str]) -> tuple["FindingCode", ...]:
    if not names:  # R then starts before numpy is imported
        return ()
    from harness.run.run_result import parse_ignored_codes

    return parse_ignored_codes(names)


def _import_comparison(engines: Sequence[Engine]) -> None:
    """Import what is needed only once the scripts have ended, so that it overlaps with one of them."""
    for name in ("harness.audit.runner", "harness.report.audit_view", "scipy.linalg", "scipy.special"):
        import_module(name)
    for engine in engines:
        engine.import_module()


def audit_scripts(
    analysis_path: str,
    port_path: str | None,
    *,
    r: str,
    ignore: str | Iterable[str] = (),
    engines: Sequence[Engine] = (),
    python: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    exact: bool = False,
) -> "AuditResult":
    """Run the scripts, whose paths have passed `check_script_paths`, and return their audit.

    The keyword parameters are the options of `r2check audit`.
    """
    ignored = _parse_ignore_option(ignore)
    script = Path(analysis_path)
    with start_r_script(script, r, timeout) as running_script:
        from harness.audit.capture_python import PortScript

        port_script = PortScript(Path(port_path), python or sys.executable) if port_path else None
        if port_script is None:
            _import_comparison(engines)
        analysis = load_analysis(script, running_script)
    # The port starts only when R has ended, since it may read what R writes, or write what R reads.
    port = port_script.run(timeout, lambda: _import_comparison(engines)) if port_script else None
    from harness.audit.runner import run_audit

    return replace(run_audit(analysis, port, engines, exact=exact), ignored=ignored)
