"""The commands that take an R script. As in script_audit.py, modules that need numpy are imported once R runs."""

import shlex
import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from harness.cli.output import apply_golden_plan, check_output_path, write_report
from harness.cli.overwrite import check_replaceable, check_unmodified
from harness.cli.streams import print_diagnostic
from harness.common.errors import InputError
from harness.engines import DEFAULT_ENGINES, FORMULA_ENGINES, Engine, select_engines
from harness.script_audit import audit_scripts, check_script_paths, load_analysis, start_r_script


def _select_matrix_engines(names: str) -> list[Engine]:
    """Return the engines in the comma-separated `names`. Raise InputError for one that needs a formula."""
    engines = select_engines(names)
    for engine in engines:
        if engine.name in FORMULA_ENGINES:
            raise InputError(f"the engine {engine.name} needs a formula and a table, and a script gives R's matrix")
    return engines


def _check_audit_arguments(arguments: Namespace) -> None:
    """Raise InputError for any error in `arguments` that can be detected before a script is run."""
    analysis = arguments.analysis
    port = arguments.port
    python = arguments.python
    check_script_paths(analysis, port)
    if python is not None and port is None:
        raise InputError("--python names the interpreter of a port, and there is none")
    if python is not None and not shutil.which(python):
        raise InputError(f"--python: there is no program {python}", hint="name one such as .venv/bin/python")
    check_output_path(arguments.output, map(Path, filter(None, [analysis, port])))


def run_audit(arguments: Namespace) -> int:
    """Run `r2check audit`, and return its exit status."""
    _check_audit_arguments(arguments)
    modification_time = check_replaceable(arguments.output)
    engines = _select_matrix_engines(arguments.engines or ("r" if arguments.port else ",".join(DEFAULT_ENGINES)))
    result = audit_scripts(
        arguments.analysis,
        arguments.port,
        r=arguments.r,
        ignore=arguments.ignore,
        engines=engines,
        python=arguments.python,
        timeout=arguments.timeout,
        exact=arguments.exact,
    )
    from harness.report import audit_view

    command = shlex.join(["r2check", *arguments.argv])
    result = replace(result, detailed=arguments.details, command=command)
    check_output_path(arguments.output, (Path(file) for metadata in result.scripts for file in metadata.files))
    check_unmodified(arguments.output, modification_time)
    write_report(result, arguments)
    for failure in result.script_failures:
        print_diagnostic(audit_view.describe_script_failure(failure))
    if result.is_empty and not result.script_failures:
        print_diagnostic(audit_view.format_headline(result).removesuffix("."))
    return int(result.fails(arguments.fail_on)) if result.is_complete else 2


def run_script_fixtures(arguments: Namespace) -> int:
    """Run `r2check fixtures` on an R script, and return its exit status."""
    script = Path(arguments.source)
    engines = None if arguments.engines is None else _select_matrix_engines(arguments.engines)
    with start_r_script(script, arguments.r, arguments.timeout) as running_script:
        from harness.golden.script import plan_script_update

        analysis = load_analysis(script, running_script)
    plan = plan_script_update(analysis, arguments.case, engines, regenerate=arguments.action == "regenerate")
    exit_status = apply_golden_plan(plan, arguments, plan.index_update)
    for call in plan.unchecked_calls:
        print_diagnostic(f"not checked: {call.location}: {call.message}")
    return exit_status
