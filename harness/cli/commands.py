"""The commands that take a table or a suite. Each `run_` function returns its command's exit status."""

import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from harness.api import compare_cases, open_r
from harness.cases.case import ANALYSIS_OPTIONS, Case, build_cases, is_suite
from harness.cli.doctor import run_doctor
from harness.cli.output import apply_golden_plan, check_output_path, write_report
from harness.cli.port import write_port
from harness.cli.score import run_score
from harness.cli.streams import print_diagnostic
from harness.common.errors import InputError
from harness.common.paths import BUILT_IN_SUITE
from harness.engines import select_engines
from harness.golden.sync import plan_update, reject_installed_suite
from harness.run.run_result import parse_ignored_codes
from harness.run.runner import RunOptions
from harness.run.user_model import UserModel


def _build_cases(arguments: Namespace) -> list[Case]:
    """Return the cases that `arguments` describe. Raise InputError if the output file is one of their inputs."""
    options = {
        name: getattr(arguments, name) for name in ("weights", "subset", "offset", "decimal", "na", *ANALYSIS_OPTIONS)
    }
    options["contrasts"] = _parse_contrasts(arguments.contrasts)
    cases = build_cases(arguments.source, arguments.formula, arguments.case, factors=arguments.factor, **options)
    tables = [(case.directory, table) for case in cases for table in (case.data, case.test) if table]
    table_paths = (directory / name for directory, table in tables for name in (table, table.rpartition("#")[0]))
    check_output_path(arguments.output, chain([Path(arguments.source or BUILT_IN_SUITE)], table_paths))
    return cases


def _parse_contrasts(options: Sequence[str]) -> dict[str, str]:
    """Return the contrasts by column. Each of `options` is COLUMN=NAME, or NAME for all unordered factors (key "")."""
    return {column: name for column, _, name in (option.rpartition("=") for option in options)}


def _build_run_options(arguments: Namespace, *, exact: bool = False) -> RunOptions:
    engines = None if arguments.engines is None else select_engines(arguments.engines)
    return RunOptions(engines, exact, arguments.allow_r_code)


def _parse_user_statistics(options: Sequence[str]) -> dict[str, Any]:
    """Return the statistics in the --yours `options`, each NAME=VALUE or NAME[COLUMN]=VALUE.

    The values stay strings, so that their precision can be inferred from their digits.
    """
    statistics: dict[str, Any] = {}
    for option in options:
        if not (match := re.fullmatch(r"(\w+)(?:\[(.+)\])?=([^=]+)", option.strip())):
            raise InputError(f"--yours takes NAME=VALUE, as in r2=0.9362, and was given {option!r}")
        name, column, value = match.groups()
        if name in statistics and (not column or not isinstance(statistics[name], dict) or column in statistics[name]):
            raise InputError(f"--yours gives {name} twice")
        if column:
            statistics.setdefault(name, {})[column] = value
        else:
            statistics[name] = value.split(",") if "," in value else value
    return statistics


def run_compare(arguments: Namespace) -> int:
    """Run `r2check compare`, and return its exit status."""
    options = _build_run_options(arguments, exact=arguments.exact)
    ignored_codes = parse_ignored_codes(arguments.ignore)
    if arguments.yours:
        options = replace(options, user_model=UserModel(_parse_user_statistics(arguments.yours)))
    result = compare_cases(_build_cases(arguments), options, arguments.r, arguments.timeout)
    command = shlex.join(["r2check", *arguments.argv])
    result = replace(result, detailed=bool(arguments.case or arguments.details), command=command, ignored=ignored_codes)

    failed_cases = [case_result for case_result in result.case_results if case_result.error]
    if is_suite(arguments.source) or len(failed_cases) < len(result.case_results):
        write_report(result, arguments)
    # An error that all the formulas share, such as an unreadable table, is printed once and without a case name.
    distinct_errors = {str(case_result.error) for case_result in result.case_results}
    if is_suite(arguments.source) or len(distinct_errors) > 1:
        messages = [f"{failed.case.name[:60]}: {failed.error}" for failed in failed_cases]
    else:
        messages = [str(failed.error) for failed in failed_cases]
    for message in dict.fromkeys(messages):
        print_diagnostic(message)
    return 2 if failed_cases else int(result.fails(arguments.fail_on))


def run_port(arguments: Namespace) -> int:
    """Run `r2check port`, and return its exit status."""
    cases = _build_cases(arguments)
    if len(cases) > 1:
        raise InputError("port takes one model: a data file and one -f, or a suite and one --case")
    write_port(cases[0], arguments)
    return 0


def run_suite_fixtures(arguments: Namespace) -> int:
    """Run `r2check fixtures` on a suite, and return its exit status."""
    suite = Path(arguments.source or BUILT_IN_SUITE)
    regenerate = arguments.action == "regenerate"
    if regenerate:
        reject_installed_suite(suite)
    with open_r(arguments.r, arguments.timeout, for_goldens=True) as r_backend:
        plan = plan_update(suite, arguments.case, r_backend, _build_run_options(arguments), regenerate=regenerate)
    return apply_golden_plan(plan, arguments)


COMMANDS = {
    "compare": run_compare,
    "score": run_score,
    "port": run_port,
    "fixtures": run_suite_fixtures,
    "doctor": run_doctor,
}
