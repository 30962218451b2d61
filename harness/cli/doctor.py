"""`r2check doctor`: report the status of each R and engine, with a fix for each failure. It installs nothing."""

import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from harness.api import compare
from harness.common.errors import R2CheckError
from harness.engines import (
    DISTRIBUTIONS,
    OPTIONAL_ENGINES,
    Engine,
    get_install_command,
    get_library_versions,
    is_installed,
)
from harness.rbridge.install import RPY2_VERSIONS, get_r_prefix


class ComponentStatus(NamedTuple):
    state: str  # ok; absent, which is not an error; or BROKEN
    message: str


def get_rpy2_requirement(r_version: str) -> str:
    """Return the pip requirement of the rpy2 for `r_version`.

    The latest rpy2 installs on R before 4.5, and then fails at import.
    """
    return "rpy2" if tuple(map(int, r_version.split(".")[:2])) >= (4, 5) else "rpy2==3.5.17"


def _fit_test_model(r: str) -> str:
    """Fit a model in the R named `r`, and return a message with its versions. Raise R2CheckError on failure."""
    result = compare("r:cars", "dist ~ speed", engines=["r", "numpy"], r=r)
    if result.fails("difference"):
        raise R2CheckError("its fit of dist ~ speed on cars is not the right one")
    return f"R {result.versions['R']} with rpy2 {result.versions['rpy2']} fits a model"


def _check_pinned_r(r: str) -> ComponentStatus:
    prefix = get_r_prefix(r)
    if not prefix.is_dir():
        return ComponentStatus("absent", f"--r {r}: not installed yet; its first use downloads it into {prefix}")
    try:
        return ComponentStatus("ok", f"--r {r}: {_fit_test_model(r)}, in {prefix}")
    except R2CheckError as error:
        return ComponentStatus(
            "BROKEN", f"--r {r}: {error.reason}. Delete {prefix}, and its next use installs it afresh"
        )


def _check_system_r(*, is_required: bool) -> ComponentStatus:
    """Return the status of the system's R. A failure is BROKEN only if `is_required`."""
    state = "BROKEN" if is_required else "absent"
    home = os.environ.get("R_HOME")
    program = shutil.which("R", path=str(Path(home, "bin")) if home else None)
    version_output = subprocess.run([program, "--version"], capture_output=True, text=True).stdout if program else ""
    if not (r_version := re.search(r"\d+\.\d+\.\d+", version_output)):
        search_location = f"in R_HOME, {home}" if home else "on PATH"
        return ComponentStatus(state, f"--r system: there is no R {search_location}; install R, or use the pinned one")
    suggested_fix = f"For R {r_version[0]}, run `pip install '{get_rpy2_requirement(r_version[0])}'`"
    try:
        rpy2_version = version("rpy2")
        return ComponentStatus("ok", f"--r system: {_fit_test_model('system')}")
    except PackageNotFoundError:
        return ComponentStatus(state, f"--r system: rpy2 is not installed. {suggested_fix}")
    except R2CheckError as error:
        # From 3.6 on rpy2 is three distributions, which conflict with an older one.
        prerequisite = "after `pip uninstall rpy2 rpy2-rinterface rpy2-robjects`"
        return ComponentStatus(
            state, f"--r system: with rpy2 {rpy2_version}, {error.reason}. {suggested_fix}, {prerequisite}"
        )


def _check_engine(name: str) -> ComponentStatus:
    if not is_installed(name):
        return ComponentStatus("absent", f"engine {name}: optional; run `{get_install_command(name)}`")
    try:
        Engine(name).import_module()
        return ComponentStatus("ok", f"engine {name}: {', '.join(map(' '.join, get_library_versions([name]).items()))}")
    except Exception as error:  # a broken install can raise anything on import
        suggested_fix = f"pip install --force-reinstall {DISTRIBUTIONS[name][0]}"
        return ComponentStatus(
            "absent" if name in OPTIONAL_ENGINES else "BROKEN", f"engine {name}: {error}; run `{suggested_fix}`"
        )


def _check_components(r: str) -> Iterator[ComponentStatus]:
    yield ComponentStatus("ok", f"r2check {version('r2check')} on Python {sys.version.split()[0]}")
    yield from map(_check_pinned_r, RPY2_VERSIONS)
    yield _check_system_r(is_required=r == "system")
    yield from (_check_engine(name) for name in DISTRIBUTIONS if name != "r")


def run_doctor(arguments: Namespace) -> int:
    """Print the status of each component, and return 2 if any is broken, or else 0."""
    exit_status = 0
    for component in _check_components(arguments.r):
        print(f"{component.state:<7} {component.message}", flush=True)
        if component.state == "BROKEN":
            exit_status = 2
    return exit_status
