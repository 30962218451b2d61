"""The program's entry point, and its exit status."""

import argparse
import ctypes
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from harness.cli.arguments import build_parser, join_expression_options
from harness.cli.streams import print_diagnostic
from harness.common.errors import InputError, R2CheckError
from harness.rbridge import process


def _run_command(argv: Sequence[str]) -> int:
    """Parse `argv`, run its command, and return the exit status."""
    parser = build_parser()
    arguments = parser.parse_args(join_expression_options(argv), argparse.Namespace(argv=list(argv)))
    # With the imports below at the top, --help takes 0.48 s of CPU, not 0.13 s (benchmarks/against_baseline.py).
    if arguments.version:
        from importlib.metadata import version

        print(f"r2check {version('r2check')}")
        return 0
    if not arguments.command:
        parser.print_help()
        return 2
    if arguments.command == "fixtures" and arguments.action == "regenerate" and arguments.r == "recorded":
        raise InputError("goldens are recorded from live R; `--r recorded` only replays them")
    from harness.cli import scripts
    from harness.script_audit import is_r_script

    if arguments.command == "audit":
        return scripts.run_audit(arguments)
    if arguments.command == "fixtures" and is_r_script(arguments.source):
        return scripts.run_script_fixtures(arguments)
    if arguments.command in ("compare", "port", "fixtures"):
        process.start_worker_early(arguments.r)
    from harness.cli.commands import COMMANDS

    return COMMANDS[arguments.command](arguments)


def main(argv: Sequence[str]) -> int:
    """Run the command in `argv`, and return its exit status. An error is printed to stderr, and not raised."""
    try:
        return _run_command(argv)
    except R2CheckError as error:
        print_diagnostic(str(error))
    except MemoryError:
        print_diagnostic("there is not enough memory for this")
    except BrokenPipeError:
        return 141
    except OSError as error:
        print_diagnostic(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python would exit with status 1, which here means that the models differ.
        traceback.print_exc()
        print_diagnostic("this is a fault in r2check, and no verdict on your model")
    return 2


def _retain_freed_memory() -> None:
    """Make glibc keep freed arrays in the heap, so that the next large array causes no page faults."""
    # Saves 1.0 s of 7.2 s of CPU, on average, on "1,000,000 rows" in benchmarks/against_baseline.py.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(-4, 0)  # M_MMAP_MAX
        mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD


def run() -> NoReturn:
    """Configure the process, run the command in `sys.argv`, and exit with its status."""
    if sys.argv[1:2] != ["audit"]:  # the user's scripts would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(process.PYTHON_CORE_COUNT))
    # Saves 0.7 s of 3.1 s of CPU on "the founding example" in benchmarks/against_baseline.py: imports create many
    # objects and no garbage. Code that leaves large reference cycles calls `gc.collect(0)`.
    gc.set_threshold(2_000_000)
    _retain_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = main(sys.argv[1:])
    process.kill_all_workers()
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        status = 141
    except OSError as error:
        print_diagnostic(f"the output could not be written: {error.strerror}")
        status = 2
    # Skipping finalization saves 0.6 s of 3.0 s of CPU on "the founding example" in benchmarks/against_baseline.py.
    os._exit(status)
