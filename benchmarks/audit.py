"""Measure how much longer an audit takes than its two scripts, run one after the other."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness.rbridge.install import DEFAULT_R, ensure_r

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "docs" / "example"
RUN_COUNT = 7


def time_commands(*commands: list[str | Path]) -> float:
    """Return the wall seconds that `commands` take, run in sequence in the example's directory."""
    start = time.perf_counter()
    for command in commands:
        assert subprocess.run(command, cwd=EXAMPLE_DIRECTORY, capture_output=True).returncode in (0, 1)
    return time.perf_counter() - start


if __name__ == "__main__":
    scripts = [ensure_r(DEFAULT_R) / "bin" / "Rscript", "analysis.R"], [sys.executable, "port.py"]
    audit = [sys.executable, "-m", "harness", "audit", "analysis.R", "port.py"]
    times = [(time_commands(*scripts), time_commands(audit)) for _ in range(RUN_COUNT)]
    script_seconds, audit_seconds = map(statistics.median, zip(*times, strict=True))
    overhead = audit_seconds - script_seconds
    print(f"the scripts take {script_seconds:.2f} s, and their audit {audit_seconds:.2f} s: {overhead:.2f} s more")
