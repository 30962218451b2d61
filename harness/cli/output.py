"""Output that several commands share: the report, and the state of the goldens."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.overwrite import SIGNATURES
from harness.cli.streams import print_diagnostic, write_output
from harness.common.errors import InputError
from harness.common.text import escape_control_characters
from harness.report import FORMATS

if TYPE_CHECKING:
    from harness.golden.sync import GoldenUpdate, GoldenUpdatePlan
    from harness.run.run_result import RunResult


def check_output_path(output_name: str | None, inputs: Iterable[Path]) -> None:
    """Raise InputError if `output_name` is one of `inputs`, or is in a directory that does not exist."""
    if not output_name:
        return
    output = Path(output_name)
    if output.is_file() and any(path.is_file() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input; writing the output there would destroy it")
    if not output.parent.is_dir():
        raise InputError(f"there is no folder {output.parent} to write {output.name} in")


def write_report(result: "RunResult", arguments: Namespace) -> None:
    """Render `result` in the format that `arguments` select, and write it to their output file or stdout."""
    formats_by_suffix = (name for name, suffix in FORMATS.items() if (arguments.output or "").lower().endswith(suffix))
    format_name = arguments.format or next(formats_by_suffix, "table")
    module = import_module(f"harness.report.as_{format_name}")
    colour = not arguments.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    text = module.render(result, colour=colour) if format_name == "table" else module.render(result)
    if arguments.output and arguments.command == "audit":
        text += SIGNATURES.get(format_name, "")
    write_output(text, arguments.output)
    for note in module.list_omitted_messages(result) if format_name == "csv" else ():
        print_diagnostic(note)


def apply_golden_plan(
    plan: "GoldenUpdatePlan", arguments: Namespace, index_update: "GoldenUpdate | None" = None
) -> int:
    """Write the files of `plan` if it is for `regenerate`, print its updates, and return the exit status.

    `index_update` is given for a script whose index is not up to date.
    """
    for message in plan.case_errors:
        print_diagnostic(message)
    if plan.regenerate:
        if plan.case_errors:
            raise InputError("nothing was written")
        plan.write_files()
    for update in plan.updates:
        _print_update(update, update.path.name, is_written=plan.regenerate)
    if index_update:
        _print_update(index_update, f"scripts/{index_update.path.name}", is_written=plan.regenerate)
    for name in plan.unexplained_cases:
        print(escape_control_characters(f"unexplained: {name} has a difference that r2check cannot explain"))
    if plan.skipped_engines:
        treatment = "kept" if plan.regenerate else "not checked"
        print_diagnostic(f"not run, so their records were {treatment}: {', '.join(sorted(plan.skipped_engines))}")

    outdated_count = sum(update.state != "orphaned" for update in plan.updates)
    up_to_date_count = plan.case_count - len(plan.case_errors) - outdated_count
    summary = f"{up_to_date_count} of {plan.case_count} goldens {'were up to date' if plan.regenerate else 'hold'}"
    if arguments.r == "recorded":
        summary += " (R's side is a recording, and was not checked)"
    if index_update and not plan.regenerate:
        summary += ", but the script's record is stale"
    print(summary)

    if plan.case_errors:
        return 2
    has_drift = not plan.regenerate and bool(plan.updates or index_update)
    return 1 if has_drift or plan.unexplained_cases else 0


def _print_update(update: "GoldenUpdate", file_name: str, *, is_written: bool) -> None:
    state = update.state
    if is_written:
        state = {"missing": "added", "orphaned": "removed"}.get(state, state)
    for line in (f"{state}: {update.error or file_name}", *update.format_drifts()):
        print(escape_control_characters(line))
