"""Run and lint the scripts that `r2check port` generates, as their users would."""

import json
import subprocess
import sys

# Runs each script in a process that cannot import r2check, and prints the numbers on its last two lines.
RUNNER_SOURCE = """
import contextlib, io, json, runpy, sys
sys.modules["harness"] = None
for path in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        runpy.run_path(path, run_name="__main__")
    print(json.dumps([float(line.split()[-1]) for line in out.getvalue().splitlines()[-2:]]))
"""


def get_printed_r2(*script_paths):
    """Run each of `script_paths`, and return for each the reported R² and the prediction R² that it prints."""
    output = subprocess.check_output([sys.executable, "-c", RUNNER_SOURCE, *script_paths])
    return [json.loads(line) for line in output.splitlines()]


def get_ruff_errors(*script_paths):
    """Return the errors of `ruff check` and `ruff format` on `script_paths` with default settings, or ""."""
    errors = ""
    for subcommand in (["check"], ["format", "--diff"]):
        command = [sys.executable, "-m", "ruff", *subcommand, "--isolated", "--no-cache", "--quiet", *script_paths]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            errors += process.stdout + process.stderr
    return errors
