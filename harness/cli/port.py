"""`r2check port`: generate a Python script that reproduces R's fit."""

from argparse import Namespace
from functools import cache

from harness.api import open_r
from harness.cases.case import Case
from harness.cases.sources import TableLoader
from harness.cli.streams import print_diagnostic, write_output
from harness.common.errors import InputError, R2CheckError, UnsupportedError
from harness.common.text import join_with_conjunction
from harness.solver.linear_record import LinearRecord


def write_port(case: Case, arguments: Namespace) -> None:
    """Generate the script for `case`, verify it, and write it to `arguments.output` or stdout."""
    if case.error:
        raise InputError(case.error)
    with open_r(arguments.r, arguments.timeout) as r_backend:
        try:
            model = TableLoader([case], r_backend.load_data_set).build_model(case)
        except UnsupportedError as error:
            raise InputError(error.reason) from None  # its hint is to allow R code, which cannot be ported
        wait_for_fits = r_backend.start_fits([model])
        # This import takes 2.4 s of CPU, which here overlaps with R ("port" in benchmarks/features.py).
        from harness.port.module import generate_port

        script = generate_port(model, cache(lambda: _unwrap_single_fit(wait_for_fits())), r_backend)
    write_output(script.source, arguments.output)
    print_diagnostic(f"ran this script against {script.claim}: the fitted values, the coefficients and both R² match")
    if omitted := [name for name in ("test", "folds", "against") if getattr(case, name) is not None]:
        print_diagnostic(f"the script has fit and predict, and nothing for {join_with_conjunction(omitted)}")


def _unwrap_single_fit(results: list[LinearRecord | R2CheckError]) -> LinearRecord:
    """Return the only element of `results`, or raise it if it is an error."""
    (result,) = results
    if isinstance(result, R2CheckError):
        raise result
    return result
